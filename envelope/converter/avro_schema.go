package converter

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/connect"
	"github.com/walclock/walclock/envelope/internal/bincodec"
	"github.com/walclock/walclock/envelope/internal/jsonstring"
	"github.com/walclock/walclock/envelope/pgtext"
	"github.com/walclock/walclock/internal/errs"
)

// The names that Confluent's AvroConverter gives what Connect leaves unnamed.
const (
	avroDefaultName  = "io.confluent.connect.avro.ConnectDefault"
	avroMapEntryName = "io.confluent.connect.avro.MapEntry"
	avroUnionName    = "io.confluent.connect.avro.Union"
	// avroDefaultPrecision is the precision of a decimal that declares none.
	avroDefaultPrecision = 64
)

var avroPrimitives = map[envelope.Type]string{
	envelope.TypeBoolean: "boolean",
	envelope.TypeInt8:    "int",
	envelope.TypeInt16:   "int",
	envelope.TypeInt32:   "int",
	envelope.TypeInt64:   "long",
	envelope.TypeFloat32: "float",
	envelope.TypeFloat64: "double",
	envelope.TypeString:  "string",
	envelope.TypeBytes:   "bytes",
}

var avroLogicalTypes = map[string]string{
	envelope.NameConnectDecimal:   "decimal",
	envelope.NameConnectDate:      "date",
	envelope.NameConnectTime:      "time-millis",
	envelope.NameConnectTimestamp: "timestamp-millis",
}

var invalidAvroNameCharacter = regexp.MustCompile(`[^A-Za-z0-9_]`)

// sanitizeAvroName returns a name that Avro allows.
func sanitizeAvroName(name string) string {
	name = invalidAvroNameCharacter.ReplaceAllString(name, "_")
	if name == "" || pgtext.IsDigit(name[0]) {
		return "x" + name
	}
	return name
}

// avroSchemaWriter writes a schema in Connect's representation as Confluent's AvroConverter does.
type avroSchemaWriter struct {
	text          []byte
	sanitizeNames bool
	records       map[string]string // full names, by the encoded schema of each defined record
	usedNames     map[string]bool
	err           error
}

// formatAvroSchema returns the text of a key's or value's schema. At the top, NULL is no bytes and needs no union.
func formatAvroSchema(connectSchema *envelope.Schema, sanitizeNames bool) (string, error) {
	w := avroSchemaWriter{sanitizeNames: sanitizeNames, records: map[string]string{}, usedNames: map[string]bool{}}
	w.writeRequiredSchema(connectSchema, "")
	return string(w.text), w.err
}

func (w *avroSchemaWriter) write(texts ...string) {
	for _, text := range texts {
		w.text = append(w.text, text...)
	}
}

func (w *avroSchemaWriter) writeMember(name, value string) {
	w.text = appendMember(w.text, `,"`+name+`":`, value)
}

func hasAvroDefault(s *envelope.Schema) bool {
	return s.Default.HasData() && s.Kind < envelope.Array &&
		(s.Kind != envelope.Float || pgtext.FormatSpecialFloat(s.Default.Float()) == "")
}

// writeSchema puts a default's type first in a union, as Avro requires.
func (w *avroSchemaWriter) writeSchema(s *envelope.Schema, namespace string) {
	prefix := ""
	end := ""
	if s.Optional {
		prefix = `["null",`
		end = "]"
		if hasAvroDefault(s) {
			prefix = "["
			end = `,"null"]`
		}
	}
	w.write(prefix)
	w.writeRequiredSchema(s, namespace)
	w.write(end)
}

func (w *avroSchemaWriter) writeRequiredSchema(s *envelope.Schema, namespace string) {
	start := len(w.text)
	switch {
	case s.Kind == envelope.Struct:
		if !w.writeRecord(s, namespace) {
			return
		}
	case s.Kind == envelope.Array:
		w.write(`{"type":"array","items":`)
		w.writeSchema(s.Elem, namespace)
	case s.Kind == envelope.Map && s.Keys.Kind == envelope.Text && !s.Keys.Optional:
		w.write(`{"type":"map","values":`)
		w.writeSchema(s.Elem, namespace)
	case s.Kind == envelope.Map:
		w.write(`{"type":"array","items":`)
		entry := &envelope.Schema{
			Kind:   envelope.Struct,
			Type:   envelope.TypeStruct,
			Name:   avroMapEntryName,
			Fields: []envelope.Field{{Name: "key", Schema: s.Keys}, {Name: "value", Schema: s.Elem}},
		}
		w.writeRequiredSchema(entry, namespace)
	default:
		w.write(`{"type":"`, avroPrimitives[s.Type], `"`)
	}
	typeEnd := len(w.text)
	w.writeProperties(s)
	if len(w.text) == typeEnd && s.Kind < envelope.Array {
		w.text = append(w.text[:start], w.text[start+len(`{"type":`):]...)
		return
	}
	w.write("}")
}

