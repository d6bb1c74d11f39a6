package errs

import (
	"errors"
	"fmt"
)

// maxErrorsShown bounds the message of many errors. [Split] still gives them all.
const maxErrorsShown = 20

type errorList []error

func (l errorList) Unwrap() []error { return l }

func (l errorList) Error() string {
	text := fmt.Sprintf("%d errors:\n%v", len(l), errors.Join(l[:min(len(l), maxErrorsShown)]...))
	if len(l) > maxErrorsShown {
		text += "\nand more, which `walclock check` lists"
	}
	return text
}

// Join combines errs, so that all can be fixed before the next attempt. It drops nil and duplicate errors.
func Join(errs ...error) error {
	var list errorList
	seen := map[string]bool{}
	for _, err := range Split(errors.Join(errs...)) {
		if text := err.Error(); !seen[text] {
			list = append(list, err)
			seen[text] = true
		}
	}
	switch len(list) {
	case 0:
		return nil
	case 1:
		return list[0]
	}
	return list
}

// Split returns the single errors that were joined, at any depth.
func Split(err error) (errs []error) {
	switch joined := err.(type) { //nolint:errorlint // a wrapped list is one error, with its wrapper's words
	case nil:
		return nil
	case interface{ Unwrap() []error }:
		for _, part := range joined.Unwrap() {
			errs = append(errs, Split(part)...)
		}
		return errs
	}
	return []error{err}
}
