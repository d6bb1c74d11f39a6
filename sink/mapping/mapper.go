package mapping

import (
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/sink/driver"
)

// Mapper maps a sequence of records to rows. It is used by one goroutine at a time. S is the type of [Row.State].
type Mapper[S any] struct {
	cfg   *Config
	plans *envelope.PlanCache[*linkedPlan[S]]

	// lastDelete identifies the previous record if that was a delete, whose tombstone is then redundant.
	lastDelete deleteID
	// pendingKeyChange is the previous row if that was the delete of a key change.
	pendingKeyChange *Row[S]
}

// deleteID is equal for a delete and its tombstone. The zero value matches no record.
type deleteID struct {
	position envelope.Position
	topic    string
	keyHash  uint64
}

func getDeleteID(record *envelope.Record) deleteID {
	id := deleteID{position: record.Position, keyHash: 1}
	if record.Position.IsZero() {
		id.topic = record.Coordinates.Topic
		id.keyHash = HashValue(0, record.Key) | 1
	}
	return id
}

// NewMapper returns a mapper that has compiled no plan yet.
func NewMapper[S any](cfg *Config) *Mapper[S] {
	p := &planner[S]{cfg: cfg, tables: map[driver.TableName]*tableState[S]{}}
	return &Mapper[S]{cfg: cfg, plans: envelope.NewPlanCache(p.compileLinkedPlan)}
}

// ContinuesKeyChange reports whether record must go to the same buffer as the previous one, because both are parts of
// one key change.
func (m *Mapper[S]) ContinuesKeyChange(record *envelope.Record) bool {
	return m.pendingKeyChange != nil && (record.IsKeyChange || record.IsTombstone)
}

// ReleaseBuffer drops the references to earlier rows. Call it before their buffer is passed to another goroutine.
func (m *Mapper[S]) ReleaseBuffer() { m.pendingKeyChange = nil }

// MapRecord appends record's rows to buffer. If it returns an error, it has appended none.
func (m *Mapper[S]) MapRecord(buffer *Buffer[S], record *envelope.Record) error {
	rowCount := len(buffer.Rows)
	if err := m.appendRecord(buffer, record); err != nil {
		buffer.Rows = buffer.Rows[:rowCount]
		m.pendingKeyChange = nil
		return record.WithRecordContext(err)
	}
	return nil
}

func (m *Mapper[S]) appendRecord(buffer *Buffer[S], record *envelope.Record) error {
	if record.Op == envelope.OpTruncate && !record.Position.IsZero() {
		return nil // walclock's own truncates also arrive as control events
	}
	isTombstone := record.Value.IsNull() && !record.Op.IsControl() && record.Op != envelope.OpTruncate
	if isTombstone && (m.cfg.IgnoreDeletes || m.lastDelete == getDeleteID(record)) {
		return nil
	}
	linked, err := m.plans.Get(record.Schema)
	if err != nil {
		if isTombstone && record.Schema.Table == nil && formatRawName(m.cfg.TableFormat, "") == "" {
			return nil // only an envelope can name its table, so this tombstone follows its delete
		}
		if record.Unsubscribed {
			return nil // no row has been written for a schema that has no plan
		}
		return err
	}
	keyChange := m.pendingKeyChange
	m.lastDelete = deleteID{}
	m.pendingKeyChange = nil
	p := linked.plan
	if !p.schema.IsKeyOnly {
		linked.table.lastFullSchema = linked.interned
	}

	change := rowChange{record: record, op: record.Op, before: envelope.Null(), after: record.Value}
	if p.isEnvelope && !isTombstone {
		change.readEnvelope(p)
	}
	switch {
	case change.op.IsControl():
		m.appendControlEvent(buffer, record, linked)
	case change.op == envelope.OpTruncate:
		row := buffer.appendRow(record, linked.interned)
		row.Op = envelope.ControlTruncate
		row.Control = &ControlEvent{}
	case isTombstone || change.op == envelope.OpDelete && p.isEnvelope:
		return m.appendDelete(buffer, &change, linked)
	case !change.after.HasData():
		return errs.SinkNewRowMissing.Errorf("the envelope's after field is null").
			WithRemedy("send only row changes to this sink")
	default:
		return m.appendWrite(buffer, &change, linked, keyChange)
	}
	return nil
}

