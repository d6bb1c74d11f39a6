package connect

import (
	"math"
	"strings"

	"github.com/walclock/walclock/envelope"
)

// Column holds a column's catalog attributes other than its type.
type Column struct {
	Optional bool
	// Array is true if the column is an array of the type.
	Array bool
	// Default is the column's default as pg_get_expr prints it, or empty.
	Default string
	// Labels are an enum's labels in their order. They are nil for any other type.
	Labels []string
}

// NewColumnSchema returns the schema that Debezium gives a column. A type that Debezium omits is a string.
func NewColumnSchema(origin envelope.Origin, modes Modes, column Column) *envelope.Schema {
	s, isMapped := modes.newTypeSchema(origin, column.Labels)
	s.Origin = origin
	if !isMapped && modes.UnknownAsBytes {
		modes.applyBinaryMode(s)
	}
	if column.Array {
		s.Optional = isMapped || !modes.UnknownAsBytes
		s = &envelope.Schema{Kind: envelope.Array, Type: envelope.TypeArray, Elem: s}
	}
	s.Optional = s.Optional || column.Optional
	if modes.Placeholder != DefaultPlaceholder {
		s.Placeholder = modes.Placeholder
	}
	s.Default = parseColumnDefault(s, column.Default)
	return s
}

// countFractionDigits returns how many digits a time's or timestamp's seconds have after the point.
func countFractionDigits(o envelope.Origin) int {
	if o.Size == envelope.Unsized {
		return 6
	}
	return o.Size
}

// fixedTypes are the types that no mode changes, under the names of built-in types.
var fixedTypes = map[string]struct {
	as   envelope.Type
	name string
}{
	"bool":   {as: envelope.TypeBoolean},
	"int2":   {as: envelope.TypeInt16},
	"int4":   {as: envelope.TypeInt32},
	"int8":   {as: envelope.TypeInt64},
	"oid":    {as: envelope.TypeInt64},
	"float4": {as: envelope.TypeFloat32}, "float8": {as: envelope.TypeFloat64},

	"text":    {as: envelope.TypeString},
	"varchar": {as: envelope.TypeString},
	"bpchar":  {as: envelope.TypeString},
	"name":    {as: envelope.TypeString},
	"char":    {as: envelope.TypeString}, `"char"`: {as: envelope.TypeString},
	"inet":      {as: envelope.TypeString},
	"cidr":      {as: envelope.TypeString},
	"macaddr":   {as: envelope.TypeString},
	"macaddr8":  {as: envelope.TypeString},
	"int4range": {as: envelope.TypeString},
	"int8range": {as: envelope.TypeString},
	"numrange":  {as: envelope.TypeString},
	"daterange": {as: envelope.TypeString},
	"tsrange":   {as: envelope.TypeString},
	"tstzrange": {as: envelope.TypeString},

	"json":  {envelope.TypeString, envelope.NameJSON},
	"jsonb": {envelope.TypeString, envelope.NameJSON},
	"uuid":  {envelope.TypeString, envelope.NameUUID},
	"xml":   {envelope.TypeString, envelope.NameXML}, "tsvector": {envelope.TypeString, envelope.NameTSVector},
	"timestamptz": {envelope.TypeString, envelope.NameZonedTimestamp},
	"timetz":      {envelope.TypeString, envelope.NameZonedTime},
}

// timeTypes holds the logical types that a time mode gives. It leaves the other types as the default mode has them.
var timeTypes = map[TimeMode]map[string]string{
	TimeAdaptiveMicroseconds: {"time": envelope.NameMicroTime},
	TimeMicroseconds:         {"time": envelope.NameMicroTime, "timestamp": envelope.NameMicroTimestamp},
	TimeNanoseconds:          {"time": envelope.NameNanoTime, "timestamp": envelope.NameNanoTimestamp},
	TimeConnect: {
		"date": envelope.NameConnectDate, "time": envelope.NameConnectTime, "timestamp": envelope.NameConnectTimestamp,
	},
	TimeISOString: {
		"date": envelope.NameISODate, "time": envelope.NameISOTime, "timestamp": envelope.NameISOTimestamp,
	},
	TimeStructured: {
		"date":      envelope.NameStructuredDate,
		"time":      envelope.NameStructuredTime,
		"timetz":    envelope.NameStructuredZonedTime,
		"interval":  envelope.NameStructuredDuration,
		"timestamp": envelope.NameStructuredTimestamp, "timestamptz": envelope.NameStructuredZonedTimestamp,
	},
}

