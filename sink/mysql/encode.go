package mysql

import (
	"encoding/hex"
	"strconv"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/relational"
)

type appender = func([]byte, envelope.Value) []byte

var escapes = [256]byte{'\'': '\'', '\\': '\\', 0: '0'}

func appendQuoted(dst, text []byte) []byte {
	dst = append(dst, '\'')
	start := 0
	for i, c := range text {
		if escape := escapes[c]; escape != 0 {
			dst = append(append(dst, text[start:i]...), '\\', escape)
			start = i + 1
		}
	}
	return append(append(dst, text[start:]...), '\'')
}

func appendInt(dst []byte, v envelope.Value) []byte { return strconv.AppendInt(dst, v.Int(), 10) }

// newLiteralAppender returns the function that appends column's values as SQL literals. Only numbers that walclock has
// formatted or validated are unquoted.
func newLiteralAppender(column *relational.Column) appender {
	kind := column.Schema.Kind
	class := column.Type.Class
	isNumeric := class == driver.ClassInteger || class == driver.ClassDecimal || class == driver.ClassFloat
	switch {
	case kind == envelope.Int && isNumeric:
		return appendInt
	case kind == envelope.Decimal && isNumeric:
		return column.AppendText // the column's check has validated the digits
	case kind == envelope.Float && class == driver.ClassFloat:
		return func(dst []byte, v envelope.Value) []byte { return strconv.AppendFloat(dst, v.Float(), 'e', -1, 64) }
	case kind == envelope.Bytes && class == driver.ClassBytes:
		return func(dst []byte, v envelope.Value) []byte {
			return append(hex.AppendEncode(append(dst, "x'"...), v.Bytes()), '\'')
		}
	case kind == envelope.Text:
		return func(dst []byte, v envelope.Value) []byte { return appendQuoted(dst, v.Bytes()) }
	}
	var text []byte
	return func(dst []byte, v envelope.Value) []byte {
		text = column.AppendText(text[:0], v)
		return appendQuoted(dst, text)
	}
}
