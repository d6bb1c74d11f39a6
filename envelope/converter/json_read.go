package converter

import (
	"bytes"
	"encoding/base64"
	"strconv"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/connect"
	"github.com/walclock/walclock/envelope/pgtext"
)

// jsonReader reads JSON into values of a known type.
type jsonReader struct {
	scanner   jsonScanner
	itemCount int // see countItems
	// isStrict rejects what an inferred type does not represent exactly: an extra or missing field, or a rounded
	// number.
	isStrict bool
	// itemStack holds the items of the open arrays and maps, whose lengths are not yet known.
	itemStack []envelope.Value
}

func newJSONReader(data []byte, a *envelope.Arena) *jsonReader {
	return &jsonReader{scanner: jsonScanner{data: data, arena: a}}
}

// readDocument reads a value that is all of the data.
func (r *jsonReader) readDocument(t *jsonType) (envelope.Value, error) {
	w := r.readValue(t)
	return w, r.scanner.finish()
}

func (r *jsonReader) readValue(t *jsonType) envelope.Value {
	next := r.scanner.peek()
	if next == 'n' && r.scanner.acceptText("null") {
		return envelope.Null()
	}
	switch t.kind {
	case jsonBool:
		return envelope.BoolValue(r.scanner.scanBool())
	case jsonInt:
		return r.readInteger(t)
	case jsonFloat:
		return r.readFloat(t.bitSize)
	case jsonString:
		return envelope.BytesValue(r.scanner.scanString())
	case jsonBytes:
		return r.readBase64()
	case jsonDecimalBytes, jsonDecimalNumber:
		if next == '"' {
			return r.readBase64()
		}
		return r.readUnscaled(t.scale)
	case jsonStruct:
		return r.readStruct(t)
	case jsonDigits:
		return envelope.BytesValue(r.readDecimal())
	case jsonRaw:
		return envelope.BytesValue(r.scanner.skipValue(0))
	case jsonUntyped:
		r.scanner.failExpecting("null")
		return envelope.Null()
	default:
		return r.readCollection(t)
	}
}

func (r *jsonReader) readInteger(t *jsonType) envelope.Value {
	rest := r.scanner.data[r.scanner.offset:]
	n, length := pgtext.ScanInt(rest)
	unusedBits := 64 - t.bitSize
	if length == 0 || n<<unusedBits>>unusedBits != n ||
		length < len(rest) && (rest[length] == '.' || rest[length]|0x20 == 'e') {
		r.scanner.failExpecting("an " + string(t.schema.Type))
		return envelope.Null()
	}
	r.scanner.offset += length
	return envelope.IntValue(n)
}

func (r *jsonReader) readFloat(bitSize int) envelope.Value {
	var text []byte
	quoted := r.scanner.peek() == '"' && !r.isStrict
	if quoted {
		text = r.scanner.scanString()
	} else {
		text, _ = r.scanner.scanNumber()
	}
	f, ok := pgtext.ParseFloat(text, bitSize)
	if !ok || quoted && pgtext.FormatSpecialFloat(f) == "" || r.isStrict && !isExactFloat(text, f) {
		r.scanner.failExpecting("a float")
	}
	return envelope.FloatValue(f)
}

// isExactFloat reports whether f, the nearest float64 to a number, prints as that number.
func isExactFloat(number []byte, f float64) bool {
	if len(number) <= 15 && !bytes.ContainsAny(number, "eE") {
		return true
	}
	var inputDigits, roundedDigits [32]byte
	return bytes.Equal(appendSignificant(inputDigits[:0], number),
		appendSignificant(roundedDigits[:0], strconv.AppendFloat(roundedDigits[:0], f, 'e', -1, 64)))
}

// appendSignificant writes a number's digits from the first that is not zero to the last. dst may overlay number.
func appendSignificant(dst, number []byte) []byte {
	for _, c := range number {
		if c|0x20 == 'e' {
			break
		}
		if pgtext.IsDigit(c) && (c != '0' || len(dst) > 0) {
			dst = append(dst, c)
		}
	}
	return bytes.TrimRight(dst, "0")
}

