package connectors

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/internal/errs"
)

func TestParse_ErrorCodes(t *testing.T) {
	for key, expected := range map[string]errs.Code{
		"slot.nmae":     errs.ConfigUnknownKey,
		"snapshot.mode": errs.ConfigInvalidValue,
		"converters":    errs.ConfigUnsupportedKey,
	} {
		section := config.Section{Values: newSourceValues(map[string]string{key: "x"})}
		plan, err := Parse([]config.Section{section})
		if !errs.HasCode(err, expected) {
			t.Errorf("%s: got %v, expected code %s", key, err, expected)
		}
		messages := plan.Worker.Validate(section, nil).Errors
		if len(messages) != 1 || !strings.HasPrefix(messages[0], key+" ") {
			t.Errorf("%s: Validate returned %q, expected one message that starts with the key", key, messages)
		}
	}
	section := config.Section{Values: newSourceValues(nil)}
	if _, err := Parse([]config.Section{section, section}); !errs.HasCode(err, errs.ConfigConnectorConflict) {
		t.Errorf("two connectors with one name: got %v", err)
	}
}

func TestReadFile_ErrorCodes(t *testing.T) {
	for path, expected := range map[string]errs.Code{
		filepath.Join(t.TempDir(), "missing.json"): errs.ConfigFileUnreadable,
		writeFile(t, "truncated.json", "{"):        errs.ConfigSyntax,
	} {
		if _, err := ReadFile(path); !errs.HasCode(err, expected) {
			t.Errorf("got %v, expected code %s", err, expected)
		}
	}
}
