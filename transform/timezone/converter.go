package timezone

import (
	"slices"
	"sync"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/tz"
	"github.com/walclock/walclock/transform"
)

// KeySuffix is the default suffix of the derived column that holds a key column's converted value.
const KeySuffix = "_local"

// Converter converts timestamps to the local time of another zone. A converted value keeps its instant.
//
// A column of the record's key is never converted in place, since the repeated hour would give two rows one key.
type Converter struct {
	To   transform.ZoneSelector
	From transform.InstantReader
	// Suffix, unless empty, keeps each original column, and adds a derived column whose name has this suffix.
	Suffix string
	// Rules select the columns to convert, or with Exclude those to skip. With no rule, every timestamp is converted.
	Rules   []Rule
	Exclude bool
}

// Plan implements [transform.Step].
func (c *Converter) Plan(run *transform.Run, in *envelope.RecordSchema) (transform.Plan, error) {
	rules, err := findMatchingRules(c.Rules, in)
	if err != nil || !transform.IsStruct(in.Value) {
		return transform.Plan{Schema: in}, err
	}
	if in.IsSchemaless && (c.Exclude || !slices.ContainsFunc(c.Rules, Rule.NamesColumn)) {
		warnOfSchemaless(run, in.Topic)
	}
	resolved := *c
	if err := run.Zones.ResolveStepZones(&resolved.To, &resolved.From); err != nil {
		return transform.Plan{}, err
	}
	p := &planner{Converter: &resolved, run: run, in: in, rules: rules}
	if before, after, ok := in.FindImageIndexes(); ok {
		return p.planEnvelope(before, after)
	}
	return p.planFlat()
}

// warnOfSchemaless logs once in a run.
func warnOfSchemaless(run *transform.Run, topic string) {
	once := transform.GetStepState(run, "schemaless warning", func() *sync.Once { return new(sync.Once) })
	once.Do(func() {
		run.Log.Warn().Str("topic", topic).
			Msg("records without a schema do not identify their timestamp fields: none is converted until " +
				"include.list names it")
	})
}

// planner compiles a converter for one schema.
type planner struct {
	*Converter
	run   *transform.Run
	in    *envelope.RecordSchema
	rules []Rule // those that match the schema
}

func (p *planner) planFlat() (transform.Plan, error) {
	for _, rule := range p.rules {
		if (rule.block == "before" || rule.NamesSourceField()) && !p.Exclude {
			return transform.Plan{}, errs.TimezoneRuleInvalid.Errorf(
				"the timezone rule %s names a part of an envelope, and the records are flat", rule.text).
				WithRemedy("put the converter before ExtractNewRecordState, or name the column alone")
		}
	}
	row, err := p.planRow(p.in.Value, "after")
	if row == nil {
		return transform.Plan{Schema: p.in}, err
	}
	return transform.Plan{
		Schema: transform.WithValueSchema(p.in, row.schema),
		Row: func(r *envelope.Record, emit transform.EmitFunc) error {
			if err := row.convert(r, &r.Value, false); err != nil {
				return err
			}
			return emit(r)
		},
	}, nil
}

func (p *planner) planEnvelope(beforeIndex, afterIndex int) (transform.Plan, error) {
	before, after, err := p.planImages(p.in.Value.Fields[beforeIndex].Schema, p.in.Value.Fields[afterIndex].Schema)
	if err != nil {
		return transform.Plan{}, err
	}
	value := p.in.Value.Clone()
	convertSource, err := p.planSource(value)
	if err != nil || before == nil && after == nil && convertSource == nil {
		return transform.Plan{Schema: p.in}, err
	}
	if before != nil {
		value.Fields[beforeIndex].Schema = before.schema
	}
	if after != nil {
		value.Fields[afterIndex].Schema = after.schema
	}
	return transform.Plan{
		Schema: transform.WithValueSchema(p.in, value), Row: func(r *envelope.Record, emit transform.EmitFunc) error {
			items := r.Value.Items()
			if items == nil {
				return emit(r)
			}
			if after != nil {
				if err := after.convert(r, &items[afterIndex],
					after.hasOldZone && !items[beforeIndex].HasData()); err != nil {
					return err
				}
			}
			if before != nil && items[beforeIndex].HasItems() {
				if err := before.convert(r, &items[beforeIndex], true); err != nil {
					return err
				}
			}
			if convertSource != nil {
				convertSource(r)
			}
			return emit(r)
		},
	}, nil
}

// planImages compiles before and after, which share one schema unless a rule names only one of them.
func (p *planner) planImages(beforeSchema, afterSchema *envelope.Schema) (before, after *rowConversion, err error) {
	after, err = p.planRow(afterSchema, "after")
	if err != nil {
		return nil, nil, err
	}
	before, err = p.planRow(beforeSchema, "before")
	if err != nil {
		return nil, nil, err
	}
	switch hasSameColumns := slices.Equal(before.listInputIndexes(), after.listInputIndexes()); {
	case hasSameColumns && beforeSchema == afterSchema:
		return after, after, nil
	case hasSameColumns || p.in.IsSchemaless:
		return before, after, nil
	case p.in.Key == nil && p.in.Table != nil:
		return nil, nil, errs.TimezoneRuleInvalid.Errorf(
			"a timezone rule converts one image of a table without a key, whose rows are found by their old values").
			WithRemedy("name the column without before. or after.")
	case before.changesConnectSchema() || after.changesConnectSchema():
		return nil, nil, errs.TimezoneRuleInvalid.Errorf(
			"a timezone rule would add or retype a column in only one of before and after").
			WithRemedy("name the column without before. or after.")
	}
	return before, after, nil
}

