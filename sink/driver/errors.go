package driver

import (
	"errors"

	"github.com/walclock/walclock/internal/errs"
)

var (
	// ErrFenced is returned after another session has claimed the checkpoint.
	ErrFenced = errors.New("another process has taken over this sink's checkpoint")
	// ErrTableDropped is wrapped by the error of a write to a table that no longer exists.
	ErrTableDropped = errors.New("a table has been dropped or replaced in the target")
	// ErrRunning is returned if a running sink uses the metadata that is to be removed.
	ErrRunning = errs.SinkRunning.Errorf("the sink is running").WithRemedy("stop it")
)

// RowError is the error of a write that fails because of one row and would succeed without it. The sink finds that row
// by bisection.
type RowError struct {
	Fatal *errs.FatalError
	// MayBeTransient is true if the cause may be the server's state. The row is then retried, and never dead-lettered.
	MayBeTransient bool
}

func (e *RowError) Error() string { return e.Fatal.Error() }

func (e *RowError) Unwrap() error { return e.Fatal }

// NewMissingRowError returns the error for a partial row whose key the target does not hold.
func NewMissingRowError() *RowError {
	fatal := errs.SinkBaseRowMissing.Errorf(
		"the update omits an unchanged TOAST value, and the target has no row with that key to take it from").
		WithRemedy("run `walclock snapshot` for the table; if updates are routed to other tables than their " +
			"inserts, set REPLICA IDENTITY FULL on the source table")
	return &RowError{Fatal: fatal}
}
