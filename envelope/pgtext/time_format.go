package pgtext

import (
	"strconv"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/tz"
)

// AppendTwoDigits appends n, which is below 100, with a leading zero.
func AppendTwoDigits(dst []byte, n int) []byte {
	return append(dst, byte('0'+uint(n)/10), byte('0'+uint(n)%10))
}

// appendDate writes a date whose year is not negative.
func appendDate(dst []byte, year int64, month, day int) []byte {
	if year > 9999 {
		dst = strconv.AppendInt(dst, year, 10)
	} else {
		dst = AppendTwoDigits(AppendTwoDigits(dst, int(year)/100), int(year)%100)
	}
	dst = AppendTwoDigits(append(dst, '-'), month)
	return AppendTwoDigits(append(dst, '-'), day)
}

func appendTimeOfDay(dst []byte, seconds int64) []byte {
	dst = AppendTwoDigits(dst, int(seconds/3600))
	dst = AppendTwoDigits(append(dst, ':'), int(seconds/60%60))
	return AppendTwoDigits(append(dst, ':'), int(seconds%60))
}

// AppendFraction appends a decimal point and at least minDigits digits of nanos, or nothing if both are zero.
func AppendFraction(dst []byte, nanos int32, minDigits int) []byte {
	if nanos == 0 && minDigits <= 0 {
		return dst
	}
	point := len(dst)
	dst = append(dst, '.', byte('0'+nanos/1e8))
	dst = AppendTwoDigits(AppendTwoDigits(dst, int(nanos/1e6%100)), int(nanos/1e4%100))
	dst = AppendTwoDigits(AppendTwoDigits(dst, int(nanos/100%100)), int(nanos%100))
	for len(dst) > point+1+minDigits && dst[len(dst)-1] == '0' {
		dst = dst[:len(dst)-1]
	}
	return dst
}

// AppendOffset appends the shortest exact prefix of +HH:MM:SS. alwaysMinutes forces the minutes.
func AppendOffset(dst []byte, offset int32, alwaysMinutes bool) []byte {
	sign := byte('+')
	if offset < 0 {
		sign = '-'
		offset = -offset
	}
	dst = appendTimeOfDay(append(dst, sign), int64(offset))
	switch {
	case offset%3600 == 0 && !alwaysMinutes:
		return dst[:len(dst)-6]
	case offset%60 == 0:
		return dst[:len(dst)-3]
	default:
		return dst
	}
}

// AppendInfinity appends infinity or -infinity, according to the sign of v.
func AppendInfinity(dst []byte, v envelope.Value) []byte {
	if v.Int() < 0 {
		dst = append(dst, '-')
	}
	return append(dst, "infinity"...)
}

// SplitTime returns the day and the second of that day that a finite time shows.
func SplitTime(kind envelope.Kind, v envelope.Value) (days, seconds int64) {
	switch {
	case kind == envelope.Date:
		return v.Int(), 0
	case (kind == envelope.Time || kind == envelope.ZonedTime) && v.LocalSeconds() == tz.SecondsPerDay &&
		v.Nanos() == 0:
		return 0, tz.SecondsPerDay
	default:
		return tz.FloorDivMod(v.LocalSeconds(), tz.SecondsPerDay)
	}
}

// appendTime writes one of the five kinds of time as PostgreSQL does.
func appendTime(dst []byte, kind envelope.Kind, v envelope.Value) []byte {
	if v.IsInfinite() {
		return AppendInfinity(dst, v)
	}
	days, seconds := SplitTime(kind, v)
	era := ""
	if kind != envelope.Time && kind != envelope.ZonedTime {
		year, month, day := tz.DateFromDays(days)
		if year < 1 {
			year = 1 - year
			era = " BC"
		}
		dst = appendDate(dst, year, month, day)
		if kind == envelope.Date {
			return append(dst, era...)
		}
		dst = append(dst, ' ')
	}
	dst = AppendFraction(appendTimeOfDay(dst, seconds), v.Nanos(), 0)
	if kind == envelope.Instant || kind == envelope.ZonedTime {
		dst = AppendOffset(dst, v.Offset(), false)
	}
	return append(dst, era...)
}

// AppendISOTime writes a finite time as Java does, with at least the given number of fraction digits.
// The kinds with no zone end in Z.
func AppendISOTime(dst []byte, kind envelope.Kind, v envelope.Value, digits int) []byte {
	days, seconds := SplitTime(kind, v)
	if kind != envelope.Time && kind != envelope.ZonedTime {
		year, month, day := tz.DateFromDays(days)
		if year < 0 {
			dst = append(dst, '-')
			year = -year
		} else if year > 9999 {
			dst = append(dst, '+')
		}
		dst = appendDate(dst, year, month, day)
		if kind == envelope.Date {
			return append(dst, 'Z')
		}
		dst = append(dst, 'T')
	}
	dst = AppendFraction(appendTimeOfDay(dst, seconds%tz.SecondsPerDay), v.Nanos(), digits)
	if v.Offset() != 0 && (kind == envelope.Instant || kind == envelope.ZonedTime) {
		return AppendOffset(dst, v.Offset(), true)
	}
	return append(dst, 'Z')
}
