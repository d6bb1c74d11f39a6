package connect

import (
	"bytes"
	"encoding/binary"
	"math/big"
	"math/bits"
	"strconv"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/pgtext"
)

func isFinite(decimal []byte) bool {
	return len(decimal) > 0 && pgtext.IsDigit(decimal[len(decimal)-1])
}

// CountScale returns how many digits follow a decimal's point.
func CountScale(decimal []byte) int {
	if point := bytes.IndexByte(decimal, '.'); point >= 0 {
		return len(decimal) - point - 1
	}
	return 0
}

// GetDecimalScale returns the scale of Connect's Decimal.
func GetDecimalScale(s *envelope.Schema) (int, bool) {
	scale, err := strconv.Atoi(s.Parameter(envelope.ParameterScale))
	return scale, err == nil && scale >= -envelope.MaxScale && scale <= envelope.MaxScale
}

func newDecimalMapping(s, connectSchema *envelope.Schema) scalarMapping {
	switch s.Type {
	case envelope.TypeBytes:
		if scale, ok := GetDecimalScale(s); ok {
			return newFixedDecimalMapping(scale)
		}
	case envelope.TypeStruct:
		connectSchema.Fields = []envelope.Field{
			envelope.NewRequiredField("scale", envelope.TypeInt32),
			envelope.NewRequiredField("value", envelope.TypeBytes),
		}
		return scalarMapping{encodeVariableDecimal, decodeVariableDecimal}
	case envelope.TypeFloat64:
		return newRoundTripMapping(encodeDoubleDecimal, decodeDoubleDecimal)
	case envelope.TypeString:
		return scalarMapping{encodeStringDecimal, decodeStringDecimal}
	}
	return scalarMapping{}
}

func newFixedDecimalMapping(scale int) scalarMapping {
	return scalarMapping{
		toConnect: func(v envelope.Value, a *envelope.Arena) (envelope.Value, bool) {
			if !isFinite(v.Bytes()) {
				return envelope.Null(), false
			}
			unscaled, isExact := Unscale(v.Bytes(), scale, a)
			return envelope.BytesValue(unscaled), isExact
		},
		fromConnect: func(connectValue envelope.Value, a *envelope.Arena) (envelope.Value, bool) {
			return decodeDecimal(connectValue.Bytes(), int64(scale), a)
		},
	}
}

func encodeVariableDecimal(v envelope.Value, a *envelope.Arena) (envelope.Value, bool) {
	text := v.Bytes()
	if !isFinite(text) {
		return envelope.Null(), false
	}
	if CountScale(text) > 0 {
		text = bytes.TrimSuffix(bytes.TrimRight(text, "0"), []byte("."))
	}
	scale := CountScale(text)
	unscaled, isExact := Unscale(text, scale, a)
	items := a.Values(2)
	items[0] = envelope.IntValue(int64(scale))
	items[1] = envelope.BytesValue(unscaled)
	return envelope.ItemsValue(items), isExact && len(text) == len(v.Bytes()) && scale <= envelope.MaxScale
}

func decodeVariableDecimal(connectValue envelope.Value, a *envelope.Arena) (envelope.Value, bool) {
	return decodeDecimal(connectValue.Items()[1].Bytes(), connectValue.Items()[0].Int(), a)
}

func decodeDecimal(unscaled []byte, scale int64, a *envelope.Arena) (envelope.Value, bool) {
	if scale < -envelope.MaxScale || scale > envelope.MaxScale || len(unscaled) == 0 ||
		len(unscaled) > envelope.MaxUnscaledLength {
		return envelope.Null(), false
	}
	return envelope.BytesValue(Rescale(unscaled, int(scale), a)), true
}

func encodeDoubleDecimal(v envelope.Value, _ *envelope.Arena) envelope.Value {
	f, _ := pgtext.ParseFloat(v.Bytes(), 64) // too large is infinite, as in Java
	return envelope.FloatValue(f)
}

func decodeDoubleDecimal(connectValue envelope.Value, a *envelope.Arena) (envelope.Value, bool) {
	if name := pgtext.FormatSpecialFloat(connectValue.Float()); name != "" {
		return envelope.StringValue(name), true
	}
	return envelope.BytesValue(strconv.AppendFloat(a.Bytes(24)[:0], connectValue.Float(), 'f', -1, 64)), true
}

// specialDecimals pairs PostgreSQL's names with Debezium's.
var specialDecimals = [...][2]string{
	{"NaN", "NAN"}, {"Infinity", "POSITIVE_INFINITY"}, {"-Infinity", "NEGATIVE_INFINITY"},
}

func renameSpecialDecimal(v envelope.Value, from, to int) envelope.Value {
	for _, names := range specialDecimals {
		if string(v.Bytes()) == names[from] {
			return envelope.StringValue(names[to])
		}
	}
	return v
}

func encodeStringDecimal(v envelope.Value, _ *envelope.Arena) (envelope.Value, bool) {
	return renameSpecialDecimal(v, 0, 1), true
}

func decodeStringDecimal(connectValue envelope.Value, _ *envelope.Arena) (envelope.Value, bool) {
	v := renameSpecialDecimal(connectValue, 1, 0)
	return v, pgtext.IsDecimal(v.Bytes())
}

