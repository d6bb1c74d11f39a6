package main

import (
	"cmp"
	"fmt"

	"github.com/walclock/walclock/itest/orders"
	"github.com/walclock/walclock/itest/servers"
)

// sinkStep is one kind of change, applied to the tables as the previous step left them.
type sinkStep struct {
	workload, changeSQL string
	hasHistorySink      bool // true if a second sink, in history mode, is also measured
}

// runSinkWorkloadSuite measures each kind of change on each database, relative to its bulk load of the same row count.
func runSinkWorkloadSuite(b *bench) error {
	rowCount := b.rowCount / 5
	inBatches := func(statement string) string {
		return orders.BuildBatchedSQL(statement, rowCount, rowsPerTransaction)
	}
	err := runSinkSteps(b, rowCount, orders.BuildCreateSQL(ordersTable),
		sinkStep{"inserts", inBatches(orders.BuildInsertSQL(ordersTable, "low", "high")), true},
		sinkStep{"updates", inBatches(buildUpdateSQL(ordersTable)), true},
		sinkStep{"100 hot keys", inBatches("UPDATE orders SET amount = amount + 1 WHERE id <= 100"), false},
		sinkStep{"deletes", inBatches("DELETE FROM orders WHERE id BETWEEN low AND high"), false})
	if err != nil {
		return err
	}
	return runSinkSteps(b, rowCount, buildCreateTablesSQL(200), sinkStep{
		"200 tables", buildFillTablesSQL(200, rowCount), false,
	})
}

// runSinkSteps runs steps of rowCount changes each. The first inserts the rows on which the bulk loads are measured.
func runSinkSteps(b *bench, rowCount int, setupSQL string, steps ...sinkStep) error {
	return withBacklog(newBacklog(b, rowCount, setupSQL))(func(l backlog) error {
		tr, err := l.newTrial(timezoneSettings, withSchemas)
		if err != nil {
			return err
		}
		return b.withTargets(func(targets []orders.Replica) error {
			loads := make([]result, len(targets))
			for i, step := range steps {
				if err := l.db.Run(step.changeSQL); err != nil {
					return err
				}
				if _, err := b.measureConnector(tr.connector, rowCount); err != nil {
					return err
				}
				for j, target := range targets {
					if i == 0 {
						loads[j], err = measureBulkLoad(l.db, target)
						if err != nil {
							return fmt.Errorf("bulk load into %s: %w", target.Name, err)
						}
						loads[j].printRow(step.workload+" to "+target.Name, "its bulk load")
					}
					if err := measureSinkStep(tr, step, target, loads[j]); err != nil {
						return err
					}
				}
			}
			return tr.deleteTopic()
		})
	})
}

func measureSinkStep(tr trial, step sinkStep, target orders.Replica, load result) error {
	measureSink := func(workload string, connector settings) error {
		r, err := tr.backlog.bench.measureConnector(connector, tr.backlog.rowCount)
		if err == nil {
			r.printRow(workload+" to "+target.Name, "walclock", fmt.Sprintf("%.2f of the bulk load", r.rate/load.rate))
		}
		return err
	}
	if err := measureSink(step.workload, newSinkSettings(target, tr.name, "")); err != nil {
		return err
	}
	if step.hasHistorySink {
		history := servers.MergeSettings(newSinkSettings(target, tr.name, "history_"), settings{
			"walclock.mode": "history",
		})
		if err := measureSink(step.workload+", history mode,", history); err != nil {
			return err
		}
	}
	tables, err := listPublishedTables(tr.backlog.db)
	for _, table := range tables {
		err = cmp.Or(err, verifyTotals(tr.backlog.db, target, table))
	}
	return err
}
