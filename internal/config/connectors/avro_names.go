package connectors

import (
	"fmt"
	"strings"
	"unicode/utf16"

	"github.com/walclock/walclock/internal/config"
)

// readSchemaNameAdjustment reads schema.name.adjustment.mode, and returns the function that applies it to a name.
func readSchemaNameAdjustment(k config.Keys) func(string) string {
	mode := k.Choice("schema.name.adjustment.mode", "none",
		"How schema names are made valid for Avro: with _ for each "+
			"character that it does not allow, or with _uXXXX for those and for _.",
		"none", "avro", "avro_unicode")
	return newAvroNameAdjuster(mode, true)
}

// readFieldNameAdjustment is readSchemaNameAdjustment for field.name.adjustment.mode.
func readFieldNameAdjustment(k config.Keys) func(string) string {
	return newAvroNameAdjuster(k.Choice("field.name.adjustment.mode", "none",
		"How column names are made valid for Avro, as for schemas.",
		"none", "avro", "avro_unicode"), false)
}

func newAvroNameAdjuster(mode string, keepDots bool) func(string) string {
	return func(name string) string {
		if mode == "none" {
			return name
		}
		var adjusted strings.Builder
		for i, c := range utf16.Encode([]rune(name)) {
			digit := c >= '0' && c <= '9'
			switch {
			case c|0x20 >= 'a' && c|0x20 <= 'z', i > 0 && (digit || c == '.' && keepDots):
				adjusted.WriteRune(rune(c))
			case mode == "avro_unicode":
				fmt.Fprintf(&adjusted, "_u%04x", c)
			case digit:
				adjusted.WriteString("_" + string(rune(c)))
			default:
				adjusted.WriteByte('_')
			}
		}
		return adjusted.String()
	}
}
