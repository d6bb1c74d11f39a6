package verify

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/walclock/walclock/cdc/snapshot"
	"github.com/walclock/walclock/cdc/state"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/pgtext"
	"github.com/walclock/walclock/sink"
	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/mapping"
)

// deletedField is the column in which ExtractNewRecordState marks a deleted row.
const deletedField = "__deleted"

// rowReader reads the expected and the stored rows of one table group, in the same canonical form.
type rowReader struct {
	session  *session
	group    *tableGroup
	retained retainedRegions
}

// boundTable is a row schema bound to its target table.
type boundTable struct {
	name driver.TableName
	// valueIndexes holds the index of each compared column among a row's values.
	valueIndexes []int
	// scanner.Scan is nil if the table does not exist.
	scanner driver.RowScanner
}

// refreshTargets reloads the target's catalog, and adds any new target table to the group.
func (r *rowReader) refreshTargets(ctx context.Context) error {
	if err := r.session.refreshCatalog(ctx); err != nil {
		return err
	}
	return r.group.discoverTargets(ctx, r.session.mapper)
}

// isExpectedState reports whether the two digests of a key are equal, or differ only as the sink's config intends.
func (r *rowReader) isExpectedState(key string, source, target digest) bool {
	return source == target ||
		source == digest{} && (r.session.sink.Writer.IgnoreDeletes || r.retained.containsKey(key))
}

func (r *rowReader) bindTable(
	ctx context.Context, reader *sink.TableReader, rowSchema *mapping.RowSchema, name driver.TableName,
) (*boundTable, error) {
	if !haveSameColumns(rowSchema, r.group.getRowSchema()) {
		return nil, errDifferentColumns
	}
	name, exists, err := reader.ResolveTableName(ctx, name)
	if err != nil {
		return nil, err
	}
	bound := &boundTable{name: name}
	for index, column := range rowSchema.RecordColumns() {
		if !r.group.isCompared(column) {
			continue
		}
		format := pgtext.NewFormatter(column.Schema)
		canonicalize := func(dst []byte, v envelope.Value) ([]byte, bool) { return format(dst, v), true }
		bound.valueIndexes = append(bound.valueIndexes, index)
		bound.scanner.Canonicalizers = append(bound.scanner.Canonicalizers, canonicalize)
	}
	if !exists {
		return bound, nil
	}
	binding, missingColumns, err := reader.Bind(ctx, rowSchema, name, r.group.isCompared)
	if err != nil {
		return nil, err
	}
	if missingColumns != nil {
		return nil, fmt.Errorf("%s has no column %s: a new source column is added with the table's next change",
			name, strings.Join(missingColumns, ", "))
	}
	scanner, err := reader.NewRowScanner(ctx, binding)
	if err != nil {
		return nil, err
	}
	bound.scanner = *scanner
	return bound, nil
}

// bindSourceSchema binds rowSchema to its target table. Under routing by commit time, the last existing table
// represents all.
func (r *rowReader) bindSourceSchema(ctx context.Context, rowSchema *mapping.RowSchema) (*boundTable, error) {
	if r.group.isRoutedByCommitTime() {
		for _, name := range slices.Backward(r.group.targets) {
			bound, err := r.bindTable(ctx, r.session.mapper, rowSchema, name)
			if err != nil || bound.scanner.Scan != nil {
				return bound, err
			}
		}
	}
	return r.bindTable(ctx, r.session.mapper, rowSchema, rowSchema.Name)
}

// applySinkZone sets the source server's offsets in the values that the sink converts to its db.timezone.
func (r *rowReader) applySinkZone(rowSchema *mapping.RowSchema, values []envelope.Value) error {
	zone := r.session.sink.Writer.Zone.Name()
	for index, column := range rowSchema.RecordColumns() {
		v := values[index]
		isConverted := column.Schema.Zone == zone && column.Schema.Kind == envelope.Timestamp
		if !isConverted || !v.HasData() || v.IsInfinite() {
			continue
		}
		offset, err := r.session.zones.getOffset(zone, false, v.Int())
		if err != nil {
			return err
		}
		values[index] = envelope.TimeValue(v.Int(), v.Nanos(), offset)
	}
	return nil
}

