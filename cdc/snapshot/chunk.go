package snapshot

import (
	"context"
	"fmt"
	"strings"

	"github.com/walclock/walclock/cdc/event"
	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/cdc/state"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/pgclient"
)

const (
	// A chunk is small enough for a worker to read ahead, and for little to be read again after a crash.
	maxChunkBytes = 2 << 20
	minChunkCount = 64
	minChunkPages = 8
)

// tableSnapshot is the snapshot of one table in a run. Workers only read it, and never access table.
type tableSnapshot struct {
	table *state.Table
	query *tableQuery
	// initial is the table's progress when the run started reading.
	initial  state.SnapshotProgress
	metadata *event.Snapshot

	leafPageCounts    []int64
	totalBytes        int64 // including TOAST
	estimatedRowCount int64
}

// isFull reports whether a row that the snapshot does not return is known not to exist.
func (t *tableSnapshot) isFull() bool { return t.query.override == "" && t.initial.SelectsAllRows() }

func (t *tableSnapshot) getProgress(isDone bool) envelope.SnapshotProgress {
	rowCount := t.table.ActiveSnapshot.RowCount
	progress := envelope.SnapshotProgress{
		Table: t.table.Name.String(), RowCount: rowCount, TotalRowCount: rowCount, IsDone: isDone,
	}
	if !isDone {
		progress.TotalRowCount = max(rowCount, t.estimatedRowCount)
	}
	return progress
}

// formatQuery returns the query for the requested rows that also satisfy conditions.
func (t *tableSnapshot) formatQuery(conditions ...string) string {
	if t.initial.Conditions != nil {
		// A line break ends a comment in a user's condition.
		conditions = append(conditions, "(("+strings.Join(t.initial.Conditions, "\n) OR (")+"\n))")
	}
	return t.query.formatSelect() + t.query.formatFrom(conditions...)
}

// chunk is one query of a table snapshot.
type chunk struct {
	snapshot *tableSnapshot
	sql      string
	// nextPage is the first page after the chunk.
	nextPage int64
	isLast   bool
	// readsMissingKeys is true if sql returns requested keys that have no row.
	readsMissingKeys bool
	output           *batchQueue
}

// splitIntoChunks yields ranges of pages. A range of a partitioned table covers those pages of every partition.
// Of the pages that an interrupted run has delivered, only the rows written since its snapshot are read.
func (t *tableSnapshot) splitIntoChunks(yield func(*chunk) bool) {
	if sql := t.query.formatMissingKeys(t.initial.Keys); sql != "" {
		if !yield(&chunk{snapshot: t, sql: sql, readsMissingKeys: true}) {
			return
		}
	}
	if !t.query.canReadSystemColumns() {
		yield(&chunk{snapshot: t, sql: t.formatQuery(), isLast: true})
		return
	}
	var maxPageCount, totalPageCount int64
	for _, pageCount := range t.leafPageCounts {
		maxPageCount = max(maxPageCount, pageCount)
		totalPageCount += pageCount
	}
	maxChunkPages := maxChunkBytes * totalPageCount / max(t.totalBytes, 1)
	chunkPages := min(max(totalPageCount/minChunkCount, minChunkPages), maxChunkPages)
	for startPage := int64(0); ; {
		var remainingLeafCount int64
		for _, pageCount := range t.leafPageCounts {
			if pageCount > startPage {
				remainingLeafCount++
			}
		}
		endPage := startPage + max(chunkPages/max(remainingLeafCount, 1), 1)
		var conditions []string
		if startPage < t.initial.NextPage {
			endPage = min(endPage, t.initial.NextPage)
			conditions = append(conditions, fmt.Sprintf("age(xmin) <= age('%d'::xid)", t.initial.Xmin.ToXID()))
		}
		conditions = append(conditions, fmt.Sprintf("ctid >= '(%d,0)' AND ctid < '(%d,0)'", startPage, endPage))
		isLast := endPage >= maxPageCount
		if !yield(&chunk{snapshot: t, sql: t.formatQuery(conditions...), nextPage: endPage, isLast: isLast}) || isLast {
			return
		}
		startPage = endPage
	}
}

// read runs the chunk's query and queues its rows. An error is passed in the last batch.
func (c *chunk) read(ctx context.Context, conn *sourcedb.Conn, maxRowsPerSecond int) {
	batch := c.newBatch()
	err := readRows(ctx, conn, c.sql, func(fields [][]byte) error {
		if batch.rows.Data == nil {
			batch.rows.Data = *batchBuffers.Get().(*[]byte)
		}
		batch.rows.Append(fields)
		isFull := len(batch.rows.Data) >= rowBatchBytes ||
			maxRowsPerSecond > 0 && batch.rows.Count > maxRowsPerSecond/10
		if !isFull {
			return nil
		}
		fullBatch := batch
		batch = c.newBatch()
		return c.output.put(ctx, fullBatch)
	})
	if ctx.Err() != nil {
		return
	}
	if err == nil && c.isLast {
		err = pgclient.Exec(ctx, conn.Raw.PgConn(), "ROLLBACK TO locked") // releases the locks on indexes
	}
	if len(batch.rows.Data) < rowBatchBytes/2 {
		data := append([]byte(nil), batch.rows.Data...) // a thousand small tables must not hold a buffer each
		batch.release()
		batch.rows.Data = data
	}
	batch.err = err
	batch.nextPage = c.nextPage
	batch.endsChunk = true
	batch.endsTable = c.isLast
	_ = c.output.put(ctx, batch) // it fails only if the run is canceled
}

func (c *chunk) newBatch() *rowBatch {
	return &rowBatch{snapshot: c.snapshot, rows: event.Rows{AreMissingKeys: c.readsMissingKeys}}
}
