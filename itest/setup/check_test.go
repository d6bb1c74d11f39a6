package setup

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/walclock/walclock/internal/check"
	"github.com/walclock/walclock/itest/servers"
)

var remedyStatementPattern = regexp.MustCompile(`(?:ALTER|GRANT) [^;]*;`)

// applyRemedies executes the ALTER and GRANT statements of each finding's remedy on the finding's server.
func applyRemedies(t *testing.T, findings []check.Finding, source, target *servers.Database) {
	t.Helper()
	for _, finding := range findings {
		for _, sql := range remedyStatementPattern.FindAllString(finding.Remedy, -1) {
			map[check.Server]*servers.Database{"source": source, "target": target}[finding.Server].Exec(t, sql)
		}
	}
}

func TestCheck_ListsAllErrorsWithWorkingRemedies(t *testing.T) {
	server, source := servers.StartPrivatePostgres(t, servers.Options{
		Settings: map[string]string{"wal_level": "replica", "max_replication_slots": "0"},
	})
	assertOutputContains(t, runWalclock(t, 1, "check", source.URL, servers.NewTargetPostgresDatabase(t).URL),
		"-c wal_level=logical in place of the value on its command line")
	for _, name := range []string{"wal_level", "max_replication_slots"} {
		source.Exec(t, "ALTER SYSTEM SET "+name+" = "+server.Settings[name])
		delete(server.Settings, name)
	}
	servers.Must(t, server.Restart())
	source.Pool.Reset()
	target, err := server.NewDatabase()
	servers.Must(t, err)
	source.Exec(t,
		sourceTablesSQL+`CREATE ROLE app LOGIN PASSWORD '`+servers.Password+`'; ALTER TABLE orders OWNER TO app;
		CREATE TABLE notes (note text); INSERT INTO notes VALUES ('hello'); ALTER TABLE notes OWNER TO app`)
	target.Exec(t, "REVOKE CREATE ON SCHEMA public FROM PUBLIC")
	arguments := []string{getURLForUser(source, "app"), getURLForUser(target, "app"), denverFlag}
	before := listObjects(t, source)

	expected := []string{
		"[SOURCE_WAL_LEVEL] the source's wal_level is replica", "lacks the REPLICATION attribute",
		"[SLOT_LIMIT_REACHED]",
		"may not create publication",
		"[REPLICA_IDENTITY_MISSING] table public.notes",
		"[SOURCE_PRIVILEGE_MISSING] table public.tags: only its owner",
		"[SOURCE_PRIVILEGE_MISSING] table public.tags: the user may not read it",
		"may not create tables in the target's schema public",
	}
	findings := getCheckErrors(t, arguments...)
	assertFindings(t, findings, expected...)
	assertOutputContains(t, runWalclock(t, 1, "check", arguments...), "walclock: 8 errors",
		`Remedy: ALTER ROLE "app" REPLICATION;`)
	assertOutputContains(t, runWalclock(t, 1, "replicate", arguments...), expected...)
	assertEqual(t, listObjects(t, source)+listObjects(t, target), before+"[]")

	for role, remedies := range map[string][]string{
		"rds_superuser": {
			"rds.logical_replication = 1 in the parameter group", `GRANT rds_replication TO "app";`,
			"max_replication_slots = 10 in the parameter group",
		},
		"cloudsqlsuperuser": {
			"flag cloudsql.logical_decoding = on", `cloudsqlsuperuser, ALTER ROLE "app" REPLICATION;`,
		},
		"azure_pg_admin": {"server parameter wal_level = logical", `azure_pg_admin, ALTER ROLE "app" REPLICATION;`},
	} {
		source.Exec(t, "CREATE ROLE "+role)
		process := runWalclock(t, 1, "check", arguments...)
		assertOutputContains(t, process, remedies...)
		if strings.Contains(process.Output(), "ALTER SYSTEM") {
			t.Errorf("the remedy contains ALTER SYSTEM, but role %s indicates a managed service", role)
		}
		source.Exec(t, "DROP ROLE "+role)
	}

	applyRemedies(t, findings, source, target)
	servers.Must(t, server.Restart())
	assertOutputContains(t, runWalclock(t, 0, "check", arguments...), "Ready")
	runWalclock(t, 0, "replicate", appendArgs(arguments, "--once")...)
	target.Pool.Reset()
	assertEqual(t, target.QueryRows(t, "SELECT placed::text, note, tag FROM orders, notes, tags WHERE orders.id = 1"),
		"[[2024-01-14 20:00:00 hello new]]")
}

