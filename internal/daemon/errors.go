package daemon

import (
	"errors"
	"fmt"
)

// The kinds of rejected request.
var (
	ErrNotFound = errors.New("unknown connector")
	ErrExists   = errors.New("connector exists")
	ErrRejected = errors.New("request rejected")
)

// requestError has a message for the client, and wraps one of the kinds above.
type requestError struct {
	kind    error
	message string
}

func (e requestError) Error() string { return e.message }

func (e requestError) Unwrap() error { return e.kind }

func rejectf(format string, args ...any) error {
	return requestError{ErrRejected, fmt.Sprintf(format, args...)}
}

func newNotFoundError(name string) error {
	return requestError{ErrNotFound, fmt.Sprintf("Connector %s not found", name)}
}

func newFileConnectorError(name string) error {
	return rejectf("Connector %s comes from the command line, so a change would be lost at the next start: "+
		"change it there", name)
}
