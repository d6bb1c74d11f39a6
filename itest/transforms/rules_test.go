package transforms

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/itest/servers"
)

const (
	secret      = "078-05-1120"
	createUsers = `CREATE TABLE users (id int PRIMARY KEY, email text, ssn text, at timestamptz);
		INSERT INTO users VALUES (1, 'a@example.com', '` + secret + `', '2024-01-01 12:00Z');`
)

// fixture is a source and a target for `walclock replicate`.
type fixture struct {
	source, target *servers.Database
	broker         *servers.Broker // nil without Kafka
	env            []string
}

func newFixture(t *testing.T, usesKafka bool, ddl string) fixture {
	f := fixture{source: servers.NewPostgresDatabase(t), target: servers.NewTargetPostgresDatabase(t)}
	if usesKafka {
		f.broker = servers.NewKafkaBroker(t)
	}
	f.source.Exec(t, ddl)
	return f
}

// runCommand runs command on the fixture's databases with settings, each of which is KEY=VALUE.
func (f fixture) runCommand(t *testing.T, command string, settings ...string) *servers.Process {
	args := []string{command, f.source.URL, f.target.URL}
	if command == "replicate" {
		args = append(args, "--once")
	}
	if f.broker != nil {
		args = append(args, "--kafka", f.broker.Addr, "--name", f.broker.Prefix)
	}
	for _, setting := range settings {
		args = append(args, "--set", setting)
	}
	return servers.RunWalclockWithEnv(t, f.env, args...)
}

// formatTransform returns the settings of one transform. keyPrefix is "" or "sink:".
func formatTransform(keyPrefix, class string, keys ...string) []string {
	settings := []string{keyPrefix + "transforms=x", keyPrefix + "transforms.x.type=" + class}
	for _, key := range keys {
		settings = append(settings, keyPrefix+"transforms.x."+key)
	}
	return settings
}

func formatTopicPredicate(keyPrefix, pattern string) []string {
	return []string{
		keyPrefix + "transforms.x.predicate=p", keyPrefix + "predicates=p",
		keyPrefix + "predicates.p.type=TopicNameMatches", keyPrefix + "predicates.p.pattern=" + pattern,
	}
}

func assertFails(t *testing.T, process *servers.Process, expectedText string) {
	t.Helper()
	if status := process.Wait(); status != 1 || !strings.Contains(process.Output(), expectedText) {
		t.Fatalf("exit status %d, expected 1 and %q", status, expectedText)
	}
}

// assertNoSecret searches every table of target.
func assertNoSecret(t *testing.T, target *servers.Database) {
	t.Helper()
	for _, row := range target.QueryRows(t, "SELECT format('%I.%I', schemaname, relname) FROM pg_stat_user_tables") {
		if count := target.QueryValue(t,
			"SELECT count(*) FROM "+row[0]+" r WHERE r::text LIKE '%"+secret+"%'"); count != "0" {
			t.Errorf("%s rows of %s hold the secret", count, row[0])
		}
	}
}

func (f fixture) assertNoSecretInKafka(t *testing.T) {
	t.Helper()
	for _, record := range f.broker.Read(t, f.broker.Topics(t, f.broker.Prefix)...) {
		if bytes.Contains(fmt.Appendf(nil, "%s %s %s", record.Key, record.Value, record.Headers), []byte(secret)) {
			t.Errorf("topic %s holds the secret", record.Topic)
		}
	}
}

func TestRules_UnmatchedEntry(t *testing.T) {
	t.Parallel()
	f := newFixture(t, false, createUsers)
	for _, test := range []struct {
		settings     []string
		expectedText string
	}{
		{formatTransform("", "MaskField$Value", "fields=snn"), "nearest is ssn"},
		{formatTransform("sink:", "ReplaceField$Value", "exclude=public.users.ssn"), "nearest is ssn"},
		{[]string{"field.exclude.list=snn"}, "nearest is ssn"},
		{[]string{"field.exclude.list=users:ssn"}, "ssn in topic"},
		{[]string{"field.include.list=emial"}, "nearest is email"},
		{
			formatTransform("", "TimezoneConverter", "converted.timezone=UTC", "include.list=source:usres:at"),
			"nearest is users",
		},
	} {
		for _, command := range []string{"replicate", "check", "preview"} {
			assertFails(t, f.runCommand(t, command, test.settings...), test.expectedText)
		}
	}
	assertRows(t, f.target.QueryRows(t, "SELECT count(*) FROM pg_stat_user_tables"), [][]string{{"0"}})

	// The remedy for a column that is yet to be created. The literal entry stays valid after its column is dropped.
	const rule = "field.exclude.list=ssn,card*"
	process := f.runCommand(t, "replicate", rule)
	assertSucceeds(t, process)
	if !strings.Contains(process.Output(), "matches no field yet") {
		t.Error("no warning for the pattern")
	}
	f.source.Exec(t, "ALTER TABLE users DROP ssn, ADD card text; UPDATE users SET email = 'b', card = '"+secret+"'")
	for _, command := range []string{"replicate", "replicate", "check"} {
		assertSucceeds(t, f.runCommand(t, command, rule))
	}
	assertRows(t, f.target.QueryRows(t, "SELECT email FROM users"), [][]string{{"b"}})
	assertNoSecret(t, f.target)
}

