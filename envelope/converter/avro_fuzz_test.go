package converter

import (
	"testing"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/connect"
	"github.com/walclock/walclock/envelope/envelopetest"
	"github.com/walclock/walclock/envelope/internal/bincodec"
	"github.com/walclock/walclock/envelope/pgtext"
)

// FuzzAvro checks that each datum that decodes can also be formatted and encoded.
func FuzzAvro(f *testing.F) {
	schema := envelopetest.NewOrdersSchema()
	text, datum, err := encodeAvro(schema.Value, envelopetest.NewOrderRecord(schema, 1).Value)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(text, datum)
	f.Add(`{"type":"map","values":["int","null",{"type":"enum","name":"E","symbols":["a"]},{"type":"fixed",`+
		`"name":"F","size":1}]}`, []byte("\x02\x02k\x04\x00\x00"))
	var a envelope.Arena
	f.Fuzz(func(t *testing.T, text string, datum []byte) {
		a.Reset()
		s, v, err := decodeAvro(text, datum, &a)
		if err != nil {
			return
		}
		pgtext.NewJSONFormatter(s)(nil, v)
		bincodec.EncodeSchema(s)
		codec, err := connect.NewCodec(s)
		if err != nil {
			t.Fatal(err)
		}
		mapper := connect.Mapper{Arena: &a}
		newJSONType(codec.Schema, false).append(nil, mapper.ToConnect(codec, v, 1))
	})
}

// encodeAvro returns the Avro schema text and the datum of a value, without a schema registry.
func encodeAvro(s *envelope.Schema, v envelope.Value) (text string, datum []byte, err error) {
	codec, err := connect.NewCodec(s)
	if err != nil {
		return "", nil, err
	}
	writerSchema, err := defineAvro(codec.Schema, false)
	if err != nil {
		return "", nil, err
	}
	connectValue, _ := codec.ToConnect(v, new(envelope.Arena))
	datum, err = writerSchema.avro.append(nil, connectValue)
	return writerSchema.text, datum, err
}

// decodeAvro reads a datum under the Avro schema text, without a schema registry.
func decodeAvro(text string, datum []byte, a *envelope.Arena) (*envelope.Schema, envelope.Value, error) {
	avro, err := parseAvro(text)
	if err != nil {
		return nil, envelope.Null(), err
	}
	externalType, err := new(baseConverter).resolveConnectSchema(avro.schema, a)
	if err != nil {
		return nil, envelope.Null(), err
	}
	v, err := avro.read(datum, a)
	if err == nil {
		v, err = externalType.Codec.FromConnect(v, a)
	}
	return externalType.Codec.ModelSchema, v, err
}
