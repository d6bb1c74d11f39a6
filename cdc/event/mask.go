package event

import (
	"encoding/hex"
	"hash"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/walclock/walclock/cdc/privacy"
	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/envelope"
)

type maskFunc func(envelope.Value, *envelope.Arena) envelope.Value

// minKeyHashLength is the number of hexadecimal digits, 128 bits, below which the hashes of two keys could collide.
const minKeyHashLength = 32

// widenForKeyHash raises the declared length of a key column, to which its hash is cut, to minKeyHashLength.
func widenForKeyHash(schema *envelope.Schema) {
	if schema.Origin.Size != envelope.Unsized {
		schema.Origin.Size = max(schema.Origin.Size, minKeyHashLength)
	}
}

func supportsMask(schema *envelope.Schema, mask *settings.Mask) bool {
	return privacy.IsTextSchema(schema) || mask.Truncate && schema.Kind == envelope.Bytes
}

// compileMask adds Debezium's parameters to a column's schema, and returns the function that masks its values.
func compileMask(schema *envelope.Schema, mask *settings.Mask) maskFunc {
	if mask.Truncate {
		schema.Protection = envelope.NewProtection(envelope.Truncated, mask.Length)
		parameter := envelope.Parameter{Name: "truncateLength", Value: strconv.Itoa(mask.Length)}
		schema.Parameters = append(schema.Parameters, parameter)
		return newTruncator(mask.Length, privacy.IsTextSchema(schema))
	}
	schema.Parameters = append(schema.Parameters, envelope.Parameter{Name: "masked", Value: "true"})
	if mask.Hash != nil {
		digest := mask.Hash()
		digest.Write([]byte(mask.Salt))
		schema.Protection = envelope.NewProtection(envelope.Hashed, envelope.FingerprintRule(digest.Sum(nil)))
		return newHasher(digest, []byte(mask.Salt), schema.Origin.Size)
	}
	schema.Protection = envelope.NewProtection(envelope.Masked, 0)
	if schema.Origin.Size != envelope.Unsized {
		schema.Origin.Size = max(schema.Origin.Size, mask.Length) // a target's column must hold the mask
	}
	asterisks := envelope.StringValue(strings.Repeat("*", mask.Length))
	return func(envelope.Value, *envelope.Arena) envelope.Value { return asterisks }
}

// newTruncator counts text in UTF-16 code units as Java does, but never splits a surrogate pair.
func newTruncator(maxLength int, isText bool) maskFunc {
	return func(value envelope.Value, _ *envelope.Arena) envelope.Value {
		data := value.Bytes()
		if len(data) <= maxLength {
			return value
		}
		if !isText {
			return envelope.BytesValue(data[:maxLength])
		}
		unitCount := 0
		for offset, char := range string(data[:min(len(data), 4*maxLength+4)]) {
			unitCount += utf16.RuneLen(char)
			if unitCount > maxLength {
				return envelope.BytesValue(data[:offset])
			}
		}
		return value
	}
}

func newHasher(digest hash.Hash, salt []byte, maxLength int) maskFunc {
	return func(value envelope.Value, arena *envelope.Arena) envelope.Value {
		if value.IsNull() {
			return value
		}
		digest.Reset()
		digest.Write(salt)
		digest.Write(value.Bytes())
		text := arena.Bytes(2 * digest.Size())
		hex.Encode(text, digest.Sum(arena.Bytes(digest.Size())[:0]))
		if maxLength != envelope.Unsized {
			text = text[:min(maxLength, len(text))]
		}
		return envelope.BytesValue(text)
	}
}
