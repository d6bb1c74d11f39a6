package converter

import (
	"bytes"
	"math"
	"strconv"

	"github.com/walclock/walclock/envelope/pgtext"
)

// appendJavaFloat writes a float of 32 or 64 bits as Java 19 and later do.
func appendJavaFloat(dst []byte, f float64, bitSize int) []byte {
	start := len(dst)
	if magnitude := math.Abs(f); f == 0 || magnitude >= 1e-3 && magnitude < 1e7 {
		dst = strconv.AppendFloat(dst, f, 'f', -1, bitSize)
		if f == math.Trunc(f) {
			dst = append(dst, ".0"...)
		}
		return dst
	}
	if name := pgtext.FormatSpecialFloat(f); name != "" {
		return append(dst, name...)
	}
	dst = strconv.AppendFloat(dst, f, 'e', -1, bitSize)
	if bytes.IndexByte(dst[start:], '.') < 0 {
		dst = strconv.AppendFloat(dst[:start], f, 'e', 1, bitSize)
	}
	e := bytes.LastIndexByte(dst, 'e')
	exponent, _ := pgtext.ScanInt(bytes.TrimPrefix(dst[e+1:], []byte("+")))
	return strconv.AppendInt(append(dst[:e], 'E'), exponent, 10)
}
