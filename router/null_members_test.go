package router

import (
	"strings"
	"testing"
)

func TestRemoveNullMembers_ValidJSON(t *testing.T) {
	for text, expected := range map[string]string{
		` { "a" : null , "b" : [null, {"c":null}], "d": "null" } `: `{"b":[null,{}],"d":"null"}`,
		`{"n":1.50e3,"n":12345678901234567890,"s":"\u00e9\/"}`: `{"n":1.50e3,"n":12345678901234567890,` +
			`"s":"\u00e9\/"}`,
		`["a",null]`: `["a",null]`,
	} {
		actual, err := removeNullMembers([]byte(text))
		if err != nil || strings.TrimSpace(string(actual)) != expected {
			t.Errorf("%s: expected %s, actual %s, error %v", text, expected, actual, err)
		}
	}
}

func TestRemoveNullMembers_MalformedJSON(t *testing.T) {
	for _, text := range []string{`{"a":null`, `{"a":nul}`, `{"a":1,}`, `{"a":1} x`} {
		actual, err := removeNullMembers([]byte(text))
		if err == nil {
			t.Errorf("%s: expected an error, actual %s", text, actual)
		}
	}
}
