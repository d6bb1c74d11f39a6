package transform

import (
	"time"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/pgtext"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/tz"
)

const (
	// The first and last second that PostgreSQL's timestamps can hold: 4714 BC and AD 294276.
	firstSecond = -210866803200
	lastSecond  = 9224318015999
)

// Ambiguity is the policy for a local time that is repeated or skipped in its zone.
type Ambiguity string

// The policies. The zero Ambiguity is [AmbiguityLater].
const (
	AmbiguityEarlier Ambiguity = "earlier"
	AmbiguityLater   Ambiguity = "later"
	AmbiguityFail    Ambiguity = "fail"
)

// InstantReader converts the values of columns that have no zone to instants.
type InstantReader struct {
	// Zone is the zone of zone-less timestamps, or nil for UTC.
	Zone      *tz.Zone
	Ambiguous Ambiguity
	// EpochUnit is the unit of integer timestamps since 1970, or 0 if integers are not timestamps.
	EpochUnit time.Duration
}

// ValueFunc converts a value for which [envelope.Value.HasData] is true.
type ValueFunc = func(envelope.Value) (envelope.Value, error)

// Plan returns the function that converts a scalar of schema s to an instant, and leaves infinity unchanged. read is
// nil if the values are already instants. ok is false if they are not timestamps.
func (ir InstantReader) Plan(run *Run, s *envelope.Schema, isSchemaless bool) (read ValueFunc, ok bool) {
	switch {
	case s.Kind == envelope.Instant, s.Kind == envelope.Timestamp && (s.Zone != "" || ir.Zone == nil):
		return nil, true
	case s.Kind == envelope.Timestamp:
		return ir.resolveLocalTime, true
	case s.Kind == envelope.Int && ir.EpochUnit != 0:
		return func(v envelope.Value) (envelope.Value, error) { return FromEpoch(v.Int(), ir.EpochUnit) }, true
	case s.Kind == envelope.Text && isSchemaless:
		return ir.newTextReader(run), true
	default:
		return nil, false
	}
}

func (ir InstantReader) resolveLocalTime(v envelope.Value) (envelope.Value, error) {
	if v.IsInfinite() || ir.Zone == nil {
		return v, nil
	}
	earlierOffset, offset, kind := ir.Zone.ResolveLocalTime(v.LocalSeconds())
	if ir.Ambiguous == AmbiguityEarlier {
		offset = earlierOffset
	}
	if ir.Ambiguous == AmbiguityFail && kind != tz.LocalTimeUnique {
		verb := "repeats"
		if kind == tz.LocalTimeSkipped {
			verb = "skips"
		}
		return v, errs.TimezoneAmbiguousTime.Errorf("the timestamp is a local time that zone %s %s", ir.Zone.Name(),
			verb).
			WithRemedy("set ambiguous.time to earlier or later")
	}
	return envelope.TimeValue(v.LocalSeconds()-int64(offset), v.Nanos(), offset), ir.Zone.CheckInstant(
		v.LocalSeconds() - int64(offset))
}

func (ir InstantReader) newTextReader(run *Run) ValueFunc {
	parseZoned := pgtext.NewParser(envelope.NewSchema(envelope.TypeString, envelope.NameZonedTimestamp))
	parseLocal := pgtext.NewParser(envelope.NewSchema(envelope.TypeString, envelope.NameISOTimestamp))
	return func(v envelope.Value) (envelope.Value, error) {
		if instant, err := parseZoned(v.Bytes(), &run.Arena); err == nil {
			return instant, nil
		}
		if localTime, err := parseLocal(v.Bytes(), &run.Arena); err == nil {
			return ir.resolveLocalTime(localTime)
		}
		return v, errs.TransformValueInvalid.Errorf("the text is not a timestamp such as 2024-03-10T04:30:00Z").
			WithRemedy("read it with TimestampConverter and a format first, or name another field")
	}
}

// FromEpoch returns the instant that is count units after 1970.
func FromEpoch(count int64, unit time.Duration) (envelope.Value, error) {
	instant := envelope.EpochValue(count, int64(time.Second/unit))
	if instant.Int() < firstSecond || instant.Int() > lastSecond {
		return envelope.Null(), errs.TransformValueInvalid.Errorf(
			"the number is outside the years 4714 BC to 294276 in units of %v", unit).
			WithRemedy("check the unit")
	}
	return instant, nil
}
