package converter

import (
	"cmp"
	"context"
	"crypto/tls"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/connect"
)

// Formats are the converters of keys and values in Kafka. The zero Formats are JSON without schemas.
type Formats struct {
	Key, Value Format
	// Placeholder is what an external producer writes for an unchanged value. Empty means [connect.DefaultPlaceholder].
	Placeholder string
}

// Kind is one of Kafka Connect's converters. The numbers are stored in the schema header.
type Kind uint8

// The converters.
const (
	JSON Kind = iota
	String
	Bytes
	Avro
)

// Format is a converter with its settings.
type Format struct {
	Kind Kind
	// SchemasEnabled is JsonConverter's schemas.enable.
	SchemasEnabled bool
	// NumericDecimals is JsonConverter's decimal.format=NUMERIC.
	NumericDecimals bool
	// ReplaceNullWithDefault writes and reads a NULL as its schema's default.
	ReplaceNullWithDefault bool
	// Registry is AvroConverter's.
	Registry Registry
}

// Registry holds the settings of a schema registry client.
type Registry struct {
	URLs           []string
	User, Password string
	BearerToken    string
	// GetCredentials, unless nil, returns the current user, password and token.
	GetCredentials  func() (user, password, token string, err error)
	TLS             *tls.Config // nil for the system's roots
	SubjectStrategy SubjectStrategy
	// DisableAutoRegister is auto.register.schemas=false.
	DisableAutoRegister bool
	// SanitizeNames replaces what Avro does not allow in a name, where otherwise the name is rejected.
	SanitizeNames bool
}

// SubjectStrategy names the subject under which a schema is registered.
type SubjectStrategy uint8

// The strategies.
const (
	SubjectByTopic SubjectStrategy = iota
	SubjectByRecord
	SubjectByTopicAndRecord
)

// RecordPart is "key" or "value", as in the names of the settings.
type RecordPart string

// RecordParts are in the order of every pair in this package.
var RecordParts = [2]RecordPart{"key", "value"}

// ForPart returns the format of the key for index 0, and of the value for index 1.
func (f *Formats) ForPart(index int) *Format {
	if index == 0 {
		return &f.Key
	}
	return &f.Value
}

// Converter writes and reads the keys, or the values, of records in Connect's representation.
type Converter interface {
	// NewWriter compiles the encoding of a schema's values for topic.
	NewWriter(ctx context.Context, topic string, connectSchema *envelope.Schema) (Writer, error)
	// NewReader compiles the decoding of a Writer's output, whose Prefix has prefixLength bytes.
	NewReader(connectSchema *envelope.Schema, prefixLength int) (ReadFunc, error)
	// Read decodes data from any producer. The ExternalType is nil for a null of unknown type.
	Read(ctx context.Context, topic string, data []byte, a *envelope.Arena) (envelope.Value, *ExternalType, error)
}

// ReadFunc decodes data into Connect's representation. The value borrows from data and a.
type ReadFunc func(data []byte, a *envelope.Arena) (envelope.Value, error)

// Writer encodes the values of one schema, given in Connect's representation.
type Writer struct {
	// Prefix comes before every value.
	Prefix []byte
	Append func(dst []byte, w envelope.Value) ([]byte, error)
	// NullIsEmpty is true if the converter has no encoding for NULL.
	NullIsEmpty bool
}

// ExternalType is a type of external producers' keys or values. A converter keeps one pointer for each.
type ExternalType struct {
	Codec        *connect.Codec
	IsSchemaless bool
}

type baseConverter struct {
	Format
	part        RecordPart
	placeholder string
}

// New returns the converter of the key for index 0, and of the value for index 1.
func New(formats Formats, index int) Converter {
	base := baseConverter{
		*formats.ForPart(index), RecordParts[index], cmp.Or(formats.Placeholder, connect.DefaultPlaceholder),
	}
	switch base.Kind {
	case String, Bytes:
		return newRawConverter(base)
	case Avro:
		return &avroConverter{baseConverter: base, registry: registryClient{base.Registry, base.part}}
	default:
		return &jsonConverter{baseConverter: base}
	}
}

func (c *baseConverter) newExternalType(s *envelope.Schema) (ExternalType, error) {
	codec, err := connect.NewCodecWithPlaceholder(s, c.placeholder)
	return ExternalType{Codec: codec}, err
}

func (c *baseConverter) resolveConnectSchema(connectSchema *envelope.Schema, a *envelope.Arena) (ExternalType, error) {
	s, err := withLogicalKinds(connectSchema, a)
	if err != nil {
		return ExternalType{}, err
	}
	return c.newExternalType(s)
}
