package poll

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
)

// querier reads one table, or the query.
type querier struct {
	cfg   *Config
	table *relation // nil for the query
	// validateSchema is nil if no schema is rejected.
	validateSchema SchemaValidator
	// lastSent is the position up to which rows have been added to batches.
	lastSent checkpointEntry
	plan     *plan
	// watermarks limit how far rows may be read.
	watermarks watermarkQueue
	// nullsCheckedAt is when rejectNullPositions last ran its query.
	nullsCheckedAt time.Time
}

func (q *querier) getCheckpointKey() string {
	if q.table == nil {
		return "poll.query"
	}
	return "poll.table." + q.table.String()
}

// buildSelectAll returns a SELECT that any clause may follow.
func (q *querier) buildSelectAll(s session) string { return "SELECT *" + q.buildFrom(s) }

func (q *querier) buildFrom(s session) string {
	if q.table != nil {
		return " FROM " + q.table.quoteName(s)
	}
	return " FROM (" + q.cfg.Query + ") AS polled"
}

// describeCursor returns the cursor over the current columns. It reads no rows.
func (q *querier) describeCursor(ctx context.Context, s session) (*cursor, error) {
	err := s.streamQuery(ctx, q.buildSelectAll(s)+" LIMIT 0", q.table, resultHandler{
		onColumns: q.updatePlan, onRow: func([]envelope.Value) error { return nil },
	})
	if err != nil {
		return nil, err
	}
	c, err := newCursor(q.cfg, q.table, q.plan.columns)
	const remedy = "revert the change, or give the connector a new name to read every row again"
	switch {
	case err != nil || q.lastSent.CursorColumns == "":
		return c, err
	case q.lastSent.CursorColumns != c.formatColumnNames():
		return nil, errs.PollCursorChanged.Errorf("the checkpoint has cursor columns (%s), but the config selects (%s)",
			q.lastSent.CursorColumns, c.formatColumnNames()).WithRemedy(remedy)
	case q.lastSent.HasTimeZone != c.hasTimestampType("timestamptz") && !isUTC(q.cfg.Zone):
		return nil, errs.PollCursorChanged.Errorf(
			"the timestamp column's type has changed to or from one with a time zone, so the checkpoint is invalid").
			WithRemedy(remedy)
	default:
		return c, nil
	}
}

func (q *querier) updatePlan(columns []column) (err error) {
	if q.plan != nil && slices.Equal(columns, q.plan.columns) {
		return nil
	}
	q.plan, err = compilePlan(q.cfg, q.table, columns)
	if err != nil || q.validateSchema == nil {
		return err
	}
	return q.validateSchema(q.plan.schema)
}

// readAllRows adds every row to batch, for mode bulk.
func (q *querier) readAllRows(ctx context.Context, s session, batch *batcher) error {
	query := q.cfg.Query
	if q.table != nil {
		query = q.buildSelectAll(s)
	}
	return s.streamQuery(ctx, query+" "+q.cfg.QuerySuffix, q.table, resultHandler{
		onColumns: q.updatePlan, onRow: func(row []envelope.Value) error {
			if batch.isFull(true) {
				if err := batch.flush(); err != nil {
					return err
				}
			}
			return batch.addRow(q.plan, row)
		},
	})
}

// findUnreadRange returns the rows after the last one sent, up to the timestamps that the clock can return at instant.
// firstStart is when the connector first ran.
func (q *querier) findUnreadRange(c *cursor, firstStart, instant time.Time) rowRange {
	rows := rowRange{after: q.lastSent, timestampLimit: c.getTimestampLimit(q.cfg.Zone, instant)}
	if rows.after.CursorColumns == "" {
		rows.after.Timestamp = q.getInitialTimestamp(c, firstStart)
	}
	return rows
}

// findMaxPosition returns the highest timestamp, or in mode incrementing the highest id, of the committed rows that
// have not been sent. It returns zero if there are none.
func (q *querier) findMaxPosition(
	ctx context.Context, s session, firstStart, now time.Time,
) (maxPosition checkpointEntry, err error) {
	c, err := q.describeCursor(ctx, s)
	if err != nil {
		return maxPosition, err
	}
	if err := q.rejectNullPositions(ctx, s, c); err != nil {
		return maxPosition, err
	}
	from := q.buildFrom(s) + c.buildWhere(s.quoteIdentifier, q.findUnreadRange(c, firstStart, now)) +
		" ORDER BY " + cmp.Or(c.buildOrder(s.quoteIdentifier)) + " DESC LIMIT 1"
	for position, err := range c.readPositions(ctx, s, from) {
		if err != nil {
			return checkpointEntry{}, err
		}
		maxPosition = c.newCheckpointEntry(position)
		if q.cfg.Mode.UsesTimestamp() {
			maxPosition.Timestamp = cmp.Or(maxPosition.Timestamp, aboveZeroDate)
			maxPosition.ID = ""
		}
	}
	return maxPosition, nil
}

