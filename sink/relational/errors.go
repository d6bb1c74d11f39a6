package relational

import (
	"github.com/walclock/walclock/sink/driver"
)

// UniqueViolation is the [driver.RowError] of a row that duplicates a value in a unique index.
type UniqueViolation struct{ RowError *driver.RowError }

func (e *UniqueViolation) Error() string { return e.RowError.Error() }

func (e *UniqueViolation) Unwrap() error { return e.RowError }

// UnclassifiedError is a server error that is not known to be either retryable or caused by a row. It is retried. In a
// write of rows it becomes a [driver.RowError] without Message, which may quote a value.
type UnclassifiedError struct{ Code, Message string }

func (e *UnclassifiedError) Error() string { return "target error: " + e.Message + " (" + e.Code + ")" }
