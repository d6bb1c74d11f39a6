package setup

import (
	"testing"

	"github.com/walclock/walclock/itest/servers"
)

func TestInheritance_ReplicateCheckAndVerifyAgree(t *testing.T) {
	t.Parallel()
	source := newSource(t)
	target := servers.NewTargetPostgresDatabase(t)
	arguments := []string{source.URL, target.URL, "--table=orders"}
	runWalclock(t, 0, "replicate", appendArgs(arguments, "--once")...)
	source.Exec(t, `CREATE TABLE orders_2024 (PRIMARY KEY (id)) INHERITS (orders);
		INSERT INTO orders_2024 VALUES (3, 'oil')`)

	const cause = "inheriting children are not captured, so their rows would be missing: public.orders_2024"
	assertOutputContains(t, runWalclock(t, 1, "replicate", appendArgs(arguments, "--once")...),
		"[CHILD_TABLE_NOT_CAPTURED] table public.orders", cause)
	assertOutputContains(t, runWalclock(t, 1, "verify", arguments...), "not compared", cause)
	assertFindings(t, getCheckErrors(t, arguments...), cause)

	arguments = appendArgs(arguments, "--table=orders_2024")
	runWalclock(t, 0, "replicate", appendArgs(arguments, "--once")...)
	runWalclock(t, 0, "verify", arguments...)
	assertEqual(t, target.QueryRows(t, "SELECT item FROM orders_2024"), "[[oil]]")
}