// readSourceRows yields the rows that the target should hold: all if keys is nil, and otherwise at least those of
// keys. It returns their target tables.
func (r *rowReader) readSourceRows(
	ctx context.Context, keys [][]string, withWriterXID bool, yield func(*row) error,
) (targets []driver.TableName, err error) {
	names, keyIndexes := r.group.listColumns()
	writerConfig := &r.session.sink.Writer
	texts := make([][]byte, len(names))
	buffer := make([]byte, 0, 1024)
	current := &row{}
	var sourceKey envelope.Value
	var lastSchema *mapping.RowSchema
	var bound *boundTable
	var tableKey []byte
	boundBySchema := map[*mapping.RowSchema]*boundTable{}
	handleRow := func(rowSchema *mapping.RowSchema, values []envelope.Value) (err error) {
		if values == nil {
			return nil
		}
		if rowSchema != lastSchema {
			bound = boundBySchema[rowSchema]
			if bound == nil {
				bound, err = r.bindSourceSchema(ctx, rowSchema)
				if err != nil {
					return err
				}
				boundBySchema[rowSchema] = bound
				targets = append(targets, bound.name)
			}
			lastSchema = rowSchema
			tableKey = r.group.appendTableKey(tableKey[:0], bound.name)
		}
		isSameValue := func(index int, v envelope.Value) bool { return values[index].Equal(v) }
		if !r.group.hasTransformedKey && !slices.EqualFunc(rowSchema.KeyIndexes, sourceKey.Items(), isSameValue) {
			r.group.hasTransformedKey = true
		}
		if writerConfig.Zone != nil {
			if err := r.applySinkZone(rowSchema, values); err != nil {
				return err
			}
		}
		buffer = buffer[:0]
		for i, index := range bound.valueIndexes {
			texts[i] = nil
			if values[index].HasData() {
				start := len(buffer)
				var isRepresentable bool
				buffer, isRepresentable = bound.scanner.Canonicalizers[i](buffer, values[index])
				if isRepresentable || !writerConfig.NullUnrepresentable {
					texts[i] = buffer[start:]
				}
			}
		}
		current.setValues(r.retained.tagTableKey(tableKey, texts), keyIndexes, texts)
		return yield(current)
	}
	reads := []snapshot.ReadOptions{{}}
	if keys != nil {
		reads = nil
		for chunk := range slices.Chunk(keys, state.MaxRequestKeys) {
			reads = append(reads, snapshot.ReadOptions{Keys: chunk})
		}
	}
	for _, table := range r.group.sources {
		for _, options := range reads {
			if withWriterXID {
				options.WriterXID = &current.writerXID
			}
			if err := r.session.forEachExpectedRow(ctx, table.captured, options, &sourceKey, handleRow); err != nil {
				return nil, err
			}
		}
	}
	return targets, nil
}

// readTargetRows yields the rows of tables: all if keys is nil, and otherwise at least those of keys.
func (r *rowReader) readTargetRows(
	ctx context.Context, tables []driver.TableName, keys [][]string, yield func(*row) error,
) error {
	rowSchema := r.group.getRowSchema()
	names, keyIndexes := r.group.listColumns()
	deletedIndex := slices.Index(names, deletedField)
	isSourceColumn := func(column driver.Column) bool { return column.Name == deletedField && column.Attnum != 0 }
	if slices.ContainsFunc(rowSchema.Columns, isSourceColumn) {
		deletedIndex = -1
	}
	current := &row{}
	for _, name := range tables {
		bound, err := r.bindTable(ctx, r.session.targetReader, rowSchema, name)
		if err != nil {
			return err
		}
		if bound.scanner.Scan == nil {
			continue
		}
		tableKey := r.group.appendTableKey(nil, name)
		current.table = name
		err = bound.scanner.Scan(ctx, keys, func(texts [][]byte) error {
			if deletedIndex >= 0 && isTrue(texts[deletedIndex]) {
				return nil
			}
			current.setValues(r.retained.tagTableKey(tableKey, texts), keyIndexes, texts)
			return yield(current)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func isTrue(text []byte) bool { return len(text) > 0 && (text[0] == 't' || text[0] == '1') }

// listLookupKeys returns the distinct keys, or nil if the group's rows cannot be looked up by them.
func listLookupKeys(group *tableGroup, keys [][]*string) (lookupKeys [][]string) {
	if !group.hasKey() {
		return nil
	}
	for _, key := range keys {
		values := make([]string, len(key))
		for index, text := range key {
			if text == nil || strings.ContainsRune(*text, 0) || !utf8.ValidString(*text) {
				return nil
			}
			values[index] = *text
		}
		lookupKeys = append(lookupKeys, values)
	}
	slices.SortFunc(lookupKeys, slices.Compare)
	return slices.CompactFunc(lookupKeys, slices.Equal)
}
