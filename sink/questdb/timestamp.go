package questdb

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/sink/relational"
)

// TimestampConfig specifies the source of the designated timestamp, and the text fields that are timestamps.
// By default it is the commit time, or for a plain record its time in Kafka.
type TimestampConfig struct {
	// Fields name the designated timestamp. Several are joined and read as text.
	Fields []string
	// UseKafkaTime takes the record's time in Kafka instead.
	UseKafkaTime bool
	// UnitsPerSecond is the unit of an integer in Fields. With 0 it is inferred from each value's magnitude.
	UnitsPerSecond int64
	// TextFields are the fields whose text is a time.
	TextFields []string
	// Layout, from [ConvertTimePattern], reads text. Empty means ISO 8601.
	Layout string
}

const secondsPerDay = 24 * 60 * 60

// toInstant returns a date, a timestamp or a text in ISO 8601's form as a finite time.
func toInstant(kind envelope.Kind, v envelope.Value) (envelope.Value, bool) {
	switch kind {
	case envelope.Timestamp, envelope.Instant:
		return v, !v.IsInfinite()
	case envelope.Date:
		return envelope.TimeValue(v.Int()*secondsPerDay, 0, 0), !v.IsInfinite()
	case envelope.Text:
		return relational.ParseTime(v)
	}
	return v, false
}

// toTicks returns a time in units of 1/perSecond seconds since the epoch, and whether that is exact.
func toTicks(seconds int64, nanos int32, perSecond int64) (int64, bool) {
	step := int32(1e9 / perSecond)
	limit := math.MaxInt64 / perSecond
	return seconds*perSecond + int64(nanos/step), nanos%step == 0 && -limit < seconds && seconds < limit
}

// parseTime parses v with layout, or as ISO 8601 if layout is "".
func parseTime(layout string, v envelope.Value) (envelope.Value, bool) {
	if layout == "" {
		return relational.ParseTime(v)
	}
	t, err := time.ParseInLocation(layout, string(v.Bytes()), time.UTC)
	// Go reads a zone's abbreviation that it does not know as UTC.
	if name, offset := t.Zone(); err == nil && (offset != 0 || name == "" || name == "UTC" || name == "GMT") {
		return envelope.TimeValue(t.Unix(), int32(t.Nanosecond()), 0), true
	}
	return envelope.Null(), false
}

// patternParts pairs QuestDB's patterns with Go's, longest first.
var patternParts = [][2]string{
	{"yyyy", "2006"}, {"yy", "06"}, {"y", "2006"}, {"MMMM", "January"}, {"MMM", "Jan"}, {"MM", "01"}, {"M", "1"},
	{"dd", "02"},
	{"d", "2"},
	{"EE", "Monday"},
	{"E", "Mon"},
	{"HH", "15"},
	{"H", "15"},
	{"hh", "03"},
	{"h", "3"},
	{"a", "PM"},
	{"mm", "04"}, {"m", "4"}, {"ss", "05"}, {"s", "5"},
	{".SSSUUUNNN", ".999999999"}, {".SSSUUU", ".999999"}, {".SSS", ".999"}, {".U+", ".999999"}, {".N+", ".999999999"},
	{"zzz", "MST"}, {"zz", "MST"}, {"z", "MST"}, {"Z", "Z07:00"}, {"xxx", "Z07:00"}, {"xx", "Z0700"}, {"x", "Z07"},
	{"T", "T"}, {"'T'", "T"}, {"-", "-"}, {":", ":"}, {" ", " "}, {"/", "/"}, {".", "."}, {",", ","},
}

// ConvertTimePattern translates a pattern in QuestDB's language, such as yyyy-MM-dd HH:mm:ss.SSSUUU.
func ConvertTimePattern(pattern string) (string, error) {
	layout := ""
next:
	for pattern != "" {
		for _, part := range patternParts {
			if rest, ok := strings.CutPrefix(pattern, part[0]); ok {
				layout += part[1]
				pattern = rest
				continue next
			}
		}
		return "", fmt.Errorf(
			"cannot be read from %q on: use y, M, d, E, H, h, a, m, s, .SSS, UUU, NNN, z, Z, x, T and punctuation",
			pattern)
	}
	return layout, nil
}

// toDesignatedMicros returns a value as the designated timestamp: an instant in microseconds.
func (t *TimestampConfig) toDesignatedMicros(kind envelope.Kind, v envelope.Value) (int64, *errs.FatalError) {
	ok := v.HasData()
	switch {
	case !ok:
	case kind == envelope.Int:
		perSecond := t.UnitsPerSecond
		if perSecond == 0 {
			for perSecond = 1; perSecond < 1e9 && v.Int() >= 1e10*perSecond; {
				perSecond *= 1000
			}
		}
		v = envelope.EpochValue(v.Int(), perSecond)
	case kind == envelope.Text:
		v, ok = parseTime(t.Layout, v)
	default:
		v, ok = toInstant(kind, v)
	}
	if !ok || v.Int() < 0 || v.Int() > relational.MaxEpochSecond {
		return 0, errs.QuestDBDesignatedTimestampInvalid.Errorf(
			"the designated timestamp is missing, NULL, or not a time from 1970 to 9999").
			WithRemedy("check timestamp.field.name and timestamp.string.format, or name no field, " +
				"which takes the time of the commit or the record")
	}
	return v.Int()*1e6 + int64(v.Nanos()/1e3), nil
}
