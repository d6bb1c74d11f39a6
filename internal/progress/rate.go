package progress

import (
	"fmt"
	"time"
)

// rateSample is a connector's view, with its rate since the previous sample.
type rateSample struct {
	View
	rowsPerSecond float64
	// hasAdvanced is true if rows have become durable since the previous sample.
	hasAdvanced bool
	sampledAt   time.Time
}

// rateMeter holds the latest sample of each tracker.
type rateMeter map[*Tracker]rateSample

// smoothingWindow is the time over which a rate is averaged, so that it does not spike with each batch.
const smoothingWindow = 2 * time.Second

// sampleTrackers returns the next meter, which holds only the given trackers. A new tracker is assumed to have started
// one interval ago.
func (m rateMeter) sampleTrackers(trackers []*Tracker, now time.Time, interval time.Duration) rateMeter {
	next := make(rateMeter, len(trackers))
	for _, t := range trackers {
		last, hasSample := m[t]
		elapsed := interval
		if hasSample {
			elapsed = max(now.Sub(last.sampledAt), time.Millisecond)
		}
		r := rateSample{View: t.GetSummary(DefaultStallTimeout), sampledAt: now}
		r.hasAdvanced = r.RowCount != last.RowCount
		r.rowsPerSecond = float64(r.RowCount-last.RowCount) / elapsed.Seconds()
		if last.RowCount > 0 {
			weight := min(1, elapsed.Seconds()/smoothingWindow.Seconds())
			r.rowsPerSecond = weight*r.rowsPerSecond + (1-weight)*last.rowsPerSecond
		}
		next[t] = r
	}
	return next
}

// formatRemainingTime estimates the remaining duration of the snapshot.
func (r rateSample) formatRemainingTime() string {
	if r.rowsPerSecond < 1 {
		return "unknown"
	}
	remainingRows := r.Snapshot.TotalRowCount - r.Snapshot.RowCount
	return fmt.Sprint(time.Duration(float64(remainingRows)/r.rowsPerSecond) * time.Second)
}

// hasSnapshotEstimate reports whether a snapshot with an estimated row count is in progress.
func (r rateSample) hasSnapshotEstimate() bool {
	return r.Snapshot != nil && r.Snapshot.TotalRowCount > 0
}
