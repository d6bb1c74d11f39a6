package router

import (
	"slices"
	"strings"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/transform"
)

// routeFunc returns the schema of row's topic. old is true if the row has been routed before.
type routeFunc func(r *envelope.Record, row []envelope.Value, old bool) (*envelope.RecordSchema, error)

// columnRoute routes the records of one schema by their columns. A row belongs to one topic at a time: an update that
// changes its topic becomes a delete on the old topic and a create on the new one.
type columnRoute struct {
	*topicSchemas
	columns                 []string
	before, after, key      *routedImage // nil for one that the records lack, or that lacks a column
	beforeIndex, afterIndex int          // -1 in flat records
	opIndex                 int
	updatesCarryChanges     bool // the columns are unchanged in an update without old values
	moved                   envelope.Record
}

type routedImage struct {
	columnIndexes []int
	route         routeFunc
}

// routeByColumns returns the function that routes records by some of their columns. compile is called for each struct
// that holds them. A record without a row, such as a truncate, keeps the schema that it comes with.
func (t *topicSchemas) routeByColumns(
	columns []string, compile func(row *envelope.Schema) (routeFunc, error),
) (transform.RowFunc, error) {
	c := &columnRoute{
		topicSchemas: t, columns: columns, beforeIndex: -1, afterIndex: -1, opIndex: t.in.Value.FieldIndex("op"),
	}
	before := (*envelope.Schema)(nil)
	after := t.in.Value
	if beforeIndex, afterIndex, ok := t.in.FindImageIndexes(); ok {
		c.beforeIndex = beforeIndex
		c.afterIndex = afterIndex
		before = t.in.Value.Fields[beforeIndex].Schema
		after = t.in.Value.Fields[afterIndex].Schema
	}
	var err error
	c.after, err = c.planImage(after, compile)
	if err != nil {
		return nil, err
	}
	c.before, err = c.planImage(before, compile)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(columns, func(name string) bool { return transform.FindField(t.in.Key, name) < 0 }) {
		c.key, err = c.planImage(t.in.Key, compile)
		if err != nil {
			return nil, err
		}
	}
	return c.route, c.checkOldValues(after)
}

func (c *columnRoute) planImage(
	row *envelope.Schema, compile func(*envelope.Schema) (routeFunc, error),
) (*routedImage, error) {
	if !transform.IsStruct(row) {
		return nil, nil
	}
	image := &routedImage{}
	for _, name := range c.columns {
		if index := transform.FindField(row, name); index >= 0 {
			image.columnIndexes = append(image.columnIndexes, index)
		} else if !c.in.IsSchemaless {
			return nil, errs.TransformFieldNotFound.Errorf("the transform %s routes by a column that does not exist",
				c.Name).WithColumn(name).
				WithRemedy("correct the name, or limit the transform to the tables that " +
					"have the column with a TopicNameMatches predicate")
		}
	}
	var err error
	image.route, err = compile(row)
	return image, err
}

// checkOldValues rejects a table whose updates and deletes are known to lack the old values of the routing columns.
func (c *columnRoute) checkOldValues(row *envelope.Schema) error {
	if c.after == nil {
		return nil
	}
	isFlat := c.afterIndex < 0
	c.updatesCarryChanges = !slices.ContainsFunc(c.after.columnIndexes, func(index int) bool {
		return !transform.HasOldValue(c.in, row.Fields[index]) || isFlat && !transform.IsInKey(c.in, row.Fields[index])
	})
	if !c.updatesCarryChanges && (c.in.IdentityColumns != nil || isFlat && c.in.Table != nil && c.in.Table.OID != 0) {
		return c.newNoOldValueError()
	}
	return nil
}

func (c *columnRoute) newNoOldValueError() error {
	fatal := errs.TransformValueMissing.Errorf("the transform %s routes by a column whose old value updates and "+
		"deletes do not carry, so they cannot reach the topic where the row is", c.Name).
		WithColumn(strings.Join(c.columns, ", "))
	if c.afterIndex < 0 {
		return fatal.WithRemedy("route before ExtractNewRecordState flattens the records, or by a column of the key")
	}
	table := "TABLE"
	if t := c.in.Table; t != nil {
		table = transform.QuoteName(t.Schema) + "." + transform.QuoteName(t.Name)
	}
	return fatal.WithRemedy("run ALTER TABLE %s REPLICA IDENTITY FULL, or route by a column of the key", table)
}

// hasRoutingColumns reports whether a row carries every column that it is routed by.
func (image *routedImage) hasRoutingColumns(row envelope.Value) bool {
	if image == nil || !row.HasItems() {
		return false
	}
	for _, index := range image.columnIndexes {
		if row.Items()[index].IsUnknown() {
			return false
		}
	}
	return true
}

