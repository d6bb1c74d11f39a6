package connect

import (
	"math"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/pgtext"
	"github.com/walclock/walclock/internal/tz"
)

// What Debezium writes for an infinite timestamp, in seconds since 1970, and for a streamed infinite date.
const (
	debeziumInfinity             = 9223372036825200
	debeziumNegativeInfinity     = -9223372036832400
	debeziumInfiniteDate         = -2147472692
	debeziumNegativeInfiniteDate = -2147472691
)

// maxISOLength is the length of -999999999-12-31T23:59:59.999999999+23:59:59.
const maxISOLength = 44

func newTimeMapping(s *envelope.Schema) scalarMapping {
	unitsPerSecond := envelope.LogicalTypes[s.Name].UnitsPerSecond
	switch {
	case s.Type == envelope.TypeString:
		return newISOMapping(s)
	case s.Type.Kind() != envelope.Int:
		return scalarMapping{}
	case s.Kind == envelope.Date:
		return scalarMapping{encodeDate, decodeDate}
	case unitsPerSecond == 0:
		return scalarMapping{}
	default:
		c := epochMapping{s.Kind, unitsPerSecond, int32(1e9 / unitsPerSecond)}
		return scalarMapping{c.toConnect, c.fromConnect}
	}
}

// encodeDate maps the infinities to the minimum and maximum int32, so that they sort correctly.
func encodeDate(v envelope.Value, _ *envelope.Arena) (envelope.Value, bool) {
	days := min(max(v.Int(), math.MinInt32), math.MaxInt32)
	decoded, _ := decodeDate(envelope.IntValue(days), nil)
	return envelope.IntValue(days), decoded == v
}

func decodeDate(connectValue envelope.Value, _ *envelope.Arena) (envelope.Value, bool) {
	switch connectValue.Int() {
	case math.MaxInt32, debeziumInfiniteDate:
		return envelope.IntValue(envelope.Infinity), true
	case math.MinInt32, debeziumNegativeInfiniteDate:
		return envelope.IntValue(envelope.NegativeInfinity), true
	default:
		return connectValue, true
	}
}

// epochMapping converts between a time and a count of fractions of a second.
type epochMapping struct {
	kind           envelope.Kind
	unitsPerSecond int64
	nanosPerUnit   int32
}

func (c epochMapping) countUnits(seconds int64, nanos int32) (int64, bool) {
	n := seconds*c.unitsPerSecond + int64(nanos/c.nanosPerUnit)
	const alwaysFits = math.MaxInt64 / int64(1e9)
	if seconds < alwaysFits && seconds > -alwaysFits {
		return n, true
	}
	decoded, _ := tz.FloorDivMod(n, c.unitsPerSecond)
	return n, decoded == seconds
}

// decodeInfinity returns the infinity that a count represents, or 0. Debezium 3.6 gives microseconds the numbers that
// 3.7 gives milliseconds, and milliseconds a thousandth of them.
func (c epochMapping) decodeInfinity(n int64) int64 {
	switch {
	case n == envelope.Infinity || c.unitsPerSecond < 1e9 && n == debeziumInfinity*1e3 ||
		c.unitsPerSecond == 1e3 && n == debeziumInfinity:
		return envelope.Infinity
	case n == envelope.NegativeInfinity || c.unitsPerSecond < 1e9 && n == debeziumNegativeInfinity*1e3 ||
		c.unitsPerSecond == 1e3 && n == debeziumNegativeInfinity:
		return envelope.NegativeInfinity
	default:
		return 0
	}
}

func (c epochMapping) toConnect(v envelope.Value, _ *envelope.Arena) (envelope.Value, bool) {
	switch {
	case v.IsInfinite() && c.unitsPerSecond == 1e3:
		return envelope.IntValue(getInfinitySentinel(v).Int() * 1e3), true
	case v.IsInfinite():
		return v, true
	}
	seconds := v.LocalSeconds()
	isOffsetExact := true
	if c.kind == envelope.Instant || c.kind == envelope.ZonedTime {
		seconds = v.Int()
		isOffsetExact = v.Offset() == 0
	}
	n, ok := c.countUnits(seconds, v.Nanos())
	if !ok {
		return envelope.Null(), false
	}
	return envelope.IntValue(n), isOffsetExact && v.Nanos()%c.nanosPerUnit == 0 && c.decodeInfinity(n) == 0
}

func (c epochMapping) fromConnect(connectValue envelope.Value, _ *envelope.Arena) (envelope.Value, bool) {
	n := connectValue.Int()
	if c.kind == envelope.Time && (n < 0 || n > tz.SecondsPerDay*c.unitsPerSecond) {
		return envelope.Null(), false
	}
	if infinity := c.decodeInfinity(n); infinity != 0 {
		return envelope.IntValue(infinity), true
	}
	seconds, fraction := tz.FloorDivMod(n, c.unitsPerSecond)
	return envelope.TimeValue(seconds, int32(fraction)*c.nanosPerUnit, 0), true
}

// getInfinitySentinel returns the timestamp that Debezium writes for an infinite one.
func getInfinitySentinel(v envelope.Value) envelope.Value {
	if v.Int() < 0 {
		return envelope.IntValue(debeziumNegativeInfinity)
	}
	return envelope.IntValue(debeziumInfinity)
}

// newISOMapping writes a column as Debezium's connector does until it is converted, and then as its converter does.
func newISOMapping(s *envelope.Schema) scalarMapping {
	kind := s.Kind
	isUnconverted := s.Origin.Type != "" && s.Zone == ""
	digits := 0
	if isUnconverted && kind == envelope.Instant {
		digits = countFractionDigits(s.Origin)
	}
	toConnect := func(v envelope.Value, a *envelope.Arena) (envelope.Value, bool) {
		isExact := true
		switch {
		case v.IsInfinite() && kind != envelope.Timestamp:
			return envelope.BytesValue(pgtext.AppendInfinity(a.Bytes(len("-infinity"))[:0], v)), true
		case v.IsInfinite():
			v = getInfinitySentinel(v)
		case kind == envelope.Timestamp:
			isExact = v.LocalSeconds() < debeziumInfinity && v.LocalSeconds() > debeziumNegativeInfinity
		case kind == envelope.Time || kind == envelope.ZonedTime:
			isExact = v.LocalSeconds() >= 0 && v.LocalSeconds() < tz.SecondsPerDay
			if isUnconverted && v.Offset() != 0 {
				v = envelope.TimeValue(v.Int(), v.Nanos(), 0)
				isExact = false
			}
		}
		return envelope.BytesValue(pgtext.AppendISOTime(a.Bytes(maxISOLength)[:0], kind, v, digits)), isExact
	}
	return scalarMapping{toConnect, func(connectValue envelope.Value, _ *envelope.Arena) (envelope.Value, bool) {
		v, ok := pgtext.ParseTime(kind, connectValue.Bytes())
		switch {
		case kind == envelope.Timestamp && v.Int() >= debeziumInfinity:
			return envelope.IntValue(envelope.Infinity), ok
		case kind == envelope.Timestamp && v.Int() <= debeziumNegativeInfinity:
			return envelope.IntValue(envelope.NegativeInfinity), ok
		default:
			return v, ok
		}
	}}
}
