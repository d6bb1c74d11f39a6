package verify

import (
	"strings"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/cache"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/pgclient"
	"github.com/walclock/walclock/internal/tz"
)

const (
	secondsPerDay = 24 * 60 * 60
	// windowDays is the number of days in one query, and maxCachedWindows bounds the cached results.
	windowDays       = 256
	maxCachedWindows = 1 << 16
	// The server's timestamps run from 4714 BC to 294276. No zone's offset changes near either end.
	minUnixSeconds = -210866803200 + 2*secondsPerDay
	maxUnixSeconds = 9224318015999 - 2*secondsPerDay
)

// serverZones gets UTC offsets only from the source server's AT TIME ZONE, independently of the pipeline's zone data.
// It queries one offset for each day, and refines each transition to the second.
type serverZones struct {
	query   func(query string, arguments ...any) ([]int32, error)
	windows cache.Map[zoneWindow, []offsetInterval]

	lastWindow    zoneWindow
	lastIntervals []offsetInterval
}

// zoneWindow is a range of windowDays days in a zone: of local time if isLocalTime, and otherwise of UTC.
type zoneWindow struct {
	zone        string
	isLocalTime bool
	index       int64
}

// offsetInterval is a range of seconds with one offset. It starts at the end of the previous interval.
type offsetInterval struct {
	end    int64
	offset int32
}

// getOffset returns the seconds east of UTC at an instant, or with isLocalTime those that the server assumes for a
// local time.
func (c *serverZones) getOffset(zone string, isLocalTime bool, second int64) (int32, error) {
	second = min(max(second, minUnixSeconds), maxUnixSeconds)
	if window := (zoneWindow{
		zone, isLocalTime, tz.FloorDiv(second, windowDays*secondsPerDay),
	}); window != c.lastWindow {
		intervals := c.windows[window]
		if intervals == nil {
			var err error
			intervals, err = c.loadWindow(window)
			if err != nil {
				return 0, err
			}
			c.windows.Put(window, intervals, maxCachedWindows)
		}
		c.lastIntervals = intervals
		c.lastWindow = window
	}
	i := 0
	for c.lastIntervals[i].end <= second {
		i++
	}
	return c.lastIntervals[i].offset, nil
}

func (c *serverZones) loadWindow(window zoneWindow) (intervals []offsetInterval, err error) {
	start := window.index * windowDays * secondsPerDay
	dailyOffsets, err := c.queryOffsets(window, start, secondsPerDay, windowDays)
	for i := 0; err == nil && i < windowDays; i++ {
		if dailyOffsets[i] != dailyOffsets[i+1] {
			var transitions []offsetInterval
			transitions, err = c.findTransitions(window, start+int64(i)*secondsPerDay, secondsPerDay)
			intervals = append(intervals, transitions...)
		}
	}
	if err != nil {
		return nil, err
	}
	return append(intervals, offsetInterval{envelope.Infinity, dailyOffsets[windowDays]}), nil
}

// findTransitions returns the intervals that end within length seconds from start: a day or five minutes.
func (c *serverZones) findTransitions(window zoneWindow, start, length int64) (intervals []offsetInterval, err error) {
	step := int64(1)
	if length == secondsPerDay {
		step = 300
	}
	offsets, err := c.queryOffsets(window, start, step, length/step)
	for i := 1; err == nil && i < len(offsets); i++ {
		switch end := start + int64(i)*step; {
		case offsets[i] == offsets[i-1]:
		case step == 1:
			intervals = append(intervals, offsetInterval{end, offsets[i-1]})
		default:
			var transitions []offsetInterval
			transitions, err = c.findTransitions(window, end-step, step)
			intervals = append(intervals, transitions...)
		}
	}
	return intervals, err
}

// queryOffsets returns the offsets at start and at each of stepCount steps after it.
func (c *serverZones) queryOffsets(window zoneWindow, start, step, stepCount int64) (offsets []int32, err error) {
	zone := "$1::text"
	if strings.HasPrefix(window.zone, "+") || strings.HasPrefix(window.zone, "-") {
		zone = "$1::text::interval" // as text, the server would read the sign reversed
	}
	offset := "(at AT TIME ZONE 'UTC' AT TIME ZONE " + zone + ") - at"
	if window.isLocalTime {
		offset = "at - (at AT TIME ZONE " + zone + " AT TIME ZONE 'UTC')"
	}
	offsets, err = c.query(`SELECT array_agg(extract(epoch FROM `+offset+`)::int ORDER BY n)
		FROM generate_series(0, $4::int8) n, least(greatest($2::int8 + n * $3::int8, $5::int8), $6::int8) s,
		LATERAL (SELECT timestamp 'epoch' + make_interval(days => (s / 86400)::int, secs => s % 86400) AS at) t`,
		window.zone, start, step, stepCount, minUnixSeconds, maxUnixSeconds)
	if pgclient.HasCode(err, pgclient.InvalidParameterValue) {
		return nil, errs.VerifyZoneUnknown.Errorf("the source server does not know the zone %s", window.zone).
			WithRemedy("update its timezone database")
	}
	return offsets, err
}

// resolveLocalTime returns the instant of a local time. For an ambiguous one, the server chooses the later instant.
func (c *serverZones) resolveLocalTime(zone string, localSeconds int64, preferEarlier bool) (int64, error) {
	localOffset, err := c.getOffset(zone, true, localSeconds)
	later := localSeconds - int64(localOffset)
	if err != nil || !preferEarlier {
		return later, err
	}
	instantOffset, err := c.getOffset(zone, false, later)
	if err != nil || instantOffset != localOffset { // the local time is in a gap
		return localSeconds - int64(instantOffset), err
	}
	previousOffset, err := c.getOffset(zone, false, later-secondsPerDay)
	if err != nil {
		return 0, err
	}
	first := localSeconds - int64(previousOffset)
	instantOffset, err = c.getOffset(zone, false, first)
	if instantOffset == previousOffset { // the local time may be ambiguous
		return min(first, later), err
	}
	return later, err
}
