package questdb

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/rs/zerolog"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/relational"
)

// A truncate marker hides every earlier row from the view. Where the rows of dropped partitions must stay, each of the
// other rows gets a tombstone instead: a deleted version directly after its last one.

// removalQuery builds SQL about the rows that a table's view showed just before a position.
type removalQuery struct {
	removal  *driver.Removal
	table    *driver.TimeSeriesTable
	position envelope.Position
	// retained is the condition that a row h stays, or "" if none does.
	retained string
	// visible is the condition that a version h follows the last truncate marker before position.
	visible string
}

func (r *snapshotReconciler) newRemovalQuery(
	ctx context.Context, removal *driver.Removal, position envelope.Position,
) (*removalQuery, error) {
	query := &removalQuery{
		removal: removal, table: removal.Table.TimeSeries, position: position, visible: "NOT h._truncate",
	}
	query.retained = compileRetained(removal)
	markers, err := r.client.queryApplied(ctx, query.table.Name, fmt.Sprintf(
		"SELECT h._lsn, h._seq FROM %s h WHERE h._truncate AND %s ORDER BY h._lsn DESC, h._seq DESC LIMIT 1",
		quoteIdentifier(query.table.Name), query.isEarlier()))
	if len(markers) > 0 {
		query.visible += fmt.Sprintf(" AND (h._lsn > %d OR (h._lsn = %[1]d AND h._seq > %d))",
			markers[0][0].parseInt(), markers[0][1].parseInt())
	}
	return query, err
}

func compileRetained(removal *driver.Removal) string {
	formatColumn := func(column driver.TableColumn) string { return "h." + quoteIdentifier(column.Name) }
	return removal.CompileRetained(driver.BoundFormat{FormatColumn: formatColumn, FormatValue: formatBound})
}

func formatBound(column driver.TableColumn, kind envelope.Kind, value envelope.Value) string {
	isDecimal := strings.HasPrefix(column.Type, "DECIMAL")
	switch _, _, isExact := getDigitCounts(column.Type); {
	case kind == envelope.Bool && column.Type == "BOOLEAN":
		return strconv.FormatBool(value.Bool())
	case (kind == envelope.Bool || kind == envelope.Int) && isExact:
		return strconv.FormatInt(max(value.Int(), math.MinInt64+1), 10) // the minimum reads as NULL
	case kind == envelope.Decimal && isDecimal:
		return fmt.Sprintf("cast(%s AS %s)", quoteLiteral(string(value.Bytes())), column.Type)
	case kind == envelope.Text && slices.Contains([]string{"VARCHAR", "STRING", "SYMBOL", "UUID"}, column.Type):
		return quoteLiteral(string(value.Bytes()))
	case isDateOrTimestamp(kind) && column.Type == "TIMESTAMP":
		const maxSeconds = math.MaxInt64/1_000_000 - 1
		seconds := min(max(value.Int(), -maxSeconds), maxSeconds)
		return fmt.Sprintf("cast(%d AS TIMESTAMP)", seconds*1e6+int64(value.Nanos()/1e3))
	}
	return ""
}

func (q *removalQuery) isEarlier() string {
	return fmt.Sprintf("(h._lsn IS NULL OR h._lsn < %d OR (h._lsn = %[1]d AND h._seq < %d))",
		uint64(q.position.LSN), q.position.Seq)
}

// getTombstoneSource returns the literal _source of this removal's tombstones, by which they deduplicate on a replay.
func (q *removalQuery) getTombstoneSource() string {
	return quoteLiteral("removed at " + q.position.String())
}

// listCopiedColumns returns the columns that a tombstone repeats.
func (q *removalQuery) listCopiedColumns() []driver.TableColumn {
	if len(q.removal.Key) > 0 {
		return q.removal.Key
	}
	return q.removal.Table.Columns
}

// getAlias names a column in subqueries, where its own name could be read as a function.
func (q *removalQuery) getAlias(column driver.TableColumn) string {
	index := slices.IndexFunc(q.listCopiedColumns(), func(c driver.TableColumn) bool { return c.Name == column.Name })
	return fmt.Sprint(chooseAliasPrefix(listColumnNames(q.removal.Table)), "c", index)
}

