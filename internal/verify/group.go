package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/sink"
	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/mapping"
)

var errDifferentColumns = errors.New("rows with different columns share these tables")

// tableGroup holds source tables that share target tables, and so must be compared together. Most have one of each.
type tableGroup struct {
	sources []*sourceTable
	// targets is sorted by schema and name.
	targets []driver.TableName
	// hasTransformedKey is true once a row has been read whose target key differs from its source key.
	hasTransformedKey bool
}

// findTableGroups groups the source tables that the sink applies, and returns the groups that the options select.
func findTableGroups(ctx context.Context, s *session) (groups []*tableGroup, err error) {
	for _, captured := range s.sourceReader.Tables {
		table := &sourceTable{captured: captured, err: captured.Err}
		if table.err == nil {
			table.err = table.probe(ctx, s)
			if table.err != nil {
				err = s.reopen(ctx)
			}
		}
		group := &tableGroup{sources: []*sourceTable{table}}
		if err == nil && table.rowSchema != nil {
			err = group.discoverTargets(ctx, s.mapper)
		}
		if err != nil {
			return nil, err
		}
		if table.err != nil || table.rowSchema != nil {
			groups = mergeGroup(groups, group)
		}
	}
	isSelected := func(table *sourceTable) bool {
		return len(s.options.Tables) == 0 || containsName(s.options.Tables, table.captured.Name)
	}
	return slices.DeleteFunc(groups, func(g *tableGroup) bool {
		return !slices.ContainsFunc(g.sources, isSelected)
	}), nil
}

// mergeGroup appends group to groups, after it has moved into group all that share a target table with it.
func mergeGroup(groups []*tableGroup, group *tableGroup) (merged []*tableGroup) {
	isShared := func(name driver.TableName) bool { return slices.Contains(group.targets, name) }
	for _, other := range groups {
		if slices.ContainsFunc(other.targets, isShared) {
			group.sources = append(other.sources, group.sources...)
			group.addTargets(other.targets...)
		} else {
			merged = append(merged, other)
		}
	}
	return append(merged, group)
}

// discoverTargets adds the target tables that the source tables are currently mapped to.
func (g *tableGroup) discoverTargets(ctx context.Context, mapper *sink.TableReader) error {
	for _, table := range g.sources {
		if table.rowSchema.IsRouted {
			g.addTargets(mapper.ListMappedTables(table.rowSchema)...)
			continue
		}
		name, _, err := mapper.ResolveTableName(ctx, table.rowSchema.Name)
		if err != nil {
			return err
		}
		g.addTargets(name)
	}
	return nil
}

func (g *tableGroup) addTargets(names ...driver.TableName) {
	compareNames := func(a, b driver.TableName) int {
		return cmp.Or(cmp.Compare(a.Schema, b.Schema), cmp.Compare(a.Name, b.Name))
	}
	for _, name := range names {
		if index, exists := slices.BinarySearchFunc(g.targets, name, compareNames); !exists {
			g.targets = slices.Insert(g.targets, index, name)
		}
	}
}

// getRowSchema returns the first source table's row schema. After validate, all have the same columns.
func (g *tableGroup) getRowSchema() *mapping.RowSchema { return g.sources[0].rowSchema }

func (g *tableGroup) hasKey() bool { return len(g.getRowSchema().KeyIndexes) > 0 }

func (g *tableGroup) isCompared(column driver.Column) bool {
	return !slices.ContainsFunc(g.sources, func(table *sourceTable) bool {
		return slices.Contains(table.skippedColumns, column.Name)
	})
}

// listColumns returns the names of the compared columns, and the indexes of the key columns among them.
func (g *tableGroup) listColumns() (names []string, keyIndexes []int) {
	rowSchema := g.getRowSchema()
	for _, column := range rowSchema.RecordColumns() {
		if g.isCompared(column) {
			names = append(names, column.Name)
		}
	}
	for _, index := range rowSchema.KeyIndexes {
		keyIndexes = append(keyIndexes, slices.Index(names, rowSchema.Columns[index].Name))
	}
	return names, keyIndexes
}

// isRoutedByCommitTime reports whether a row's target table depends on its commit time. The source does not store
// that, so the target tables are compared as one, and a row may be in any of them.
func (g *tableGroup) isRoutedByCommitTime() bool {
	return slices.ContainsFunc(g.sources, func(table *sourceTable) bool { return table.isRoutedByCommitTime })
}

// appendTableKey appends the table's part of the key of a row in the named target table.
func (g *tableGroup) appendTableKey(dst []byte, name driver.TableName) []byte {
	if g.isRoutedByCommitTime() {
		name = driver.TableName{}
	}
	return appendTable(dst, name)
}

// preservesKeys reports whether target keys equal source keys, so that source rows can be looked up by them.
func (g *tableGroup) preservesKeys() bool {
	return !g.hasTransformedKey && !slices.ContainsFunc(g.sources, func(table *sourceTable) bool {
		schema := table.captured.Schema
		hasSameKind := func(index int, field envelope.Field) bool {
			return table.rowSchema.Columns[index].Schema.Kind == field.Schema.Kind
		}
		return schema.Key == nil || hasMaskedKey(schema) ||
			!slices.EqualFunc(table.rowSchema.KeyIndexes, schema.Key.Fields, hasSameKind)
	})
}

// validate returns the reason why the group cannot be compared, or nil.
func (g *tableGroup) validate(ctx context.Context, mapper *sink.TableReader) error {
	var rowSchemas []*mapping.RowSchema
	for _, table := range g.sources {
		if table.err != nil {
			return table.err
		}
		rowSchemas = append(rowSchemas, table.rowSchema)
		if !haveSameColumns(table.rowSchema, g.getRowSchema()) {
			return errDifferentColumns
		}
	}
	for _, name := range g.targets {
		unknownSources, err := mapper.ListUnknownSources(ctx, name, rowSchemas)
		if err != nil {
			return err
		}
		if unknownSources != nil {
			return fmt.Errorf("%s also holds rows of %s, which cannot be distinguished from these",
				name, strings.Join(unknownSources, ", "))
		}
	}
	return nil
}

func haveSameColumns(a, b *mapping.RowSchema) bool {
	return slices.Equal(a.KeyIndexes, b.KeyIndexes) &&
		slices.EqualFunc(a.RecordColumns(), b.RecordColumns(), func(c, d driver.Column) bool {
			return c.Name == d.Name
		})
}
