package secure

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/walclock/walclock/itest/servers"
)

func TestPipeline_TLSLeastPrivilegeAndPasswordRotation(t *testing.T) {
	go getMySQLServer() //nolint:errcheck // starts concurrently; newMySQLTarget checks the error
	b := newBroker(t)
	source, sourceConfig := newSource(t)
	postgres, postgresSinkConfig := newPostgresTarget(t)
	mysql, mysqlSinkConfig := newMySQLTarget(t)
	b.setSCRAM(t, kadm.ScramSha512, "writer", secretPrefix+"writer")
	b.setSCRAM(t, kadm.ScramSha256, "reader", secretPrefix+"reader")
	b.allowSource(t, "writer", source.Name)
	b.allowSink(t, "reader", source.Name, postgres.Name, mysql.Name)

	passwords := "source=" + secretPrefix + "source\ntarget=" + secretPrefix + "target\n"
	secrets := writeTempFile(t, "secrets.properties", []byte(passwords))
	sinkOverrides := settings{
		"topics": source.Name + ".public.orders", "connection.password": "${file:" + secrets + ":target}",
	}
	process := runConfigs(t, []string{"READER=" + secretPrefix + "reader"},
		servers.MergeSettings(b.newWorkerConfig(t, "SCRAM-SHA-512",
			formatJAASConfig("scram.Scram", "writer", secretPrefix+"writer")), settings{
			"consumer.sasl.mechanism":   "SCRAM-SHA-256",
			"consumer.sasl.jaas.config": formatJAASConfig("scram.Scram", "reader", "${env:READER}"),
		}),
		servers.MergeSettings(sourceConfig, settings{
			"database.password":                  "${file:" + secrets + ":source}",
			"transforms":                         "zone",
			"transforms.zone.type":               "TimezoneConverter",
			"transforms.zone.converted.timezone": "America/Denver",
		}),
		servers.MergeSettings(postgresSinkConfig, sinkOverrides), servers.MergeSettings(mysqlSinkConfig, sinkOverrides))
	waitUntilIDs := func(expected string) {
		t.Helper()
		waitUntilQueryReturns(t, process, postgres, "SELECT id FROM orders ORDER BY id", expected)
		waitUntilQueryReturns(t, process, mysql, "SELECT id FROM orders ORDER BY id", expected)
	}
	waitUntilIDs("[[1] [2]]")
	source.Exec(t, "INSERT INTO orders VALUES (3); DELETE FROM orders WHERE id = 1; UPDATE orders SET at = now(); "+
		"ALTER TABLE orders ADD note text; INSERT INTO orders VALUES (4)")
	waitUntilIDs("[[2] [3] [4]]")

	// Rotate the passwords on the servers before updating the secrets file.
	source.Exec(t,
		"ALTER ROLE "+source.Name+" PASSWORD '"+secretPrefix+"source2'; ALTER ROLE "+postgres.Name+" PASSWORD '"+
			secretPrefix+
			"target2'")
	mysql.Exec(t, "ALTER USER "+mysql.Name+" IDENTIFIED BY '"+secretPrefix+"target2'")
	source.Exec(t, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename IN ($1, $2)", source.Name,
		postgres.Name)
	for _, row := range mysql.QueryRows(t, "SELECT id FROM information_schema.processlist WHERE user = ?", mysql.Name) {
		_ = mysql.Run("KILL " + row[0]) // the connection may already be closed
	}
	source.Exec(t, "TRUNCATE orders; INSERT INTO orders VALUES (5)")
	waitUntilRetryLogged := func(text string) {
		t.Helper()
		servers.WaitUntil(t, func() error {
			if !regexp.MustCompile(text + ".*Remedy: check the user.*trying again").MatchString(process.Output()) {
				return fmt.Errorf("the log contains no retry of %q", text)
			}
			return nil
		})
	}
	waitUntilRetryLogged("SOURCE_AUTHENTICATION_FAILED")
	servers.Must(t, os.WriteFile(secrets, []byte(strings.Replace(passwords, "\n", "2\n", 1)), 0o600))
	waitUntilRetryLogged("SQL_TARGET_AUTH_FAILED.*: password authentication failed")
	waitUntilRetryLogged("SQL_TARGET_AUTH_FAILED.*: Access denied")
	servers.Must(t, os.WriteFile(secrets, []byte(strings.ReplaceAll(passwords, "\n", "2\n")), 0o600))
	waitUntilIDs("[[5]]")
}
