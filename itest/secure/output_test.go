package secure

import (
	"strings"
	"testing"

	"github.com/walclock/walclock/internal/secret"
	"github.com/walclock/walclock/itest/servers"
)

// PostgreSQL's authentication error quotes the role name. runWalclock asserts that no output contains secretPrefix.
func TestOutput_RedactsProviderValueInServerError(t *testing.T) {
	source, sourceConfig := newSource(t)
	_, sink := newPostgresTarget(t)
	files := []string{
		servers.WriteTempProperties(t, settings{"listeners": ""}),
		servers.WriteTempProperties(t, sourceConfig, settings{"database.user": "${env:ROLE}"}),
		servers.WriteTempProperties(t, sink, settings{"walclock.source": source.Name}),
	}
	for _, command := range []string{
		"run", "check", "check --json", "preview", "verify", "verify --json", "teardown", "teardown --json",
	} {
		t.Run(command, func(t *testing.T) {
			process := runWalclock(t, []string{"ROLE=" + secretPrefix + "role"},
				append(strings.Fields(command), files...)...)
			process.Wait()
			if !strings.Contains(process.Output()+process.Stdout(), secret.Redacted) {
				t.Error("the output does not contain the redacted authentication error")
			}
		})
	}
}
