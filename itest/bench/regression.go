package main

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/walclock/walclock/itest/servers"
)

// regression compares this tree's binary with that of another commit.
type regression struct {
	bench                         *bench
	baselineBinary, currentBinary string
}

// runRegressionSuite compares the two binaries in those of the suites stream, snapshot and sinks that match pattern.
func runRegressionSuite(b *bench, pattern *regexp.Regexp) error {
	baselineBinary, err := servers.BuildRelease(b.baselineCommit)
	if err != nil {
		return err
	}
	r := regression{bench: b, baselineBinary: baselineBinary, currentBinary: b.binary}
	if pattern.MatchString("stream") {
		err = withBacklog(newStreamBacklog(b, b.rowCount, rowsPerTransaction))(r.compareStream)
	}
	if err == nil && pattern.MatchString("snapshot") {
		err = withBacklog(newSnapshotBacklog(b, b.rowCount))(r.compareSnapshot)
	}
	if err == nil && pattern.MatchString("sinks") {
		err = withBacklog(newStreamBacklog(b, b.rowCount, rowsPerTransaction))(r.compareSinks)
	}
	return err
}

func (r regression) compareStream(l backlog) error {
	return r.compare("stream", func() (result, error) {
		return l.runTrial(trial.measureWalclock, withoutSchemas, timezoneSettings)
	})
}

func (r regression) compareSnapshot(l backlog) error {
	return r.compare("snapshot", func() (result, error) {
		return l.runTrial(trial.measureWalclock, settings{"snapshot.mode": "initial"}, withoutSchemas, timezoneSettings)
	})
}

// compareSinks fills the topic with the baseline, whose records both binaries can read.
func (r regression) compareSinks(l backlog) error {
	tr, err := l.newTrial(timezoneSettings, withSchemas)
	if err == nil {
		_, err = r.withBinary(r.baselineBinary, tr.measureWalclock)()
	}
	for _, name := range sinkNames {
		if err == nil {
			err = r.compare("Kafka to "+name, func() (result, error) { return tr.measureSink(name, nil) })
		}
	}
	return errors.Join(err, tr.deleteTopic())
}

// compare prints the median of measure for each binary.
func (r regression) compare(workload string, measure func() (result, error)) error {
	results, err := measureMedians(r.bench.runCount,
		r.withBinary(r.baselineBinary, measure), r.withBinary(r.currentBinary, measure))
	if err != nil {
		return fmt.Errorf("%s: %w", workload, err)
	}
	baseline := results[0]
	current := results[1]
	baseline.printRow(workload, r.bench.baselineCommit)
	current.printRow(workload, "walclock", fmt.Sprintf("%.2f× the rate", current.rate/baseline.rate))
	return nil
}

func (r regression) withBinary(binary string, measure func() (result, error)) func() (result, error) {
	return func() (result, error) {
		r.bench.binary = binary
		return measure()
	}
}
