package relational

import (
	"bytes"
	"strings"
	"time"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/connect"
	"github.com/walclock/walclock/envelope/pgtext"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/sink/driver"
)

// valueCheck returns an error if a column cannot hold a value.
type valueCheck = func(envelope.Value) *errs.FatalError

// configureConversion sets how c's values are converted for its type, and returns the check, if any, that a value must
// pass first. Only the value's own time zone is used: a column without time zone gets the local time of a converted
// value and UTC otherwise, and a column with time zone gets the instant.
func (c *Column) configureConversion() (checkConvertible valueCheck) {
	s := c.Schema
	t := c.Type
	setKind := func(kind envelope.Kind) { c.Schema = withKind(s, kind) }
	isTimestamp := s.Kind == envelope.Timestamp || s.Kind == envelope.Instant
	switch {
	case s.Kind == envelope.Array:
		c.Schema = s.Clone()
		c.Schema.Elem = adaptElement(s.Elem, t.Elem)
	case s.Kind != envelope.Int && s.Kind != envelope.Decimal && t.Class == driver.ClassInteger &&
		(s.Type == envelope.TypeInt32 || s.Type == envelope.TypeInt64),
		s.Kind == envelope.Instant && t.Class == driver.ClassText && s.Type == envelope.TypeString:
		checkConvertible = c.convertToConnect()
	case s.Kind == envelope.Text && hasDate(t):
		setKind(envelope.Timestamp)
		c.convert = func(v envelope.Value) envelope.Value { v, _ = ParseTime(v); return v }
		checkConvertible = func(v envelope.Value) *errs.FatalError {
			if _, ok := ParseTime(v); !ok {
				return errs.SQLTargetValueUnrepresentable.Errorf("the text is not an ISO 8601 date or time")
			}
			return nil
		}
	case isTimestamp && hasDate(t):
		setKind(envelope.Timestamp)
		c.convert = convertToUTC
		if s.Zone != "" && t.Class != driver.ClassInstant {
			c.convert = convertToLocalTime
		}
	case s.Kind == envelope.Date && hasDate(t) && t.Class != driver.ClassDate:
		setKind(envelope.Timestamp)
		c.convert = convertDateToTimestamp
	case s.Kind == envelope.ZonedTime && t.Class == driver.ClassTime && s.Zone != "":
		setKind(envelope.Time)
	case s.Kind == envelope.Bool && isNumeric(t):
		setKind(envelope.Int)
	case s.Kind == envelope.Text && t.Class == driver.ClassBytes:
		setKind(envelope.Bytes)
	}
	c.AppendText = pgtext.NewFormatter(c.Schema)
	if t.Class == driver.ClassJSON && s.Kind != envelope.Text {
		c.AppendText = pgtext.NewJSONFormatter(c.Schema)
	}
	if t.Class == driver.ClassInteger && c.Schema.Kind != envelope.Int {
		c.AppendText = trimZeroFraction(c.AppendText)
	}
	return checkConvertible
}

// trimZeroFraction writes 7.0 as 7, because PostgreSQL's integer types reject a decimal point.
func trimZeroFraction(text appender) appender {
	return func(dst []byte, v envelope.Value) []byte {
		start := len(dst)
		dst = text(dst, v)
		if integerPart, fraction, ok := bytes.Cut(dst[start:], []byte(".")); ok && len(bytes.Trim(fraction, "0")) == 0 {
			return dst[:start+len(integerPart)]
		}
		return dst
	}
}

// convertToConnect converts a time to an epoch count or to ISO 8601, as Confluent's sink does for the columns that it
// creates.
func (c *Column) convertToConnect() valueCheck {
	codec, err := connect.NewCodec(c.Schema)
	if err != nil {
		return nil
	}
	var arena envelope.Arena
	isExact := false
	text := pgtext.NewFormatter(c.Schema)
	c.convert = func(v envelope.Value) (converted envelope.Value) {
		arena.Reset()
		converted, isExact = codec.ToConnect(v, &arena)
		if !isExact && c.Type.Class == driver.ClassText {
			converted = envelope.BytesValue(text(nil, v))
			isExact = true
		}
		return converted
	}
	c.Schema = codec.Schema
	return func(v envelope.Value) *errs.FatalError {
		c.convert(v)
		if !isExact {
			return errs.SQLTargetValueUnrepresentable.
				Errorf("the target's type %s cannot hold the value as an integer", c.Type.SQL)
		}
		return nil
	}
}

func withKind(s *envelope.Schema, kind envelope.Kind) *envelope.Schema {
	s = s.Clone()
	s.Kind = kind
	return s
}

// adaptElement returns the schema with which an array's elements are written. t is nil if the array is stored as text.
func adaptElement(s *envelope.Schema, t *driver.ColumnType) *envelope.Schema {
	isZoneAware := t != nil && t.Class != driver.ClassTimestamp && t.Class != driver.ClassTime
	switch {
	case s.Kind == envelope.Timestamp && t != nil && t.Class == driver.ClassInstant:
		return withKind(s, envelope.Instant)
	case s.Kind == envelope.Instant && s.Zone != "" && !isZoneAware:
		return withKind(s, envelope.Timestamp)
	case s.Kind == envelope.ZonedTime && s.Zone != "" && !isZoneAware:
		return withKind(s, envelope.Time)
	}
	return s
}

func convertToUTC(v envelope.Value) envelope.Value { return envelope.TimeValue(v.Int(), v.Nanos(), 0) }

func convertToLocalTime(v envelope.Value) envelope.Value {
	if v.IsInfinite() {
		return v
	}
	return envelope.TimeValue(v.LocalSeconds(), v.Nanos(), 0)
}

const secondsPerDay = 24 * 60 * 60

func convertDateToTimestamp(v envelope.Value) envelope.Value {
	if v.IsInfinite() {
		return v
	}
	return envelope.TimeValue(v.Int()*secondsPerDay, 0, 0)
}

// MaxEpochSecond is the last second of the year 9999.
const MaxEpochSecond = 253402300799

func clampInfinity(v envelope.Value) envelope.Value {
	if v.IsInfinite() {
		return envelope.TimeValue(MaxEpochSecond, 999_999_000, 0)
	}
	return v
}

var timeLayouts = []string{
	time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04:05Z07", "2006-01-02T15:04:05Z0700", time.DateOnly,
}

// ParseTime parses ISO 8601, with a T or a space before the time. A text without an offset is in UTC.
func ParseTime(v envelope.Value) (envelope.Value, bool) {
	text := strings.Replace(string(v.Bytes()), " ", "T", 1)
	for _, layout := range timeLayouts {
		if t, err := time.Parse(layout, text); err == nil {
			return envelope.TimeValue(t.Unix(), int32(t.Nanosecond()), 0), true
		}
	}
	return envelope.Null(), false
}
