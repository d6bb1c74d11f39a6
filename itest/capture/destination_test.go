package capture

import (
	"bytes"
	"context"
	"maps"
	"sync"

	"github.com/walclock/walclock/cdc/state"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
)

// memoryDestination commits the records of each batch atomically with its checkpoint entries.
// mu guards all fields while the source is running.
type memoryDestination struct {
	mu sync.Mutex
	// beforeCommit is called, if not nil, without the lock before a batch is committed. An error rejects the batch.
	beforeCommit func(*envelope.Batch, []record) error
	// suppressAcks is true if committed batches must not be acknowledged with OnDurable.
	suppressAcks bool
	checkpoint   envelope.Checkpoint
	replica      *replica
	records      []record
}

func (d *memoryDestination) withLock(action func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	action()
}

func (d *memoryDestination) deliver(batch *envelope.Batch) error {
	var records []record
	if err := batch.ForEach(func(in *envelope.Record) error {
		records = append(records, newRecord(in))
		return nil
	}); err != nil {
		return err
	}
	var beforeCommit func(*envelope.Batch, []record) error
	d.withLock(func() { beforeCommit = d.beforeCommit })
	if beforeCommit != nil {
		if err := beforeCommit(batch, records); err != nil {
			return err
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, rec := range records {
		if err := d.replica.apply(rec); err != nil {
			return errs.Code("TEST").Errorf("apply to the test replica: %v", err)
		}
	}
	if !d.replica.countOnly {
		d.records = append(d.records, records...)
	}
	maps.Copy(d.checkpoint, batch.Checkpoint)
	maps.DeleteFunc(d.checkpoint, func(_, value string) bool { return value == "" })
	if !d.suppressAcks {
		batch.OnDurable()
	}
	return nil
}

func (d *memoryDestination) setBeforeCommit(hook func(*envelope.Batch, []record) error) {
	d.withLock(func() { d.beforeCommit = hook })
}

// takeRecords removes and returns the stored records.
func (d *memoryDestination) takeRecords() (records []record) {
	d.withLock(func() {
		records = d.records
		d.records = nil
	})
	return records
}

// countRecords returns the number of stored records of table that have an after image.
func (d *memoryDestination) countRecords(table string) (count int) {
	d.withLock(func() {
		for _, rec := range d.records {
			if rec.schema.Table.Name == table && rec.after != nil {
				count++
			}
		}
	})
	return count
}

func (d *memoryDestination) countSnapshotRows(table string) (count int) {
	d.withLock(func() { count = d.replica.getTable("public." + table).snapshotRowCount })
	return count
}

func (d *memoryDestination) getWALCheckpoint() (walCheckpoint state.WALCheckpoint) {
	d.withLock(func() { walCheckpoint, _ = state.ParseWALCheckpoint(d.checkpoint) })
	return walCheckpoint
}

func (d *memoryDestination) copyCheckpoint(context.Context) (entries envelope.Checkpoint, _ error) {
	d.withLock(func() { entries = maps.Clone(d.checkpoint) })
	return entries, nil
}

// logBuffer collects the source's log. It is safe for concurrent use.
type logBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *logBuffer) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(line)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
