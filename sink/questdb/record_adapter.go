package questdb

import (
	"context"
	"slices"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/pgtext"
	"github.com/walclock/walclock/internal/errs"
)

// adapterPlan adapts the records of one schema to QuestDB.
type adapterPlan struct {
	schema *envelope.RecordSchema
	// flattener is nil for change events, which keep their structure.
	flattener *flattener
	// textTimeFields are the text fields that are parsed as timestamps.
	textTimeFields []leaf
	// newTime and oldTime are the fields of the designated timestamp in the row after and before the change.
	newTime, oldTime []leaf
	// afterIndex is the index of the after image in an envelope, or -1.
	afterIndex int
}

// AdaptRecords gives fields names that QuestDB allows, sets each record's time to its designated timestamp, and
// flattens plain records.
func (db *Database) AdaptRecords(source envelope.Source) envelope.Source {
	return func(ctx context.Context, from envelope.Checkpoint, deliver envelope.DeliverFunc) error {
		plans := envelope.NewPlanCache(db.compileAdapterPlan)
		return source(ctx, from, func(batch *envelope.Batch) error {
			adapted := *batch
			adapted.ForEach = func(yield func(*envelope.Record) error) error {
				return batch.ForEach(func(r *envelope.Record) error {
					p, err := plans.Get(r.Schema)
					if err == nil && p.flattener != nil && !r.Value.HasData() {
						return nil // a table of plain records ignores tombstones
					}
					if err == nil {
						err = db.adaptRecord(p, r)
					}
					if err == nil {
						return yield(r)
					}
					err = r.WithRecordContext(err)
					if batch.DeadLetter == nil || r.Op.IsControl() {
						return err
					}
					return batch.DeadLetter(ctx, r.Coordinates, envelope.StageWrite, err)
				})
			}
			return deliver(&adapted)
		})
	}
}

func (db *Database) compileAdapterPlan(recordSchema *envelope.RecordSchema) (*adapterPlan, error) {
	p := &adapterPlan{schema: recordSchema.Clone(), afterIndex: -1}
	before, after, isEnvelope := recordSchema.FindImageIndexes()
	if !isEnvelope && recordSchema.Table == nil {
		if err := db.Plain.checkKey(recordSchema.Key); err != nil {
			return nil, err
		}
		leaves := db.Plain.listLeaves(recordSchema)
		p.newTime = findLeaves(leaves, "", db.Timestamps.Fields)
		p.textTimeFields = db.findTextTimeFields(leaves, "")
		p.flattener = db.newFlattener(p.schema, leaves)
		return p, nil
	}
	if db.Plain.Table != "" {
		return nil, errs.QuestDBTableTemplateInvalid.Errorf(
			"the table name has ${key} or ${partition}, which would split a row's history").
			WithRemedy("name the table by ${topic} or ${source.table}")
	}
	leaves := appendLeaves(nil, leaf{schema: recordSchema.Value})
	p.schema.Key = adaptRowSchema(recordSchema.Key, nil)
	if !isEnvelope {
		p.schema.Value = adaptRowSchema(recordSchema.Value, db.Timestamps.TextFields)
		p.newTime = findLeaves(leaves, "", db.Timestamps.Fields)
		p.textTimeFields = db.findTextTimeFields(leaves, "")
		p.oldTime = p.newTime
		return p, nil
	}
	p.schema.Value = recordSchema.Value.Clone()
	p.afterIndex = after
	for _, image := range []int{before, after} {
		field := &p.schema.Value.Fields[image]
		field.Schema = adaptRowSchema(field.Schema, db.Timestamps.TextFields)
		p.textTimeFields = append(p.textTimeFields, db.findTextTimeFields(leaves, field.Name+"_")...)
	}
	p.newTime = findLeaves(leaves, "after_", db.Timestamps.Fields)
	p.oldTime = findLeaves(leaves, "before_", db.Timestamps.Fields)
	if p.newTime == nil { // such as source_ts_ms
		p.newTime = findLeaves(leaves, "", db.Timestamps.Fields)
		p.oldTime = p.newTime
	}
	return p, nil
}

