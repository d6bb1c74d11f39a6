package transformtest

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/connect"
	"github.com/walclock/walclock/envelope/converter"
	"github.com/walclock/walclock/envelope/pgtext"
	"github.com/walclock/walclock/envelope/wire"
	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/transform"
)

// CommitTime is the commit time of every change.
var CommitTime = time.Date(2023, 5, 1, 22, 0, 0, 0, time.UTC)

// ParseChain reads transforms, each written as its class and its keys with "; " between them. A key that starts with
// a slash is the connector's.
func ParseChain(steps ...string) (transform.Chain, error) {
	return ParseTrackedChain(connectors.SourceConnector.NewTracker(), steps...)
}

func ParseTrackedChain(tracker *transform.Tracker, steps ...string) (transform.Chain, error) {
	settings := map[string]string{}
	for i, step := range steps {
		alias := string(rune('a' + i))
		settings["transforms"] += "," + alias
		for setting := range strings.SplitSeq("type="+step, "; ") {
			key, value, _ := strings.Cut(setting, "=")
			if fullKey, ok := strings.CutPrefix(key, "/"); ok {
				settings[fullKey] = value
			} else {
				settings["transforms."+alias+"."+key] = value
			}
		}
	}
	keys := config.NewKeys(settings)
	chain := connectors.ParseTrackedChain(keys, connectors.SourceConnector, tracker)
	keys.Ignore("tombstones.on.delete")
	return chain, keys.Err()
}

func MustParseChain(t testing.TB, steps ...string) transform.Chain {
	t.Helper()
	chain, err := ParseChain(steps...)
	if err != nil {
		t.Fatal(err)
	}
	return chain
}

// Table builds the records of a table whose replica identity is FULL.
type Table struct {
	*envelope.RecordSchema
	Row *envelope.Schema
	key []int
}

// NewTable reads columns such as "id:int4* seen:timestamptz[]", where a star marks the key.
func NewTable(name, columns string) *Table {
	schema, name, _ := strings.Cut(name, ".")
	topic := "shop." + schema + "." + strings.Map(func(c rune) rune { return min(max(c, '0'), 'z') }, name)
	t := &Table{
		Row: &envelope.Schema{Kind: envelope.Struct, Type: envelope.TypeStruct, Name: topic + ".Value", Optional: true},
	}
	key := envelope.NewSchema(envelope.TypeStruct, "")
	for i, column := range strings.Fields(columns) {
		name, typ, _ := strings.Cut(column, ":")
		typ, inKey := strings.CutSuffix(typ, "*")
		typ, array := strings.CutSuffix(typ, "[]")
		s := connect.NewColumnSchema(envelope.Origin{Type: typ, Size: envelope.Unsized}, connect.Modes{},
			connect.Column{Optional: !inKey, Array: array})
		t.Row.Fields = append(t.Row.Fields, envelope.Field{Name: name, Schema: s, Attnum: int16(i + 1)})
		if inKey {
			key.Fields = append(key.Fields, t.Row.Fields[i])
			t.key = append(t.key, i)
		}
	}
	t.RecordSchema = &envelope.RecordSchema{
		Topic: topic,
		Value: envelope.NewEnvelopeSchema(topic, t.Row),
		Table: &envelope.Table{Source: "shop", Schema: schema, Name: name, OID: 16384},
	}
	if t.key != nil {
		t.Key = key
	}
	return t
}

// WithIdentity makes updates and deletes carry only these columns' old values.
func (t *Table) WithIdentity(columns ...int16) *Table {
	t.IdentityColumns = columns
	return t
}

var specialValues = map[string]envelope.Value{
	"NULL": envelope.Null(), "absent": envelope.Absent(), "unchanged": envelope.Unchanged(),
}

