package verify

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/tz"
	"github.com/walclock/walclock/transform"
	"github.com/walclock/walclock/transform/timezone"
)

// useServerZones returns step with each timezone converter replaced by one that uses the source server's offsets.
func useServerZones(step transform.Step, zones *serverZones) transform.Step {
	switch step := step.(type) {
	case *timezone.Converter:
		return serverConverter{step, zones}
	case transform.Conditional:
		step.Step = useServerZones(step.Step, zones)
		return step
	case transform.Chain:
		steps := make(transform.Chain, len(step))
		for i := range step {
			steps[i] = useServerZones(step[i], zones)
		}
		return steps
	}
	return step
}

// serverConverter uses rule only for its output schema, which determines the converted columns and their names.
type serverConverter struct {
	rule  *timezone.Converter
	zones *serverZones
}

// convertFunc converts v, which is not null, to the named zone. It does not modify v.
type convertFunc func(v envelope.Value, zone string) (envelope.Value, error)

// Plan implements [transform.Step].
func (c serverConverter) Plan(run *transform.Run, in *envelope.RecordSchema) (transform.Plan, error) {
	rulePlan, err := c.rule.Plan(run, in)
	if err != nil || rulePlan.Row == nil {
		return rulePlan, err
	}
	from := in.Value
	to := rulePlan.Schema.Value
	_, after, isEnvelope := in.FindImageIndexes()
	if isEnvelope {
		from = from.Fields[after].Schema
		to = to.Fields[after].Schema
	}
	sourceIndexes := make([]int, len(to.Fields))
	converters := make([]convertFunc, len(to.Fields))
	for i, field := range to.Fields {
		sourceIndexes[i] = i
		if i >= len(from.Fields) || field.Schema != from.Fields[i].Schema {
			sourceIndexes[i] = c.findSourceField(from, field, i)
			converters[i] = c.planValue(from.Fields[sourceIndexes[i]].Schema, field.Schema)
		}
	}
	if !slices.ContainsFunc(converters, func(s convertFunc) bool { return s != nil }) {
		return transform.Plan{Schema: rulePlan.Schema}, nil
	}
	getZone, err := c.rule.To.Plan(run, in, from)
	converted := make([]envelope.Value, len(to.Fields))
	return transform.Plan{Schema: rulePlan.Schema, Row: func(r *envelope.Record, emit transform.EmitFunc) (err error) {
		row := &r.Value
		if isEnvelope && row.HasItems() {
			row = &row.Items()[after]
		}
		items := row.Items()
		if items == nil {
			return emit(r)
		}
		var zone *tz.Zone
		for i, convert := range converters {
			converted[i] = items[sourceIndexes[i]]
			if convert == nil || !converted[i].HasData() {
				continue
			}
			if zone == nil {
				zone, err = getZone(r, items)
			}
			if err == nil {
				converted[i], err = convert(converted[i], zone.Name())
			}
			if err != nil {
				return transform.WithRowContext(err, r, to.Fields[i].Name)
			}
		}
		*row = envelope.ItemsValue(converted)
		return emit(r)
	}}, err
}

// findSourceField returns the index in from of the input of field: index itself, unless field is a derived column.
func (c serverConverter) findSourceField(from *envelope.Schema, field envelope.Field, index int) int {
	name, hasSuffix := strings.CutSuffix(field.Name, cmp.Or(c.rule.Suffix, timezone.KeySuffix))
	if i := from.FieldIndex(name); hasSuffix && i >= 0 && (field.Attnum == 0 || index >= len(from.Fields)) {
		return i
	}
	return index
}

func (c serverConverter) planValue(from, to *envelope.Schema) convertFunc {
	switch {
	case from == to:
		return func(v envelope.Value, _ string) (envelope.Value, error) { return v, nil }
	case from.Kind == envelope.Array:
		element := c.planValue(from.Elem, to.Elem)
		var array convertFunc
		array = convertItems(func(_ int, item envelope.Value) convertFunc {
			if item.HasItems() && from.Elem.Kind < envelope.Array {
				return array
			}
			return element
		})
		return array
	case from.Kind == envelope.Map:
		converters := []convertFunc{c.planValue(from.Keys, from.Keys), c.planValue(from.Elem, to.Elem)}
		return convertItems(func(i int, _ envelope.Value) convertFunc { return converters[i%2] })
	case from.Kind == envelope.Struct:
		converters := make([]convertFunc, len(from.Fields))
		for i := range converters {
			converters[i] = c.planValue(from.Fields[i].Schema, to.Fields[i].Schema)
		}
		return convertItems(func(i int, _ envelope.Value) convertFunc { return converters[i] })
	case from.Kind == envelope.ZonedTime:
		return c.convertTimeOfDay
	}
	return c.planInstant(from)
}

func convertItems(getConverter func(int, envelope.Value) convertFunc) convertFunc {
	return func(v envelope.Value, zone string) (_ envelope.Value, err error) {
		items := slices.Clone(v.Items())
		for i := 0; i < len(items) && err == nil; i++ {
			if items[i].HasData() {
				items[i], err = getConverter(i, items[i])(items[i], zone)
			}
		}
		return envelope.ItemsValue(items).WithLowerBound(v.LowerBound()), err
	}
}

func (c serverConverter) convertTimeOfDay(v envelope.Value, zone string) (envelope.Value, error) {
	offset, err := c.zones.getOffset(zone, false, 0)
	localSeconds := ((v.Int()+int64(offset))%secondsPerDay + secondsPerDay) % secondsPerDay
	return envelope.TimeValue(localSeconds-int64(offset), v.Nanos(), offset), err
}

func (c serverConverter) planInstant(from *envelope.Schema) convertFunc {
	inputOptions := c.rule.From
	return func(v envelope.Value, zone string) (_ envelope.Value, err error) {
		seconds := v.Int()
		nanos := v.Nanos()
		switch {
		case from.Kind == envelope.Int:
			perSecond := int64(time.Second / inputOptions.EpochUnit)
			seconds = tz.FloorDiv(v.Int(), perSecond)
			nanos = int32((v.Int() - seconds*perSecond) * int64(inputOptions.EpochUnit))
		case from.Kind != envelope.Timestamp && from.Kind != envelope.Instant:
			return v, errs.VerifyTextTimestamp.Errorf(
				"the source server cannot evaluate a timezone rule on a text column")
		case v.IsInfinite():
			return v, nil
		case from.Kind == envelope.Timestamp && from.Zone == "" && inputOptions.Zone != nil:
			seconds, err = c.zones.resolveLocalTime(inputOptions.Zone.Name(), seconds,
				inputOptions.Ambiguous == transform.AmbiguityEarlier)
			if err != nil {
				return v, err
			}
		}
		offset, err := c.zones.getOffset(zone, false, seconds)
		return envelope.TimeValue(seconds, nanos, offset), err
	}
}
