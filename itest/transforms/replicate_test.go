package transforms

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/itest/servers"
)

// runReplicate runs walclock until its targets have caught up, on a host whose zone must not matter.
func runReplicate(t *testing.T, steps []step, args ...string) *servers.Process {
	settings := map[string]string{}
	for i, s := range steps {
		addStep(settings, "step"+strconv.Itoa(i), s)
	}
	args = append([]string{"replicate", "--once"}, args...)
	for key, value := range settings {
		args = append(args, "--set", key+"="+value)
	}
	return servers.RunWalclockWithEnv(t, []string{"TZ=Pacific/Chatham"}, args...)
}

func assertSucceeds(t *testing.T, p *servers.Process) {
	t.Helper()
	if status := p.Wait(); status != 0 {
		t.Fatalf("exit status %d", status)
	}
}

func assertRows(t *testing.T, actual, expected [][]string) {
	t.Helper()
	if diff := cmp.Diff(expected, actual); diff != "" || len(expected) == 0 {
		t.Errorf("-expected +actual:\n%s", diff)
	}
}

func TestTimezoneConverter_KeysDomainsArraysAndEpochs(t *testing.T) {
	broker := servers.NewKafkaBroker(t)
	source := servers.NewPostgresDatabase(t)
	target := servers.NewTargetPostgresDatabase(t)
	source.Exec(t, `CREATE DOMAIN moment AS timestamptz;
		CREATE TABLE readings (at timestamptz PRIMARY KEY, one moment, many moment[], plain timestamp[], epoch bigint);
		CREATE PROCEDURE add(at timestamptz) LANGUAGE sql AS $$ INSERT INTO readings VALUES
			(at, at, ARRAY[at, NULL, 'infinity']::moment[], ARRAY[[at AT TIME ZONE 'UTC'], ['-infinity'::timestamp]],
				extract(epoch FROM at) * 1000) $$`)
	for _, change := range []string{
		// The first two have the same local time in Denver.
		"CALL add('2024-11-03 07:30Z'); CALL add('2024-11-03 08:30Z'); CALL add('0044-03-15 12:00Z BC')",
		"CALL add('1969-12-31 23:59:59.999Z'); CALL add('12024-07-01 00:00Z'); DELETE FROM readings WHERE at = " +
			"'2024-11-03 07:30Z'",
	} {
		source.Exec(t, change)
		assertSucceeds(t, runReplicate(t, []step{{"TimezoneConverter", "converted.timezone=Asia/Tokyo"}, {
			"TimezoneConverter", "converted.timezone=America/Denver", "epoch.unit=milliseconds",
			"include.list=source:public.readings:at,readings:one,readings:many,readings:plain,readings:epoch",
		}}, source.URL, target.URL, "--kafka", broker.Addr, "--name", broker.Prefix))
		assertRows(t,
			target.QueryRows(t, "SELECT extract(epoch FROM at)::text, at_local::text, one::text, many::text, "+
				"plain::text, epoch::text FROM readings ORDER BY at"),
			source.QueryRows(t,
				`SELECT extract(epoch FROM at)::text, clock::text, clock::text, ARRAY[clock, NULL, 'infinity']::text,
				ARRAY[[clock], ['-infinity'::timestamp]]::text, clock::text
				FROM readings, timezone('America/Denver', at) clock ORDER BY at`))
	}
}

func TestTimezoneConverter_InvalidRuleCreatesNothing(t *testing.T) {
	source := servers.NewPostgresDatabase(t)
	target := servers.NewTargetPostgresDatabase(t)
	source.Exec(t, "CREATE TABLE orders (id int PRIMARY KEY, day date)")
	p := runReplicate(t, []step{{"TimezoneConverter", "converted.timezone=UTC", "include.list=source:orders:day"}},
		source.URL, target.URL)
	if status := p.Wait(); status == 0 || !strings.Contains(p.Output(), string(errs.TransformFieldType)) {
		t.Errorf("exit status %d", status)
	}
	assertRows(t,
		source.QueryRows(t, "SELECT count(*) FROM pg_publication UNION ALL SELECT count(*) FROM pg_replication_slots "+
			"WHERE database = current_database()"),
		[][]string{{"0"}, {"0"}})
}

