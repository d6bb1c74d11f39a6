package transforms

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/itest/servers"
)

// writeStaleZoneData returns the environment of a worker whose Europe/Amsterdam is right only in the first
// half of 2020: +00:00 before, +01:00 from January and +02:00 from April on.
func writeStaleZoneData(t *testing.T) []string {
	directory := t.TempDir()
	servers.Must(t, os.Mkdir(filepath.Join(directory, "Europe"), 0o700))
	const (
		counts      = "\x00\x00\x00\x02" + "\x00\x00\x00\x03" + "\x00\x00\x00\x04" // transitions, types, name bytes
		transitions = "\x5e\x0b\xe1\x00" + "\x5e\x83\xd9\x80" + "\x01\x02"
		types       = "\x00\x00\x00\x00\x00\x00" + "\x00\x00\x0e\x10\x00\x00" + "\x00\x00\x1c\x20\x00\x00" + "XXX\x00"
	)
	file := "TZif" + string(make([]byte, 16+12)) + counts + transitions + types
	servers.Must(t, os.WriteFile(filepath.Join(directory, "Europe", "Amsterdam"), []byte(file), 0o600))
	return []string{"ZONEINFO=" + directory}
}

func TestZoneRules_ComeFromSourceServer(t *testing.T) {
	t.Parallel()
	source := servers.NewPostgresDatabase(t)
	target := servers.NewTargetPostgresDatabase(t)
	source.Exec(t, `CREATE TABLE fixed (id serial PRIMARY KEY, at timestamptz, clock timestamp);
		CREATE TABLE own (id serial PRIMARY KEY, at timestamptz, zone text);
		CREATE PROCEDURE add_rows() LANGUAGE sql AS $$
			INSERT INTO fixed (at, clock) SELECT at, at AT TIME ZONE 'UTC'
			FROM unnest('{1800-01-01Z, 1935-01-01Z, 1940-01-01Z, 2024-01-01Z,
					2106-01-01Z, 2400-01-01Z, 9999-01-01Z}'::timestamptz[]) y,
				generate_series(0, 364, 3) d, LATERAL (SELECT y + d * interval '24 h' + interval '1 h' AS at) t
			UNION ALL VALUES (timestamptz '2024-03-31 00:59:59.999999Z', timestamp '2024-03-31 02:30'),
				('2024-03-31 01:00Z', '2024-10-27 02:30');
			INSERT INTO own (at, zone) SELECT at, zone
				FROM unnest('{Europe/Amsterdam, Europe/Oslo, Australia/Lord_Howe}'::text[]) zone,
				unnest('{1935-07-01Z, 1960-07-01Z, 2024-07-01Z, 3000-01-01Z}'::timestamptz[]) at $$`)
	arguments := []string{source.URL, target.URL, "--timezone", "Europe/Amsterdam"}
	for _, setting := range []string{
		"transforms.timezone.include.list=source:fixed:at", "transforms=back", "transforms=own",
		"transforms.back.type=TimezoneConverter", "transforms.back.include.list=source:fixed:clock",
		"transforms.back.source.timezone=Europe/Amsterdam", "transforms.back.ambiguous.time=later",
		"transforms.back.converted.timezone=UTC",
		"transforms.own.type=TimezoneConverter", "transforms.own.include.list=source:own",
		"transforms.own.timezone.field=zone",
	} {
		arguments = append(arguments, "--set", setting)
	}
	stale := writeStaleZoneData(t)
	for _, env := range [][]string{nil, stale} { // two workers
		source.Exec(t, "CALL add_rows()")
		assertSucceeds(t,
			servers.RunWalclockWithEnv(t, env, slices.Concat([]string{"replicate", "--once"}, arguments)...))
	}
	assertRows(t, target.QueryRows(t, "SELECT at::text, clock::text FROM fixed ORDER BY id"),
		source.QueryRows(t, `SELECT (at AT TIME ZONE 'Europe/Amsterdam')::text,
			(clock AT TIME ZONE 'Europe/Amsterdam' AT TIME ZONE 'UTC')::text FROM fixed ORDER BY id`))
	assertRows(t, target.QueryRows(t, "SELECT at::text FROM own ORDER BY id"),
		source.QueryRows(t, "SELECT (at AT TIME ZONE zone)::text FROM own ORDER BY id"))

	assertLocalTimes := servers.RunWalclockWithEnv(t, stale, slices.Concat([]string{"check"}, arguments)...)
	assertSucceeds(t, assertLocalTimes)
	if !strings.Contains(assertLocalTimes.Stdout()+assertLocalTimes.Output(),
		"zone Europe/Amsterdam: this worker's rules differ") {
		t.Error("check does not report the difference")
	}

	address, err := servers.ReserveAddr()
	servers.Must(t, err)
	servers.RunWalclockWithEnv(t, stale,
		slices.Concat([]string{"replicate", "--set", "listeners=http://" + address}, arguments)...)
	servers.WaitUntil(t, func() error {
		status := servers.RunWalclock(t, "status", "--url", "http://"+address)
		status.Wait()
		if !strings.Contains(status.Stdout(), "Europe/Amsterdam  source") {
			return fmt.Errorf("status does not show the zone data: %s", status.Stdout())
		}
		return nil
	})
}

