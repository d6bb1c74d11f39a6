package main

import (
	"context"
	"errors"
	"slices"

	"github.com/walclock/walclock/itest/servers"
)

type settings = map[string]string

// backlog is a database whose changes are retained by a slot. Each program consumes them from a copy of that slot.
type backlog struct {
	bench    *bench
	db       *servers.Database
	rowCount int
	// topicSuffixes are the suffixes that a router appends to a table's topic.
	topicSuffixes []string
	// partitionCount is 0 if the topics are not created in advance.
	partitionCount int32
}

// newBacklog runs setupSQL, creates the publication and the slot, and then runs fillStatements.
func newBacklog(b *bench, rowCount int, setupSQL string, fillStatements ...string) (backlog, error) {
	db, err := b.env.Source.NewDatabase()
	if err != nil {
		return backlog{}, err
	}
	for _, statement := range slices.Concat([]string{
		setupSQL,
		"CREATE PUBLICATION bench FOR ALL TABLES",
		"SELECT pg_create_logical_replication_slot('backlog', 'pgoutput')",
	}, fillStatements, []string{"VACUUM ANALYZE", "CHECKPOINT"}) {
		if err := db.Run(statement); err != nil {
			return backlog{}, err
		}
	}
	return backlog{bench: b, db: db, rowCount: rowCount, topicSuffixes: []string{""}, partitionCount: 1}, nil
}

func (l backlog) copySlot(name string) error {
	return l.db.Run("SELECT pg_copy_logical_replication_slot('backlog', $1)", name)
}

// newTrial creates the slot, and the topics with the broker's defaults.
func (l backlog) newTrial(overrides ...settings) (trial, error) {
	name := l.bench.newConnectorName()
	tr := trial{backlog: l, name: name, connector: servers.MergeSettings(l.db.SourceConfig(name), settings{
		"publication.name": "bench", "publication.autocreate.mode": "disabled", "snapshot.mode": "no_data",
	}, servers.MergeSettings(overrides...))}
	if tr.connector["snapshot.mode"] == "no_data" {
		if err := l.copySlot(name); err != nil {
			return tr, err
		}
	}
	tables, err := listPublishedTables(l.db)
	if err != nil {
		return tr, err
	}
	for _, table := range tables {
		for _, suffix := range l.topicSuffixes {
			tr.topics = append(tr.topics, name+".public."+table+suffix)
		}
	}
	if l.partitionCount == 0 {
		return tr, nil
	}
	created, err := l.bench.env.Broker.Admin.CreateTopics(context.Background(), l.partitionCount, 1, nil, tr.topics...)
	err = errors.Join(err, created.Error())
	if err != nil {
		return tr, err
	}
	return tr, servers.Poll(func() error { _, err := tr.sumEndOffsets(); return err })
}

// runTrial measures one program while it consumes the backlog.
func (l backlog) runTrial(program func(trial) (result, error), overrides ...settings) (result, error) {
	tr, err := l.newTrial(overrides...)
	if err != nil {
		return result{}, err
	}
	r, err := program(tr)
	return r, errors.Join(err, tr.deleteTopic())
}

// compareWithDebezium measures Debezium and walclock on the backlog with the same connector settings.
func (l backlog) compareWithDebezium(
	workload string, overrides ...settings,
) (walclockResult, baseline result, err error) {
	programs := []func() (result, error){
		func() (result, error) { return l.runTrial(trial.measureWalclock, overrides...) },
	}
	if l.bench.hasPeers {
		programs = append(programs, func() (result, error) { return l.runTrial(trial.measureDebezium, overrides...) })
	}
	results, err := measureMedians(l.bench.runCount, programs...)
	if err != nil {
		return walclockResult, baseline, err
	}
	walclockResult = results[0]
	if !l.bench.hasPeers {
		walclockResult.printRow(workload, "walclock")
		return walclockResult, baseline, nil
	}
	baseline = results[1]
	baseline.printRow(workload, "Debezium")
	walclockResult.printRow(workload, "walclock", walclockResult.formatRatios(baseline)...)
	return walclockResult, baseline, nil
}

// scoreAgainstDebezium runs a comparison whose goals are goal times Debezium's rate and a tenth of its CPU and memory.
// It returns Debezium's rate.
func (l backlog) scoreAgainstDebezium(goal float64, workload string, overrides ...settings) (float64, error) {
	walclockResult, baseline, err := l.compareWithDebezium(workload, append(overrides, timezoneSettings)...)
	if err == nil && l.bench.hasPeers {
		rateRatio := walclockResult.rate / baseline.rate
		cpuRatio := baseline.usage.CPU.Seconds() / walclockResult.usage.CPU.Seconds()
		memoryRatio := float64(baseline.usage.PeakRSS) / float64(walclockResult.usage.PeakRSS)
		l.bench.scoreboard.add(
			score{workload: workload, unit: "times Debezium's rate", actual: rateRatio, goal: goal, isCharted: true},
			score{workload: workload, unit: "times less CPU", actual: cpuRatio, goal: 10},
			score{workload: workload, unit: "times less memory", actual: memoryRatio, goal: 10})
	}
	return baseline.rate, err
}
