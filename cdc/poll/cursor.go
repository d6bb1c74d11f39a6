package poll

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/tz"
)

// rowPosition is a row's sort key in the mode's order. A field that the mode does not use is NULL.
type rowPosition struct{ timestamp, id envelope.Value }

func (p rowPosition) equal(q rowPosition) bool {
	return p.timestamp.Equal(q.timestamp) && p.id.Equal(q.id)
}

// cursor holds the columns by which the mode orders a result.
type cursor struct {
	columns          []column
	timestampIndexes []int
	idIndex          int // -1 for none
}

func newCursor(cfg *Config, table *relation, columns []column) (*cursor, error) {
	c := &cursor{columns: columns, idIndex: -1}
	if cfg.Mode.UsesTimestamp() {
		if err := c.resolveTimestampColumns(cfg, table); err != nil {
			return nil, err
		}
	}
	if cfg.Mode.usesID() {
		if err := c.resolveIDColumn(cfg, table); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (c *cursor) resolveTimestampColumns(cfg *Config, table *relation) error {
	names, err := findRuleColumns(cfg.TimestampColumns, table, "timestamp.columns.mapping")
	if err != nil {
		return err
	}
	for _, name := range names {
		i, err := c.findColumnIndex(name)
		if err != nil {
			return err
		}
		if found := c.columns[i]; !found.isTimestamp() && found.origin.Type != "date" {
			return errs.PollCursorColumnType.Errorf("the timestamp column has type %s, expected a timestamp or date",
				found.origin.Type).WithColumn(found.name).
				WithRemedy("name another column, or convert this one in a query")
		}
		c.timestampIndexes = append(c.timestampIndexes, i)
	}
	hasLocalTime := c.hasTimestampType("timestamp") || c.hasTimestampType("date")
	switch {
	case c.hasTimestampType("timestamptz") && hasLocalTime && !isUTC(cfg.Zone):
		return errs.PollCursorColumnType.Errorf("timestamp columns with and without a time zone cannot be compared").
			WithRemedy("name columns of one type, or convert them in a query")
	case table != nil && !cfg.AllowNullable &&
		c.isTimestampNullable():
		return newNullableColumnError(c.columns[c.timestampIndexes[0]].name)
	default:
		return nil
	}
}

func (c *cursor) resolveIDColumn(cfg *Config, table *relation) error {
	names, err := findRuleColumns(cfg.IncrementingColumns, table, "incrementing.column.mapping")
	if err != nil {
		return err
	}
	if len(names) > 0 {
		c.idIndex, err = c.findColumnIndex(names[0])
		if err != nil {
			return err
		}
	} else {
		c.idIndex = slices.IndexFunc(c.columns, func(c column) bool { return c.isAutoIncrement })
	}
	if c.idIndex < 0 {
		return errs.PollCursorColumnNotFound.Errorf("no auto-increment column was found").
			WithRemedy("set incrementing.column.name")
	}
	found := c.columns[c.idIndex]
	switch {
	case newBaseSchema(found).Kind != envelope.Int && found.origin.Type != "numeric":
		return errs.PollCursorColumnType.Errorf("the incrementing column has type %s, expected an integer or decimal",
			found.origin.Type).WithColumn(found.name).
			WithRemedy("name another column, or use mode=timestamp")
	case cfg.Mode == Incrementing && found.cachedSequence != "":
		return errs.PollSequenceCached.Errorf(
			"sequence %s has a CACHE above 1, so a session can insert an id below those already read",
			found.cachedSequence).WithColumn(found.name).
			WithRemedy("run ALTER SEQUENCE %s CACHE 1", found.cachedSequence)
	case table != nil && !cfg.AllowNullable && found.isNullable:
		return newNullableColumnError(found.name)
	default:
		return nil
	}
}

// isTimestampNullable reports whether all timestamp columns are nullable.
func (c *cursor) isTimestampNullable() bool {
	return !slices.ContainsFunc(c.timestampIndexes, func(i int) bool { return !c.columns[i].isNullable })
}

func newNullableColumnError(name string) error {
	return errs.PollCursorColumnNullable.Errorf("the column is nullable, and rows with NULL would never be read").
		WithColumn(name).
		WithRemedy("make it NOT NULL, or set validate.non.null=false")
}

func findRuleColumns(rules []ColumnRule, table *relation, key string) (names []string, err error) {
	matchCount := 0
	for _, rule := range rules {
		if rule.Match == nil || table != nil && table.matches(rule.Match) {
			names = rule.Columns
			matchCount++
		}
	}
	if len(rules) > 0 && matchCount != 1 {
		return nil, errs.PollCursorMappingAmbiguous.Errorf(
			"%d patterns in %s match the table's qualified name, expected 1", matchCount, key).
			WithRemedy("make exactly one match")
	}
	return names, nil
}

// findColumnIndex looks up name as given, then unqualified and unquoted; each exactly, then case-insensitively.
func (c *cursor) findColumnIndex(name string) (int, error) {
	for _, name := range []string{name, stripQuotes(name[strings.LastIndexByte(name, '.')+1:])} {
		i := slices.IndexFunc(c.columns, func(c column) bool { return c.name == name })
		if i < 0 {
			i = slices.IndexFunc(c.columns, func(c column) bool { return strings.EqualFold(c.name, name) })
		}
		if i >= 0 {
			return i, nil
		}
	}
	return -1, errs.PollCursorColumnNotFound.Errorf("cursor column %s does not exist", name).
		WithRemedy("correct the name, or select the column in the query")
}

func (c *cursor) hasTimestampType(origin string) bool {
	return slices.ContainsFunc(c.timestampIndexes, func(i int) bool { return c.columns[i].origin.Type == origin })
}

// formatColumnNames returns the stored identity of the cursor. Positions of different cursors are not comparable.
func (c *cursor) formatColumnNames() string {
	var names []string
	for _, i := range c.timestampIndexes {
		names = append(names, c.columns[i].name)
	}
	if c.idIndex >= 0 {
		names = append(names, c.columns[c.idIndex].name)
	}
	return strings.ToLower(strings.Join(names, ", "))
}

func (c *cursor) getPosition(row []envelope.Value) (p rowPosition) {
	for _, i := range c.timestampIndexes {
		p.timestamp = row[i]
		if p.timestamp.HasData() {
			if c.columns[i].origin.Type == "date" && !p.timestamp.IsInfinite() {
				p.timestamp = envelope.TimeValue(p.timestamp.Int()*secondsPerDay, 0, 0)
			}
			break
		}
	}
	if c.idIndex >= 0 {
		p.id = row[c.idIndex]
	}
	return p
}

func (c *cursor) newCheckpointEntry(p rowPosition) checkpointEntry {
	b := checkpointEntry{
		CursorColumns: c.formatColumnNames(), HasTimeZone: c.hasTimestampType("timestamptz"), ID: string(p.id.Bytes()),
	}
	if p.timestamp.HasData() {
		b.Timestamp = string(appendTimestamp(nil, p.timestamp))
	}
	if p.id.HasData() && b.ID == "" {
		b.ID = fmt.Sprint(p.id.Int())
	}
	return b
}

// getMinTimestamp returns the minimum timestamp that the columns can be assigned at or after instant.
func (c *cursor) getMinTimestamp(zone *tz.Zone, instant time.Time) time.Time {
	if c.hasTimestampType("timestamptz") {
		return instant.UTC()
	}
	return getMinLocalTime(zone, instant)
}

// getTimestampLimit returns the timestamp below which no row written at or after instant can fall. Columns and
// applications often truncate to seconds, so it excludes the current second, and for a date the current day.
func (c *cursor) getTimestampLimit(zone *tz.Zone, instant time.Time) time.Time {
	if c.hasTimestampType("date") {
		return c.getMinTimestamp(zone, instant).Truncate(secondsPerDay * time.Second)
	}
	return c.getMinTimestamp(zone, instant).Truncate(time.Second)
}

// rowRange selects the rows of one poll. A zero field does not limit them.
type rowRange struct {
	// after is the last position that has been read.
	after checkpointEntry
	// upTo is the highest timestamp, or in mode incrementing the highest id, to read. below is the lowest not to.
	upTo, below checkpointEntry
	// timestampLimit is the minimum timestamp that the clock can still return. The timestamp modes require it.
	timestampLimit time.Time
}

// buildOrder returns the expressions by which the mode sorts rows. Each is empty if the mode does not use it.
func (c *cursor) buildOrder(quote func(string) string) (timestamp, id string) {
	var names []string
	for _, i := range c.timestampIndexes {
		names = append(names, quote(c.columns[i].name))
	}
	timestamp = strings.Join(names, ", ")
	if len(names) > 1 {
		timestamp = "COALESCE(" + timestamp + ")"
	}
	if c.idIndex >= 0 {
		id = quote(c.columns[c.idIndex].name)
	}
	return timestamp, id
}

// buildOrderBy returns the ORDER BY clause of a poll.
func (c *cursor) buildOrderBy(quote func(string) string) string {
	timestamp, id := c.buildOrder(quote)
	if timestamp != "" && id != "" {
		return " ORDER BY " + timestamp + ", " + id
	}
	return " ORDER BY " + timestamp + id
}

// buildWhere returns the WHERE clause that selects rows.
func (c *cursor) buildWhere(quote func(string) string, rows rowRange) string {
	timestamp, id := c.buildOrder(quote)
	var conditions []string
	addBound := func(operator string, bound checkpointEntry) {
		if bound.Timestamp != "" {
			conditions = append(conditions, fmt.Sprintf("%s %s '%s'", timestamp, operator, bound.Timestamp))
		} else if bound.ID != "" {
			conditions = append(conditions, fmt.Sprintf("%s %s %s", id, operator, bound.ID))
		}
	}
	if timestamp != "" {
		addBound("<", checkpointEntry{Timestamp: formatTimestamp(rows.timestampLimit)})
	}
	if id != "" {
		conditions = append(conditions, id+" IS NOT NULL")
	}
	addBound("<=", rows.upTo)
	addBound("<", rows.below)
	if after := rows.after; after.Timestamp != "" && after.ID != "" {
		addBound(">=", after) // lets an index on the timestamp alone narrow the scan
		conditions = append(conditions, fmt.Sprintf("(%s > '%s' OR %s > %s)", timestamp, after.Timestamp, id, after.ID))
	} else {
		addBound(">", after)
	}
	return " WHERE " + strings.Join(conditions, " AND ")
}
