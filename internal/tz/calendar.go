package tz

const (
	SecondsPerDay = 86400
	daysPerEra    = 146097 // 400 years
	// daysToEpoch counts from 1 March of the year 0. Years that start in March end with their leap day.
	daysToEpoch = 719468
)

// FloorDivMod returns FloorDiv(a, b) and the remainder, which is never negative.
func FloorDivMod(a, b int64) (quotient, remainder int64) {
	quotient = FloorDiv(a, b)
	return quotient, a - quotient*b
}

// DaysFromDate returns the days since 1970 of a proleptic Gregorian date, in which 1 BC is the year 0.
func DaysFromDate(year int64, month, day int) int64 {
	if month <= 2 {
		year = year - 1
		month = month + 12
	}
	era, y := FloorDivMod(year, 400)
	return era*daysPerEra + y*365 + y/4 - y/100 + int64((153*(month-3)+2)/5+day-1) - daysToEpoch
}

// DateFromDays is the inverse of DaysFromDate.
func DateFromDays(days int64) (year int64, month, day int) {
	era, rest := FloorDivMod(days+daysToEpoch, daysPerEra)
	d := uint32(rest)
	y := (d - d/1460 + d/36524 - d/146096) / 365
	d -= y*365 + y/4 - y/100
	m := (5*d + 2) / 153
	year = era*400 + int64(y)
	month = int(m) + 3
	day = int(d-(153*m+2)/5) + 1
	if month > 12 {
		return year + 1, month - 12, day
	}
	return year, month, day
}

// DaysInMonth returns the length of a month in the proleptic Gregorian calendar.
func DaysInMonth(year int64, month int) int {
	if month == 2 && year%4 == 0 && (year%100 != 0 || year%400 == 0) {
		return 29
	}
	return int("\x1f\x1c\x1f\x1e\x1f\x1e\x1f\x1f\x1e\x1f\x1e\x1f"[month-1])
}

// FloorDiv divides by a positive b and rounds down, so that times before 1970 fall in the right second or day.
func FloorDiv(a, b int64) int64 {
	if a%b < 0 {
		return a/b - 1
	}
	return a / b
}
