package capture

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/pgtext"
	"github.com/walclock/walclock/itest/servers"
)

const (
	absent    = "<absent>"
	unchanged = "<unchanged>"
)

// record is an envelope.Record as text.
type record struct {
	schema                                     *envelope.RecordSchema
	op                                         envelope.Op
	position                                   envelope.Position
	key, value                                 string // value is set only if the record is not a row change
	before, after                              []string
	snapshotMarker, transaction                string
	headers                                    []string
	isTombstone, isKeyChange, isDuringSnapshot bool
}

func formatValue(s *envelope.Schema, v envelope.Value) string {
	switch {
	case v.IsNull():
		return servers.Null
	case v.IsAbsent():
		return absent
	case v.IsUnchanged():
		return unchanged
	case s.Kind == envelope.Struct:
		return strings.Join(formatFields(s, v), "|")
	case s.Kind == envelope.Array && s.Elem.Kind == envelope.Struct:
		var items []string
		for _, item := range v.Items() {
			items = append(items, formatValue(s.Elem, item))
		}
		return fmt.Sprint(items)
	}
	return string(pgtext.NewFormatter(s)(nil, v))
}

func formatFields(s *envelope.Schema, v envelope.Value) (fields []string) {
	for i, item := range v.Items() {
		fields = append(fields, formatValue(s.Fields[i].Schema, item))
	}
	return fields
}

func newRecord(in *envelope.Record) record {
	r := record{
		schema:           in.Schema,
		op:               in.Op,
		position:         in.Position,
		isTombstone:      in.IsTombstone,
		isKeyChange:      in.IsKeyChange,
		isDuringSnapshot: in.IsDuringSnapshot,
	}
	if in.Key.HasData() {
		r.key = formatValue(in.Schema.Key, in.Key)
	}
	for _, h := range in.Headers {
		if !strings.Contains(h.Key, ".context.") {
			r.headers = append(r.headers, h.Key+"="+string(h.Value))
		}
	}
	if in.Schema.Table == nil {
		r.value = formatValue(in.Schema.Value, in.Value)
	} else if items := in.Value.Items(); items != nil {
		r.before = formatFields(r.getRowSchema(), items[envelope.EnvelopeBefore])
		r.after = formatFields(r.getRowSchema(), items[envelope.EnvelopeAfter])
		r.snapshotMarker = string(items[envelope.EnvelopeSource].Items()[envelope.SourceSnapshot].Bytes())
		r.transaction = formatValue(envelope.TransactionBlock, items[envelope.EnvelopeTransaction])
	}
	return r
}

func (r record) getRowSchema() *envelope.Schema {
	return r.schema.Value.Fields[envelope.EnvelopeAfter].Schema
}

// String formats the operation, the table name and the rows as "before > after".
func (r record) String() string {
	if r.schema.Table == nil {
		return r.schema.Topic + " " + r.key
	}
	rows := strings.Join(r.after, "|")
	if r.before != nil {
		rows = strings.Join(r.before, "|") + " > " + rows
	}
	return strings.TrimSpace(fmt.Sprintf("%c %s %s", r.op, r.schema.Table.Name, rows))
}

// replica applies records like a sink, and rejects a record that violates the source's guarantees.
type replica struct {
	tables map[string]*replicaTable
	// countOnly is true if the destination must not store records, to limit memory use.
	countOnly bool
}

type replicaTable struct {
	fields   []envelope.Field
	rows     map[string]*replicaRow
	position envelope.Position
	// snapshotCount counts ControlSnapshotBegin events, and snapshotRowCount counts OpRead records.
	snapshotCount, snapshotRowCount, lastKeylessID int
	lastDeletedRow                                 *replicaRow
}

type replicaRow struct {
	values         []string // indexed by attnum
	snapshotNumber int
}

func newReplica() *replica { return &replica{tables: map[string]*replicaTable{}} }

func (r *replica) getTable(name string) *replicaTable {
	if r.tables[name] == nil {
		r.tables[name] = &replicaTable{rows: map[string]*replicaRow{}}
	}
	return r.tables[name]
}

func (r *replica) apply(rec record) error {
	if rec.schema.Table == nil || rec.isTombstone {
		return nil
	}
	t := r.getTable(rec.schema.Table.String())
	if rec.position.Compare(t.position) <= 0 {
		return fmt.Errorf("%v at %v is not ordered after %v", rec, rec.position, t.position)
	}
	t.fields = rec.getRowSchema().Fields
	t.position = rec.position
	switch rec.op {
	case envelope.OpTruncate:
	case envelope.ControlTruncate:
		clear(t.rows)
	case envelope.ControlSnapshotBegin:
		t.snapshotCount++
	case envelope.ControlSnapshotEnd:
		maps.DeleteFunc(t.rows, func(_ string, row *replicaRow) bool { return row.snapshotNumber != t.snapshotCount })
	default:
		return t.write(rec)
	}
	return nil
}

func (t *replicaTable) write(rec record) error {
	key := rec.key
	if rec.schema.Key == nil {
		t.lastKeylessID++
		key = fmt.Sprint(t.lastKeylessID)
		for other, row := range t.rows {
			if rec.before == nil {
				break
			} else if t.formatRow(row) == strings.Join(rec.before, "|") {
				key = other
			}
		}
	}
	old := t.rows[key]
	if rec.op == envelope.OpRead {
		t.snapshotRowCount++
	}
	if rec.op == envelope.OpDelete {
		t.lastDeletedRow = old
		delete(t.rows, key)
		return nil
	}
	if rec.isKeyChange {
		old = t.lastDeletedRow
	}
	row := &replicaRow{snapshotNumber: t.snapshotCount}
	for i, value := range rec.after {
		column := int(t.fields[i].Attnum)
		if value == unchanged && old == nil && rec.isDuringSnapshot {
			return nil
		} else if value == unchanged && old == nil {
			return fmt.Errorf("%v updates a row that was never sent", rec)
		} else if value == unchanged {
			value = old.values[column]
		}
		for len(row.values) <= column {
			row.values = append(row.values, servers.Null)
		}
		row.values[column] = value
	}
	t.rows[key] = row
	return nil
}

func (t *replicaTable) formatRow(row *replicaRow) string {
	values := make([]string, len(t.fields))
	for i, field := range t.fields {
		values[i] = servers.Null
		if int(field.Attnum) < len(row.values) {
			values[i] = row.values[field.Attnum]
		}
	}
	return strings.Join(values, "|")
}

func (r *replica) compare(name string, expected []string) error {
	t := r.tables[name]
	if t == nil {
		return fmt.Errorf("no record of %s has been delivered", name)
	}
	if len(t.rows) != len(expected) {
		return fmt.Errorf("%s has %d rows, expected %d", name, len(t.rows), len(expected))
	}
	var actual []string
	for _, row := range t.rows {
		actual = append(actual, t.formatRow(row))
	}
	slices.Sort(actual)
	for i := range actual {
		if actual[i] != expected[i] {
			return fmt.Errorf("%s has %.200s, expected %.200s", name, actual[i], expected[i])
		}
	}
	return nil
}