// rowChange is a record's operation and row images.
type rowChange struct {
	record        *envelope.Record
	op            envelope.Op
	before, after envelope.Value
}

func (c *rowChange) readEnvelope(p *plan) {
	const lowercaseBit = 0x20
	c.before = getItem(c.record.Value, p.beforeIndex)
	c.after = getItem(c.record.Value, p.afterIndex)
	if letter := getItem(c.record.Value, p.opIndex).Bytes(); c.op == envelope.OpNone && len(letter) == 1 {
		c.op = envelope.Op(letter[0] | lowercaseBit)
	}
}

// appendControlEvent appends a truncate, or the beginning or end of a snapshot. The source truncates a keyless table
// before its snapshot. A tracked snapshot replaces that truncate, because it identifies which rows the source still
// has.
func (m *Mapper[S]) appendControlEvent(buffer *Buffer[S], record *envelope.Record, linked *linkedPlan[S]) {
	control := &ControlEvent{
		Attnums:        record.Attnums,
		ColumnNames:    record.ColumnNames,
		Retained:       record.Retained,
		Archive:        record.Archive,
		IsUnsubscribed: record.Unsubscribed,
	}
	schema := linked.plan.schema
	if len(buffer.Rows) > 0 && record.Op == envelope.ControlSnapshotBegin && m.cfg.TracksSnapshots(schema) {
		previous := buffer.Rows[len(buffer.Rows)-1]
		isSameSnapshot := previous.Position.LSN == record.Position.LSN && record.Position.IsSnapshot()
		if previous.Op == envelope.ControlTruncate && previous.Schema == schema && isSameSnapshot {
			previous.Control.IsReplaced = true
			control.ReplacesTruncate = true
		}
	}
	buffer.appendRow(record, linked.interned).Control = control
}

func (m *Mapper[S]) appendDelete(buffer *Buffer[S], change *rowChange, linked *linkedPlan[S]) error {
	if m.cfg.IgnoreDeletes {
		return nil
	}
	schema := linked.plan.schema
	canMatchOldRow := usesWholeOldRow(schema.Strategy) && change.before.HasData()
	if len(schema.KeyIndexes) == 0 && !canMatchOldRow {
		if schema.Strategy == driver.StrategyAppend && schema.Source == nil {
			return nil // a log of plain records has no row to delete
		}
		return newMissingOldRowError()
	}
	row, err := appendOldRow(buffer, change, linked)
	if err != nil {
		return err
	}
	if fullSchema := linked.table.lastFullSchema; schema.IsKeyOnly && fullSchema != nil {
		buffer.convertKeyOnlyRow(row, fullSchema)
	}
	m.lastDelete = getDeleteID(change.record)
	if change.record.IsKeyChange {
		m.pendingKeyChange = row
		row.IsKeyChange = true
	}
	return nil
}

// usesWholeOldRow reports whether a delete keeps the values outside the key.
func usesWholeOldRow(strategy driver.WriteStrategy) bool {
	return strategy == driver.StrategyKeyless || strategy == driver.StrategyAppend
}

func newMissingOldRowError() error {
	return errs.SinkOldRowMissing.
		Errorf("the record deletes or updates a row, but has neither a key nor the whole old row").
		WithRemedy("give the sink a key with pk.mode, or send it whole envelopes of a table with REPLICA " +
			"IDENTITY FULL; to keep a log of the records instead, set insert.mode=insert and delete.enabled=false")
}

