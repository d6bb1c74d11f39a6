package datepattern

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

var (
	months   = strings.Fields("January February March April May June July August September October November December")
	weekdays = strings.Fields("Sunday Monday Tuesday Wednesday Thursday Friday Saturday")

	trailingOffset = regexp.MustCompile(`[+-]\d\d(:?\d\d){0,2}$`)
	// trailingWord is what may follow a time of day and change its meaning: AM, PM or a zone's name.
	trailingWord = regexp.MustCompile(`[A-Za-z][A-Za-z/_]*`)
)

// parser holds the fields that have been parsed, and the remaining text.
type parser struct {
	text     []byte
	fields   [128]int
	hasField [128]bool
	offset   int
}

// Parse parses a time, in UTC unless text has an offset. Fields that the pattern lacks default to the start of 1970.
// Like Java it ignores text after the last field, but not an offset, a zone or PM. Unlike Java it rejects a date that
// does not exist. Its errors do not quote text.
func (p *Pattern) Parse(text []byte) (time.Time, error) {
	if p.hasAnyLetter("YwWF") && !p.hasAnyLetter("dD") {
		return time.Time{}, errors.New("a date cannot be read from its week")
	}
	r := parser{text: text}
	for i, part := range p.parts {
		// A number that another follows without a separator has a fixed width.
		if !r.readPart(part, i+1 < len(p.parts) && p.parts[i+1].isNumber()) {
			return time.Time{}, fmt.Errorf("it has no %q at byte %d",
				part.text+strings.Repeat(string(part.letter), part.count), len(text)-len(r.text))
		}
	}
	if len(r.text) > 0 && p.hasAnyLetter("HkKh") {
		if err := r.checkRemainder(p.HasOffset()); err != nil {
			return time.Time{}, err
		}
	}
	return r.buildTime()
}

// checkRemainder rejects text after a time of day that would change its meaning.
func (r *parser) checkRemainder(hasOffset bool) error {
	if len(bytes.Trim(trailingOffset.Find(r.text), "+-0:")) > 0 {
		return errors.New("it ends in an offset that the format omits: add XXX")
	}
	for _, found := range trailingWord.FindAll(r.text, -1) {
		switch word := strings.ToUpper(string(found)); {
		case word == "AM" || word == "PM":
			return errors.New("it ends in AM or PM, which the format omits: add a")
		case !hasOffset && word != "Z" && word != "UTC" && word != "GMT":
			return errors.New("it ends in a word that the format omits, and that may name a " +
				"zone: quote it in the format if the time is in UTC")
		}
	}
	return nil
}

func (p part) isNumber() bool {
	return p.letter != 0 && !strings.Contains("GEazZX", string(p.letter)) && !p.isMonthName()
}

func (r *parser) readPart(p part, isFixedWidth bool) (ok bool) {
	switch {
	case p.letter == 0:
		r.text, ok = bytes.CutPrefix(r.text, []byte(p.text))
		return ok
	case p.isNumber():
		return r.readNumber(p, isFixedWidth)
	case p.isMonthName():
		ok = r.readName('M', months)
		r.fields['M']++
		return ok
	case p.letter == 'G':
		return r.readName('G', eras)
	case p.letter == 'a':
		return r.readName('a', dayPeriods)
	case p.letter == 'E':
		return r.readName('E', weekdays)
	default:
		return r.readZone()
	}
}

// readName reads one of names, whole or by its first three letters, and stores its index.
func (r *parser) readName(letter byte, names []string) bool {
	for i, name := range names {
		for _, form := range []string{name, name[:min(3, len(name))]} {
			if len(r.text) >= len(form) && strings.EqualFold(string(r.text[:len(form)]), form) {
				r.text = r.text[len(form):]
				r.fields[letter] = i
				r.hasField[letter] = true
				return true
			}
		}
	}
	return false
}

// readDigits reads up to maxDigits digits.
func (r *parser) readDigits(maxDigits int) (n, count int) {
	for count < min(maxDigits, len(r.text)) && r.text[count]-'0' <= 9 {
		count++
	}
	n, _ = strconv.Atoi(string(r.text[:count]))
	r.text = r.text[count:]
	return n, count
}

func (r *parser) readNumber(p part, isFixedWidth bool) bool {
	r.text = bytes.TrimLeft(r.text, " \t")
	letter := p.letter
	maxDigits := 9
	isNegative := false
	if isFixedWidth {
		maxDigits = min(p.count, maxDigits)
	}
	if letter == 'y' || letter == 'Y' {
		letter = 'y'
		r.text, isNegative = bytes.CutPrefix(r.text, []byte("-"))
	}
	n, count := r.readDigits(maxDigits)
	switch {
	case isNegative:
		n = -n
	case letter == 'L':
		letter = 'M'
	case letter == 'S':
		for range 9 - count {
			n *= 10
		}
	case letter == 'y' && count == 2 && p.count <= 2: // within 80 years before now and 20 after
		first := time.Now().UTC().Year() - 80
		n = first + (n-first%100+100)%100
	}
	r.fields[letter] = n
	r.hasField[letter] = true
	return count > 0
}

// readZone reads Z, UTC, GMT or an offset, which may follow either name. Other abbreviations mean several zones.
func (r *parser) readZone() bool {
	hasName := slices.ContainsFunc([]string{"Z", "UTC", "GMT"}, func(name string) (found bool) {
		r.text, found = bytes.CutPrefix(r.text, []byte(name))
		return found
	})
	if len(r.text) == 0 || r.text[0] != '+' && r.text[0] != '-' {
		return hasName
	}
	isWest := r.text[0] == '-'
	r.text = r.text[1:]
	hours, count := r.readDigits(2)
	r.offset = hours * 3600
	for unit := 60; unit > 0; unit /= 60 {
		if len(r.text) > 1 && r.text[0] == ':' && r.text[1]-'0' <= 9 {
			r.text = r.text[1:]
		}
		n, _ := r.readDigits(2)
		r.offset += n * unit
		if n > 59 {
			return false
		}
	}
	if isWest {
		r.offset = -r.offset
	}
	return count > 0 && hours < 24
}

func (r *parser) getField(letter byte, fallback int) int {
	if r.hasField[letter] {
		return r.fields[letter]
	}
	return fallback
}

func (r *parser) buildTime() (time.Time, error) {
	year := r.getField('y', 1970)
	month := r.getField('M', 1)
	day := r.getField('d', 1)
	if r.getField('G', 1) == 0 {
		year = 1 - year
	}
	byDayOfYear := r.hasField['D'] && !r.hasField['d']
	if byDayOfYear {
		month = 1
		day = r.fields['D']
	}
	date := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	if date.Year() != year || !byDayOfYear && (int(date.Month()) != month || date.Day() != day) {
		return date, errors.New("its date does not exist")
	}
	hour := r.getField('H', r.getField('k', r.getTwelveHour())%24)
	if hour > 24 || r.fields['k'] > 24 || r.fields['h'] > 23 || r.fields['K'] > 23 || r.fields['m'] > 59 ||
		r.fields['s'] > 60 {
		return date, errors.New("its time of day does not exist")
	}
	seconds := hour*3600 + r.fields['m']*60 + r.fields['s'] - r.offset
	return date.Add(time.Duration(seconds)*time.Second + time.Duration(r.fields['S'])), nil
}

// getTwelveHour reads an hour of h or K. Where a pattern has hh and no AM or PM, HH was meant.
func (r *parser) getTwelveHour() int {
	hour := r.getField('h', r.fields['K'])
	if r.hasField['a'] {
		return hour%12 + 12*r.fields['a']
	}
	return hour
}
