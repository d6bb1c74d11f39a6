package connect

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/pgtext"
)

var (
	pointFields = []envelope.Field{
		envelope.NewRequiredField("x", envelope.TypeFloat64), envelope.NewRequiredField("y", envelope.TypeFloat64),
		envelope.NewOptionalField("wkb", envelope.TypeBytes), envelope.NewOptionalField("srid", envelope.TypeInt32),
	}
	geometryFields = []envelope.Field{
		envelope.NewRequiredField("wkb", envelope.TypeBytes), envelope.NewOptionalField("srid", envelope.TypeInt32),
		{
			Name: "extensions",
			Schema: &envelope.Schema{
				Kind:     envelope.Map,
				Type:     envelope.TypeMap,
				Optional: true,
				Keys:     envelope.NewSchema(envelope.TypeString, ""),
				Elem:     envelope.NewSchema(envelope.TypeString, ""),
			},
		},
	}
)

// newGeometryMapping returns the mapping for PostgreSQL's geometric types and PostGIS's, whose form in Connect is a
// struct.
func newGeometryMapping(s, connectSchema *envelope.Schema) scalarMapping {
	switch typeName := s.Origin.Type; {
	case s.Name == envelope.NamePoint:
		connectSchema.Fields = pointFields
		return newFloatTupleMapping(2, encodePoint, func(
			connectValue envelope.Value, a *envelope.Arena,
		) envelope.Value {
			return formatFloats('(', connectValue.Items()[:2], 64, ')', a)
		})
	case s.Name == envelope.NameLine:
		connectSchema.Fields = []envelope.Field{
			envelope.NewRequiredField("a", envelope.TypeFloat64), envelope.NewRequiredField("b", envelope.TypeFloat64),
			envelope.NewRequiredField("c", envelope.TypeFloat64),
		}
		return newFloatTupleMapping(3,
			func(abc []envelope.Value, _ *envelope.Arena) envelope.Value { return envelope.ItemsValue(abc) },
			func(connectValue envelope.Value, a *envelope.Arena) envelope.Value {
				return formatFloats('{', connectValue.Items(), 64, '}', a)
			})
	case s.Name == envelope.NameCircle:
		center := newPointSchema()
		center.Kind = envelope.Struct
		center.Fields = pointFields
		connectSchema.Fields = []envelope.Field{
			{Name: "center", Schema: center}, envelope.NewRequiredField("radius", envelope.TypeFloat64),
		}
		return newFloatTupleMapping(3, encodeCircle, formatCircle)
	case s.Name == envelope.NameGeometry &&
		(typeName == "box" || typeName == "lseg" || typeName == "path" || typeName == "polygon"):
		connectSchema.Fields = geometryFields
		return newRoundTripMapping(func(v envelope.Value, a *envelope.Arena) envelope.Value {
			return encodeGeometry(typeName, v.Bytes(), a)
		},
			func(connectValue envelope.Value, a *envelope.Arena) (envelope.Value, bool) {
				return decodeGeometry(typeName, connectValue.Items(), a)
			})
	case s.Name == envelope.NameGeometry || s.Name == envelope.NameGeography:
		connectSchema.Fields = geometryFields
		if s.Name == envelope.NameGeography {
			connectSchema.Fields = geometryFields[:2]
		}
		return newRoundTripMapping(func(v envelope.Value, a *envelope.Arena) envelope.Value {
			return encodePostGIS(v, len(connectSchema.Fields), a)
		}, decodePostGIS)
	default:
		return scalarMapping{}
	}
}

// newFloatTupleMapping returns the mapping for a type whose text is a list of count numbers.
func newFloatTupleMapping(
	count int,
	value func([]envelope.Value, *envelope.Arena) envelope.Value,
	text func(envelope.Value, *envelope.Arena) envelope.Value,
) scalarMapping {
	toConnect := func(v envelope.Value, a *envelope.Arena) envelope.Value {
		if numbers := parseFloats(v.Bytes(), 64, a); len(numbers) == count {
			return value(numbers, a)
		}
		return envelope.Null()
	}
	return newRoundTripMapping(toConnect, func(connectValue envelope.Value, a *envelope.Arena) (envelope.Value, bool) {
		return text(connectValue, a), true
	})
}

// The headers of geometries in little-endian well-known binary. A point count follows the last two.
const (
	wkbPoint      = "\x01\x01\x00\x00\x00"
	wkbLineString = "\x01\x02\x00\x00\x00"
	wkbPolygon    = "\x01\x03\x00\x00\x00\x01\x00\x00\x00" // of one ring
)

func encodeWKB(start string, coordinates []envelope.Value, a *envelope.Arena) envelope.Value {
	wkb := append(a.Bytes(len(start) + 4 + 8*len(coordinates))[:0], start...)
	if start != wkbPoint {
		wkb = binary.LittleEndian.AppendUint32(wkb, uint32(len(coordinates)/2))
	}
	for _, coordinate := range coordinates {
		bits := math.Float64bits(coordinate.Float())
		if math.IsNaN(coordinate.Float()) {
			bits = 0x7ff8 << 48 // Java's
		}
		wkb = binary.LittleEndian.AppendUint64(wkb, bits)
	}
	return envelope.BytesValue(wkb)
}

func newItemsValue(a *envelope.Arena, items ...envelope.Value) envelope.Value {
	return envelope.ItemsValue(append(a.UninitializedValues(len(items))[:0], items...))
}

