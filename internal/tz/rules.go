package tz

import (
	"context"
	"math"
	"slices"
	"time"
)

// The range of instants whose transitions [Zone.WithTransitions] requires. It ends after 2107 to 2134, which are 28
// years with no skipped leap day and so have every calendar.
const (
	RulesStart = zoneTableStart
	RulesEnd   = zoneTableEnd + 30*366*zoneDay
)

// Transition is a change to Offset, in seconds east of UTC, at the Unix time At.
type Transition struct {
	At     int64
	Offset int32
}

// WithTransitions returns the zone under other rules. transitions are sorted, and the first is at [RulesStart].
func (z *Zone) WithTransitions(transitions []Transition) *Zone {
	other := &Zone{name: z.name, location: z.location}
	for i, transition := range transitions {
		span := zoneSpan{end: math.MaxInt64, offset: transition.Offset}
		if i+1 < len(transitions) {
			span.end = transitions[i+1].At
		}
		if transition.At < zoneTableEnd {
			other.spans = append(other.spans, span)
		}
		if span.end > zoneTableEnd {
			other.futureSpans = append(other.futureSpans, span)
		}
	}
	other.buildBuckets()
	return other
}

// calendar identifies the years in which each date falls on the same weekday.
type calendar struct {
	firstWeekday time.Weekday
	isLeap       bool
}

// findCalendar returns a year's calendar, and the Unix time at which it starts.
func findCalendar(year int) (calendar, int64) {
	start := time.Date(year, time.January, 1, 0, 0, 0, 0, time.UTC)
	return calendar{start.Weekday(), start.AddDate(1, 0, -1).YearDay() == 366}, start.Unix()
}

// calendarStarts holds, for each calendar, the start of a year that Zone.futureSpans covers.
var calendarStarts = func() map[calendar]int64 {
	starts := map[calendar]int64{}
	for year := 2107; year <= 2134; year++ {
		key, start := findCalendar(year)
		starts[key] = start
	}
	return starts
}()

// findFutureOffset returns the offset after the zone's table ends. By then only annual rules apply, so any year with
// the same calendar has the same transitions.
func (z *Zone) findFutureOffset(unix int64) int32 {
	key, start := findCalendar(time.Unix(unix, 0).UTC().Year())
	equivalent := unix - start + calendarStarts[key]
	index := slices.IndexFunc(z.futureSpans, func(span zoneSpan) bool { return span.end > equivalent })
	return z.futureSpans[max(index, 0)].offset
}

// ToTime returns an instant in the zone's local time. It has the zone's abbreviation if this host's data has the
// offset.
func (z *Zone) ToTime(unix int64, nanos int32) time.Time {
	local := time.Unix(unix, int64(nanos)).In(z.location)
	offset := int(z.Offset(unix))
	if _, hostOffset := local.Zone(); hostOffset == offset {
		return local
	}
	return local.In(time.FixedZone("", offset))
}

// FindDifference returns the first and last year, from 1833 to 2106, in which two zones' offsets differ.
func (z *Zone) FindDifference(other *Zone) (firstYear, lastYear int, differs bool) {
	var instants []int64
	for _, span := range slices.Concat(z.spans, other.spans) {
		end := min(span.end, zoneTableEnd-1)
		for _, instant := range []int64{end - 1, end} {
			if z.Offset(instant) != other.Offset(instant) {
				instants = append(instants, instant)
			}
		}
	}
	if instants == nil {
		return 0, 0, false
	}
	return time.Unix(slices.Min(instants), 0).UTC().Year(), time.Unix(slices.Max(instants), 0).UTC().Year(), true
}

// ZoneResolver returns the rules by which a pipeline converts in a zone that [LoadZone] returned.
type ZoneResolver func(context.Context, *Zone) (*Zone, error)

type zoneResolverKey struct{}

// WithZoneResolver returns a context in which [ResolveZone] calls resolve.
func WithZoneResolver(ctx context.Context, resolve ZoneResolver) context.Context {
	return context.WithValue(ctx, zoneResolverKey{}, resolve)
}

// ResolveZone returns zone, which may be nil, under the rules of the context's resolver if it has one.
func ResolveZone(ctx context.Context, zone *Zone) (*Zone, error) {
	resolve, hasResolver := ctx.Value(zoneResolverKey{}).(ZoneResolver)
	if zone == nil || !hasResolver {
		return zone, nil
	}
	return resolve(ctx, zone)
}
