package tz

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestCalendar_MatchesPackageTime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		days := rapid.Int64Range(-3e9, 3e9).Draw(t, "days")
		expectedYear, expectedMonth, expectedDay := time.Unix(days*SecondsPerDay, 0).UTC().Date()
		year, month, day := DateFromDays(days)
		if int(year) != expectedYear || month != int(expectedMonth) || day != expectedDay ||
			DaysFromDate(year, month, day) != days {
			t.Fatalf("day %d is %d-%d-%d", days, year, month, day)
		}
	})
}
