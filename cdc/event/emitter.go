package event

import (
	"time"

	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/envelope"
)

// clockReadInterval is the number of records after which the clock is read again.
const clockReadInterval = 64

// Emitter converts events to records. It carries the open transaction from one batch to the next.
type Emitter struct {
	config  *settings.Config
	schemas metadataSchemas
	builder recordBuilder
	yield   func(*envelope.Record) error
}

// NewEmitter returns an emitter with a new run ID.
func NewEmitter(config *settings.Config) *Emitter {
	return &Emitter{config: config, schemas: newMetadataSchemas(&config.Events), builder: newRecordBuilder(config)}
}

// Emit yields the records of events. yield may be nil if all of them are suppressed.
func (e *Emitter) Emit(events []Event, yield func(*envelope.Record) error) error {
	e.yield = yield
	for i := range events {
		if i%clockReadInterval == 0 {
			e.builder.nowNanos = time.Now().UnixNano()
		}
		e.builder.arena.Reset()
		if err := e.emitEvent(&events[i]); err != nil {
			return (&envelope.Record{Position: events[i].Position}).WithRecordContext(err)
		}
	}
	return nil
}

func (e *Emitter) emitEvent(ev *Event) error {
	switch ev.Kind {
	case KindChange:
		return e.emitChange(ev)
	case KindBegin:
		return e.emitBegin(ev)
	case KindCommit:
		return e.emitCommit(ev)
	case KindTruncate:
		return e.emitTruncate(ev)
	case KindMessage:
		return e.emitMessage(ev)
	case KindHeartbeat:
		return e.emitHeartbeat(ev)
	default:
		return e.emitSnapshotEvent(ev)
	}
}

// yieldRecord yields the builder's record, unless ev is suppressed.
func (e *Emitter) yieldRecord(ev *Event) error {
	if ev.IsSuppressed {
		return nil
	}
	return e.yield(&e.builder.record)
}

func (e *Emitter) emitChange(ev *Event) error {
	p := ev.Plan
	before, after, err := p.DecodeChange(ev.Op, ev.Data, &e.builder.arena)
	switch {
	case err != nil:
		return err
	case ev.Op == envelope.OpUpdate && p.HasKeyChanged(before, after):
		return e.emitKeyChange(ev, before, after)
	case ev.Op == envelope.OpUpdate && e.config.SkipUnchanged && before != nil && !p.hasRowChanged(before, after):
		return nil
	case ev.Op == envelope.OpDelete:
		return e.emitDelete(ev, before, e.builder.headers, false)
	}
	if err := e.builder.buildChange(ev, ev.Op, before, after); err != nil {
		return err
	}
	return e.yieldRecord(ev)
}

// emitKeyChange emits an update of the key as a delete and a create. Each has the other's key in a header.
func (e *Emitter) emitKeyChange(ev *Event, before, after []envelope.Value) error {
	b := &e.builder
	deleteHeaders, err := b.buildKeyHeaders(ev.Plan, "__debezium.newkey", after)
	if err != nil {
		return err
	}
	createHeaders, err := b.buildKeyHeaders(ev.Plan, "__debezium.oldkey", before)
	if err != nil {
		return err
	}
	if err := e.emitDelete(ev, before, deleteHeaders, true); err != nil {
		return err
	}
	if err := b.buildChange(ev, envelope.OpCreate, nil, after); err != nil {
		return err
	}
	b.record.Position.Seq += envelope.SeqStep
	b.record.Headers = createHeaders
	b.record.IsKeyChange = true
	return e.yieldRecord(ev)
}

func (e *Emitter) emitDelete(ev *Event, before []envelope.Value, headers []envelope.Header, isKeyChange bool) error {
	b := &e.builder
	if err := b.buildChange(ev, envelope.OpDelete, before, nil); err != nil {
		return err
	}
	b.record.Headers = headers
	b.record.IsKeyChange = isKeyChange
	// The receiver may overwrite the delete, so the tombstone is built before that is yielded.
	tombstone := b.record
	tombstone.Key = b.arena.Clone(tombstone.Key)
	tombstone.Value = envelope.Null()
	tombstone.IsTombstone = true
	tombstone.IsKeyChange = false
	err := e.yieldRecord(ev)
	if err != nil || !e.config.Events.Tombstones || !ev.Plan.HasKey() {
		return err
	}
	b.record = tombstone
	return e.yieldRecord(ev)
}

// emitTruncate emits Debezium's truncate record, and a control event at the next position.
func (e *Emitter) emitTruncate(ev *Event) error {
	if !e.config.SkipsOperation(envelope.OpTruncate) {
		if err := e.builder.buildChange(ev, envelope.OpTruncate, nil, nil); err != nil {
			return err
		}
		if err := e.yieldRecord(ev); err != nil {
			return err
		}
	}
	e.builder.buildControl(ev, envelope.ControlTruncate)
	e.builder.record.Position.Seq += envelope.SeqStep
	return e.yieldRecord(ev)
}
