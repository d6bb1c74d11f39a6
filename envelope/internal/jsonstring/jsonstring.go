package jsonstring

import (
	"bytes"
	"encoding/binary"
	"encoding/json/jsontext"
	"math/bits"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/walclock/walclock/envelope"
)

// Unquote decodes the JSON string at the start of data. data[0] is its opening quote, and the next plainLength bytes
// have been counted by [CountPlainPrefix]. text borrows from data if the string has no escape, and from a otherwise.
// length includes both quotes. It is 0 if the string is malformed, or is not valid UTF-8.
func Unquote(data []byte, plainLength int, a *envelope.Arena) (text []byte, length int) {
	hasEscape := false
	end := 1 + plainLength
	for ; end < len(data) && data[end] != '"'; end++ {
		if data[end] == '\\' {
			hasEscape = true
			end++
		} else if data[end] < ' ' {
			return nil, 0
		}
	}
	if end >= len(data) {
		return nil, 0
	}
	length = end + 1
	if !hasEscape && utf8.Valid(data[1:end]) {
		return data[1:end], length
	}
	text, err := jsontext.AppendUnquote(a.Bytes(length)[:0], data[:length])
	if err != nil {
		return nil, 0
	}
	return text, length
}

// CountPlainPrefix returns how many of text's first bytes are ASCII that represents itself in a JSON string.
func CountPlainPrefix(text []byte) int {
	const ones, highBits = 0x0101010101010101, 0x8080808080808080
	n := 0
	for ; n+8 <= len(text); n += 8 {
		// Eight bytes at once: a high bit appears at the first byte that is not ASCII, a control, a quote or a
		// backslash.
		word := binary.LittleEndian.Uint64(text[n:])
		found := (word | (word - ones*' ') | (word ^ ones*'"' - ones) | (word ^ ones*'\\' - ones)) & highBits
		if found != 0 {
			return n + bits.TrailingZeros64(found)/8
		}
	}
	for n < len(text) && text[n]-' ' < utf8.RuneSelf-' ' && text[n] != '"' && text[n] != '\\' {
		n++
	}
	return n
}

// The controls that have an escape of one letter, and those letters.
const (
	escapedBytes  = "\"\\\b\t\n\f\r"
	escapeLetters = `"\btnfr`
)

// AppendQuoted appends UTF-8 text as a JSON string, escaped as Jackson does. [jsontext.AppendQuote] cannot replace it:
// Jackson writes upper-case hexadecimal and escapes supplementary characters as surrogate pairs, and a key's bytes
// determine its partition. TestDebezium_RandomTablesMatchBytesAndPartitions in itest/parity compares them.
func AppendQuoted(dst, text []byte) []byte {
	dst = append(dst, '"')
	for {
		n := CountPlainPrefix(text)
		for n < len(text) && text[n] >= utf8.RuneSelf && text[n] < 0xf0 {
			n++
		}
		dst = append(dst, text[:n]...)
		if n == len(text) {
			return append(dst, '"')
		}
		switch c := text[n]; {
		case c == '"' || c == '\\':
			dst = append(dst, '\\', c)
			n++
		case c < ' ':
			dst = appendControl(dst, c)
			n++
		case c >= 0xf0:
			r, size := utf8.DecodeRune(text[n:])
			high, low := utf16.EncodeRune(r)
			dst = appendUnicodeEscape(appendUnicodeEscape(dst, high), low)
			n += size
		}
		text = text[n:]
	}
}

func appendControl(dst []byte, c byte) []byte {
	if i := bytes.IndexByte([]byte(escapedBytes), c); i >= 0 {
		return append(dst, '\\', escapeLetters[i])
	}
	return appendUnicodeEscape(dst, rune(c))
}

const upperHex = "0123456789ABCDEF"

func appendUnicodeEscape(dst []byte, r rune) []byte {
	return append(dst, '\\', 'u', upperHex[r>>12&15], upperHex[r>>8&15], upperHex[r>>4&15], upperHex[r&15])
}
