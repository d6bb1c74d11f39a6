package verify

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/rs/zerolog"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/timeutil"
)

const (
	// inactiveSlotTimeout is how long a slot may be inactive before its pipeline counts as stopped. A running
	// pipeline releases the slot briefly around each snapshot.
	inactiveSlotTimeout = 3 * time.Second
	maxPollInterval     = 500 * time.Millisecond
)

// catchUpWaiter waits once for a pipeline to catch up.
type catchUpWaiter struct {
	session *session
	group   *tableGroup
	// extendsOnProgress restarts the timeout whenever the checkpoint changes.
	extendsOnProgress bool

	timeoutStart   time.Time
	nextLogAt      time.Time
	lastCheckpoint envelope.Checkpoint
}

// waitForTarget waits until the target has applied all that the source has committed to the group's tables by now.
// If it returns false, session.blockedReason is the reason. poll is as for runWhilePolling, and may use the source.
func (w *catchUpWaiter) waitForTarget(ctx context.Context, poll func() error) (isCaughtUp bool, err error) {
	s := w.session
	if s.blockedReason != "" {
		return false, nil
	}
	lsn, err := s.sourceReader.RequestCheckpoint(ctx, s.requester)
	if err != nil {
		return false, err
	}
	w.timeoutStart = time.Now()
	w.nextLogAt = w.timeoutStart.Add(inactiveSlotTimeout + time.Second)
	err = runWhilePolling(poll, func() error {
		err := w.waitForSource(ctx, lsn)
		if err != nil || s.blockedReason != "" || s.sink.Source != nil {
			return err
		}
		return w.waitForSink(ctx)
	})
	return s.blockedReason == "", err
}

// waitForSource waits until the source connector's checkpoint has passed lsn.
func (w *catchUpWaiter) waitForSource(ctx context.Context, lsn envelope.LSN) error {
	s := w.session
	lastActiveAt := time.Now()
	return w.pollCheckpoint(ctx, s.readSourceCheckpoint, func(checkpoint envelope.Checkpoint) (string, error) {
		isBehind := false
		for _, table := range w.group.sources {
			isDelivered, isSnapshotting, err := table.captured.HasDelivered(checkpoint, lsn)
			if err != nil {
				return "", err
			}
			if isSnapshotting {
				lastActiveAt = time.Now()
				return "the snapshot of " + table.captured.Name + " has not ended", nil
			}
			isBehind = isBehind || !isDelivered
		}
		if !isBehind {
			return "", nil
		}
		isActive, err := s.sourceReader.IsSlotActive(ctx)
		if isActive {
			lastActiveAt = time.Now()
		} else if time.Since(lastActiveAt) >= min(inactiveSlotTimeout, s.options.Timeout) {
			s.blockedReason = "the pipeline is stopped, so the rows may only be waiting for it: " +
				"nothing reads the slot " + s.source.Capture.Slot
		}
		return "the pipeline is behind", err
	})
}

// waitForSink waits until the sink has reached Kafka's current end offsets.
func (w *catchUpWaiter) waitForSink(ctx context.Context) error {
	s := w.session
	endOffsets, err := s.sink.Reader.FetchEndOffsets(ctx, s.source.Name)
	if err != nil {
		return fmt.Errorf("fetch Kafka's end offsets: %w", err)
	}
	return w.pollCheckpoint(ctx, s.targetReader.ReadCheckpoint, func(checkpoint envelope.Checkpoint) (string, error) {
		areReached, err := endOffsets.AreReached(checkpoint)
		if areReached || err != nil {
			return "", err
		}
		return "the sink " + s.sink.Name + " is stopped or behind", nil
	})
}

// pollCheckpoint reads the checkpoint until getWaitReason returns "", or session.blockedReason is set.
func (w *catchUpWaiter) pollCheckpoint(
	ctx context.Context,
	readCheckpoint func(context.Context) (envelope.Checkpoint, error),
	getWaitReason func(envelope.Checkpoint) (string, error),
) error {
	timeout := w.session.options.Timeout
	for interval := time.Millisecond; ; interval = min(interval*3/2, maxPollInterval) {
		checkpoint, err := readCheckpoint(ctx)
		if err != nil {
			return err
		}
		reason, err := getWaitReason(checkpoint)
		if reason == "" || err != nil || w.session.blockedReason != "" {
			return err
		}
		if w.extendsOnProgress && !maps.Equal(checkpoint, w.lastCheckpoint) {
			w.timeoutStart = time.Now()
			w.lastCheckpoint = checkpoint
		}
		if time.Since(w.timeoutStart) >= timeout {
			w.session.blockedReason = fmt.Sprintf(
				"%s, so the rows may only be waiting for it: timed out after %v (see --wait)", reason, timeout)
			return nil
		}
		if time.Now().After(w.nextLogAt) {
			w.nextLogAt = time.Now().Add(time.Minute)
			zerolog.Ctx(ctx).Info().Msg("waiting, since " + reason)
		}
		if err := timeutil.Sleep(ctx, interval); err != nil {
			return err
		}
	}
}

// runWhilePolling calls work, and concurrently calls poll repeatedly until work has returned. poll may be nil.
func runWhilePolling(poll, work func() error) error {
	if poll == nil {
		return work()
	}
	done := make(chan error, 1)
	go func() { done <- work() }()
	startedAt := time.Now()
	for {
		if err := poll(); err != nil {
			workErr := <-done
			return cmp.Or(err, workErr)
		}
		select {
		case err := <-done:
			return err
		case <-time.After(time.Since(startedAt) / 100): // a long wait must not load the source
		}
	}
}
