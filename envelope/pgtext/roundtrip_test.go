package pgtext_test

import (
	"bytes"
	"encoding/json"
	"testing"

	"pgregory.net/rapid"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/connect"
	"github.com/walclock/walclock/envelope/envelopetest"
	"github.com/walclock/walclock/envelope/pgtext"
	"github.com/walclock/walclock/internal/errs"
)

// FuzzArrayText checks that what is written of an array is read as that same array.
func FuzzArrayText(f *testing.F) {
	for _, seed := range []string{`{}`, `[0:1][2:2]={{"a\"b"},{NULL}}`, `{"NULL","(1,\"x y\")","[1,5)"}`} {
		f.Add(seed)
	}
	s := connect.NewColumnSchema(envelopetest.NewUnsizedOrigin("text"), connect.Modes{}, connect.Column{
		Array: true, Optional: true,
	})
	f.Fuzz(func(t *testing.T, text string) {
		var a envelope.Arena
		v, err := pgtext.NewParser(s)([]byte(text), &a)
		if err != nil {
			return
		}
		written := pgtext.NewFormatter(s)(nil, v)
		again, err := pgtext.NewParser(s)(written, &a)
		if rewritten := pgtext.NewFormatter(s)(nil, again); err != nil || !bytes.Equal(written, rewritten) ||
			len(again.Items()) != len(v.Items()) {
			t.Fatalf("%q is written as %q, and then as %q, %v", text, written, rewritten, err)
		}
	})
}

func TestFormatter_RoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		envelopetest.Arena.Reset()
		s := connect.NewColumnSchema(envelopetest.DrawOneOf(t, envelopetest.ColumnTypes...).Origin, connect.Modes{},
			connect.Column{Array: envelopetest.DrawOneIn(t, 2)})
		s.Optional = false
		v := envelopetest.DrawValue(t, s)
		text := pgtext.NewFormatter(s)([]byte("x"), v)[1:]
		if back, err := pgtext.NewParser(s)(text, &envelopetest.Arena); err != nil || !back.Equal(v) {
			t.Fatalf("%s changed in the round trip: %v", text, err)
		}
		if asJSON := pgtext.NewJSONFormatter(s)(nil, v); !json.Valid(asJSON) {
			t.Fatalf("not JSON: %s", asJSON)
		}
	})
}

func TestParser_MalformedText(t *testing.T) {
	for name, texts := range map[string][]string{
		"text": {"\xff"}, "bool": {"", "true"}, "int8": {"", "-", "1x", "9223372036854775808"}, "float8": {"", "1,5"},
		"numeric": {"", ".5", "1.", "1e5", "--1"},
		"bytea":   {`abc`, `\x1`},
		"date":    {"2023-02-29", "24-01-01", "01/02/2024"},
		"time":    {"24:00:01", "1:00:00"}, "timestamptz": {"2024-01-01 00:00:00", "2024-01-01 00:00:00 UTC"},
	} {
		for _, text := range texts {
			if _, err := pgtext.NewParser(connect.NewColumnSchema(envelopetest.NewUnsizedOrigin(name), connect.Modes{},
				connect.Column{}))([]byte(text), &envelopetest.Arena); !errs.IsFatal(err) {
				t.Errorf("%s %q: %v", name, text, err)
			}
		}
	}
}
