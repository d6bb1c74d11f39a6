package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/procfs"

	"github.com/walclock/walclock/itest/orders"
	"github.com/walclock/walclock/itest/servers"
)

const idleDuration = 10 * time.Second

// runIdleSuite measures an idle process with a source and a PostgreSQL sink, after 1,000 rows. It requires Linux.
func runIdleSuite(b *bench) error {
	return withBacklog(newStreamBacklog(b, 1000, rowsPerTransaction))(func(l backlog) error {
		var percents, megabytes []float64
		for range b.runCount {
			_, err := l.runTrial(func(tr trial) (result, error) {
				return l.withPostgresTarget(func(target orders.Replica) (result, error) {
					cpu, resident, err := measureIdleUsage(tr, target)
					percents = append(percents, 100*cpu/idleDuration.Seconds())
					megabytes = append(megabytes, float64(resident)/1e6)
					return result{}, err
				})
			}, timezoneSettings, withSchemas)
			if err != nil {
				return err
			}
		}
		cpu := getPercentile(percents, 50)
		memory := getPercentile(megabytes, 50)
		fmt.Printf("| idle | walclock | 0 | | %.0f | %.1f%% of a core |\n", memory, cpu)
		b.scoreboard.add(
			score{workload: "idle", unit: "% of a core", actual: cpu, goal: 1, isMaximum: true},
			score{workload: "idle", unit: "MB", actual: memory, goal: 40, isMaximum: true})
		return nil
	})
}

// measureIdleUsage returns the CPU seconds that walclock uses in idleDuration, and its resident bytes afterwards.
func measureIdleUsage(tr trial, target orders.Replica) (cpu float64, resident int, err error) {
	p, _, err := tr.backlog.bench.startWalclock(tr.connector, newSinkSettings(target, tr.name, ""))
	if err != nil {
		return 0, 0, err
	}
	defer p.Kill()
	process, err := procfs.NewProc(p.PID())
	if err == nil {
		err = servers.Poll(func() error { return verifyTotals(tr.backlog.db, target, ordersTable) })
	}
	if err != nil {
		return 0, 0, err
	}
	before, beforeErr := process.Stat()
	time.Sleep(idleDuration)
	after, afterErr := process.Stat()
	return after.CPUTime() - before.CPUTime(), after.ResidentMemory(), errors.Join(beforeErr, afterErr)
}
