package errs

import (
	"errors"
	"fmt"
	"slices"
)

// Code identifies the kind of a [FatalError]. Codes are stable across releases, and docs/errors.md lists them.
// Each is defined in the file codes_AREA.go of its area.
type Code string

// definition is the documentation of a code.
type definition struct{ cause, remedy string }

// definitions is written only during package initialization.
var definitions = map[Code]definition{}

// define registers a code with the cause and remedy that docs/errors.md gives. It panics if name is already defined.
func define(name, cause, remedy string) Code {
	code := Code(name)
	if _, isDefined := definitions[code]; isDefined {
		panic("errs: duplicate definition of code " + name)
	}
	definitions[code] = definition{cause: cause, remedy: remedy}
	return code
}

// Errorf returns a fatal error that has code c. format is as for [fmt.Errorf], so %w keeps the wrapped error.
func (c Code) Errorf(format string, args ...any) *FatalError {
	cause := fmt.Errorf(format, args...)
	return &FatalError{Code: c, Cause: cause.Error(), wrapped: cause}
}

// CodeOf returns the code of the first [FatalError] in err's tree, or "" if there is none.
func CodeOf(err error) Code {
	if fatal, ok := errors.AsType[*FatalError](err); ok {
		return fatal.Code
	}
	return ""
}

// HasCode reports whether any [FatalError] in err's tree, which includes all joined errors, has the code.
func HasCode(err error, code Code) bool {
	if fatal, ok := err.(*FatalError); ok && fatal.Code == code { //nolint:errorlint // this function walks the tree
		return true
	}
	switch wrapper := err.(type) { //nolint:errorlint // this function walks the tree
	case interface{ Unwrap() error }:
		return HasCode(wrapper.Unwrap(), code)
	case interface{ Unwrap() []error }:
		return slices.ContainsFunc(wrapper.Unwrap(), func(part error) bool { return HasCode(part, code) })
	}
	return false
}
