package smt

import (
	"bytes"
	"math"
	"time"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/tz"
	"github.com/walclock/walclock/transform"
	"github.com/walclock/walclock/transform/datepattern"
)

// TimestampTarget is the output representation of a [TimestampConverter].
type TimestampTarget string

// The targets.
const (
	ToString    TimestampTarget = "string"
	ToUnix      TimestampTarget = "unix"
	ToDate      TimestampTarget = "Date"
	ToTime      TimestampTarget = "Time"
	ToTimestamp TimestampTarget = "Timestamp"
)

// TimestampConverter changes the representation of a timestamp, and not its zone: a converted column stays in its local
// time, and any other is in UTC.
type TimestampConverter struct {
	RecordPart
	// Field is empty if the whole key or value is converted.
	Field  *transform.FieldRule
	Target TimestampTarget
	// Format parses and formats text. It may be nil.
	Format *datepattern.Pattern
	// Unit is the unit of integer timestamps.
	Unit time.Duration
}

// Plan implements [transform.Step].
func (c *TimestampConverter) Plan(run *transform.Run, in *envelope.RecordSchema) (transform.Plan, error) {
	return c.plan(run, in, []*transform.FieldRule{c.Field}, func(s *envelope.Schema) (edit, error) {
		if c.Field.IsEmpty() {
			return c.planValue(run, s)
		}
		names, _, err := c.Field.MatchNames(in, s)
		if err != nil {
			return edit{}, err
		}
		return editFields(s, names, func(_ int, field *envelope.Schema) (edit, error) {
			return c.planValue(run, field)
		})
	})
}

func (c *TimestampConverter) planValue(run *transform.Run, s *envelope.Schema) (edit, error) {
	read, err := c.newReadFunc(s)
	if err != nil {
		return edit{}, err
	}
	out, write := c.newWriteFunc(run, s)
	return edit{schema: out, apply: func(_ *envelope.Record, v envelope.Value) (envelope.Value, error) {
		v, err := read(v)
		if err != nil {
			return v, err
		}
		return write(v)
	}}, nil
}

// newReadFunc returns the function that converts a value to infinity, or to an instant with its local time's offset.
func (c *TimestampConverter) newReadFunc(s *envelope.Schema) (transform.ValueFunc, error) {
	switch {
	case s.Kind == envelope.Date:
		return func(v envelope.Value) (envelope.Value, error) {
			if !v.IsInfinite() {
				v = envelope.TimeValue(v.Int()*tz.SecondsPerDay, 0, 0)
			}
			return v, nil
		}, nil
	case s.Kind >= envelope.Time && s.Kind <= envelope.Instant:
		return func(v envelope.Value) (envelope.Value, error) {
			if s.Zone == "" && !v.IsInfinite() {
				v = envelope.TimeValue(v.Int(), v.Nanos(), 0)
			}
			return v, nil
		}, nil
	case s.Kind == envelope.Int:
		return func(v envelope.Value) (envelope.Value, error) { return transform.FromEpoch(v.Int(), c.Unit) }, nil
	case s.Kind == envelope.Text && c.Format != nil:
		return c.parse, nil
	case s.Kind == envelope.Text:
		return nil, errs.TransformFieldType.Errorf("TimestampConverter got text, and has no format to parse it with").
			WithRemedy("set its format")
	case transform.IsStruct(s) && c.Field.IsEmpty():
		return nil, errs.TransformFieldType.Errorf("TimestampConverter has no field, and the record is a struct").
			WithRemedy("set its field to the one that holds the time")
	default:
		return nil, errs.TransformFieldType.Errorf("TimestampConverter cannot read a time from Connect type %s",
			s.Type).
			WithRemedy("name a field that holds a time, text or an integer")
	}
}

func (c *TimestampConverter) parse(v envelope.Value) (envelope.Value, error) {
	t, err := c.Format.Parse(bytes.TrimSpace(v.Bytes()))
	if err != nil {
		return v, errs.TransformValueInvalid.Errorf("the text does not match TimestampConverter's format: %v", err).
			WithRemedy("correct the format")
	}
	return envelope.TimeValue(t.Unix(), int32(t.Nanosecond()), 0), nil
}