func TestRules_RenamesWhileStopped(t *testing.T) {
	const ddl = `CREATE TABLE users (id int PRIMARY KEY, gone int, ssn text, note text) PARTITION BY RANGE (id);
		ALTER TABLE users DROP gone;
		CREATE TABLE low PARTITION OF users FOR VALUES FROM (0) TO (100);
		CREATE TABLE high PARTITION OF users FOR VALUES FROM (100) TO (200);
		CREATE TABLE staff (id int PRIMARY KEY, ssn text);
		INSERT INTO staff VALUES (1, 'public');
		INSERT INTO users VALUES (1, '` + secret + `', 'n'), (101, '` + secret + `', 'n')`
	for name, test := range map[string]struct {
		usesKafka bool
		settings  func(prefix string) []string
	}{
		"source mask": {true, func(string) []string {
			return slices.Concat(formatTransform("", "MaskField$Value", "fields=ssn"),
				formatTopicPredicate("", ".*users"))
		}},
		"direct sink transform": {false, func(string) []string {
			return slices.Concat(formatTransform("sink:", "ReplaceField$Value", "exclude=ssn"),
				formatTopicPredicate("sink:", ".*users"))
		}},
		"sink list": {
			true,
			func(prefix string) []string { return []string{"field.exclude.list=" + prefix + ".public.users:ssn"} },
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, test.usesKafka, ddl)
			settings := test.settings("")
			if test.usesKafka {
				settings = test.settings(f.broker.Prefix)
			}
			for _, change := range []string{
				"SELECT 1",
				"ALTER TABLE users RENAME ssn TO tax_id; INSERT INTO users VALUES (2, '" + secret + "', 'n')",
				"ALTER TABLE users DETACH PARTITION high; ALTER TABLE users RENAME TO customers",
				"ALTER TABLE high RENAME tax_id TO tin; INSERT INTO high VALUES (102, '" + secret + "', 'n');" +
					"INSERT INTO customers VALUES (3, '" + secret + "', 'n')",
			} {
				f.source.Exec(t, change)
				assertSucceeds(t, f.runCommand(t, "replicate", settings...))
				assertNoSecret(t, f.target)
			}
			for _, query := range []string{
				"SELECT id, note FROM customers ORDER BY 1", "SELECT id, note FROM high ORDER BY 1",
				"SELECT id, ssn FROM staff",
			} {
				assertRows(t, f.target.QueryRows(t, query), f.source.QueryRows(t, query))
			}
			assertSucceeds(t, f.runCommand(t, "check", settings...))
			assertSucceeds(t, f.runCommand(t, "verify", settings...))
			if name == "source mask" {
				f.assertNoSecretInKafka(t)
			}
		})
	}
}

func TestTimezoneRule_Renames(t *testing.T) {
	t.Parallel()
	f := newFixture(t, false, createUsers)
	settings := formatTransform("", "TimezoneConverter", "converted.timezone=Asia/Tokyo",
		"include.list=source:users:at")
	assertSucceeds(t, f.runCommand(t, "replicate", settings...))
	f.source.Exec(t, "ALTER TABLE users RENAME at TO seen; ALTER TABLE users RENAME TO customers")
	assertSucceeds(t, f.runCommand(t, "replicate", settings...))
	assertRows(t, f.target.QueryRows(t, "SELECT seen::text FROM customers"),
		f.source.QueryRows(t, "SELECT (seen AT TIME ZONE 'Asia/Tokyo')::text FROM customers"))
}

func TestRules_KeyColumn(t *testing.T) {
	t.Parallel()
	f := newFixture(t, true,
		`CREATE TABLE people (ssn text PRIMARY KEY, id int NOT NULL); ALTER TABLE people REPLICA IDENTITY FULL;
		INSERT INTO people VALUES ('`+secret+`', 1)`)
	mask := formatTransform("", "MaskField$Value", "fields=ssn")
	for _, settings := range [][]string{
		mask, formatTransform("sink:", "ReplaceField$Value", "exclude=ssn"), {"field.exclude.list=ssn"},
	} {
		for _, command := range []string{"check", "preview"} {
			assertFails(t, f.runCommand(t, command, settings...), "KEY_COLUMN_EXPOSED")
		}
	}
	assertFails(t, f.runCommand(t, "replicate", mask...), "message.key.columns")
	assertSucceeds(t, f.runCommand(t, "replicate", append(mask, "message.key.columns=public.people:id")...))
	assertRows(t, f.target.QueryRows(t, "SELECT id, ssn FROM people"), [][]string{{"1", ""}})
	f.assertNoSecretInKafka(t)
}

