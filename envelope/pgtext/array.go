package pgtext

import (
	"bytes"
	"math"
	"strconv"

	"github.com/walclock/walclock/envelope"
)

// MaxDimensions is PostgreSQL's own limit.
const MaxDimensions = 6

func getArrayDelimiter(o envelope.Origin) byte {
	switch {
	case o.Type == "box":
		return ';'
	case o.BaseName() == "geometry" || o.BaseName() == "geography":
		return ':'
	default:
		return ','
	}
}

// arrayScanner reads one array literal. Every array of a dimension gets that dimension's lower bound.
type arrayScanner struct {
	Scanner
	parseElement func([]byte, *envelope.Arena) (envelope.Value, error)
	delimiter    byte
	arena        *envelope.Arena
	bounds       [MaxDimensions]int32
}

func newArrayParser(elem *envelope.Schema) func([]byte, *envelope.Arena) (envelope.Value, error) {
	element := NewParser(elem)
	delimiter := getArrayDelimiter(elem.Origin)
	return func(text []byte, a *envelope.Arena) (envelope.Value, error) {
		s := arrayScanner{Scanner: Scanner{Text: text}, parseElement: element, delimiter: delimiter, arena: a}
		s.scanBounds()
		v, err := s.scanDimension(0)
		if err == nil && !s.IsDone() {
			return envelope.Null(), newInvalidValueError("array")
		}
		return v, err
	}
}

func (s *arrayScanner) scanBounds() {
	for i := range s.bounds {
		s.bounds[i] = 1
		if s.Accept('[') {
			sign := s.ScanSign()
			lower, _ := s.ScanDigits(10)
			s.Expect(':')
			s.ScanSign()
			s.ScanDigits(10)
			s.Expect(']')
			s.bounds[i] = int32(sign * lower)
			s.Failed = s.Failed || lower > math.MaxInt32+1
		}
	}
	if s.Index > 0 {
		s.Expect('=')
	}
}

func (s *arrayScanner) scanDimension(depth int) (envelope.Value, error) {
	if depth == MaxDimensions || !s.Accept('{') {
		return envelope.Null(), newInvalidValueError("array")
	}
	items := s.arena.Values(s.countItems())
	for i := range items {
		if i > 0 {
			s.Expect(s.delimiter)
		}
		var err error
		if s.Index < len(s.Text) && s.Text[s.Index] == '{' {
			items[i], err = s.scanDimension(depth + 1)
		} else if text, isNull := s.scanItem(); !isNull {
			items[i], err = s.parseElement(text, s.arena)
		}
		if err != nil {
			return envelope.Null(), err
		}
	}
	s.Expect('}')
	return envelope.ItemsValue(items).WithLowerBound(s.bounds[depth]), nil
}

// countItems looks ahead for the number of items in the dimension that was just opened.
func (s *arrayScanner) countItems() int {
	delimiters := 0
	depth := 0
	for i := s.Index; i < len(s.Text); i++ {
		switch c := s.Text[i]; {
		case c == '"':
			i += QuotedLength(s.Text[i:]) - 1
		case c == '{':
			depth++
		case c == '}' && depth == 0:
			return min(i-s.Index, delimiters+1)
		case c == '}':
			depth--
		case c == s.delimiter && depth == 0:
			delimiters++
		}
	}
	return 0
}

func (s *arrayScanner) scanItem() (text []byte, isNull bool) {
	rest := s.Text[s.Index:]
	if len(rest) > 0 && rest[0] == '"' {
		length := QuotedLength(rest)
		s.Index += length
		return Unquote(rest[:length], s.arena), false
	}
	length := 0
	for length < len(rest) && rest[length] != s.delimiter && rest[length] != '}' {
		length++
	}
	s.Index += length
	return rest[:length], string(rest[:length]) == "NULL"
}

// QuotedLength measures the double-quoted string that text starts with, in which a backslash escapes any byte.
func QuotedLength(text []byte) int {
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return len(text)
}

// Unquote removes the quotes and backslash escapes of an array or hstore element. It borrows from quoted or a.
func Unquote(quoted []byte, a *envelope.Arena) []byte {
	text := quoted[1:max(1, len(quoted)-1)]
	if bytes.IndexByte(text, '\\') < 0 {
		return text
	}
	out := a.Bytes(len(text))[:0]
	for i := 0; i < len(text); i++ {
		if text[i] == '\\' && i+1 < len(text) {
			i++
		}
		out = append(out, text[i])
	}
	return out
}

// AppendQuoted appends text in double quotes, and escapes quotes and backslashes.
func AppendQuoted(dst, text []byte) []byte {
	dst = append(dst, '"')
	for _, c := range text {
		if c == '"' || c == '\\' {
			dst = append(dst, '\\')
		}
		dst = append(dst, c)
	}
	return append(dst, '"')
}

func newArrayFormatter(elem *envelope.Schema) func([]byte, envelope.Value) []byte {
	for elem.Kind == envelope.Array {
		elem = elem.Elem // an external producer's arrays of arrays are dimensions
	}
	element := NewFormatter(elem)
	delimiter := getArrayDelimiter(elem.Origin)
	special := "\"\\{} \t\n\r\v\f" + string(rune(delimiter))
	var dimension func([]byte, envelope.Value) []byte
	dimension = func(dst []byte, v envelope.Value) []byte {
		dst = append(dst, '{')
		for i, item := range v.Items() {
			dst = AppendSeparator(dst, i, delimiter)
			switch start := len(dst); {
			case !item.HasData():
				dst = append(dst, "NULL"...)
			case elem.IsDimension(item):
				dst = dimension(dst, item)
			default:
				dst = element(dst, item)
				if text := dst[start:]; len(text) == 0 || bytes.ContainsAny(text, special) ||
					bytes.EqualFold(text, []byte("NULL")) {
					dst = quoteSuffix(dst, start, AppendQuoted)
				}
			}
		}
		return append(dst, '}')
	}
	return func(dst []byte, v envelope.Value) []byte { return dimension(appendBounds(dst, elem, v), v) }
}

// appendBounds writes an array's subscripts, unless each dimension starts at 1.
func appendBounds(dst []byte, elem *envelope.Schema, array envelope.Value) []byte {
	hasCustomBound := false
	for v := array; elem.IsDimension(v) && len(v.Items()) > 0; v = v.Items()[0] {
		hasCustomBound = hasCustomBound || v.LowerBound() != 1
	}
	if !hasCustomBound {
		return dst
	}
	for v := array; elem.IsDimension(v) && len(v.Items()) > 0; v = v.Items()[0] {
		lower := int64(v.LowerBound())
		dst = strconv.AppendInt(append(dst, '['), lower, 10)
		dst = append(strconv.AppendInt(append(dst, ':'), lower+int64(len(v.Items()))-1, 10), ']')
	}
	return append(dst, '=')
}
