package transform

import (
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/tz"
)

// ZoneSelector selects the time zone of each row.
type ZoneSelector struct {
	// Zone applies to every row when Field is empty, and otherwise to those that name no zone. It may then be nil.
	Zone *tz.Zone
	// Field is the column that names each row's zone.
	Field string
}

// ZoneFunc returns the zone of a row in which the zone's column is neither absent nor unchanged.
type ZoneFunc func(r *envelope.Record, row []envelope.Value) (*tz.Zone, error)

// Plan returns the function that finds the zone of rows of the given schema.
func (c ZoneSelector) Plan(run *Run, in *envelope.RecordSchema, row *envelope.Schema) (ZoneFunc, error) {
	zoneIndex := FindField(row, c.Field)
	switch {
	case c.Field == "" || zoneIndex < 0 && in.IsSchemaless && c.Zone != nil:
		return func(*envelope.Record, []envelope.Value) (*tz.Zone, error) { return c.Zone, nil }, nil
	case zoneIndex < 0:
		return nil, errs.TransformFieldNotFound.Errorf("timezone.field names a column that does not exist").
			WithColumn(c.Field).
			WithRemedy("correct the name, or limit the transform to the tables that have the column")
	case row.Fields[zoneIndex].Schema.Kind != envelope.Text && !in.IsSchemaless:
		return nil, errs.TransformFieldType.Errorf("timezone.field names a column that is not text").
			WithColumn(c.Field).
			WithRemedy("name a column that holds zones such as America/Denver")
	}
	cached := run.Zones.byRowText
	return func(r *envelope.Record, row []envelope.Value) (*tz.Zone, error) {
		zone, isCached := cached[string(row[zoneIndex].Bytes())]
		if zone != nil {
			return zone, nil
		}
		if isCached && c.Zone != nil {
			return c.Zone, nil
		}
		return c.loadRowZone(run, r, row[zoneIndex])
	}, nil
}

func (c ZoneSelector) loadRowZone(run *Run, r *envelope.Record, name envelope.Value) (*tz.Zone, error) {
	zone, err := tz.LoadZone(string(name.Bytes()))
	zone, resolveErr := run.Zones.ResolveZone(zone)
	if resolveErr != nil {
		return nil, resolveErr
	}
	run.Zones.putRowText(name.Bytes(), zone)
	if err == nil {
		return zone, nil
	}
	if c.Zone != nil {
		return c.Zone, nil
	}
	reason := err.Error()
	if name.IsNull() {
		reason = "is NULL"
	}
	return nil, errs.TimezoneRowZoneInvalid.Errorf("the zone of %s %s", DescribeRow(r), reason).WithColumn(c.Field).
		WithRemedy("set timezone.fallback to the zone for such rows, which lets " +
			"this change pass, and correct the row")
}

// Name returns the [envelope.Schema.Zone] of a column that is converted with this selector.
func (c ZoneSelector) Name() string {
	if c.Field != "" {
		return envelope.PerRowZone
	}
	return c.Zone.Name()
}