func (c *columnRoute) route(r *envelope.Record, emit transform.EmitFunc) error {
	before := envelope.Null()
	after := r.Value
	if items := r.Value.Items(); items != nil && c.afterIndex >= 0 {
		before = items[c.beforeIndex]
		after = items[c.afterIndex]
	}
	switch {
	case r.Op == envelope.OpTruncate:
		return emit(r)
	case !after.HasData():
		return c.routeDelete(r, before, emit)
	case c.after == nil:
		return errs.TransformNotStruct.Errorf(
			"the transform %s routes by a column, and the record's value is not a struct", c.Name).
			WithRemedy("limit the transform to other topics with a TopicNameMatches predicate")
	case !c.after.hasRoutingColumns(after):
		return c.newNoOldValueError()
	}
	recordSchema, err := c.after.route(r, after.Items(), r.Op == envelope.OpDelete)
	if err != nil {
		return err
	}
	switch {
	case r.Op == envelope.OpDelete:
		c.recordDelete(r, recordSchema)
	case r.Op == envelope.OpUpdate && c.before.hasRoutingColumns(before):
		old, err := c.before.route(r, before.Items(), true)
		if err != nil {
			return err
		}
		if old != recordSchema {
			return c.emitMove(r, old, recordSchema, emit)
		}
	case r.Op == envelope.OpUpdate && !c.updatesCarryChanges:
		return c.newNoOldValueError()
	}
	r.Schema = recordSchema
	return emit(r)
}

// routeDelete routes a delete or a tombstone.
func (c *columnRoute) routeDelete(r *envelope.Record, before envelope.Value, emit transform.EmitFunc) (err error) {
	var recordSchema *envelope.RecordSchema
	switch {
	case !r.Value.HasData() && c.state.deletedTopic != "" && r.Key.Equal(c.state.deletedKey):
		recordSchema = c.getSchema(c.state.deletedTopic)
		c.state.deletedTopic = ""
	case c.before.hasRoutingColumns(before):
		recordSchema, err = c.before.route(r, before.Items(), true)
	case c.key.hasRoutingColumns(r.Key):
		recordSchema, err = c.key.route(r, r.Key.Items(), true)
	default:
		err = c.newNoOldValueError()
	}
	if err != nil {
		return err
	}
	if r.Value.HasData() {
		c.recordDelete(r, recordSchema)
	}
	r.Schema = recordSchema
	return emit(r)
}

func (c *columnRoute) recordDelete(r *envelope.Record, recordSchema *envelope.RecordSchema) {
	c.state.deletedArena.Reset()
	c.state.deletedKey = c.state.deletedArena.Clone(r.Key)
	c.state.deletedTopic = recordSchema.Topic
}

// emitMove converts an update to a delete on topic from and a create on topic to. The delete takes the unused sequence
// number before the update's.
func (c *columnRoute) emitMove(r *envelope.Record, from, to *envelope.RecordSchema, emit transform.EmitFunc) error {
	arena := &c.run.Arena
	deleted := *r
	deleted.Schema = from
	deleted.Op = envelope.OpDelete
	deleted.Value = envelope.Null()
	if !r.Position.IsZero() {
		deleted.Position.Seq--
	}
	c.moved = deleted
	c.moved.Key = arena.Clone(r.Key)
	c.moved.Value = arena.Clone(r.Value)
	c.moved.IsKeyChange = true
	c.moved.Value.Items()[c.afterIndex] = envelope.Null()
	c.moved.Value.Items()[c.opIndex] = envelope.StringValue("d")
	if err := emit(&c.moved); err != nil {
		return err
	}
	if c.Tombstones && r.Key.HasData() {
		c.moved = deleted
		c.moved.Key = arena.Clone(r.Key)
		c.moved.IsTombstone = true
		if err := emit(&c.moved); err != nil {
			return err
		}
	}
	r.Schema = to
	r.Op = envelope.OpCreate
	r.IsKeyChange = true
	r.Value.Items()[c.beforeIndex] = envelope.Null()
	r.Value.Items()[c.opIndex] = envelope.StringValue("c")
	return emit(r)
}

// IsMetadataRecord reports whether a schema is that of Debezium's heartbeats, transaction boundaries or logical
// messages, which have no columns to be routed by.
func IsMetadataRecord(in *envelope.RecordSchema) bool {
	return in.Value != nil && strings.HasPrefix(in.Value.Name, "io.debezium.connector.")
}

// FieldRouter routes each row to the topic that one of its columns names. A blank value keeps the original topic.
type FieldRouter struct {
	Routing
	Field string
}

// Plan implements [transform.Step].
func (f *FieldRouter) Plan(run *transform.Run, in *envelope.RecordSchema) (transform.Plan, error) {
	if _, _, ok := in.FindImageIndexes(); !ok && in.Value != nil {
		return transform.Plan{Schema: in}, nil
	}
	topics := f.newTopicSchemas(run, in)
	row, err := topics.routeByColumns([]string{f.Field}, func(row *envelope.Schema) (routeFunc, error) {
		index := transform.FindField(row, f.Field)
		if index < 0 || row.Fields[index].Schema.Kind != envelope.Text {
			return nil, errs.TransformFieldType.Errorf("route.by.field does not name a text column").
				WithColumn(f.Field).
				WithRemedy("name a column that holds topics")
		}
		routeValue := topics.newValueRouter(func(value string) (string, error) {
			if strings.TrimSpace(value) == "" {
				return in.Topic, nil
			}
			return value, nil
		})
		return func(r *envelope.Record, row []envelope.Value, _ bool) (*envelope.RecordSchema, error) {
			return routeValue(r, row[index].Bytes())
		}, nil
	})
	return transform.Plan{Schema: topics.getSchema(in.Topic), Row: row}, err
}
