package event

import (
	"slices"
	"strconv"
	"uuid"

	"github.com/walclock/walclock/cdc/catalog"
	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/cdc/state"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/converter"
	"github.com/walclock/walclock/envelope/regions"
)

// sourceVersion has the form of Debezium's versions, and starts with the one whose records these match.
const sourceVersion = "3.7.1.walclock"

// noPreviousCommit starts source.sequence before the first commit.
const noPreviousCommit = "[null"

// sourceBlock holds the fields of an envelope's source block.
type sourceBlock [envelope.SourceFieldCount]envelope.Value

// newSourceBlock returns the fields that are constant for a table.
func newSourceBlock(config *settings.Config, name catalog.TableName) sourceBlock {
	return sourceBlock{
		envelope.SourceVersion:   envelope.ConstantValue(sourceVersion),
		envelope.SourceConnector: envelope.ConstantValue("postgresql"),
		envelope.SourceName:      envelope.ConstantValue(config.Events.Prefix),
		envelope.SourceSnapshot:  envelope.ConstantValue("false"),
		envelope.SourceDB:        envelope.ConstantValue(config.Connection.Database),
		envelope.SourceSchema:    envelope.ConstantValue(name.Schema),
		envelope.SourceTable:     envelope.ConstantValue(name.Name),
	}
}

var opValues = [128]envelope.Value{
	'r': envelope.ConstantValue("r"), 'c': envelope.ConstantValue("c"), 'u': envelope.ConstantValue("u"),
	'd': envelope.ConstantValue("d"), 't': envelope.ConstantValue("t"),
}

// provenance is the transaction or snapshot that the current events come from.
type provenance struct {
	timeMicros int64
	xid        envelope.Value
	// originName and originLSN are the replication origin, or NULL.
	originName, originLSN envelope.Value
	// sequencePrefix starts source.sequence, with the LSN of the previous commit.
	sequencePrefix []byte
	snapshotCause  envelope.SnapshotCause
}

// eventCounts counts a transaction's events for its metadata.
type eventCounts struct {
	total   int64
	tables  []string // in the order of their first events
	byTable map[string]int64
}

// recordBuilder builds one record at a time, in memory that it reuses.
type recordBuilder struct {
	config  *settings.Config
	headers []envelope.Header
	// arena is reset for each event and each snapshot row.
	arena  envelope.Arena
	record envelope.Record
	// nowNanos is the envelope's processing time.
	nowNanos   int64
	provenance provenance
	counts     eventCounts
}

func newRecordBuilder(config *settings.Config) recordBuilder {
	var headers []envelope.Header
	if config.Events.ContextHeaders {
		const prefix = "__debezium.context."
		headers = []envelope.Header{
			{Key: prefix + "connectorLogicalName", Value: []byte(config.Events.Prefix)},
			{Key: prefix + "taskId", Value: []byte("0")},
			{Key: prefix + "connectorName", Value: []byte("postgresql")},
			{Key: prefix + "runId", Value: []byte(uuid.NewV7().String())},
		}
	}
	return recordBuilder{
		config:     config,
		headers:    headers,
		provenance: provenance{sequencePrefix: []byte(noPreviousCommit)},
	}
}

// buildChange sets b.record to the envelope of a change.
func (b *recordBuilder) buildChange(ev *Event, op envelope.Op, before, after []envelope.Value) (err error) {
	p := ev.Plan
	arena := &b.arena
	var key envelope.Value
	if after != nil {
		key, err = p.buildKey(after, arena)
	} else if before != nil {
		key, err = p.buildKey(before, arena)
	}
	value := arena.Values(envelope.EnvelopeFieldCount)
	value[envelope.EnvelopeBefore] = p.buildRow(before, arena)
	value[envelope.EnvelopeAfter] = p.buildRow(after, arena)
	value[envelope.EnvelopeSource] = b.buildSource(&p.source, ev.LSN)
	if b.config.Events.TransactionTopic != "" && ev.Snapshot == nil {
		value[envelope.EnvelopeTransaction] = b.countEvent(p.Name.String(), ev.LSN)
	}
	value[envelope.EnvelopeOp] = opValues[op]
	value[envelope.EnvelopeTsMs] = envelope.IntValue(b.nowNanos / 1e6)
	value[envelope.EnvelopeTsUs] = envelope.IntValue(b.nowNanos / 1e3)
	value[envelope.EnvelopeTsNs] = envelope.IntValue(b.nowNanos)
	b.record = envelope.Record{
		Schema: p.RecordSchema, Key: key, Value: envelope.ItemsValue(value), Headers: b.headers,
		Op: op, Position: ev.Position, TimeMicros: b.provenance.timeMicros,
		IsDuringSnapshot: ev.IsDuringSnapshot, SnapshotCause: b.provenance.snapshotCause,
	}
	return err
}

