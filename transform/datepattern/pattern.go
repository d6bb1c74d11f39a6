// Package datepattern writes and reads times by the patterns of Java's SimpleDateFormat.
//
// Names are English and weeks are American: they start on Sunday, and week 1 holds 1 January. The calendar is
// Gregorian in every year. Two letters differ from Java's, where its meaning gives wrong times: Y is the calendar
// year in a pattern with no week number, and S is a fraction of a second, of at least three digits.
package datepattern

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

const letters = "GyYMLwWDdFEuaHkKhmsSzZX"

// Pattern is a compiled pattern. It is safe for concurrent use.
type Pattern struct{ parts []part }

// part is a letter repeated count times, or literal text.
type part struct {
	letter byte
	count  int
	text   string
}

// Compile reads a pattern.
func Compile(source string) (*Pattern, error) {
	p := &Pattern{}
	isQuoted := false
	for i := 0; i < len(source); i++ {
		switch c := source[i]; {
		case strings.HasPrefix(source[i:], "''"):
			p.parts = append(p.parts, part{text: "'"})
			i++
		case c == '\'':
			isQuoted = !isQuoted
		case isQuoted || c|0x20 < 'a' || c|0x20 > 'z':
			p.parts = append(p.parts, part{text: source[i : i+1]})
		case !strings.Contains(letters, source[i:i+1]):
			return nil, fmt.Errorf("%c is not a pattern letter: put text in single quotes, as in '%[1]c'", c)
		default:
			count := len(source[i:]) - len(strings.TrimLeft(source[i:], source[i:i+1]))
			if c == 'X' && count > 3 {
				return nil, errors.New("an offset is X, XX or XXX")
			}
			p.parts = append(p.parts, part{letter: c, count: count})
			i += count - 1
		}
	}
	if isQuoted {
		return nil, errors.New("a single quote is not closed")
	}
	for i := range p.parts {
		if p.parts[i].letter == 'Y' && !p.hasAnyLetter("w") {
			p.parts[i].letter = 'y'
		}
	}
	return p, nil
}

func (p *Pattern) hasAnyLetter(anyOf string) bool {
	return slices.ContainsFunc(p.parts, func(part part) bool { return strings.IndexByte(anyOf, part.letter) >= 0 })
}

// Resolution returns the interval of local time, from a millisecond to a day, within which the text is constant, apart
// from the offset and digits finer than a millisecond.
func (p *Pattern) Resolution() time.Duration {
	switch {
	case p.hasAnyLetter("S"):
		return time.Millisecond
	case p.hasAnyLetter("s"):
		return time.Second
	case p.hasAnyLetter("m"):
		return time.Minute
	case p.hasAnyLetter("aHkKh"):
		return time.Hour
	default:
		return 24 * time.Hour
	}
}

// HasOffset reports whether the text depends on the UTC offset as well as the local time.
func (p *Pattern) HasOffset() bool { return p.hasAnyLetter("zZX") }

// Append formats t in the local time of its location, and appends it to dst.
func (p *Pattern) Append(dst []byte, t time.Time) []byte {
	for _, part := range p.parts {
		switch part.letter {
		case 0:
			dst = append(dst, part.text...)
		case 'G':
			dst = append(dst, eras[min(max(t.Year(), 0), 1)]...)
		case 'y', 'Y':
			dst = p.appendYear(dst, t, part)
		case 'E':
			dst = appendName(dst, t.Weekday().String(), part.count)
		case 'a':
			dst = append(dst, dayPeriods[t.Hour()/12]...)
		case 'S':
			digits := max(3, part.count)
			dst = appendNumber(dst, t.Nanosecond(), 9)
			dst = append(dst[:len(dst)-9+min(digits, 9)], strings.Repeat("0", max(digits-9, 0))...)
		case 'z':
			dst = appendZone(dst, t)
		case 'Z', 'X':
			dst = appendOffset(dst, t, part)
		default:
			if part.isMonthName() {
				dst = appendName(dst, t.Month().String(), part.count)
			} else {
				dst = appendNumber(dst, getNumber(t, part.letter), part.count)
			}
		}
	}
	return dst
}

var (
	eras       = []string{"BC", "AD"}
	dayPeriods = []string{"AM", "PM"}
)

func (p part) isMonthName() bool { return (p.letter == 'M' || p.letter == 'L') && p.count >= 3 }

// findEndOfWeek returns the Saturday of a time's week, whose year is the week's.
func findEndOfWeek(t time.Time) time.Time {
	year, month, day := t.Date()
	return time.Date(year, month, day+int(time.Saturday-t.Weekday()), 0, 0, 0, 0, time.UTC)
}

func getNumber(t time.Time, letter byte) int {
	switch letter {
	case 'M', 'L':
		return int(t.Month())
	case 'w':
		return (findEndOfWeek(t).YearDay() + 6) / 7
	case 'W':
		return (t.Day() + int(time.Saturday-t.Weekday()) + 6) / 7
	case 'D':
		return t.YearDay()
	case 'd':
		return t.Day()
	case 'F':
		return (t.Day() + 6) / 7
	case 'u':
		return (int(t.Weekday())+6)%7 + 1
	case 'H':
		return t.Hour()
	case 'k':
		return (t.Hour()+23)%24 + 1
	case 'K':
		return t.Hour() % 12
	case 'h':
		return (t.Hour()+11)%12 + 1
	case 'm':
		return t.Minute()
	default:
		return t.Second()
	}
}

// appendYear gives a year BC a minus sign unless the pattern shows the era, so that it is not taken for one AD.
func (p *Pattern) appendYear(dst []byte, t time.Time, part part) []byte {
	if part.letter == 'Y' {
		t = findEndOfWeek(t)
	}
	year := t.Year()
	if year <= 0 && p.hasAnyLetter("G") {
		year = 1 - year
	} else if year < 0 {
		dst = append(dst, '-')
		year = -year
	}
	if part.count == 2 {
		year %= 100
	}
	return appendNumber(dst, year, part.count)
}

func appendNumber(dst []byte, n, width int) []byte {
	var buffer [20]byte
	digits := strconv.AppendInt(buffer[:0], int64(n), 10)
	for range width - len(digits) {
		dst = append(dst, '0')
	}
	return append(dst, digits...)
}

func appendName(dst []byte, name string, count int) []byte {
	if count < 4 {
		name = name[:3]
	}
	return append(dst, name...)
}

// appendZone writes the zone's abbreviation if it has one in letters, and otherwise its offset after GMT.
func appendZone(dst []byte, t time.Time) []byte {
	if name, _ := t.Zone(); name != "" && name[0] != '+' && name[0] != '-' {
		return append(dst, name...)
	}
	return appendOffset(append(dst, "GMT"...), t, part{letter: 'z', count: 3})
}

// appendOffset also writes minutes and seconds that the pattern omits, since without them the instant would differ.
func appendOffset(dst []byte, t time.Time, p part) []byte {
	_, offset := t.Zone()
	if offset == 0 && p.letter == 'X' {
		return append(dst, 'Z')
	}
	sign := byte('+')
	separator := ""
	if offset < 0 {
		sign = '-'
		offset = -offset
	}
	if p.letter != 'Z' && p.count == 3 {
		separator = ":"
	}
	dst = appendNumber(append(dst, sign), offset/3600, 2)
	if p.letter != 'X' || p.count > 1 || offset%3600 != 0 {
		dst = appendNumber(append(dst, separator...), offset/60%60, 2)
	}
	if offset%60 != 0 {
		dst = appendNumber(append(dst, separator...), offset%60, 2)
	}
	return dst
}
