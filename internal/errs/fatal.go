package errs

import (
	"errors"
	"fmt"
	"strings"
)

// FatalError is an error that a retry cannot fix: it stops the connector, and the checkpoint does not advance past it.
// Every other error is retryable. Its message never contains a row's values or a secret.
type FatalError struct {
	Code Code

	Table, Column string
	// Position is the event's position in the WAL, as text, or empty.
	Position string
	// Topic, Partition and Offset locate the record in Kafka. Topic is empty if the record was not read from Kafka.
	Topic     string
	Partition int32
	Offset    int64

	Cause  string
	Remedy string

	wrapped                 error
	isFenced, isAuthFailure bool
}

// Unwrap gives [errors.Is] and [errors.As] access to the errors that were formatted with %w.
func (f *FatalError) Unwrap() error { return f.wrapped }

// WithRemedy sets what the operator should do, and returns f.
func (f *FatalError) WithRemedy(format string, args ...any) *FatalError {
	f.Remedy = fmt.Sprintf(format, args...)
	return f
}

// MarkFenced marks the error of a process that another has fenced as a connector's writer, and returns f.
func (f *FatalError) MarkFenced() *FatalError {
	f.isFenced = true
	return f
}

// IsFenced reports whether err is or wraps a fatal error marked by [FatalError.MarkFenced].
func IsFenced(err error) bool {
	f, ok := errors.AsType[*FatalError](err)
	return ok && f.isFenced
}

// MarkAuthFailure marks an error that other credentials may fix, and returns f.
func (f *FatalError) MarkAuthFailure() *FatalError {
	f.isAuthFailure = true
	return f
}

// IsAuthFailure reports whether err is or wraps a fatal error marked by [FatalError.MarkAuthFailure].
func IsAuthFailure(err error) bool {
	f, ok := errors.AsType[*FatalError](err)
	return ok && f.isAuthFailure
}

// WithColumn sets the column, and returns f.
func (f *FatalError) WithColumn(name string) *FatalError {
	f.Column = name
	return f
}

func (f *FatalError) Error() string {
	var where []string
	if f.Table != "" {
		where = append(where, "table "+f.Table)
	}
	if f.Column != "" {
		where = append(where, "column "+f.Column)
	}
	if f.Position != "" {
		where = append(where, "position "+f.Position)
	}
	if f.Topic != "" {
		where = append(where, fmt.Sprintf("topic %s partition %d offset %d", f.Topic, f.Partition, f.Offset))
	}
	text := f.Cause
	if len(where) > 0 {
		text = strings.Join(where, ", ") + ": " + text
	}
	if f.Code != "" {
		text = "[" + string(f.Code) + "] " + text
	}
	if f.Remedy != "" {
		text += ". Remedy: " + f.Remedy
	}
	return text
}

// IsFatal reports whether err is or wraps a [FatalError].
func IsFatal(err error) bool {
	_, ok := errors.AsType[*FatalError](err)
	return ok
}
