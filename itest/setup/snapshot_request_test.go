package setup

import (
	"strings"
	"testing"

	"github.com/walclock/walclock/itest/servers"
)

func TestSnapshotCommand_PasswordRotatesWhileStopped(t *testing.T) {
	for _, transport := range []string{"direct", "kafka"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			source := newSource(t)
			target := servers.NewTargetPostgresDatabase(t)
			kafka := servers.NewKafkaBroker(t)
			role := source.Name + "_reader"
			source.Exec(t, "CREATE ROLE "+role+" LOGIN REPLICATION PASSWORD 'first-password';"+
				"ALTER TABLE tags OWNER TO "+role+"; GRANT CREATE ON DATABASE "+source.Name+" TO "+role)
			arguments := []string{
				strings.Replace(getURLForUser(source, role), ":"+servers.Password+"@", "@", 1), target.URL,
				"--table=tags", "--name", kafka.Prefix,
			}
			if transport == "kafka" {
				arguments = appendArgs(arguments, "--kafka", kafka.Addr)
			}
			// The config has no password; PGPASSWORD supplies it.
			runCommand := func(password string, expectedStatus int, arguments ...string) *servers.Process {
				t.Helper()
				process := servers.RunWalclockWithEnv(t, []string{"PGPASSWORD=" + password}, arguments...)
				if status := process.Wait(); status != expectedStatus {
					t.Fatalf("%s: exit status %d, expected %d", arguments[0], status, expectedStatus)
				}
				return process
			}
			replicate := appendArgs([]string{"replicate", "--once"}, arguments...)
			runCommand("first-password", 0, replicate...)

			target.Exec(t, "UPDATE tags SET tag = 'stale'")
			source.Exec(t, `SELECT pg_logical_emit_message(true, 'walclock',
				json_build_object('version', 1, 'slot', slot_name)::text)
				FROM pg_replication_slots WHERE database = current_database()`)
			assertOutputContains(t, runCommand("first-password", 0, replicate...), "it is not signed")
			assertEqual(t, target.QueryValue(t, "SELECT tag FROM tags"), "stale")

			runCommand("first-password", 0, appendArgs([]string{"snapshot"}, arguments...)...)
			source.Exec(t, "ALTER ROLE "+role+" PASSWORD 'second-password'")
			runCommand("second-password", 0, replicate...)
			assertEqual(t, target.QueryValue(t, "SELECT tag FROM tags"), "new")

			if transport == "direct" {
				arguments[1] = servers.NewTargetPostgresDatabase(t).URL
				assertOutputContains(t,
					runCommand("second-password", 1, appendArgs([]string{"snapshot"}, arguments...)...),
					"[REQUEST_KEY_MISSING]")
			}
		})
	}
}
