package event

import (
	"context"
	"slices"
	"time"

	"github.com/walclock/walclock/envelope"
)

// NewRowSource returns a source of one batch with the records of events, which must be of [KindSnapshotRows].
// The source may be called any number of times.
func (e *Emitter) NewRowSource(events []Event) envelope.Source {
	return func(_ context.Context, _ envelope.Checkpoint, deliver envelope.DeliverFunc) error {
		return deliver(&envelope.Batch{ForEach: func(yield func(*envelope.Record) error) error {
			return e.Emit(slices.Clone(events), yield) // Emit advances their positions
		}})
	}
}

func (e *Emitter) emitSnapshotEvent(ev *Event) error {
	b := &e.builder
	streamProvenance := b.provenance
	defer func() { b.provenance = streamProvenance }()
	b.provenance = provenance{
		timeMicros:     ev.Snapshot.TimeMicros,
		xid:            envelope.IntValue(int64(ev.Snapshot.Xmin.ToXID())),
		sequencePrefix: []byte(noPreviousCommit),
		snapshotCause:  ev.Snapshot.Cause,
	}
	switch {
	case ev.Kind == KindSnapshotTruncate:
		return e.emitTruncate(ev)
	case ev.Kind == KindSnapshotBegin:
		b.buildControl(ev, envelope.ControlSnapshotBegin)
		return e.yieldRecord(ev)
	case ev.Kind == KindSnapshotEnd:
		b.buildControl(ev, envelope.ControlSnapshotEnd)
		return e.yieldRecord(ev)
	case ev.Rows.AreMissingKeys:
		return e.emitMissingKeys(ev)
	}
	return e.emitSnapshotRows(ev)
}

func (e *Emitter) emitSnapshotRows(ev *Event) (err error) {
	b := &e.builder
	tuples := ev.Rows.Data
	for i := range ev.Rows.Count {
		if i%clockReadInterval == 0 {
			b.nowNanos = time.Now().UnixNano()
		}
		tuples, err = b.buildTableRow(ev, envelope.OpRead, tuples, ev.Rows.getMarker(i, ev.Snapshot.IsIncremental))
		if err != nil {
			return err
		}
		if err := e.yield(&b.record); err != nil {
			return err
		}
		ev.Position.Seq += envelope.SeqStep
	}
	return nil
}

// emitMissingKeys emits a delete for each key in ev.Rows.
func (e *Emitter) emitMissingKeys(ev *Event) error {
	if e.config.SkipsOperation(envelope.OpDelete) {
		return nil
	}
	keyPlan := ev.Plan.newKeyPlan()
	tuples := ev.Rows.Data
	for range ev.Rows.Count {
		e.builder.arena.Reset()
		key, rest, err := keyPlan.decodeTuple(tuples, false, &e.builder.arena)
		if err != nil {
			return err
		}
		before := slices.Repeat([]envelope.Value{envelope.Absent()}, len(ev.Plan.columns))
		for i, index := range ev.Plan.keyIndexes {
			before[index] = key[i]
		}
		if err := e.emitDelete(ev, before, e.builder.headers, false); err != nil {
			return err
		}
		tuples = rest
		ev.Position.Seq += envelope.SeqStep
	}
	return nil
}