// selectVersions selects the visible versions that meet condition, apart from this removal's own tombstones.
func (q *removalQuery) selectVersions(condition string) string {
	columns := relational.JoinList(q.listCopiedColumns(), func(c driver.TableColumn) string {
		return "h." + quoteIdentifier(c.Name) + " " + q.getAlias(c)
	})
	retained := "0"
	if q.retained != "" {
		retained = "CASE WHEN " + q.retained + " THEN 1 ELSE 0 END"
	}
	return fmt.Sprintf(`SELECT %s, h.%s _designated, h._lsn, h._seq, h._deleted, %s _retained,
		CASE WHEN h._deleted THEN -1 ELSE 1 END _sign, CASE WHEN %s THEN 1 ELSE 0 END _earlier
		FROM %s h WHERE %s AND (h._source IS NULL OR h._source <> %s) AND %s`, columns,
		quoteIdentifier(q.table.DesignatedTimestamp),
		retained, q.isEarlier(), quoteIdentifier(q.table.Name), q.visible, q.getTombstoneSource(), condition)
}

// selectEarlierRows selects the rows that the view showed before the position. _replaced is 1 for those of which
// a version that meets laterCondition exists since. Without a key, rows are matched by the compared columns.
func (q *removalQuery) selectEarlierRows(laterCondition string, compared []driver.TableColumn) string {
	versions := q.selectVersions("(" + q.isEarlier() + " OR " + laterCondition + ")")
	if len(q.removal.Key) > 0 {
		return fmt.Sprintf(`SELECT *, 0 _replaced FROM (
			SELECT *, row_number() OVER (PARTITION BY %s ORDER BY _lsn DESC, _seq DESC) _rank FROM (%s))
			WHERE _rank = 1 AND NOT _deleted AND _earlier = 1`, relational.JoinList(q.removal.Key, q.getAlias),
			versions)
	}
	partition := "_retained"
	for _, column := range compared {
		partition += ", " + q.getAlias(column)
	}
	return fmt.Sprintf(`SELECT *, CASE WHEN _rank <= _later_count THEN 1 ELSE 0 END _replaced FROM (
		SELECT *, row_number() OVER (PARTITION BY %[1]s ORDER BY _earlier DESC, _deleted, _lsn DESC, _seq DESC) _rank,
			sum(_sign * _earlier) OVER (PARTITION BY %[1]s) _earlier_count,
			sum(_sign * (1 - _earlier)) OVER (PARTITION BY %[1]s) _later_count
		FROM (%[2]s)) WHERE _rank <= _earlier_count AND NOT _deleted AND _earlier = 1`, partition, versions)
}

// The values of selectEarlierRows' laterCondition.
const (
	noLaterVersions  = "1 = 0"
	allLaterVersions = "1 = 1"
)

// countRemovedRows sets the removal's RowCount to the number of rows that are neither retained nor replaced.
func (r *snapshotReconciler) countRemovedRows(ctx context.Context, q *removalQuery, rows string) error {
	count := "SELECT count() FROM (" + rows + ") WHERE _retained = 0 AND _replaced = 0"
	return r.client.streamQuery(ctx, count, func(row [][]byte) (err error) {
		q.removal.RowCount, err = strconv.ParseInt(string(row[0]), 10, 64)
		return err
	})
}

// ignoreRejectedCount returns err, unless QuestDB rejected a query that only counts, as it does when out of memory.
// A retry would fail again, and the truncate marker does not depend on the count.
func (q *removalQuery) ignoreRejectedCount(ctx context.Context, err error) error {
	_, isRejected := errors.AsType[*serverError](err)
	if !isRejected || q.retained != "" {
		return err
	}
	zerolog.Ctx(ctx).Warn().Str("table", q.table.Name).
		Msg("QuestDB could not count the rows that leave the view, and the table keeps them: see its log")
	return nil
}

