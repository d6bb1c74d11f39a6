package polling

import (
	"testing"

	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/itest/servers"
)

func TestPoll_MoneyWithZeroScale(t *testing.T) {
	server, source := servers.StartPrivatePostgres(t, servers.Options{})
	servers.RestartWithZeroMoneyScale(t, server)
	db := database{source}
	db.exec(t, "CREATE TABLE prices (price money); INSERT INTO prices VALUES (1234)")
	assertFatal(t, checkConfig(t, db.parseConfig(t, "mode=bulk")), errs.PollMoneyScale, "column price", "lc_monetary")
	cast := new(recordCollector).
		waitForRecords(t, db.parseConfig(t, "mode=bulk", "query=SELECT price::numeric::text AS price FROM prices"), 1)
	assertEqual(t, extractField(t, "price", cast), []string{"1234"})
}
