package pgtext

import (
	"bytes"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/tz"
)

// Scanner is a cursor over text, mainly for the dates and times of PostgreSQL and ISO 8601. A syntax error sets Failed,
// and the method returns zero.
type Scanner struct {
	Text   []byte
	Index  int
	Failed bool
}

// Accept consumes c if it is the next byte, and reports whether it was.
func (s *Scanner) Accept(c byte) bool {
	if s.Index < len(s.Text) && s.Text[s.Index] == c {
		s.Index++
		return true
	}
	return false
}

// Expect consumes c, or sets Failed.
func (s *Scanner) Expect(c byte) {
	if !s.Accept(c) {
		s.Failed = true
	}
}

// IsDone reports whether all of Text has been consumed without an error.
func (s *Scanner) IsDone() bool { return !s.Failed && s.Index == len(s.Text) }

// IsDigit reports whether c is an ASCII digit.
func IsDigit(c byte) bool { return c-'0' <= 9 }

// ScanTwoDigits reads a two-digit number that is at most limit.
func (s *Scanner) ScanTwoDigits(limit int) int {
	if rest := s.Text[s.Index:]; len(rest) >= 2 && IsDigit(rest[0]) && IsDigit(rest[1]) {
		if n := int(rest[0]-'0')*10 + int(rest[1]-'0'); n <= limit {
			s.Index += 2
			return n
		}
	}
	s.Failed = true
	return 0
}

// ScanDigits reads from 1 to maxDigits digits.
func (s *Scanner) ScanDigits(maxDigits int) (n int64, count int) {
	for _, c := range s.Text[s.Index:] {
		if !IsDigit(c) || count == maxDigits {
			break
		}
		n = n*10 + int64(c-'0')
		count++
	}
	s.Index += count
	if count == 0 {
		s.Failed = true
	}
	return n, count
}

// ScanSign reads an optional sign.
func (s *Scanner) ScanSign() int64 {
	if s.Accept('-') {
		return -1
	}
	s.Accept('+')
	return 1
}

// scanDate returns days since 1970. It must be called first, since it removes the BC suffix from Text.
func (s *Scanner) scanDate() int64 {
	var isBC bool
	s.Text, isBC = bytes.CutSuffix(s.Text, []byte(" BC"))
	sign := s.ScanSign()
	year, count := s.ScanDigits(9)
	year *= sign
	if isBC {
		year = 1 - year
	}
	s.Expect('-')
	month := s.ScanTwoDigits(12)
	s.Expect('-')
	day := s.ScanTwoDigits(31)
	if count < 4 || month == 0 || day == 0 || day > tz.DaysInMonth(year, month) {
		s.Failed = true
		return 0
	}
	return tz.DaysFromDate(year, month, day)
}

// PowersOfTen holds each power of ten that fits in an int64.
var PowersOfTen = [...]int64{
	1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18,
}

// ScanFraction reads an optional point and digits, as nanoseconds.
func (s *Scanner) ScanFraction() int32 {
	if !s.Accept('.') {
		return 0
	}
	n, count := s.ScanDigits(9)
	return int32(n * PowersOfTen[9-count])
}

func (s *Scanner) scanTimeOfDay() (seconds int64, nanos int32) {
	seconds = int64(s.ScanTwoDigits(24)) * 3600
	s.Expect(':')
	seconds += int64(s.ScanTwoDigits(59)) * 60
	if s.Accept(':') {
		seconds += int64(s.ScanTwoDigits(59))
		nanos = s.ScanFraction()
	}
	if seconds > tz.SecondsPerDay || seconds == tz.SecondsPerDay && nanos > 0 {
		s.Failed = true
	}
	return seconds, nanos
}

// scanOffset returns seconds east of UTC.
func (s *Scanner) scanOffset() int32 {
	if s.Accept('Z') {
		return 0
	}
	sign := 1
	if s.Accept('-') {
		sign = -1
	} else {
		s.Expect('+')
	}
	seconds := s.ScanTwoDigits(23) * 3600
	for unit := 60; unit > 0 && s.Index < len(s.Text); unit /= 60 {
		s.Accept(':')
		seconds += s.ScanTwoDigits(59) * unit
	}
	return int32(sign * seconds)
}

// ParseTime reads a value of one of the five kinds of time. The kinds with no zone may end in Z.
func ParseTime(kind envelope.Kind, text []byte) (envelope.Value, bool) {
	s := Scanner{Text: text}
	var days int64
	if kind != envelope.Time && kind != envelope.ZonedTime {
		switch string(text) {
		case "infinity":
			return envelope.IntValue(envelope.Infinity), true
		case "-infinity":
			return envelope.IntValue(envelope.NegativeInfinity), true
		}
		days = s.scanDate()
		if kind == envelope.Date {
			s.Accept('Z')
			return envelope.IntValue(days), s.IsDone()
		}
		if !s.Accept('T') {
			s.Expect(' ')
		}
	}
	seconds, nanos := s.scanTimeOfDay()
	var offset int32
	if kind == envelope.Instant || kind == envelope.ZonedTime {
		offset = s.scanOffset()
	} else {
		s.Accept('Z')
	}
	return envelope.TimeValue(days*tz.SecondsPerDay+seconds-int64(offset), nanos, offset), s.IsDone()
}
