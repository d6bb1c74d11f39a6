// Command bench runs walclock on its default settings against tuned Debezium and the databases' native bulk loads,
// all on this machine in one run, and prints the ratios. docs/performance.md gives the method.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"

	"github.com/walclock/walclock/itest/orders"
	"github.com/walclock/walclock/itest/servers"
)

// bench is one run's servers and settings.
type bench struct {
	env *orders.Environment
	// binary is the path of the walclock that startWalclock runs.
	binary string
	// baselineCommit, unless empty, replaces the suites with a comparison against that commit's binary.
	baselineCommit string
	rowCount       int
	runCount       int
	hasPeers       bool
	directory      string
	nameCount      int
	scoreboard     scoreboard
}

type suite struct {
	name string
	run  func(*bench) error
}

// The suites are run in this order, since stream measures the unit that the sinks' rates are given in.
var (
	goalSuites = []suite{
		{"stream", runStreamSuite},
		{"sinks", runSinksSuite},
		{"through", runEndToEndSuite},
		{"single", runSingleRowSuite},
		{"snapshot", runSnapshotSuite},
		{"replicate", runReplicateSuite},
		{"latency", runLatencySuite},
		{"idle", runIdleSuite},
	}
	otherSuites = []suite{
		{"wide", runWideRowSuite},
		{"large", runLargeValueSuite},
		{"full", runFullIdentitySuite},
		{"tables", runManyTablesSuite},
		{"pgbench", runPgbenchSuite},
		{"text", runDocumentSuite},
		{"partitions", runManyPartitionsSuite},
		{"topic", runTopicCreationSuite},
		{"chain", runTransformChainSuite},
		{"delay", runNetworkDelaySuite},
		{"polling", runPollingSuite},
		{"time", runTransformCostSuite},
		{"changes", runSinkWorkloadSuite},
		{"transaction", runLargeTransactionSuite},
	}
)

func main() {
	rowCount := flag.Int("rows", 2_000_000, "rows in the main workloads; the others scale with it")
	only := flag.String("only", "", "run only the suites whose names match this pattern")
	runCount := flag.Int("runs", 3, "runs of each path that has a goal, of which the median counts; the others get one")
	chart := flag.String("chart", "", "draw the ratios into this SVG `file`")
	peers := flag.Bool("peers", true, "run Debezium too")
	against := flag.String("against", "", "only compare the main paths with the binary of this `commit`")
	flag.Parse()
	b := &bench{rowCount: *rowCount, runCount: max(*runCount, 1), hasPeers: *peers, baselineCommit: *against}
	err := runSuites(b, *only)
	b.scoreboard.printScores()
	if *chart != "" {
		err = errors.Join(err, os.WriteFile(*chart, drawChart(b.scoreboard.scores), 0o644))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func runSuites(b *bench, only string) (err error) {
	suitePattern, err := regexp.Compile(only)
	if err != nil {
		return err
	}
	b.binary, err = servers.GetBinaryPath()
	if err != nil {
		return err
	}
	b.directory, err = os.MkdirTemp("", "walclock-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(b.directory)
	b.env, err = orders.StartEnvironment(servers.Options{Benchmark: true})
	if err != nil {
		return err
	}
	defer b.env.Close()
	printTableHeader()
	if b.baselineCommit != "" {
		return runRegressionSuite(b, suitePattern)
	}
	for i, suite := range slices.Concat(goalSuites, otherSuites) {
		if i == len(goalSuites) {
			b.runCount = 1
		}
		if suitePattern.MatchString(suite.name) {
			if suiteErr := suite.run(b); suiteErr != nil {
				fmt.Fprintf(os.Stderr, "bench: %s: %v\n", suite.name, suiteErr)
				err = errors.New("some suites failed")
			}
		}
	}
	return err
}

// newConnectorName returns a unique name for a connector, its slot and its topics.
func (b *bench) newConnectorName() string {
	b.nameCount++
	return fmt.Sprintf("bench%03d", b.nameCount)
}
