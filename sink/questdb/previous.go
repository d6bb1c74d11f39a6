package questdb

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/relational"
)

// maxLookupBytes bounds the conditions of one query, whose URL may be three times as long and must stay under
// [maxURLBytes].
const maxLookupBytes = 8 << 10

// chunkChars is the number of characters that always fit the server's 2 MB send buffer, which limits a value's size.
const chunkChars = 1 << 17

func needsPrevious(row *driver.Row) bool { return row.IsPartial && row.Op != envelope.OpDelete }

// previousVersionLookup finds the versions that partial rows take their unknown values from.
type previousVersionLookup struct {
	client  *client
	table   *driver.TimeSeriesTable
	keys    []driver.BoundColumn
	unknown []driver.BoundColumn
	// aliasPrefix is the table's [chooseAliasPrefix].
	aliasPrefix string
	// rowsByCondition holds the rows that wait for each condition's last version.
	rowsByCondition map[string][]*driver.Row
	found           map[*driver.Row][]cell
}

// findPreviousVersions returns the values, by column index, of each partial row's version before the change, if it has
// one. After a restart the table may hold later versions too.
func findPreviousVersions(ctx context.Context, c *client, change *driver.Change) (map[*driver.Row][]cell, error) {
	if len(change.RowSchema.KeyIndexes) == 0 || !slices.ContainsFunc(change.Rows, needsPrevious) {
		return nil, nil
	}
	l := &previousVersionLookup{
		client:          c,
		table:           change.Table.TimeSeries,
		keys:            listKeyColumns(change.Binding),
		rowsByCondition: map[string][]*driver.Row{},
		found:           map[*driver.Row][]cell{},
	}
	l.aliasPrefix = chooseAliasPrefix(listColumnNames(change.Table))
	for _, column := range change.Columns {
		isUnknown := func(r *driver.Row) bool { return needsPrevious(r) && r.Values[column.Index].IsUnknown() }
		if slices.ContainsFunc(change.Rows, isUnknown) {
			l.unknown = append(l.unknown, column)
		}
	}
	conditions := map[string][]string{}
	bounds := map[string]string{}
	for _, row := range change.Rows {
		source := getRowSource(row)
		if bounds[source] == "" {
			lsn, seq := getRowOrder(row)
			bounds[source] = fmt.Sprintf(
				"NOT _deleted AND NOT _truncate AND (_lsn IS NULL OR _lsn < %d OR _lsn = %[1]d AND _seq < %d)",
				lsn, seq)
		}
		if needsPrevious(row) {
			condition := l.buildCondition(row)
			if l.rowsByCondition[condition] == nil {
				conditions[bounds[source]] = append(conditions[bounds[source]], condition)
			}
			l.rowsByCondition[condition] = append(l.rowsByCondition[condition], row)
		}
	}
	if err := c.waitForWAL(ctx, l.table.Name); err != nil {
		return nil, err
	}
	for bound, rest := range conditions {
		for len(rest) > 0 {
			n := 0
			for size := 0; n < len(rest) && size < maxLookupBytes; n++ {
				size += len(rest[n]) + len(" WHEN THEN 100")
			}
			if err := l.fetchVersions(ctx, bound, rest[:n]); err != nil {
				return nil, err
			}
			rest = rest[n:]
		}
	}
	return l.found, nil
}

func getOldKey(row *driver.Row) []envelope.Value {
	if row.OldKey != nil {
		return row.OldKey
	}
	return row.Values
}

func (l *previousVersionLookup) buildCondition(row *driver.Row) string {
	values := getOldKey(row)
	var terms []string
	for _, key := range l.keys {
		terms = append(terms, qualifyColumn(key.Target.Name)+" = "+l.formatKeyLiteral(key, values[key.Index]))
	}
	return strings.Join(terms, " AND ")
}

// formatKeyLiteral returns in SQL what a value is stored as.
func (l *previousVersionLookup) formatKeyLiteral(key driver.BoundColumn, v envelope.Value) string {
	if !v.HasData() {
		return "NULL"
	}
	schema := key.Schema
	sqlType := key.Target.Type
	if key.Target.Name == l.table.DesignatedTimestamp {
		schema = &envelope.Schema{Kind: schema.Kind}
	}
	encoded, _ := newEncoder(schema, sqlType)(nil, v)
	switch number := string(encoded[:max(0, len(encoded)-1)]); {
	case len(encoded) == 0 || encoded[0] == '"':
		return quoteLiteral(string(newTextFormatter(schema)(v)))
	case encoded[0] == '=':
		f, _ := newFloatReader(schema, 64)(v)
		return "cast(" + quoteLiteral(strconv.FormatFloat(f, 'e', -1, 64)) + " AS " + sqlType + ")"
	case sqlType == "BOOLEAN":
		return strconv.FormatBool(v.Bool())
	case strings.HasPrefix(sqlType, "DECIMAL"):
		return "cast(" + quoteLiteral(number) + " AS " + sqlType + ")"
	default:
		return number
	}
}