// ParseRow reads PostgreSQL's text of each value, with | between them.
func (t *Table) ParseRow(row string) envelope.Value {
	if row == "" {
		return envelope.Null()
	}
	var items []envelope.Value
	for i, text := range strings.Split(row, "|") {
		v, ok := specialValues[text]
		if !ok {
			var err error
			v, err = pgtext.NewParser(t.Row.Fields[i].Schema)([]byte(text), new(envelope.Arena))
			if err != nil {
				panic(fmt.Sprintf("%q: %v", text, err))
			}
		}
		items = append(items, v)
	}
	return envelope.ItemsValue(items)
}

func (t *Table) NewChange(op envelope.Op, before, after string) *envelope.Record {
	source := make([]envelope.Value, envelope.SourceFieldCount)
	value := make([]envelope.Value, envelope.EnvelopeFieldCount)
	for i, field := range envelope.SourceBlock.Fields {
		if field.Schema.Kind == envelope.Text {
			source[i] = envelope.StringValue(field.Name)
		}
	}
	source[envelope.SourceTsMs] = envelope.IntValue(CommitTime.UnixMilli())
	source[envelope.SourceTsUs] = envelope.IntValue(CommitTime.UnixMicro())
	value[envelope.EnvelopeBefore] = t.ParseRow(before)
	value[envelope.EnvelopeAfter] = t.ParseRow(after)
	value[envelope.EnvelopeSource] = envelope.ItemsValue(source)
	value[envelope.EnvelopeOp] = envelope.StringValue(string(op))
	r := &envelope.Record{
		Schema:     t.RecordSchema,
		Value:      envelope.ItemsValue(value),
		Op:         op,
		TimeMicros: CommitTime.UnixMicro(),
		Position:   envelope.Position{LSN: 100, Seq: 4},
	}
	row := value[envelope.EnvelopeAfter].Items()
	if row == nil {
		row = value[envelope.EnvelopeBefore].Items()
	}
	if row != nil && t.key != nil {
		key := make([]envelope.Value, len(t.key))
		for i, index := range t.key {
			key[i] = row[index]
		}
		r.Key = envelope.ItemsValue(key)
	}
	if op.IsControl() {
		r.Value = envelope.Null()
	}
	return r
}

func (t *Table) NewInsert(row string) *envelope.Record {
	return t.NewChange(envelope.OpCreate, "", row)
}

func (t *Table) NewUpdate(before, after string) *envelope.Record {
	return t.NewChange(envelope.OpUpdate, before, after)
}

func (t *Table) NewDelete(row string) *envelope.Record {
	return t.NewChange(envelope.OpDelete, row, "")
}

func (t *Table) NewTombstone(row string) *envelope.Record {
	r := t.NewDelete(row)
	r.Value = envelope.Null()
	r.IsTombstone = true
	return r
}

// NewExternalRecord returns another producer's record, whose JSON has no schema.
func NewExternalRecord(t *testing.T, json string) *envelope.Record {
	t.Helper()
	r := new(envelope.Record)
	in := &kgo.Record{Topic: "events", Value: []byte(json), Timestamp: CommitTime}
	if err := wire.NewDecoder(converter.Formats{}).Decode(t.Context(), in, r, new(envelope.Arena)); err != nil {
		t.Fatal(err)
	}
	return r
}

func NewSource(records ...*envelope.Record) envelope.Source {
	return func(_ context.Context, _ envelope.Checkpoint, deliver envelope.DeliverFunc) error {
		return deliver(&envelope.Batch{ForEach: func(yield func(*envelope.Record) error) error {
			for _, r := range records {
				if err := yield(r); err != nil {
					return err
				}
			}
			return nil
		}})
	}
}

