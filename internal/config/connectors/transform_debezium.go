package connectors

import (
	"cmp"
	"slices"
	"strings"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/router"
	"github.com/walclock/walclock/transform"
	"github.com/walclock/walclock/transform/smt"
)

func readExtractNewRecordState(k stepKeys) transform.Step {
	e := &smt.ExtractNewRecordState{
		Fields:        readEnvelopeFields(k, "add.fields", "fields of the row"),
		Headers:       readEnvelopeFields(k, "add.headers", "headers"),
		FillsDefaults: k.readFillsDefaults(),
	}
	var addedNames []string
	for _, field := range slices.Concat(e.Fields, e.Headers) {
		addedNames = append(addedNames, strings.Join(field.Path, "."))
	}
	e.Added = k.tracker.NewFieldRule(k.getOrigin("add.*"), transform.ConvertRule, addedNames)
	e.Deletes, e.KeepTombstones = readDeleteHandling(k)
	k.RejectUnsupported("drop.fields.*", "drop fields with ReplaceField")
	field := k.String("route.by.field", "", "A column of text that names each row's topic.")
	if field == "" {
		return e
	}
	return transform.Chain{&router.FieldRouter{Routing: k.readRouting(), Field: field}, e}
}

func readDeleteHandling(k stepKeys) (deletes smt.DeleteHandling, keepTombstones bool) {
	const key = "delete.tombstone.handling.mode"
	mode := k.Choice(key, "tombstone", "How a delete and its tombstone are handled.",
		"tombstone", "delete-to-tombstone", "drop", "rewrite", "rewrite-with-tombstone")
	legacyMode := k.Choice("delete.handling.mode", "", "How a delete is handled, unless "+key+" is given.", "none",
		"drop",
		"rewrite")
	keepTombstones = !k.Bool("drop.tombstones", true, "Whether tombstones are dropped, unless "+key+" is given.")
	switch {
	case k.Has(key):
		keepTombstones = mode == "rewrite-with-tombstone"
	case legacyMode != "":
		mode = legacyMode
	case keepTombstones:
		mode = "drop" // the tombstone alone represents the delete
	}
	return map[string]smt.DeleteHandling{
		"delete-to-tombstone": smt.DeleteToTombstone, "drop": smt.DeleteDropped,
		"rewrite": smt.DeleteRewritten, "rewrite-with-tombstone": smt.DeleteRewritten,
	}[mode], keepTombstones
}

// readEnvelopeFields reads a list such as op,source.ts_ms:committed.
func readEnvelopeFields(k stepKeys, key, description string) (fields []transform.EnvelopeField) {
	prefix := k.String(key+".prefix", "__", "The prefix of the names of the added "+description+".")
	for _, item := range k.List(key, "",
		"Parts of the envelope that become "+description+
			", each as field, block.field, or either with :name after it.") {
		path, name, renamed := strings.Cut(item, ":")
		path = strings.TrimSpace(path)
		name = strings.TrimSpace(name)
		if !renamed {
			name = strings.ReplaceAll(path, ".", "_")
		}
		field := transform.EnvelopeField{Path: strings.Split(path, "."), Name: prefix + name}
		switch {
		case len(field.Path) > 2 || slices.Contains(field.Path, "") || name == "":
			k.Reject(key, "has %q: write field or block.field, with :name after it for another name", item)
		case len(field.Path) == 2 || slices.Contains([]string{"op", "ts_ms", "ts_us", "ts_ns"}, strings.ToLower(path)):
		case transform.FindField(envelope.TransactionBlock, path) >= 0:
			field.Path = []string{"transaction", path}
		default:
			field.Path = []string{"source", path}
		}
		fields = append(fields, field)
	}
	return fields
}

func readByLogicalTableRouter(k stepKeys) transform.Step {
	b := &router.ByLogicalTableRouter{
		Topic: compileRewrite(k.Keys,
			"topic.regex",
			k.Required("topic.regex", "A regular expression for the whole of the topics that are merged."),
			"topic.replacement",
			k.Required("topic.replacement", "The new topic, in which $1 and ${name} are the expression's groups.")),
		KeyField: k.String("key.field.name", "__dbz__physicalTableIdentifier",
			"The field that is added to the key to distinguish the tables."),
		AdjustName: readSchemaNameAdjustment(k.Keys),
	}
	if !k.Bool("key.enforce.uniqueness", true, "Whether that field is added.") {
		b.KeyField = ""
	}
	pattern := k.String("key.field.regex", "",
		"A regular expression for the old topic, from which key.field.replacement makes that field's value.")
	replacement := k.String("key.field.replacement", "", "That field's value, instead of the old topic.")
	if (pattern == "") != (replacement == "") {
		k.Reject("key.field.regex", "and %s go together: give both or neither", k.FullName("key.field.replacement"))
	} else if pattern != "" {
		b.KeyValue = compileRewrite(k.Keys, "key.field.regex", pattern, "key.field.replacement", replacement)
	}
	k.Ignore("logical.table.cache.size")
	return b
}

func readEventRouter(k stepKeys) transform.Step {
	e := &router.EventRouter{
		Routing: k.readRouting(),
		ID:      k.String("table.field.event.id", "id", "The column that becomes the header id."),
		Key:     k.String("table.field.event.key", "aggregateid", "The column that becomes the key."),
		Payload: k.String("table.field.event.payload", "payload", "The column that becomes the value."),
		RouteBy: k.String("route.by.field", "aggregatetype", "The column from which the topic name is built."),
		Topic: compileRewrite(k.Keys,
			"route.topic.regex",
			k.String("route.topic.regex", "(?<routedByValue>.*)", "A regular expression for that column's value."),
			"route.topic.replacement",
			k.String("route.topic.replacement", "outbox.event.${routedByValue}",
				"The topic name, built from that expression's groups.")),
		SkipMissing: !k.Bool("table.fields.additional.error.on.missing", true,
			"Whether an additional column that the table lacks is rejected."),
		ExpandJSON: k.Bool("table.expand.json.payload", false,
			"Send the payload's JSON as a struct, and not as text."),
		DropNulls: k.Choice("table.json.payload.null.behavior", "optional_bytes",
			"Whether an expanded payload keeps its null members or ignores them.", "optional_bytes",
			"ignore") == "ignore",
		EmptyIsTombstone: k.Bool("route.tombstone.on.empty.payload", false,
			"Send a tombstone for an event without a payload."),
		FailOnUpdate: k.Choice("table.op.invalid.behavior", "warn",
			"An update is logged and dropped, or under fatal it is a fatal error.", "warn", "error",
			"fatal") == "fatal",
	}
	const key = "table.fields.additional.placement"
	for _, item := range k.List(key, "",
		"More columns for the event, each as column:header or column:envelope, with :name after it for another name.") {
		column, rest, _ := strings.Cut(item, ":")
		placement, name, _ := strings.Cut(rest, ":")
		field := transform.EnvelopeField{
			Path: []string{config.Unquote(column)}, Name: cmp.Or(config.Unquote(name), config.Unquote(column)),
		}
		switch strings.ToLower(config.Unquote(placement)) {
		case "header":
			e.Headers = append(e.Headers, field)
		case "envelope":
			e.Fields = append(e.Fields, field)
		default:
			k.Reject(key, "has %q: write column:header or column:envelope. The key alone chooses the partition", item)
		}
	}
	k.RejectUnsupported("table.field.event.timestamp",
		"a Kafka record's time is when it was sent, since an older one can expire it on arrival. Put the column in "+
			key)
	k.RejectUnsupported("table.field.event.schema.version", "put the column in "+key)
	k.Ignore("tracing.*")
	return e
}
