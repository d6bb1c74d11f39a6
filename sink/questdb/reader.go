package questdb

import (
	"context"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/pgtext"
	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/relational"
)

// rowReader implements [driver.RowReader].
type rowReader struct{ client *client }

// NewRowScanner reads the view of the current rows.
func (r *rowReader) NewRowScanner(_ context.Context, binding *driver.Binding) (*driver.RowScanner, error) {
	t := binding.Table.TimeSeries
	scanner := &driver.RowScanner{}
	canonical := &relational.RowCanonicalizer{}
	var selectExprs []string
	for _, c := range binding.Columns {
		reader := newColumnReader(c, c.Target.Name == t.DesignatedTimestamp)
		selectExprs = append(selectExprs, reader.selectExpr)
		scanner.Canonicalizers = append(scanner.Canonicalizers, reader.canonicalizeValue)
		canonical.Canonicalizers = append(canonical.Canonicalizers, reader.canonicalizeResult)
	}
	query := "SELECT " + strings.Join(selectExprs, ", ") + " FROM " +
		buildFromItem(t.Name+viewSuffix, listKeyColumns(binding)...)
	scanner.Scan = func(ctx context.Context, keys [][]string, yield func([][]byte) error) error {
		if err := r.client.waitForWAL(ctx, t.Name); err != nil {
			return err
		}
		return r.client.streamQuery(ctx, query+buildKeyFilter(binding, keys), func(row [][]byte) error {
			return yield(canonical.Canonicalize(row))
		})
	}
	return scanner, nil
}

// buildKeyFilter returns a WHERE clause on the first key column, or "" if its type has no IN list or the URL would be
// too long.
func buildKeyFilter(binding *driver.Binding, keys [][]string) string {
	if len(binding.RowSchema.KeyIndexes) == 0 || keys == nil {
		return ""
	}
	first := binding.Columns[slices.IndexFunc(binding.Columns, func(c driver.BoundColumn) bool {
		return c.Index == binding.RowSchema.KeyIndexes[0]
	})].Target
	if !supportsInList(first.Type) {
		return ""
	}
	isNumeric := first.Type == "INT" || first.Type == "LONG"
	list := relational.JoinList(keys, func(key []string) string {
		if _, err := strconv.ParseInt(key[0], 10, 64); isNumeric && err == nil {
			return key[0]
		}
		return quoteLiteral(key[0])
	})
	if len(url.QueryEscape(list)) > 2*maxLookupBytes {
		return ""
	}
	return " WHERE " + qualifyColumn(first.Name) + " IN (" + list + ")"
}

// columnReader holds a column's select expression, and the canonicalizers of the expected and the stored value.
type columnReader struct {
	selectExpr         string
	canonicalizeValue  driver.Canonicalizer
	canonicalizeResult relational.Canonicalizer
}

var ticksPerSecond = map[string]int64{"DATE": 1e3, "TIMESTAMP": 1e6, "TIMESTAMP_NS": 1e9}

func newColumnReader(c driver.BoundColumn, isDesignated bool) columnReader {
	schema := c.Schema
	sqlType := c.Target.Type
	name := qualifyColumn(c.Target.Name)
	text := newTextFormatter(schema)
	r := columnReader{selectExpr: name}
	t := &driver.ColumnType{}
	switch _, _, isExact := getDigitCounts(sqlType); {
	case ticksPerSecond[sqlType] != 0:
		r.selectExpr = name + "::long"
		text = newTimestampFormatter(schema, ticksPerSecond[sqlType], isDesignated)
		r.canonicalizeResult = newTickCanonicalizer(ticksPerSecond[sqlType])
	case sqlType == "BOOLEAN":
		t.Class = driver.ClassBoolean
	case sqlType == "FLOAT":
		r.selectExpr = name + "::double"
		t.Class = driver.ClassFloat
		t.Bits = 32
		t.IsFinite = true
	case sqlType == "DOUBLE":
		t.Class = driver.ClassFloat
		t.Bits = 64
		t.IsFinite = true
		if schema.Kind == envelope.Float {
			text = newTextFormatter(&envelope.Schema{Kind: envelope.Float, Type: envelope.TypeFloat64})
		}
	case isExact:
		t.Class = driver.ClassDecimal
		if !strings.HasPrefix(sqlType, "DECIMAL") {
			text = newIntegerFormatter(schema)
		}
	}
	canonicalize := relational.NewCanonicalizer(t, schema)
	if r.canonicalizeResult == nil {
		r.canonicalizeResult = canonicalize
	}
	encode := newEncoder(schema, sqlType)
	var line []byte
	r.canonicalizeValue = func(dst []byte, v envelope.Value) (_ []byte, ok bool) {
		line, ok = encode(line[:0], v)
		return canonicalize(dst, text(v)), ok || isDesignated
	}
	return r
}

func newIntegerFormatter(s *envelope.Schema) func(envelope.Value) []byte {
	read := newIntReader(s)
	var text []byte
	return func(v envelope.Value) []byte {
		n, _ := read(v) // the encoder reports whether it is exact
		text = strconv.AppendInt(text[:0], n, 10)
		return text
	}
}

var appendTimestamp = pgtext.NewFormatter(&envelope.Schema{Kind: envelope.Timestamp})

// newTimestampFormatter formats the expected value of a temporal column. The designated timestamp is always the
// instant.
func newTimestampFormatter(s *envelope.Schema, perSecond int64, isDesignated bool) func(envelope.Value) []byte {
	toStoredTime := relational.NewStoredTimeFunc(s.Zone != "" && !isDesignated)
	var text []byte
	return func(v envelope.Value) []byte {
		switch {
		case s.Kind == envelope.Int && isDesignated:
			micros, _ := new(TimestampConfig).toDesignatedMicros(s.Kind, v)
			v = envelope.EpochValue(micros, 1e6)
		case s.Kind == envelope.Int:
			v = envelope.EpochValue(v.Int(), perSecond)
		default:
			v, _ = toInstant(s.Kind, v)
		}
		text = appendTimestamp(text[:0], toStoredTime(v))
		return text
	}
}

func newTickCanonicalizer(perSecond int64) relational.Canonicalizer {
	return func(dst, text []byte) []byte {
		count, _ := strconv.ParseInt(string(text), 10, 64) // the server formats it as an integer
		return appendTimestamp(dst, envelope.EpochValue(count, perSecond))
	}
}