func TestValueToKey_UpdatedField(t *testing.T) {
	t.Parallel()
	f := newFixture(t, true, createUsers)
	settings := []string{
		"transforms=unwrap,key", "transforms.unwrap.type=ExtractNewRecordState",
		"transforms.key.type=ValueToKey", "transforms.key.fields=email",
	}
	assertFails(t, f.runCommand(t, "replicate", settings...), "REPLICA IDENTITY FULL")
	for _, change := range []string{
		"ALTER TABLE users REPLICA IDENTITY FULL",
		"UPDATE users SET email = 'b'; INSERT INTO users VALUES (2, 'a@example.com'); UPDATE users SET ssn = 'x'",
	} {
		f.source.Exec(t, change)
		assertSucceeds(t, f.runCommand(t, "replicate", settings...))
		const query = "SELECT id, email, ssn FROM users ORDER BY 1"
		assertRows(t, f.target.QueryRows(t, query), f.source.QueryRows(t, query))
	}
}

// startSink runs a sink that reads its topics' fields only from Kafka.
func startSink(
	t *testing.T, broker *servers.Broker, target *servers.Database, settings map[string]string,
) *servers.Process {
	worker := servers.WriteTempProperties(t, map[string]string{"bootstrap.servers": broker.Addr, "listeners": ""})
	return servers.RunWalclock(t, "run", worker, servers.WriteTempProperties(t, map[string]string{
		"name": broker.Prefix + "sink", "connector.class": "io.debezium.connector.jdbc.JdbcSinkConnector",
		"connection.url": target.JDBC, "connection.username": target.User, "connection.password": target.Password,
		"schema.evolution": "basic", "collection.name.format": "${source.table}",
		"key.converter": "org.apache.kafka.connect.json.JsonConverter", "key.converter.schemas.enable": "false",
		"value.converter": "org.apache.kafka.connect.json.JsonConverter", "value.converter.schemas.enable": "false",
	}, settings))
}

func waitUntilRowCount(t *testing.T, target *servers.Database, table, expected string) {
	t.Helper()
	servers.WaitUntil(t, func() error {
		rows, err := target.Query("SELECT count(*) FROM " + table)
		if err == nil && rows[0][0] != expected {
			return fmt.Errorf("%s has %s rows, expected %s", table, rows[0][0], expected)
		}
		return err
	})
}

func TestSinkRules_CapturedTopics(t *testing.T) {
	t.Parallel()
	f := newFixture(t, true,
		createUsers+`CREATE TABLE accounts (id int PRIMARY KEY, sn text); INSERT INTO accounts VALUES (1, 'x');
		CREATE TABLE empty_table (id int PRIMARY KEY, card text)`)
	assertSucceeds(t, f.runCommand(t, "replicate"))
	target := servers.NewTargetPostgresDatabase(t)
	start := func(list string) *servers.Process {
		return startSink(t, f.broker, target, map[string]string{
			"topics.regex": f.broker.Prefix + `\..*`, "field.exclude.list": list,
		})
	}
	assertFails(t, start("social_security"), string(errs.RuleUnmatched))
	assertFails(t, start(f.broker.Prefix+".public.usres:ssn"), "public.users")
	assertNoSecret(t, target)

	// Only one table has ssn, another has a similar name, and the table with card has no row.
	start("ssn,card")
	waitUntilRowCount(t, target, "users", "1")
	waitUntilRowCount(t, target, "accounts WHERE sn = 'x'", "1")
	assertNoSecret(t, target)
}

func TestSinkRules_ExternalRecords(t *testing.T) {
	t.Parallel()
	broker := servers.NewKafkaBroker(t)
	target := servers.NewTargetPostgresDatabase(t)
	orders := broker.Prefix + "orders"
	users := broker.Prefix + "users"
	broker.CreateTopic(t, orders, 1)
	broker.CreateTopic(t, users, 1)
	broker.Produce(t, &kgo.Record{Topic: orders, Value: []byte(`{"total":1}`)})
	start := func(fields string) *servers.Process {
		return startSink(t, broker, target, map[string]string{
			"topics": orders + "," + users, "collection.name.format": "${topic}",
			"transforms": "x", "transforms.x.type": "MaskField$Value", "transforms.x.fields": fields,
		})
	}
	// While users is empty, the entry is inconclusive, and orders is replicated.
	mistyped := start("snn")
	waitUntilRowCount(t, target, orders, "1")
	broker.Produce(t, &kgo.Record{Topic: users, Value: []byte(`{"id":1,"ssn":"` + secret + `"}`)})
	assertFails(t, mistyped, "nearest is ssn")
	start("ssn")
	waitUntilRowCount(t, target, users, "1")
	assertNoSecret(t, target)
}
