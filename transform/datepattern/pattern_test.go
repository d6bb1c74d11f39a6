package datepattern

import (
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func compile(t testing.TB, source string) *Pattern {
	t.Helper()
	p, err := Compile(source)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestAppend_DifferencesFromJava(t *testing.T) {
	newYear := time.Date(2024, 12, 30, 1, 2, 3, 5_678_000, time.UTC)
	for _, c := range []struct {
		pattern  string
		at       time.Time
		expected string
	}{
		{"YYYYMMdd", newYear, "20241230"},
		{"YYYY-'W'ww", newYear, "2025-W01"},
		{"s.S s.SSS s.SSSSSS", newYear, "3.005 3.005 3.005678"},
		{"X XX XXX Z", newYear.In(time.FixedZone("", 19800)), "+0530 +0530 +05:30 +0530"},
		{"X XXX z", newYear.In(time.FixedZone("", -2670)), "-004430 -00:44:30 GMT-00:44:30"},
		{"yyyy", time.Date(-43, 3, 15, 0, 0, 0, 0, time.UTC), "-0043"},
		{"y G", time.Date(-43, 3, 15, 0, 0, 0, 0, time.UTC), "44 BC"},
		{"yyyy年M月", newYear, "2024年12月"},
	} {
		if actual := string(compile(t, c.pattern).Append(nil, c.at)); actual != c.expected {
			t.Errorf("%s: got %s, expected %s", c.pattern, actual, c.expected)
		}
	}
}

func TestParse_RejectsInvalidText(t *testing.T) {
	for _, c := range [][3]string{
		{"yyyy-MM-dd", "2023-02-29", "does not exist"},
		{"yyyy-MM-dd", "2023-13-01", "does not exist"},
		{"yyyy-DDD", "2023-366", "does not exist"},
		{"HH:mm", "12:60", "does not exist"},
		{"yyyy-MM-dd", "2023/01/01", `no "-" at byte 4`},
		{"HH:mm z", "12:00 CST", `no "z"`},
		{"HH:mm", "12:00:01.5+02:00", "add XXX"}, {"YYYY-ww", "2024-01", "from its week"},
		{"hh:mm", "03:00:10 pm", "AM or PM"},
		{"HH:mm", "12:00 PST", "may name a zone"},
		{"HH:mm", "12:00+01:00[Europe/Paris]", "may name a zone"},
	} {
		if _, err := compile(t, c[0]).Parse([]byte(c[1])); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%q: %v", c, err)
		}
	}
}

func TestParse_IgnoresTrailingText(t *testing.T) {
	for _, c := range [][2]string{
		{"HH:mm", "12:00:01.5Z"},
		{"HH:mm", "12:00 UTC"},
		{"HH:mm", "12:00+00:00"},
		{"HH:mmXXX", "13:00+01:00[Europe/Paris]"},
	} {
		if at, err := compile(t, c[0]).Parse([]byte(c[1])); err != nil || at.Unix() != 12*3600 {
			t.Errorf("%q: %v, %v", c, at, err)
		}
	}
}

func TestPattern_RoundTrip(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		p := compile(t, rapid.SampledFrom([]string{
			"yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX", "EEEE, d MMM y G K:m:s.SSSSSSSSS a Z", "y DDDkkmmssSSSSSS z",
			"M/d/yyyy hh:mm:ss.SSSSSS a X",
		}).Draw(rt, "pattern"))
		at := time.UnixMicro(rapid.Int64Range(-2e17, 9e18).Draw(rt, "micros")).
			In(time.FixedZone("", rapid.IntRange(-50000, 50000).Draw(rt, "offset")))
		text := p.Append(nil, at)
		if back, err := p.Parse(text); err != nil || !back.Equal(at) {
			rt.Fatalf("%s was read as %v: %v", text, back, err)
		}
	})
}

func FuzzPattern(f *testing.F) {
	f.Add("yyyy-MM-dd'T'HH:mm:ss.SSSXXX EEE G a", "2024-01-01T00:00:00.1+01:00 Mon AD PM")
	f.Fuzz(func(t *testing.T, source, text string) {
		p, err := Compile(source)
		if err != nil {
			return
		}
		if at, err := p.Parse([]byte(text)); err == nil {
			if source != "" && strings.Trim(source, "'") != "" && len(p.Append(nil, at)) == 0 {
				t.Errorf("%q writes nothing", source)
			}
		}
	})
}
