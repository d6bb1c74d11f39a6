package converter

import (
	"cmp"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
)

// avroDefinition is any of the objects in an Avro schema's text: a type or a field.
type avroDefinition struct {
	Type, Items, Values, Default json.RawMessage
	Name, Namespace              string
	Fields                       []avroDefinition
	Symbols                      []string
	Size, Scale, Precision       int
	LogicalType                  string

	ConnectName       string          `json:"connect.name"`
	ConnectType       envelope.Type   `json:"connect.type"`
	ConnectVersion    int             `json:"connect.version"`
	ConnectDoc        string          `json:"connect.doc"`
	ConnectParameters json.RawMessage `json:"connect.parameters"`
	ConnectDefault    json.RawMessage `json:"connect.default"`
	ConnectInternal   string          `json:"connect.internal.type"`
}

var avroPrimitiveTypes = map[string]struct {
	form avroKind
	as   envelope.Type
}{
	"null":    {avroNull, envelope.TypeString},
	"boolean": {avroBool, envelope.TypeBoolean},
	"int":     {avroInt, envelope.TypeInt32},
	"long":    {avroInt, envelope.TypeInt64},
	"float":   {avroFloat, envelope.TypeFloat32},
	"double":  {avroDouble, envelope.TypeFloat64},
	"string":  {avroString, envelope.TypeString},
	"bytes":   {avroBytes, envelope.TypeBytes},
}

var avroLogicalNames = map[string]string{
	"decimal":                envelope.NameConnectDecimal,
	"date":                   envelope.NameConnectDate,
	"time-millis":            envelope.NameConnectTime,
	"time-micros":            envelope.NameMicroTime,
	"timestamp-millis":       envelope.NameConnectTimestamp,
	"timestamp-micros":       envelope.NameMicroTimestamp,
	"timestamp-nanos":        envelope.NameNanoTimestamp,
	"local-timestamp-millis": envelope.NameTimestamp,
	"local-timestamp-micros": envelope.NameMicroTimestamp,
	"local-timestamp-nanos":  envelope.NameNanoTimestamp,
}

// avroParser reads schemas' texts. A later text may name the types of an earlier one.
type avroParser struct {
	namedTypes map[string]*avroType // nil while a record is being defined
}

// parseAvro returns the type that the last of the texts defines.
func parseAvro(texts ...string) (t *avroType, err error) {
	p := avroParser{namedTypes: map[string]*avroType{}}
	size := 0
	for _, text := range texts {
		size += len(text)
		if size > envelope.MaxSchemaBytes {
			return nil, envelope.NewSchemaSizeError()
		}
		t, err = p.parse(json.RawMessage(strings.TrimSpace(text)), "", 0)
		if err != nil {
			return nil, err
		}
	}
	return t, nil
}

func newAvroSchemaError(reason string) *errs.FatalError {
	return errs.AvroSchemaUnsupported.Errorf("the Avro schema %s", reason)
}

func (p *avroParser) parse(text json.RawMessage, namespace string, depth int) (t *avroType, err error) {
	var (
		name       string
		branches   []json.RawMessage
		definition avroDefinition
	)
	switch {
	case depth > 2*envelope.MaxDepth: // a union takes a level of its own
		return nil, envelope.NewDepthError()
	case len(text) > 0 && text[0] == '"' && json.Unmarshal(text, &name) == nil:
		t, err = p.resolveName(name, namespace)
	case len(text) > 0 && text[0] == '[' && json.Unmarshal(text, &branches) == nil && len(branches) > 0:
		t, err = p.parseUnion(branches, namespace, depth)
	case len(text) > 0 && text[0] == '{' && json.Unmarshal(text, &definition) == nil:
		t, err = p.parseDefinition(&definition, namespace, depth)
		if err == nil {
			definition.annotate(t)
		}
	default:
		return nil, newAvroSchemaError("is malformed")
	}
	if err == nil && t.expandedFieldCount > envelope.MaxFields {
		return nil, envelope.NewFieldCountError()
	}
	return t, err
}

func qualifyAvroName(name, namespace string) string {
	if strings.Contains(name, ".") || namespace == "" {
		return strings.TrimPrefix(name, ".")
	}
	return namespace + "." + name
}

func (p *avroParser) resolveName(name, namespace string) (*avroType, error) {
	if primitive, ok := avroPrimitiveTypes[name]; ok {
		t := &avroType{kind: primitive.form, branchName: name, schema: envelope.NewSchema(primitive.as, "")}
		t.schema.Optional = t.kind == avroNull
		t.schema.IsUntyped = t.kind == avroNull
		return t, nil
	}
	t, known := p.namedTypes[qualifyAvroName(name, namespace)]
	if !known {
		t, known = p.namedTypes[name]
	}
	switch {
	case !known:
		return nil, newAvroSchemaError("names the undefined type " + strconv.Quote(name))
	case t == nil:
		return nil, newAvroSchemaError("is recursive, which a table's row cannot be")
	default:
		return t.clone(), nil
	}
}

// parseUnion makes an optional of null and one other type, and of any other union a struct with one field set.
func (p *avroParser) parseUnion(texts []json.RawMessage, namespace string, depth int) (*avroType, error) {
	t := &avroType{
		kind:   avroUnion,
		schema: &envelope.Schema{Kind: envelope.Struct, Type: envelope.TypeStruct, Name: avroUnionName},
	}
	for i, text := range texts {
		branch, err := p.parse(text, namespace, depth+1)
		switch {
		case err != nil:
			return nil, err
		case branch.inUnion:
			return nil, newAvroSchemaError("has a union directly inside a union")
		case branch.kind == avroNull:
			t.nullBranch = int64(i)
			t.schema.Optional = true
		default:
			branch = branch.clone()
			branch.schema.Optional = true
			t.addField(branch.branchName, branch)
		}
	}
	if !t.schema.Optional {
		t.nullBranch = -1
	}
	if len(t.fields) == 1 {
		only := t.fields[0]
		only.nullBranch = t.nullBranch
		only.schema.Optional = t.schema.Optional
		t = only
	}
	t.inUnion = true
	return t, nil
}

