package relational

import (
	"strconv"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/sink/driver"
)

func isExactNumeric(t *driver.ColumnType) bool {
	return t.Class == driver.ClassInteger || t.Class == driver.ClassDecimal
}

func isNumeric(t *driver.ColumnType) bool { return isExactNumeric(t) || t.Class == driver.ClassFloat }

func hasDate(t *driver.ColumnType) bool {
	return t.Class == driver.ClassDate || t.Class == driver.ClassTimestamp || t.Class == driver.ClassInstant
}

// canHoldType reports whether t can hold every value of other.
func canHoldType(t, other *driver.ColumnType) bool {
	isWithinLimit := func(limit, required int) bool { return limit == 0 || required != 0 && required <= limit }
	switch {
	case t.Class == driver.ClassDecimal && isExactNumeric(other):
		return t.IntegerDigits >= other.IntegerDigits && t.Scale >= other.Scale
	case t.Class != other.Class:
		return false
	case t.Class == driver.ClassArray:
		return canHoldType(t.Elem, other.Elem)
	case t.Class == driver.ClassOther || t.Class == driver.ClassJSON:
		return t.SQL == other.SQL
	}
	return t.Min <= other.Min && t.Max >= other.Max && t.Scale >= other.Scale && t.Bits >= other.Bits &&
		isWithinLimit(t.MaxChars, other.MaxChars) && isWithinLimit(t.MaxBytes, other.MaxBytes) &&
		(!t.IsPadded || other.IsPadded)
}

// NewIntegerType returns an integer type of that many bits. The maximum of an unsigned 64-bit type is that of int64.
func NewIntegerType(sql string, bits int, unsigned bool) *driver.ColumnType {
	t := &driver.ColumnType{
		SQL: sql, Class: driver.ClassInteger, Min: -1 << (bits - 1), Max: 1<<(bits-1) - 1, IsFinite: true,
	}
	if unsigned {
		t.Min = 0
		if bits < 64 {
			t.Max = 1<<bits - 1
		}
	}
	t.IntegerDigits = len(strconv.FormatInt(t.Max, 10))
	return t
}

// SourceType returns the PostgreSQL type of a scalar's values: the source column's, or else the nearest to its
// Connect type. A converted time has no time zone, because it is stored as local time.
func SourceType(s *envelope.Schema) envelope.Origin {
	origin := s.Origin
	if origin.Type == "" {
		origin = mapConnectType(s)
	}
	if s.Zone != "" {
		switch s.Kind {
		case envelope.Instant:
			origin.Type = "timestamp"
		case envelope.ZonedTime:
			origin.Type = "time"
		}
	}
	return origin
}

var typeOfKind = map[envelope.Kind]string{
	envelope.Bool:      "bool",
	envelope.Int:       "int8",
	envelope.Float:     "float8",
	envelope.Decimal:   "numeric",
	envelope.Bytes:     "bytea",
	envelope.Date:      "date",
	envelope.Time:      "time",
	envelope.ZonedTime: "timetz",
	envelope.Timestamp: "timestamp",
	envelope.Instant:   "timestamptz",
	envelope.Array:     "jsonb",
	envelope.Map:       "jsonb",
	envelope.Struct:    "jsonb",
}

func mapConnectType(s *envelope.Schema) envelope.Origin {
	origin := envelope.Origin{Type: typeOfKind[s.Kind], Size: envelope.Unsized}
	switch {
	case s.Kind == envelope.Int && (s.Type == envelope.TypeInt8 || s.Type == envelope.TypeInt16):
		origin.Type = "int2"
	case s.Kind == envelope.Int && s.Type == envelope.TypeInt32:
		origin.Type = "int4"
	case s.Kind == envelope.Float && s.Type == envelope.TypeFloat32:
		origin.Type = "float4"
	case s.Kind == envelope.Decimal:
		precision, _ := strconv.Atoi(s.Parameter(envelope.ParameterPrecision))
		scale, _ := strconv.Atoi(s.Parameter(envelope.ParameterScale))
		if 0 <= scale && scale <= precision && 0 < precision && precision <= 1000 {
			origin.Size = precision
			origin.Scale = scale
		}
	case s.Kind == envelope.Text && s.Name == envelope.NameUUID:
		origin.Type = "uuid"
	case s.Kind == envelope.Text && s.Name == envelope.NameJSON:
		origin.Type = "json"
	case origin.Type == "":
		origin.Type = "text"
	}
	return origin
}
