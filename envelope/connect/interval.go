package connect

import (
	"bytes"
	"math"
	"strconv"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/pgtext"
	"github.com/walclock/walclock/internal/tz"
)

// interval has PostgreSQL's three parts, each with its own sign.
type interval struct{ months, days, micros int64 }

const (
	microsPerMinute = 60e6
	microsPerHour   = 60 * microsPerMinute
	// secondsPerMonth is Debezium's: a twelfth of 365.25 days.
	secondsPerMonth   = 2629800
	maxIntervalLength = 80
)

// parseInterval reads text such as "1 year 2 mons -3 days +04:05:06.78". An infinite interval is not ok.
func parseInterval(text []byte) (iv interval, ok bool) {
	s := pgtext.Scanner{Text: text}
	for !s.Failed && s.Index < len(text) {
		sign := s.ScanSign()
		n, _ := s.ScanDigits(10)
		if s.Accept(':') {
			minutes := int64(s.ScanTwoDigits(59))
			s.Expect(':')
			iv.micros = sign * (n*microsPerHour + minutes*microsPerMinute + int64(s.ScanTwoDigits(59))*1e6 +
				int64(s.ScanFraction()/1e3))
			break
		}
		s.Expect(' ')
		unit, _, _ := bytes.Cut(text[s.Index:], []byte(" "))
		switch string(bytes.TrimSuffix(unit, []byte("s"))) {
		case "year":
			iv.months += sign * n * 12
		case "mon":
			iv.months += sign * n
		case "day":
			iv.days = sign * n
		default:
			return iv, false
		}
		s.Index += len(unit)
		s.Accept(' ')
	}
	return iv, s.IsDone()
}

// splitTime splits the time of an interval. Each part has its sign.
func (iv interval) splitTime() (hours, minutes, micros int64) {
	return iv.micros / microsPerHour, iv.micros % microsPerHour / microsPerMinute, iv.micros % microsPerMinute
}

func (iv interval) format(a *envelope.Arena) envelope.Value {
	out := a.Bytes(maxIntervalLength)[:0]
	afterNegative := false
	begin := func(n int64) {
		out = pgtext.AppendSeparator(out, len(out), ' ')
		if n > 0 && afterNegative {
			out = append(out, '+')
		}
		afterNegative = n < 0
	}
	for i, n := range [...]int64{iv.months / 12, iv.months % 12, iv.days} {
		if n != 0 {
			begin(n)
			out = append(strconv.AppendInt(out, n, 10), [...]string{" year", " mon", " day"}[i]...)
			if n != 1 {
				out = append(out, 's')
			}
		}
	}
	if iv.micros == 0 && len(out) > 0 {
		return envelope.BytesValue(out)
	}
	hours, minutes, micros := iv.splitTime()
	begin(iv.micros)
	if iv.micros < 0 {
		out = append(out, '-')
		hours = -hours
		minutes = -minutes
		micros = -micros
	}
	if hours < 10 {
		out = append(out, '0')
	}
	out = pgtext.AppendTwoDigits(append(strconv.AppendInt(out, hours, 10), ':'), int(minutes))
	out = pgtext.AppendTwoDigits(append(out, ':'), int(micros/1e6))
	return envelope.BytesValue(pgtext.AppendFraction(out, int32(micros%1e6*1e3), 0))
}

func encodeMicroDuration(v envelope.Value, _ *envelope.Arena) envelope.Value {
	iv, ok := parseInterval(v.Bytes())
	seconds := iv.months*secondsPerMonth + iv.days*tz.SecondsPerDay + iv.micros/1e6
	if maxSeconds := math.MaxInt64 / int64(1e6); !ok || seconds >= maxSeconds || seconds <= -maxSeconds {
		return envelope.Null()
	}
	return envelope.IntValue(seconds*1e6 + iv.micros%1e6)
}

func decodeMicroDuration(connectValue envelope.Value, a *envelope.Arena) (envelope.Value, bool) {
	return interval{micros: connectValue.Int()}.format(a), true
}

// isoUnits follow the numbers of Debezium's string, which has all six parts, before its seconds.
var isoUnits = [...]string{"Y", "M", "DT", "H", "M"}

func encodeISOInterval(v envelope.Value, a *envelope.Arena) envelope.Value {
	iv, ok := parseInterval(v.Bytes())
	if !ok {
		return v
	}
	hours, minutes, micros := iv.splitTime()
	out := append(a.Bytes(maxIntervalLength)[:0], 'P')
	for i, n := range [...]int64{iv.months / 12, iv.months % 12, iv.days, hours, minutes} {
		out = append(strconv.AppendInt(out, n, 10), isoUnits[i]...)
	}
	if micros < 0 {
		out = append(out, '-')
		micros = -micros
	}
	return envelope.BytesValue(append(pgtext.AppendFraction(strconv.AppendInt(out, micros/1e6, 10),
		int32(micros%1e6*1e3), 0), 'S'))
}

func decodeISOInterval(connectValue envelope.Value, a *envelope.Arena) (envelope.Value, bool) {
	s := pgtext.Scanner{Text: connectValue.Bytes()}
	if !s.Accept('P') {
		return connectValue, true
	}
	var parts [len(isoUnits)]int64
	for i, unit := range isoUnits {
		sign := s.ScanSign()
		n, _ := s.ScanDigits(10)
		parts[i] = sign * n
		for _, c := range []byte(unit) {
			s.Expect(c)
		}
	}
	sign := s.ScanSign()
	seconds, _ := s.ScanDigits(2)
	micros := parts[3]*microsPerHour + parts[4]*microsPerMinute + sign*(seconds*1e6+int64(s.ScanFraction()/1e3))
	s.Expect('S')
	return interval{parts[0]*12 + parts[1], parts[2], micros}.format(a), s.IsDone()
}
