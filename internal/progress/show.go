package progress

import (
	"context"
	"fmt"
	"io"
	"math"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/rs/zerolog"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
)

const (
	logInterval = 10 * time.Second
	barInterval = 250 * time.Millisecond
)

// LogPeriodically logs each connector that has advanced or has stalled, every logInterval, until ctx ends.
func LogPeriodically(ctx context.Context, trackers func() []*Tracker) {
	var m rateMeter
	runPeriodically(ctx, logInterval, func(now time.Time) {
		before := m
		m = m.sampleTrackers(trackers(), now, logInterval)
		for t, r := range m {
			log := zerolog.Ctx(ctx).With().Str("connector", r.Name).Logger()
			if r.Phase == Stalled && before[t].Phase != Stalled {
				for _, problem := range r.Problems {
					log.Warn().EmbedObject(problem.Code).Msgf("%s. Remedy: %s", problem.formatCause(), problem.Remedy)
				}
			}
			if r.hasAdvanced {
				r.logProgress(log.Info())
			}
		}
	})
}

func (r rateSample) logProgress(line *zerolog.Event) {
	line.Int64("rows", r.RowCount).Int("rows_per_second", int(r.rowsPerSecond))
	if r.LagSeconds != nil {
		line.Float64("lag_seconds", *r.LagSeconds)
	}
	if r.hasSnapshotEstimate() {
		line.Int("tables_left", r.RemainingTableCount).Int64("rows_left", r.Snapshot.TotalRowCount-r.Snapshot.RowCount).
			Str("time_left", r.formatRemainingTime())
	}
	if r.NulledCount > 0 {
		line.Int64("nulled", r.NulledCount)
	}
	if r.RemovedRows > 0 {
		line.Int64("removed_rows", r.RemovedRows)
	}
	line.Msg("progress")
}

// Bars draws a line for each connector at the bottom of a terminal. What is written to it appears above them.
type Bars struct{ *mpb.Progress }

// NewBars controls terminal until Show returns.
func NewBars(terminal io.Writer) Bars {
	return Bars{mpb.New(mpb.WithOutput(terminal), mpb.WithWidth(24), mpb.WithRefreshRate(barInterval))}
}

// bar is one connector's line.
type bar struct {
	*mpb.Bar
	caption atomic.Pointer[string]
}

// Show keeps the bars up to date until ctx ends.
func (b Bars) Show(ctx context.Context, trackers func() []*Tracker) {
	var m rateMeter
	bars := map[*Tracker]*bar{}
	runPeriodically(ctx, barInterval, func(now time.Time) {
		current := trackers()
		m = m.sampleTrackers(current, now, barInterval)
		for _, t := range current {
			if bars[t] == nil {
				bars[t] = b.addBar(m[t].Name)
			}
		}
		for t, bar := range bars {
			if r, ok := m[t]; ok {
				bar.draw(r)
			} else {
				bar.Abort(true)
				delete(bars, t)
			}
		}
	})
	for _, bar := range bars {
		bar.Abort(false)
	}
	b.Wait()
}

func (b Bars) addBar(name string) *bar {
	line := &bar{}
	line.caption.Store(new(""))
	line.Bar = b.AddBar(0,
		mpb.PrependDecorators(decor.Name(name, decor.WCSyncSpaceR)),
		mpb.AppendDecorators(decor.Any(func(decor.Statistics) string { return *line.caption.Load() })))
	return line
}

func (b *bar) draw(r rateSample) {
	b.caption.Store(new(r.formatCaption()))
	current := min(r.RowCount, 1)
	total := int64(1)
	if r.hasSnapshotEstimate() {
		current = r.Snapshot.RowCount
		total = r.Snapshot.TotalRowCount
	}
	b.SetTotal(total, false)
	b.SetCurrent(current)
}

func (r rateSample) formatCaption() string {
	rows := humanize.Comma(r.RowCount)
	rate := humanize.Comma(int64(math.Round(r.rowsPerSecond)))
	switch {
	case r.Phase == Snapshotting && r.hasSnapshotEstimate():
		return fmt.Sprintf("copying %s of %s rows, %s/s, %s left", humanize.Comma(r.Snapshot.RowCount),
			humanize.Comma(r.Snapshot.TotalRowCount), rate, r.formatRemainingTime())
	case r.Phase == Streaming && r.LagSeconds != nil:
		return fmt.Sprintf("streaming, %s rows, %s/s, lag %s", rows, rate, formatSeconds(*r.LagSeconds))
	case r.Phase == Streaming || r.Phase == Snapshotting:
		return fmt.Sprintf("%s, %s rows, %s/s", r.Phase, rows, rate)
	default:
		return fmt.Sprintf("%s, %s rows", r.Phase, rows)
	}
}

// runPeriodically calls onTick at each interval, and a last time when ctx ends.
func runPeriodically(ctx context.Context, interval time.Duration, onTick func(now time.Time)) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
		onTick(time.Now())
	}
}