// newTypeSchema returns the required schema of a type, and whether Debezium maps the type.
func (m Modes) newTypeSchema(origin envelope.Origin, labels []string) (*envelope.Schema, bool) {
	if labels != nil {
		s := envelope.NewSchema(envelope.TypeString, envelope.NameEnum)
		s.Parameters = []envelope.Parameter{{Name: envelope.ParameterAllowed, Value: strings.Join(labels, ",")}}
		return s, true
	}
	if name, ok := timeTypes[m.Time][origin.Type]; ok {
		return NewLogicalSchema(name), true
	}
	if fixed, ok := fixedTypes[origin.Type]; ok {
		return envelope.NewSchema(fixed.as, fixed.name), true
	}
	switch origin.Type {
	case "date":
		return NewLogicalSchema(envelope.NameDate), true
	case "time":
		return newAdaptiveSchema(origin, envelope.NameTime, envelope.NameMicroTime), true
	case "timestamp":
		return newAdaptiveSchema(origin, envelope.NameTimestamp, envelope.NameMicroTimestamp), true
	case "numeric", "money":
		return m.newDecimalSchema(origin), true
	case "bytea":
		return m.applyBinaryMode(&envelope.Schema{Kind: envelope.Bytes}), true
	case "bit", "varbit":
		return newBitsSchema(origin.Size), true
	case "interval":
		if m.Interval == IntervalString {
			return newTextSchema(envelope.TypeString, envelope.NameInterval), true
		}
		return newTextSchema(envelope.TypeInt64, envelope.NameMicroDuration), true
	case "point":
		return newPointSchema(), true
	case "line":
		return withOptional(withDoc(newTextSchema(envelope.TypeStruct, envelope.NameLine), "Geometry (LINE)")), true
	case "circle":
		return withOptional(withDoc(newTextSchema(envelope.TypeStruct, envelope.NameCircle), "Geometry (CIRCLE)")), true
	case "box", "lseg", "path", "polygon":
		return newGeometrySchema(), true
	default:
		return m.newExtensionSchema(origin.BaseName())
	}
}

func (m Modes) newExtensionSchema(name string) (*envelope.Schema, bool) {
	switch name {
	case "citext", "isbn":
		return newTextSchema(envelope.TypeString, ""), true
	case "ltree":
		return newTextSchema(envelope.TypeString, envelope.NameLtree), true
	case "hstore":
		if m.HStore == HStoreMap {
			return newTextSchema(envelope.TypeMap, ""), true
		}
		return newTextSchema(envelope.TypeString, envelope.NameJSON), true
	case "vector":
		return newTextSchema(envelope.TypeArray, envelope.NameDoubleVector), true
	case "halfvec":
		return newTextSchema(envelope.TypeArray, envelope.NameFloatVector), true
	case "sparsevec":
		return withDoc(newTextSchema(envelope.TypeStruct, envelope.NameSparseVector), "Sparse double vector"), true
	case "geometry":
		return newGeometrySchema(), true
	case "geography":
		return withDoc(newTextSchema(envelope.TypeStruct, envelope.NameGeography), "Geography"), true
	default:
		return newTextSchema(envelope.TypeString, ""), false
	}
}

// newTextSchema returns the schema of a type that is held as PostgreSQL's text.
func newTextSchema(t envelope.Type, logicalName string) *envelope.Schema {
	s := envelope.NewSchema(t, logicalName)
	s.Kind = envelope.Text
	return s
}

