package bincodec

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/walclock/walclock/envelope"
)

// The strings, schemas and types that are encoded by index. Their order is part of format version 1.
var (
	knownStrings = []string{
		"", "public", "before", "after", "source", "transaction", "op", "ts_ms", "ts_us", "ts_ns", "id",
		"bool", "int2", "int4", "int8", "float4", "float8", "numeric", "text", "varchar", "bpchar", "bytea", "uuid",
		"json", "jsonb",
		"date", "time", "timetz", "timestamp", "timestamptz", "interval",
		envelope.NameConnectDecimal, envelope.NameVariableDecimal, "Variable scaled decimal", envelope.ParameterScale,
		envelope.ParameterPrecision, envelope.NameJSON, envelope.NameUUID,
		envelope.NameEnum, envelope.ParameterAllowed, envelope.NameDate, envelope.NameMicroTime, envelope.NameTimestamp,
		envelope.NameMicroTimestamp, envelope.NameZonedTimestamp,
		envelope.NameConnectDate, envelope.NameConnectTime, envelope.NameConnectTimestamp, envelope.NameTime,
		envelope.NameNanoTime, envelope.NameNanoTimestamp, envelope.NameISODate, envelope.NameISOTime,
		envelope.NameISOTimestamp, envelope.NameZonedTime, envelope.NameMicroDuration, envelope.NameInterval,
		envelope.NameBits, envelope.ParameterLength, envelope.NameXML,
	}
	knownSchemas = []*envelope.Schema{envelope.SourceBlock, envelope.TransactionBlock}
	knownTypes   = []envelope.Type{
		envelope.TypeBoolean, envelope.TypeInt8, envelope.TypeInt16, envelope.TypeInt32, envelope.TypeInt64,
		envelope.TypeFloat32, envelope.TypeFloat64, envelope.TypeString, envelope.TypeBytes, envelope.TypeArray,
		envelope.TypeMap, envelope.TypeStruct,
	}
)

// A schema starts with a varint: an odd one is twice the number of an earlier schema plus one, an even one these flags.
const (
	schemaIsOptional = 2 << iota
	schemaHasName
	schemaHasOrigin
	schemaHasSize
	schemaHasParameters
	schemaHasZone
	schemaHasVersion // other than 1 with a name and 0 without
	schemaHasDoc
	schemaHasDefault
	schemaHasEncoding
	schemaHasPlaceholder
	schemaIsUntyped
)

// protectionShift is the offset of a schema's [envelope.Protection] in its flags. Readers ignore unknown flags.
const protectionShift = 24

// A string starts with a varint: twice the index of an earlier string, or else four times its length plus one of these.
const (
	stringLiteral     = 1
	stringTopicSuffix = 3 // follows the table's default topic
)

// FormatDefaultTopic returns the topic of t before routing.
func FormatDefaultTopic(t *envelope.Table) string { return t.Source + "." + t.Schema + "." + t.Name }

// SchemaWriter encodes schemas. It assigns an index to each string and struct, and encodes a repetition as that index.
type SchemaWriter struct {
	Bytes         []byte
	TopicPrefix   string // the table's default topic
	stringIndexes map[string]int
	schemaIndexes map[*envelope.Schema]int
}

// NewSchemaWriter returns a writer with no output.
func NewSchemaWriter() *SchemaWriter {
	w := &SchemaWriter{stringIndexes: map[string]int{}, schemaIndexes: map[*envelope.Schema]int{}}
	for i, s := range knownSchemas {
		w.schemaIndexes[s] = i
	}
	for i, text := range knownStrings {
		w.stringIndexes[text] = i
	}
	return w
}

// EncodeSchema returns an encoding that two schemas share only if they are equal.
func EncodeSchema(s *envelope.Schema) string {
	w := NewSchemaWriter()
	w.WriteSchema(s)
	return string(w.Bytes)
}

// WriteUvarint appends an unsigned varint.
func (w *SchemaWriter) WriteUvarint(n uint64) { w.Bytes = binary.AppendUvarint(w.Bytes, n) }

func (w *SchemaWriter) writeVarint(n int) { w.Bytes = binary.AppendVarint(w.Bytes, int64(n)) }

