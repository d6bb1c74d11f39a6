package main

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/walclock/walclock/itest/orders"
	"github.com/walclock/walclock/itest/servers"
)

// runReplicateSuite compares `walclock replicate`, with time zone conversion, with a PostgreSQL subscription, without
// it.
func runReplicateSuite(b *bench) error {
	compare := func(
		workload string, goal float64, walclockResult, native func(backlog, orders.Replica) (result, error),
	) func(backlog) error {
		return func(l backlog) error {
			newMeasurement := func(program func(backlog, orders.Replica) (result, error)) func() (result, error) {
				return func() (result, error) {
					return l.withPostgresTarget(func(target orders.Replica) (result, error) {
						return program(l, target)
					})
				}
			}
			results, err := measureMedians(b.runCount, newMeasurement(walclockResult), newMeasurement(native))
			if err != nil {
				return err
			}
			ratio := results[0].rate / results[1].rate
			results[1].printRow(workload, "a subscription")
			results[0].printRow(workload, "walclock", fmt.Sprintf("%.2f× the rate", ratio))
			b.scoreboard.add(score{
				workload: workload, unit: "times a subscription's rate", actual: ratio, goal: goal, isCharted: true,
			})
			return nil
		}
	}
	return errors.Join(
		withBacklog(newStreamBacklog(b, b.rowCount, rowsPerTransaction))(compare("replicate, streaming", 1.25,
			measureReplicateStream,
			measureSubscriptionStream)),
		withBacklog(newSnapshotBacklog(b, b.rowCount))(compare("replicate, first copy", 1, measureReplicateSnapshot,
			measureSubscriptionSnapshot)))
}

func startReplicate(l backlog, name string, target orders.Replica, extraArguments ...string) (*servers.Process, error) {
	return servers.StartWalclock(nil, append([]string{
		"replicate", l.db.URL, target.URL, "--timezone", orders.Zone, "--name", name,
		"--set", "publication.name=bench", "--set", "publication.autocreate.mode=disabled",
	}, extraArguments...)...)
}

func measureReplicateStream(l backlog, target orders.Replica) (result, error) {
	name := l.bench.newConnectorName()
	if err := l.copySlot(name); err != nil {
		return result{}, err
	}
	p, err := startReplicate(l, name, target, "--set", "snapshot.mode=no_data")
	if err != nil {
		return result{}, err
	}
	defer p.Kill()
	rate, err := measureRate(l.rowCount, 50*time.Millisecond, p, newOrderCounter(target))
	p.Stop()
	return result{l.rowCount, rate, p.Usage()}, err
}

// measureReplicateSnapshot measures from start to exit, since a subscription's initial rows are invisible until it
// ends.
func measureReplicateSnapshot(l backlog, target orders.Replica) (result, error) {
	startedAt := time.Now()
	p, err := startReplicate(l, l.bench.newConnectorName(), target, "--once")
	if err != nil {
		return result{}, err
	}
	if p.Wait() != 0 {
		return result{}, newOutputError(p)
	}
	return result{l.rowCount, float64(l.rowCount) / time.Since(startedAt).Seconds(), p.Usage()}, nil
}

func measureSubscriptionStream(l backlog, target orders.Replica) (result, error) {
	return measureSubscription(l, target, false, func() (float64, error) {
		return measureRate(l.rowCount, 50*time.Millisecond, nil, newOrderCounter(target))
	})
}

func measureSubscriptionSnapshot(l backlog, target orders.Replica) (result, error) {
	return measureSubscription(l, target, true, func() (float64, error) {
		startedAt := time.Now()
		err := servers.Poll(func() error {
			// A query on the table would scan all uncommitted rows.
			copied, err := target.Query("SELECT 1 FROM pg_subscription_rel WHERE srsubstate IN ('f', 's', 'r')")
			if err == nil && len(copied) == 0 {
				err = errors.New("the subscription has not copied the table")
			}
			return err
		})
		return float64(l.rowCount) / time.Since(startedAt).Seconds(), err
	})
}

func measureSubscription(
	l backlog, target orders.Replica, copyData bool, measure func() (float64, error),
) (result, error) {
	name := l.bench.newConnectorName()
	if err := errors.Join(l.copySlot(name), target.Run(orders.BuildCreateSQL(ordersTable)), target.Run(fmt.Sprintf(
		"CREATE SUBSCRIPTION %s CONNECTION '%s' PUBLICATION bench WITH (create_slot = false, copy_data = %t)", name,
		l.db.URL, copyData))); err != nil {
		return result{}, err
	}
	rate, err := measure()
	return result{rowCount: l.rowCount, rate: rate}, errors.Join(err, target.Run("DROP SUBSCRIPTION "+name))
}

// newOrderCounter counts a target's orders by their ids, which are committed in order.
func newOrderCounter(target orders.Replica) func() (int64, error) {
	return func() (int64, error) {
		rows, err := target.Query("SELECT coalesce(max(id), 0) FROM " + ordersTable)
		if err != nil {
			return 0, err
		}
		return strconv.ParseInt(rows[0][0], 10, 64)
	}
}
