package envelope

import (
	"slices"
	"strings"
	"unsafe"
)

// Kind is the in-memory representation of a [Value].
type Kind uint8

// The kinds. Types with no kind of their own (uuid, json, interval, ranges, enums, bit strings, hstore and the
// rest) are Text holding PostgreSQL's output, whatever form Debezium gives them on the wire.
const (
	Bool      Kind = iota + 1
	Int            // any width
	Float          // a float32 is held as the float64 of the same value
	Decimal        // plain digits such as -12.30, or NaN, Infinity or -Infinity
	Text           // valid UTF-8
	Bytes          // raw
	Date           // days since 1970, or infinite
	Time           // seconds since midnight, up to 24:00:00
	ZonedTime      // timetz: LocalSeconds is the seconds since midnight at Offset
	Timestamp      // without a zone: LocalSeconds is the local time, and Offset is zero until the column is converted
	Instant        // timestamptz: seconds since 1970, shown at Offset
	Array          // of Elem
	Map            // from Keys to Elem
	Struct         // of Fields
)

// Type is a Kafka Connect type, under the name that JsonConverter gives it.
type Type string

// Kafka Connect's types.
const (
	TypeBoolean Type = "boolean"
	TypeInt8    Type = "int8"
	TypeInt16   Type = "int16"
	TypeInt32   Type = "int32"
	TypeInt64   Type = "int64"
	TypeFloat32 Type = "float"
	TypeFloat64 Type = "double"
	TypeString  Type = "string"
	TypeBytes   Type = "bytes"
	TypeArray   Type = "array"
	TypeMap     Type = "map"
	TypeStruct  Type = "struct"
)

// Schema describes both a value's in-memory representation and its Kafka Connect type. It is immutable once shared.
type Schema struct {
	Kind   Kind
	Fields []Field // of a Struct
	Elem   *Schema // of an Array, or a Map's values
	Keys   *Schema // of a Map

	// Origin is the column's type in the source database. It is zero when an external producer wrote the record.
	Origin Origin
	// Zone is the time zone of a converted column. It is empty until the column is converted.
	Zone string
	// Protection identifies the rule that has masked, hashed or truncated the values. It is no part of Connect's
	// schema.
	Protection Protection

	Type       Type
	Name       string
	Version    int // 0 for none
	Doc        string
	Parameters []Parameter
	Optional   bool
	Default    Value // NULL for none; held as any other value of this schema

	// Encoding is the encoding of bytes as a Connect string, if Type is a string.
	Encoding BinaryMode
	// Placeholder represents an unchanged value on the wire. Empty means [connect.DefaultPlaceholder].
	Placeholder string
	// IsUntyped is true if a schemaless field has only been NULL so far, so its kind Text is a default and not
	// inferred.
	IsUntyped bool
}

// PerRowZone is the Zone of a column whose time zone differs by row.
const PerRowZone = "*"

// Origin is a PostgreSQL type. A domain has the origin of its base type, and an array leaves it to its elements.
type Origin struct {
	// Type is a built-in type's name in pg_type, such as int4 or timestamptz, or else the type's name qualified by
	// its schema, both quoted as SQL needs.
	Type string
	// Size is the declared length, precision or number of fraction digits, or Unsized.
	Size int
	// Scale is a numeric's declared scale.
	Scale int
}

// Unsized is the Size of a type declared without one.
const Unsized = -1

// Field is one member of a struct.
type Field struct {
	Name   string
	Schema *Schema
	// Attnum is the source column's attnum, which outlives a rename, or 0 when the field is not a source column.
	Attnum int16
	// IsExposed is set on a key's field whose value a transform has masked or omitted in the record's value.
	// It is not stored.
	IsExposed bool
}

// Parameter is one of a Connect schema's parameters. Their order is part of the wire format.
type Parameter struct{ Name, Value string }

// FieldIndex returns the index of a struct's field, or -1 when s is nil or has no such field.
func (s *Schema) FieldIndex(name string) int {
	if s == nil {
		return -1
	}
	return slices.IndexFunc(s.Fields, func(f Field) bool { return f.Name == name })
}

// Clone returns a copy whose own members and list of fields may be changed.
func (s *Schema) Clone() *Schema {
	clone := *s
	clone.Fields = slices.Clone(s.Fields)
	return &clone
}

// BaseName returns the type's name without its schema, which is how extensions' types are known.
func (o Origin) BaseName() string { return o.Type[strings.LastIndexByte(o.Type, '.')+1:] }

// IsComplete reports whether a schema that was read has a known type, and the parts of its kind and no others.
func (s *Schema) IsComplete() bool {
	return s.Type.Kind() != 0 && s.Kind >= Bool && s.Kind <= Struct && (s.Kind == Struct || s.Fields == nil) &&
		(s.Elem != nil) == (s.Kind == Array || s.Kind == Map) && (s.Keys != nil) == (s.Kind == Map)
}

// IntBits returns the width of an integer type.
func (t Type) IntBits() int {
	switch t {
	case TypeInt8:
		return 8
	case TypeInt16:
		return 16
	case TypeInt32:
		return 32
	default:
		return 64
	}
}

// Kind returns the kind that holds a Connect type's values as they are, or 0 when t is no Connect type.
func (t Type) Kind() Kind {
	switch t {
	case TypeBoolean:
		return Bool
	case TypeInt8, TypeInt16, TypeInt32, TypeInt64:
		return Int
	case TypeFloat32, TypeFloat64:
		return Float
	case TypeString:
		return Text
	case TypeBytes:
		return Bytes
	case TypeArray:
		return Array
	case TypeMap:
		return Map
	case TypeStruct:
		return Struct
	default:
		return 0
	}
}

// BinaryMode is a value of binary.handling.mode.
type BinaryMode string

// The binary modes.
const (
	BinaryBytes     BinaryMode = "bytes"
	BinaryBase64    BinaryMode = "base64"
	BinaryBase64URL BinaryMode = "base64-url-safe"
	BinaryHex       BinaryMode = "hex"
)

// IsDimension reports whether an item of an array of s is a further dimension, as opposed to an element.
func (s *Schema) IsDimension(item Value) bool {
	return item.HasItems() && s.Kind != Struct && s.Kind != Map && s.Kind != Array
}

// FloatBits returns the width of a floating-point type.
func (t Type) FloatBits() int {
	if t == TypeFloat32 {
		return 32
	}
	return 64
}

// Children returns the schemas of a value's items, which repeat in an array or a map.
func (s *Schema) Children() []*Schema {
	switch s.Kind {
	case Array:
		return []*Schema{s.Elem}
	case Map:
		return []*Schema{s.Keys, s.Elem}
	}
	children := make([]*Schema, len(s.Fields))
	for i, field := range s.Fields {
		children[i] = field.Schema
	}
	return children
}

// estimateBytes returns the approximate memory size of s, which may be nil.
func (s *Schema) estimateBytes() int {
	if s == nil {
		return 0
	}
	size := int(unsafe.Sizeof(*s)) + len(s.Name) + len(s.Doc) + s.Elem.estimateBytes() + s.Keys.estimateBytes()
	for _, field := range s.Fields {
		size += len(field.Name) + field.Schema.estimateBytes()
	}
	return size
}
