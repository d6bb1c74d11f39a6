package envelope

import (
	"encoding/json"

	"github.com/walclock/walclock/internal/errs"
)

// CheckVersion rejects a stored format that a later release of walclock wrote.
func CheckVersion(formatName string, version, maxVersion int) error {
	if version > maxVersion {
		return errs.FormatTooNew.Errorf("the %s has format version %d, and this walclock supports versions up to %d",
			formatName,
			version, maxVersion).
			WithRemedy("run the release that wrote it, or a later one")
	}
	return nil
}

// UnmarshalVersioned reads a stored JSON object whose member "version" gives its format.
func UnmarshalVersioned(data []byte, formatName string, maxVersion int, target any) error {
	var header struct{ Version int }
	if json.Unmarshal(data, &header) == nil && header.Version > 0 {
		if err := CheckVersion(formatName, header.Version, maxVersion); err != nil {
			return err
		}
		if json.Unmarshal(data, target) == nil {
			return nil
		}
	}
	return NewUnreadableError(formatName)
}

// NewUnreadableError returns the error for stored state that cannot be parsed.
func NewUnreadableError(formatName string) *errs.FatalError {
	return errs.FormatUnreadable.Errorf("the %s is unreadable", formatName).
		WithRemedy(
			"another program has written it: restore it, or start again under another connector name")
}