// appendWrite appends an insert or update. keyChange is the previous row if that was the delete of a key change.
func (m *Mapper[S]) appendWrite(buffer *Buffer[S], change *rowChange, linked *linkedPlan[S], keyChange *Row[S]) error {
	record := change.record
	schema := linked.plan.schema
	hasOldRow := change.before.HasData()
	isKeyless := schema.Strategy == driver.StrategyKeyless ||
		schema.Strategy == driver.StrategyAppend && len(schema.KeyIndexes) == 0 && hasOldRow
	isInsert := change.op == envelope.OpCreate || change.op == envelope.OpRead || change.op == envelope.OpNone
	if isKeyless && !isInsert && !hasOldRow {
		return newMissingOldRowError()
	}
	// If the key is taken from the value, an update can change it without the source reporting a key change.
	detectsKeyChanges := m.cfg.KeyMode == KeyRecordValue && !m.cfg.IgnoreDeletes
	deletesOldRow := hasOldRow &&
		(isKeyless || detectsKeyChanges && linked.plan.isKeyChanged(record, change.before, change.after))
	var oldRow *Row[S]
	if deletesOldRow {
		var err error
		oldRow, err = appendOldRow(buffer, change, linked)
		if err != nil {
			return err
		}
	} else if record.IsKeyChange && keyChange != nil && keyChange.Schema.Name == schema.Name {
		isConverted := buffer.convertKeyOnlyRow(keyChange, linked.interned)
		if isConverted {
			oldRow = keyChange
		}
	}

	row := buffer.appendRow(record, linked.interned)
	row.IsCreated = change.op == envelope.OpCreate && !record.IsDuringSnapshot || change.op == envelope.OpRead
	row.IsJoined = deletesOldRow
	err := fillValues(&row.Row, &buffer.arena, schema, linked.plan.newExtractors, record, change.after, false)
	if err != nil || !row.IsPartial {
		return err
	}
	if isKeyless && oldRow != nil {
		row.IsPartial = FillUnknown(row.Values, oldRow.Values)
	} else if oldRow != nil {
		row.OldKey = oldRow.Values
		row.IsJoined = true
	}
	// A flattened record that rewrites a delete has only the key.
	row.SkipIfMissing = record.IsDuringSnapshot || change.op == envelope.OpDelete ||
		schema.Strategy == driver.StrategyUpdate
	if row.IsPartial && (schema.Strategy == driver.StrategyInsert || schema.Strategy == driver.StrategyKeyless) {
		return completeInsert(&row.Row, schema)
	}
	return nil
}

// appendOldRow appends the delete of change's old row.
func appendOldRow[S any](buffer *Buffer[S], change *rowChange, linked *linkedPlan[S]) (*Row[S], error) {
	p := linked.plan
	row := buffer.appendRow(change.record, linked.interned)
	row.IsDelete = true
	isKeyOnly := !usesWholeOldRow(p.schema.Strategy)
	err := fillValues(&row.Row, &buffer.arena, p.schema, p.oldExtractors, change.record, change.before, isKeyOnly)
	if err != nil {
		return nil, err
	}
	if p.schema.Strategy == driver.StrategyKeyless && row.IsPartial {
		return nil, newMissingOldRowError()
	}
	row.IsPartial = false
	return row, nil
}

// fillValues sets row.Values and row.IsPartial from image. If isKeyOnly is true, non-key values are left absent.
func fillValues(
	row *driver.Row, arena *envelope.Arena, schema *RowSchema, extractors []extractor,
	record *envelope.Record, image envelope.Value, isKeyOnly bool,
) error {
	columns := schema.Columns
	row.Values = arena.Values(len(extractors))
	for index := range extractors {
		e := &extractors[index]
		if isKeyOnly && !columns[index].IsKey {
			row.Values[index] = envelope.Absent()
			continue
		}
		value := e.extractValue(record, image)
		if e.convert != nil {
			var fatal *errs.FatalError
			value, fatal = e.convert(value)
			if fatal != nil {
				return fatal.WithColumn(columns[index].Name)
			}
		}
		if value.HasData() {
			row.Values[index] = arena.Clone(value)
			continue
		}
		if columns[index].IsKey && schema.Strategy != driver.StrategyAppend {
			return errs.SinkKeyValueMissing.Errorf("the key value is NULL or was not sent").
				WithColumn(columns[index].Name).
				WithRemedy("key the rows by columns that are never NULL and are in the source table's replica identity")
		}
		row.Values[index] = value
		row.IsPartial = row.IsPartial || value.IsUnknown()
	}
	return nil
}

// completeInsert sets the values that a delete did not send to NULL. It fails on an unchanged TOAST value, because an
// insert has no base row to take it from.
func completeInsert(row *driver.Row, schema *RowSchema) error {
	for index, value := range row.Values {
		if value.IsUnchanged() {
			return errs.SinkInsertIncomplete.
				Errorf("the update omits this unchanged TOAST value, so the row cannot be inserted").
				WithColumn(schema.Columns[index].Name).
				WithRemedy("upsert by key, or set REPLICA IDENTITY FULL on the source table")
		}
		if value.IsAbsent() {
			row.Values[index] = envelope.Null()
		}
	}
	row.IsPartial = false
	return nil
}
