package connectors

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/internal/tz"
	"github.com/walclock/walclock/router"
	"github.com/walclock/walclock/transform"
	"github.com/walclock/walclock/transform/datepattern"
	"github.com/walclock/walclock/transform/timezone"
)

func readTimezoneConverter(k stepKeys) transform.Step {
	c := &timezone.Converter{
		To: k.readZoneSelector("converted.timezone", k.String("converted.timezone", "",
			"The zone to which timestamps are converted: a name such as "+
				"America/Denver, or an offset east of UTC such as +05:30.")),
		From: k.readInstantReader(),
		Suffix: k.String("converted.suffix", "",
			"Keep each original column, and add a derived column whose "+
				"name has this suffix, such as _local."),
	}
	if !k.Has("converted.timezone") && c.To.Field == "" {
		k.Reject("converted.timezone", "is missing: name a zone such as America/Denver, or set timezone.field")
	}
	include := k.ResolveAlias("include.list", "include.fields")
	exclude := k.ResolveAlias("exclude.list", "exclude.fields")
	c.Rules = k.readTimezoneRules(include, "Rules that name the only tables, topics or columns to convert.")
	if excluded := k.readTimezoneRules(exclude,
		"Rules that name the tables, topics or columns not to convert."); excluded != nil {
		if c.Rules != nil {
			k.Reject(exclude, "cannot be given together with %s: keep one of them", k.FullName(include))
		}
		c.Rules = excluded
		c.Exclude = true
	}
	if c.From.EpochUnit != 0 && (c.Exclude || !slices.ContainsFunc(c.Rules, timezone.Rule.NamesColumn)) {
		k.Reject("epoch.unit", "applies only to the columns that %s names, and it names none", k.FullName(include))
	}
	if c.To.Field != "" && !c.Exclude && slices.ContainsFunc(c.Rules, timezone.Rule.NamesSourceField) {
		k.Reject(include,
			"names a field of the source block, which needs converted.timezone: a delete may not carry its row's zone")
	}
	return c
}

func (k stepKeys) readTimezoneRules(key, doc string) []timezone.Rule {
	rules, err := timezone.ParseRules(k.tracker, k.getOrigin(key), k.ListText(key, ',', doc))
	if err != nil {
		k.Reject(key, "is not a list of rules: %v", err)
	}
	return rules
}

// loadOptionalZone returns nil for a key that is not given, or that it rejects.
func (k stepKeys) loadOptionalZone(key, name string) *tz.Zone {
	if !k.Has(key) {
		return nil
	}
	return loadZone(k.Keys, key, name)
}

// loadZone returns nil for a zone that it rejects.
func loadZone(k config.Keys, key, name string) *tz.Zone {
	zone, err := tz.LoadZone(name)
	if err != nil {
		k.Reject(key, "%.80q %v", name, err)
	} else if !slices.Contains(k.GetUsage().Zones, zone) {
		k.GetUsage().Zones = append(k.GetUsage().Zones, zone)
	}
	return zone
}

// readZoneSelector reads timezone.field, which is an alternative to the zone name that key holds.
func (k stepKeys) readZoneSelector(key, name string) transform.ZoneSelector {
	field := k.String("timezone.field", "", "The column that names each row's zone, instead of "+key+".")
	fallback := k.loadOptionalZone("timezone.fallback", k.String("timezone.fallback", "",
		"The zone of a row whose timezone.field is NULL or not a known "+
			"zone. Without it such a row is a fatal error."))
	switch {
	case field == "" && fallback != nil:
		k.Reject("timezone.fallback", "has no effect without %s", k.FullName("timezone.field"))
	case field != "" && k.Has(key):
		k.Reject(key, "cannot be given together with %s: keep one of them, or set timezone.fallback for the rows "+
			"that name no zone", k.FullName("timezone.field"))
	case field != "":
		return transform.ZoneSelector{Zone: fallback, Field: field}
	}
	return transform.ZoneSelector{Zone: k.loadOptionalZone(key, name)}
}

var (
	timeUnitNames = []string{"seconds", "milliseconds", "microseconds", "nanoseconds"}
	timeUnits     = map[string]time.Duration{
		"seconds":      time.Second,
		"milliseconds": time.Millisecond,
		"microseconds": time.Microsecond,
		"nanoseconds":  time.Nanosecond,
	}
)

