package envelope

import (
	"bytes"
	"math"
	"slices"
	"unsafe"

	"github.com/walclock/walclock/internal/tz"
)

// Value is one datum, read according to its schema's [Kind]. The zero Value is NULL.
// It borrows its bytes and items: [Arena.Clone] makes a copy that outlives them.
type Value struct {
	data  unsafe.Pointer // the first byte or item
	num   int64          // the number, or how many bytes or items there are
	extra int32          // a time's nanoseconds, an array's lower bound less one, or constantText
	meta  int32          // the state in the low byte, and a time's UTC offset above it
}

const constantText = 1

// ValueState identifies which fields of a [Value] are in use.
type ValueState uint8

const (
	StateNull ValueState = iota
	StateAbsent
	StateUnchanged
	StateNumber
	StateBytes
	StateItems
)

// Infinity and NegativeInfinity are the Int of a date or timestamp that is PostgreSQL's infinity or -infinity.
const (
	Infinity         = math.MaxInt64
	NegativeInfinity = math.MinInt64
)

// Null is SQL's NULL.
func Null() Value { return Value{} }

// Absent represents a column that the source did not send, such as the non-key columns of a deleted row.
func Absent() Value { return Value{meta: int32(StateAbsent)} }

// Unchanged represents a large (TOASTed) value that an update left as it was, and that the source did not send.
func Unchanged() Value { return Value{meta: int32(StateUnchanged)} }

// IntValue returns an Int, or a Date from days since 1970.
func IntValue(n int64) Value { return Value{num: n, meta: int32(StateNumber)} }

// BoolValue returns a Bool.
func BoolValue(b bool) Value {
	if b {
		return IntValue(1)
	}
	return IntValue(0)
}

// FloatValue returns a Float.
func FloatValue(f float64) Value { return IntValue(int64(math.Float64bits(f))) }

// TimeValue returns a Time, ZonedTime, Timestamp or Instant. seconds counts in UTC, nanos is in [0, 1e9), and offset is
// the seconds east of UTC at which the value is shown.
func TimeValue(seconds int64, nanos, offset int32) Value {
	return Value{num: seconds, extra: nanos, meta: offset<<8 | int32(StateNumber)}
}

// EpochValue returns the time that is count units after 1970, with UnitsPerSecond units to a second.
func EpochValue(count, unitsPerSecond int64) Value {
	seconds, fraction := tz.FloorDivMod(count, unitsPerSecond)
	return TimeValue(seconds, int32(fraction*(1e9/unitsPerSecond)), 0)
}

// BytesValue returns a Text, Decimal or Bytes that borrows b.
func BytesValue(b []byte) Value {
	return Value{data: unsafe.Pointer(unsafe.SliceData(b)), num: int64(len(b)), meta: int32(StateBytes)}
}

// StringValue returns a Text, Decimal or Bytes.
func StringValue(s string) Value {
	return Value{data: unsafe.Pointer(unsafe.StringData(s)), num: int64(len(s)), meta: int32(StateBytes)}
}

// ConstantValue returns a Text that many records share. An encoder may cache its encoding by address, so s must never
// change.
func ConstantValue(s string) Value {
	v := StringValue(s)
	v.extra = constantText
	return v
}

// ItemsValue returns a Struct, Array or Map that borrows items.
func ItemsValue(items []Value) Value {
	return Value{data: unsafe.Pointer(unsafe.SliceData(items)), num: int64(len(items)), meta: int32(StateItems)}
}

// State returns the value's state.
func (v Value) State() ValueState { return ValueState(v.meta) }

// IsNull reports whether v is NULL, which absent and unchanged values are not.
func (v Value) IsNull() bool { return v.State() == StateNull }

// IsAbsent reports whether v is [Absent].
func (v Value) IsAbsent() bool { return v.State() == StateAbsent }

// IsUnchanged reports whether v is [Unchanged].
func (v Value) IsUnchanged() bool { return v.State() == StateUnchanged }

// IsUnknown reports whether v is absent or unchanged: the row has a value that this record does not carry.
func (v Value) IsUnknown() bool { return v.IsAbsent() || v.IsUnchanged() }

// HasData reports whether v is neither NULL, absent nor unchanged.
func (v Value) HasData() bool { return v.State() >= StateNumber }

// HasItems reports whether v is a struct, map or array. Inside an array of scalars it is one more dimension.
func (v Value) HasItems() bool { return v.State() == StateItems }

// Int returns an integer, a date's days, or a time's seconds in UTC.
func (v Value) Int() int64 { return v.num }

// Bool returns a boolean.
func (v Value) Bool() bool { return v.num != 0 }

// Float returns a float.
func (v Value) Float() float64 { return math.Float64frombits(uint64(v.num)) }

// IsInfinite reports whether a date or timestamp is infinity or -infinity.
func (v Value) IsInfinite() bool { return v.num == Infinity || v.num == NegativeInfinity }

// Nanos returns a time's fraction of a second.
func (v Value) Nanos() int32 { return v.extra }

// Offset returns the seconds east of UTC at which a time is shown.
func (v Value) Offset() int32 { return v.meta >> 8 }

// LocalSeconds returns a finite time's seconds in its local time.
func (v Value) LocalSeconds() int64 { return v.num + int64(v.Offset()) }

// Bytes returns the bytes of a Text, Decimal or Bytes, or nil for any other value. They must not be changed.
func (v Value) Bytes() []byte {
	if v.State() != StateBytes {
		return nil
	}
	return unsafe.Slice((*byte)(v.data), v.num)
}

// Items returns a struct's fields, an array's elements or a map's keys and values in turn, or nil for any other value.
func (v Value) Items() []Value {
	if v.State() != StateItems {
		return nil
	}
	return unsafe.Slice((*Value)(v.data), v.num)
}

// LowerBound returns the subscript of an array's first element.
func (v Value) LowerBound() int32 { return v.extra + 1 }

// WithLowerBound returns the array with its first element at another subscript than 1.
func (v Value) WithLowerBound(bound int32) Value {
	v.extra = bound - 1
	return v
}

// Equal reports whether two values of one schema are the same in every respect, offsets included.
func (v Value) Equal(w Value) bool {
	return v.num == w.num && v.meta == w.meta && (v.extra == w.extra || v.State() == StateBytes) &&
		bytes.Equal(v.Bytes(), w.Bytes()) && slices.EqualFunc(v.Items(), w.Items(), Value.Equal)
}

// IsConstant reports whether a Text was made by [ConstantValue].
func (v Value) IsConstant() bool { return v.extra == constantText }

// ItemAt returns the item of v at index, or NULL if there is none.
func ItemAt(v Value, index int) Value {
	if items := v.Items(); index >= 0 && index < len(items) {
		return items[index]
	}
	return Null()
}

// BorrowString returns b as a string that must not outlive it.
func BorrowString(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// CloneToHeap returns a copy of v on the heap, for a plan to keep.
func CloneToHeap(v Value) Value {
	switch v.State() {
	case StateBytes:
		return BytesValue(bytes.Clone(v.Bytes()))
	case StateItems:
		items := make([]Value, len(v.Items()))
		for i, item := range v.Items() {
			items[i] = CloneToHeap(item)
		}
		return ItemsValue(items).WithLowerBound(v.LowerBound())
	default:
		return v
	}
}
