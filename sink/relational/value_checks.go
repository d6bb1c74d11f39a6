package relational

import (
	"bytes"
	"encoding/json"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/pgtext"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/sink/driver"
)

type appender = func([]byte, envelope.Value) []byte

// validator returns the reason why a value does not fit, or "" if it does.
type validator = func(envelope.Value) string

// newValueCheck returns the check that type t holds a value of schema s exactly, or nil if the database itself rejects
// every value that does not fit. Even in strict mode, databases silently round digits and trim spaces.
func newValueCheck(t *driver.ColumnType, s *envelope.Schema, text appender) valueCheck {
	var validate validator
	switch {
	case t.Class == driver.ClassArray && s.Kind == envelope.Array:
		return newArrayCheck(newValueCheck(t.Elem, s.Elem, pgtext.NewFormatter(s.Elem)))
	case isNumeric(t):
		validate = newNumberValidator(t, s, text)
	case hasDate(t) || t.Class == driver.ClassTime:
		validate = newTimeValidator(t, s)
	case t.Class == driver.ClassText || t.Class == driver.ClassBytes:
		validate = newLengthValidator(t, s, text)
	case t.Class == driver.ClassJSON && t.RoundsNumbers:
		validate = newTextValidator(text, validateJSONNumbers)
	}
	if validate == nil {
		return nil
	}
	return func(v envelope.Value) *errs.FatalError {
		if cause := validate(v); cause != "" {
			return errs.SQLTargetValueUnrepresentable.
				Errorf("the target's type %s cannot hold the value: %s", t.SQL, cause)
		}
		return nil
	}
}

func newArrayCheck(element valueCheck) valueCheck {
	if element == nil {
		return nil
	}
	var array valueCheck
	array = func(v envelope.Value) (fatal *errs.FatalError) {
		for i, items := 0, v.Items(); i < len(items) && fatal == nil; i++ {
			if items[i].HasItems() {
				fatal = array(items[i])
			} else if items[i].HasData() {
				fatal = element(items[i])
			}
		}
		return fatal
	}
	return array
}

func newTextValidator(text appender, validate func([]byte) string) validator {
	var scratch []byte
	return func(v envelope.Value) string {
		scratch = text(scratch[:0], v)
		return validate(scratch)
	}
}

const (
	causeOutOfRange        = "it is out of range"
	causeScaleExceeded     = "it has too many digits after the point"
	causeNotFinite         = "it is NaN or infinite"
	causePrecisionExceeded = "it has too many significant digits"
)

func newNumberValidator(t *driver.ColumnType, s *envelope.Schema, text appender) validator {
	switch {
	case t.Class == driver.ClassInteger && s.Kind == envelope.Int:
		return func(v envelope.Value) string { return causeIf(v.Int() < t.Min || v.Int() > t.Max, causeOutOfRange) }
	case t.Class == driver.ClassFloat && t.Scale == 0 && s.Kind == envelope.Float &&
		(t.Bits == 64 || s.Type == envelope.TypeFloat32):
		return func(v envelope.Value) string {
			return causeIf(t.IsFinite && (math.IsNaN(v.Float()) || math.IsInf(v.Float(), 0)), causeNotFinite)
		}
	case s.Kind == envelope.Decimal:
		return func(v envelope.Value) string { return validateDigits(t, v.Bytes()) }
	}
	return newTextValidator(text, func(number []byte) string { return validateDigits(t, number) })
}

func causeIf(failed bool, cause string) string {
	if failed {
		return cause
	}
	return ""
}

func validateDigits(t *driver.ColumnType, number []byte) string {
	integerDigits, scale, ok := countDigits(number)
	if !ok {
		switch string(number) {
		case "NaN", "Infinity", "-Infinity":
			return causeIf(t.IsFinite, causeNotFinite)
		}
		return "it is not a number"
	}
	if t.Class == driver.ClassFloat && t.Scale == 0 {
		return causeIf(!roundTripsAsFloat(number, t.Bits), causePrecisionExceeded)
	}
	if integerDigits > t.IntegerDigits {
		return causeOutOfRange
	}
	return causeIf(scale > t.Scale, causeScaleExceeded)
}

