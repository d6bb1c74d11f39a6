package connect

import (
	"testing"

	"github.com/walclock/walclock/envelope"
)

func TestHStoreJSON_RoundTrip(t *testing.T) {
	for text, expected := range map[string]string{
		`{}`:                               `{}`,
		` null `:                           `{}`,
		`{"a":"1","b":null}`:               `{"a":"1","b":null}`,
		"{ \"a:\\\"\" :\t\"\\u00e9}\" }\n": `{"a:\"":"é}"}`,
	} {
		pairs, ok := parseHStoreJSON([]byte(text), new(envelope.Arena))
		if actual := string(appendHStoreJSON(nil, pairs)); !ok || actual != expected {
			t.Errorf("%q became %q (ok=%t), expected %q", text, actual, ok, expected)
		}
	}
}

func TestHStoreJSON_RejectsMalformedText(t *testing.T) {
	for _, text := range []string{
		``, `{`, `[]`, `{"a"}`, `{"a":}`, `{"a":1}`, `{null:"a"}`, `{"a":"b",}`, `{"a","b"}`, `{"a":"b"}}`, `{"a":"b}`,
		`{"a":"\x"}`, "{\"a\":\"\xff\"}", `{"a":nullx}`,
	} {
		if _, ok := parseHStoreJSON([]byte(text), new(envelope.Arena)); ok {
			t.Errorf("%q was accepted, expected a parse error", text)
		}
	}
}
