package poll

import (
	"context"
	"time"

	"github.com/walclock/walclock/internal/timeutil"
)

const (
	// activityInterval is the pause between observations while a poll waits for the commit horizon.
	activityInterval = 100 * time.Millisecond
	// maxTransactionWait is how long, beyond the delay, a poll waits for open transactions before it leaves their
	// rows to the next one.
	maxTransactionWait = 2 * time.Second
)

// pollIncrementally reads each querier's new rows as far as no open transaction can commit below them. It returns how
// long it waited for the commit horizon.
func (p *poller) pollIncrementally(ctx context.Context) (waited time.Duration, err error) {
	micros, err := p.session.readClockMicros(ctx)
	if err != nil {
		return 0, err
	}
	maxPosition := map[*querier]checkpointEntry{}
	err = p.forEachQuerier(ctx, func(q *querier) error {
		position, err := q.findMaxPosition(ctx, p.session, p.firstStart, time.UnixMicro(micros))
		if position != (checkpointEntry{}) {
			maxPosition[q] = position
		}
		return err
	})
	if err != nil || len(maxPosition) == 0 {
		return 0, err
	}

	// Each transaction that holds a lower position has either ended, or is listed now.
	if err := p.observeActivity(ctx); err != nil {
		return 0, err
	}
	observedAt := p.horizon.latest.observedAt
	delay := chooseDelays(p.cfg, p.horizon.latest)
	hasNewWatermark := false
	for q, position := range maxPosition {
		isNew := q.watermarks.add(position, observedAt)
		hasNewWatermark = hasNewWatermark || isNew
	}
	if hasNewWatermark {
		startedAt := time.Now()
		timeout := min(p.cfg.Interval, delay.watermark+maxTransactionWait)
		if err := p.waitForHorizon(ctx, observedAt.Add(delay.watermark), timeout); err != nil {
			return 0, err
		}
		waited = time.Since(startedAt)
	}
	p.horizon.warnIfBlocked(ctx)

	return waited, p.forEachQuerier(ctx, func(q *querier) error {
		q.watermarks.release(p.horizon.horizon.Add(-delay.watermark))
		_, hasUnreadRows := maxPosition[q]
		if !hasUnreadRows || q.watermarks.safe == (checkpointEntry{}) || p.horizon.horizon.IsZero() {
			return nil
		}
		return q.readNewRows(ctx, p.session, p.dirtySession, &p.batch, p.firstStart,
			p.horizon.horizon.Add(-delay.clock))
	})
}

func (p *poller) observeActivity(ctx context.Context) error {
	current, err := p.session.readActivity(ctx, p.cfg.Mode.UsesTimestamp())
	if err == nil {
		p.horizon.observe(current)
	}
	return err
}

// waitForHorizon returns nil when the commit horizon has reached target, or after timeout.
func (p *poller) waitForHorizon(ctx context.Context, target time.Time, timeout time.Duration) error {
	deadline := time.Now().Add(timeout)
	for p.horizon.horizon.Before(target) && time.Now().Before(deadline) {
		pause := max(activityInterval, target.Sub(p.horizon.latest.observedAt))
		if err := timeutil.Sleep(ctx, min(pause, time.Until(deadline))); err != nil {
			return err
		}
		if err := p.observeActivity(ctx); err != nil {
			return err
		}
	}
	return nil
}

// connectDirtySession opens the READ UNCOMMITTED session of an incremental mode in MySQL.
func (p *poller) connectDirtySession(ctx context.Context) (err error) {
	if p.cfg.GetMySQLConfig == nil || p.cfg.Mode == Bulk {
		return nil
	}
	cfg := *p.cfg
	cfg.Isolation = "READ UNCOMMITTED"
	p.dirtySession, err = openSession(ctx, &cfg)
	return err
}