func TestZoneRules_SinkWithoutSourceRejectsUnverifiedYears(t *testing.T) {
	t.Parallel()
	broker := servers.NewKafkaBroker(t)
	target := servers.NewTargetPostgresDatabase(t)
	topic := broker.Prefix + "_events"
	broker.CreateTopic(t, topic, 1)
	worker := servers.WriteTempProperties(t, map[string]string{"bootstrap.servers": broker.Addr, "listeners": ""})
	sink := map[string]string{
		"name": broker.Prefix, "connector.class": "io.debezium.connector.jdbc.JdbcSinkConnector", "topics": topic,
		"connection.url": target.JDBC, "connection.username": target.User, "connection.password": target.Password,
		"collection.name.format": "events", "schema.evolution": "basic", "value.converter.schemas.enable": "false",
		"transforms": "local", "transforms.local.type": "TimezoneConverter",
		"transforms.local.converted.timezone": "Europe/Amsterdam",
		"transforms.local.include.list":       "topic:" + topic + ":at",
	}
	accepting := map[string]string{"walclock.zone.rules": "worker"}
	stale := writeStaleZoneData(t)
	rowCount := 0
	for _, step := range []struct {
		env               []string
		at, expectedError string
	}{
		{nil, "1960-01-01T00:00:00Z", ""},
		{nil, "1935-07-01T00:00:00Z", "ZONE_RULES_UNVERIFIED"},
		{nil, "2024-01-01T00:00:00Z", ""},
		{stale, "2024-07-01T00:00:00Z", string(errs.TimezoneRulesChanged)},
	} {
		broker.Produce(t, &kgo.Record{Topic: topic, Value: []byte(`{"at":"` + step.at + `"}`)})
		rowCount++
		process := servers.RunWalclockWithEnv(t, step.env, "run", worker, servers.WriteTempProperties(t, sink))
		if step.expectedError != "" {
			exitStatus := process.Wait()
			if exitStatus == 0 || !strings.Contains(process.Output(), step.expectedError) {
				t.Fatalf("%s: exit status %d, expected the error %q", step.at, exitStatus, step.expectedError)
			}
			process = servers.RunWalclockWithEnv(t, step.env, "run", worker,
				servers.WriteTempProperties(t, sink, accepting))
		}
		servers.WaitUntil(t, func() error {
			rows, err := target.Query("SELECT FROM events")
			if err == nil && len(rows) != rowCount {
				err = fmt.Errorf("the target has %d rows, expected %d", len(rows), rowCount)
			}
			return err
		})
		servers.WaitUntil(t, func() error {
			entries, err := target.Query("SELECT FROM walclock_bookmarks b WHERE b::text LIKE '%zone_years%'")
			if err == nil && (len(entries) == 1) != (step.expectedError == "") {
				err = errors.New("the checkpoint does not have the zone's rules yet")
			}
			return err
		})
		process.Stop()
	}
}

// The server's zone files cannot be replaced, so the first run converts with a worker's outdated ones instead.
func TestZoneRules_ChangeInConvertedYears(t *testing.T) {
	t.Parallel()
	for name, usesKafka := range map[string]bool{"direct": false, "through Kafka": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, usesKafka, `CREATE TABLE orders (id int PRIMARY KEY, at timestamptz);
				CREATE TABLE no_times (id int PRIMARY KEY); INSERT INTO no_times VALUES (1);
				INSERT INTO orders VALUES (1, '2024-01-01 12:00Z')`)
			settings := formatTransform("", "TimezoneConverter", "converted.timezone=Europe/Amsterdam")
			settings = append(settings, formatTransform("sink:", "Cast$Value", "spec=id:int64")...)
			f.env = writeStaleZoneData(t)
			assertSucceeds(t, f.runCommand(t, "replicate", append(settings, "walclock.zone.rules=worker")...))
			f.env = nil

			failed := f.runCommand(t, "replicate", settings...)
			assertFails(t, failed, string(errs.TimezoneRulesChanged))
			assertFails(t, failed, "values of public.orders, so those values may be wrong: Europe/Amsterdam in 2024")
			remedy := regexp.MustCompile(`walclock\.zone\.rules\.accept=\S+`).FindString(failed.Output())
			accepting := append(slices.Clip(settings), remedy)
			f.source.Exec(t, "INSERT INTO orders VALUES (2, '2024-01-01 12:00Z')")
			assertSucceeds(t, f.runCommand(t, "replicate", accepting...))
			const query = "SELECT at::text FROM orders ORDER BY id"
			assertRows(t, f.target.QueryRows(t, query), [][]string{{"2024-01-01 14:00:00"}, {"2024-01-01 13:00:00"}})

			assertSucceeds(t, f.runCommand(t, "snapshot", settings...))
			assertSucceeds(t, f.runCommand(t, "replicate", settings...))
			assertRows(t, f.target.QueryRows(t, query),
				f.source.QueryRows(t, "SELECT (at AT TIME ZONE 'Europe/Amsterdam')::text FROM orders ORDER BY id"))
		})
	}
}
