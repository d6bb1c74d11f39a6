package connect

import (
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/internal/bincodec"
)

// Mapper converts values to Connect's representation, and records a field override for each inexact conversion.
type Mapper struct {
	Arena          *envelope.Arena
	FillDefaults   bool
	Overrides      bincodec.OverrideWriter
	skipsOverrides bool // only set isInexact
	isInexact      bool
}

// ToConnect converts value, which is the item at index of the current container of Overrides.
func (m *Mapper) ToConnect(codec *Codec, value envelope.Value, index int) envelope.Value {
	switch {
	case value.IsNull():
		return m.applyDefault(codec, value)
	case value.IsAbsent():
		m.addOverride(bincodec.OverrideAbsent, index, value)
		return m.applyDefault(codec, codec.Fallback)
	case value.IsUnchanged():
		m.addOverride(bincodec.OverrideUnchanged, index, value)
		return codec.Placeholder
	case codec.toConnect != nil:
		connectValue, isExact := codec.toConnect(value, m.Arena)
		if !isExact {
			m.addOverride(bincodec.OverrideExact, index, value)
		} else if codec.ModelSchema.Kind == envelope.Timestamp && value.Offset() != 0 {
			m.addOverride(bincodec.OverrideOffset, index, value)
		}
		return connectValue
	case codec.Items == nil:
		return value
	case codec.ModelSchema.Kind == envelope.Array && !isConnectArray(codec.ModelSchema.Elem, value):
		m.addOverride(bincodec.OverrideExact, index, value)
		elementMapper := Mapper{Arena: m.Arena, skipsOverrides: true}
		return elementMapper.convertItems(codec, flattenArray(codec.ModelSchema.Elem, value, m.Arena))
	case m.skipsOverrides:
		return m.convertItems(codec, value.Items())
	default:
		m.Overrides.Enter(index)
		connectValue := m.convertItems(codec, value.Items())
		m.Overrides.Leave()
		return connectValue
	}
}

func (m *Mapper) applyDefault(codec *Codec, connectValue envelope.Value) envelope.Value {
	if m.FillDefaults && connectValue.IsNull() {
		return codec.Schema.Default
	}
	return connectValue
}

func (m *Mapper) addOverride(kind bincodec.OverrideKind, index int, value envelope.Value) {
	m.isInexact = true
	if !m.skipsOverrides {
		m.Overrides.Add(kind, index, value)
	}
}

// convertItems converts items, and copies the slice only if an item changes.
func (m *Mapper) convertItems(codec *Codec, items []envelope.Value) envelope.Value {
	isCopied := false
	for i, item := range items {
		itemCodec := codec.getItemCodec(i)
		state := item.State()
		if itemCodec.IsIdentity && (state == envelope.StateNumber || state == envelope.StateBytes) ||
			state == envelope.StateNull && !m.FillDefaults {
			continue
		}
		connectValue := m.ToConnect(itemCodec, item, i)
		if connectValue == item {
			continue
		}
		if !isCopied {
			itemsCopy := m.Arena.UninitializedValues(len(items))
			copy(itemsCopy, items)
			items = itemsCopy
			isCopied = true
		}
		items[i] = connectValue
	}
	return envelope.ItemsValue(items)
}

// isConnectArray reports whether an array has one dimension that starts at 1, which is all that Connect can hold.
func isConnectArray(elem *envelope.Schema, array envelope.Value) bool {
	items := array.Items()
	return array.LowerBound() == 1 && (len(items) == 0 || !elem.IsDimension(items[0]))
}

// flattenArray lists the elements of all dimensions, in the order of PostgreSQL's unnest.
func flattenArray(elem *envelope.Schema, array envelope.Value, a *envelope.Arena) []envelope.Value {
	count := 1
	for codec := array; elem.IsDimension(codec) || count == 1 && codec == array; codec = codec.Items()[0] {
		count *= len(codec.Items())
		if count == 0 {
			break
		}
	}
	return appendElements(a.Values(count)[:0], elem, array)
}

func appendElements(dst []envelope.Value, elem *envelope.Schema, array envelope.Value) []envelope.Value {
	for _, item := range array.Items() {
		if elem.IsDimension(item) {
			dst = appendElements(dst, elem, item)
		} else {
			dst = append(dst, item)
		}
	}
	return dst
}
