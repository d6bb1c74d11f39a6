package event

import (
	"strconv"
	"strings"

	"github.com/walclock/walclock/cdc/catalog"
	"github.com/walclock/walclock/cdc/pgoutput"
	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/connect"
)

// metadataSchemas holds the schemas of the records that belong to no table.
type metadataSchemas struct{ transaction, heartbeat, message *envelope.RecordSchema }

func newMetadataSchemas(config *settings.EventConfig) metadataSchemas {
	const common, postgres = "io.debezium.connector.common.", "io.debezium.connector.postgresql."
	const text, integer = envelope.TypeString, envelope.TypeInt64
	required := func(name string, fieldType envelope.Type) envelope.Field {
		schema := envelope.NewSchema(fieldType, "")
		schema.Optional = false
		return envelope.Field{Name: name, Schema: schema}
	}
	optional := func(name string, fieldType envelope.Type) envelope.Field {
		field := required(name, fieldType)
		field.Schema.Optional = true
		return field
	}
	newStruct := func(name string, fields ...envelope.Field) *envelope.Schema {
		return &envelope.Schema{
			Kind: envelope.Struct, Type: envelope.TypeStruct, Name: name, Version: 1, Fields: fields,
		}
	}
	collection := newStruct("event.collection", required("data_collection", text), required("event_count", integer))
	collection.Optional = true
	collections := &envelope.Schema{Kind: envelope.Array, Type: envelope.TypeArray, Optional: true, Elem: collection}
	bytea := envelope.Origin{Type: "bytea", Size: envelope.Unsized}
	content := connect.NewColumnSchema(bytea, config.Modes, connect.Column{Optional: true})
	message := newStruct(postgres+"Message", optional("prefix", text), envelope.Field{Name: "content", Schema: content})
	return metadataSchemas{
		transaction: &envelope.RecordSchema{
			Topic: config.TransactionTopic,
			Key:   newStruct(common+"TransactionMetadataKey", required("id", text)),
			Value: newStruct(common+"TransactionMetadataValue",
				required("status", text),
				required("id", text),
				optional("event_count", integer),
				envelope.Field{Name: "data_collections", Schema: collections},
				required("ts_ms", integer)),
		},
		heartbeat: &envelope.RecordSchema{
			Topic: config.HeartbeatTopic,
			Key:   newStruct(common+"ServerNameKey", required("serverName", text)),
			Value: newStruct(common+"Heartbeat", required("ts_ms", integer)),
		},
		message: &envelope.RecordSchema{
			Topic: config.Prefix + ".message",
			Key:   newStruct(postgres+"MessageKey", optional("prefix", text)),
			Value: newStruct(postgres+"MessageValue",
				required("op", text),
				optional("ts_ms", integer),
				envelope.Field{Name: "source", Schema: envelope.SourceBlock},
				envelope.Field{Name: "transaction", Schema: envelope.TransactionBlock},
				envelope.Field{Name: "message", Schema: message}),
		},
	}
}

func (e *Emitter) emitBegin(ev *Event) error {
	from := &e.builder.provenance
	begin := pgoutput.Message(ev.Data).ParseBegin()
	from.timeMicros = begin.CommitTimeMicros
	from.xid = envelope.IntValue(int64(begin.XID))
	from.originName = envelope.Null()
	from.originLSN = envelope.Null()
	if name, lsn, hasOrigin := pgoutput.Message(ev.Data).ParseTrailingOrigin(); hasOrigin {
		from.originName = envelope.StringValue(name)
		from.originLSN = envelope.IntValue(int64(lsn))
	}
	if e.config.Events.TransactionTopic == "" {
		return nil
	}
	e.builder.counts = eventCounts{byTable: map[string]int64{}}
	return e.emitTransactionBoundary(ev, "BEGIN", envelope.Null(), envelope.Null())
}

func (e *Emitter) emitCommit(ev *Event) error {
	b := &e.builder
	prefix := append(b.provenance.sequencePrefix[:0], `["`...)
	prefix = strconv.AppendUint(prefix, uint64(ev.LSN), 10)
	b.provenance.sequencePrefix = append(prefix, '"')
	if ev.IsSuppressed {
		return nil
	}
	collections := b.arena.Values(len(b.counts.tables))
	for i, table := range b.counts.tables {
		collections[i] = b.buildStruct(envelope.StringValue(table), envelope.IntValue(b.counts.byTable[table]))
	}
	return e.emitTransactionBoundary(ev, "END", envelope.IntValue(b.counts.total), envelope.ItemsValue(collections))
}

func (e *Emitter) emitTransactionBoundary(ev *Event, status string, eventCount, collections envelope.Value) error {
	b := &e.builder
	id := b.buildTransactionID(ev.LSN)
	timeMillis := envelope.IntValue(b.provenance.timeMicros / 1e3)
	b.record = envelope.Record{
		Schema:     e.schemas.transaction,
		Key:        b.buildStruct(id),
		Value:      b.buildStruct(envelope.StringValue(status), id, eventCount, collections, timeMillis),
		Position:   ev.Position,
		TimeMicros: b.provenance.timeMicros,
	}
	return e.yieldRecord(ev)
}

func (e *Emitter) emitHeartbeat(ev *Event) error {
	b := &e.builder
	b.record = envelope.Record{
		Schema:     e.schemas.heartbeat,
		Key:        b.buildStruct(envelope.StringValue(e.config.Events.Prefix)),
		Value:      b.buildStruct(envelope.IntValue(b.nowNanos / 1e6)),
		Position:   ev.Position,
		TimeMicros: b.nowNanos / 1e3,
	}
	return e.yieldRecord(ev)
}

func (e *Emitter) emitMessage(ev *Event) error {
	b := &e.builder
	var transaction envelope.Value
	if !ev.Message.Transactional {
		b.provenance = provenance{timeMicros: b.nowNanos / 1e3, sequencePrefix: b.provenance.sequencePrefix}
	} else if e.config.Events.TransactionTopic != "" {
		transaction = b.countEvent("LogicalDecodingMessage", ev.LSN)
	}
	prefix := envelope.StringValue(strings.ToValidUTF8(ev.Message.Prefix, "\uFFFD"))
	source := b.buildSource(new(newSourceBlock(e.config, catalog.TableName{})), ev.LSN)
	message := b.buildStruct(prefix, envelope.BytesValue(ev.Message.Content))
	timeMillis := envelope.IntValue(b.nowNanos / 1e6)
	b.record = envelope.Record{
		Schema:     e.schemas.message,
		Key:        b.buildStruct(prefix),
		Value:      b.buildStruct(envelope.StringValue("m"), timeMillis, source, transaction, message),
		Position:   ev.Position,
		TimeMicros: b.provenance.timeMicros,
	}
	return e.yieldRecord(ev)
}
