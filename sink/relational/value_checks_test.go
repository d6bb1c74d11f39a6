package relational

import (
	"math/big"
	"testing"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/pgtext"
	"github.com/walclock/walclock/sink/driver"
)

// FuzzValidateDigits compares with exact arithmetic whether a number fits DECIMAL(7,3).
func FuzzValidateDigits(f *testing.F) {
	for _, seed := range []string{
		"0", "-0.000", "9999.999", "10000", "0.0010", "0.0001", "1e3", "1e4", "12345e-3", "1.", ".5", "", "-", "1e",
		"0x1", "1.2.3",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		integerDigits, scale, ok := countDigits([]byte(text))
		if !ok || integerDigits > 1000 || scale > 1000 {
			return
		}
		number, ok := new(big.Rat).SetString(text)
		if !ok {
			return // a zero with a huge exponent
		}
		number.Abs(number).Mul(number, big.NewRat(1000, 1))
		expectedValid := number.IsInt() && number.Cmp(big.NewRat(1e7, 1)) < 0
		if cause := validateDigits(&driver.ColumnType{Class: driver.ClassDecimal, IntegerDigits: 4, Scale: 3},
			[]byte(text)); expectedValid != (cause == "") {
			t.Errorf("%q: expected valid=%t, got cause %q", text, expectedValid, cause)
		}
	})
}

func TestValueCheck_RejectsJSONThatWouldBeRounded(t *testing.T) {
	s := &envelope.Schema{Kind: envelope.Text}
	check := newValueCheck(&driver.ColumnType{Class: driver.ClassJSON, RoundsNumbers: true}, s, pgtext.NewFormatter(s))
	for text, expectedValid := range map[string]bool{
		`{"a": [0.1, 9223372036854775807, 1.50, "0.12345678901234567890"]}`: true,
		`[0.12345678901234567890]`: false,
		`[1e400]`:                  false,
	} {
		if fatal := check(envelope.StringValue(text)); expectedValid != (fatal == nil) {
			t.Errorf("%s: got %v", text, fatal)
		}
	}
}
