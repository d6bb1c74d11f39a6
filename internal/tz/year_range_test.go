package tz

import (
	"math"
	"testing"
)

func TestYearRange_ExtendsToCheckedInstants(t *testing.T) {
	var years YearRange
	zone := UTC.WithYearRange(&years)
	for _, step := range []struct {
		unix                int64
		firstYear, lastYear int
	}{
		{findYearStart(2020), 2020, 2020},
		{findYearStart(2021) - 1, 2020, 2020},
		{findYearStart(2021), 2020, 2021},
		{findYearStart(2020) - 1, 2019, 2021},
		{math.MaxInt64 / 2, 2019, lastDigestYear},
		{findYearStart(-4000), firstDigestYear, lastDigestYear},
		{0, firstDigestYear, lastDigestYear},
	} {
		if err := zone.CheckInstant(step.unix); err != nil {
			t.Fatal(err)
		}
		firstYear, lastYear := years.GetYears()
		if firstYear != step.firstYear || lastYear != step.lastYear {
			t.Errorf("after %d: years %d to %d, expected %d to %d", step.unix, firstYear, lastYear,
				step.firstYear, step.lastYear)
		}
	}
}
