package tz

import (
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"math"
	"time"
)

// A zone's table covers 1833, which is before any zone's first change, to 2106, in buckets of 97 days.
const (
	zoneTableStart  = -1 << 32
	zoneTableEnd    = 1 << 32
	zoneBucketShift = 23
	zoneDay         = 24 * 60 * 60
)

// Zone is a timezone's rules. It is immutable, and safe for concurrent use.
type Zone struct {
	name     string
	location *time.Location
	spans    []zoneSpan
	buckets  []uint16 // the span in which each bucket begins; nil when the offset never changes
	// futureSpans continues spans to RulesEnd. It is nil if the rules are those of location.
	futureSpans []zoneSpan

	isGuarded  bool
	unverified []unverifiedRange
	// checkedYears is nil unless the zone comes from [Zone.WithYearRange].
	checkedYears *YearRange
}

// zoneSpan is an interval with a constant offset. It starts at the end of the previous span.
type zoneSpan struct {
	end    int64
	offset int32
}

// LocalTimeKind is the number of instants that have a given local time.
type LocalTimeKind uint8

// The kinds of local time.
const (
	LocalTimeUnique   LocalTimeKind = iota
	LocalTimeRepeated               // two instants, at a backward transition
	LocalTimeSkipped                // no instant, at a forward transition
)

// UTC is the zone whose offset is always zero.
var UTC = newZone("UTC", time.UTC)

func newZone(name string, location *time.Location) *Zone {
	z := &Zone{name: name, location: location}
	for at := int64(zoneTableStart); at < zoneTableEnd; {
		localTime := time.Unix(at, 0).In(location)
		_, offset := localTime.Zone()
		if _, end := localTime.ZoneBounds(); end.IsZero() {
			at = zoneTableEnd
		} else if end.Unix() > at {
			at = end.Unix()
		} else {
			at += zoneDay // ZoneBounds ends a leap year one day early when it computes it from the zone's last rule
		}
		if n := len(z.spans); n > 0 && z.spans[n-1].offset == int32(offset) {
			z.spans[n-1].end = at
		} else {
			z.spans = append(z.spans, zoneSpan{end: at, offset: int32(offset)})
		}
	}
	z.buildBuckets()
	return z
}

// buildBuckets extends the last span without end, and indexes the spans.
func (z *Zone) buildBuckets() {
	z.spans[len(z.spans)-1].end = math.MaxInt64
	if len(z.spans) > 1 {
		span := uint16(0)
		for start := int64(zoneTableStart); start < zoneTableEnd; start += 1 << zoneBucketShift {
			for z.spans[span].end <= start {
				span++
			}
			z.buckets = append(z.buckets, span)
		}
	}
}

// Name returns the zone's name as the tz database spells it, or its offset.
func (z *Zone) Name() string { return z.name }

// Location returns this host's rules for the zone, which may differ from [Zone.Offset].
func (z *Zone) Location() *time.Location { return z.location }

// IsFixed reports whether the zone has never had another offset.
func (z *Zone) IsFixed() bool { return z.buckets == nil }

// Offset returns the seconds east of UTC at an instant, which is given in seconds since 1970.
func (z *Zone) Offset(unix int64) int32 {
	bucket := uint64(unix-zoneTableStart) >> zoneBucketShift
	if bucket >= uint64(len(z.buckets)) {
		return z.findOffsetOutsideTable(unix)
	}
	span := int(z.buckets[bucket])
	for z.spans[span].end <= unix {
		span++
	}
	return z.spans[span].offset
}

func (z *Zone) findOffsetOutsideTable(unix int64) int32 {
	if z.IsFixed() || unix < zoneTableStart {
		return z.spans[0].offset
	}
	if z.futureSpans != nil {
		return z.findFutureOffset(unix)
	}
	_, offset := time.Unix(unix, 0).In(z.location).Zone()
	return int32(offset)
}

// ResolveLocalTime returns the offsets for a local time in seconds since 1970. localSeconds minus earlier is the
// earlier instant that it may denote, and localSeconds minus later is the later one, which PostgreSQL uses. The offsets
// are equal if kind is LocalTimeUnique.
func (z *Zone) ResolveLocalTime(localSeconds int64) (earlier, later int32, kind LocalTimeKind) {
	// Like PostgreSQL, this relies on offsets being under a day, and on changes being two days apart.
	before := z.Offset(localSeconds - zoneDay)
	after := z.Offset(localSeconds + zoneDay)
	if before == after {
		return before, before, LocalTimeUnique
	}
	fitsBefore := z.Offset(localSeconds-int64(before)) == before
	fitsAfter := z.Offset(localSeconds-int64(after)) == after
	switch {
	case fitsBefore && fitsAfter:
		return before, after, LocalTimeRepeated
	case fitsBefore:
		return before, before, LocalTimeUnique
	case fitsAfter:
		return after, after, LocalTimeUnique
	default:
		return after, before, LocalTimeSkipped
	}
}

// HasTransitionAfter reports whether the zone's offset changes at any time after an instant.
func (z *Zone) HasTransitionAfter(unix int64) bool {
	return len(z.spans) > 1 && z.spans[len(z.spans)-2].end > unix
}

// Fingerprint returns a short text that differs whenever the zone's rules do.
func (z *Zone) Fingerprint() string {
	hash := fnv.New64a()
	for _, span := range z.spans {
		_ = binary.Write(hash, binary.BigEndian, [2]int64{span.end, int64(span.offset)})
	}
	return fmt.Sprintf("%016x", hash.Sum64())
}
