package wire

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/binary"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/connect"
	"github.com/walclock/walclock/envelope/converter"
	"github.com/walclock/walclock/envelope/envelopetest"
	"github.com/walclock/walclock/internal/errs"
)

func TestAvro_SubjectStrategies(t *testing.T) {
	for strategy, expected := range map[converter.SubjectStrategy]string{
		converter.SubjectByTopic:          "day-value",
		converter.SubjectByRecord:         "shop.public.orders.Envelope",
		converter.SubjectByTopicAndRecord: "day-shop.public.orders.Envelope",
	} {
		format, registry := newAvroFormat(t)
		format.Registry.SubjectStrategy = strategy
		schema := envelopetest.NewOrdersSchema()
		schema.Topic = "day"
		mustEncode(t, NewEncoder(newFormats(format), ""), envelopetest.NewOrderRecord(schema, 1))
		if !registry.SubjectExists(expected) {
			t.Errorf("there is no subject %s", expected)
		}
	}
}

// encodeAndFetch returns the errors of writing with a format, and of reading an external producer's record with it.
func encodeAndFetch(t *testing.T, format converter.Format) (encodeErr, decodeErr error) {
	formats := newFormats(format)
	return NewEncoder(formats, "").
			Encode(t.Context(), envelopetest.NewOrderRecord(envelopetest.NewOrdersSchema(), 1), new(kgo.Record),
				&envelopetest.Arena),
		NewDecoder(formats).Decode(t.Context(), newExternalRecord("\x00\x00\x00\x00\x01\x02", ""), new(envelope.Record),
			&envelopetest.Arena)
}

func TestRegistry_UnavailableIsRetryable(t *testing.T) {
	format, registry := newAvroFormat(t)
	registry.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		w.WriteHeader(http.StatusServiceUnavailable)
		return true
	})
	for range 2 {
		if encodeErr, decodeErr := encodeAndFetch(t, format); encodeErr == nil || decodeErr == nil ||
			errs.IsFatal(encodeErr) || errs.IsFatal(decodeErr) {
			t.Errorf("actual %v and %v", encodeErr, decodeErr)
		}
		registry.Close()
	}
}

func TestRegistry_TLSAndBasicAuth(t *testing.T) {
	format, registry := newAvroFormat(t,
		srfake.WithAuth("Basic "+base64.StdEncoding.EncodeToString([]byte("me:secret"))))
	server := httptest.NewUnstartedServer(registry.Handler())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	assertSetupError := func(expected string) {
		t.Helper()
		encodeErr, decodeErr := encodeAndFetch(t, format)
		for _, err := range []error{encodeErr, decodeErr} {
			if !errs.IsFatal(err) || IsBadRecord(err) || !strings.Contains(err.Error(), expected) ||
				strings.Contains(err.Error(), "secret") {
				t.Errorf("actual %v, expected a setup error that contains %s", err, expected)
			}
		}
	}
	format.Registry.URLs = []string{server.URL}
	format.Registry.User = "me"
	format.Registry.Password = "wrong secret"
	assertSetupError("truststore.location")
	format.Registry.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
	format.Registry.TLS.RootCAs.AddCert(server.Certificate())
	assertSetupError("basic.auth.user.info")
	format.Registry.Password = "secret"
	if encodeErr, decodeErr := encodeAndFetch(t, format); encodeErr != nil || decodeErr != nil {
		t.Error(encodeErr, decodeErr)
	}
}

func TestRegistry_AutoRegisterDisabled(t *testing.T) {
	format, _ := newAvroFormat(t)
	lookupOnly := format
	lookupOnly.Registry.DisableAutoRegister = true
	if err, _ := encodeAndFetch(t, lookupOnly); !errs.IsFatal(err) ||
		!strings.Contains(err.Error(), "auto.register.schemas") {
		t.Errorf("before registration: %v", err)
	}
	for _, format := range []converter.Format{format, lookupOnly} {
		if err, _ := encodeAndFetch(t, format); err != nil {
			t.Error(err)
		}
	}
}

func TestAvro_UnrepresentableColumn(t *testing.T) {
	format, _ := newAvroFormat(t)
	format.Registry.SanitizeNames = false
	for name, remedy := range map[string]string{"amount": "decimal.handling.mode", "a b": "scrub.invalid.names"} {
		s := envelopetest.NewStructSchema("", envelope.Field{
			Name: name,
			Schema: connect.NewColumnSchema(envelope.Origin{Type: "numeric", Size: 5, Scale: 2}, connect.Modes{},
				connect.Column{}),
		})
		r := &envelope.Record{
			Schema: &envelope.RecordSchema{Topic: "t", Value: s},
			Value:  envelope.ItemsValue([]envelope.Value{envelope.StringValue("NaN")}),
		}
		err := NewEncoder(newFormats(format), "").Encode(t.Context(), r, new(kgo.Record), &envelopetest.Arena)
		if !errs.IsFatal(err) || !strings.Contains(err.Error(), "column "+name) ||
			!strings.Contains(err.Error(), remedy) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAvro_ExternalSchemas(t *testing.T) {
	format, registry := newAvroFormat(t)
	registry.SeedSchema("colour", 1, 100, sr.Schema{
		Schema: `{"type":"enum","name":"a.Colour","symbols":["red","blue"]}`,
	})
	for i, c := range []struct{ schema, datum, expected string }{
		{`{"type":"array","items":"a.Colour"}`, "\x03\x04\x02\x00\x02\x02\x00", `array:["blue","red","blue"]`},
		{`["int","null","string"]`, "\x04\x02x", `{int=int:null string=text:"x"}`},
		{
			`{"type":"fixed","name":"F","size":2,"logicalType":"decimal","scale":1,"precision":3}`, "\xff\xf1",
			`decimal:-1.5`,
		},
		{`{"type":"long","logicalType":"timestamp-nanos"}`, "\x02", `timestamp:"1970-01-01 00:00:00.000000001"`},
		{`{"type":"record","name":"R","fields":[{"name":"next","type":["null","R"]}]}`, "\x00", "recursive"},
		{`{"type":"array","items":"null"}`, "\xfe\xff\xff\xff\x0f\x00", "does not match"},
		{`"string"`, "\x02xy", "does not match"},
	} {
		id := i + 1
		registry.SeedSchema("s", id, id, sr.Schema{
			Schema: c.schema, References: []sr.SchemaReference{{Name: "a.Colour", Subject: "colour", Version: 1}},
		})
		var r envelope.Record
		in := newExternalRecord("", string(binary.BigEndian.AppendUint32([]byte{0}, uint32(id)))+c.datum)
		if err := NewDecoder(newFormats(format)).Decode(t.Context(), in, &r, &envelopetest.Arena); err != nil {
			if !IsBadRecord(err) || !strings.Contains(err.Error(), c.expected) {
				t.Errorf("%s: %v", c.schema, err)
			}
		} else if actual := formatValue(r.Schema.Value, r.Value); actual != c.expected {
			t.Errorf("%s: actual %s, expected %s", c.schema, actual, c.expected)
		}
	}
}
