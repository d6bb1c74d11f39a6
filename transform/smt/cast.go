package smt

import (
	"bytes"
	"math"
	"strconv"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/connect"
	"github.com/walclock/walclock/envelope/converter"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/transform"
)

// Cast converts fields, or a whole key or value, to a primitive type of Kafka Connect. It converts Connect's
// representation of the value, and rejects a value that the new type cannot hold.
type Cast struct {
	RecordPart
	// Fields is empty if the whole key or value is cast.
	Fields *transform.FieldRule
	Types  []envelope.Type
}

// Plan implements [transform.Step].
func (c *Cast) Plan(run *transform.Run, in *envelope.RecordSchema) (transform.Plan, error) {
	return c.plan(run, in, []*transform.FieldRule{c.Fields}, func(s *envelope.Schema) (edit, error) {
		if c.Fields.IsEmpty() {
			return planCast(run, s, c.Types[0])
		}
		names, entryIndexes, err := c.Fields.MatchNames(in, s)
		if err != nil {
			return edit{}, err
		}
		return editFields(s, names, func(i int, field *envelope.Schema) (edit, error) {
			return planCast(run, field, c.Types[entryIndexes[i]])
		})
	})
}

func planCast(run *transform.Run, s *envelope.Schema, t envelope.Type) (edit, error) {
	out := changeType(s, t, "")
	cast, err := newCastFunc(run, s, out)
	if err != nil {
		return edit{}, err
	}
	apply := func(_ *envelope.Record, v envelope.Value) (envelope.Value, error) {
		if result, ok := cast(v); ok {
			return result, nil
		}
		return v, errs.TransformValueInvalid.Errorf("Cast got a value that is not a valid %s", t).
			WithRemedy("cast to a type that holds every value")
	}
	if s.Default.HasData() {
		if defaultValue, ok := cast(s.Default); ok {
			out.Default = new(envelope.Arena).Clone(defaultValue)
		}
	}
	return edit{schema: out, apply: apply}, nil
}

type castFunc func(envelope.Value) (result envelope.Value, ok bool)

func newCastFunc(run *transform.Run, from, to *envelope.Schema) (castFunc, error) {
	if from.Kind == envelope.Decimal && from.Type != envelope.TypeFloat64 {
		return func(v envelope.Value) (envelope.Value, bool) { return castDecimal(v, to) }, nil
	}
	codec, err := connect.NewCodec(from)
	if err != nil {
		return nil, err
	}
	connectKind := codec.Schema.Kind
	if connectKind >= envelope.Array || connectKind == envelope.Bytes && to.Kind != envelope.Text {
		return nil, errs.TransformFieldType.Errorf("Cast cannot convert to %s from Connect type %s", to.Type,
			from.Type).
			WithRemedy("remove the field from spec")
	}
	if to.Kind == envelope.Text {
		write, err := converter.NewHeaderFormatter(from)
		var text []byte
		return func(v envelope.Value) (envelope.Value, bool) {
			w, _ := codec.ToConnect(v, &run.Arena)
			text = write(text[:0], v, &run.Arena)
			return envelope.BytesValue(run.Arena.Copy(text)), w.HasData()
		}, err
	}
	return func(v envelope.Value) (envelope.Value, bool) {
		w, _ := codec.ToConnect(v, &run.Arena)
		switch {
		case !w.HasData():
			return w, false
		case connectKind == envelope.Text:
			return castText(w.Bytes(), to)
		case connectKind == envelope.Float:
			return castFloat(w.Float(), to)
		default:
			return castInt(w.Int(), to)
		}
	}, nil
}

func castInt(n int64, to *envelope.Schema) (envelope.Value, bool) {
	switch to.Type {
	case envelope.TypeBoolean:
		return envelope.BoolValue(n != 0), true
	case envelope.TypeFloat32:
		return envelope.FloatValue(float64(float32(n))), true
	case envelope.TypeFloat64:
		return envelope.FloatValue(float64(n)), true
	case envelope.TypeInt8:
		return envelope.IntValue(n), n == int64(int8(n))
	case envelope.TypeInt16:
		return envelope.IntValue(n), n == int64(int16(n))
	case envelope.TypeInt32:
		return envelope.IntValue(n), n == int64(int32(n))
	default:
		return envelope.IntValue(n), true
	}
}

// castFloat truncates the fraction if the target is an integer or a boolean.
func castFloat(f float64, to *envelope.Schema) (envelope.Value, bool) {
	switch to.Type {
	case envelope.TypeFloat64:
		return envelope.FloatValue(f), true
	case envelope.TypeFloat32:
		narrow := float64(float32(f))
		return envelope.FloatValue(narrow), math.IsInf(narrow, 0) == math.IsInf(f, 0)
	}
	if !(f >= math.MinInt64 && f < math.MaxInt64) {
		return envelope.Null(), false
	}
	return castInt(int64(f), to)
}

func castDecimal(v envelope.Value, to *envelope.Schema) (envelope.Value, bool) {
	switch to.Kind {
	case envelope.Text:
		return v, true
	case envelope.Float:
		return castText(v.Bytes(), to)
	}
	integerPart, _, _ := bytes.Cut(v.Bytes(), []byte("."))
	n, err := strconv.ParseInt(string(integerPart), 10, 64)
	result, ok := castInt(n, to)
	return result, ok && err == nil
}

func castText(text []byte, to *envelope.Schema) (envelope.Value, bool) {
	trimmed := bytes.TrimSpace(text)
	switch to.Kind {
	case envelope.Text:
		return envelope.BytesValue(text), true
	case envelope.Bool:
		isTrue := bytes.EqualFold(trimmed, []byte("true"))
		return envelope.BoolValue(isTrue), isTrue || bytes.EqualFold(trimmed, []byte("false"))
	case envelope.Float:
		size := 64
		if to.Type == envelope.TypeFloat32 {
			size = 32
		}
		f, err := strconv.ParseFloat(string(trimmed), size)
		return envelope.FloatValue(f), err == nil
	default:
		n, err := strconv.ParseInt(string(trimmed), 10, 64)
		result, ok := castInt(n, to)
		return result, ok && err == nil
	}
}
