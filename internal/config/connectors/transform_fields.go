package connectors

import (
	"slices"
	"strings"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/transform"
	"github.com/walclock/walclock/transform/smt"
)

// fieldReaders has a reader for each of Kafka's transforms that comes as $Key and as $Value.
var fieldReaders = map[string]func(stepKeys, smt.RecordPart) transform.Step{
	"Cast": readCast, "ExtractField": readExtractField, "Flatten": readFlatten, "InsertField": readInsertField,
	"MaskField": readMaskField, "ReplaceField": readReplaceField, "TimestampConverter": readTimestampConverter,
}

func withFieldReaders(readers map[string]func(stepKeys) transform.Step) map[string]func(stepKeys) transform.Step {
	for name, read := range fieldReaders {
		for _, part := range []string{"$Key", "$Value"} {
			readers[kafkaTransforms+name+part] = func(k stepKeys) transform.Step {
				return read(k, smt.RecordPart{IsKey: part == "$Key", FillsDefaults: k.readFillsDefaults()})
			}
		}
	}
	return readers
}

func (k stepKeys) readRequiredList(key, doc string) []string {
	items := k.List(key, "", doc)
	if items == nil {
		k.Reject(key, "is missing. %s", doc)
	}
	return items
}

// splitPair splits an item such as old:new.
func splitPair(item string) (left, right string, ok bool) {
	left, right, _ = strings.Cut(item, ":")
	left = config.Unquote(left)
	right = config.Unquote(right)
	return left, right, left != "" && right != "" && !strings.Contains(right, ":")
}

var castTypes = map[string]envelope.Type{
	"int8": envelope.TypeInt8, "int16": envelope.TypeInt16, "int32": envelope.TypeInt32, "int64": envelope.TypeInt64,
	"float32": envelope.TypeFloat32,
	"float64": envelope.TypeFloat64,
	"boolean": envelope.TypeBoolean,
	"string":  envelope.TypeString,
}

func readCast(k stepKeys, part smt.RecordPart) transform.Step {
	const types = "int8, int16, int32, int64, float32, float64, boolean or string"
	c := &smt.Cast{RecordPart: part}
	spec := k.readRequiredList("spec", "A list of field:type, or one type for the whole. A type is "+types+".")
	var fields []string
	for _, item := range spec {
		field, name, isPair := splitPair(item)
		if isPair {
			fields = append(fields, field)
		} else {
			name = item
		}
		t, known := castTypes[strings.ToLower(name)]
		c.Types = append(c.Types, t)
		if !known || !isPair && len(spec) > 1 {
			k.Reject("spec", "has %q: write field:type, or one type alone, where a type is %s", item, types)
		}
	}
	c.Fields = k.tracker.NewFieldRule(k.getOrigin("spec"), transform.ConvertRule, fields)
	return c
}

func readExtractField(k stepKeys, part smt.RecordPart) transform.Step {
	field := k.Required("field", "The field that replaces the whole key or value.")
	if k.Choice("field.syntax.version", "V1",
		"Under V2, dots select fields of nested structs, and backticks "+
			"enclose a name that has dots.", "V1", "V2") == "V1" {
		return &smt.ExtractField{RecordPart: part, Path: []string{field}}
	}
	path := []string{""}
	isQuoted := false
	for _, c := range field {
		switch {
		case c == '`':
			isQuoted = !isQuoted
		case c == '.' && !isQuoted:
			path = append(path, "")
		default:
			path[len(path)-1] += string(c)
		}
	}
	if isQuoted || field != "" && slices.Contains(path, "") {
		k.Reject("field", "is %q: write names with dots between them, and a name that has dots between two backticks",
			field)
	}
	return &smt.ExtractField{RecordPart: part, Path: path}
}

func readFlatten(k stepKeys, part smt.RecordPart) transform.Step {
	return &smt.Flatten{
		RecordPart: part, Delimiter: k.String("delimiter", ".", "The separator between the names of nested fields."),
	}
}

