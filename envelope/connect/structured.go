package connect

import (
	"math"
	"slices"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/pgtext"
	"github.com/walclock/walclock/internal/tz"
)

// timeComponent is a field of the structs that time.precision.mode=structured writes.
type timeComponent int

const (
	componentYear timeComponent = iota
	componentMonth
	componentDay
	componentHour
	componentMinute
	componentSecond
	componentNanos
	componentOffset
	componentZone
	componentSpecial
	componentPrecision
	componentCount
)

var (
	componentFields = [componentCount]envelope.Field{
		envelope.NewOptionalField("year", envelope.TypeInt32), envelope.NewOptionalField("month", envelope.TypeInt8),
		envelope.NewOptionalField("day", envelope.TypeInt8),
		envelope.NewOptionalField("hour", envelope.TypeInt8), envelope.NewOptionalField("minute", envelope.TypeInt8),
		envelope.NewOptionalField("second", envelope.TypeInt8),
		envelope.NewOptionalField("nanos", envelope.TypeInt32),
		envelope.NewOptionalField("offsetSeconds", envelope.TypeInt32),
		envelope.NewOptionalField("zoneId", envelope.TypeString),
		envelope.NewOptionalField("specialValue", envelope.TypeString),
		envelope.NewOptionalField("precision", envelope.TypeInt32),
	}
	componentsByKind = map[envelope.Kind][]timeComponent{
		envelope.Date: {componentYear, componentMonth, componentDay, componentSpecial},
		envelope.Time: {componentHour, componentMinute, componentSecond, componentNanos, componentPrecision},
		envelope.ZonedTime: {
			componentHour, componentMinute, componentSecond, componentNanos, componentOffset, componentPrecision,
		},
		envelope.Timestamp: {
			componentYear, componentMonth, componentDay, componentHour, componentMinute, componentSecond,
			componentNanos, componentSpecial, componentPrecision,
		},
		envelope.Instant: {
			componentYear, componentMonth, componentDay, componentHour, componentMinute, componentSecond,
			componentNanos, componentOffset, componentZone,
			componentSpecial, componentPrecision,
		},
	}
	durationFields = []envelope.Field{
		envelope.NewOptionalField("years", envelope.TypeInt32), envelope.NewOptionalField("months", envelope.TypeInt32),
		envelope.NewOptionalField("days", envelope.TypeInt32),
		envelope.NewOptionalField("hours", envelope.TypeInt32),
		envelope.NewOptionalField("minutes", envelope.TypeInt32),
		envelope.NewOptionalField("seconds", envelope.TypeInt64),
		componentFields[componentNanos], componentFields[componentPrecision],
	}
)

const (
	positiveInfinity = "POSITIVE_INFINITY"
	negativeInfinity = "NEGATIVE_INFINITY"
)

// listStructuredFields returns the fields of a structured type, or nil for any other name.
func listStructuredFields(name string) (fields []envelope.Field) {
	if name == envelope.NameStructuredDuration {
		return durationFields
	}
	if logical := envelope.LogicalTypes[name]; logical.ConnectType == envelope.TypeStruct {
		for _, p := range componentsByKind[logical.Kind] {
			fields = append(fields, componentFields[p])
		}
	}
	return fields
}

// HasStructuredFields reports whether a struct that is named as a structured type has that type's fields.
func HasStructuredFields(s *envelope.Schema) bool {
	fields := listStructuredFields(s.Name)
	return fields != nil &&
		slices.EqualFunc(s.Fields, fields, func(a, b envelope.Field) bool {
			return a.Name == b.Name && a.Schema.Type == b.Schema.Type
		})
}

// structuredMapping converts between a time and its calendar fields.
type structuredMapping struct {
	kind       envelope.Kind
	components []timeComponent
	precision  envelope.Value
}

func getStructuredPrecision(s *envelope.Schema) envelope.Value {
	if s.Origin.Type == "" {
		return envelope.Null()
	}
	return envelope.IntValue(int64(countFractionDigits(s.Origin)))
}

func newStructuredMapping(s, connectSchema *envelope.Schema) scalarMapping {
	if envelope.LogicalTypes[s.Name].Kind != s.Kind {
		return scalarMapping{}
	}
	connectSchema.Fields = listStructuredFields(s.Name)
	c := structuredMapping{s.Kind, componentsByKind[s.Kind], getStructuredPrecision(s)}
	return scalarMapping{c.toConnect, c.fromConnect}
}