// checkKey returns an error if the columns made of key would hold a value that a transform has protected.
func (p *Plain) checkKey(key *envelope.Schema) error {
	if key == nil || !p.IncludeKey {
		return nil
	}
	for _, field := range key.Fields {
		if field.IsExposed {
			return errs.QuestDBKeyExposed.Errorf(
				"a transform masks or omits this field in the value, and the key would still hold it in clear").
				WithColumn(field.Name).WithRemedy(
				"set include.key=false, or apply the transform's $Key class to the field too")
		}
	}
	return nil
}

// adaptRowSchema sanitizes a struct's field names, and makes instants of the text fields in textTimeFields.
func adaptRowSchema(row *envelope.Schema, textTimeFields []string) *envelope.Schema {
	if row == nil {
		return nil
	}
	row = row.Clone()
	for i := range row.Fields {
		field := &row.Fields[i]
		field.Name = sanitizeColumnName(field.Name)
		if field.Schema.Kind == envelope.Text && slices.Contains(textTimeFields, field.Name) {
			field.Schema = &envelope.Schema{Kind: envelope.Instant, Optional: true}
		}
	}
	return row
}

func (db *Database) findTextTimeFields(leaves []leaf, prefix string) []leaf {
	return slices.DeleteFunc(slices.Clone(leaves), func(l leaf) bool {
		return l.schema.Kind != envelope.Text ||
			!slices.ContainsFunc(db.Timestamps.TextFields, func(name string) bool { return prefix+name == l.name })
	})
}

func (db *Database) adaptRecord(p *adapterPlan, r *envelope.Record) error {
	if err := db.setTime(p, r); err != nil {
		return err
	}
	for i := range p.textTimeFields {
		if v := p.textTimeFields[i].findValue(r); v != nil && v.HasData() {
			var ok bool
			*v, ok = parseTime(db.Timestamps.Layout, *v)
			if !ok {
				return errs.QuestDBTimestampUnparsable.Errorf("the text cannot be parsed as a timestamp").
					WithColumn(p.textTimeFields[i].name).
					WithRemedy("check timestamp.string.format")
			}
		}
	}
	r.Schema = p.schema
	if p.flattener != nil {
		p.flattener.apply(r)
	}
	return nil
}

// setTime sets r's designated timestamp. A record without a value, and a delete without the field, keep the commit
// time.
func (db *Database) setTime(p *adapterPlan, r *envelope.Record) error {
	if db.Timestamps.UseKafkaTime && r.Coordinates.Topic != "" {
		r.TimeMicros = r.Coordinates.TimestampMillis * 1000
	}
	if len(db.Timestamps.Fields) == 0 || !r.Value.HasData() {
		return nil
	}
	fields := p.newTime
	isDelete := r.Op == envelope.OpDelete || p.afterIndex >= 0 && !r.Value.Items()[p.afterIndex].HasData()
	if isDelete {
		fields = p.oldTime
	}
	timeMicros, fatal := db.Timestamps.toDesignatedMicros(getTimeValue(fields, r))
	if fatal == nil {
		r.TimeMicros = timeMicros
	} else if !isDelete {
		return fatal.WithColumn(db.Timestamps.Fields[0])
	}
	return nil
}

// getTimeValue returns the one field's value, or the texts of several joined. It is NULL if any is.
func getTimeValue(fields []leaf, r *envelope.Record) (envelope.Kind, envelope.Value) {
	var joined []byte
	for i := range fields {
		v := fields[i].findValue(r)
		if v == nil || !v.HasData() {
			return 0, envelope.Null()
		} else if len(fields) == 1 {
			return fields[i].schema.Kind, *v
		}
		joined = pgtext.NewFormatter(fields[i].schema)(joined, *v)
	}
	return envelope.Text, envelope.BytesValue(joined)
}