func (p *avroParser) parseDefinition(d *avroDefinition, namespace string, depth int) (*avroType, error) {
	switch kind := strings.Trim(string(d.Type), `"`); kind {
	case "record", "error", "enum", "fixed":
		return p.parseNamedType(kind, d, qualifyAvroName(d.Name, cmp.Or(d.Namespace, namespace)), depth)
	case "array":
		elem, err := p.parse(d.Items, namespace, depth+1)
		if err != nil {
			return nil, err
		}
		if elem.isMapEntry && !elem.inUnion && len(elem.fields) == 2 {
			return newAvroCollection(avroMap, kind, elem.fields[0], elem.fields[1]), nil
		}
		return newAvroCollection(avroArray, kind, elem), nil
	case "map":
		key, _ := p.resolveName("string", "")
		elem, err := p.parse(d.Values, namespace, depth+1)
		if err != nil {
			return nil, err
		}
		return newAvroCollection(avroMap, kind, key, elem), nil
	default:
		return p.parse(d.Type, namespace, depth+1)
	}
}

func newAvroCollection(kind avroKind, branchName string, items ...*avroType) *avroType {
	t := &avroType{
		kind: kind, branchName: branchName, fields: items, schema: envelope.NewSchema(envelope.TypeArray, ""),
	}
	if kind == avroMap {
		t.schema = envelope.NewSchema(envelope.TypeMap, "")
		t.schema.Keys = items[0].schema
	}
	for _, item := range items {
		t.schema.Elem = item.schema
		t.expandedFieldCount = t.expandedFieldCount + item.expandedFieldCount + 1
	}
	return t
}

func (p *avroParser) parseNamedType(kind string, d *avroDefinition, fullName string, depth int) (*avroType, error) {
	if len(fullName) > envelope.MaxSharedNameBytes {
		return nil, newAvroSchemaError("has a type whose name is longer than " +
			strconv.Itoa(envelope.MaxSharedNameBytes) +
			" bytes")
	}
	namespace, name := splitAvroName(fullName)
	t := &avroType{branchName: name}
	switch kind {
	case "enum":
		t.kind = avroEnum
		t.symbols = d.Symbols
		t.schema = envelope.NewSchema(envelope.TypeString, "")
	case "fixed":
		t.kind = avroFixed
		t.size = uint64(d.Size)
		t.schema = envelope.NewSchema(envelope.TypeBytes, "")
	default:
		t.kind = avroRecord
		t.schema = envelope.NewSchema(envelope.TypeStruct, "")
		t.isMapEntry = strings.HasPrefix(fullName, avroMapEntryName) || d.ConnectInternal == "MapEntry"
		if !strings.HasPrefix(fullName, avroDefaultName) {
			t.schema.Name = fullName
		}
		p.namedTypes[fullName] = nil
		for _, field := range d.Fields {
			member, err := p.parse(field.Type, namespace, depth+1)
			if err != nil {
				return nil, err
			}
			member = member.clone()
			member.setDefault(field.Default)
			t.addField(field.Name, member)
		}
	}
	p.namedTypes[fullName] = t
	return t, nil
}

// annotate applies a logical type, and what Confluent's converter stored of the Connect schema.
func (d *avroDefinition) annotate(t *avroType) {
	s := t.schema
	if logical := avroLogicalNames[d.LogicalType]; envelope.LogicalTypes[logical].ConnectType == s.Type {
		s.Name = logical
		s.Version = 1
	} else if d.LogicalType == "uuid" && s.Type == envelope.TypeString {
		s.Name = envelope.NameUUID
		s.Version = 1
	}
	s.Name = cmp.Or(d.ConnectName, s.Name)
	s.Version = cmp.Or(d.ConnectVersion, s.Version)
	s.Doc = cmp.Or(d.ConnectDoc, s.Doc)
	if s.Type == envelope.TypeInt32 && (d.ConnectType == envelope.TypeInt8 || d.ConnectType == envelope.TypeInt16) {
		s.Type = d.ConnectType
	}
	if d.ConnectParameters != nil {
		s.Parameters = readParameters(&jsonScanner{data: d.ConnectParameters, arena: new(envelope.Arena)})
	}
	if s.Name == envelope.NameConnectDecimal && s.Parameter(envelope.ParameterScale) == "" {
		s.WithParameter(envelope.ParameterScale, d.Scale).
			WithParameter(envelope.ParameterPrecision, cmp.Or(d.Precision, avroDefaultPrecision))
	}
	t.setDefault(d.ConnectDefault)
}

// setDefault sets a scalar's default. It ignores a default that does not match the type, as Avro's readers do.
func (t *avroType) setDefault(text json.RawMessage) {
	s := t.schema
	if text == nil || s.Kind >= envelope.Array {
		return
	}
	var quoted string
	if s.Kind != envelope.Text && s.Kind != envelope.Bytes {
		r := newJSONReader(text, new(envelope.Arena))
		if w, err := r.readDocument(newJSONType(s, false)); err == nil {
			s.Default = w
		}
	} else if text[0] == '"' && json.Unmarshal(text, &quoted) == nil {
		s.Default = envelope.StringValue(quoted)
		if s.Kind == envelope.Bytes {
			s.Default = envelope.BytesValue(encodeLatin1(quoted))
		}
	}
}

func encodeLatin1(text string) []byte {
	out := []byte{}
	for _, r := range text {
		out = append(out, byte(r))
	}
	return out
}