// rejectNullPositions fails if the query has a row that no poll would read. A table's columns are NOT NULL instead.
func (q *querier) rejectNullPositions(ctx context.Context, s session, c *cursor) error {
	if q.table != nil || q.cfg.AllowNullable || time.Since(q.nullsCheckedAt) < q.cfg.TableInterval {
		return nil
	}
	q.nullsCheckedAt = time.Now()
	timestamp, id := c.buildOrder(s.quoteIdentifier)
	var conditions []string
	if timestamp != "" && c.isTimestampNullable() {
		conditions = append(conditions, timestamp+" IS NULL")
	}
	if id != "" && c.columns[c.idIndex].isNullable {
		conditions = append(conditions, id+" IS NULL")
	}
	if conditions == nil {
		return nil
	}
	condition := strings.Join(conditions, " OR ")
	for _, err := range c.readPositions(ctx, s, q.buildFrom(s)+" WHERE "+condition+" LIMIT 1") {
		if err != nil {
			return err
		}
		return errs.PollCursorColumnNullable.Errorf("the query has a row in which %s, and such a row is never read",
			condition).
			WithRemedy("give it a value in the query, as with COALESCE, or set validate.non.null=false to skip it")
	}
	return nil
}

// aboveZeroDate is the watermark of rows whose timestamps are all MySQL's 0000-00-00.
const aboveZeroDate = "0001-01-01 00:00:00"

// readNewRows reads the rows after the last one sent, up to the safe watermark and to the timestamp limit at horizon.
// Unless dirty is nil, it also stops before the first uncommitted row that dirty sees.
func (q *querier) readNewRows(
	ctx context.Context, s, dirty session, batch *batcher, firstStart, horizon time.Time,
) error {
	c, err := q.describeCursor(ctx, s)
	if err != nil {
		return err
	}
	rows := q.findUnreadRange(c, firstStart, horizon)
	rows.upTo = q.watermarks.safe
	buildClauses := func() string {
		return q.buildFrom(s) + c.buildWhere(s.quoteIdentifier, rows) + c.buildOrderBy(s.quoteIdentifier)
	}
	if dirty != nil {
		rows.below, err = c.findFirstUncommitted(ctx, s, dirty, buildClauses())
		if err != nil {
			return err
		}
	}
	query := "SELECT *" + buildClauses() + " " + q.cfg.QuerySuffix

	var (
		last     rowPosition
		idDigits []byte // of last.id, which must outlive its row
	)
	checkpointLastPosition := func() {
		// Zero dates that are read as NULL sort first, and are not a position to resume from.
		if last.timestamp.HasData() || last.id.HasData() && !q.cfg.Mode.UsesTimestamp() {
			q.lastSent = c.newCheckpointEntry(last)
			batch.setCheckpointEntry(q.getCheckpointKey(), q.lastSent)
		}
	}
	onRow := func(row []envelope.Value) error {
		position := c.getPosition(row)
		isNewPosition := !position.equal(last)
		if batch.isFull(isNewPosition) {
			if isNewPosition {
				checkpointLastPosition()
			}
			if err := batch.flush(); err != nil {
				return err
			}
		}
		last = position
		if position.id.Bytes() != nil {
			idDigits = append(idDigits[:0], position.id.Bytes()...)
			last.id = envelope.BytesValue(idDigits)
		}
		return batch.addRow(q.plan, row)
	}
	err = s.streamQuery(ctx, query, q.table, resultHandler{onColumns: q.checkColumns, onRow: onRow})
	if err == nil {
		checkpointLastPosition()
	}
	return err
}

// checkColumns returns errColumnsChanged if columns differ from those of the last describeCursor.
func (q *querier) checkColumns(columns []column) error {
	return requireSameColumns(columns, q.plan.columns)
}

func requireSameColumns(actual, expected []column) error {
	isSame := func(a, b column) bool { return a.name == b.name && a.origin.Type == b.origin.Type }
	if !slices.EqualFunc(actual, expected, isSame) {
		return errColumnsChanged
	}
	return nil
}

// getInitialTimestamp returns the timestamp after which a querier with no checkpoint entry begins, or "".
func (q *querier) getInitialTimestamp(c *cursor, firstStart time.Time) string {
	switch cfg := q.cfg; {
	case !cfg.Mode.UsesTimestamp() || cfg.InitialTimestamp == nil && !cfg.InitialNow:
		return ""
	case cfg.InitialNow:
		return formatTimestamp(c.getTimestampLimit(cfg.Zone, firstStart).Add(-time.Microsecond))
	case cfg.Mode.usesID(): // rows with exactly that timestamp are included, since their ids sort after it
		return formatTimestamp(c.getMinTimestamp(cfg.Zone, *cfg.InitialTimestamp).Add(-time.Microsecond))
	default:
		return formatTimestamp(c.getMinTimestamp(cfg.Zone, *cfg.InitialTimestamp))
	}
}

// withTable sets the table of a fatal error, and returns err.
func (q *querier) withTable(err error) error {
	if fatal, ok := errors.AsType[*errs.FatalError](err); ok && fatal.Table == "" && q.table != nil {
		fatal.Table = q.table.String()
	}
	return err
}