// Unscale returns a finite decimal times 10 to the power of scale, in the shortest big-endian two's complement, and
// whether [Rescale] would return the same digits. Halves are rounded away from zero.
func Unscale(decimal []byte, scale int, a *envelope.Arena) (unscaled []byte, isExact bool) {
	shift := scale - CountScale(decimal)
	if shift < 0 || len(decimal)+shift > 18 {
		unscaled = unscaleBig(decimal, shift)
		return unscaled, shift == 0 || bytes.Equal(Rescale(unscaled, scale, a), decimal)
	}
	var n int64
	for _, c := range decimal {
		if pgtext.IsDigit(c) {
			n = n*10 + int64(c-'0')
		}
	}
	n *= pgtext.PowersOfTen[shift]
	if decimal[0] == '-' {
		n = -n
	}
	out := a.Bytes(8)
	binary.BigEndian.PutUint64(out, uint64(n))
	return out[7-bits.Len64(uint64(n^n>>63))/8:], shift == 0
}

var bigOne = big.NewInt(1)

func unscaleBig(decimal []byte, shift int) []byte {
	digits, negative := bytes.CutPrefix(decimal, []byte("-"))
	n, _ := new(big.Int).SetString(string(bytes.Replace(digits, []byte("."), nil, 1)), 10)
	power := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(max(shift, -shift))), nil)
	if shift >= 0 {
		n.Mul(n, power)
	} else {
		n.Add(n, new(big.Int).Rsh(power, 1)).Quo(n, power)
	}
	negative = negative && n.Sign() != 0
	if negative {
		n.Sub(n, bigOne)
	}
	out := n.FillBytes(make([]byte, n.BitLen()/8+1))
	if negative {
		invertBits(out)
	}
	return out
}

func invertBits(b []byte) {
	for i := range b {
		b[i] = ^b[i]
	}
}

// Rescale is the inverse of [Unscale].
func Rescale(unscaled []byte, scale int, a *envelope.Arena) []byte {
	var buffer [20]byte
	digits, negative := appendMagnitude(buffer[:0], unscaled)
	out := a.Bytes(len(digits) + max(scale, -scale) + 2)[:0]
	if negative {
		out = append(out, '-')
	}
	return appendScaled(out, digits, scale)
}

// appendMagnitude writes the digits of a big-endian two's complement number.
func appendMagnitude(dst, unscaled []byte) (digits []byte, negative bool) {
	negative = len(unscaled) > 0 && unscaled[0] >= 0x80
	if len(unscaled) > 8 {
		n := new(big.Int).SetBytes(unscaled)
		if negative {
			n.Sub(new(big.Int).Lsh(bigOne, uint(8*len(unscaled))), n)
		}
		return append(dst, n.Text(10)...), negative
	}
	var n uint64
	for _, b := range unscaled {
		n = n<<8 | uint64(b)
	}
	if negative {
		n = 1<<(8*len(unscaled)) - n
	}
	return strconv.AppendUint(dst, n, 10), negative
}

// appendScaled writes digits, which have no leading zero, with the point scale places from their end.
func appendScaled(dst, digits []byte, scale int) []byte {
	switch integerDigitCount := len(digits) - scale; {
	case scale <= 0 && digits[0] == '0':
		return append(dst, '0')
	case scale <= 0:
		return appendZeros(append(dst, digits...), -scale)
	case integerDigitCount > 0:
		return append(append(append(dst, digits[:integerDigitCount]...), '.'), digits[integerDigitCount:]...)
	default:
		return append(appendZeros(append(dst, "0."...), -integerDigitCount), digits...)
	}
}

func appendZeros(dst []byte, count int) []byte {
	for range count {
		dst = append(dst, '0')
	}
	return dst
}

// AppendJavaDecimal writes a number as BigDecimal.toString does.
func AppendJavaDecimal(dst, unscaled []byte, scale int) []byte {
	var buffer [20]byte
	digits, negative := appendMagnitude(buffer[:0], unscaled)
	if negative {
		dst = append(dst, '-')
	}
	exponent := len(digits) - 1 - scale
	if scale >= 0 && exponent >= -6 {
		return appendScaled(dst, digits, scale)
	}
	dst = append(appendScaled(dst, digits, len(digits)-1), 'E')
	if exponent > 0 {
		dst = append(dst, '+')
	}
	return strconv.AppendInt(dst, int64(exponent), 10)
}

// NormalizeDecimal returns a number that may have an exponent as the plain digits of a Decimal.
func NormalizeDecimal(number []byte, a *envelope.Arena) ([]byte, bool) {
	if len(number) > envelope.MaxDecimalLength {
		return nil, false
	}
	e := bytes.IndexAny(number, "eE")
	if e < 0 {
		return number, pgtext.IsDecimal(number)
	}
	mantissa := number[:e]
	exponent, err := strconv.Atoi(envelope.BorrowString(number[e+1:]))
	if err != nil || exponent < -envelope.MaxScale || exponent > envelope.MaxScale || !pgtext.IsDecimal(mantissa) ||
		!isFinite(mantissa) {
		return nil, false
	}
	unscaled, _ := Unscale(mantissa, CountScale(mantissa), a)
	return Rescale(unscaled, CountScale(mantissa)-exponent, a), true
}