func (k stepKeys) readInstantReader() transform.InstantReader {
	reader := transform.InstantReader{
		Zone: k.loadOptionalZone("source.timezone",
			k.String("source.timezone", "UTC", "The zone in which timestamps without a zone are read.")),
		Ambiguous: transform.Ambiguity(k.Choice("ambiguous.time", "",
			"The instant chosen for a local time that is repeated or "+
				"skipped in source.timezone. It is required for a zone with daylight saving time.",
			string(transform.AmbiguityEarlier), string(transform.AmbiguityLater), string(transform.AmbiguityFail))),
		EpochUnit: timeUnits[k.Choice("epoch.unit", "",
			"The unit of the named integer columns, which hold time since 1970.",
			timeUnitNames...)],
	}
	if reader.Zone != nil && reader.Zone.HasTransitionAfter(time.Now().Unix()) &&
		config.Unquote(k.GetEntry("ambiguous.time").GetRawValue()) == "" {
		k.Reject("ambiguous.time",
			"is missing: %s repeats and skips local times, so choose the "+
				"instant for such a time: earlier, later (as PostgreSQL reads it) or fail", reader.Zone.Name())
	}
	return reader
}

func (k stepKeys) compileDatePattern(key, source string) *datepattern.Pattern {
	pattern, err := datepattern.Compile(source)
	if err != nil {
		k.Reject(key, "is not a date pattern: %v", err)
	}
	return pattern
}

var (
	javaOffset      = regexp.MustCompile(`(?i)^GMT([+-])(\d\d??)(?::?(\d\d))?$`)
	placeholderText = regexp.MustCompile(`\$\{[^}]*\}?`)
)

// convertJavaZoneName rewrites Java's GMT+10:00, the only offset form that the upstream router accepts, as +10:00.
func convertJavaZoneName(name string) string {
	if parts := javaOffset.FindStringSubmatch(name); parts != nil {
		return fmt.Sprintf("%s%02s:%02s", parts[1], parts[2], parts[3])
	}
	return name
}

func readTimestampRouter(k stepKeys) transform.Step {
	t := &router.TimestampRouter{
		Routing: k.readRouting(),
		TopicFormat: k.String("topic.format", "${topic}-${timestamp}",
			"The new topic name, built from text, ${topic}, ${timestamp} and ${timezone}."),
		Pattern: k.compileDatePattern("timestamp.format",
			k.String("timestamp.format", "yyyyMMdd",
				"The date pattern of ${timestamp}, in the syntax of Java's "+
					"SimpleDateFormat.")),
		Zone: k.readZoneSelector("tz",
			convertJavaZoneName(k.String("tz", "UTC",
				"The zone of ${timestamp}, which ${timezone} names."))),
		Field: k.String("timestamp.field", "",
			"The column that gives a row's time. Without it the time is the source's commit time."),
		Reader: k.readInstantReader(),
		FirstYear: k.Int("timestamp.min.year", 1970, -4713, 294276,
			"A row whose timestamp.field is before this year is a fatal error."),
		LastYear: k.Int("timestamp.max.year", 0, 0, 294276, fmt.Sprintf(
			"A row whose timestamp.field is after this year is a fatal "+
				"error. 0 means %d years after the row's commit.", router.MaxYearsAhead)),
	}
	if t.Zone == (transform.ZoneSelector{}) {
		t.Zone.Zone = tz.UTC
	}
	known := []string{router.TopicPlaceholder, router.TimestampPlaceholder, router.TimezonePlaceholder}
	for _, used := range placeholderText.FindAllString(t.TopicFormat, -1) {
		if !slices.Contains(known, used) {
			k.Reject("topic.format", "has %s, which is not a placeholder: the nearest is %s", used,
				config.FindNearest(used, known))
		}
	}
	if !strings.Contains(t.TopicFormat, router.TimestampPlaceholder) && t.Field != "" {
		k.Reject("timestamp.field", "has no effect, since %s has no ${timestamp}", k.FullName("topic.format"))
	}
	for _, key := range []string{"source.timezone", "epoch.unit", "timestamp.min.year", "timestamp.max.year"} {
		if t.Field == "" && k.Has(key) {
			k.Reject(key, "has no effect without %s", k.FullName("timestamp.field"))
		}
	}
	policy := k.Choice("automatic.snapshot", "fail",
		"How an automatic snapshot is handled, for a table that is "+
			"routed by a time that is not in its rows.",
		"fail", "append", "skip", "move")
	return router.GuardedTimestampRouter{TimestampRouter: t, AutomaticSnapshot: router.SnapshotPolicy(policy)}
}