func (r *jsonReader) readBase64() envelope.Value {
	text := r.scanner.scanString()
	b, err := base64.StdEncoding.AppendDecode(r.scanner.arena.Bytes(len(text))[:0], text)
	if err != nil {
		r.scanner.failExpecting("base64")
	}
	return envelope.BytesValue(b)
}

func (r *jsonReader) readDecimal() []byte {
	number, _ := r.scanner.scanNumber()
	digits, ok := connect.NormalizeDecimal(number, r.scanner.arena)
	r.countItems(len(digits) / envelope.ValueSize)
	if !ok {
		r.scanner.failExpecting("a number within the range of PostgreSQL's numeric")
		return []byte("0")
	}
	return digits
}

// countItems counts items against the limit. Missing fields and exponents use memory that the data's length does not
// bound.
func (r *jsonReader) countItems(items int) {
	r.itemCount += items
	if r.itemCount > envelope.MaxItemCount(r.scanner.data) {
		r.scanner.fail(envelope.NewValueSizeError())
	}
}

func (r *jsonReader) readUnscaled(scale int) envelope.Value {
	digits := r.readDecimal()
	unscaled, isExact := connect.Unscale(digits, scale, r.scanner.arena)
	if !isExact && connect.CountScale(digits) > scale {
		var inputDigits, roundedDigits [32]byte
		if !bytes.Equal(appendSignificant(inputDigits[:0], digits),
			appendSignificant(roundedDigits[:0], connect.Rescale(unscaled, scale, r.scanner.arena))) {
			r.scanner.failExpecting("a number of scale " + strconv.Itoa(scale))
		}
	}
	return envelope.BytesValue(unscaled)
}

// readStruct expects the fields as JsonConverter writes them, and otherwise finds each by its name.
func (r *jsonReader) readStruct(t *jsonType) envelope.Value {
	r.countItems(len(t.fields))
	if r.scanner.firstErr != nil {
		return envelope.Null()
	}
	items := r.scanner.arena.Values(len(t.fields))
	count := 0
	for ; count < len(items) && r.scanner.acceptText(t.fields[count].prefix); count++ {
		items[count] = r.readValue(t.fields[count].jsonType)
		if r.scanner.firstErr != nil {
			return r.failInField(t, count)
		}
	}
	for ; r.scanner.nextItem(count, '{', '}'); count++ {
		i, known := t.fieldIndex[string(r.scanner.scanName())]
		switch {
		case known:
			items[i] = r.readValue(t.fields[i].jsonType)
			if r.scanner.firstErr != nil {
				return r.failInField(t, i)
			}
		case r.isStrict:
			r.scanner.failExpecting("a known field")
		default:
			r.scanner.skipValue(0)
		}
	}
	if r.isStrict && count != len(items) {
		r.scanner.failExpecting("another field")
	}
	return envelope.ItemsValue(items)
}

func (r *jsonReader) failInField(t *jsonType, index int) envelope.Value {
	_ = connect.WithFieldColumn(t.schema, index, r.scanner.firstErr)
	return envelope.Null()
}

func (r *jsonReader) readCollection(t *jsonType) envelope.Value {
	start := len(r.itemStack)
	push := func(w envelope.Value) {
		r.countItems(1)
		r.itemStack = append(r.itemStack, w)
	}
	switch t.kind {
	case jsonArray:
		for i := 0; r.scanner.nextItem(i, '[', ']'); i++ {
			push(r.readValue(t.elem))
		}
	case jsonObjectMap:
		for i := 0; r.scanner.nextItem(i, '{', '}'); i++ {
			push(envelope.BytesValue(r.scanner.scanName()))
			push(r.readValue(t.elem))
		}
	default:
		for i := 0; r.scanner.nextItem(i, '[', ']'); i++ {
			r.scanner.expect('[')
			push(r.readValue(t.keys))
			r.scanner.expect(',')
			push(r.readValue(t.elem))
			r.scanner.expect(']')
		}
	}
	items := r.scanner.arena.UninitializedValues(len(r.itemStack) - start)
	copy(items, r.itemStack[start:])
	clear(r.itemStack[start:])
	r.itemStack = r.itemStack[:start]
	return envelope.ItemsValue(items)
}
