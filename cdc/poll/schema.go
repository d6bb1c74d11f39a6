package poll

import (
	"strconv"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/pgtext"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/tz"
)

const (
	// unsizedScale is the scale that Confluent's connector gives a numeric that declares none.
	unsizedScale = 127
	// int64Digits is the maximum number of digits that always fit an int64.
	int64Digits = 18
)

// valueConverter converts a non-NULL value to its field's kind. It may allocate from a.
type valueConverter func(v envelope.Value, a *envelope.Arena) (envelope.Value, error)

// typeMapper maps column types to field schemas and value converters.
type typeMapper struct {
	zone        *tz.Zone
	ambiguous   AmbiguityPolicy
	granularity Granularity
	numeric     NumericMapping
	isPostgres  bool
}

func newTypeMapper(cfg *Config) *typeMapper {
	return &typeMapper{
		zone: cfg.Zone, ambiguous: cfg.Ambiguous, granularity: cfg.Granularity, numeric: cfg.Numeric,
		isPostgres: cfg.GetPostgresConfig != nil,
	}
}

func (c column) isTimestamp() bool {
	return c.origin.Type == "timestamp" || c.origin.Type == "timestamptz"
}

var plainTypes = map[string]envelope.Type{
	"bool": envelope.TypeBoolean, "int2": envelope.TypeInt16, "int4": envelope.TypeInt32, "int8": envelope.TypeInt64,
	"oid":    envelope.TypeInt64,
	"float4": envelope.TypeFloat32,
	"float8": envelope.TypeFloat64,
	"bytea":  envelope.TypeBytes,
}

// newBaseSchema returns the schema of a column's values as a session reads them.
func newBaseSchema(c column) *envelope.Schema {
	s := envelope.NewSchema(envelope.TypeString, "")
	switch name := c.origin.Type; {
	case c.integerType != "":
		s = envelope.NewSchema(c.integerType, "")
	case plainTypes[name] != "":
		s = envelope.NewSchema(plainTypes[name], "")
	case name == "numeric":
		s = newDecimalSchema(c.origin)
	case name == "money":
		s = &envelope.Schema{Kind: envelope.Decimal, Type: envelope.TypeFloat64}
	case name == "bit" && c.origin.Size == 1:
		s.Type = envelope.TypeBoolean
	case name == "date":
		s = envelope.NewSchema(envelope.TypeInt32, envelope.NameConnectDate)
	case name == "time":
		s = envelope.NewSchema(envelope.TypeInt32, envelope.NameConnectTime)
	case c.isTimestamp():
		s = envelope.NewSchema(envelope.TypeInt64, envelope.NameConnectTimestamp)
		if name == "timestamptz" {
			s.Kind = envelope.Instant
		}
	}
	s.Origin = c.origin
	s.Optional = c.isNullable
	return s
}

func newDecimalSchema(origin envelope.Origin) *envelope.Schema {
	precision := origin.Size
	scale := origin.Scale
	if precision == envelope.Unsized {
		precision = 0
		scale = unsizedScale
	}
	s := envelope.NewSchema(envelope.TypeBytes, envelope.NameConnectDecimal)
	s.Parameters = []envelope.Parameter{
		{Name: envelope.ParameterScale, Value: strconv.Itoa(scale)},
		{Name: envelope.ParameterPrecision, Value: strconv.Itoa(precision)},
	}
	return s
}

// mapColumn returns a column's field schema and its converter, which is nil if values need no conversion.
func (m *typeMapper) mapColumn(c column) (*envelope.Schema, valueConverter) {
	switch {
	case c.isTimestamp():
		return m.mapTimestamp(c)
	case c.origin.Type == "numeric" && m.isPostgres:
		return m.mapNumeric(c)
	default:
		return newBaseSchema(c), nil
	}
}

func (m *typeMapper) mapNumeric(c column) (*envelope.Schema, valueConverter) {
	s := newBaseSchema(c)
	hasPrecision := c.origin.Size != envelope.Unsized
	digits := c.origin.Size - min(c.origin.Scale, 0)
	fitsInt64 := hasPrecision && digits <= int64Digits
	isInteger := hasPrecision && c.origin.Scale <= 0
	isBestFit := m.numeric == NumericBestFit || m.numeric == NumericEagerDouble
	switch {
	case isInteger && fitsInt64 && (isBestFit || m.numeric == NumericPrecisionOnly && c.origin.Scale == 0):
		c.integerType = chooseIntegerType(digits)
		return newBaseSchema(c), decimalToInteger
	case !isInteger && (isBestFit && fitsInt64 || m.numeric == NumericEagerDouble):
		return &envelope.Schema{
			Kind: envelope.Decimal, Type: envelope.TypeFloat64, Origin: s.Origin, Optional: s.Optional,
		}, nil
	default:
		return s, nil
	}
}

func chooseIntegerType(digits int) envelope.Type {
	switch {
	case digits > 9:
		return envelope.TypeInt64
	case digits > 4:
		return envelope.TypeInt32
	case digits > 2:
		return envelope.TypeInt16
	default:
		return envelope.TypeInt8
	}
}

var parseInteger = pgtext.NewParser(envelope.NewSchema(envelope.TypeInt64, ""))

func decimalToInteger(v envelope.Value, a *envelope.Arena) (envelope.Value, error) {
	n, err := parseInteger(v.Bytes(), a)
	if err != nil {
		return n, errs.PollNumericNotInteger.Errorf("a value is NaN, expected an integer").
			WithRemedy("correct the value, or set numeric.mapping=none")
	}
	return n, nil
}
