package timezone

import (
	"cmp"
	"slices"
	"time"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/tz"
	"github.com/walclock/walclock/transform"
)

// convertFunc converts a value that has data to zone's local time. It may overwrite the value's items.
type convertFunc func(v envelope.Value, zone *tz.Zone) (envelope.Value, error)

// rowConversion converts the rows of one schema.
type rowConversion struct {
	run     *transform.Run
	in      *envelope.Schema
	schema  *envelope.Schema
	columns []columnConversion

	zone       *tz.Zone // nil when each row names its own
	zoneIndex  int      // the column that names the row's zone, or -1
	getZone    transform.ZoneFunc
	hasOldZone bool // that column is unchanged in an update without an old row
}

type columnConversion struct {
	inputIndex, outputIndex int
	convert                 convertFunc
}

// planRow compiles one image. It returns nil when nothing in it is converted.
func (p *planner) planRow(row *envelope.Schema, image string) (*rowConversion, error) {
	if !transform.IsStruct(row) {
		return nil, nil
	}
	named, err := p.findNamedColumns(row, image)
	if err != nil {
		return nil, err
	}
	wholeTable := slices.ContainsFunc(p.rules, Rule.namesTable)
	c := &rowConversion{run: p.run, in: row, schema: row.Clone(), zoneIndex: -1}
	for index, field := range row.Fields {
		isSelected := len(p.Rules) == 0 || (wholeTable || named[index]) != p.Exclude
		if !isSelected || !named[index] && transform.IsDerivedColumn(row, field) {
			continue
		}
		if schema, convert := p.planValue(field.Schema, named[index]); convert != nil {
			to, err := p.addConvertedField(c.schema, index, schema)
			if err != nil {
				return nil, err
			}
			c.columns = append(c.columns, columnConversion{inputIndex: index, outputIndex: to, convert: convert})
		}
	}
	if c.columns == nil {
		return nil, nil
	}
	p.run.Zones.RecordTable(p.in)
	if p.To.Field == "" {
		c.zone = p.To.Zone
	} else {
		c.zoneIndex = transform.FindField(row, p.To.Field)
	}
	if c.zoneIndex >= 0 {
		c.hasOldZone = transform.HasOldValue(p.in, row.Fields[c.zoneIndex])
	}
	c.getZone, err = p.To.Plan(p.run, p.in, row)
	if err != nil {
		return nil, err
	}
	return c, nil
}

// addConvertedField replaces the field at index in row, or adds a derived field, and returns the output index.
func (p *planner) addConvertedField(row *envelope.Schema, index int, converted *envelope.Schema) (int, error) {
	original := row.Fields[index]
	if p.Suffix == "" && !transform.IsInKey(p.in, original) {
		row.Fields[index].Schema = converted
		return index, nil
	}
	added := envelope.Field{Name: original.Name + cmp.Or(p.Suffix, KeySuffix), Schema: converted}
	switch to := row.FieldIndex(added.Name); {
	case to < 0:
		row.Fields = append(row.Fields, added)
		return len(row.Fields) - 1, nil
	case transform.IsDerivedColumn(row, row.Fields[to]):
		row.Fields[to] = added
		return to, nil
	default:
		return 0, errs.TransformDuplicateField.Errorf("the converted value would go to %s, which is a column already",
			added.Name).
			WithColumn(original.Name).WithRemedy("set converted.suffix to another suffix, or exclude the column")
	}
}

// planValue returns the converted schema of s and its conversion, which is nil if s holds no timestamp. Integers and
// schemaless text are timestamps only if a rule has named them.
func (p *planner) planValue(s *envelope.Schema, named bool) (*envelope.Schema, convertFunc) {
	out := s.Clone()
	var convert convertFunc
	switch s.Kind {
	case envelope.Array, envelope.Map:
		out.Elem, convert = p.planValue(s.Elem, named)
		if convert != nil {
			convert = newElementConversion(s, convert)
		}
	case envelope.Struct:
		convert = p.planMembers(out)
	case envelope.ZonedTime:
		out.Zone = p.To.Name()
		if p.To.Field == "" && p.To.Zone.IsFixed() {
			convert = convertTimeOfDay
		}
	default:
		if named || s.Kind == envelope.Instant || s.Kind == envelope.Timestamp {
			out, convert = p.planInstant(s)
		}
	}
	if convert != nil {
		out.Default = p.convertDefault(s.Default, convert)
	}
	return out, convert
}

// convertDefault returns NULL for a default whose converted value depends on the row.
func (p *planner) convertDefault(v envelope.Value, convert convertFunc) envelope.Value {
	if v.HasData() && !v.HasItems() && p.To.Field == "" {
		if converted, err := convert(v, p.To.Zone); err == nil {
			return converted
		}
	}
	return envelope.Null()
}

var epochTypes = map[time.Duration]string{
	time.Second:      envelope.NameConnectTimestamp,
	time.Millisecond: envelope.NameConnectTimestamp,
	time.Microsecond: envelope.NameMicroTimestamp,
	time.Nanosecond:  envelope.NameNanoTimestamp,
}

