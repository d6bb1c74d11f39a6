package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/itest/servers"
)

// trial is one program's run on a backlog.
type trial struct {
	backlog   backlog
	name      string
	connector settings
	topics    []string
}

// sumEndOffsets returns the sum of the end offsets of the trial's topics.
func (tr trial) sumEndOffsets() (sum int64, err error) {
	endOffsets, err := tr.backlog.bench.env.Broker.Admin.ListEndOffsets(context.Background(), tr.topics...)
	endOffsets.Each(func(end kadm.ListedOffset) { sum += end.Offset })
	return sum, errors.Join(err, endOffsets.Error())
}

// measureProcess times a running program, stops it, and checks that every row arrived.
func (tr trial) measureProcess(p *servers.Process) (result, error) {
	defer p.Kill()
	interval := 20 * time.Millisecond
	if len(tr.topics) > 1 || tr.backlog.partitionCount > 1 {
		interval = 100 * time.Millisecond // listing hundreds of offsets loads the broker
	}
	rate, err := measureRate(tr.backlog.rowCount, interval, p, tr.sumEndOffsets)
	if err != nil {
		return result{}, err
	}
	p.Stop()
	return result{tr.backlog.rowCount, rate, p.Usage()}, tr.verifyRecordCount()
}

func (tr trial) verifyRecordCount() error {
	client, err := kgo.NewClient(kgo.SeedBrokers(tr.backlog.bench.env.Kafka.Addr), kgo.ConsumeTopics(tr.topics...),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxBytes(4<<20))
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), servers.DefaultTimeout)
	defer cancel()
	receivedCount := 0
	for receivedCount < tr.backlog.rowCount && ctx.Err() == nil {
		receivedCount += client.PollFetches(ctx).NumRecords()
	}
	if receivedCount != tr.backlog.rowCount {
		return fmt.Errorf("received %d records, expected %d", receivedCount, tr.backlog.rowCount)
	}
	return nil
}

// deleteTopic frees the disk space of a trial with one topic. Many topics are kept, since deleting them would slow the
// next trial.
func (tr trial) deleteTopic() (err error) {
	if len(tr.topics) == 1 {
		_, err = tr.backlog.bench.env.Broker.Admin.DeleteTopics(context.Background(), tr.topics...)
	}
	return err
}

func (tr trial) measureWalclock() (result, error) {
	p, _, err := tr.backlog.bench.startWalclock(tr.connector)
	if err != nil {
		return result{}, err
	}
	return tr.measureProcess(p)
}

func (tr trial) measureDebezium() (result, error) {
	worker, err := tr.backlog.bench.startDebezium(tr.connector, throughputTuning)
	if err != nil {
		return result{}, err
	}
	defer worker.Close()
	return tr.measureProcess(worker.Process)
}

func (tr trial) waitUntilStreaming() error {
	return servers.Poll(func() error {
		rows, err := tr.backlog.db.Query("SELECT 1 FROM pg_replication_slots WHERE active AND slot_name = $1",
			tr.name)
		if err == nil && len(rows) == 0 {
			err = errors.New("nothing reads the slot")
		}
		return err
	})
}
