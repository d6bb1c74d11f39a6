package driver

import (
	"fmt"
	"slices"
	"strings"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/regions"
)

// BoundFormat defines how a database compares a column with a partition's bound.
type BoundFormat struct {
	// FormatColumn returns the SQL expression for a column's value.
	FormatColumn func(TableColumn) string
	// FormatValue returns the literal of a result of [envelope.RegionColumn.ParseValue], or "" if the column's type
	// cannot be compared with it.
	FormatValue func(TableColumn, envelope.Kind, envelope.Value) string
}

// CompileRetained returns the SQL condition, never NULL, that a row is retained, or "" if none is. If the database
// cannot evaluate the bounds, it returns "" and sets r.Archive.
func (r *Removal) CompileRetained(format BoundFormat) string {
	if r.Retained == nil {
		return ""
	}
	compiler := &regionCompiler{format: format, columns: r.RetainedColumns}
	condition := compiler.compile(r.Retained)
	if compiler.hasFailed {
		r.Archive = true
		return ""
	}
	return condition
}

// regionCompiler translates a region to SQL.
type regionCompiler struct {
	format    BoundFormat
	columns   map[int16]TableColumn
	hasFailed bool
}

// compile returns the condition for a region that is not empty.
func (c *regionCompiler) compile(region *envelope.Region) string {
	if region.IsAllRows() {
		return "(1 = 1)"
	}
	column := c.format.FormatColumn(c.columns[region.Attnum])
	var alternatives []string
	addAlternative := func(rest *envelope.Region, terms ...string) {
		if rest == nil {
			return
		}
		if !rest.IsAllRows() {
			terms = append(terms, c.compile(rest))
		}
		alternatives = append(alternatives, "("+strings.Join(terms, " AND ")+")")
	}
	addAlternative(region.Null, column+" IS NULL")
	notNull := column + " IS NOT NULL"
	compare := func(operator string, boundary envelope.Boundary) string {
		return fmt.Sprintf("%s %s %s", column, operator, c.formatBoundary(region, boundary))
	}
	if region.Kind == envelope.Text || region.Kind == envelope.Bool {
		// The boundaries come in pairs around single values, and all other values share the first interval's region.
		others := []string{notNull}
		for i := 0; i < len(region.Boundaries); i += 2 {
			addAlternative(region.Intervals[i+1], notNull, compare("=", region.Boundaries[i]))
			others = append(others, compare("<>", region.Boundaries[i]))
		}
		addAlternative(region.Intervals[0], others...)
		return "(" + strings.Join(alternatives, " OR ") + ")"
	}
	lowerOperators := map[bool]string{false: ">=", true: ">"}
	upperOperators := map[bool]string{false: "<", true: "<="}
	for i, interval := range region.Intervals {
		terms := []string{notNull}
		if i > 0 {
			terms = append(terms, compare(lowerOperators[region.Boundaries[i-1].IsAbove], region.Boundaries[i-1]))
		}
		if i < len(region.Boundaries) {
			terms = append(terms, compare(upperOperators[region.Boundaries[i].IsAbove], region.Boundaries[i]))
		}
		addAlternative(interval, terms...)
	}
	return "(" + strings.Join(alternatives, " OR ") + ")"
}

func (c *regionCompiler) formatBoundary(region *envelope.Region, boundary envelope.Boundary) string {
	value, _ := regions.ParseValue(region.RegionColumn, boundary.Value) // the region is valid
	literal := c.format.FormatValue(c.columns[region.Attnum], region.Kind, value)
	c.hasFailed = c.hasFailed || literal == ""
	return literal
}

// FindRegionColumn returns the index of the column that holds a partition key column's unchanged values, or -1 if
// they are excluded, masked, cast or converted to another time zone.
func (s *RowSchema) FindRegionColumn(source envelope.RegionColumn) int {
	return slices.IndexFunc(s.RecordColumns(), func(c Column) bool {
		return c.Attnum == source.Attnum && c.Schema.Kind == source.Kind && c.Schema.Origin.Type == source.Type &&
			c.Schema.Zone == "" && c.Schema.Protection.Kind() == envelope.Unprotected
	})
}
