package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/itest/orders"
	"github.com/walclock/walclock/itest/servers"
)

// latencySeconds is the duration of a run at 1,000 transactions a second. The first half is JVM warm-up.
const latencySeconds = 16

// runLatencySuite times one-row transactions from their commit to a read_committed consumer.
func runLatencySuite(b *bench) error {
	script := filepath.Join(b.directory, "order.sql")
	if err := os.WriteFile(script,
		[]byte("WITH next AS (SELECT nextval('ids') id) "+
			orders.BuildInsertSQL(ordersTable, "SELECT id FROM next", "SELECT id FROM next")), 0o644); err != nil {
		return err
	}
	return withBacklog(newBacklog(b, 0,
		orders.BuildCreateSQL(ordersTable)+"; CREATE SEQUENCE ids"))(func(l backlog) error {
		names := []string{"walclock"}
		tunings := []*tuning{nil}
		if b.hasPeers {
			names = append(names, "Debezium, defaults", "Debezium, tuned for latency")
			tunings = append(tunings, &tuning{}, &latencyTuning)
		}
		p50 := make([][]float64, len(names))
		p99 := make([][]float64, len(names))
		for range b.runCount {
			for i, t := range tunings {
				latencies, err := measureLatencies(l, script, t)
				if err != nil {
					return err
				}
				p50[i] = append(p50[i], getPercentile(latencies, 50))
				p99[i] = append(p99[i], getPercentile(latencies, 99))
			}
		}
		for i, name := range names {
			fmt.Printf("| commit to consumer | %s | 1000 | | | p50 %.1f ms, p99 %.1f ms |\n", name,
				getPercentile(p50[i], 50), getPercentile(p99[i], 50))
		}
		if b.hasPeers {
			b.scoreboard.add(score{
				workload: "commit to consumer",
				unit:     "times lower p99 than Debezium on its defaults",
				actual:   getPercentile(p99[1], 50) / getPercentile(p99[0], 50),
				goal:     50,
			})
		}
		return nil
	})
}

func getPercentile(values []float64, p int) float64 {
	slices.Sort(values)
	return values[len(values)*p/100]
}

// measureLatencies returns each transaction's latency in milliseconds: through Debezium, or walclock if debezium is
// nil.
func measureLatencies(l backlog, script string, debezium *tuning) ([]float64, error) {
	if err := l.db.Run("SELECT pg_replication_slot_advance('backlog', pg_current_wal_lsn())"); err != nil {
		return nil, err
	}
	tr, err := l.newTrial(timezoneSettings, withoutSchemas)
	if err != nil {
		return nil, err
	}
	if debezium == nil {
		p, _, err := l.bench.startWalclock(tr.connector)
		if err != nil {
			return nil, err
		}
		defer p.Kill()
	} else {
		worker, err := l.bench.startDebezium(tr.connector, *debezium)
		if err != nil {
			return nil, err
		}
		defer worker.Close()
	}
	if err := tr.waitUntilStreaming(); err != nil {
		return nil, err
	}
	consumer, err := kgo.NewClient(kgo.SeedBrokers(l.bench.env.Kafka.Addr), kgo.ConsumeTopics(tr.topics...),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		return nil, err
	}
	defer consumer.Close()

	const transactions = latencySeconds * 1000
	pgbenchErr := make(chan error, 1)
	go func() {
		pgbenchErr <- l.bench.runPgbench(l.db, "--no-vacuum", "--protocol=prepared", "--file", script, "--rate=1000",
			"--client=4", fmt.Sprint("--transactions=", transactions/4))
	}()
	latencies, err := readCommitLatencies(consumer, transactions)
	err = errors.Join(<-pgbenchErr, err)
	if err != nil {
		return nil, err
	}
	return latencies[transactions/2:], nil
}

// readCommitLatencies consumes count envelopes, and returns the milliseconds from each one's commit to its receipt.
func readCommitLatencies(consumer *kgo.Client, count int) (latencies []float64, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), servers.DefaultTimeout)
	defer cancel()
	for len(latencies) < count {
		fetches := consumer.PollFetches(ctx)
		now := time.Now().UnixMicro()
		if err := fetches.Err(); err != nil {
			return nil, fmt.Errorf("after %d of %d rows: %w", len(latencies), count, err)
		}
		for _, record := range fetches.Records() {
			var envelope struct {
				Source struct {
					Committed int64 `json:"ts_us"`
				}
			}
			if err := json.Unmarshal(record.Value, &envelope); err != nil {
				return nil, err
			}
			latencies = append(latencies, float64(now-envelope.Source.Committed)/1000)
		}
	}
	return latencies, nil
}