func TestCheck_HasNoSideEffects(t *testing.T) {
	t.Parallel()
	source := servers.NewPostgresDatabase(t)
	postgres := servers.NewTargetPostgresDatabase(t)
	mysql := servers.NewMySQLDatabase(t)
	questdb := servers.NewQuestDBDatabase(t)
	kafka := servers.NewKafkaBroker(t)
	table := questdb.Prefix + "_t"
	source.Exec(t, "CREATE TABLE "+table+" (id int PRIMARY KEY, added text)")
	postgres.Exec(t, "CREATE TABLE "+table+" (id int PRIMARY KEY)")
	before := listObjects(t, source) + listObjects(t, postgres)
	arguments := []string{
		source.URL, postgres.URL, mysql.URL, questdb.URL, "--name", kafka.Prefix, "--set",
		"replica.identity.autoset.values=.*:FULL",
	}
	for _, command := range []string{"check", "preview"} {
		runWalclock(t, 0, command, arguments...)
		runWalclock(t, 0, command, appendArgs(arguments, "--kafka", kafka.Addr)...)
	}
	assertEqual(t, listObjects(t, source)+listObjects(t, postgres), before)
	assertEqual(t, mysql.QueryRows(t, "SHOW TABLES"), "[]")
	assertEqual(t, questdb.QueryRows(t, "SELECT table_name FROM tables() WHERE table_name LIKE '%"+questdb.Prefix+"%'"),
		"[]")
	assertEqual(t, kafka.Topics(t, kafka.Prefix), "[]")
}

func TestCheck_ListsAllTargetErrors(t *testing.T) {
	t.Parallel()
	source := newSource(t)
	postgres := servers.NewTargetPostgresDatabase(t)
	mysql := servers.NewMySQLDatabase(t)
	source.Exec(t, "CREATE SCHEMA old; CREATE TABLE old.tags (id int PRIMARY KEY)")
	user := postgres.Name + "_user"
	postgres.Exec(t,
		"CREATE ROLE "+user+" LOGIN PASSWORD '"+servers.Password+"'; GRANT CREATE ON SCHEMA public TO "+user+
			"; CREATE TABLE orders (id int PRIMARY KEY, item text, placed timestamptz); "+
			"GRANT SELECT, INSERT ON orders TO "+
			user)
	mysql.Exec(t,
		"CREATE USER "+user+" IDENTIFIED BY '"+servers.Password+"'; GRANT SELECT, INSERT, UPDATE ON "+mysql.Name+
			".* TO "+user)
	t.Cleanup(func() { mysql.Exec(t, "DROP USER "+user) })

	findings := getCheckErrors(t, source.URL, getURLForUser(postgres, user))
	assertFindings(t, findings, "lacks UPDATE, DELETE on public.orders", "may not create the schema old")
	applyRemedies(t, findings, source, postgres)
	runWalclock(t, 0, "replicate", source.URL, getURLForUser(postgres, user), "--once")

	findings = getCheckErrors(t, source.URL, getURLForUser(mysql, user))
	assertFindings(t, findings, "lacks CREATE, DELETE", "public.tags would be written to tags")
	applyRemedies(t, findings, source, mysql)
	runWalclock(t, 0, "replicate", source.URL, getURLForUser(mysql, user), "--once", "--table=orders")
}

