package questdb

import (
	"context"
	"errors"
	"maps"
	"regexp"

	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/sink/driver"
)

// targetRequestBytes is about the size of a request, whatever tables its lines are for. While the server reads one, it
// applies the one before and the next is encoded.
const targetRequestBytes = 4 << 20

// rowWriter implements [driver.RowWriter].
type rowWriter struct {
	client    *client
	owner     *ownership
	metadata  *metadataBuffer
	views     *viewManager
	unapplied tableSet
	pipeline  requestPipeline

	timestamps          *TimestampConfig
	nullUnrepresentable bool
	// serial is the last _seq given to a row that has neither a position nor an offset.
	serial int64
}

func (rw *rowWriter) Write(ctx context.Context, changes []*driver.Change) error {
	tables := make(tableSet, len(changes))
	for _, change := range changes {
		tables[change.Table.TimeSeries.Name] = change.Table.TimeSeries
	}
	return rw.postRows(ctx, tables, func() (err error) {
		for i := 0; err == nil && i < len(changes); i++ {
			err = rw.addChange(ctx, changes[i])
		}
		return err
	})
}

func (rw *rowWriter) addChange(ctx context.Context, change *driver.Change) error {
	previous, err := findPreviousVersions(ctx, rw.client, change)
	if err != nil {
		return err
	}
	p := &rw.pipeline
	w := change.Prepared.(*lineWriter)
	for i, row := range change.Rows {
		var values []cell
		if needsPrevious(row) {
			values = previous[row]
			if values == nil && row.SkipIfMissing {
				continue
			} else if values == nil {
				return driver.NewMissingRowError()
			}
		}
		var fatal *errs.FatalError
		p.lines, fatal = rw.appendRow(p.lines, w, row, values)
		if fatal != nil {
			return &driver.RowError{Fatal: fatal}
		}
		// After a bad row the others are written again, which would duplicate any that the table cannot deduplicate.
		if w.table.SystemColumns[seqColumn] && row.IsDeduplicable() && endsRequest(len(p.lines), change.Rows[i:]) {
			if err := p.flush(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// endsRequest reports whether a request of that size ends with rows[0]. It allows 25% more for the timestamp to change,
// since the server appends a request with later timestamps but must merge one that repeats the last.
func endsRequest(bytes int, rows []*driver.Row) bool {
	return bytes >= targetRequestBytes &&
		(bytes >= targetRequestBytes*5/4 || len(rows) == 1 || rows[1].TimeMicros != rows[0].TimeMicros)
}

// postRows verifies the tables first, because a write to a dropped table recreates it with inferred types.
func (rw *rowWriter) postRows(ctx context.Context, tables tableSet, encodeLines func() error) error {
	if len(tables) == 0 {
		return nil
	}
	if err := rw.owner.verify(ctx, tables); err != nil {
		return err
	}
	if err := rw.metadata.flush(ctx); err != nil {
		return err
	}
	maps.Copy(rw.unapplied, tables)
	p := &rw.pipeline
	p.lines = p.lines[:0]
	err := encodeLines()
	if err == nil {
		err = p.flush(ctx)
	}
	if inFlightErr := p.wait(); inFlightErr != nil {
		err = inFlightErr
	}
	if serverErr, ok := errors.AsType[*serverError](err); ok {
		return rw.classifyWriteError(ctx, serverErr, tables)
	}
	return err
}

// valueErrorPattern matches a serverError about one value, and captures its column.
var valueErrorPattern = regexp.MustCompile(`error in line \d+: table: .*?, column: ([^;\n]*);`)

// classifyWriteError returns a [driver.RowError] only if the tables are unchanged and the server names a column. It
// omits the server's message, which may quote the value.
func (rw *rowWriter) classifyWriteError(ctx context.Context, serverErr *serverError, tables tableSet) error {
	if err := rw.owner.verify(ctx, tables); err != nil {
		return err
	}
	if match := valueErrorPattern.FindStringSubmatch(serverErr.message); match != nil {
		return &driver.RowError{
			Fatal: errs.QuestDBValueRejected.Errorf("QuestDB rejected the value").WithColumn(match[1]).
				WithRemedy("give the column a type that holds it"),
		}
	}
	return errs.QuestDBWriteRejected.Errorf("QuestDB rejected a write without naming a column").
		WithRemedy("see its log")
}

func (rw *rowWriter) writeTruncateMarker(ctx context.Context, t *driver.TimeSeriesTable, event *driver.Row) error {
	return rw.postRows(ctx, tableSet{t.Name: t}, func() error {
		p := &rw.pipeline
		w := &lineWriter{table: t, rowSchema: &driver.RowSchema{}}
		p.lines = rw.appendIdentity(p.lines, w, event)
		p.lines = append(p.lines, ","+truncateColumn+"=t"...)
		p.lines = w.endLine(p.lines, 0, event.TimeMicros)
		return nil
	})
}