// CollectRecords returns copies of what a source produces, and updates checkpoint unless it is nil.
func CollectRecords(
	ctx context.Context, source envelope.Source, checkpoint envelope.Checkpoint,
) (out []envelope.Record, err error) {
	var arena envelope.Arena
	err = source(ctx, checkpoint, func(b *envelope.Batch) error {
		err := b.ForEach(func(r *envelope.Record) error {
			clone := *r
			clone.Key = arena.Clone(r.Key)
			clone.Value = arena.Clone(r.Value)
			out = append(out, clone)
			return nil
		})
		if err == nil && checkpoint != nil {
			maps.Copy(checkpoint, b.Checkpoint)
		}
		return err
	})
	return out, err
}

// RunChain returns a chain's output for records, as a sink decodes it from Kafka.
func RunChain(t *testing.T, chain transform.Chain, records ...*envelope.Record) []envelope.Record {
	t.Helper()
	out, err := CollectRecords(t.Context(), chain.Apply(NewSource(records...)), nil)
	if err != nil {
		t.Fatal(err)
	}
	encoder := wire.NewEncoder(converter.Formats{}, "log")
	decoder := wire.NewDecoder(converter.Formats{})
	arena := new(envelope.Arena)
	for i := range out {
		if out[i].Op.IsControl() {
			continue
		}
		sent := FormatRecord(out[i])
		wireSchema := new(kgo.Record)
		if err := encoder.Encode(t.Context(), &out[i], wireSchema, arena); err != nil {
			t.Fatal(err)
		}
		if err := decoder.Decode(t.Context(), wireSchema, &out[i], arena); err != nil || FormatRecord(out[i]) != sent {
			t.Fatalf("%s came through Kafka as %s: %v", sent, FormatRecord(out[i]), err)
		}
	}
	return out
}

// FormatRecord writes a record's value, or of an envelope its images as before => after.
func FormatRecord(r envelope.Record) string {
	before, after, ok := r.Schema.FindImageIndexes()
	if !ok || !r.Value.HasItems() {
		return FormatValue(r.Schema.Value, r.Value)
	}
	image := func(index int) string {
		return FormatValue(r.Schema.Value.Fields[index].Schema, r.Value.Items()[index])
	}
	return strings.TrimPrefix(image(before)+" => ", "NULL => ") + image(after)
}

func FormatValue(s *envelope.Schema, v envelope.Value) string {
	for name, unknown := range specialValues {
		if v.Equal(unknown) {
			return name
		}
	}
	if s.Kind != envelope.Struct {
		return string(pgtext.NewFormatter(s)(nil, v))
	}
	var items []string
	for i, item := range v.Items() {
		items = append(items, FormatValue(s.Fields[i].Schema, item))
	}
	return strings.Join(items, "|")
}

func FormatTopic(r envelope.Record) string { return r.Schema.Topic }

// FormatFields names the fields of a row, each with its zone.
func FormatFields(r envelope.Record) string {
	row := r.Schema.Value
	if _, after, ok := r.Schema.FindImageIndexes(); ok {
		row = row.Fields[after].Schema
	}
	var names []string
	for _, field := range row.Fields {
		leaf := field.Schema
		if leaf.Elem != nil {
			leaf = leaf.Elem
		}
		names = append(names, strings.TrimSuffix(field.Name+"@"+leaf.Zone, "@"))
	}
	return strings.Join(names, " ")
}

func AssertRecords(t *testing.T, records []envelope.Record, format func(envelope.Record) string, expected ...string) {
	t.Helper()
	var actual []string
	for _, r := range records {
		actual = append(actual, format(r))
	}
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Errorf("-expected +actual:\n%s", diff)
	}
}

func AssertError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, expected an error with %q", err, part)
		}
	}
}

// AssertFatal runs a chain that must fail, and returns the error message.
func AssertFatal(t *testing.T, chain transform.Chain, r *envelope.Record, parts ...string) string {
	t.Helper()
	_, err := CollectRecords(t.Context(), chain.Apply(NewSource(r)), nil)
	if !errs.IsFatal(err) {
		t.Fatalf("got %v, expected a fatal error with %q", err, parts)
	}
	AssertError(t, err, append(parts, "Remedy")...)
	return err.Error()
}
