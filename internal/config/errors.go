package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/secret"
)

// maxUnknownKeys bounds the unknown keys for which the nearest known key is searched.
const maxUnknownKeys = 20

// KeyError is a config error in one section. Its message omits Code and starts with the key, if it concerns one,
// since the REST API assigns errors to keys by that prefix.
type KeyError struct {
	Code    errs.Code
	Message string
}

func (e *KeyError) Error() string { return e.Message }

// Reject records a config error. The message continues a sentence that starts with the key.
func (k Keys) Reject(key, format string, args ...any) {
	k.state.reject(errs.ConfigInvalidValue, k.FullName(key), format, args...)
}

// RejectUnsupported rejects the keys that match pattern. remedy gives the reason or the alternative.
func (k Keys) RejectUnsupported(pattern, remedy string) {
	for _, key := range k.ListMatching(pattern) {
		k.state.reject(errs.ConfigUnsupportedKey, k.FullName(key), "is not supported: %s", remedy)
	}
}

// AddError records err, whose message names its key, unless it is nil or has been recorded.
func (k Keys) AddError(err error) {
	if err != nil {
		k.state.addError(errs.ConfigInvalidValue, err.Error())
	}
}

// Err joins a [KeyError] for each key that was never read, and for each recorded error.
func (k Keys) Err() error {
	var all []error
	for _, name := range slices.Sorted(maps.Keys(k.values)) {
		if k.state.usage.KnownKeys[name] {
			continue
		}
		if len(all) == maxUnknownKeys {
			all = append(all, &KeyError{errs.ConfigUnknownKey, "more keys than these are not known"})
			break
		}
		all = append(all, newUnknownKeyError(name, k.values[name], k.state.usage.KnownKeys))
	}
	for _, err := range k.state.errors {
		all = append(all, err)
	}
	return errors.Join(all...)
}

func (s *sectionState) reject(code errs.Code, name, format string, args ...any) {
	s.usage.KnownKeys[name] = true
	if value, isProvided := s.providedValues[name]; isProvided {
		args = maskArguments(args, value)
	}
	s.addError(code, MaskKey(name)+" "+fmt.Sprintf(format, args...))
}

func (s *sectionState) addError(code errs.Code, message string) {
	message = secret.Mask(message)
	if !slices.ContainsFunc(s.errors, func(recorded *KeyError) bool { return recorded.Message == message }) {
		s.errors = append(s.errors, &KeyError{code, message})
	}
}

func newUnknownKeyError(name, value string, knownKeys map[string]bool) *KeyError {
	// The rest of a value whose line was not continued is parsed as a key, and may be a secret.
	isBareWord := !strings.Contains(name, ".") && value == ""
	isJAASOption := strings.HasSuffix(value, `";`) || strings.HasSuffix(value, `';`)
	if isBareWord || isJAASOption || len(name) > 200 {
		return &KeyError{errs.ConfigSyntax,
			`a line is not KEY=VALUE: if it continues the previous line, end that one with \ and no space after it`}
	}
	nearest := FindNearest(name, slices.Sorted(maps.Keys(knownKeys)))
	return &KeyError{errs.ConfigUnknownKey,
		fmt.Sprintf("%s is not a known key: the nearest is %s", MaskKey(name), MaskKey(nearest))}
}
