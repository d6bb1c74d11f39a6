package sinks

import (
	"testing"

	"github.com/walclock/walclock/itest/servers"
)

func TestMoney_TargetLocaleWithoutDecimals(t *testing.T) {
	t.Parallel()
	server, db := servers.StartPrivatePostgres(t, servers.Options{})
	servers.RestartWithZeroMoneyScale(t, server)
	s := newSQLFixture(t, db)
	s.applyBatch(newScriptTable("prices", "id int4 key", "price money", "history money[]").
		insert("1", "$12.34", "{$1.50}"))
	servers.WaitUntil(t, func() error { return db.Run("SELECT 1") }) // the restart has closed the pool's connections
	s.assertRows("SELECT price::numeric, history::numeric[] FROM prices", "12.34|{1.50}")

	s.execSQL("CREATE TABLE fees (id int PRIMARY KEY, fee money)")
	assertFatalError(t, s.tryApplyBatch(newScriptTable("fees", "id int4 key", "fee money").insert("1", "$0.99")),
		"column fee", "numeric(19,2)")
	s.execSQL("ALTER TABLE fees ALTER fee TYPE numeric(19,2)")
	s.applyBatch()
	s.assertRows("SELECT fee FROM fees", "0.99")
}
