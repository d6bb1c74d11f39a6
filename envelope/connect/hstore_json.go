package connect

import (
	"bytes"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/internal/jsonstring"
)

// appendHStoreJSON writes alternating keys and values, of which values may be NULL, as a JSON object.
func appendHStoreJSON(dst []byte, pairs []envelope.Value) []byte {
	dst = append(dst, '{')
	for i, item := range pairs {
		if i%2 == 1 {
			dst = append(dst, ':')
		} else if i > 0 {
			dst = append(dst, ',')
		}
		if item.IsNull() {
			dst = append(dst, "null"...)
		} else {
			dst = jsonstring.AppendQuoted(dst, item.Bytes())
		}
	}
	return append(dst, '}')
}

// parseHStoreJSON is the inverse of appendHStoreJSON. It also accepts whitespace, and reads null as an empty object.
// The result borrows from text and a, so that a row costs no allocation.
func parseHStoreJSON(text []byte, a *envelope.Arena) (pairs []envelope.Value, ok bool) {
	const whitespace = " \t\r\n"
	text = bytes.Trim(text, whitespace)
	if string(text) == "null" {
		return nil, true
	}
	if len(text) < 2 || text[0] != '{' || text[len(text)-1] != '}' {
		return nil, false
	}
	rest := bytes.Trim(text[1:len(text)-1], whitespace)
	pairs = a.Values(min(2*bytes.Count(rest, []byte(":")), 1024))[:0]
	for len(rest) > 0 && len(pairs) < envelope.MaxItems {
		isValue := len(pairs)%2 == 1
		if len(pairs) > 0 {
			if rest[0] != ",:"[len(pairs)%2] {
				return nil, false
			}
			rest = bytes.TrimLeft(rest[1:], whitespace)
		}
		item, length := parseHStoreJSONItem(rest, a)
		if length == 0 || item.IsNull() && !isValue {
			return nil, false
		}
		if len(pairs) == cap(pairs) {
			pairs = append(a.Values(2*len(pairs) + 2)[:0], pairs...)
		}
		pairs = append(pairs, item)
		rest = bytes.TrimLeft(rest[length:], whitespace)
	}
	return pairs, len(rest) == 0 && len(pairs)%2 == 0
}

// parseHStoreJSONItem reads the string or null at the start of text. length is 0 if there is neither.
func parseHStoreJSONItem(text []byte, a *envelope.Arena) (item envelope.Value, length int) {
	if bytes.HasPrefix(text, []byte("null")) {
		return envelope.Null(), len("null")
	}
	body, isString := bytes.CutPrefix(text, []byte(`"`))
	if !isString {
		return envelope.Null(), 0
	}
	unescaped, length := jsonstring.Unquote(text, jsonstring.CountPlainPrefix(body), a)
	if length == 0 {
		return envelope.Null(), 0
	}
	return envelope.BytesValue(unescaped), length
}
