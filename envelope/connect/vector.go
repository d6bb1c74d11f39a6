package connect

import (
	"bytes"
	"math"
	"strconv"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/pgtext"
)

// newVectorMapping returns the mapping for pgvector's types.
func newVectorMapping(s, connectSchema *envelope.Schema) scalarMapping {
	switch {
	case s.Type == envelope.TypeStruct && s.Name == envelope.NameSparseVector:
		vector := &envelope.Schema{
			Kind: envelope.Map,
			Type: envelope.TypeMap,
			Keys: envelope.NewSchema(envelope.TypeInt16, ""),
			Elem: envelope.NewSchema(envelope.TypeFloat64, ""),
		}
		connectSchema.Fields = []envelope.Field{
			envelope.NewRequiredField("dimensions", envelope.TypeInt16), {Name: "vector", Schema: vector},
		}
		return newRoundTripMapping(encodeSparseVector, decodeSparseVector)
	case s.Type == envelope.TypeArray && s.Name == envelope.NameDoubleVector:
		connectSchema.Elem = envelope.NewSchema(envelope.TypeFloat64, "")
		return newDenseVectorMapping(64)
	case s.Type == envelope.TypeArray && s.Name == envelope.NameFloatVector:
		connectSchema.Elem = envelope.NewSchema(envelope.TypeFloat32, "")
		return newDenseVectorMapping(32)
	default:
		return scalarMapping{}
	}
}

// parseFloats reads numbers that are separated by commas, whatever brackets are around them, or returns nil.
func parseFloats(text []byte, size int, a *envelope.Arena) []envelope.Value {
	items := a.Values(bytes.Count(text, []byte(",")) + 1)
	for i := range items {
		var number []byte
		number, text, _ = bytes.Cut(text, []byte(","))
		f, ok := pgtext.ParseFloat(bytes.Trim(number, "()[]{}<>"), size)
		if !ok {
			return nil
		}
		items[i] = envelope.FloatValue(f)
	}
	return items
}

const maxFloatLength = 25

func formatFloats(open byte, items []envelope.Value, size int, end byte, a *envelope.Arena) envelope.Value {
	out := append(a.Bytes(len(items)*maxFloatLength + 2)[:0], open)
	for i, item := range items {
		out = pgtext.AppendFloat(pgtext.AppendSeparator(out, i, ','), item.Float(), size)
	}
	return envelope.BytesValue(append(out, end))
}

// newDenseVectorMapping prints numbers as float4, which is what pgvector stores.
func newDenseVectorMapping(size int) scalarMapping {
	toConnect := func(v envelope.Value, a *envelope.Arena) envelope.Value {
		if items := parseFloats(v.Bytes(), size, a); items != nil {
			return envelope.ItemsValue(items)
		}
		return envelope.Null()
	}
	return newRoundTripMapping(toConnect, func(connectValue envelope.Value, a *envelope.Arena) (envelope.Value, bool) {
		return formatFloats('[', connectValue.Items(), 32, ']', a), true
	})
}

// encodeSparseVector reads text such as {1:1.5,3:2}/5.
func encodeSparseVector(v envelope.Value, a *envelope.Arena) envelope.Value {
	pairs, size, _ := bytes.Cut(v.Bytes(), []byte("/"))
	dimensions, length := pgtext.ScanInt(size)
	if length == 0 || dimensions < 0 || dimensions > math.MaxInt16 {
		return envelope.Null()
	}
	vector := a.Values(2 * bytes.Count(pairs, []byte(":")))
	pairs = bytes.Trim(pairs, "{}")
	for i := 0; i < len(vector); i += 2 {
		var pair []byte
		pair, pairs, _ = bytes.Cut(pairs, []byte(","))
		key, number, _ := bytes.Cut(pair, []byte(":"))
		index, _ := pgtext.ScanInt(key)
		f, _ := pgtext.ParseFloat(number, 64)
		vector[i] = envelope.IntValue(int64(int16(index)))
		vector[i+1] = envelope.FloatValue(f)
	}
	items := a.Values(2)
	items[0] = envelope.IntValue(dimensions)
	items[1] = envelope.ItemsValue(vector)
	return envelope.ItemsValue(items)
}

func decodeSparseVector(connectValue envelope.Value, a *envelope.Arena) (envelope.Value, bool) {
	vector := connectValue.Items()[1].Items()
	out := append(a.Bytes((len(vector) + 1) * maxFloatLength)[:0], '{')
	for i := 0; i < len(vector); i += 2 {
		out = strconv.AppendInt(pgtext.AppendSeparator(out, i, ','), vector[i].Int(), 10)
		out = pgtext.AppendFloat(append(out, ':'), vector[i+1].Float(), 32)
	}
	return envelope.BytesValue(strconv.AppendInt(append(out, "}/"...), connectValue.Items()[0].Int(), 10)), true
}
