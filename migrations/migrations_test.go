package migrations

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
)

// Targets record only the version, so a changed statement would make new and upgraded targets differ.
func TestListScripts_ReleasedStatementsAreUnchanged(t *testing.T) {
	for database, expected := range map[string]string{
		"mysql":    "d3366291596397ca8d9824772ad3c8b08b32c934dc899a30a7be98e1504fce6a",
		"postgres": "b775cea97275e8f47dbd58f3d0e689aa5f4cb74fa71e99b7a69d48514926e977",
		"questdb":  "00fe212c4a3269ff6253c9ec9a78121fdc1dcb44a0e4f032d0ea4ff1def5e67d",
	} {
		var statements []byte
		for line := range strings.Lines(ListScripts(database)[0]) {
			if line != "\n" && !strings.HasPrefix(line, "--") {
				statements = append(statements, line...)
			}
		}
		if actual := fmt.Sprintf("%x", sha256.Sum256(statements)); actual != expected {
			t.Errorf("%s: SHA-256 of script 001 is %s, expected %s", database, actual, expected)
		}
	}
}
