package router

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/converter"
	"github.com/walclock/walclock/internal/cache"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/transform"
	"github.com/walclock/walclock/transform/javaregexp"
)

// EventRouter converts the rows that are inserted into an outbox table to events. Removing a row does not retract its
// event, so deletes, truncates and control events are dropped.
type EventRouter struct {
	Routing
	// The columns of the table.
	ID, Key, Payload, RouteBy string
	// Topic rewrites the value of the RouteBy column to the topic name.
	Topic *javaregexp.Rewrite
	// Headers and Fields are more columns for the event. With any Fields, the value is a struct of them and the
	// payload.
	Headers, Fields []transform.EnvelopeField
	// SkipMissing skips the Headers and Fields that the table lacks.
	SkipMissing bool
	// ExpandJSON parses the payload as JSON, and DropNulls then removes the null members.
	ExpandJSON, DropNulls bool
	// EmptyIsTombstone converts an event without a payload to a tombstone.
	EmptyIsTombstone bool
	// FailOnUpdate makes an update a fatal error. Otherwise it is logged and dropped.
	FailOnUpdate bool
}

// outboxPlan is the plan for one schema of envelopes.
type outboxPlan struct {
	*EventRouter
	run                   *transform.Run
	in                    *envelope.RecordSchema
	key, payload, routeBy transform.FieldPath
	payloadSchema         *envelope.Schema
	headers               *transform.HeaderAdder
	fields                []envelope.Field
	fieldPaths            []transform.FieldPath
	routeValue            func(*envelope.Record, []byte) (*envelope.RecordSchema, error)
	recordSchemas         cache.Map[eventKind, *envelope.RecordSchema]
	json                  converter.SchemalessReader
}

type eventKind struct {
	topic   *envelope.RecordSchema
	payload *envelope.Schema
}

// Plan implements [transform.Step].
func (e *EventRouter) Plan(run *transform.Run, in *envelope.RecordSchema) (transform.Plan, error) {
	if in.Value == nil {
		return transform.Plan{}, nil
	}
	if _, _, ok := in.FindImageIndexes(); !ok {
		return transform.Plan{Schema: in}, nil
	}
	o := &outboxPlan{
		EventRouter: e,
		run:         run,
		in:          in,
		headers:     transform.NewHeaderAdder(run),
	}
	for _, name := range []string{e.ID, e.Key, e.Payload, e.RouteBy} {
		if path, _ := o.findColumn(name); path == nil {
			return transform.Plan{}, newMissingOutboxColumnError(name)
		}
	}
	if err := o.planPlacements(); err != nil {
		return transform.Plan{}, err
	}
	var key, payload, routeBy envelope.Field
	o.key, key = o.findColumn(e.Key)
	o.payload, payload = o.findColumn(e.Payload)
	o.routeBy, routeBy = o.findColumn(e.RouteBy)
	if routeBy.Schema.Kind != envelope.Text {
		return transform.Plan{}, errs.TransformFieldType.Errorf("route.by.field names a column that is not text").
			WithColumn(e.RouteBy).
			WithRemedy("name a text column")
	}
	events := in.Clone()
	events.Key = key.Schema
	events.IdentityColumns = nil
	o.payloadSchema = payload.Schema
	o.routeValue = e.newTopicSchemas(run, events).newValueRouter(func(value string) (string, error) {
		topic, _, err := e.Topic.Apply(value)
		if err != nil {
			return "", transform.NewRegexpTimeoutError(err)
		}
		return topic, nil
	})
	return transform.Plan{Row: o.applyRecord}, nil
}

func (o *outboxPlan) findColumn(name string) (transform.FieldPath, envelope.Field) {
	return transform.FindPath(o.in.Value, "after", name)
}

func newMissingOutboxColumnError(name string) error {
	return errs.TransformFieldNotFound.Errorf("the outbox router names a column that does not exist").WithColumn(name).
		WithRemedy("set its table.field.event keys to the table's columns, or limit it to the outbox table with a " +
			"TopicNameMatches predicate")
}

func (o *outboxPlan) planPlacements() error {
	id := transform.EnvelopeField{Path: []string{o.ID}, Name: "id"}
	for i, placement := range slices.Concat([]transform.EnvelopeField{id}, o.Headers, o.Fields) {
		switch path, field := o.findColumn(placement.Path[0]); {
		case path == nil && !o.SkipMissing:
			return newMissingOutboxColumnError(placement.Path[0])
		case path == nil:
		case i <= len(o.Headers):
			if err := o.headers.AddField(placement.Name, path, field.Schema); err != nil {
				return err
			}
		default:
			o.fields = append(o.fields, envelope.Field{Name: placement.Name, Schema: field.Schema})
			o.fieldPaths = append(o.fieldPaths, path)
		}
	}
	return nil
}

