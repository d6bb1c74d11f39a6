package mapping

import (
	"hash/maphash"
	"math/bits"

	"github.com/walclock/walclock/envelope"
)

var hashSeed = maphash.MakeSeed()

// HashValue mixes value into hash. Results are comparable only within one process.
func HashValue(hash uint64, value envelope.Value) uint64 {
	word := uint64(value.Int()) + uint64(value.Nanos())<<32
	if data := value.Bytes(); data != nil {
		word = maphash.Bytes(hashSeed, data)
	}
	for _, item := range value.Items() {
		word = HashValue(word, item)
	}
	high, low := bits.Mul64(hash^word^0xa0761d6478bd642f, 0xe7037ed1a0b428db)
	return high ^ low
}

// FillUnknown replaces each unknown element of values with that of base, and reports whether any is still unknown.
func FillUnknown(values, base []envelope.Value) (isPartial bool) {
	for index, value := range values {
		if value.IsUnknown() {
			values[index] = base[index]
			isPartial = isPartial || base[index].IsUnknown()
		}
	}
	return isPartial
}

// getItem returns an item of value, or an absent value if index is out of range.
func getItem(value envelope.Value, index int) envelope.Value {
	if items := value.Items(); index < len(items) {
		return items[index]
	}
	return envelope.Absent()
}