// findNamedColumns returns the indexes of the columns of image that rules name. It rejects a rule whose column is
// missing or holds no timestamp, but a schemaless record may lack any field.
func (p *planner) findNamedColumns(row *envelope.Schema, image string) (map[int]bool, error) {
	named := map[int]bool{}
	for _, rule := range p.rules {
		if !rule.NamesColumn() || rule.block != "" && rule.block != image {
			continue
		}
		names, _, err := rule.table.Column.MatchNames(p.in, row)
		if err != nil {
			return nil, err
		}
		if names == nil && !p.in.IsSchemaless && !rule.table.HasMatchedColumn(p.in) {
			return nil, errs.TransformFieldNotFound.Errorf(
				"the timezone rule %s names a column that does not exist; the nearest is %s",
				rule.text, transform.FindNearestField(rule.field, row)).WithColumn(rule.field).
				WithRemedy("correct or remove the rule")
		}
		for _, name := range names {
			index := row.FieldIndex(name)
			named[index] = true
			if !p.containsTimestamps(row.Fields[index].Schema) && (!p.in.IsSchemaless || !p.Exclude) {
				return nil, newNotTimestampError(rule.text, row.Fields[index])
			}
		}
	}
	return named, nil
}

func (p *planner) containsTimestamps(s *envelope.Schema) bool {
	if s.Elem != nil && (s.Kind == envelope.Array || s.Kind == envelope.Map) {
		return p.containsTimestamps(s.Elem)
	}
	_, ok := p.From.Plan(p.run, s, p.in.IsSchemaless)
	return ok || s.Kind == envelope.ZonedTime ||
		transform.IsStruct(s) &&
			slices.ContainsFunc(s.Fields, func(f envelope.Field) bool { return p.containsTimestamps(f.Schema) })
}

func newNotTimestampError(rule string, field envelope.Field) error {
	fatal := errs.TransformFieldType.Errorf("the timezone rule %s names a column that holds no timestamp", rule).
		WithColumn(field.Name)
	if field.Schema.Kind == envelope.Int {
		return fatal.WithRemedy(
			"set epoch.unit if it counts time since 1970 and should be converted, or else remove the rule")
	}
	return fatal.WithRemedy(
		"remove the rule: only timestamps and timetz change with the zone, and a date, time or interval does not")
}

var unitsPerSecondByField = map[string]int64{"ts_ms": 1e3, "ts_us": 1e6, "ts_ns": 1e9}

// planSource compiles the rules that name source.ts_ms, ts_us or ts_ns, and sets the zone of those fields in value.
func (p *planner) planSource(value *envelope.Schema) (func(*envelope.Record), error) {
	var conversions []func(*envelope.Record)
	for _, rule := range p.rules {
		if !rule.NamesSourceField() {
			continue
		}
		path, field := transform.FindPath(value, "source", rule.field)
		switch {
		case path == nil && p.in.IsSchemaless:
			continue
		case path == nil || unitsPerSecondByField[field.Name] == 0 || field.Schema.Kind != envelope.Int:
			return nil, errs.TimezoneRuleInvalid.Errorf("the timezone rule %s names no time of the source block",
				rule.text).
				WithRemedy("name source.ts_ms, source.ts_us or source.ts_ns")
		case p.Exclude || field.Schema.Zone == p.To.Name():
			continue
		}
		previousZone, _ := tz.LoadZone(field.Schema.Zone) // nil unless the field has been converted before
		previousZone, err := p.run.Zones.ResolveZone(previousZone)
		if err != nil {
			return nil, err
		}
		conversions = append(conversions, newSourceConversion(path, field, previousZone, p.To.Zone))
		source := value.Fields[path[0]].Schema.Clone()
		converted := field.Schema.Clone()
		value.Fields[path[0]].Schema = source
		source.Fields[path[1]].Schema = converted
		converted.Zone = p.To.Name()
	}
	if conversions == nil {
		return nil, nil
	}
	return func(r *envelope.Record) {
		for _, convert := range conversions {
			convert(r)
		}
	}, nil
}

func newSourceConversion(
	path transform.FieldPath, field envelope.Field, previousZone, zone *tz.Zone,
) func(*envelope.Record) {
	perSecond := unitsPerSecondByField[field.Name]
	return func(r *envelope.Record) {
		v := path.Get(r.Value)
		if !v.HasData() {
			return
		}
		count := v.Int()
		if previousZone != nil {
			count -= int64(previousZone.Offset(tz.FloorDiv(r.TimeMicros, 1e6))) * perSecond
		}
		count += int64(zone.Offset(tz.FloorDiv(count, perSecond))) * perSecond
		path[:1].Get(r.Value).Items()[path[1]] = envelope.IntValue(count)
	}
}
