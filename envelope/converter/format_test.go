package converter

import (
	"encoding/json"
	"math"
	"testing"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/connect"
	"github.com/walclock/walclock/envelope/envelopetest"
	"github.com/walclock/walclock/envelope/internal/jsonstring"
)

func FuzzJSONString(f *testing.F) {
	f.Add("a\"\\\x00\x7f/é\u2028😀 and more than eight bytes")
	f.Fuzz(func(t *testing.T, text string) {
		text = string([]rune(text))
		quoted := jsonstring.AppendQuoted(nil, []byte(text))
		var decoded string
		r := jsonScanner{data: quoted, arena: new(envelope.Arena)}
		if err := json.Unmarshal(quoted, &decoded); err != nil || decoded != text || string(r.scanString()) != text {
			t.Fatalf("%q is written as %s: %v", text, quoted, err)
		}
	})
}

func TestAppendJavaFloat_MatchesJava(t *testing.T) {
	for expected, f := range map[string]float64{
		"0.0":       0,
		"1.0":       1,
		"-1.5":      -1.5,
		"0.001":     1e-3,
		"9.99E-4":   9.99e-4,
		"9999999.0": 9999999,
		"1.0E7":     1e7,
		"2.0E23":    2e23,
		"4.9E-324":  math.SmallestNonzeroFloat64, "1.7976931348623157E308": math.MaxFloat64,
	} {
		if actual := appendJavaFloat([]byte("x.e"), f, 64)[3:]; string(actual) != expected {
			t.Errorf("actual %s, expected %s", actual, expected)
		}
	}
}

func TestHeaderFormatter_Struct(t *testing.T) {
	s := envelopetest.NewStructSchema("", envelope.NewRequiredField("id", envelope.TypeInt32),
		envelope.NewOptionalField("name", envelope.TypeString),
		envelope.Field{Name: "at", Schema: connect.NewLogicalSchema(envelope.NameConnectTimestamp)})
	write, err := NewHeaderFormatter(s)
	if err != nil {
		t.Fatal(err)
	}
	actual := write(nil,
		envelope.ItemsValue([]envelope.Value{
			envelope.IntValue(1), envelope.StringValue("a\"\n"), envelope.TimeValue(1, 5e8, 0),
		}), &envelopetest.Arena)
	if expected := "{\"id\":1,\"name\":\"a\\\"\n\",\"at\":1970-01-01T00:00:01.500Z}"; string(actual) != expected {
		t.Errorf("actual %s, expected %s", actual, expected)
	}
}
