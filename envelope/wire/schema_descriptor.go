package wire

import (
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/converter"
	"github.com/walclock/walclock/envelope/internal/bincodec"
)

// schemaDescriptor is a record schema without its topic, as stored in the schema header and in control events.
type schemaDescriptor struct {
	isRouted, isSchemaless bool
	table                  *envelope.Table
	parts                  [2]partDescriptor // the key, then the value
}

type partDescriptor struct {
	schema    *envelope.Schema // nil when the records have none
	converter converter.Kind
	// prefixLength is the length of what the converter wrote before each value, such as a schema's text.
	prefixLength int
}

// isReadableBy reports whether a converter reads the bytes back into the schema that they were written from.
func (d partDescriptor) isReadableBy(c converter.Kind) bool {
	switch {
	case d.schema == nil || d.converter != c:
		return false
	case c == converter.String:
		return d.schema.Type == envelope.TypeString
	default:
		return c != converter.Bytes || d.schema.Type == envelope.TypeBytes
	}
}

// The flags of a schemaDescriptor.
const (
	flagHasTable = 1 << iota
	flagRouted
	flagSchemaless
)

// detachedFromShift is the offset of [envelope.Table.DetachedFrom] in the flags. Every reader of version 1 ignores
// unknown flags, but rejects an additional member.
const detachedFromShift = 8

func (d *schemaDescriptor) marshal() []byte {
	w := bincodec.NewSchemaWriter()
	flags := bincodec.FlagIf(d.isRouted, flagRouted) | bincodec.FlagIf(d.isSchemaless, flagSchemaless)
	if d.table != nil {
		flags |= flagHasTable | uint64(d.table.DetachedFrom)<<detachedFromShift
	}
	w.WriteUvarint(flags)
	if t := d.table; t != nil {
		w.WriteStrings(t.Source, t.Database, t.Schema, t.Name)
		w.WriteUvarint(uint64(t.OID))
		w.TopicPrefix = bincodec.FormatDefaultTopic(t)
	}
	for _, part := range d.parts {
		if part.schema == nil {
			w.WriteUvarint(0)
			continue
		}
		w.WriteUvarint(uint64(part.converter) + 1)
		w.WriteUvarint(uint64(part.prefixLength))
		w.WriteSchema(part.schema)
	}
	return w.Bytes
}

func parseSchemaDescriptor(data []byte, a *envelope.Arena) (schemaDescriptor, error) {
	r := bincodec.NewSchemaReader(data, a)
	flags := r.ReadUvarint()
	d := schemaDescriptor{isRouted: flags&flagRouted != 0, isSchemaless: flags&flagSchemaless != 0}
	if flags&flagHasTable != 0 {
		d.table = &envelope.Table{
			Source:   r.ReadString(),
			Database: r.ReadString(),
			Schema:   r.ReadString(),
			Name:     r.ReadString(),
			OID:      uint32(r.ReadUvarint()),
		}
		d.table.DetachedFrom = uint32(flags >> detachedFromShift)
		r.TopicPrefix = bincodec.FormatDefaultTopic(d.table)
	}
	for i := range d.parts {
		if converterKind := r.ReadUvarint(); converterKind > 0 {
			d.parts[i] = partDescriptor{
				converter:    converter.Kind(converterKind - 1),
				prefixLength: int(r.ReadUvarint() & (1<<31 - 1)),
				schema:       r.ReadSchema(0),
			}
		}
	}
	if r.Failed || len(r.Data) > 0 {
		return d, newInvalidHeaderError()
	}
	return d, nil
}
