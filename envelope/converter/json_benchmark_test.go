package converter

import (
	"bytes"
	"encoding/json/jsontext"
	"testing"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/connect"
	"github.com/walclock/walclock/envelope/envelopetest"
)

// BenchmarkReadJSON compares jsonReader, which produces typed values, with a jsontext.Decoder that only tokenizes the
// same change event. The second is a lower bound on the cost of any reader that is built on jsontext.
func BenchmarkReadJSON(b *testing.B) {
	schema := envelopetest.NewOrdersSchema()
	codec, err := connect.NewCodec(schema.Value)
	if err != nil {
		b.Fatal(err)
	}
	var a envelope.Arena
	connectValue, _ := codec.ToConnect(envelopetest.NewOrderRecord(schema, 1000000).Value, &a)
	valueType := newJSONType(codec.Schema, false)
	data := valueType.append(nil, connectValue)

	b.Run("jsonReader", func(b *testing.B) {
		var c jsonConverter
		for b.Loop() {
			a.Reset()
			if _, err := c.resetReader(data, &a).readDocument(valueType); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("jsontext", func(b *testing.B) {
		var decoder jsontext.Decoder
		var input bytes.Buffer
		options := jsontext.AllowDuplicateNames(true)
		for b.Loop() {
			input = *bytes.NewBuffer(data)
			decoder.Reset(&input, options)
			for decoder.InputOffset() < int64(len(data)) {
				if _, err := decoder.ReadToken(); err != nil {
					b.Fatal(err)
				}
			}
		}
	})
}
