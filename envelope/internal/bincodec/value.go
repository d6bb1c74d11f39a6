package bincodec

import (
	"encoding/binary"
	"unicode/utf8"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/pgtext"
	"github.com/walclock/walclock/internal/tz"
)

// Reader reads the varints and byte strings of walclock's headers and of Avro. After a parse error it stays at the end
// of the data and returns zero values.
type Reader struct {
	Data   []byte
	Failed bool
}

// Fail sets Failed, and discards the remaining data.
func (r *Reader) Fail() {
	r.Data = nil
	r.Failed = true
}

// ReadUvarint reads an unsigned varint.
func (r *Reader) ReadUvarint() uint64 {
	n, length := binary.Uvarint(r.Data)
	if length <= 0 {
		r.Fail()
		return 0
	}
	r.Data = r.Data[length:]
	return n
}

// ReadVarint reads a zigzag-encoded varint.
func (r *Reader) ReadVarint() int64 {
	n := r.ReadUvarint()
	return int64(n>>1) ^ -int64(n&1)
}

// ReadBytes returns the next length bytes, which borrow from Data.
func (r *Reader) ReadBytes(length uint64) []byte {
	if length > uint64(len(r.Data)) {
		r.Fail()
		return nil
	}
	b := r.Data[:length]
	r.Data = r.Data[length:]
	return b
}

// readCount reads the length of a list whose elements take at least one byte each.
func (r *Reader) readCount() int {
	n := r.ReadUvarint()
	if n > uint64(len(r.Data)) {
		r.Fail()
		return 0
	}
	return int(n)
}

// The tags of values in walclock's headers.
const (
	tagNull = iota
	tagNumber
	tagTime
	tagBytes
	tagItems
	tagAbsent
	tagUnchanged
)

// appendValue appends the in-memory representation of v, without loss.
func appendValue(dst []byte, v envelope.Value) []byte {
	switch v.State() {
	case envelope.StateNumber:
		if v.Nanos() == 0 && v.Offset() == 0 {
			return binary.AppendVarint(append(dst, tagNumber), v.Int())
		}
		dst = binary.AppendVarint(append(dst, tagTime), v.Int())
		return binary.AppendVarint(binary.AppendUvarint(dst, uint64(v.Nanos())), int64(v.Offset()))
	case envelope.StateBytes:
		return append(binary.AppendUvarint(append(dst, tagBytes), uint64(len(v.Bytes()))), v.Bytes()...)
	case envelope.StateItems:
		dst = binary.AppendVarint(append(dst, tagItems), int64(v.LowerBound()))
		dst = binary.AppendUvarint(dst, uint64(len(v.Items())))
		for _, item := range v.Items() {
			dst = appendValue(dst, item)
		}
		return dst
	case envelope.StateAbsent:
		return append(dst, tagAbsent)
	case envelope.StateUnchanged:
		return append(dst, tagUnchanged)
	default:
		return append(dst, tagNull)
	}
}

// readValue reads what appendValue wrote, and fails unless the value is valid for s.
func (r *Reader) readValue(s *envelope.Schema, a *envelope.Arena, depth int) envelope.Value {
	tag := r.ReadUvarint()
	isTime := s.Kind >= envelope.Time && s.Kind <= envelope.Instant
	switch {
	case tag == tagNull:
		return envelope.Null()
	case tag == tagAbsent:
		return envelope.Absent()
	case tag == tagUnchanged:
		return envelope.Unchanged()
	case tag == tagNumber && (isTime || s.Kind == envelope.Date || s.Kind <= envelope.Float):
		return envelope.IntValue(r.ReadVarint())
	case tag == tagTime && isTime:
		seconds := r.ReadVarint()
		nanos := r.ReadUvarint()
		offset := r.readOffset()
		if nanos < 1e9 {
			return envelope.TimeValue(seconds, int32(nanos), offset)
		}
	case tag == tagBytes:
		if b := r.ReadBytes(r.ReadUvarint()); s.Kind == envelope.Bytes || s.Kind == envelope.Text && utf8.Valid(b) ||
			s.Kind == envelope.Decimal && pgtext.IsDecimal(b) {
			return envelope.BytesValue(b)
		}
	case tag == tagItems && s.Kind >= envelope.Array && depth <= envelope.MaxDepth+pgtext.MaxDimensions:
		return r.readItems(s, a, depth)
	}
	r.Fail()
	return envelope.Null()
}

func (r *Reader) readOffset() int32 {
	offset := r.ReadVarint()
	if offset <= -tz.SecondsPerDay || offset >= tz.SecondsPerDay {
		r.Fail()
		return 0
	}
	return int32(offset)
}

func (r *Reader) readItems(s *envelope.Schema, a *envelope.Arena, depth int) envelope.Value {
	bound := int32(r.ReadVarint())
	count := r.readCount()
	if s.Kind == envelope.Struct && count != len(s.Fields) || s.Kind == envelope.Map && count%2 == 1 {
		r.Fail()
		return envelope.Null()
	}
	items := a.Values(count)
	for i := range items {
		item := s.Elem
		switch {
		case s.Kind == envelope.Struct:
			item = s.Fields[i].Schema
		case s.Kind == envelope.Map && i%2 == 0:
			item = s.Keys
		case s.Kind == envelope.Array && item.Kind < envelope.Array && len(r.Data) > 0 && r.Data[0] == tagItems:
			item = s // a further dimension
		}
		items[i] = r.readValue(item, a, depth+1)
	}
	return envelope.ItemsValue(items).WithLowerBound(bound)
}

// FlagIf returns bit if condition is true, and otherwise 0.
func FlagIf(condition bool, bit uint64) uint64 {
	if condition {
		return bit
	}
	return 0
}

// ReadPosition reads an LSN and a sequence number.
func (r *Reader) ReadPosition() envelope.Position {
	return envelope.Position{LSN: envelope.LSN(r.ReadUvarint()), Seq: r.ReadUvarint()}
}