func readInsertField(k stepKeys, part smt.RecordPart) transform.Step {
	field := func(key, description string) smt.InsertedField {
		name := k.String(key, "",
			"The field for "+description+". After a name, ! makes the field required and ? optional.")
		name, required := strings.CutSuffix(strings.TrimSuffix(name, "?"), "!")
		return smt.InsertedField{Name: name, Required: required}
	}
	x := &smt.InsertField{
		RecordPart:  part,
		Topic:       field("topic.field", "the topic"),
		Partition:   field("partition.field", "the partition"),
		Offset:      field("offset.field", "the offset"),
		Timestamp:   field("timestamp.field", "the Kafka record's time, or on a source the commit time"),
		Static:      field("static.field", "static.value"),
		StaticValue: k.String("static.value", "", "The text that static.field holds."),
	}
	if k.Has("static.value") != (x.Static.Name != "") {
		k.Reject("static.field", "and %s go together: give both or neither", k.FullName("static.value"))
	}
	if x.Offset.Name != "" && k.connectorType == SourceConnector {
		k.Reject("offset.field", "needs a sink: a source's records have no offset yet")
	}
	return x
}

func readMaskField(k stepKeys, part smt.RecordPart) transform.Step {
	fields := k.readRequiredList("fields", "The fields to mask.")
	return &smt.MaskField{
		RecordPart: part,
		Fields:     k.tracker.NewFieldRule(k.getOrigin("fields"), transform.MaskRule, fields),
		Replacement: k.String("replacement", "", "The replacement value. By default it is the zero value of the "+
			"field's type."),
	}
}

func readReplaceField(k stepKeys, part smt.RecordPart) transform.Step {
	x := &smt.ReplaceField{
		RecordPart: part,
		Include: k.readFieldRule(k.ResolveAlias("include", "whitelist"), transform.IncludeRule,
			"The only fields to keep."),
		Exclude: k.readFieldRule(k.ResolveAlias("exclude", "blacklist"), transform.ExcludeRule,
			"The fields to drop."),
	}
	var oldNames []string
	for _, item := range k.List("renames", "", "A list of old:new.") {
		from, to, ok := splitPair(item)
		if !ok || slices.Contains(oldNames, from) {
			k.Reject("renames", "has %q: write old:new, once for each field", item)
		}
		oldNames = append(oldNames, from)
		x.NewNames = append(x.NewNames, to)
	}
	x.Renames = k.tracker.NewFieldRule(k.getOrigin("renames"), transform.RenameRule, oldNames)
	return x
}

func readValueToKey(k stepKeys) transform.Step {
	return &smt.ValueToKey{
		Fields:        k.readRequiredList("fields", "The fields of the value that make the key."),
		FillsDefaults: k.readFillsDefaults(),
	}
}

func readTimestampConverter(k stepKeys, part smt.RecordPart) transform.Step {
	var fields []string
	field := k.String("field", "",
		"The field that holds the time. Without it the whole key or value is the time.")
	if field != "" {
		fields = []string{field}
	}
	c := &smt.TimestampConverter{
		RecordPart: part,
		Field:      k.tracker.NewFieldRule(k.getOrigin("field"), transform.ConvertRule, fields),
		Target: smt.TimestampTarget(k.Choice("target.type", "", "The output representation of the timestamp.",
			string(smt.ToString),
			string(smt.ToUnix), string(smt.ToDate), string(smt.ToTime), string(smt.ToTimestamp))),
		Unit: timeUnits[k.Choice("unix.precision", "milliseconds", "The unit of integer timestamps.",
			timeUnitNames...)],
	}
	if c.Target == "" && !k.Has("target.type") {
		k.Reject("target.type", "is missing: use string, unix, Date, Time or Timestamp")
	}
	format := k.String("format", "",
		"The date pattern for parsing or formatting text, in the "+
			"syntax of Java's SimpleDateFormat.")
	if format != "" {
		c.Format = k.compileDatePattern("format", format)
	} else if c.Target == smt.ToString {
		k.Reject("format", "is missing: a string needs a date pattern such as yyyy-MM-dd'T'HH:mm:ss")
	}
	return c
}