// Rows that change their zone or day move between topics, and the target must still hold each once.
func TestTimestampRouter_MovedRowsReachTargetOnce(t *testing.T) {
	broker := servers.NewKafkaBroker(t)
	source := servers.NewPostgresDatabase(t)
	target := servers.NewTargetPostgresDatabase(t)
	source.Exec(t, `CREATE TABLE orders (id int PRIMARY KEY, zone text, at timestamptz);
		INSERT INTO orders SELECT n, (ARRAY['Etc/GMT+5', 'Etc/GMT-5'])[1 + n % 2], '2024-03-10 02:00Z'
			FROM generate_series(1, 8) n`)
	start := func() *servers.Process {
		return runReplicate(t, []step{
			{"TimezoneConverter", "timezone.field=zone"},
			{
				"TimestampRouter", "timezone.field=zone", "timestamp.field=at",
				"topic.format=${topic}.${timezone}.${timestamp}",
			},
		}, source.URL, target.URL, "--kafka", broker.Addr, "--name", broker.Prefix)
	}
	rejected := start()
	if status := rejected.Wait(); status == 0 || !strings.Contains(rejected.Output(), "REPLICA IDENTITY FULL") {
		t.Fatalf("without old values the exit status is %d", status)
	}
	if publicationCount := source.QueryValue(t, "SELECT count(*) FROM pg_publication"); publicationCount != "0" {
		t.Error("the rejected config left a publication")
	}
	for _, change := range []string{
		"ALTER TABLE orders REPLICA IDENTITY FULL",
		`UPDATE orders SET zone = 'Asia/Tokyo' WHERE id <= 3; UPDATE orders SET at = at - interval '1 day'
			WHERE id IN (3, 4);
		UPDATE orders SET zone = 'Etc/GMT-5' WHERE id = 1; UPDATE orders SET id = 9, zone = 'Asia/Tokyo' WHERE id = 5;
			DELETE FROM orders WHERE id IN (2, 6)`,
	} {
		source.Exec(t, change)
		assertSucceeds(t, start())
		assertRows(t, target.QueryRows(t, "SELECT id, zone, at::text FROM orders ORDER BY id"),
			source.QueryRows(t, "SELECT id, zone, (at AT TIME ZONE zone)::text FROM orders ORDER BY id"))
	}
	// liveKeys holds, for each topic, the keys whose last record is not a tombstone.
	liveKeys := map[string][]string{}
	for _, r := range broker.Read(t, broker.Topics(t, broker.Prefix+".public.orders")...) {
		route := strings.TrimPrefix(r.Topic, broker.Prefix+".public.orders.")
		liveKeys[route] = slices.DeleteFunc(liveKeys[route], func(key string) bool { return key == string(r.Key) })
		if r.Value != nil {
			liveKeys[route] = append(liveKeys[route], string(r.Key))
		}
		slices.Sort(liveKeys[route])
	}
	const expected = `map[Asia_Tokyo.20240309:[{"id":3}] Asia_Tokyo.20240310:[{"id":9}] ` +
		`Etc_GMT-5.20240310:[{"id":1} {"id":7}] ` +
		`Etc_GMTplus5.20240308:[{"id":4}] Etc_GMTplus5.20240309:[{"id":8}]]`
	if actual := fmt.Sprint(liveKeys); actual != expected {
		t.Errorf("the topics hold %s", actual)
	}
}

func TestByLogicalTableRouter_MergesShards(t *testing.T) {
	broker := servers.NewKafkaBroker(t)
	source := servers.NewPostgresDatabase(t)
	target := servers.NewTargetPostgresDatabase(t)
	source.Exec(t, "CREATE TABLE north (id int PRIMARY KEY, secret text, at timestamp); "+
		"CREATE TABLE south (LIKE north INCLUDING ALL)")
	mergeShards := step{
		"ByLogicalTableRouter", "topic.regex=(.*)\\.public\\..*", "topic.replacement=$1.all",
		"key.field.name=shard", "key.field.regex=.*\\.(.*)", "key.field.replacement=$1",
	}
	sink := map[string]string{"collection.name.format": "orders"}
	addStep(sink, "unwrap", step{"ExtractNewRecordState"})
	addStep(sink, "mask", step{"MaskField$Value", "fields=secret", "replacement=***"})
	addStep(sink, "zone", step{"TimezoneConverter", "converted.timezone=Asia/Tokyo"})
	args := []string{source.URL, target.URL, "--kafka", broker.Addr, "--name", broker.Prefix}
	for key, value := range sink {
		args = append(args, "--set", "sink:"+key+"="+value)
	}
	for _, change := range []string{
		"INSERT INTO north VALUES (1, 'a', '2024-01-01'), (2, 'b', NULL); INSERT INTO south VALUES (1, 'c', " +
			"'2024-01-02'), (2, 'd', NULL)",
		"DELETE FROM north WHERE id = 2; UPDATE south SET id = 3 WHERE id = 2",
	} {
		source.Exec(t, change)
		assertSucceeds(t, runReplicate(t, []step{mergeShards}, args...))
		assertRows(t, target.QueryRows(t, "SELECT shard, id, secret, at::text FROM orders ORDER BY 1, 2"),
			source.QueryRows(t, `
			SELECT shard, id, '***', (at + interval '9 h')::text
			FROM (SELECT 'north' shard, * FROM north UNION ALL SELECT 'south', * FROM south) rows ORDER BY 1, 2`))
	}
}