// WriteStrings appends each text, or its index if it has been written before.
func (w *SchemaWriter) WriteStrings(texts ...string) {
	for _, text := range texts {
		if index, known := w.stringIndexes[text]; known {
			w.WriteUvarint(uint64(index) << 1)
			continue
		}
		w.stringIndexes[text] = len(w.stringIndexes)
		form := uint64(stringLiteral)
		if suffix, ok := strings.CutPrefix(text, w.TopicPrefix); ok && w.TopicPrefix != "" {
			text = suffix
			form = stringTopicSuffix
		}
		w.WriteUvarint(uint64(len(text))<<2 | form)
		w.Bytes = append(w.Bytes, text...)
	}
}

// listOptionalStrings returns a schema's strings that are written only when they are not empty, with their flags.
func listOptionalStrings(s *envelope.Schema) [6]optionalString {
	return [...]optionalString{
		{schemaHasName, &s.Name}, {schemaHasOrigin, &s.Origin.Type}, {schemaHasZone, &s.Zone}, {schemaHasDoc, &s.Doc},
		{schemaHasEncoding, (*string)(&s.Encoding)}, {schemaHasPlaceholder, &s.Placeholder},
	}
}

type optionalString struct {
	flag  uint64
	value *string
}

// getImplicitValues returns the default version and origin size of s, which are not encoded.
func getImplicitValues(s *envelope.Schema) (version, size int) {
	if s.Name != "" {
		version = 1
	}
	if s.Origin.Type != "" {
		size = envelope.Unsized
	}
	return version, size
}

func computeSchemaFlags(s *envelope.Schema) uint64 {
	version, size := getImplicitValues(s)
	flags := FlagIf(s.Optional, schemaIsOptional) | FlagIf(s.IsUntyped, schemaIsUntyped) | FlagIf(s.Version != version,
		schemaHasVersion) |
		FlagIf(s.Origin.Size != size || s.Origin.Scale != 0, schemaHasSize) |
		FlagIf(len(s.Parameters) > 0, schemaHasParameters) | FlagIf(s.Default.HasData(), schemaHasDefault)
	for _, optional := range listOptionalStrings(s) {
		flags |= FlagIf(*optional.value != "", optional.flag)
	}
	return flags | uint64(s.Protection)<<protectionShift
}

// WriteSchema appends s, or its index if it has been written before.
func (w *SchemaWriter) WriteSchema(s *envelope.Schema) {
	if index, known := w.schemaIndexes[s]; known {
		w.WriteUvarint(uint64(index)<<1 | 1)
		return
	}
	flags := computeSchemaFlags(s)
	w.WriteUvarint(flags)
	w.Bytes = append(w.Bytes, byte(s.Kind)<<4|byte(slices.Index(knownTypes, s.Type))&15)
	for _, optional := range listOptionalStrings(s) {
		if flags&optional.flag != 0 {
			w.WriteStrings(*optional.value)
		}
	}
	if flags&schemaHasVersion != 0 {
		w.writeVarint(s.Version)
	}
	if flags&schemaHasSize != 0 {
		w.writeVarint(s.Origin.Size)
		w.writeVarint(s.Origin.Scale)
	}
	if flags&schemaHasParameters != 0 {
		w.WriteUvarint(uint64(len(s.Parameters)))
		for _, p := range s.Parameters {
			w.WriteStrings(p.Name, p.Value)
		}
	}
	w.writeChildren(s)
	if flags&schemaHasDefault != 0 {
		w.Bytes = appendValue(w.Bytes, s.Default)
	}
}

func (w *SchemaWriter) writeChildren(s *envelope.Schema) {
	if s.Kind != envelope.Struct {
		for _, child := range s.Children() {
			w.WriteSchema(child)
		}
		return
	}
	w.WriteUvarint(uint64(len(s.Fields)))
	for _, field := range s.Fields {
		w.WriteStrings(field.Name)
		w.writeVarint(int(field.Attnum))
		w.WriteSchema(field.Schema)
	}
	w.schemaIndexes[s] = len(w.schemaIndexes)
}
