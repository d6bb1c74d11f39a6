package connect

import (
	"crypto/md5"
	"strings"
	"uuid"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/internal/jsonstring"
)

// computeFallback returns the value that Debezium writes, in Connect's representation, for a column that a key-only old
// row lacks.
func computeFallback(codec *Codec, a *envelope.Arena) envelope.Value {
	s := codec.ModelSchema
	toConnect := func(value envelope.Value) envelope.Value {
		connectValue, _ := codec.toConnect(value, a)
		return connectValue
	}
	switch {
	case s.Optional:
		return envelope.Null()
	case codec.Schema.Default.HasData():
		return codec.Schema.Default
	case s.Kind == envelope.Decimal && s.Origin.Type == "money":
		return toConnect(envelope.StringValue("0.00"))
	case s.Kind == envelope.Decimal:
		return toConnect(withDeclaredScale(s, envelope.StringValue("0")))
	case s.Name == envelope.NameZonedTimestamp && s.Type == envelope.TypeString:
		return envelope.StringValue("1970-01-01T00:00:00Z") // with no fraction, unlike a real value
	case s.Name == envelope.NameStructuredZonedTimestamp && s.Kind == envelope.Instant:
		connectValue := toConnect(envelope.IntValue(0))
		connectValue.Items()[componentZone] = envelope.Null() // unlike a real value's
		return connectValue
	case s.Kind >= envelope.Date && s.Kind <= envelope.Instant:
		return toConnect(envelope.IntValue(0))
	case s.Name == envelope.NameInterval || s.Name == envelope.NameStructuredDuration && codec.toConnect != nil:
		return toConnect(envelope.StringValue("00:00:00"))
	case s.Name == envelope.NameJSON && codec.toConnect != nil: // an hstore
		return envelope.StringValue("{}")
	case s.Name == envelope.NamePoint && codec.toConnect != nil:
		return toConnect(envelope.StringValue("(0,0)"))
	default:
		return newZeroValue(codec.Schema)
	}
}

func newZeroValue(connectSchema *envelope.Schema) envelope.Value {
	switch {
	case connectSchema.Optional:
		return envelope.Null()
	case connectSchema.Kind == envelope.Text || connectSchema.Kind == envelope.Bytes:
		return envelope.StringValue("")
	case connectSchema.Kind < envelope.Array:
		return envelope.IntValue(0)
	}
	items := make([]envelope.Value, len(connectSchema.Fields))
	for i, field := range connectSchema.Fields {
		items[i] = newZeroValue(field.Schema)
	}
	return envelope.ItemsValue(items)
}

// newPlaceholder returns the placeholder for an unchanged value in Connect's representation, or NULL if the type has
// none.
func newPlaceholder(codec *Codec, text string) envelope.Value {
	connectSchema := codec.Schema
	if connectSchema.Kind != envelope.Bytes {
		text = strings.ToValidUTF8(text, "\uFFFD") // it may have been given in hexadecimal
	}
	switch {
	case codec.ModelSchema.Origin.BaseName() == "hstore" && connectSchema.Name == envelope.NameJSON:
		name := jsonstring.AppendQuoted(nil, []byte(text))
		return envelope.StringValue("{" + string(name) + ":" + string(name) + "}")
	case connectSchema.Kind == envelope.Text ||
		connectSchema.Kind == envelope.Bytes && connectSchema.Name != envelope.NameConnectDecimal:
		return envelope.StringValue(text)
	case connectSchema.Kind == envelope.Map && connectSchema.Keys.Kind == envelope.Text &&
		connectSchema.Elem.Kind == envelope.Text:
		return envelope.ItemsValue([]envelope.Value{envelope.StringValue(text), envelope.StringValue(text)})
	case connectSchema.Kind == envelope.Array:
		return newArrayPlaceholder(connectSchema.Elem, text)
	default:
		return envelope.Null()
	}
}

func newArrayPlaceholder(elem *envelope.Schema, text string) envelope.Value {
	switch {
	case elem.Name == envelope.NameUUID:
		return envelope.ItemsValue([]envelope.Value{envelope.StringValue(newNameBasedUUID(text).String())})
	case elem.Kind == envelope.Text || elem.Kind == envelope.Bytes && elem.Name != envelope.NameConnectDecimal:
		return envelope.ItemsValue([]envelope.Value{envelope.StringValue(text)})
	case elem.Kind == envelope.Int:
		items := make([]envelope.Value, len(text))
		for i := range items {
			items[i] = envelope.IntValue(int64(int8(text[i])))
		}
		return envelope.ItemsValue(items)
	default:
		return envelope.Null()
	}
}

// newNameBasedUUID returns the version 3 UUID of name with no namespace, as Java's UUID.nameUUIDFromBytes does.
// Package uuid generates only versions 4 and 7.
func newNameBasedUUID(name string) uuid.UUID {
	const version3, variantRFC9562 = 0x30, 0x80
	id := uuid.UUID(md5.Sum([]byte(name)))
	id[6] = id[6]&0x0f | version3
	id[8] = id[8]&0x3f | variantRFC9562
	return id
}