func (w *avroSchemaWriter) writeProperties(s *envelope.Schema) {
	logical := avroLogicalTypes[s.Name]
	if envelope.LogicalTypes[s.Name].ConnectType != s.Type {
		logical = ""
	}
	if logical == "decimal" {
		scale, _ := connect.GetDecimalScale(s)
		precision, _ := strconv.Atoi(s.Parameter(envelope.ParameterPrecision))
		precision = max(cmp.Or(precision, avroDefaultPrecision), scale)
		if scale < 0 {
			logical = "" // Avro has no negative scale
		} else {
			w.write(`,"scale":`, strconv.Itoa(scale), `,"precision":`, strconv.Itoa(precision))
		}
	}
	w.writeMember("connect.doc", s.Doc)
	if s.Version != 0 {
		w.write(`,"connect.version":`, strconv.Itoa(s.Version))
	}
	w.text = appendParameters(w.text, `,"connect.parameters":`, s.Parameters)
	w.writeDefault(`,"connect.default":`, s)
	if s.Name != avroMapEntryName {
		w.writeMember("connect.name", s.Name)
	}
	if s.Type == envelope.TypeInt8 || s.Type == envelope.TypeInt16 {
		w.writeMember("connect.type", string(s.Type))
	}
	w.writeMember("logicalType", logical)
}

func (w *avroSchemaWriter) writeDefault(prefix string, s *envelope.Schema) {
	if !hasAvroDefault(s) {
		return
	}
	w.write(prefix)
	if s.Kind != envelope.Bytes {
		w.text = newJSONType(s, false).append(w.text, s.Default)
		return
	}
	var latin1 []rune
	for _, b := range s.Default.Bytes() {
		latin1 = append(latin1, rune(b))
	}
	w.text = jsonstring.AppendQuoted(w.text, []byte(string(latin1)))
}

// writeRecord writes a record's definition without its closing brace. If the record is already defined, it writes a
// reference and returns false.
func (w *avroSchemaWriter) writeRecord(s *envelope.Schema, enclosing string) (isDefinition bool) {
	requiredSchema := *s
	requiredSchema.Optional = false
	encodedSchema := bincodec.EncodeSchema(&requiredSchema)
	fullName, known := w.records[encodedSchema]
	if !known {
		fullName = reserveUniqueName(qualifyAvroName(formatAvroFullName(s), enclosing), w.usedNames)
		w.records[encodedSchema] = fullName
	}
	namespace, name := splitAvroName(fullName)
	if known {
		if namespace != enclosing {
			name = namespace + "." + name
		}
		w.write(`"`, name, `"`)
		return false
	}
	w.write(`{"type":"record","name":"`, name, `"`)
	if namespace != enclosing {
		w.write(`,"namespace":"`, namespace, `"`)
	}
	w.writeMember("doc", s.Doc)
	w.writeFields(s.Fields, namespace)
	return true
}

func (w *avroSchemaWriter) writeFields(fields []envelope.Field, namespace string) {
	w.write(`,"fields":[`)
	usedNames := map[string]bool{}
	for i, field := range fields {
		name := reserveUniqueName(sanitizeAvroName(field.Name), usedNames)
		if name != field.Name && !w.sanitizeNames && w.err == nil {
			w.err = errs.AvroFieldNameInvalid.Errorf("Avro allows only letters, digits and _ in a field's name").
				WithColumn(field.Name).
				WithRemedy("set field.name.adjustment.mode=avro on the connector, or scrub.invalid.names=true on " +
					"the converter")
		}
		w.text = pgtext.AppendSeparator(w.text, i, ',')
		w.write(`{"name":"`, name, `","type":`)
		w.writeSchema(field.Schema, namespace)
		w.writeDefault(`,"default":`, field.Schema)
		if field.Schema.Optional && !hasAvroDefault(field.Schema) {
			w.write(`,"default":null`)
		}
		w.write("}")
	}
	w.write("]")
}

// formatAvroFullName may sanitize a record's name freely, since connect.name keeps it as it is.
func formatAvroFullName(s *envelope.Schema) string {
	parts := strings.Split(cmp.Or(s.Name, avroDefaultName), ".")
	for i, part := range parts {
		parts[i] = sanitizeAvroName(part)
	}
	return strings.Join(parts, ".")
}

func splitAvroName(fullName string) (namespace, name string) {
	dot := strings.LastIndexByte(fullName, '.')
	return fullName[:max(dot, 0)], fullName[dot+1:]
}

// reserveUniqueName adds baseName to usedNames and returns it, with a numeric suffix from 2 if it is already used.
func reserveUniqueName(baseName string, usedNames map[string]bool) string {
	name := baseName
	for n := 2; usedNames[name]; n++ {
		name = baseName + strconv.Itoa(n)
	}
	usedNames[name] = true
	return name
}
