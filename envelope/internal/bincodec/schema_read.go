package bincodec

import (
	"slices"

	"github.com/walclock/walclock/envelope"
)

// SchemaReader reads what a [SchemaWriter] wrote.
type SchemaReader struct {
	Reader
	arena       *envelope.Arena
	strings     []string
	schemas     []*envelope.Schema
	TopicPrefix string
}

// NewSchemaReader returns a reader of data that uses a for temporary values.
func NewSchemaReader(data []byte, a *envelope.Arena) *SchemaReader {
	return &SchemaReader{
		Reader: Reader{Data: data}, arena: a, strings: slices.Clip(knownStrings), schemas: slices.Clip(knownSchemas),
	}
}

// ReadString reads a literal string, or a reference to an earlier one.
func (r *SchemaReader) ReadString() string {
	tag := r.ReadUvarint()
	if tag&1 == 0 {
		if tag>>1 >= uint64(len(r.strings)) {
			r.Fail()
			return ""
		}
		return r.strings[tag>>1]
	}
	text := string(r.ReadBytes(tag >> 2))
	if tag&3 == stringTopicSuffix {
		if len(r.TopicPrefix) > envelope.MaxSharedNameBytes {
			r.Fail()
			return ""
		}
		text = r.TopicPrefix + text
	}
	r.strings = append(r.strings, text)
	return text
}

// ReadSchema never returns nil, even after a parse error.
func (r *SchemaReader) ReadSchema(depth int) *envelope.Schema {
	flags := r.ReadUvarint()
	if flags&1 == 1 && flags>>1 < uint64(len(r.schemas)) {
		return r.schemas[flags>>1]
	}
	s := &envelope.Schema{Optional: flags&schemaIsOptional != 0, IsUntyped: flags&schemaIsUntyped != 0}
	s.Protection = envelope.Protection(flags >> protectionShift)
	if b := r.ReadBytes(1); !r.Failed && int(b[0]&15) < len(knownTypes) {
		s.Kind = envelope.Kind(b[0] >> 4)
		s.Type = knownTypes[b[0]&15]
	}
	if flags&1 == 1 || depth > envelope.MaxDepth {
		r.Fail()
		return s
	}
	for _, optional := range listOptionalStrings(s) {
		if flags&optional.flag != 0 {
			*optional.value = r.ReadString()
		}
	}
	s.Version, s.Origin.Size = getImplicitValues(s)
	if flags&schemaHasVersion != 0 {
		s.Version = int(r.ReadVarint())
	}
	if flags&schemaHasSize != 0 {
		s.Origin.Size = int(r.ReadVarint())
		s.Origin.Scale = int(r.ReadVarint())
		if s.Origin.Scale < -envelope.MaxScale || s.Origin.Scale > envelope.MaxScale {
			r.Fail()
		}
	}
	if flags&schemaHasParameters != 0 {
		for range r.readCount() {
			s.Parameters = append(s.Parameters, envelope.Parameter{Name: r.ReadString(), Value: r.ReadString()})
		}
	}
	r.readChildren(s, depth)
	if !s.IsComplete() {
		r.Fail()
	}
	if flags&schemaHasDefault != 0 && !r.Failed {
		s.Default = envelope.CloneToHeap(r.readValue(s, r.arena, 0))
	}
	return s
}

func (r *SchemaReader) readChildren(s *envelope.Schema, depth int) {
	switch s.Kind {
	case envelope.Array:
		s.Elem = r.ReadSchema(depth + 1)
	case envelope.Map:
		s.Keys = r.ReadSchema(depth + 1)
		s.Elem = r.ReadSchema(depth + 1)
	case envelope.Struct:
		for count := r.readCount(); count > 0 && !r.Failed; count-- {
			s.Fields = append(s.Fields, envelope.Field{
				Name: r.ReadString(), Attnum: int16(r.ReadVarint()), Schema: r.ReadSchema(depth + 1),
			})
		}
		r.schemas = append(r.schemas, s)
	}
}