// fetchVersions finds the last version that meets each condition.
func (l *previousVersionLookup) fetchVersions(ctx context.Context, bound string, conditions []string) error {
	var caseBranches strings.Builder
	for i, condition := range conditions {
		fmt.Fprintf(&caseBranches, " WHEN %s THEN %d", condition, i)
	}
	var aliased, prefixes strings.Builder
	for i, column := range l.unknown {
		alias := fmt.Sprint(l.aliasPrefix, "value", i)
		fmt.Fprintf(&aliased, ", %s %s", qualifyColumn(column.Target.Name), alias)
		fmt.Fprintf(&prefixes, ", left(%s::varchar, %d), length(%[1]s::varchar)", alias, chunkChars)
	}
	rows, err := l.queryRedacted(ctx, fmt.Sprintf(`SELECT %[1]swhich%[2]s FROM (
		SELECT *, row_number() OVER (PARTITION BY %[1]swhich ORDER BY _lsn DESC, _seq DESC) %[1]srank FROM (
		SELECT CASE%[3]s ELSE -1 END %[1]swhich, _lsn, _seq%[4]s FROM %[5]s WHERE %[6]s AND (%[7]s)))
		WHERE %[1]srank = 1 AND %[1]swhich >= 0`, l.aliasPrefix, prefixes.String(), caseBranches.String(),
		aliased.String(), buildFromItem(l.table.Name, l.keys...), bound, l.buildFilter(conditions)))
	for _, found := range rows {
		condition := conditions[found[0].parseInt()]
		values := make([]cell, len(l.rowsByCondition[condition][0].Values))
		for i, column := range l.unknown {
			values[column.Index] = found[2*i+1]
			if length := found[2*i+2].parseInt(); length > chunkChars {
				values[column.Index].text, err = l.fetchLargeValue(ctx, column, bound+" AND "+condition, length)
				if err != nil {
					return err
				}
			}
		}
		for _, row := range l.rowsByCondition[condition] {
			l.found[row] = values
		}
	}
	return err
}

// buildFilter narrows the scan to the rows that may meet a condition, with an IN list if the key's type allows one.
func (l *previousVersionLookup) buildFilter(conditions []string) string {
	first := l.keys[0]
	if !supportsInList(first.Target.Type) {
		return strings.Join(conditions, " OR ")
	}
	return qualifyColumn(first.Target.Name) + " IN (" + relational.JoinList(conditions, func(condition string) string {
		return l.formatKeyLiteral(first, getOldKey(l.rowsByCondition[condition][0])[first.Index])
	}) + ")"
}

// fetchLargeValue reads a value in the largest chunks that the server accepts, since it reads the whole value for each.
// It avoids substring, which unlike length counts a surrogate pair as two characters.
func (l *previousVersionLookup) fetchLargeValue(
	ctx context.Context, column driver.BoundColumn, where string, length int64,
) (string, error) {
	var chunks [][]cell
	var err error
	for size := int64(12 * chunkChars); size >= chunkChars; size /= 3 {
		chunks, err = l.queryRedacted(ctx,
			fmt.Sprintf(`SELECT left(right(%[1]swhole, (%[2]d - (x - 1) * %[3]d)::int), %[3]d)
			FROM (SELECT %[4]s::varchar %[1]swhole, _lsn, _seq FROM %[5]s WHERE %[6]s
				ORDER BY _lsn DESC, _seq DESC LIMIT 1)
			CROSS JOIN long_sequence(%[7]d)`, l.aliasPrefix, length, size, qualifyColumn(column.Target.Name),
				buildFromItem(l.table.Name, l.keys...), where, (length+size-1)/size))
		if err == nil {
			break
		}
	}
	var text strings.Builder
	for _, chunk := range chunks {
		text.WriteString(chunk[0].text)
	}
	charCount := int64(utf8.RuneCountInString(text.String()))
	if err == nil && charCount != length {
		err = fmt.Errorf("the previous value of %s.%s in QuestDB has %d characters, expected %d",
			l.table.Name, column.Target.Name, charCount, length)
	}
	return text.String(), err
}

// queryRedacted runs sql, and omits the message of a serverError, which may quote a key.
func (l *previousVersionLookup) queryRedacted(ctx context.Context, sql string) ([][]cell, error) {
	rows, err := l.client.query(ctx, sql)
	if _, isRejected := errors.AsType[*serverError](err); isRejected {
		err = fmt.Errorf("QuestDB could not look up the previous versions of rows in %s: see its log", l.table.Name)
	}
	return rows, err
}