func (o *outboxPlan) applyRecord(r *envelope.Record, emit transform.EmitFunc) error {
	if r.Op == envelope.OpUpdate || r.Op == envelope.OpCreate && r.IsKeyChange {
		if o.FailOnUpdate {
			return errs.RouterOutboxUpdate.Errorf("%s was updated in an outbox table", transform.DescribeRow(r)).
				WithRemedy("set table.op.invalid.behavior to warn to skip it")
		}
		o.run.Log.Warn().Stringer("table", o.in.Table).Stringer("position", r.Position).
			Msg("skipped an update of an outbox table")
		return nil
	}
	if r.Op != envelope.OpCreate && r.Op != envelope.OpRead || !r.Value.HasItems() {
		return nil
	}
	routedBy := o.routeBy.Get(r.Value)
	if !routedBy.HasData() {
		return errs.RouterTopicInvalid.Errorf("%s names no topic", transform.DescribeRow(r)).WithColumn(o.RouteBy).
			WithRemedy("route by a column that is never NULL")
	}
	topic, err := o.routeValue(r, routedBy.Bytes())
	if err != nil {
		return err
	}
	payload := o.payload.Get(r.Value)
	isEmpty := !payload.HasData() || o.payloadSchema.Kind == envelope.Text && len(bytes.TrimSpace(payload.Bytes())) == 0
	schema, payload := o.expandPayload(r, payload, isEmpty)
	recordSchema, err := o.getRecordSchema(eventKind{topic, schema}, routedBy.Bytes())
	if err != nil {
		return err
	}
	o.headers.Apply(r)
	row := r.Value
	r.Schema = recordSchema
	r.Key = transform.CopyItems(o.run, o.key.Get(row))
	r.Value = payload
	if isEmpty && o.EmptyIsTombstone {
		r.Value = envelope.Null()
		r.IsTombstone = true
	} else if o.fields != nil {
		items := transform.WidenValue(o.run, []envelope.Value{payload}, 1+len(o.fields))
		for i, path := range o.fieldPaths {
			items[1+i] = transform.CopyItems(o.run, path.Get(row))
		}
		r.Value = envelope.ItemsValue(items)
	}
	return emit(r)
}

// expandPayload parses payload as JSON if ExpandJSON is set. A payload that is not a JSON object or array stays text.
func (o *outboxPlan) expandPayload(
	r *envelope.Record, payload envelope.Value, isEmpty bool,
) (*envelope.Schema, envelope.Value) {
	if !o.ExpandJSON || isEmpty || o.payloadSchema.Kind != envelope.Text {
		return o.payloadSchema, payload
	}
	text := payload.Bytes()
	if o.DropNulls {
		if pruned, err := removeNullMembers(text); err == nil {
			text = pruned
		}
	}
	if schema, expanded, err := o.json.Read(text, &o.run.Arena); err == nil && expanded.HasItems() {
		return schema, expanded
	}
	o.run.Log.Warn().Stringer("table", o.in.Table).Stringer("position", r.Position).
		Msg("an event's payload cannot be expanded as JSON, and is sent as text")
	return o.payloadSchema, payload
}

// removeNullMembers returns the JSON text without the object members, at any depth, whose value is null.
func removeNullMembers(text []byte) ([]byte, error) {
	var pruned bytes.Buffer
	decoder := jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true))
	encoder := jsontext.NewEncoder(&pruned, jsontext.AllowDuplicateNames(true), jsontext.PreserveRawStrings(true))
	for {
		parentKind, tokenCount := decoder.StackIndex(decoder.StackDepth())
		token, err := decoder.ReadToken()
		if errors.Is(err, io.EOF) {
			return pruned.Bytes(), nil
		}
		if err != nil {
			return nil, err
		}
		isName := parentKind == jsontext.KindBeginObject && tokenCount%2 == 0 && token.Kind() == jsontext.KindString
		if isName {
			token = token.Clone() // PeekKind invalidates the original
		}
		if isName && decoder.PeekKind() == jsontext.KindNull {
			err = decoder.SkipValue()
		} else {
			err = encoder.WriteToken(token)
		}
		if err != nil {
			return nil, err
		}
	}
}

func (o *outboxPlan) getRecordSchema(kind eventKind, routedBy []byte) (*envelope.RecordSchema, error) {
	if recordSchema := o.recordSchemas[kind]; recordSchema != nil {
		return recordSchema, nil
	}
	recordSchema := transform.WithValueSchema(kind.topic, kind.payload)
	if o.fields != nil {
		recordSchema.Value = envelope.NewSchema(envelope.TypeStruct, "")
		if _, row := transform.FindPath(o.in.Value, "after"); row.Schema.Name != "" {
			recordSchema.Value.Name = strings.TrimSuffix(row.Schema.Name, "Value") + string(routedBy) + ".Value"
		}
		for _, field := range append([]envelope.Field{{Name: "payload", Schema: kind.payload}}, o.fields...) {
			if err := transform.AddField(recordSchema.Value, field); err != nil {
				return nil, err
			}
		}
	}
	o.recordSchemas.Put(kind, recordSchema, maxCachedRoutes)
	return recordSchema, nil
}
