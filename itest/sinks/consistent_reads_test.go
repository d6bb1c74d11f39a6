package sinks

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/walclock/walclock/itest/servers"
)

func TestConsistentReads_TransfersAreAtomic(t *testing.T) {
	p := newPipeline(t, true, false)
	p.addSettings("topic.creation.default.partitions=6", "topic.creation.default.replication.factor=1")
	p.routeByDay()
	tables := []string{"checking", "savings"}
	for _, table := range tables {
		p.source.Exec(t,
			fmt.Sprintf(`CREATE TABLE %s (id int PRIMARY KEY, balance int, moves int, day timestamptz);
				ALTER TABLE %[1]s REPLICA IDENTITY FULL;
			INSERT INTO %[1]s SELECT i, 1000, 0, '2026-03-01 12:00Z' FROM generate_series(1, 50) i`, table))
	}
	p.startProcess()
	for _, table := range tables {
		p.waitUntilTableMatches(t, table)
	}

	// Each reader continues until it has read this many distinct states.
	const states = 60
	readers, ctx := errgroup.WithContext(t.Context())
	ctx, cancel := context.WithTimeout(ctx, servers.DefaultTimeout)
	defer cancel()
	for kind, target := range p.targets {
		readers.Go(func() error {
			for seen := map[string]bool{}; len(seen) < states; {
				rows, err := target.Query("SELECT count(*), sum(balance), sum(moves) FROM (SELECT * FROM checking " +
					"UNION ALL SELECT * FROM savings) a")
				switch {
				case err != nil:
					return err
				case ctx.Err() != nil:
					return fmt.Errorf("%s has shown only %d states:\n%s", kind, len(seen), p.process.Output())
				case rows[0][0] != "100" || rows[0][1] != "100000":
					return fmt.Errorf("%s shows %s accounts that hold %s", kind, rows[0][0], rows[0][1])
				}
				seen[rows[0][2]] = true
			}
			return nil
		})
	}
	read := make(chan error, 1)
	go func() { read <- readers.Wait() }()

	random := rand.New(rand.NewPCG(3, 3))
	for n := 1; len(read) == 0; n++ {
		const move = "UPDATE %s SET balance = balance + %d, moves = moves + 1, day = '2026-03-0%d 12:00Z' " +
			"WHERE id = %d;"
		amount := random.IntN(200) - 100
		p.source.Exec(t,
			fmt.Sprintf(move+move, "checking", amount, 1+random.IntN(3), 1+random.IntN(50), "savings", -amount,
				1+random.IntN(3), 1+random.IntN(50)))
		if n == 100 {
			p.process.Kill()
			p.startProcess()
		}
	}
	servers.Must(t, <-read)
	for _, table := range tables {
		p.waitUntilTableMatches(t, table)
	}
}