// newWriteFunc returns the target's schema, and the function that converts the read function's result to it.
func (c *TimestampConverter) newWriteFunc(
	run *transform.Run, from *envelope.Schema,
) (*envelope.Schema, transform.ValueFunc) {
	const milli = int32(time.Millisecond)
	switch c.Target {
	case ToString:
		return changeType(from, envelope.TypeString, ""), c.newFormatFunc(run, from)
	case ToUnix:
		return changeType(from, envelope.TypeInt64, ""), requireFinite(func(v envelope.Value) (envelope.Value, error) {
			if from.Kind == envelope.Timestamp { // its epoch value encodes local time
				v = envelope.TimeValue(v.LocalSeconds(), v.Nanos(), 0)
			}
			return toEpoch(v, c.Unit)
		})
	case ToTime:
		return changeType(from, envelope.TypeInt32, envelope.NameConnectTime), requireFinite(func(
			v envelope.Value,
		) (envelope.Value, error) {
			return envelope.TimeValue(v.LocalSeconds()-tz.FloorDiv(v.LocalSeconds(), tz.SecondsPerDay)*tz.SecondsPerDay,
				v.Nanos()/milli*milli, 0), nil
		})
	case ToDate:
		return changeType(from, envelope.TypeInt32, envelope.NameConnectDate), func(
			v envelope.Value,
		) (envelope.Value, error) {
			if !v.IsInfinite() {
				v = envelope.IntValue(tz.FloorDiv(v.LocalSeconds(), tz.SecondsPerDay))
			}
			return v, nil
		}
	default:
		out := changeType(from, envelope.TypeInt64, envelope.NameConnectTimestamp)
		out.Zone = from.Zone
		return out, func(v envelope.Value) (envelope.Value, error) {
			return envelope.TimeValue(v.Int(), v.Nanos()/milli*milli, v.Offset()), nil
		}
	}
}

func (c *TimestampConverter) newFormatFunc(run *transform.Run, from *envelope.Schema) transform.ValueFunc {
	var text []byte
	zone, _ := tz.LoadZone(from.Zone) // nil unless all rows have one zone
	return func(v envelope.Value) (envelope.Value, error) {
		location := time.UTC
		switch {
		case v.Int() == envelope.Infinity:
			return envelope.StringValue("infinity"), nil
		case v.Int() == envelope.NegativeInfinity:
			return envelope.StringValue("-infinity"), nil
		case zone != nil && zone.Offset(v.Int()) == v.Offset():
			location = zone.Location()
		case v.Offset() != 0:
			location = time.FixedZone("", int(v.Offset()))
		}
		text = c.Format.Append(text[:0], time.Unix(v.Int(), int64(v.Nanos())).In(location))
		return envelope.BytesValue(run.Arena.Copy(text)), nil
	}
}

// requireFinite rejects infinity, for a target type that cannot represent it.
func requireFinite(write transform.ValueFunc) transform.ValueFunc {
	return func(v envelope.Value) (envelope.Value, error) {
		if v.IsInfinite() {
			return v, errs.TransformValueInvalid.Errorf("the time is infinite, which TimestampConverter's " +
				"target type cannot represent").
				WithRemedy("set target.type to Timestamp, Date or string")
		}
		return write(v)
	}
}

func toEpoch(v envelope.Value, unit time.Duration) (envelope.Value, error) {
	perSecond := int64(time.Second / unit)
	if v.Int() >= math.MaxInt64/perSecond || v.Int() < math.MinInt64/perSecond {
		return v, errs.TransformValueInvalid.Errorf("the time is too far from 1970 to be counted in units of %v", unit).
			WithRemedy("set a coarser unix.precision")
	}
	return envelope.IntValue(v.Int()*perSecond + int64(v.Nanos())/int64(unit)), nil
}
