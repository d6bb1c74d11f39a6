package mysql

import (
	"strings"
	"testing"
)

// A new release finds the sessions of an older one by these names.
func TestDialect_LockNamesAreUnchanged(t *testing.T) {
	for _, statement := range []string{dialect.Lock, dialect.Unlock, dialect.LockHolder} {
		if !strings.Contains(statement, "'walclock %d'") {
			t.Errorf("%s: expected the lock name 'walclock %%d'", statement)
		}
	}
}
