package sink

import (
	"context"
	"sync/atomic"

	"github.com/rs/zerolog"

	"github.com/walclock/walclock/sink/driver"
)

// removalReporter logs and counts the rows that were removed although the source did not delete them, once their
// removal is committed.
type removalReporter struct {
	removedRowCount *atomic.Int64 // may be nil
	uncommitted     []*driver.Removal
}

// addRemovals records the results of removals, which may be nil.
func (r *removalReporter) addRemovals(removals ...*driver.Removal) {
	for _, removal := range removals {
		if removal != nil && removal.RowCount > 0 {
			r.uncommitted = append(r.uncommitted, removal)
		}
	}
}

func (r *removalReporter) reportCommitted(ctx context.Context) {
	for _, removal := range r.uncommitted {
		event := zerolog.Ctx(ctx).Warn().Stringer("table", removal.Table.Name).Int64("rows", removal.RowCount)
		if removal.ArchiveTable == (driver.TableName{}) {
			event.Msg("rows that the source does not have were marked deleted")
		} else {
			event.Stringer("moved_to", removal.ArchiveTable).Msg("rows that the source does not have were archived")
		}
		if r.removedRowCount != nil {
			r.removedRowCount.Add(removal.RowCount)
		}
	}
	r.uncommitted = nil
}