func encodePoint(xy []envelope.Value, a *envelope.Arena) envelope.Value {
	return newItemsValue(a, xy[0], xy[1], encodeWKB(wkbPoint, xy[:2], a), envelope.Null())
}

func encodeCircle(xyr []envelope.Value, a *envelope.Arena) envelope.Value {
	return newItemsValue(a, encodePoint(xyr, a), xyr[2])
}

func formatCircle(connectValue envelope.Value, a *envelope.Arena) envelope.Value {
	center := connectValue.Items()[0]
	radius := connectValue.Items()[1]
	out := appendPoint(append(a.Bytes(4 * maxFloatLength)[:0], '<'), envelope.ItemAt(center, 0).Float(),
		envelope.ItemAt(center, 1).Float())
	return envelope.BytesValue(append(pgtext.AppendFloat(append(out, ','), radius.Float(), 64), '>'))
}

func appendPoint(dst []byte, x, y float64) []byte {
	return append(pgtext.AppendFloat(append(pgtext.AppendFloat(append(dst, '('), x, 64), ','), y, 64), ')')
}

// encodeGeometry makes a polygon of a box or polygon, and a line string of a segment or path.
func encodeGeometry(typeName string, text []byte, a *envelope.Arena) envelope.Value {
	coordinates := parseFloats(text, 64, a)
	if len(coordinates) == 0 || len(coordinates)%2 == 1 || typeName == "box" && len(coordinates) != 4 {
		return envelope.Null()
	}
	start := wkbLineString
	extensions := newItemsValue(a, envelope.StringValue("type"), envelope.StringValue(typeName))
	switch typeName {
	case "box":
		start = wkbPolygon
		coordinates = newItemsValue(a, coordinates[0], coordinates[1], coordinates[0], coordinates[3], coordinates[2],
			coordinates[3], coordinates[2], coordinates[1], coordinates[0], coordinates[1]).Items()
	case "polygon":
		start = wkbPolygon
		coordinates = closeRing(coordinates, a)
	case "path":
		closed := "false"
		if text[0] == '(' {
			closed = "true"
		}
		extensions = newItemsValue(a, envelope.StringValue("type"), envelope.StringValue(typeName),
			envelope.StringValue("closed"), envelope.StringValue(closed))
	}
	return newItemsValue(a, encodeWKB(start, coordinates, a), envelope.Null(), extensions)
}

func closeRing(coordinates []envelope.Value, a *envelope.Arena) []envelope.Value {
	if last := coordinates[len(coordinates)-2:]; len(coordinates) == 2 ||
		coordinates[0].Float() == last[0].Float() && coordinates[1].Float() == last[1].Float() {
		return coordinates
	}
	return append(append(a.Values(len(coordinates) + 2)[:0], coordinates...), coordinates[:2]...)
}

func decodeGeometry(typeName string, items []envelope.Value, a *envelope.Arena) (envelope.Value, bool) {
	const pointSize = 16
	wkb := items[0].Bytes()
	points := wkb[min(len(wkb), len(wkbLineString)+4):]
	prefix := "["
	suffix := "]"
	step := pointSize
	switch {
	case typeName == "box" || typeName == "polygon":
		points = wkb[min(len(wkb), len(wkbPolygon)+4):]
		prefix = "("
		suffix = ")"
		points = points[:max(0, len(points)-pointSize)]
		if typeName == "box" {
			prefix = ""
			suffix = ""
			step = 2 * pointSize // opposite corners
		}
	case bytes.Equal(envelope.ItemAt(items[2], 3).Bytes(), []byte("true")):
		prefix = "("
		suffix = ")"
	}
	out := append(a.Bytes(len(points)*4 + 2)[:0], prefix...)
	for i := 0; i+pointSize <= len(points); i += step {
		x := binary.LittleEndian.Uint64(points[i:])
		y := binary.LittleEndian.Uint64(points[i+8:])
		out = appendPoint(pgtext.AppendSeparator(out, i, ','), math.Float64frombits(x), math.Float64frombits(y))
	}
	return envelope.BytesValue(append(out, suffix...)), len(points) > 0
}

// encodePostGIS reads PostGIS's extended well-known binary, in hexadecimal.
func encodePostGIS(v envelope.Value, fields int, a *envelope.Arena) envelope.Value {
	wkb, err := hex.AppendDecode(a.Bytes(len(v.Bytes()) / 2)[:0], v.Bytes())
	if err != nil || len(wkb) < 9 {
		return envelope.Null()
	}
	var order binary.ByteOrder = binary.BigEndian
	if wkb[0] == 1 {
		order = binary.LittleEndian
	}
	items := a.Values(fields)
	const hasSRID = 1 << 29
	items[0] = envelope.BytesValue(wkb)
	if order.Uint32(wkb[1:])&hasSRID != 0 {
		items[1] = envelope.IntValue(int64(int32(order.Uint32(wkb[5:]))))
	}
	return envelope.ItemsValue(items)
}

func decodePostGIS(connectValue envelope.Value, a *envelope.Arena) (envelope.Value, bool) {
	const upperHex = "0123456789ABCDEF"
	wkb := connectValue.Items()[0].Bytes()
	out := a.Bytes(2 * len(wkb))
	for i, b := range wkb {
		out[2*i] = upperHex[b>>4]
		out[2*i+1] = upperHex[b&15]
	}
	return envelope.BytesValue(out), true
}
