package envelope

import (
	"slices"
	"strconv"
)

// The names of Kafka Connect's and Debezium's logical types.
const (
	NameConnectDecimal   = "org.apache.kafka.connect.data.Decimal"
	NameConnectDate      = "org.apache.kafka.connect.data.Date"
	NameConnectTime      = "org.apache.kafka.connect.data.Time"
	NameConnectTimestamp = "org.apache.kafka.connect.data.Timestamp"

	NameDate           = "io.debezium.time.Date"
	NameTime           = "io.debezium.time.Time"
	NameMicroTime      = "io.debezium.time.MicroTime"
	NameNanoTime       = "io.debezium.time.NanoTime"
	NameTimestamp      = "io.debezium.time.Timestamp"
	NameMicroTimestamp = "io.debezium.time.MicroTimestamp"
	NameNanoTimestamp  = "io.debezium.time.NanoTimestamp"
	NameISODate        = "io.debezium.time.IsoDate"
	NameISOTime        = "io.debezium.time.IsoTime"
	NameISOTimestamp   = "io.debezium.time.IsoTimestamp"
	NameZonedTime      = "io.debezium.time.ZonedTime"
	NameZonedTimestamp = "io.debezium.time.ZonedTimestamp"
	NameMicroDuration  = "io.debezium.time.MicroDuration"
	NameInterval       = "io.debezium.time.Interval"

	NameStructuredDate           = "io.debezium.time.StructuredDate"
	NameStructuredTime           = "io.debezium.time.StructuredTime"
	NameStructuredTimestamp      = "io.debezium.time.StructuredTimestamp"
	NameStructuredZonedTime      = "io.debezium.time.StructuredZonedTime"
	NameStructuredZonedTimestamp = "io.debezium.time.StructuredZonedTimestamp"
	NameStructuredDuration       = "io.debezium.time.StructuredDuration"

	NameVariableDecimal = "io.debezium.data.VariableScaleDecimal"
	NameBits            = "io.debezium.data.Bits"
	NameEnum            = "io.debezium.data.Enum"
	NameJSON            = "io.debezium.data.Json"
	NameLtree           = "io.debezium.data.Ltree"
	NameTSVector        = "io.debezium.data.Tsvector"
	NameUUID            = "io.debezium.data.Uuid"
	NameXML             = "io.debezium.data.Xml"
	NameDoubleVector    = "io.debezium.data.DoubleVector"
	NameFloatVector     = "io.debezium.data.FloatVector"
	NameSparseVector    = "io.debezium.data.SparseDoubleVector"
	NamePoint           = "io.debezium.data.geometry.Point"
	NameLine            = "io.debezium.data.geometry.Line"
	NameCircle          = "io.debezium.data.geometry.Circle"
	NameGeometry        = "io.debezium.data.geometry.Geometry"
	NameGeography       = "io.debezium.data.geometry.Geography"
)

// The parameters of logical types.
const (
	ParameterScale     = "scale"
	ParameterPrecision = "connect.decimal.precision"
	ParameterLength    = "length"
	ParameterAllowed   = "allowed"
)

// LogicalType defines a logical name, which applies only to a schema of ConnectType.
type LogicalType struct {
	ConnectType    Type
	Kind           Kind
	UnitsPerSecond int64 // of a count of time
}

// LogicalTypes holds the logical types that have a kind other than that of their Connect type, by name.
var LogicalTypes = map[string]LogicalType{
	NameConnectDecimal:   {TypeBytes, Decimal, 0},
	NameVariableDecimal:  {TypeStruct, Decimal, 0},
	NameConnectDate:      {TypeInt32, Date, 0},
	NameDate:             {TypeInt32, Date, 0},
	NameISODate:          {TypeString, Date, 0},
	NameConnectTime:      {TypeInt32, Time, 1e3},
	NameTime:             {TypeInt32, Time, 1e3},
	NameMicroTime:        {TypeInt64, Time, 1e6},
	NameNanoTime:         {TypeInt64, Time, 1e9},
	NameISOTime:          {TypeString, Time, 0},
	NameConnectTimestamp: {TypeInt64, Timestamp, 1e3},
	NameTimestamp:        {TypeInt64, Timestamp, 1e3},
	NameMicroTimestamp:   {TypeInt64, Timestamp, 1e6},
	NameNanoTimestamp:    {TypeInt64, Timestamp, 1e9},
	NameISOTimestamp:     {TypeString, Timestamp, 0},
	NameZonedTime:        {TypeString, ZonedTime, 0},
	NameZonedTimestamp:   {TypeString, Instant, 0},

	NameStructuredDate:           {TypeStruct, Date, 0},
	NameStructuredTime:           {TypeStruct, Time, 0},
	NameStructuredTimestamp:      {TypeStruct, Timestamp, 0},
	NameStructuredZonedTime:      {TypeStruct, ZonedTime, 0},
	NameStructuredZonedTimestamp: {TypeStruct, Instant, 0},
	NameStructuredDuration:       {TypeStruct, Text, 0},
}

// NewSchema returns a required schema of a Connect type. A logical name gives it version 1, and that type's kind.
func NewSchema(t Type, logicalName string) *Schema {
	s := &Schema{Kind: t.Kind(), Type: t, Name: logicalName}
	if logicalName != "" {
		s.Version = 1
	}
	if logical := LogicalTypes[logicalName]; logical.ConnectType == t {
		s.Kind = logical.Kind
	}
	return s
}

// Parameter returns the value of one of a schema's parameters, or "".
func (s *Schema) Parameter(name string) string {
	if i := slices.IndexFunc(s.Parameters, func(p Parameter) bool { return p.Name == name }); i >= 0 {
		return s.Parameters[i].Value
	}
	return ""
}

// WithParameter appends an integer parameter to s, and returns s.
func (s *Schema) WithParameter(name string, value int) *Schema {
	s.Parameters = append(s.Parameters, Parameter{name, strconv.Itoa(value)})
	return s
}

// NewRequiredField returns a required field of type t.
func NewRequiredField(name string, t Type) Field { return Field{Name: name, Schema: NewSchema(t, "")} }

// NewOptionalField returns an optional field of type t.
func NewOptionalField(name string, t Type) Field {
	f := NewRequiredField(name, t)
	f.Schema.Optional = true
	return f
}
