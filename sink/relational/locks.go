package relational

import (
	"context"
	"fmt"
	"time"

	"github.com/rs/zerolog"
)

// lockID identifies an advisory lock. A session's lock is also its value in the column walclock_owners.owner.
type lockID int64

// advisoryLocks acquires and inspects session-level advisory locks over one connection.
type advisoryLocks struct {
	dialect  *Dialect
	executor Executor
}

func (l advisoryLocks) acquire(ctx context.Context, id lockID) error {
	result, err := queryValue(ctx, l.executor, fmt.Sprintf(l.dialect.Lock, id))
	if err == nil && result != "1" {
		return fmt.Errorf("timed out waiting for advisory lock %d: another process is creating the metadata tables", id)
	}
	return err
}

func (l advisoryLocks) release(ctx context.Context, id lockID) error {
	_, err := l.executor.Query(ctx, fmt.Sprintf(l.dialect.Unlock, id))
	return err
}

// findHolder returns the ID of the backend that holds the lock, or "" if none does.
func (l advisoryLocks) findHolder(ctx context.Context, id lockID) (string, error) {
	return queryValue(ctx, l.executor, fmt.Sprintf(l.dialect.LockHolder, id))
}

// inspectHolder is like findHolder, and also reports whether that backend is running a statement.
func (l advisoryLocks) inspectHolder(ctx context.Context, id lockID) (backendID string, isActive bool, err error) {
	backendID, err = l.findHolder(ctx, id)
	if backendID == "" {
		return "", false, err
	}
	result, err := queryValue(ctx, l.executor, fmt.Sprintf(l.dialect.IsBackendActive, backendID))
	return backendID, result != "", err
}

// terminateHolders terminates the backends that hold the locks. It only logs a failure.
func (l advisoryLocks) terminateHolders(ctx context.Context, ids ...lockID) {
	for _, id := range ids {
		backendID, err := l.findHolder(ctx, id)
		if backendID != "" {
			err = l.executor.Exec(ctx, fmt.Sprintf(l.dialect.TerminateBackend, backendID))
		}
		if err != nil {
			zerolog.Ctx(ctx).Warn().Err(err).Str("session", backendID).
				Msg("could not terminate the target session of this sink's previous owner")
		}
	}
}

// terminateIdleHolder waits until the lock is free, or terminates its holder once that has been idle for 3 seconds.
func (l advisoryLocks) terminateIdleHolder(ctx context.Context, id lockID) {
	const pollInterval, maxIdlePolls = 100 * time.Millisecond, 30
	var previousBackendID string
	for idlePolls := 0; idlePolls < maxIdlePolls; idlePolls++ {
		backendID, isActive, err := l.inspectHolder(ctx, id)
		if backendID == "" || err != nil {
			return // a holder that is not known to be idle is kept, and the caller waits for the lock
		}
		if isActive || backendID != previousBackendID {
			idlePolls = 0
			previousBackendID = backendID
		}
		time.Sleep(pollInterval)
	}
	l.terminateHolders(ctx, id)
}
