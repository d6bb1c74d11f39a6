package relational

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/sink/driver"
)

const maxKeysPerQuery = 1000

// rowReader implements [driver.RowReader].
type rowReader struct {
	dialect *Dialect
	scanner Scanner
	mode    modeSQL
	binder  *binder
}

func (r *rowReader) NewRowScanner(ctx context.Context, binding *driver.Binding) (*driver.RowScanner, error) {
	keyIndexes := binding.RowSchema.KeyIndexes
	scan := &tableScan{
		scanner:        r.scanner,
		key:            make([]*Column, len(keyIndexes)),
		hasUniqueIndex: binding.Table.Properties.UniqueIndexes != nil,
	}
	var columns []*Column
	var expected []driver.Canonicalizer
	for i := range binding.Columns {
		column, err := r.binder.bindColumn(ctx, binding, i)
		if err != nil {
			return nil, err
		}
		columns = append(columns, column)
		if column.IsKey {
			scan.key[slices.Index(keyIndexes, column.valueIndex)] = column
		}
		scan.stored.Canonicalizers = append(scan.stored.Canonicalizers, NewCanonicalizer(column.Type, column.Schema))
		expected = append(expected, newExpectedValueCanonicalizer(column, &binding.Columns[i]))
	}
	scan.query = fmt.Sprintf("SELECT %s FROM %s t WHERE %s",
		JoinList(columns, r.scanner.SelectExpression), r.dialect.TableSQL(binding.Table.Name), r.mode.isCurrentSQL())
	return &driver.RowScanner{Canonicalizers: expected, Scan: scan.run}, nil
}

// tableScan is a compiled read of one table's current rows.
type tableScan struct {
	scanner Scanner
	// query ends in a WHERE clause.
	query          string
	key            []*Column
	hasUniqueIndex bool
	stored         RowCanonicalizer
}

// run implements [driver.RowScanner.Scan].
func (s *tableScan) run(ctx context.Context, keys [][]string, yield func([][]byte) error) error {
	var filters []string
	for chunk := range slices.Chunk(keys, maxKeysPerQuery) {
		filters = append(filters, s.buildKeyFilter(chunk))
	}
	// Without an index, each filter would read the whole table.
	if filters == nil || slices.Contains(filters, "") || !s.hasUniqueIndex && len(filters) > 1 {
		filters = []string{""}
	}
	yieldCanonical := func(row [][]byte) error { return yield(s.stored.Canonicalize(row)) }
	for _, filter := range filters {
		isFullScan := filter == "" || !s.hasUniqueIndex
		if err := s.scanner.Scan(ctx, s.query+filter, isFullScan, yieldCanonical); err != nil {
			return err
		}
	}
	return nil
}

// buildKeyFilter returns the condition, starting with AND, that a row has one of keys, or "" if all rows must be read.
func (s *tableScan) buildKeyFilter(keys [][]string) string {
	if len(s.key) == 0 {
		return ""
	}
	tuples := make([]string, len(keys))
	firstColumnValues := make([]string, len(keys))
	literals := make([]string, len(s.key))
	for i, key := range keys {
		for j, column := range s.key {
			literals[j] = s.scanner.KeyLiteral(column, key[j])
			if literals[j] == "" {
				return ""
			}
		}
		tuples[i] = "(" + strings.Join(literals, ", ") + ")"
		firstColumnValues[i] = literals[0]
	}
	// MariaDB uses no index for a list of tuples.
	filter := fmt.Sprintf(" AND %s IN (%s)", s.key[0].Name, strings.Join(firstColumnValues, ", "))
	if len(s.key) > 1 {
		filter += fmt.Sprintf(" AND (%s) IN (%s)", JoinList(s.key, ColumnName), strings.Join(tuples, ", "))
	}
	return filter
}

// newExpectedValueCanonicalizer returns the function that gives the canonical text that column should hold for a value.
func newExpectedValueCanonicalizer(column *Column, bound *driver.BoundColumn) driver.Canonicalizer {
	canonicalize := NewCanonicalizer(column.Type, column.Schema)
	convert := column.convert
	isTimestamp := bound.Schema.Kind == envelope.Timestamp || bound.Schema.Kind == envelope.Instant
	if isTimestamp && hasDate(column.Type) {
		convert = NewStoredTimeFunc(bound.Schema.Zone != "" && column.Type.Class != driver.ClassInstant)
	}
	var text []byte
	return func(dst []byte, value envelope.Value) ([]byte, bool) {
		ok := bound.Check == nil || bound.Check(value) == nil
		if convert != nil {
			value = convert(value)
		}
		text = column.AppendText(text[:0], value)
		return canonicalize(dst, text), ok
	}
}

// NewStoredTimeFunc returns the function that gives the time that a column should hold: local time if isLocal is true,
// and otherwise UTC. It shares no code with the write path, which it verifies.
func NewStoredTimeFunc(isLocal bool) func(envelope.Value) envelope.Value {
	return func(value envelope.Value) envelope.Value {
		seconds := value.Int()
		if isLocal && !value.IsInfinite() {
			seconds += int64(value.Offset())
		}
		return envelope.TimeValue(seconds, value.Nanos(), 0)
	}
}
