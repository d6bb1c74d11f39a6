package router

import (
	"fmt"
	"strings"
	"time"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/cache"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/tz"
	"github.com/walclock/walclock/transform"
	"github.com/walclock/walclock/transform/datepattern"
)

// The placeholders of a topic's format.
const (
	TopicPlaceholder     = "${topic}"
	TimestampPlaceholder = "${timestamp}"
	TimezonePlaceholder  = "${timezone}"
)

// MaxYearsAhead is how far after its commit a row's time may lie, unless a last year is set.
const MaxYearsAhead = 10

const (
	secondsPerYear = 366 * 24 * 60 * 60
	// maxCachedBuckets bounds the cache of time buckets, since many buckets may share one topic.
	maxCachedBuckets = 1 << 16
)

// TimestampRouter is the step that sends records to topics named for a local time, a zone, or both.
type TimestampRouter struct {
	Routing
	TopicFormat string
	Pattern     *datepattern.Pattern
	Zone        transform.ZoneSelector
	// Field is the column that gives a row's time, or empty for the commit time.
	Field  string
	Reader transform.InstantReader
	// FirstYear and LastYear bound that column, so that a mistyped year creates no topic. LastYear may be 0.
	FirstYear, LastYear int
}

// Plan implements [transform.Step].
func (t *TimestampRouter) Plan(run *transform.Run, in *envelope.RecordSchema) (transform.Plan, error) {
	var columns []string
	for _, column := range []string{t.Field, t.Zone.Field} {
		if column != "" {
			columns = append(columns, column)
		}
	}
	if columns != nil && IsMetadataRecord(in) {
		return transform.Plan{Schema: in}, nil
	}
	resolved := *t
	if err := run.Zones.ResolveStepZones(&resolved.Zone, &resolved.Reader); err != nil {
		return transform.Plan{}, err
	}
	run.Zones.RecordTable(in)
	route := &timeRoute{
		TimestampRouter: &resolved,
		run:             run,
		in:              in,
		topics:          t.newTopicSchemas(run, in),
	}
	if strings.Contains(t.TopicFormat, TimestampPlaceholder) {
		route.bucketMillis = t.Pattern.Resolution().Milliseconds()
		route.hasOffset = t.Pattern.HasOffset()
	}
	plan := transform.Plan{
		Schema:        route.getControlSchema(&envelope.Record{TimeMicros: time.Now().UnixMicro()}),
		ControlSchema: route.getControlSchema,
	}
	if columns != nil {
		byColumns, err := route.topics.routeByColumns(columns, route.planRow)
		plan.Row = func(r *envelope.Record, emit transform.EmitFunc) error {
			if r.Op == envelope.OpTruncate {
				r.Schema = route.getControlSchema(r)
			}
			return byColumns(r, emit)
		}
		return plan, err
	}
	routeRow, err := route.planRow(nil)
	plan.Row = func(r *envelope.Record, emit transform.EmitFunc) error {
		recordSchema, err := routeRow(r, nil, false)
		if err != nil {
			return err
		}
		r.Schema = recordSchema
		return emit(r)
	}
	return plan, err
}

// timeRoute routes the records of one schema.
type timeRoute struct {
	*TimestampRouter
	run    *transform.Run
	in     *envelope.RecordSchema
	topics *topicSchemas

	bucketMillis    int64 // 0 if the topic name has no timestamp
	hasOffset       bool
	schemasByBucket cache.Map[timeBucket, *envelope.RecordSchema]
	lastBucket      timeBucket
	lastSchema      *envelope.RecordSchema
}

// timeBucket is an interval of a zone's local time within which the topic does not change.
type timeBucket struct {
	zone          *tz.Zone
	index, offset int64
}

func getCommitTime(r *envelope.Record) envelope.Value {
	return envelope.EpochValue(r.TimeMicros, 1e6)
}

// getControlSchema returns the schema for a record that applies to every topic of the table.
func (t *timeRoute) getControlSchema(r *envelope.Record) *envelope.RecordSchema {
	zone := t.Zone.Zone
	if zone == nil {
		zone = tz.UTC
	}
	topic, _ := t.formatTopic(getCommitTime(r), zone)
	return t.topics.getSchema(topic)
}

func (t *timeRoute) planRow(row *envelope.Schema) (routeFunc, error) {
	getZone, err := t.Zone.Plan(t.run, t.in, row)
	if err != nil {
		return nil, err
	}
	getTime, err := t.planTime(row)
	if err != nil {
		return nil, err
	}
	return func(r *envelope.Record, row []envelope.Value, old bool) (*envelope.RecordSchema, error) {
		zone, err := getZone(r, row)
		if err != nil {
			return nil, err
		}
		if getTime == nil {
			return t.getSchemaForTime(r, getCommitTime(r), zone)
		}
		at, err := getTime(row, zone)
		if err == nil && !old {
			err = t.checkYear(r, at, zone)
		}
		if err != nil {
			return nil, transform.WithRowContext(err, r, t.Field)
		}
		return t.getSchemaForTime(r, at, zone)
	}, nil
}

// timeFunc returns a row's instant, NULL or infinity.
type timeFunc func(row []envelope.Value, zone *tz.Zone) (envelope.Value, error)

