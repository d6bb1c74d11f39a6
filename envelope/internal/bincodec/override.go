package bincodec

import (
	"encoding/binary"

	"github.com/walclock/walclock/envelope"
)

// OverrideKind is the kind of a field override. An override in the event header gives the exact value of one item of a
// key or value that Connect's representation cannot hold.
//
// It is encoded as a varint of its path's length times four plus its kind, then the path, then the kind's payload. A
// path starts with 0 for the key or 1 for the value. A length of zero means the item after that of the last override.
type OverrideKind uint8

const (
	OverrideAbsent OverrideKind = iota
	OverrideUnchanged
	OverrideExact  // followed by the value
	OverrideOffset // followed by the UTC offset of a Timestamp that was encoded as its local time
)

// OverrideWriter encodes the field overrides of one record into Bytes.
type OverrideWriter struct {
	Bytes []byte
	path  []int // to the container whose items are being converted
	// nextIndex is the index that an override without a path applies to, or 0 if there is none.
	nextIndex int
}

// Reset discards all overrides.
func (w *OverrideWriter) Reset() {
	w.Bytes = w.Bytes[:0]
	w.path = w.path[:0]
	w.nextIndex = 0
}

// Enter descends into the container at index.
func (w *OverrideWriter) Enter(index int) {
	w.path = append(w.path, index)
	w.nextIndex = 0
}

// Leave returns to the parent container.
func (w *OverrideWriter) Leave() {
	w.path = w.path[:len(w.path)-1]
	w.nextIndex = 0
}

// Add appends an override for the item at index of the current container.
func (w *OverrideWriter) Add(kind OverrideKind, index int, v envelope.Value) {
	if index > 0 && index == w.nextIndex && len(w.path) > 0 {
		w.Bytes = append(w.Bytes, byte(kind))
	} else {
		w.Bytes = binary.AppendUvarint(w.Bytes, uint64(len(w.path)+1)<<2|uint64(kind))
		for _, step := range w.path {
			w.Bytes = binary.AppendUvarint(w.Bytes, uint64(step))
		}
		w.Bytes = binary.AppendUvarint(w.Bytes, uint64(index))
	}
	w.nextIndex = index + 1
	switch kind {
	case OverrideExact:
		w.Bytes = appendValue(w.Bytes, v)
	case OverrideOffset:
		w.Bytes = binary.AppendVarint(w.Bytes, int64(v.Offset()))
	}
}

// ReadOverride reads the payload of an override for a value of s.
func (r *Reader) ReadOverride(kind OverrideKind, s *envelope.Schema, a *envelope.Arena) envelope.Value {
	switch kind {
	case OverrideAbsent:
		return envelope.Absent()
	case OverrideUnchanged:
		return envelope.Unchanged()
	case OverrideExact:
		return r.readValue(s, a, 0)
	default:
		if s.Kind != envelope.Timestamp {
			r.Fail()
		}
		return envelope.TimeValue(0, 0, r.readOffset())
	}
}
