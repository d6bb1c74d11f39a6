package poll

import (
	"math"
	"strconv"
	"time"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/tz"
)

const secondsPerDay = 24 * 60 * 60

func isUTC(zone *tz.Zone) bool { return zone.IsFixed() && zone.Offset(0) == 0 }

func (m *typeMapper) mapTimestamp(c column) (*envelope.Schema, valueConverter) {
	var toInstant valueConverter
	if c.origin.Type == "timestamp" && !isUTC(m.zone) {
		c.origin.Type = "timestamptz"
		toInstant = m.toInstant
	}
	if m.granularity.Form == "" {
		return newBaseSchema(c), toInstant
	}
	c.origin = newOrigin("text")
	if m.granularity.Form == FormLong {
		c.origin = newOrigin("int8")
	}
	if toInstant == nil {
		return newBaseSchema(c), m.toGranularity
	}
	return newBaseSchema(c), func(v envelope.Value, a *envelope.Arena) (envelope.Value, error) {
		v, err := toInstant(v, a)
		if err != nil {
			return v, err
		}
		return m.toGranularity(v, a)
	}
}

// toInstant interprets a timestamp without a time zone as local time in m.zone.
func (m *typeMapper) toInstant(v envelope.Value, _ *envelope.Arena) (envelope.Value, error) {
	if v.IsInfinite() {
		return v, nil
	}
	earlier, offset, occurrence := m.zone.ResolveLocalTime(v.LocalSeconds())
	if m.ambiguous == AmbiguousEarlier {
		offset = earlier
	} else if m.ambiguous == AmbiguousFail && occurrence != tz.LocalTimeUnique {
		return v, errs.PollAmbiguousTime.Errorf("a value is a local time that is repeated or skipped in %s",
			m.zone.Name()).
			WithRemedy("set walclock.ambiguous.time to earlier or later")
	}
	instant := v.LocalSeconds() - int64(offset)
	return envelope.TimeValue(instant, v.Nanos(), 0), m.zone.CheckInstant(instant)
}

// toGranularity converts an instant to a count since the epoch, or to local time in m.zone as text.
func (m *typeMapper) toGranularity(v envelope.Value, a *envelope.Arena) (envelope.Value, error) {
	const maxTextBytes = 32
	perSecond := int64(1e6)
	layout := "2006-01-02T15:04:05.000000"
	if m.granularity.Nanos {
		perSecond = 1e9
		layout = "2006-01-02T15:04:05.000000000"
	}
	form := m.granularity.Form
	maxSeconds := math.MaxInt64 / perSecond
	if v.IsInfinite() || form != FormISO && (v.Int() >= maxSeconds || v.Int() < -maxSeconds) {
		return v, errs.PollTimestampOutOfRange.Errorf(
			"a timestamp is infinite or out of range for timestamp.granularity").
			WithRemedy("set timestamp.granularity=connect_logical")
	}
	if form == FormISO {
		localTime := time.Unix(v.Int()+int64(m.zone.Offset(v.Int())), int64(v.Nanos())).UTC()
		return envelope.BytesValue(localTime.AppendFormat(a.Bytes(maxTextBytes)[:0],
			layout)), m.zone.CheckInstant(v.Int())
	}
	count := v.Int()*perSecond + int64(v.Nanos())/(1e9/perSecond)
	if form == FormString {
		return envelope.BytesValue(strconv.AppendInt(a.Bytes(maxTextBytes)[:0], count, 10)), nil
	}
	return envelope.IntValue(count), nil
}

// getMinLocalTime returns a lower bound of zone's local time at and after instant. It is the local time at instant,
// except during the first occurrence of a repeated hour.
func getMinLocalTime(zone *tz.Zone, instant time.Time) time.Time {
	offset := zone.Offset(instant.Unix())
	_, later, occurrence := zone.ResolveLocalTime(instant.Unix() + int64(offset))
	if occurrence == tz.LocalTimeRepeated {
		offset = later
	}
	return instant.Add(time.Duration(offset) * time.Second).UTC()
}