func withDoc(s *envelope.Schema, doc string) *envelope.Schema {
	s.Doc = doc
	return s
}

func withOptional(s *envelope.Schema) *envelope.Schema {
	s.Optional = true
	return s
}

func newPointSchema() *envelope.Schema {
	return withDoc(newTextSchema(envelope.TypeStruct, envelope.NamePoint), "Geometry (POINT)")
}

func newGeometrySchema() *envelope.Schema {
	s := withOptional(withDoc(newTextSchema(envelope.TypeStruct, envelope.NameGeometry), "Geometry"))
	s.Version = 2
	return s
}

func (m Modes) applyBinaryMode(s *envelope.Schema) *envelope.Schema {
	s.Type = envelope.TypeBytes
	if m.Binary != "" && m.Binary != envelope.BinaryBytes {
		s.Type = envelope.TypeString
		s.Encoding = m.Binary
	}
	return s
}

func newBitsSchema(length int) *envelope.Schema {
	switch length {
	case 1:
		return newTextSchema(envelope.TypeBoolean, "")
	case envelope.Unsized:
		length = math.MaxInt32
	}
	return newTextSchema(envelope.TypeBytes, envelope.NameBits).WithParameter(envelope.ParameterLength, length)
}

func (m Modes) newDecimalSchema(origin envelope.Origin) *envelope.Schema {
	switch {
	case m.Decimal == DecimalDouble:
		return &envelope.Schema{Kind: envelope.Decimal, Type: envelope.TypeFloat64}
	case m.Decimal == DecimalString:
		return &envelope.Schema{Kind: envelope.Decimal, Type: envelope.TypeString}
	case origin.Type == "money":
		digits := 2
		if m.MoneyDigits != nil {
			digits = *m.MoneyDigits
		}
		return envelope.NewSchema(envelope.TypeBytes, envelope.NameConnectDecimal).
			WithParameter(envelope.ParameterScale, digits)
	case origin.Size == envelope.Unsized:
		return withDoc(envelope.NewSchema(envelope.TypeStruct, envelope.NameVariableDecimal),
			"Variable scaled decimal")
	default:
		return envelope.NewSchema(envelope.TypeBytes, envelope.NameConnectDecimal).
			WithParameter(envelope.ParameterScale, origin.Scale).WithParameter(envelope.ParameterPrecision, origin.Size)
	}
}

// NewLogicalSchema returns the required schema of one of [envelope.LogicalTypes].
func NewLogicalSchema(name string) *envelope.Schema {
	return envelope.NewSchema(envelope.LogicalTypes[name].ConnectType, name)
}

// newAdaptiveSchema returns the logical type millis if the type's precision is at most 3, and otherwise micros.
func newAdaptiveSchema(origin envelope.Origin, millis, micros string) *envelope.Schema {
	if countFractionDigits(origin) > 3 {
		return NewLogicalSchema(micros)
	}
	return NewLogicalSchema(millis)
}

// NewOrigin describes a type by its name, as [envelope.Origin.Type] has it, and the modifier that PostgreSQL keeps with
// a column.
func NewOrigin(name string, modifier int32) envelope.Origin {
	const header = 4 // VARHDRSZ, which the modifiers of some types include
	o := envelope.Origin{Type: name, Size: envelope.Unsized}
	if modifier < 0 {
		return o
	}
	switch name {
	case "numeric":
		// The scale is a signed number of 11 bits.
		o.Size = int((modifier - header) >> 16)
		o.Scale = int(((modifier-header)&0x7ff)^1024) - 1024
	case "varchar", "bpchar":
		o.Size = int(modifier - header)
	case "time", "timetz", "timestamp", "timestamptz", "bit", "varbit":
		o.Size = int(modifier)
	case "interval":
		if digits := modifier & 0xffff; digits != 0xffff {
			o.Size = int(digits)
		}
	}
	return o
}