// countDigits returns how many digits a number needs before and after the point. Either is negative if zeros separate
// the significant digits from the point on the other side.
func countDigits(number []byte) (integerDigits, scale int, ok bool) {
	if len(number) > 0 && (number[0] == '-' || number[0] == '+') {
		number = number[1:]
	}
	digits := 0
	point := -1
	first := -1
	last := -1
	exponent := int64(0)
scan:
	for i, c := range number {
		switch {
		case c == '.' && point < 0:
			point = digits
		case c == 'e' || c == 'E':
			var err error
			exponent, err = strconv.ParseInt(string(number[i+1:]), 10, 32)
			if err != nil {
				return 0, 0, false
			}
			break scan
		case c < '0' || c > '9':
			return 0, 0, false
		default:
			if c != '0' {
				last = digits
				if first < 0 {
					first = digits
				}
			}
			digits++
		}
	}
	if point < 0 {
		point = digits
	}
	point += int(exponent)
	if first < 0 {
		return math.MinInt32, math.MinInt32, digits > 0
	}
	return point - first, last + 1 - point, true
}

// roundTripsAsFloat reports whether number keeps its significant digits in a float of that many bits.
func roundTripsAsFloat(number []byte, bits int) bool {
	f, err := strconv.ParseFloat(string(number), bits)
	if err != nil {
		return false
	}
	significant := func(text []byte) string {
		text, _, _ = bytes.Cut(bytes.ToLower(text), []byte("e"))
		return string(bytes.Trim(bytes.ReplaceAll(text, []byte("."), nil), "+-0"))
	}
	digits := significant(number)
	return digits == significant(strconv.AppendFloat(nil, f, 'e', -1, bits)) ||
		digits == significant(strconv.AppendFloat(nil, f, 'e', -1, 64))
}

func validateJSONNumbers(text []byte) string {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	for {
		token, err := decoder.Token()
		if err != nil {
			return "" // the database validates the syntax
		}
		if number, ok := token.(json.Number); ok {
			if _, err := number.Int64(); err != nil && !roundTripsAsFloat([]byte(number), 64) {
				return "it has a number with too many significant digits"
			}
		}
	}
}

func newTimeValidator(t *driver.ColumnType, s *envelope.Schema) validator {
	isTimestamp := s.Kind == envelope.Timestamp || s.Kind == envelope.Instant
	switch {
	case s.Kind == envelope.Text:
		return nil
	case t.Class == driver.ClassTime && s.Kind != envelope.Time ||
		hasDate(t) && !isTimestamp && s.Kind != envelope.Date:
		return func(envelope.Value) string { return "it is of another type" }
	}
	resolutionNanos := int32(math.Pow10(9 - t.Scale))
	return func(v envelope.Value) string {
		if v.IsInfinite() {
			return causeIf(t.IsFinite, "it is infinite")
		}
		seconds := v.Int()
		if s.Kind == envelope.Date {
			seconds *= secondsPerDay
		}
		switch {
		case hasDate(t) && (seconds < t.Min || seconds > t.Max):
			return "it is out of range"
		case t.Class == driver.ClassDate && (seconds%secondsPerDay != 0 || v.Nanos() != 0):
			return "it has a time of day"
		}
		return causeIf(v.Nanos()%resolutionNanos != 0, causeScaleExceeded)
	}
}

func newLengthValidator(t *driver.ColumnType, s *envelope.Schema, text appender) validator {
	if t.MaxChars == 0 && t.MaxBytes == 0 {
		return nil
	}
	keepsSpaces := !t.IsPadded || s.Origin.Type == "bpchar"
	validate := func(value []byte) string {
		switch {
		case t.MaxBytes > 0 && len(value) > t.MaxBytes ||
			t.MaxChars > 0 && len(value) > t.MaxChars && utf8.RuneCount(value) > t.MaxChars:
			return "it is too long"
		case t.Class == driver.ClassBytes:
			return causeIf(t.IsPadded && len(value) < t.MaxBytes, "it is too short")
		}
		return causeIf(!keepsSpaces && bytes.HasSuffix(value, []byte(" ")), "it ends in a space")
	}
	if s.Kind == envelope.Text || s.Kind == envelope.Bytes && t.Class == driver.ClassBytes {
		return func(v envelope.Value) string { return validate(v.Bytes()) }
	}
	return newTextValidator(text, validate)
}