// planTime returns nil if rows are routed by their commit time.
func (t *timeRoute) planTime(row *envelope.Schema) (timeFunc, error) {
	if t.Field == "" {
		return nil, nil
	}
	at := transform.FindField(row, t.Field)
	if at < 0 { // only in a schemaless record
		return func([]envelope.Value, *tz.Zone) (envelope.Value, error) { return envelope.Null(), nil }, nil
	}
	if row.Fields[at].Schema.Kind == envelope.Date {
		return func(row []envelope.Value, zone *tz.Zone) (envelope.Value, error) {
			return findStartOfDay(row[at], zone), nil
		}, nil
	}
	read, ok := t.Reader.Plan(t.run, row.Fields[at].Schema, t.in.IsSchemaless)
	if !ok {
		return nil, errs.TransformFieldType.Errorf("timestamp.field names a column that holds no timestamp or date").
			WithColumn(t.Field).
			WithRemedy("name another, or set epoch.unit if it is an integer that counts time since 1970")
	}
	return func(row []envelope.Value, _ *tz.Zone) (envelope.Value, error) {
		if read == nil || !row[at].HasData() {
			return row[at], nil
		}
		return read(row[at])
	}, nil
}

// findStartOfDay returns the instant at which a date begins in a zone, so that a date is routed as itself.
func findStartOfDay(date envelope.Value, zone *tz.Zone) envelope.Value {
	if !date.HasData() || date.IsInfinite() {
		return date
	}
	midnight := date.Int() * 24 * 60 * 60
	_, offset, _ := zone.ResolveLocalTime(midnight)
	return envelope.TimeValue(midnight-int64(offset), 0, 0)
}

func (t *timeRoute) checkYear(r *envelope.Record, at envelope.Value, zone *tz.Zone) error {
	if !at.HasData() || at.IsInfinite() {
		return nil
	}
	// Most timestamps are so far inside the bounds that an estimate of the year is sufficient.
	year := int(at.Int()/secondsPerYear) + 1970
	if at.Int() < 0 || year <= t.FirstYear || t.LastYear != 0 {
		year = time.Unix(at.Int()+int64(zone.Offset(at.Int())), 0).UTC().Year()
	}
	switch {
	case year < t.FirstYear:
		return newYearOutOfRangeError(fmt.Sprintf("before the year %d", t.FirstYear), "lower timestamp.min.year")
	case t.LastYear != 0 && year > t.LastYear:
		return newYearOutOfRangeError(fmt.Sprintf("after the year %d", t.LastYear), "raise timestamp.max.year")
	case t.LastYear == 0 && at.Int() > r.TimeMicros/1e6+MaxYearsAhead*secondsPerYear:
		return newYearOutOfRangeError(fmt.Sprintf("more than %d years ahead", MaxYearsAhead), "set timestamp.max.year")
	}
	return nil
}

func newYearOutOfRangeError(when, remedy string) error {
	return errs.RouterYearOutOfRange.Errorf("the timestamp that selects the topic is %s, and may be mistyped", when).
		WithRemedy("%s to let this change through; correcting the row then moves it to the right topic", remedy)
}

func (t *timeRoute) getSchemaForTime(
	r *envelope.Record, at envelope.Value, zone *tz.Zone,
) (*envelope.RecordSchema, error) {
	key := timeBucket{zone: zone}
	switch {
	case t.bucketMillis == 0:
	case !at.HasData():
		key.index = envelope.Infinity - 1
	case at.IsInfinite():
		key.index = at.Int()
	default:
		if err := zone.CheckInstant(at.Int()); err != nil {
			return nil, err
		}
		offset := int64(zone.Offset(at.Int()))
		key.index = tz.FloorDiv((at.Int()+offset)*1e3+int64(at.Nanos()/1e6), t.bucketMillis)
		if t.hasOffset {
			key.offset = offset
		}
	}
	if key == t.lastBucket {
		return t.lastSchema, nil
	}
	recordSchema := t.schemasByBucket[key]
	if recordSchema == nil {
		topic, origin := t.formatTopic(at, zone)
		var err error
		recordSchema, err = t.topics.useTopic(r, topic, origin)
		if err != nil {
			return nil, err
		}
		t.schemasByBucket.Put(key, recordSchema, maxCachedBuckets)
	}
	t.lastSchema = recordSchema
	t.lastBucket = key
	return recordSchema, nil
}

// formatTopic returns the topic for an instant in zone, and a description of the inputs of its name.
func (t *timeRoute) formatTopic(at envelope.Value, zone *tz.Zone) (topic, origin string) {
	var timestamp string
	switch {
	case !at.HasData():
		timestamp = "null"
	case at.Int() == envelope.Infinity:
		timestamp = "infinity"
	case at.Int() == envelope.NegativeInfinity:
		timestamp = "minus-infinity"
	default:
		timestamp = string(t.Pattern.Append(nil, zone.ToTime(at.Int(), at.Nanos())))
	}
	var parts, replacements []string
	for _, p := range [][3]string{
		{TopicPlaceholder, t.in.Topic, t.in.Topic},
		{TimestampPlaceholder, timestamp, timestamp},
		{TimezonePlaceholder, formatZoneForTopic(zone), zone.Name()},
	} {
		if strings.Contains(t.TopicFormat, p[0]) {
			parts = append(parts, p[2])
			replacements = append(replacements, p[0], p[1])
		}
	}
	return strings.NewReplacer(replacements...).Replace(t.TopicFormat), strings.Join(parts, " with ")
}

var zoneNameReplacer = strings.NewReplacer("/", "_", ":", "_", "+", "plus")

// formatZoneForTopic encodes zone's name in the characters that a topic name allows. No two zones have the same result.
func formatZoneForTopic(zone *tz.Zone) string {
	name := zoneNameReplacer.Replace(zone.Name())
	if west, ok := strings.CutPrefix(name, "-"); ok {
		return "minus" + west
	}
	return name
}
