package questdb

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/cache"
)

// Plain specifies the mapping of plain records, which are not change events.
type Plain struct {
	IncludeKey             bool
	KeyPrefix, ValuePrefix string
	// Table, unless empty, names each record's table by ${topic}, ${key} and ${partition}. It replaces the topic.
	Table string
}

// leaf is a field that is not a struct. Its name is its path, joined by underscores.
type leaf struct {
	name       string
	schema     *envelope.Schema
	inKey      bool
	path       []int
	isOptional bool // true if the field or an enclosing struct is optional
}

// findValue returns a pointer to the leaf's value in r, or nil if an enclosing struct is NULL.
func (l *leaf) findValue(r *envelope.Record) *envelope.Value {
	v := &r.Value
	if l.inKey {
		v = &r.Key
	}
	for _, i := range l.path {
		if i >= len(v.Items()) {
			return nil
		}
		v = &v.Items()[i]
	}
	return v
}

func appendLeaves(leaves []leaf, parent leaf) []leaf {
	if parent.schema == nil {
		return leaves
	} else if parent.schema.Kind != envelope.Struct {
		return append(leaves, parent)
	}
	for i, field := range parent.schema.Fields {
		next := leaf{
			name: sanitizeColumnName(field.Name), schema: field.Schema, inKey: parent.inKey,
			path: append(slices.Clip(parent.path), i), isOptional: parent.isOptional || field.Schema.Optional,
		}
		if parent.name != "" {
			next.name = parent.name + "_" + next.name
		}
		leaves = appendLeaves(leaves, next)
	}
	return leaves
}

// findLeaves returns the leaves of these names in order, or nil if one is missing.
func findLeaves(leaves []leaf, prefix string, names []string) []leaf {
	var found []leaf
	for _, name := range names {
		i := slices.IndexFunc(leaves, func(l leaf) bool { return l.name == prefix+sanitizeColumnName(name) })
		if i < 0 {
			return nil
		}
		found = append(found, leaves[i])
	}
	return found
}

func (p *Plain) listLeaves(recordSchema *envelope.RecordSchema) []leaf {
	newRoot := func(s *envelope.Schema, prefix, defaultName string) leaf {
		if s != nil && s.Kind != envelope.Struct {
			prefix = cmp.Or(prefix, defaultName)
		}
		return leaf{name: sanitizeColumnName(prefix), schema: s}
	}
	values := appendLeaves(nil, newRoot(recordSchema.Value, p.ValuePrefix, "value"))
	if !p.IncludeKey {
		return values
	}
	key := newRoot(recordSchema.Key, p.KeyPrefix, "key")
	key.inKey = true
	key.isOptional = recordSchema.Key != nil && recordSchema.Key.Optional
	keys := appendLeaves(nil, key)
	if p.KeyPrefix == p.ValuePrefix { // a key's field that the value repeats is written once
		keys = slices.DeleteFunc(keys, func(k leaf) bool { return findLeaves(values, "", []string{k.name}) != nil })
	}
	return append(keys, values...)
}

// flattener turns a plain record into one struct without a key.
type flattener struct {
	leaves []leaf
	values []envelope.Value

	table          string
	keyText        func(envelope.Value) []byte
	schemasByTable cache.Map[string, *envelope.RecordSchema] // by table
}

// newFlattener modifies recordSchema to describe the flattened records. It omits the designated timestamp's fields.
func (db *Database) newFlattener(recordSchema *envelope.RecordSchema, leaves []leaf) *flattener {
	f := &flattener{table: db.Plain.Table}
	if recordSchema.Key != nil {
		f.keyText = newTextFormatter(recordSchema.Key)
	}
	row := &envelope.Schema{Kind: envelope.Struct, Type: envelope.TypeStruct}
	for _, l := range leaves {
		if slices.ContainsFunc(db.Timestamps.Fields, func(name string) bool {
			return sanitizeColumnName(name) == l.name
		}) {
			continue
		}
		schema := l.schema.Clone()
		schema.Optional = schema.Optional || l.isOptional
		f.leaves = append(f.leaves, l)
		row.Fields = append(row.Fields, envelope.Field{Name: l.name, Schema: schema})
	}
	f.values = make([]envelope.Value, len(f.leaves))
	recordSchema.Value = adaptRowSchema(row, db.Timestamps.TextFields)
	recordSchema.Key = nil
	return f
}

func (f *flattener) apply(r *envelope.Record) {
	for i := range f.leaves {
		f.values[i] = envelope.Null()
		if v := f.leaves[i].findValue(r); v != nil && v.HasData() {
			f.values[i] = *v
		}
	}
	if f.table != "" {
		r.Schema = f.getTableSchema(r)
	}
	r.Key = envelope.Null()
	r.Value = envelope.ItemsValue(f.values)
}

func (f *flattener) getTableSchema(r *envelope.Record) *envelope.RecordSchema {
	const maxSchemas = 1 << 12
	key := "null"
	if r.Key.HasData() {
		key = string(f.keyText(r.Key))
	}
	// The key comes last, so that a placeholder in it stays text.
	table := strings.ReplaceAll(f.table, "${partition}", strconv.Itoa(int(r.Coordinates.Partition)))
	table = strings.ReplaceAll(strings.ReplaceAll(table, "${topic}", r.Schema.Topic), "${key}", key)
	recordSchema := f.schemasByTable[table]
	if recordSchema == nil {
		recordSchema = r.Schema.Clone()
		recordSchema.Topic = table
		f.schemasByTable.Put(table, recordSchema, maxSchemas)
	}
	return recordSchema
}
