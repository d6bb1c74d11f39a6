package chaos

import (
	"context"
	"flag"
	"fmt"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

var (
	firstSeed     = flag.Uint64("seed", 1, "the first seed of a campaign")
	seedCount     = flag.Int("seeds", 0, "how many seeds to run as a campaign, instead of the short run")
	concurrency   = flag.Int("at-once", 18, "how many seeds share the servers at a time")
	crashInterval = flag.Duration("calm", 20*time.Second,
		"the time between a server's recovery and the next crash; 0 for no crashes")
	faultFilter = flag.String("only", "", "inject only faults whose names contain this text")
)

// faultPlan is the number and kinds of faults for each seed.
type faultPlan struct {
	snapshotCount                      int // how many of the snapshot triggers to apply
	faultsPerSnapshot, faultsPerStream int // for each trigger, in addition to one at the handover
	// includesBlackholes adds the faults that only a timeout detects.
	includesBlackholes bool
	nameFilter         string
}

func TestGuarantees_UnderFaultInjection(t *testing.T) {
	cluster := getSharedCluster(t)
	p := faultPlan{
		snapshotCount: 3, faultsPerSnapshot: 2, faultsPerStream: 4, includesBlackholes: true, nameFilter: *faultFilter,
	}
	count := *seedCount
	interval := *crashInterval
	if count == 0 {
		p = faultPlan{snapshotCount: 1, faultsPerSnapshot: 1, faultsPerStream: 2, nameFilter: *faultFilter}
		count = 6
		interval = min(interval, 5*time.Second)
	}

	ctx, stopCrashes := context.WithCancel(t.Context())
	var crashes errgroup.Group
	if interval > 0 {
		crashes.Go(func() error { return cluster.crashServers(ctx, *firstSeed, interval) })
	}
	var (
		seedRuns errgroup.Group
		mu       sync.Mutex
		results  []faultResult
		reads    int64
	)
	seedRuns.SetLimit(*concurrency)
	for seed := *firstSeed; seed < *firstSeed+uint64(count); seed++ {
		seedRuns.Go(func() error {
			t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
				f := newFixture(t, cluster, seed)
				defer func() {
					mu.Lock()
					defer mu.Unlock()
					results = append(results, f.faultLog.listResults()...)
					reads = reads + f.monitor.readCount.Load()
				}()
				f.run(p)
			})
			return nil
		})
	}
	_ = seedRuns.Wait() // a fixture fails its own test
	stopCrashes()
	if err := crashes.Wait(); err != nil {
		t.Error(err)
	}
	t.Logf("%d seeds, %d faults, %d reads checked for atomicity. Crashes, each a fault of every affected "+
		"pipeline: %v\nSeconds from a fault's end until rows arrived:\n%s", count, len(results), reads,
		cluster.crashCounts, formatRecoveryTimes(results))
}
