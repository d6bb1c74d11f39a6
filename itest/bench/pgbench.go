package main

import "strconv"

// runPgbenchSuite compares on pgbench's default transaction: three updates and an insert in four tables.
func runPgbenchSuite(b *bench) error {
	const clients, changesEach = 4, 4
	transactions := b.rowCount / 4 / changesEach / clients
	return withBacklog(newBacklog(b, transactions*clients*changesEach, "SELECT 1"))(func(l backlog) error {
		if err := b.runPgbench(l.db, "--initialize", "--scale=10"); err != nil {
			return err
		}
		for _, statement := range []string{
			"ALTER TABLE pgbench_history REPLICA IDENTITY FULL",
			"ALTER DATABASE " + l.db.Name + " SET synchronous_commit = off",
			"SELECT pg_drop_replication_slot('backlog')",
			"SELECT pg_create_logical_replication_slot('backlog', 'pgoutput')",
		} {
			if err := l.db.Run(statement); err != nil {
				return err
			}
		}
		if err := b.runPgbench(l.db, "--no-vacuum", "--protocol=prepared", "--client="+strconv.Itoa(clients),
			"--transactions="+strconv.Itoa(transactions)); err != nil {
			return err
		}
		return newComparison("pgbench", timezoneSettings)(l)
	})
}
