package pgtext

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
)

// NewParser returns a function that reads PostgreSQL's text for a schema's values, as the server prints it under
// DateStyle=ISO, IntervalStyle=postgres, bytea_output=hex and lc_monetary=C. The value borrows from text and a. The
// function is safe for concurrent use, and its errors are fatal.
func NewParser(s *envelope.Schema) func(text []byte, a *envelope.Arena) (envelope.Value, error) {
	switch kind := s.Kind; kind {
	case envelope.Bool:
		return parseBool
	case envelope.Int:
		return parseInteger
	case envelope.Float:
		bitSize := s.Type.FloatBits()
		return func(text []byte, _ *envelope.Arena) (envelope.Value, error) {
			f, ok := ParseFloat(text, bitSize)
			return ValidateResult(envelope.FloatValue(f), ok, s)
		}
	case envelope.Decimal:
		if s.Origin.Type == "money" {
			return parseMoney
		}
		return func(text []byte, _ *envelope.Arena) (envelope.Value, error) {
			return ValidateResult(envelope.BytesValue(text), IsDecimal(text), s)
		}
	case envelope.Text:
		return parseText
	case envelope.Bytes:
		return parseBytea
	case envelope.Date, envelope.Time, envelope.ZonedTime, envelope.Timestamp, envelope.Instant:
		return func(text []byte, _ *envelope.Arena) (envelope.Value, error) {
			v, ok := ParseTime(kind, text)
			return ValidateResult(v, ok, s)
		}
	case envelope.Array:
		return newArrayParser(s.Elem)
	default:
		return func([]byte, *envelope.Arena) (envelope.Value, error) {
			return envelope.Null(), newInvalidValueError(string(s.Type))
		}
	}
}

// ValidateResult returns v if ok is true, and otherwise a fatal error that names the type of s.
func ValidateResult(v envelope.Value, ok bool, s *envelope.Schema) (envelope.Value, error) {
	if !ok {
		return envelope.Null(), newInvalidValueError(cmp.Or(s.Origin.Type, s.Name, string(s.Type)))
	}
	return v, nil
}

func newInvalidValueError(typeName string) *errs.FatalError {
	return errs.ValueMalformed.Errorf("a value is not a valid %s", typeName)
}

func parseBool(text []byte, _ *envelope.Arena) (envelope.Value, error) {
	if len(text) != 1 || text[0] != 't' && text[0] != 'f' {
		return envelope.Null(), newInvalidValueError("boolean")
	}
	return envelope.BoolValue(text[0] == 't'), nil
}

func parseInteger(text []byte, _ *envelope.Arena) (envelope.Value, error) {
	n, length := ScanInt(text)
	if length == 0 || length != len(text) {
		return envelope.Null(), newInvalidValueError("integer")
	}
	return envelope.IntValue(n), nil
}

// ScanInt reads the integer that text starts with. length is 0 when there is none, or it needs more than 64 bits.
func ScanInt(text []byte) (n int64, length int) {
	start := 0
	if len(text) > 0 && text[0] == '-' {
		start = 1
	}
	var magnitude uint64
	for length = start; length < len(text) && IsDigit(text[length]); length++ {
		magnitude = magnitude*10 + uint64(text[length]-'0')
	}
	if length == start || length-start > 19 || magnitude > math.MaxInt64+uint64(start) {
		return 0, 0
	}
	if start == 1 {
		return -int64(magnitude), length
	}
	return int64(magnitude), length
}

// ParseFloat is [strconv.ParseFloat] without an allocation.
func ParseFloat(text []byte, bitSize int) (float64, bool) {
	f, err := strconv.ParseFloat(envelope.BorrowString(text), bitSize)
	return f, err == nil
}

func parseText(text []byte, _ *envelope.Arena) (envelope.Value, error) {
	if !utf8.Valid(text) {
		return envelope.Null(), errs.ValueNotUTF8.Errorf("a text value is not valid UTF-8").
			WithRemedy("correct the value, or exclude the column")
	}
	return envelope.BytesValue(text), nil
}

func parseBytea(text []byte, a *envelope.Arena) (envelope.Value, error) {
	digits, isHex := bytes.CutPrefix(text, []byte(`\x`))
	out := a.Bytes(len(digits) / 2)
	if _, err := hex.Decode(out, digits); err != nil || !isHex {
		return envelope.Null(), newInvalidValueError("bytea")
	}
	return envelope.BytesValue(out), nil
}

func parseMoney(text []byte, a *envelope.Arena) (envelope.Value, error) {
	out := a.Bytes(len(text))[:0]
	for _, c := range text {
		if c != '$' && c != ',' {
			out = append(out, c)
		}
	}
	if !IsDecimal(out) {
		return envelope.Null(), newInvalidValueError("money")
	}
	return envelope.BytesValue(out), nil
}

// IsDecimal reports whether text is a value of the kind Decimal.
func IsDecimal(text []byte) bool {
	digits := 0
	hasPoint := false
	for i, c := range text {
		switch {
		case IsDigit(c):
			digits++
		case c == '-' && i == 0:
		case c == '.' && !hasPoint && digits > 0:
			digits = 0
			hasPoint = true
		default:
			return string(text) == "NaN" || string(text) == "Infinity" || string(text) == "-Infinity"
		}
	}
	return digits > 0
}
