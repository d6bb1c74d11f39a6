package schema

import (
	"slices"
	"strings"

	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/mapping"
)

// columnMatch matches the columns of a row schema to those of an existing table.
type columnMatch struct {
	schema *mapping.RowSchema
	table  *driver.Table
	// mapped holds the columns that the table mapping has recorded.
	mapped []mappedColumn
	// byAttnum is true if mapped is from the schema's own source table, so that their attnums are comparable.
	byAttnum bool

	// For each column of the schema: the name of its column in the table or "", and its index in mapped or -1.
	existingNames []string
	mappedIndexes []int
}

// matchColumns finds each column by attnum, then by name, then case-insensitively. m may be nil.
func matchColumns(schema *mapping.RowSchema, table *driver.Table, m *TableMapping, canEvolve bool) *columnMatch {
	match := &columnMatch{schema: schema, table: table, existingNames: make([]string, len(schema.Columns))}
	if m != nil {
		match.mapped = m.Columns
		match.byAttnum = schema.IsCaptured() && schema.Source.OID == m.OID
	}
	isUnmatched := map[string]bool{}
	for _, column := range table.Columns {
		isUnmatched[column.Name] = true
	}
	match.assignNames(isUnmatched, func(column driver.Column) string { return match.findByAttnum(column).Column })
	match.assignNames(isUnmatched, match.findDerivedColumn)
	for _, mapped := range match.mapped {
		// A dropped column keeps its data, so a new column of the same name must not match it.
		if match.byAttnum && canEvolve && match.isNameReused(mapped) {
			isUnmatched[mapped.Column] = false
		}
	}
	match.assignNames(isUnmatched, func(column driver.Column) string { return column.Name })
	match.assignNames(isUnmatched, func(column driver.Column) string {
		for _, existing := range table.Columns {
			if isUnmatched[existing.Name] && strings.EqualFold(existing.Name, column.Name) {
				return existing.Name
			}
		}
		return ""
	})
	for _, name := range match.existingNames {
		index := slices.IndexFunc(match.mapped, func(mapped mappedColumn) bool { return mapped.Column == name })
		match.mappedIndexes = append(match.mappedIndexes, index)
	}
	return match
}

// assignNames matches each column that has no match yet to the result of findName, if that is still unmatched.
func (m *columnMatch) assignNames(isUnmatched map[string]bool, findName func(driver.Column) string) {
	for index, column := range m.schema.Columns {
		if m.existingNames[index] != "" {
			continue
		}
		if name := findName(column); isUnmatched[name] {
			m.existingNames[index] = name
			isUnmatched[name] = false
		}
	}
}

// isNameReused reports whether another source column now has the field name of mapped.
func (m *columnMatch) isNameReused(mapped mappedColumn) bool {
	return mapped.Attnum != 0 && slices.ContainsFunc(m.schema.Columns, func(column driver.Column) bool {
		return column.Name == mapped.Field && column.Attnum != 0 && column.Attnum != mapped.Attnum
	})
}

// findByAttnum returns the zero value if no mapped column has column's attnum.
func (m *columnMatch) findByAttnum(column driver.Column) mappedColumn {
	index := slices.IndexFunc(m.mapped, func(mapped mappedColumn) bool { return mapped.Attnum == column.Attnum })
	if !m.byAttnum || column.Attnum == 0 || index < 0 {
		return mappedColumn{}
	}
	return m.mapped[index]
}

// findDerivedColumn finds the column of a derived field, such as created_local, whose original has been renamed.
func (m *columnMatch) findDerivedColumn(column driver.Column) string {
	if column.Attnum != 0 {
		return ""
	}
	for _, original := range m.schema.Columns {
		suffix, hasPrefix := strings.CutPrefix(column.Name, original.Name)
		if !hasPrefix {
			continue
		}
		formerName := m.findByAttnum(original).Field
		if formerName == "" || formerName == original.Name {
			continue
		}
		index := slices.IndexFunc(m.mapped, func(mapped mappedColumn) bool {
			return mapped.Attnum == 0 && mapped.Field == formerName+suffix
		})
		if index >= 0 {
			return m.mapped[index].Column
		}
	}
	return ""
}