func (p *planner) planInstant(s *envelope.Schema) (*envelope.Schema, convertFunc) {
	read, ok := p.From.Plan(p.run, s, p.in.IsSchemaless)
	if !ok || s.IsUntyped {
		return s, nil
	}
	out := s.Clone()
	switch s.Kind {
	case envelope.Int:
		out = envelope.NewSchema(envelope.TypeInt64, epochTypes[p.From.EpochUnit])
	case envelope.Text:
		out = envelope.NewSchema(envelope.TypeString, envelope.NameZonedTimestamp)
	}
	out.Optional = s.Optional
	out.Zone = p.To.Name()
	if read == nil {
		return out, convertInstant
	}
	return out, func(v envelope.Value, zone *tz.Zone) (envelope.Value, error) {
		instant, err := read(v)
		if err != nil {
			return v, err
		}
		return convertInstant(instant, zone)
	}
}

func convertInstant(v envelope.Value, zone *tz.Zone) (envelope.Value, error) {
	if v.IsInfinite() {
		return v, nil
	}
	return envelope.TimeValue(v.Int(), v.Nanos(), zone.Offset(v.Int())), zone.CheckInstant(v.Int())
}

func convertTimeOfDay(v envelope.Value, zone *tz.Zone) (envelope.Value, error) {
	offset := zone.Offset(0)
	days := tz.FloorDiv(v.Int()+int64(offset), tz.SecondsPerDay)
	return envelope.TimeValue(v.Int()-days*tz.SecondsPerDay, v.Nanos(), offset), nil
}

// newElementConversion converts a map's values, or an array's elements in any number of dimensions.
func newElementConversion(s *envelope.Schema, element convertFunc) convertFunc {
	step := 1
	if s.Kind == envelope.Map {
		step = 2
	}
	isScalar := s.Elem.Kind != envelope.Array && s.Elem.Kind != envelope.Map && s.Elem.Kind != envelope.Struct
	var convert convertFunc
	convert = func(v envelope.Value, zone *tz.Zone) (_ envelope.Value, err error) {
		items := v.Items()
		for i := step - 1; i < len(items) && err == nil; i += step {
			if isScalar && items[i].HasItems() {
				items[i], err = convert(items[i], zone)
			} else if items[i].HasData() {
				items[i], err = element(items[i], zone)
			}
		}
		return v, err
	}
	return convert
}

// planMembers converts the fields of a nested struct, whose schema is not yet shared.
func (p *planner) planMembers(s *envelope.Schema) convertFunc {
	var members []columnConversion
	for index, field := range s.Fields {
		if schema, convert := p.planValue(field.Schema, false); convert != nil {
			s.Fields[index].Schema = schema
			members = append(members, columnConversion{inputIndex: index, convert: convert})
		}
	}
	if members == nil {
		return nil
	}
	return func(v envelope.Value, zone *tz.Zone) (_ envelope.Value, err error) {
		for _, member := range members {
			if item := &v.Items()[member.inputIndex]; item.HasData() && err == nil {
				*item, err = member.convert(*item, zone)
			}
		}
		return v, err
	}
}

// convert converts row in place. hasSameZone is true if the values that row omits were last converted in the zone that
// it names, or are not used.
func (c *rowConversion) convert(r *envelope.Record, row *envelope.Value, hasSameZone bool) error {
	items := row.Items()
	if items == nil {
		return nil
	}
	if len(items) < len(c.schema.Fields) {
		items = transform.WidenValue(c.run, items, len(c.schema.Fields))
		*row = envelope.ItemsValue(items)
	}
	zone := c.zone
	for _, column := range c.columns {
		v := items[column.inputIndex]
		var err error
		switch {
		case v.IsUnchanged() && c.zone == nil && !hasSameZone,
			v.HasData() && c.zoneIndex >= 0 && items[c.zoneIndex].IsUnchanged():
			err = errs.TransformValueMissing.Errorf(
				"an update omitted an unchanged TOAST value, without which the " +
					"row cannot be converted to its own zone").
				WithRemedy("set the table's REPLICA IDENTITY to FULL, exclude the column " +
					"to get past this change, then re-snapshot the table")
		case !v.HasData():
		case c.zoneIndex >= 0 && items[c.zoneIndex].IsAbsent():
			v = envelope.Absent()
		default:
			if zone == nil {
				zone, err = c.getZone(r, items)
				if err != nil {
					return err
				}
			}
			if column.outputIndex != column.inputIndex && v.HasItems() {
				v = c.run.Arena.Clone(v)
			}
			v, err = column.convert(v, zone)
		}
		if err != nil {
			return transform.WithRowContext(err, r, c.in.Fields[column.inputIndex].Name)
		}
		items[column.outputIndex] = v
	}
	return nil
}

// listInputIndexes returns the indexes of the fields that are converted.
func (c *rowConversion) listInputIndexes() (indexes []int) {
	if c != nil {
		for _, column := range c.columns {
			indexes = append(indexes, column.inputIndex)
		}
	}
	return indexes
}

// changesConnectSchema reports whether Kafka Connect's schema of the row changes.
func (c *rowConversion) changesConnectSchema() bool {
	return c != nil && slices.ContainsFunc(c.columns, func(column columnConversion) bool {
		from := c.in.Fields[column.inputIndex].Schema
		to := c.schema.Fields[column.outputIndex].Schema
		for from.Elem != nil {
			from = from.Elem
			to = to.Elem
		}
		return column.inputIndex != column.outputIndex || from.Kind != to.Kind
	})
}
