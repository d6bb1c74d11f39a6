package setup

import (
	"fmt"
	"strings"
	"testing"

	"github.com/walclock/walclock/itest/servers"
)

// routedFixture replicates the table events through a router that sends each transaction to a separate table.
type routedFixture struct {
	t              *testing.T
	source, target *servers.Database
	arguments      []string
	routerPrefix   string
}

const createEventsSQL = `CREATE TABLE events (id int PRIMARY KEY, at timestamptz DEFAULT '2024-01-15')
	PARTITION BY RANGE (id); CREATE TABLE low PARTITION OF events FOR VALUES FROM (0) TO (10);`

// newRoutedFixture replicates rows 1 and 2 to two target tables. connectorType, "source" or "sink", is the connector
// that has the router.
func newRoutedFixture(
	t *testing.T, connectorType string, throughKafka bool, schema string, settings ...string,
) *routedFixture {
	t.Parallel()
	f := &routedFixture{t: t, source: servers.NewPostgresDatabase(t), target: servers.NewTargetPostgresDatabase(t)}
	f.routerPrefix = "--set=" + connectorType + ":transforms.day."
	f.arguments = []string{
		f.source.URL, f.target.URL, "--set=sink:table.name.format=${topic}", f.routerPrefix + "type=TimestampRouter",
		f.routerPrefix + "timestamp.format=yyyyMMddHHmmssSSS", f.routerPrefix + "topic.format=events_${timestamp}",
	}
	if len(settings) == 0 {
		settings = []string{"transforms=day"}
	}
	for _, setting := range settings {
		f.arguments = append(f.arguments, "--set="+connectorType+":"+setting)
	}
	if throughKafka {
		kafka := servers.NewKafkaBroker(t)
		f.arguments = append(f.arguments, "--kafka", kafka.Addr, "--name", kafka.Prefix)
	}
	f.source.Exec(t, schema+"INSERT INTO events VALUES (1)")
	f.replicateOnce(0)
	f.source.Exec(t, "INSERT INTO events VALUES (2)")
	f.replicateOnce(0)
	return f
}

func (f *routedFixture) replicateOnce(expectedStatus int, flags ...string) *servers.Process {
	f.t.Helper()
	return runWalclock(f.t, expectedStatus, "replicate", appendArgs(f.arguments, append(flags, "--once")...)...)
}

// assertIDs compares the ids in each target table, oldest table first.
func (f *routedFixture) assertIDs(expected string) {
	f.t.Helper()
	var tables []string
	for _, row := range f.target.QueryRows(f.t,
		"SELECT tablename FROM pg_tables WHERE tablename ~ '^events_' ORDER BY 1") {
		ids := f.target.QueryValue(f.t,
			fmt.Sprintf("SELECT coalesce(string_agg(id::text, ',' ORDER BY id), '') FROM %s", row[0]))
		tables = append(tables, "["+ids+"]")
	}
	assertEqual(f.t, strings.Join(tables, " "), expected)
}

// assertFailsThenResumes expects a fatal error that changes no table, and then follows its remedy.
func (f *routedFixture) assertFailsThenResumes(policy, expectedIDs string, flags ...string) {
	f.t.Helper()
	assertOutputContains(f.t, f.replicateOnce(1, flags...), "[ROUTER_AUTOMATIC_SNAPSHOT]", "public.events",
		"set transforms.day.automatic.snapshot", policy)
	f.assertIDs("[1] [2]")
	f.replicateOnce(0, append(flags, f.routerPrefix+"automatic.snapshot="+policy)...)
	f.assertIDs(expectedIDs)
}

func TestCommitTimeRouting_ColumnAddedWithDefault(t *testing.T) {
	for _, testCase := range []struct {
		connectorType       string
		throughKafka        bool
		policy, expectedIDs string
	}{
		{"source", false, "skip", "[1] [2]"},
		{"sink", false, "move", "[] [] [1,2]"},
		{"sink", true, "append", "[1] [2] [1,2]"},
	} {
		t.Run(testCase.policy, func(t *testing.T) {
			f := newRoutedFixture(t, testCase.connectorType, testCase.throughKafka, createEventsSQL)
			f.source.Exec(t, "ALTER TABLE events ADD n int DEFAULT 7")
			f.assertFailsThenResumes(testCase.policy, testCase.expectedIDs)
			f.source.Exec(t, "INSERT INTO events VALUES (3)")
			f.replicateOnce(0)
			f.assertIDs(testCase.expectedIDs + " [3]")
		})
	}
}

func TestCommitTimeRouting_LostSlotOfKeylessTable(t *testing.T) {
	f := newRoutedFixture(t, "source", false, "CREATE TABLE events (id int); ALTER TABLE events REPLICA IDENTITY FULL;")
	f.source.Exec(t, `SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots
		WHERE database = current_database(); INSERT INTO events VALUES (3)`)
	f.assertFailsThenResumes("append", "[1] [2] [1,2,3]", "--set=snapshot.mode=when_needed")
}

func TestCommitTimeRouting_AttachedPartitionAndTimeFromMetadata(t *testing.T) {
	f := newRoutedFixture(t, "sink", true, createEventsSQL+"ALTER TABLE low REPLICA IDENTITY FULL;",
		"transforms=unwrap,key,day",
		"transforms.unwrap.type=ExtractNewRecordState", "transforms.unwrap.add.fields=source.ts_ms",
		"transforms.key.type=ValueToKey", "transforms.key.fields=id,__source_ts_ms",
		"transforms.day.timestamp.field=__source_ts_ms", "transforms.day.epoch.unit=milliseconds")
	f.source.Exec(t, `CREATE TABLE high (LIKE events INCLUDING ALL); INSERT INTO high VALUES (10);
		ALTER TABLE high REPLICA IDENTITY FULL; ALTER TABLE events ATTACH PARTITION high DEFAULT`)
	f.assertFailsThenResumes("append", "[1] [2] [10]")
}

func TestCommitTimeRouting_TableListedAgain(t *testing.T) {
	f := newRoutedFixture(t, "source", false, "CREATE TABLE events (id int PRIMARY KEY);")
	f.replicateOnce(0, "--set=table.exclude.list=public.events")
	f.assertFailsThenResumes("append", "[1] [2] [1,2]")
}

func TestCommitTimeRouting_RequestedSnapshotMovesRows(t *testing.T) {
	f := newRoutedFixture(t, "source", false, createEventsSQL)
	f.source.Exec(t, "ALTER TABLE events ADD n int DEFAULT 7")
	f.replicateOnce(1)
	runWalclock(t, 0, "snapshot", f.arguments...)
	f.replicateOnce(0)
	f.assertIDs("[] [] [1,2]")
}

func TestColumnRouting_AutomaticSnapshotPasses(t *testing.T) {
	f := newRoutedFixture(t, "source", false, createEventsSQL+"ALTER TABLE low REPLICA IDENTITY FULL;",
		"transforms=day", "transforms.day.timestamp.field=at")
	f.source.Exec(t, "ALTER TABLE events ADD n int DEFAULT 7")
	f.replicateOnce(0)
	f.assertIDs("[1,2]")
}
