package wire

import (
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/connect"
	"github.com/walclock/walclock/envelope/internal/bincodec"
)

// fieldOverride is a value to assign to an item after the record has been converted from Connect's representation.
type fieldOverride struct {
	item  *envelope.Value
	value envelope.Value
	// isOffsetOnly is true if the item is a local time, which takes only the offset of value.
	isOffsetOnly bool
}

type overrideList []fieldOverride

// replace schedules the assignment of v to item, and sets item to NULL so that the conversion skips it.
func (p *overrideList) replace(item *envelope.Value, v envelope.Value) {
	*p = append(*p, fieldOverride{item: item, value: v})
	*item = envelope.Null()
}

func (p *overrideList) apply() {
	for _, override := range *p {
		if offset := override.value.Offset(); !override.isOffsetOnly {
			*override.item = override.value
		} else if override.item.HasData() {
			*override.item = envelope.TimeValue(override.item.Int()-int64(offset), override.item.Nanos(), offset)
		}
	}
	clear(*p)
	*p = (*p)[:0]
}

// read decodes the field overrides of roots, a key and a value in Connect's representation. The overrides of a root
// that has no reader are validated against its codec, and discarded.
func (p *overrideList) read(
	r *bincodec.Reader, codecs *connect.Codec, roots []envelope.Value, hasReader [2]bool, a *envelope.Arena,
) {
	var (
		parent      *connect.Codec
		items       []envelope.Value
		root, index uint64
	)
	for len(r.Data) > 0 {
		tag := r.ReadUvarint()
		index++
		if tag>>2 > 0 {
			parent = codecs
			items = roots
			root = r.ReadUvarint()
			index = root
			for range min(tag>>2, envelope.MaxDepth+2) - 1 {
				parent = parent.LookupItem(index)
				if hasReader[root&1] && index < uint64(len(items)) {
					items = items[index].Items()
				} else {
					items = nil
				}
				index = r.ReadUvarint()
			}
		}
		codec := parent.LookupItem(index)
		if codec == nil || hasReader[root&1] && index >= uint64(len(items)) {
			r.Fail()
			return
		}
		v := r.ReadOverride(bincodec.OverrideKind(tag&3), codec.ModelSchema, a)
		switch {
		case !hasReader[root&1]:
		case bincodec.OverrideKind(tag&3) == bincodec.OverrideOffset:
			*p = append(*p, fieldOverride{&items[index], v, true})
		default:
			p.replace(&items[index], v)
		}
	}
}
