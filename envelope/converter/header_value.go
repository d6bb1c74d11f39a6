package converter

import (
	"encoding/base64"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/connect"
	"github.com/walclock/walclock/envelope/pgtext"
)

// NewHeaderFormatter returns a function that writes a value that has data as Kafka Connect's SimpleHeaderConverter
// does: a string as it is, a number as its digits, and a struct as text such as {"id":1}.
func NewHeaderFormatter(s *envelope.Schema) (func(dst []byte, v envelope.Value, a *envelope.Arena) []byte, error) {
	codec, err := connect.NewCodec(s)
	if err != nil {
		return nil, err
	}
	return func(dst []byte, v envelope.Value, a *envelope.Arena) []byte {
		w, _ := codec.ToConnect(v, a)
		return appendHeaderValue(dst, codec.Schema, w, false)
	}, nil
}

func appendHeaderValue(dst []byte, connectSchema *envelope.Schema, w envelope.Value, nested bool) []byte {
	switch {
	case w.IsNull():
		return append(dst, "null"...)
	case connectSchema.Kind >= envelope.Array:
		return appendHeaderItems(dst, connectSchema, w.Items())
	case connectSchema.Kind == envelope.Text && nested:
		return pgtext.AppendQuoted(dst, w.Bytes())
	case connectSchema.Kind == envelope.Bytes && connectSchema.Name != envelope.NameConnectDecimal && nested:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), w.Bytes()), '"')
	case connectSchema.Name == envelope.NameConnectDate:
		dst = pgtext.AppendISOTime(dst, envelope.Date, w, 0)
		return dst[:len(dst)-len("Z")]
	case connectSchema.Name == envelope.NameConnectTime || connectSchema.Name == envelope.NameConnectTimestamp:
		return pgtext.AppendISOTime(dst, envelope.LogicalTypes[connectSchema.Name].Kind,
			envelope.EpochValue(w.Int(), 1e3), 3)
	default:
		return appendJavaString(dst, connectSchema, w)
	}
}

func appendHeaderItems(dst []byte, connectSchema *envelope.Schema, items []envelope.Value) []byte {
	brackets := "{}"
	if connectSchema.Kind == envelope.Array {
		brackets = "[]"
	}
	dst = append(dst, brackets[0])
	for i := 0; i < len(items); i++ {
		dst = pgtext.AppendSeparator(dst, i, ',')
		item := connectSchema.Elem
		switch connectSchema.Kind {
		case envelope.Struct:
			dst = append(pgtext.AppendQuoted(dst, envelope.StringValue(connectSchema.Fields[i].Name).Bytes()), ':')
			item = connectSchema.Fields[i].Schema
		case envelope.Map:
			dst = append(appendHeaderValue(dst, connectSchema.Keys, items[i], true), ':')
			i++
		}
		dst = appendHeaderValue(dst, item, items[i], true)
	}
	return append(dst, brackets[1])
}
