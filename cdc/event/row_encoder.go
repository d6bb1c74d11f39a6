package event

import (
	"time"

	"github.com/walclock/walclock/cdc/pgoutput"
	"github.com/walclock/walclock/envelope"
)

// RowEncoder converts the rows of a query to records one at a time, with placeholder positions, for a reader that
// compares a table with a target. Each record is valid until the next call.
type RowEncoder struct {
	builder recordBuilder
	event   Event
	tuple   []byte
}

// NewRowEncoder returns an encoder for the rows of plan's table, with the context headers of emitter.
func NewRowEncoder(emitter *Emitter, plan *Plan) *RowEncoder {
	now := time.Now()
	return &RowEncoder{
		builder: recordBuilder{
			config:   emitter.config,
			headers:  emitter.builder.headers,
			nowNanos: now.UnixNano(),
			provenance: provenance{
				timeMicros: now.UnixMicro(), xid: envelope.IntValue(1), sequencePrefix: []byte(noPreviousCommit),
			},
		},
		event: Event{
			Kind: KindSnapshotBegin, Plan: plan, Snapshot: &Snapshot{},
			LSN: 1, Position: envelope.Position{LSN: 1, Seq: envelope.SeqStep},
		},
	}
}

// EncodeBegin returns the control event that precedes a snapshot's rows.
func (e *RowEncoder) EncodeBegin() *envelope.Record {
	e.builder.buildControl(&e.event, envelope.ControlSnapshotBegin)
	return &e.builder.record
}

// EncodeRow returns the read record of a row. A nil field is NULL.
func (e *RowEncoder) EncodeRow(fields [][]byte) (*envelope.Record, error) {
	e.tuple = pgoutput.AppendTuple(e.tuple[:0], fields)
	_, err := e.builder.buildTableRow(&e.event, envelope.OpRead, e.tuple, "false")
	return &e.builder.record, err
}

// EncodeLastRowAsChange returns the row of the last EncodeRow as a create that differs in all its metadata.
func (e *RowEncoder) EncodeLastRowAsChange() (*envelope.Record, error) {
	const delay = (400*24+13)*time.Hour + 61001001*time.Microsecond // changes every field of a date and time
	b := &e.builder
	e.event.LSN++
	e.event.Position.LSN = e.event.LSN
	e.event.Snapshot = nil // so that the record has a transaction block
	b.nowNanos += delay.Nanoseconds()
	b.provenance.timeMicros += delay.Microseconds()
	b.provenance.xid = envelope.IntValue(int64(e.event.LSN))
	b.counts = eventCounts{byTable: map[string]int64{}}
	_, err := b.buildTableRow(&e.event, envelope.OpCreate, e.tuple, "last")
	return &b.record, err
}
