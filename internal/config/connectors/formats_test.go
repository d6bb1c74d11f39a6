package connectors

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/walclock/walclock/envelope/converter"
	"github.com/walclock/walclock/internal/config"
)

func TestParseFormats_AcceptsValueVariants(t *testing.T) {
	k := config.NewKeys(map[string]string{
		"key.converter":                               " jsonconverter",
		"key.converter.schemas.enable":                `"False"`,
		"key.converter.decimal.format":                "numeric",
		"value.converter":                             "io.confluent.connect.avro.AvroConverter",
		"value.converter.schemas.enable":              "true",
		"value.converter.schema.registry.url":         "https://me:p%40ss@a:8081, http://b",
		"value.converter.value.subject.name.strategy": "RecordNameStrategy",
		"value.converter.auto.register.schemas":       "false",
		"unavailable.value.placeholder":               "hex:3f21",
	})
	expected := converter.Formats{
		Key: converter.Format{NumericDecimals: true}, Placeholder: "?!",
		Value: converter.Format{Kind: converter.Avro, SchemasEnabled: true, Registry: converter.Registry{
			URLs:                []string{"https://a:8081", "http://b"},
			User:                "me",
			Password:            "p@ss",
			SubjectStrategy:     converter.SubjectByRecord,
			DisableAutoRegister: true,
		}},
	}
	if diff := cmp.Diff(expected, ParseFormats(k),
		cmpopts.IgnoreFields(converter.Registry{}, "TLS")); diff != "" || k.Err() != nil {
		t.Error(diff, k.Err())
	}
}

func TestParseFormats_RejectsInvalidConfig(t *testing.T) {
	for _, c := range []struct{ key, value, expected string }{
		{"value.converter", "ProtobufConverter", "use JsonConverter"},
		{"header.converter", "JsonConverter", "SimpleHeaderConverter"},
		{"unavailable.value.placeholder", "hex:3", "hexadecimal"},
		{"key.converter.schema.registry.url", "", "is missing"},
		{"key.converter.schema.registry.url", "me:secret@registry:8081", "http://registry:8081"},
		{"key.converter.basic.auth.user.info", "secret", "user:password"},
		{"key.converter.use.latest.version", "true", "remove the key"},
		{"key.converter.schema.registry.ssl.truststore.location", "formats.go", "keytool"},
	} {
		values := map[string]string{
			"key.converter": "AvroConverter", "key.converter.schema.registry.url": "http://registry",
		}
		values[c.key] = c.value
		k := config.NewKeys(values)
		ParseFormats(k)
		if err := k.Err(); err == nil || !strings.HasPrefix(err.Error(), c.key) ||
			!strings.Contains(err.Error(), c.expected) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s=%s: %v", c.key, c.value, err)
		}
	}
}
