package smt

import (
	"slices"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/transform"
)

// DeleteHandling selects the output of [ExtractNewRecordState] for a delete.
type DeleteHandling uint8

// The delete handling modes.
const (
	DeleteToNull      DeleteHandling = iota // a null value that keeps its schema
	DeleteToTombstone                       // no value at all
	DeleteDropped
	DeleteRewritten // the old row, with __deleted set to "true"
)

const deletedField = "__deleted"

// tableNameFields are the fields of the source block that identify the table.
var tableNameFields = []string{"name", "db", "schema", "table"}

// ExtractNewRecordState replaces an envelope by its row. It drops truncate events, and passes other records on.
type ExtractNewRecordState struct {
	Deletes        DeleteHandling
	KeepTombstones bool
	// Fields and Headers are the parts of the envelope that the row keeps.
	Fields, Headers []transform.EnvelopeField
	// Added tracks Fields, then Headers.
	Added *transform.FieldRule
	// FillsDefaults replaces each NULL by its column's default when deletes are rewritten.
	FillsDefaults bool
}

// unwrapPlan is the plan for one schema of envelopes.
type unwrapPlan struct {
	*ExtractNewRecordState
	run           *transform.Run
	before, after *unwrappedImage // nil for one that schemaless records lack
	nullSchema    *envelope.RecordSchema
	headers       *transform.HeaderAdder
}

type unwrappedImage struct {
	index        int
	row          *envelope.Schema
	recordSchema *envelope.RecordSchema
	fields       []transform.FieldPath
}

// Plan implements [transform.Step].
func (e *ExtractNewRecordState) Plan(run *transform.Run, in *envelope.RecordSchema) (plan transform.Plan, err error) {
	u := &unwrapPlan{ExtractNewRecordState: e, run: run, headers: transform.NewHeaderAdder(run)}
	beforeIndex, afterIndex, ok := in.FindImageIndexes()
	if !ok {
		return transform.Plan{Schema: in, Row: func(r *envelope.Record, emit transform.EmitFunc) error {
			if r.IsTombstone || r.Value.IsNull() {
				return u.emitTombstone(r, emit)
			}
			return emit(r)
		}}, nil
	}
	u.before, err = u.planImage(in, beforeIndex)
	if err != nil {
		return plan, err
	}
	u.after, err = u.planImage(in, afterIndex)
	if err != nil {
		return plan, err
	}
	e.Added.RecordPaths(in, slices.Concat(e.Fields, e.Headers))
	for _, header := range e.Headers {
		if path, field := transform.FindPath(in.Value, header.Path...); path != nil {
			if err := u.headers.AddField(header.Name, path, field.Schema); err != nil {
				return plan, err
			}
		}
	}
	plan = transform.Plan{Schema: transform.WithValueSchema(in, nil), Row: u.applyRecord}
	if u.after != nil {
		plan.Schema = u.after.recordSchema
	}
	u.nullSchema = plan.Schema
	if plan.Schema.Value != nil {
		u.nullSchema = transform.WithValueSchema(in, transform.MakeOptional(plan.Schema.Value))
	}
	if u.before != nil && u.after != nil && u.before.row == u.after.row {
		u.before.recordSchema = u.after.recordSchema
	}
	return plan, nil
}

func (u *unwrapPlan) planImage(in *envelope.RecordSchema, index int) (*unwrappedImage, error) {
	row := in.Value.Fields[index].Schema
	if !transform.IsStruct(row) {
		return nil, nil
	}
	image := &unwrappedImage{index: index, row: row, recordSchema: transform.WithValueSchema(in, row.Clone())}
	image.recordSchema.Value.Optional = false
	var added []envelope.Field
	if u.Deletes == DeleteRewritten {
		added = append(added, envelope.Field{Name: deletedField, Schema: transform.NewOptionalStringSchema()})
	}
	for _, addedField := range u.Fields {
		if path, field := transform.FindPath(in.Value, addedField.Path...); path != nil {
			image.fields = append(image.fields, path)
			schema := transform.MakeOptional(field.Schema).Clone()
			if addedField.Path[0] == "source" && slices.Contains(tableNameFields, field.Name) {
				getKeyState(u.run).constantSchemas[schema] = true
			}
			added = append(added, envelope.Field{Name: addedField.Name, Schema: schema})
		}
	}
	for _, field := range added {
		if err := transform.AddField(image.recordSchema.Value, field); err != nil {
			return nil, err
		}
	}
	return image, nil
}

func (u *unwrapPlan) applyRecord(r *envelope.Record, emit transform.EmitFunc) error {
	items := r.Value.Items()
	switch {
	case items == nil:
		return u.emitTombstone(r, emit)
	case u.after != nil && items[u.after.index].HasItems():
		if u.before != nil {
			u.run.OldRow = transform.OldRow{Schema: u.before.row, Values: items[u.before.index].Items()}
		}
		return u.emitImage(r, u.after, "false", emit)
	case r.Op == envelope.OpTruncate || u.Deletes == DeleteDropped:
		return nil
	case u.Deletes == DeleteRewritten && u.before != nil && items[u.before.index].HasItems():
		return u.emitImage(r, u.before, "true", emit)
	}
	u.headers.Apply(r)
	r.Schema = u.nullSchema
	r.Value = envelope.Null()
	r.IsTombstone = u.Deletes == DeleteToTombstone
	return emit(r)
}

func (u *unwrapPlan) emitImage(
	r *envelope.Record, image *unwrappedImage, deleted string, emit transform.EmitFunc,
) error {
	u.headers.Apply(r)
	row := r.Value.Items()[image.index].Items()
	next := len(row)
	if width := len(image.recordSchema.Value.Fields); width > next {
		row = transform.WidenValue(u.run, row, width)
	}
	if u.Deletes == DeleteRewritten {
		if u.FillsDefaults {
			fillDefaults(u.run, image.row, row[:next])
		}
		row[next] = envelope.StringValue(deleted)
		next++
	}
	for i, path := range image.fields {
		row[next+i] = transform.CopyItems(u.run, path.Get(r.Value))
	}
	r.Schema = image.recordSchema
	r.Value = envelope.ItemsValue(row)
	return emit(r)
}

func (u *unwrapPlan) emitTombstone(r *envelope.Record, emit transform.EmitFunc) error {
	if !u.KeepTombstones {
		return nil
	}
	for _, header := range u.Headers {
		if len(header.Path) == 1 && header.Path[0] == "op" {
			u.headers.AppendHeader(r, envelope.Header{Key: header.Name, Value: []byte("d")})
		}
	}
	return emit(r)
}
