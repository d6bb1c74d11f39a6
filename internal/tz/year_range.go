package tz

import "math"

// YearRange is the smallest range of UTC years that contains every instant added to it. Years are clamped to those
// of [Zone.DigestYears]. The zero value is empty. It is not safe for concurrent use.
type YearRange struct {
	firstYear, lastYear int
	// start and length give the same range in Unix seconds, so that one comparison tests an instant.
	start  int64
	length uint64
}

// GetYears returns the first and last year, which are 0 if the range is empty.
func (r *YearRange) GetYears() (firstYear, lastYear int) { return r.firstYear, r.lastYear }

// AddYear extends the range to include year.
func (r *YearRange) AddYear(year int) {
	year = min(max(year, firstDigestYear), lastDigestYear)
	if r.firstYear == 0 || year < r.firstYear {
		r.firstYear = year
	}
	r.lastYear = max(r.lastYear, year)
	r.start, _ = findDigestRange(r.firstYear)
	_, end := findDigestRange(r.lastYear)
	r.length = uint64(end - r.start)
}

func (r *YearRange) contains(unix int64) bool { return uint64(unix-r.start) < r.length }

func (r *YearRange) addInstant(unix int64) {
	year, _, _ := DateFromDays(FloorDiv(unix, SecondsPerDay))
	r.AddYear(int(min(max(year, 0), math.MaxInt16)))
}