// writeTombstones removes from the view those of rows that meet condition.
func (r *snapshotReconciler) writeTombstones(ctx context.Context, q *removalQuery, rows, condition string) error {
	names := quoteIdentifier(q.table.DesignatedTimestamp)
	values := "_designated"
	for _, column := range q.listCopiedColumns() {
		if column.Name != q.table.DesignatedTimestamp {
			names = names + ", " + quoteIdentifier(column.Name)
			values = values + ", " + q.getAlias(column)
		}
	}
	r.unapplied[q.table.Name] = q.table
	_, err := r.client.query(ctx, fmt.Sprintf(`INSERT INTO %s (%s, _source, _lsn, _seq, _deleted, _truncate)
		SELECT %s, %s, _lsn, _seq + 1, true, false FROM (%s) WHERE %s`,
		quoteIdentifier(q.table.Name), names, values, q.getTombstoneSource(), rows, condition))
	return err
}

// listComparedColumns returns the columns in which some earlier row without an exact match in the snapshot has a
// value. The others are new or were erased.
func (r *snapshotReconciler) listComparedColumns(
	ctx context.Context, q *removalQuery,
) (compared []driver.TableColumn, err error) {
	const minChunkColumns, flagBytes = 16, 48
	rows := q.selectEarlierRows(allLaterVersions, q.listCopiedColumns())
	chunkColumns := max(minChunkColumns, (maxURLBytes-len(buildQueryPath(rows)))/flagBytes)
	for columns := range slices.Chunk(q.listCopiedColumns(), chunkColumns) {
		flags := relational.JoinList(columns, func(c driver.TableColumn) string {
			// QuestDB rejects a CASE on one DECIMAL column.
			return "max(cast(" + q.getAlias(c) + " IS NOT NULL AS INT))"
		})
		query := fmt.Sprintf("SELECT %s FROM (%s) WHERE _replaced = 0", flags, rows)
		err = r.client.streamQuery(ctx, query, func(row [][]byte) error {
			for i, column := range columns {
				if string(row[i]) == "1" {
					compared = append(compared, column)
				}
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return compared, nil
}

// Truncate removes the earlier rows from the views. The tables keep them, and so serve as their own archives.
func (r *snapshotReconciler) Truncate(ctx context.Context, removals []*driver.Removal, event *driver.Row) error {
	for _, removal := range removals {
		compileRetained(removal) // it sets removal.Archive if the bounds cannot be evaluated
		err := r.removeEarlierRows(ctx, removal, event, noLaterVersions, removal.Archive)
		if err != nil {
			return err
		}
	}
	return nil
}

// removeEarlierRows removes from the view the rows from before event that are not retained.
func (r *snapshotReconciler) removeEarlierRows(
	ctx context.Context, removal *driver.Removal, event *driver.Row, laterCondition string, shouldCount bool,
) error {
	t := removal.Table.TimeSeries
	if !t.SystemColumns[truncateColumn] {
		return nil
	}
	if !shouldCount && compileRetained(removal) == "" {
		return r.writer.writeTruncateMarker(ctx, t, event)
	}
	query, err := r.newRemovalQuery(ctx, removal, event.Position)
	if err != nil {
		return err
	}
	rows := query.selectEarlierRows(laterCondition, removal.Table.Columns)
	if shouldCount {
		err = query.ignoreRejectedCount(ctx, r.countRemovedRows(ctx, query, rows))
	}
	switch {
	case err != nil:
		return err
	case query.retained == "":
		return r.writer.writeTruncateMarker(ctx, t, event)
	}
	return r.writeTombstones(ctx, query, rows, "_retained = 0")
}

// endKeylessSnapshot counts the rows that the snapshot did not have, and removes the retained ones that it repeated.
func (r *snapshotReconciler) endKeylessSnapshot(
	ctx context.Context, removal *driver.Removal, begin envelope.Position,
) error {
	if !removal.Table.TimeSeries.SystemColumns[truncateColumn] {
		return nil
	}
	query, err := r.newRemovalQuery(ctx, removal, begin)
	if err != nil {
		return err
	}
	compared, err := r.listComparedColumns(ctx, query)
	if err != nil {
		return query.ignoreRejectedCount(ctx, err)
	}
	rows := query.selectEarlierRows(allLaterVersions, compared)
	err = r.countRemovedRows(ctx, query, rows)
	if err != nil || query.retained == "" {
		return query.ignoreRejectedCount(ctx, err)
	}
	return r.writeTombstones(ctx, query, rows, "_retained = 1 AND _replaced = 1")
}
