package tz

import (
	"bytes"
	"encoding/binary"
	"hash/fnv"
	"math"
	"slices"
	"time"

	"github.com/walclock/walclock/internal/errs"
)

// [Zone.DigestYears] has digestSize bytes for each year from firstDigestYear to lastDigestYear. The first digest also
// covers all earlier years, and the last all later ones.
const (
	firstDigestYear, lastDigestYear = 1900, 2050
	digestSize                      = 2
)

// unverifiedRange is a range of Unix times in which a zone's offsets may differ from those of the source or of
// another worker.
type unverifiedRange struct {
	start, end int64
	cause      string
	remedy     string
}

func findYearStart(year int) int64 {
	return time.Date(year, time.January, 1, 0, 0, 0, 0, time.UTC).Unix()
}

// Guard returns the zone marked as having this host's rules, which no source server has confirmed. Unless year is 0,
// [Zone.CheckInstant] rejects the instants before it.
func (z *Zone) Guard(year int) *Zone {
	guarded := *z
	guarded.isGuarded = true
	if year != 0 {
		guarded.unverified = []unverifiedRange{{
			start: math.MinInt64, end: findYearStart(year) + zoneDay,
			cause: "builds of the tz database disagree on that year, and this connector has no PostgreSQL " +
				"source to query",
			remedy: "convert in the PostgreSQL source connector instead, " +
				"or set walclock.zone.rules=worker on this connector to accept its worker's zone data",
		}}
	}
	return &guarded
}

// IsGuarded reports whether the zone comes from [Zone.Guard].
func (z *Zone) IsGuarded() bool { return z.isGuarded }

// DigestYears returns a digest of the zone's offsets in each year.
func (z *Zone) DigestYears() (digests []byte) {
	for year := firstDigestYear; year <= lastDigestYear; year++ {
		start, end := findDigestRange(year)
		hash := fnv.New32a()
		spanStart := int64(math.MinInt64)
		for _, span := range z.spans {
			if span.end > start && spanStart < end {
				_ = binary.Write(hash, binary.BigEndian, [2]int64{min(span.end, end), int64(span.offset)})
			}
			spanStart = span.end
		}
		digests = append(digests, hash.Sum(nil)[:digestSize]...)
	}
	return digests
}

func findDigestRange(year int) (start, end int64) {
	start = findYearStart(year)
	end = findYearStart(year + 1)
	if year == firstDigestYear {
		start = math.MinInt64
	}
	if year == lastDigestYear {
		end = math.MaxInt64
	}
	return start, end
}

// RejectChangedYears returns the zone with [Zone.CheckInstant] also rejecting each year whose digest differs from
// that in stored, an earlier result of [Zone.DigestYears].
func (z *Zone) RejectChangedYears(stored []byte) *Zone {
	guarded := *z
	current := z.DigestYears()
	guarded.unverified = slices.Clone(z.unverified)
	for index := 0; index+digestSize <= min(len(stored), len(current)); index += digestSize {
		if slices.Equal(stored[index:][:digestSize], current[index:][:digestSize]) {
			continue
		}
		start, end := findDigestRange(firstDigestYear + index/digestSize)
		guarded.unverified = append(guarded.unverified, unverifiedRange{
			start: start, end: end,
			cause: "this worker's rules for that year differ from those that converted the connector's earlier rows",
			remedy: "give every worker the same tzdata; to accept this worker's, " +
				"run the connector with walclock.zone.rules=worker until this record has passed",
		})
	}
	return &guarded
}

// CheckInstant returns a fatal error if the zone's offset at a Unix time cannot be relied on.
func (z *Zone) CheckInstant(unix int64) error {
	if z.checkedYears != nil && !z.checkedYears.contains(unix) {
		z.checkedYears.addInstant(unix)
	}
	if z.unverified == nil {
		return nil
	}
	return z.checkUnverified(unix)
}

func (z *Zone) checkUnverified(unix int64) error {
	for _, r := range z.unverified {
		if r.start <= unix && unix < r.end {
			return errs.ZoneRulesUnverified.Errorf("a timestamp cannot be converted in %s: %s", z.name, r.cause).
				WithRemedy("%s", r.remedy)
		}
	}
	return nil
}

// WithYearRange returns a copy of the zone whose [Zone.CheckInstant] adds each instant to years.
// Unlike other zones, the copy is not safe for concurrent use.
func (z *Zone) WithYearRange(years *YearRange) *Zone {
	observed := *z
	observed.checkedYears = years
	return &observed
}

// DigestYearRange returns the part of [Zone.DigestYears] that covers years, which is not empty.
func (z *Zone) DigestYearRange(years *YearRange) []byte {
	first := years.firstYear - firstDigestYear
	last := years.lastYear - firstDigestYear
	return z.DigestYears()[first*digestSize : (last+1)*digestSize]
}

// ListChangedYears returns the years whose digests differ from stored, an earlier result of [Zone.DigestYearRange].
func (z *Zone) ListChangedYears(years *YearRange, stored []byte) (changedYears []int) {
	current := z.DigestYearRange(years)
	for index := 0; index+digestSize <= min(len(stored), len(current)); index += digestSize {
		if !bytes.Equal(stored[index:][:digestSize], current[index:][:digestSize]) {
			changedYears = append(changedYears, years.firstYear+index/digestSize)
		}
	}
	return changedYears
}