func TestCheck_CombinesBrokerRegistryAndSourceErrors(t *testing.T) {
	t.Parallel()
	source := newSource(t)
	kafka := servers.NewKafkaBroker(t)
	source.Exec(t, "CREATE TABLE notes (note text)")
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "{}", http.StatusUnauthorized)
	}))
	defer registry.Close()
	connector := servers.WriteTempProperties(t, source.SourceConfig(kafka.Prefix), map[string]string{
		"value.converter":                           "io.confluent.connect.avro.AvroConverter",
		"value.converter.schema.registry.url":       registry.URL,
		"topic.creation.default.replication.factor": "3", "topic.creation.default.partitions": "1",
	})
	assertFindings(t, getCheckErrors(t, writeWorkerConfig(t, kafka), connector),
		"broker: the cluster has fewer brokers", "registry: [REGISTRY_AUTH_FAILED]",
		"source: [REPLICA_IDENTITY_MISSING] table public.notes")
	assertOutputContains(t, runWalclock(t, 1, "run", writeWorkerConfig(t, kafka), connector), "fewer brokers",
		"REGISTRY_AUTH_FAILED", "public.notes")
	assertEqual(t, kafka.Topics(t, kafka.Prefix), "[]")
}

func writeWorkerConfig(t *testing.T, kafka *servers.Broker) string {
	return servers.WriteTempProperties(t, map[string]string{"bootstrap.servers": kafka.Addr, "listeners": ""})
}

func TestRun_RejectsReplicationLoop(t *testing.T) {
	t.Parallel()
	source := newSource(t)
	kafka := servers.NewKafkaBroker(t)
	otherAddress := strings.Replace(source.JDBC, source.Addr, servers.NewProxy(t, source.Addr).Addr, 1)
	writeConfigs := func(sourceOverrides, sinkOverrides map[string]string) []string {
		return []string{
			writeWorkerConfig(t, kafka),
			servers.WriteTempProperties(t, source.SourceConfig(kafka.Prefix), sourceOverrides),
			servers.WriteTempProperties(t, map[string]string{
				"name": kafka.Prefix + "_sink", "connector.class": "JdbcSinkConnector", "schema.evolution": "basic",
				"connection.url":      otherAddress,
				"connection.username": source.User,
				"connection.password": source.Password,
			}, sinkOverrides),
		}
	}
	const loopErrorCode = "[REPLICATION_LOOP]"
	assertOutputContains(t,
		runWalclock(t, 1, "run", writeConfigs(nil, map[string]string{"walclock.source": kafka.Prefix})...),
		loopErrorCode)
	assertEqual(t, listObjects(t, source), initialObjects)

	allTopics := map[string]string{"topics.regex": kafka.Prefix + ".*"}
	assertFindings(t, getCheckErrors(t, writeConfigs(nil, allTopics)...), loopErrorCode)
	runWalclock(t, 0, "check", writeConfigs(map[string]string{"table.include.list": "public.orders"}, allTopics)...)
	pipeline := servers.RunWalclock(t, appendArgs([]string{"run"}, writeConfigs(nil, allTopics)...)...)
	servers.WaitUntil(t, func() error { return checkOutputContains(pipeline, loopErrorCode) })
}

func TestCheck_PrintsCreatePublicationForOwner(t *testing.T) {
	t.Parallel()
	source := newSource(t)
	user := source.Name + "_reader"
	source.Exec(t,
		"CREATE ROLE "+user+" LOGIN REPLICATION PASSWORD '"+servers.Password+"'; GRANT SELECT ON orders, tags TO "+user)
	arguments := []string{getURLForUser(source, user), servers.NewTargetPostgresDatabase(t).URL}
	source.Exec(t,
		regexp.MustCompile(`CREATE PUBLICATION [^;]+;`).FindString(runWalclock(t, 1, "check", arguments...).Output()))
	assertOutputContains(t, runWalclock(t, 0, "check", arguments...), "Ready")
}
