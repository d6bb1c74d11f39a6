package postgres

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/relational"
)

type appender = func([]byte, envelope.Value) []byte

// encoding is the wire format of a column's values.
type encoding struct {
	base        driver.BaseType
	appendValue appender
	// isNative is true for the binary format of the column's own type, and false for text that the server casts.
	isNative bool
}

var (
	bigEndian = binary.BigEndian

	textType     = driver.BaseType{OID: pgtype.TextOID, Name: "text"}
	boolType     = driver.BaseType{OID: pgtype.BoolOID, Name: "boolean"}
	flagEncoding = encoding{base: boolType, appendValue: appendBool, isNative: true}
)

func chooseEncoding(column *relational.Column) encoding {
	appendBinary := newBinaryAppender(column.Type.Base.OID, column)
	if appendBinary == nil {
		return encoding{base: textType, appendValue: column.AppendText}
	}
	return encoding{base: column.Type.Base, appendValue: appendBinary, isNative: true}
}

// appendField appends v after its length, which is -1 for NULL.
func (e *encoding) appendField(dst []byte, v envelope.Value) []byte {
	start := len(dst) + 4
	dst = append(dst, 0xff, 0xff, 0xff, 0xff)
	if v.HasData() {
		dst = e.appendValue(dst, v)
		bigEndian.PutUint32(dst[start-4:], uint32(len(dst)-start))
	}
	return dst
}

// newBinaryAppender returns nil if the server must read the value from text.
func newBinaryAppender(oid uint32, c *relational.Column) appender {
	kind := c.Schema.Kind
	switch {
	case oid == pgtype.TextOID || oid == pgtype.VarcharOID || oid == pgtype.BPCharOID || oid == pgtype.JSONOID:
		return c.AppendText
	case oid == pgtype.JSONBOID:
		return func(dst []byte, v envelope.Value) []byte { return c.AppendText(append(dst, 1), v) }
	case kind == envelope.Bool && oid == pgtype.BoolOID:
		return appendBool
	case kind == envelope.Int && oid == pgtype.Int2OID:
		return func(dst []byte, v envelope.Value) []byte { return bigEndian.AppendUint16(dst, uint16(v.Int())) }
	case kind == envelope.Int && oid == pgtype.Int4OID:
		return func(dst []byte, v envelope.Value) []byte { return bigEndian.AppendUint32(dst, uint32(v.Int())) }
	case kind == envelope.Int && oid == pgtype.Int8OID:
		return func(dst []byte, v envelope.Value) []byte { return bigEndian.AppendUint64(dst, uint64(v.Int())) }
	case kind == envelope.Float && oid == pgtype.Float8OID:
		return func(dst []byte, v envelope.Value) []byte {
			return bigEndian.AppendUint64(dst, math.Float64bits(v.Float()))
		}
	case kind == envelope.Float && oid == pgtype.Float4OID:
		return func(dst []byte, v envelope.Value) []byte {
			return bigEndian.AppendUint32(dst, math.Float32bits(float32(v.Float())))
		}
	case kind == envelope.Decimal && oid == pgtype.NumericOID:
		return appendNumeric
	case kind == envelope.Bytes && oid == pgtype.ByteaOID:
		return func(dst []byte, v envelope.Value) []byte { return append(dst, v.Bytes()...) }
	case kind == envelope.Text && oid == pgtype.UUIDOID && c.Schema.Origin.Type == "uuid":
		return appendUUID
	case kind == envelope.Date && oid == pgtype.DateOID:
		return appendDate
	case kind == envelope.Timestamp && (oid == pgtype.TimestampOID || oid == pgtype.TimestamptzOID):
		return appendTimestamp
	}
	return nil
}

func appendBool(dst []byte, v envelope.Value) []byte { return append(dst, byte(v.Int())) }

// appendUUID omits invalid hexadecimal digits, so that the server rejects the value for its length.
func appendUUID(dst []byte, v envelope.Value) []byte {
	text := v.Bytes()
	if len(text) != 36 {
		return dst
	}
	for _, part := range [...][]byte{text[:8], text[9:13], text[14:18], text[19:23], text[24:]} {
		dst, _ = hex.AppendDecode(dst, part)
	}
	return dst
}

// postgresEpoch is 2000-01-01, PostgreSQL's epoch, in Unix seconds.
const postgresEpoch = 946684800

func appendDate(dst []byte, v envelope.Value) []byte {
	days := v.Int()
	if !v.IsInfinite() {
		days -= postgresEpoch / (24 * 60 * 60)
	}
	return bigEndian.AppendUint32(dst, uint32(min(max(days, math.MinInt32), math.MaxInt32)))
}

func appendTimestamp(dst []byte, v envelope.Value) []byte {
	micros := v.Int()
	if !v.IsInfinite() {
		micros = (micros-postgresEpoch)*1e6 + int64(v.Nanos()/1e3)
	}
	return bigEndian.AppendUint64(dst, uint64(micros))
}

// appendNumeric writes the count of base-10000 digits, the weight of the first, the sign, the scale, and the digits.
func appendNumeric(dst []byte, v envelope.Value) []byte {
	text := v.Bytes()
	sign := uint16(0)
	switch string(text) {
	case "NaN":
		return bigEndian.AppendUint64(dst, 0xc000<<16)
	case "Infinity":
		return bigEndian.AppendUint64(dst, 0xd000<<16)
	case "-Infinity":
		return bigEndian.AppendUint64(dst, 0xf000<<16)
	}
	if len(text) > 0 && text[0] == '-' {
		text = text[1:]
		sign = 0x4000
	}
	integerPart := text
	fraction := text[len(text):]
	if point := bytes.IndexByte(text, '.'); point >= 0 {
		integerPart = text[:point]
		fraction = text[point+1:]
	}
	integerGroups := (len(integerPart) + 3) / 4
	dst = bigEndian.AppendUint16(dst, uint16(integerGroups+(len(fraction)+3)/4))
	dst = bigEndian.AppendUint16(bigEndian.AppendUint16(bigEndian.AppendUint16(dst, uint16(integerGroups-1)), sign),
		uint16(len(fraction)))
	group := uint16(0)
	digitCount := 4*integerGroups - len(integerPart)
	for _, digit := range text {
		if digit == '.' {
			continue
		}
		group = group*10 + uint16(digit-'0')
		digitCount++
		if digitCount == 4 {
			dst = bigEndian.AppendUint16(dst, group)
			group = 0
			digitCount = 0
		}
	}
	if digitCount > 0 {
		dst = bigEndian.AppendUint16(dst, group*[...]uint16{0, 1000, 100, 10}[digitCount])
	}
	return dst
}

var copyEscapes = [256]byte{'\\': '\\', '\n': 'n', '\r': 'r', '\t': 't'}

// escapeCopy escapes the end of dst, from start, for COPY's text format.
func escapeCopy(dst []byte, start int) []byte {
	if !bytes.ContainsAny(dst[start:], "\\\n\r\t") {
		return dst
	}
	end := len(dst)
	for _, c := range dst[start:end] {
		if escape := copyEscapes[c]; escape != 0 {
			dst = append(dst, '\\', escape)
		} else {
			dst = append(dst, c)
		}
	}
	return append(dst[:start], dst[end:]...)
}