// buildTableRow sets b.record to the envelope of the first of tuples, which were read from the table.
// marker is its source.snapshot.
func (b *recordBuilder) buildTableRow(
	ev *Event, op envelope.Op, tuples []byte, marker string,
) (rest []byte, err error) {
	b.arena.Reset()
	row, rest, err := ev.Plan.decodeTuple(tuples, false, &b.arena)
	if err != nil {
		return nil, err
	}
	if err := b.buildChange(ev, op, nil, row); err != nil {
		return nil, err
	}
	source := b.record.Value.Items()[envelope.EnvelopeSource].Items()
	source[envelope.SourceSnapshot] = envelope.ConstantValue(marker)
	return rest, nil
}

// buildControl sets b.record to a control event.
func (b *recordBuilder) buildControl(ev *Event, op envelope.Op) {
	b.record = envelope.Record{
		Schema: ev.Plan.RecordSchema, Op: op, Position: ev.Position, TimeMicros: b.provenance.timeMicros,
		IsDuringSnapshot: ev.IsDuringSnapshot, SnapshotCause: b.provenance.snapshotCause,
	}
	if ev.Table != nil {
		b.setRetention(ev, ev.Table.Retention)
	}
	if ev.Kind == KindSnapshotBegin {
		for _, column := range ev.Snapshot.Columns {
			b.record.Attnums = append(b.record.Attnums, column.Attnum)
			b.record.ColumnNames = append(b.record.ColumnNames, column.Name)
		}
	}
}

// setRetention sets which rows a control event leaves in the targets, and whether it archives the others.
// retention is nil unless the table is partitioned.
func (b *recordBuilder) setRetention(ev *Event, retention *state.Retention) {
	control := &b.record
	control.Retained = retention.GetRegion()
	isDeletionPending := b.config.DeleteDroppedPartitions && retention != nil && ev.IsDuringSnapshot
	mayHoldDroppedRows := retention.MayHaveUnknownBounds() || isDeletionPending
	control.Archive = control.Op == envelope.ControlTruncate && (ev.Kind == KindSnapshotTruncate || mayHoldDroppedRows)
	if ev.Kind == KindTruncate && retention != nil && ev.Position.LSN < retention.ExtendedAtLSN {
		// The source may have truncated the partition before it was dropped, so its rows cannot be retained.
		control.Retained = regions.Intersect(control.Retained, retention.Earlier)
		control.Archive = true
	}
}

func (b *recordBuilder) buildSource(constants *sourceBlock, lsn envelope.LSN) envelope.Value {
	const maxSequenceBytes = 48
	from := &b.provenance
	source := b.arena.Values(envelope.SourceFieldCount)
	copy(source, constants[:])
	sequence := append(b.arena.Bytes(maxSequenceBytes)[:0], from.sequencePrefix...)
	sequence = append(sequence, `,"`...)
	sequence = strconv.AppendUint(sequence, uint64(lsn), 10)
	source[envelope.SourceSequence] = envelope.BytesValue(append(sequence, `"]`...))
	source[envelope.SourceTsMs] = envelope.IntValue(from.timeMicros / 1e3)
	source[envelope.SourceTsUs] = envelope.IntValue(from.timeMicros)
	source[envelope.SourceTsNs] = envelope.IntValue(from.timeMicros * 1e3)
	source[envelope.SourceTxID] = from.xid
	source[envelope.SourceLSN] = envelope.IntValue(int64(lsn))
	source[envelope.SourceOrigin] = from.originName
	source[envelope.SourceOriginLSN] = from.originLSN
	return envelope.ItemsValue(source)
}

// buildKeyHeaders returns the context headers after one that holds the key of tuple.
func (b *recordBuilder) buildKeyHeaders(p *Plan, name string, tuple []envelope.Value) ([]envelope.Header, error) {
	key, err := p.buildKey(tuple, &b.arena)
	if err == nil && p.formatKeyHeader == nil {
		p.formatKeyHeader, err = converter.NewHeaderFormatter(p.RecordSchema.Key)
	}
	if err != nil {
		return nil, err
	}
	header := envelope.Header{Key: name, Value: p.formatKeyHeader(nil, key, &b.arena)}
	return slices.Concat([]envelope.Header{header}, b.headers), nil
}

func (b *recordBuilder) buildStruct(fields ...envelope.Value) envelope.Value {
	return envelope.ItemsValue(append(b.arena.Values(len(fields))[:0], fields...))
}

func (b *recordBuilder) buildTransactionID(lsn envelope.LSN) envelope.Value {
	id := strconv.AppendInt(b.arena.Bytes(32)[:0], b.provenance.xid.Int(), 10)
	return envelope.BytesValue(strconv.AppendUint(append(id, ':'), uint64(lsn), 10))
}

// countEvent adds an event to the transaction's counts, and returns its transaction block.
func (b *recordBuilder) countEvent(table string, lsn envelope.LSN) envelope.Value {
	counts := &b.counts
	counts.total++
	counts.byTable[table]++
	if counts.byTable[table] == 1 {
		counts.tables = append(counts.tables, table)
	}
	return b.buildStruct(b.buildTransactionID(lsn), envelope.IntValue(counts.total),
		envelope.IntValue(counts.byTable[table]))
}