func (c structuredMapping) toConnect(v envelope.Value, a *envelope.Arena) (envelope.Value, bool) {
	var values [componentCount]envelope.Value
	values[componentPrecision] = c.precision
	switch v.Int() {
	case envelope.Infinity:
		values[componentSpecial] = envelope.StringValue(positiveInfinity)
	case envelope.NegativeInfinity:
		values[componentSpecial] = envelope.StringValue(negativeInfinity)
	default:
		days, seconds := pgtext.SplitTime(c.kind, v)
		year, month, day := tz.DateFromDays(days)
		if year != int64(int32(year)) {
			return envelope.Null(), false
		}
		for p, n := range [...]int64{
			year, int64(month), int64(day), seconds / 3600, seconds / 60 % 60, seconds % 60, int64(v.Nanos()),
			int64(v.Offset()),
		} {
			values[p] = envelope.IntValue(n)
		}
		values[componentZone] = envelope.StringValue("Z")
		if c.kind == envelope.Instant && v.Offset() != 0 {
			values[componentZone] = envelope.BytesValue(pgtext.AppendOffset(a.Bytes(len("+00:00:00"))[:0], v.Offset(),
				true))
		}
	}
	items := a.Values(len(c.components))
	for i, p := range c.components {
		items[i] = values[p]
	}
	return envelope.ItemsValue(items), true
}

func (c structuredMapping) fromConnect(connectValue envelope.Value, _ *envelope.Arena) (envelope.Value, bool) {
	var values [componentCount]envelope.Value
	for i, item := range connectValue.Items() {
		values[c.components[i]] = item
		if item.IsNull() && c.components[i] <= componentSecond {
			values[c.components[i]] = envelope.IntValue(-1)
		}
	}
	if special := values[componentSpecial]; special.HasData() {
		if string(special.Bytes()) == positiveInfinity {
			return envelope.IntValue(envelope.Infinity), true
		}
		return envelope.IntValue(envelope.NegativeInfinity), string(special.Bytes()) == negativeInfinity
	}
	isInRange := func(p timeComponent, minValue, maxValue int64) bool {
		return values[p].Int() >= minValue && values[p].Int() <= maxValue
	}
	seconds := values[componentHour].Int()*3600 + values[componentMinute].Int()*60 + values[componentSecond].Int()
	offset := values[componentOffset].Int()
	if !isInRange(componentHour, 0, 24) || !isInRange(componentMinute, 0, 59) || !isInRange(componentSecond, 0, 59) ||
		!isInRange(componentNanos, 0, 1e9-1) ||
		!isInRange(componentOffset, 1-tz.SecondsPerDay, tz.SecondsPerDay-1) || seconds > tz.SecondsPerDay {
		return envelope.Null(), false
	}
	if c.kind != envelope.Time && c.kind != envelope.ZonedTime {
		year := values[componentYear].Int()
		month := int(values[componentMonth].Int())
		if connectValue.Items()[0].IsNull() || !isInRange(componentMonth, 1, 12) ||
			!isInRange(componentDay, 1, int64(tz.DaysInMonth(year, month))) {
			return envelope.Null(), false
		}
		days := tz.DaysFromDate(year, month, int(values[componentDay].Int()))
		if c.kind == envelope.Date {
			return envelope.IntValue(days), true
		}
		seconds += days * tz.SecondsPerDay
	}
	return envelope.TimeValue(seconds-offset, int32(values[componentNanos].Int()), int32(offset)), true
}

func newDurationMapping(s, connectSchema *envelope.Schema) scalarMapping {
	connectSchema.Fields = durationFields
	precision := getStructuredPrecision(s)
	return newRoundTripMapping(func(v envelope.Value, a *envelope.Arena) envelope.Value {
		iv, ok := parseInterval(v.Bytes())
		hours, minutes, micros := iv.splitTime()
		if !ok || hours > math.MaxInt32 || hours < math.MinInt32 {
			return envelope.Null()
		}
		items := a.Values(len(durationFields))
		for i, n := range [...]int64{
			iv.months / 12, iv.months % 12, iv.days, hours, minutes, micros / 1e6, micros % 1e6 * 1e3,
		} {
			items[i] = envelope.IntValue(n)
		}
		items[len(items)-1] = precision
		return envelope.ItemsValue(items)
	}, decodeDuration)
}

func decodeDuration(connectValue envelope.Value, a *envelope.Arena) (envelope.Value, bool) {
	n := connectValue.Items()
	seconds := n[3].Int()*3600 + n[4].Int()*60 + n[5].Int()
	const maxValue = math.MaxInt64/int64(1e6) - 3
	if seconds > maxValue || seconds < -maxValue {
		return envelope.Null(), false
	}
	return interval{n[0].Int()*12 + n[1].Int(), n[2].Int(), seconds*1e6 + n[6].Int()/1e3}.format(a), true
}
