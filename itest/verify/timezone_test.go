package verify

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/walclock/walclock/itest/servers"
)

// transitionsTableSQL creates a row for every 15 minutes around UTC offset transitions in three time zones, and a row
// one microsecond before each.
const transitionsTableSQL = `CREATE TABLE @transitions (id serial PRIMARY KEY, at timestamptz, local_time timestamp,
	millis int8, zone text);
	INSERT INTO @transitions (at, local_time, millis, zone) SELECT at, at AT TIME ZONE 'UTC',
		extract(epoch FROM at) * 1000, zone
	FROM (VALUES (timestamptz '2024-03-10Z', 'America/Denver'), ('2024-11-03Z', 'America/Denver'), ('1883-11-18 08:00Z',
		'America/Denver'),
		('2150-03-08Z', 'America/Denver'), ('2024-04-06 12:00Z', 'Australia/Lord_Howe'), ('2011-12-30Z',
			'Pacific/Apia'), ('2024-01-01Z', '-03:30')) days (day, zone),
		generate_series(0, 56) n, generate_series(0, 1) back, LATERAL (SELECT day + n * interval '15 min' - back *
			interval '1 microsecond' AS at) t`

const transitionRowCount = 7 * 57 * 2

func TestVerify_DSTTransitions(t *testing.T) {
	runForEachTarget(t, func(f *fixture) {
		f.execSource(transitionsTableSQL)
		f.replicateOnce()
		f.assertEqual(transitionRowCount)
	}, "--timezone", timeZone)
}

func TestVerify_TimezoneRulesMatchPostgres(t *testing.T) {
	for name, settings := range map[string][]string{
		"earlier":     {"converted.timezone=Asia/Kathmandu", "source.timezone=" + timeZone, "ambiguous.time=earlier"},
		"later":       {"converted.timezone=UTC", "source.timezone=" + timeZone, "ambiguous.time=later"},
		"skipped day": {"converted.timezone=-07:00", "source.timezone=Pacific/Apia", "ambiguous.time=earlier"},
		"epoch": {
			"converted.timezone=" + timeZone, "epoch.unit=milliseconds", "include.list=source:@transitions:millis",
			"converted.suffix=_here",
		},
		"per-row time zone": {"timezone.field=zone", "exclude.list=source:@transitions:local_time"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, "postgres")
			f.execSource(transitionsTableSQL)
			f.addTimezoneConverter(settings...)
			f.replicateOnce()
			f.assertEqual(transitionRowCount)
		})
	}
}

func TestVerify_SinkTimezoneMatchesPostgres(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "mysql")
	f.execSource(transitionsTableSQL)
	f.addSettings("sink:db.timezone="+timeZone, "sink:timestamp.fields.list=millis")
	f.replicateOnce()
	f.assertEqual(transitionRowCount)
}

// Both the pipeline and verify run with a tz database in which Denver has no daylight saving.
func TestVerify_DetectsIncorrectConversion(t *testing.T) {
	zoneDirectory := t.TempDir()
	servers.Must(t, os.Mkdir(filepath.Join(zoneDirectory, "America"), 0o700))
	const header, counts, sevenHoursWest = "TZif\x00", "\x00\x00\x00\x01\x00\x00\x00\x04",
		"\xff\xff\x9d\x90\x00\x00MST\x00"
	servers.Must(t,
		os.WriteFile(filepath.Join(zoneDirectory, timeZone),
			[]byte(header+string(make([]byte, 15+16))+counts+sevenHoursWest),
			0o600))
	runForEachTarget(t, func(f *fixture) {
		f.env = []string{"ZONEINFO=" + zoneDirectory}
		f.addSettings("walclock.zone.rules=worker")
		f.execSource(`CREATE TABLE @events (id int PRIMARY KEY, at timestamptz);
			INSERT INTO @events VALUES (1, '2024-03-10 08:59:59.999999Z'), (2, '2024-03-10 09:00Z'), (3,
				'2024-11-03 07:59:59.999999Z'), (4, '2024-11-03 08:00Z')`)
		f.snapshotAndStart()
		f.assertDifferences("different 2 at", "different 3 at")
		f.runVerify(1, "--repair")
	}, "--timezone", timeZone)
}
