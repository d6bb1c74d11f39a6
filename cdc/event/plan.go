package event

import (
	"errors"
	"reflect"
	"slices"

	"github.com/walclock/walclock/cdc/catalog"
	"github.com/walclock/walclock/cdc/pgoutput"
	"github.com/walclock/walclock/cdc/privacy"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
)

// Plan decodes the tuples of one table schema.
type Plan struct {
	Name        catalog.TableName
	TableSchema *catalog.TableSchema
	// RecordSchema is replaced if a NOT NULL column turns out to have a NULL.
	RecordSchema *envelope.RecordSchema
	// NeedsInspection is true if a change may require a snapshot, so that it is decoded before it is queued.
	NeedsInspection bool

	columns []columnPlan
	rules   []privacy.Rule
	// rowIndexes and keyIndexes hold the tuple index of each field of the row and of the key.
	rowIndexes, keyIndexes []int
	// isRowWholeTuple is true if no column is omitted or masked.
	isRowWholeTuple bool
	source          sourceBlock
	formatKeyHeader func([]byte, envelope.Value, *envelope.Arena) []byte // compiled at the first key change
}

type columnPlan struct {
	// parse is nil for a column that is in neither the row nor the key.
	parse        func([]byte, *envelope.Arena) (envelope.Value, error)
	mask         maskFunc
	isRequired   bool
	isInIdentity bool
}

// IsCompiledFrom reports whether compiling these arguments would give the same plan. p may be nil.
func (p *Plan) IsCompiledFrom(name catalog.TableName, schema *catalog.TableSchema, rules []privacy.Rule) bool {
	return p != nil && p.Name == name && reflect.DeepEqual(p.TableSchema, schema) && slices.Equal(p.rules, rules)
}

// ReadsColumn reports whether the records need the value of the column at index.
func (p *Plan) ReadsColumn(index int) bool { return p.columns[index].parse != nil }

// decodeTuple decodes the tuple at the start of data. The values borrow from data and arena.
// In an old row, a column outside the replica identity is absent, although it is sent as NULL.
func (p *Plan) decodeTuple(
	data []byte, isOldRow bool, arena *envelope.Arena,
) (values []envelope.Value, rest []byte, err error) {
	data, isValid := pgoutput.CutTupleHeader(data, len(p.columns))
	if !isValid {
		return nil, nil, pgoutput.NewProtocolError('N')
	}
	values = arena.Values(len(p.columns))
	for i := range p.columns {
		column := &p.columns[i]
		kind, text, rest := pgoutput.NextColumn(data)
		data = rest
		switch {
		case kind == pgoutput.ColumnText:
			if column.parse == nil {
				continue
			}
			values[i], err = column.parse(text, arena)
			if err != nil {
				return nil, nil, p.withColumn(i, err)
			}
		case kind != pgoutput.ColumnNull && kind != pgoutput.ColumnUnchangedToast:
			return nil, nil, pgoutput.NewProtocolError('N')
		case isOldRow && (kind == pgoutput.ColumnUnchangedToast || !column.isInIdentity):
			values[i] = envelope.Absent()
		case kind == pgoutput.ColumnUnchangedToast:
			values[i] = envelope.Unchanged()
		case column.isRequired:
			p.makeOptional(i)
		}
	}
	return values, data, nil
}

// withColumn adds the table and the column at index to a fatal error.
func (p *Plan) withColumn(index int, err error) error {
	if fatal, ok := errors.AsType[*errs.FatalError](err); ok {
		fatal.Table = p.Name.String()
		fatal.Column = p.TableSchema.Columns[index].Name
	}
	return err
}

// DecodeChange decodes the old and the new row of a change, either of which may be nil.
func (p *Plan) DecodeChange(
	op envelope.Op, tuples []byte, arena *envelope.Arena,
) (before, after []envelope.Value, err error) {
	if oldTuple, hasOldTuple := pgoutput.CutOldTuple(tuples); hasOldTuple && op != envelope.OpCreate {
		before, tuples, err = p.decodeTuple(oldTuple, true, arena)
		if err != nil || op == envelope.OpDelete {
			return before, nil, err
		}
	}
	newTuple, hasNewTuple := pgoutput.CutNewTuple(tuples)
	if op == envelope.OpDelete || !hasNewTuple {
		return nil, nil, pgoutput.NewProtocolError(byte(op))
	}
	after, _, err = p.decodeTuple(newTuple, false, arena)
	if err != nil {
		return nil, nil, err
	}
	for i, oldValue := range before {
		if after[i].IsUnchanged() && oldValue.HasData() {
			after[i] = arena.Clone(oldValue)
		}
	}
	return before, after, nil
}

// buildRow returns the row that a record shows of tuple, or NULL if tuple is nil.
func (p *Plan) buildRow(tuple []envelope.Value, arena *envelope.Arena) envelope.Value {
	if tuple == nil {
		return envelope.Null()
	}
	if p.isRowWholeTuple {
		return envelope.ItemsValue(tuple)
	}
	row := arena.Values(len(p.rowIndexes))
	for i, index := range p.rowIndexes {
		row[i] = tuple[index]
		if p.columns[index].mask != nil && !row[i].IsUnknown() {
			row[i] = p.columns[index].mask(row[i], arena)
		}
	}
	return envelope.ItemsValue(row)
}

func (p *Plan) hasRowChanged(before, after []envelope.Value) bool {
	return slices.ContainsFunc(p.rowIndexes, func(index int) bool { return !before[index].Equal(after[index]) })
}

// makeOptional makes the column at index nullable. A change may be older or newer than the catalog's NOT NULL.
func (p *Plan) makeOptional(index int) {
	p.columns[index].isRequired = false
	withOptionalField := func(schema *envelope.Schema, fieldIndex int) *envelope.Schema {
		if fieldIndex < 0 {
			return schema
		}
		schema = schema.Clone()
		field := &schema.Fields[fieldIndex]
		field.Schema = field.Schema.Clone()
		field.Schema.Optional = true
		return schema
	}
	p.RecordSchema = p.RecordSchema.Clone()
	p.RecordSchema.Key = withOptionalField(p.RecordSchema.Key, slices.Index(p.keyIndexes, index))
	p.RecordSchema.Value = p.RecordSchema.Value.Clone()
	fields := p.RecordSchema.Value.Fields
	row := withOptionalField(fields[envelope.EnvelopeAfter].Schema, slices.Index(p.rowIndexes, index))
	fields[envelope.EnvelopeBefore].Schema = row
	fields[envelope.EnvelopeAfter].Schema = row
}
