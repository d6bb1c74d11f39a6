package poll

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/tz"
)

// At any column precision, a row written after a poll is not below that poll's timestamp limit.
func TestTimestampLimit_LaterRowsAreNotBelowIt(t *testing.T) {
	changes := map[string]string{
		"Europe/Berlin": "2023-10-29T01:00:00Z", "America/Denver": "2021-03-14T09:00:00Z",
		"Australia/Lord_Howe": "2023-04-01T15:00:00Z", "America/Havana": "2023-11-05T05:00:00Z",
	}
	for name, change := range changes {
		zone, err := tz.LoadZone(name)
		if err != nil {
			t.Fatal(err)
		}
		around, _ := time.Parse(time.RFC3339, change)
		rapid.Check(t, func(t *rapid.T) {
			const span = int64(2 * time.Hour)
			polled := around.Add(time.Duration(rapid.Int64Range(-span, span).Draw(t, "polled")))
			written := polled.Add(time.Duration(rapid.Int64Range(0, span).Draw(t, "later")))
			clock := written.Add(time.Duration(zone.Offset(written.Unix())) * time.Second)
			for origin, precision := range map[string]time.Duration{"timestamp": time.Second, "date": 24 * time.Hour} {
				c := cursor{columns: []column{{origin: newOrigin(origin)}}, timestampIndexes: []int{0}}
				limit := c.getTimestampLimit(zone, polled)
				if clock.Truncate(precision).Before(limit) || clock.Sub(limit) > precision+4*time.Hour {
					t.Fatalf("%s: the %s limit is %v, and a later local time is %v", name, origin, limit, clock)
				}
			}
		})
	}
}

func TestParseCheckpointEntry_InvalidInput(t *testing.T) {
	for stored, expected := range map[string]errs.Code{
		`{"version":2}`: errs.FormatTooNew,
		`{"version":1,"incrementing":"1 OR true"}`: errs.FormatUnreadable,
		`{"version":1,"timestamp":"' OR ''='"}`:    errs.FormatUnreadable,
		`17`:                                       errs.FormatUnreadable,
	} {
		if _, err := parseCheckpointEntry(stored); errs.CodeOf(err) != expected {
			t.Errorf("%s returned %v", stored, err)
		}
	}
}

func TestGranularity_Overflow(t *testing.T) {
	mapper := typeMapper{zone: tz.UTC, granularity: Granularity{Form: FormLong, Nanos: true}}
	if v, err := mapper.toGranularity(envelope.TimeValue(-1, 999_999_000, 0), nil); v.Int() != -1000 || err != nil {
		t.Errorf("a microsecond before 1970 returned %d, %v", v.Int(), err)
	}
	year2263 := time.Date(2263, 1, 1, 0, 0, 0, 0, time.UTC).Unix()
	for _, v := range []envelope.Value{
		envelope.TimeValue(year2263, 0, 0), envelope.IntValue(envelope.NegativeInfinity),
	} {
		if actual, err := mapper.toGranularity(v, nil); !errs.IsFatal(err) {
			t.Errorf("%d seconds returned %d, %v", v.Int(), actual.Int(), err)
		}
	}
}
