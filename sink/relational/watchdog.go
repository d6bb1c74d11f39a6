package relational

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/timeutil"
	"github.com/walclock/walclock/sink/driver"
)

var errUnresponsive = errors.New("the target database has stopped responding")

const (
	probeInterval = 5 * time.Second
	// probeTimeout is the time that the server has to respond on a new connection.
	probeTimeout = 25 * time.Second
	// A connection is unresponsive after minIdleProbes consecutive idle probes. Sent bytes may still be queued on a
	// slow link, so each bytesPerProbe without a response allows one more probe, up to maxIdleProbes.
	minIdleProbes, maxIdleProbes = 3, 15
	bytesPerProbe                = 256 << 10

	fencingCheckTimeout = 3 * time.Second
)

// watchdog cancels operations on an unresponsive connection. A statement has no timeout: it is canceled only if no byte
// passes over the socket and probes on a second connection repeatedly find the session's backend idle.
type watchdog struct {
	dialect *Dialect
	dial    DialFunc
	traffic *Traffic
	owner   *ownership
	// isObservable is true if the current operation runs on the connection that holds the owner's lock, by which a
	// probe finds its backend.
	isObservable atomic.Bool
}

// run calls work, and cancels it if the connection becomes unresponsive. It prefixes a retryable error with operation,
// or replaces it with [driver.ErrFenced] if another session has claimed the checkpoint and terminated this one.
func (w *watchdog) run(parent context.Context, operation string, work func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(parent)
	probingDone := make(chan struct{})
	timer := time.AfterFunc(probeInterval, func() {
		defer close(probingDone)
		w.waitUntilUnresponsive(ctx)
		cancel(errUnresponsive)
	})
	err := work(ctx)
	cancel(nil)
	hasFired := !timer.Stop()
	if hasFired {
		<-probingDone
	}
	switch {
	case err == nil || parent.Err() != nil || errs.IsFatal(err) || errors.Is(err, driver.ErrFenced):
		return err // unwrapped, because the sink adds the table and position to a fatal error's message
	case errors.Is(context.Cause(ctx), errUnresponsive):
		err = errUnresponsive
	case w.owner.isClaimed() && w.isFenced(parent):
		return driver.ErrFenced
	}
	return fmt.Errorf("%s: %w", operation, err)
}

// runWithResult is [watchdog.run] for work that has a result.
func runWithResult[T any](
	ctx context.Context, w *watchdog, operation string, work func(context.Context) (T, error),
) (result T, err error) {
	err = w.run(ctx, operation, func(ctx context.Context) (err error) {
		result, err = work(ctx)
		return err
	})
	return result, err
}

// waitUntilUnresponsive also returns when ctx ends.
func (w *watchdog) waitUntilUnresponsive(ctx context.Context) {
	idleProbes := int64(0)
	totalBytes := w.traffic.totalBytes.Load()
	for ctx.Err() == nil {
		isActive, hasTimedOut := w.probe(ctx)
		previousBytes := totalBytes
		totalBytes = w.traffic.totalBytes.Load()
		if isActive || totalBytes != previousBytes {
			idleProbes = 0
		} else {
			idleProbes++
			if idleProbes >= w.getIdleProbeLimit() || hasTimedOut {
				return
			}
		}
		_ = timeutil.Sleep(ctx, probeInterval) // the loop condition checks ctx
	}
}

func (w *watchdog) getIdleProbeLimit() int64 {
	if !w.isObservable.Load() {
		return maxIdleProbes
	}
	return min(minIdleProbes+w.traffic.unansweredBytes.Load()/bytesPerProbe, maxIdleProbes)
}

// probe checks on a new connection whether the session's backend is running a statement. If the server responds with an
// error, such as a connection limit, the backend counts as active.
func (w *watchdog) probe(ctx context.Context) (isActive, hasTimedOut bool) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	err := w.dial.withConn(ctx, func(conn *Conn) (err error) {
		locks := advisoryLocks{dialect: w.dialect, executor: conn.Executor}
		_, isActive, err = locks.inspectHolder(ctx, w.owner.id)
		return err
	})
	if err != nil && ctx.Err() != nil {
		return false, true
	}
	_, isUnreachable := errors.AsType[net.Error](err)
	return isActive || err != nil && !isUnreachable, false
}

func (w *watchdog) isFenced(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, fencingCheckTimeout)
	defer cancel()
	err := w.dial.withConn(ctx, func(conn *Conn) error { return w.owner.verify(ctx, conn.Executor, "") })
	return errors.Is(err, driver.ErrFenced)
}
