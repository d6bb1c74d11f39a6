package secure

import (
	"slices"
	"strings"
	"testing"

	"github.com/walclock/walclock/itest/servers"
)

func TestSetFlag_RepeatedExclusionsAndSalts(t *testing.T) {
	t.Parallel()
	const hashKey, literalSalt, providedSalt = "column.mask.hash.v2.SHA-256.with.salt.", "pepper", "cinnamon"
	source := servers.NewPostgresDatabase(t)
	target := servers.NewTargetPostgresDatabase(t)
	source.Exec(t, `CREATE TABLE users (id int PRIMARY KEY, ssn text, card text, email text, phone text);
		INSERT INTO users VALUES (1, 's', 'c', 'e', 'p')`)
	pipelineArguments := []string{
		source.URL, target.URL,
		"--set", "column.exclude.list=public.users.ssn", "--set", "column.exclude.list=public.users.card",
		"--set", hashKey + "${env:SALT}=public.users.email", "--set", hashKey + literalSalt + "=public.users.phone",
	}
	mistypedRule := "--set=" + hashKey + literalSalt + "=public.users.phoen"
	for _, testCase := range []struct {
		command     string
		mustSucceed bool
	}{
		{"replicate --print-config", true}, {"check", true}, {"preview", true}, {"replicate --once", true},
		{"verify", true}, {"status --json", false}, {"check " + mistypedRule, false}, {"teardown --json", false},
	} {
		arguments := slices.Concat(strings.Fields(testCase.command), pipelineArguments)
		process := servers.RunWalclockWithEnv(t, []string{"SALT=" + providedSalt}, arguments...)
		exitStatus := process.Wait()
		if testCase.mustSucceed && exitStatus != 0 {
			t.Fatalf("%s: exit status %d", testCase.command, exitStatus)
		}
		output := process.Output() + process.Stdout()
		if strings.Contains(output, literalSalt) || strings.Contains(output, providedSalt) {
			t.Errorf("%s printed a salt", testCase.command)
		}
	}
	expected := source.QueryValue(t, `SELECT jsonb_build_object('id', 1,
		'email', encode(sha256('`+providedSalt+`e'), 'hex'), 'phone', encode(sha256('`+literalSalt+`p'), 'hex'))`)
	if actual := target.QueryValue(t, "SELECT to_jsonb(users) FROM users"); actual != expected {
		t.Errorf("target row is %s, expected %s", actual, expected)
	}
}
