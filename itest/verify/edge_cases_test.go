package verify

import (
	"strings"
	"testing"

	"github.com/walclock/walclock/itest/servers"
)

func TestVerify_SpecialCharactersAndCompositeKeys(t *testing.T) {
	for _, targetKind := range []string{"postgres", "mysql"} {
		t.Run(targetKind, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, targetKind, "--timezone", timeZone)
			f.execSource(`CREATE TABLE "Odd ""One""" ("select" text, "Line No" int,
				"a'b" text, tags text[], PRIMARY KEY ("Line No", "select"));
				INSERT INTO "Odd ""One""" VALUES ('it''s', 1, NULL, '{}'), ('a\b', 2, '', '{NULL}'), ('é, %', 3, 'x',
					'{"NULL"}'), ('', 4, 'x', NULL), ('a ', 5, 'x', '{a}');
				CREATE TABLE parts (at timestamptz, id uuid, n numeric, raw bytea, note text, PRIMARY KEY (at, id, n,
					raw)) PARTITION BY RANGE (at);
				CREATE TABLE parts1 PARTITION OF parts FOR VALUES FROM (MINVALUE) TO ('2024-06-01');
					CREATE TABLE parts2 PARTITION OF parts DEFAULT;
				INSERT INTO parts SELECT at::timestamptz, md5('')::uuid, 1.50, '\x00ff', note
				FROM (VALUES ('2024-01-01 00:00:00.5Z', 'a'), ('2024-11-03 07:30Z', 'b'), ('2024-11-03 08:30Z',
					'c')) v (at, note)`)
			execTarget := func(statement string) {
				if targetKind == "mysql" {
					statement = strings.ReplaceAll(strings.ReplaceAll(statement, `"`, "`"), "``", `"`)
				}
				f.execTarget(statement)
			}
			f.snapshotAndStart()
			f.assertEqual(8)
			execTarget(`UPDATE "Odd ""One""" SET "a'b" = CASE "Line No" WHEN 1 THEN '' END WHERE "Line No" <= 2`)
			execTarget(`UPDATE "Odd ""One""" SET tags = NULL WHERE "Line No" = 3`)
			execTarget(`DELETE FROM "Odd ""One""" WHERE "Line No" = 4`)
			execTarget(`UPDATE "Odd ""One""" SET "select" = 'A' WHERE "Line No" = 5`)
			execTarget(`UPDATE parts SET note = 'C' WHERE note = 'c'`)
			execTarget(`UPDATE parts SET n = 2 WHERE note = 'a'`)
			const id = "d41d8cd9-8f00-b204-e980-0998ecf8427e"
			f.assertDifferences("different 1,it's a'b", `different 2,a\b a'b`, "different 3,é, % tags", "missing 4,",
				"extra 5,A", "missing 5,a",
				"different 2024-11-03 08:30:00,"+id+`,1.5,\x00ff note`,
				"extra 2024-01-01 00:00:00.5,"+id+`,2,\x00ff`, "missing 2024-01-01 00:00:00.5,"+id+`,1.5,\x00ff`)
			f.assertEqual(8, "--repair")
		})
	}
}

// The mismatch candidates are too many to track, and two consecutive reads may find a toggled row in the same state.
func TestVerify_ToggledRowsAreNotMismatches(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "postgres")
	f.execSource(`CREATE TABLE toggles (id int PRIMARY KEY, is_on bool);
		INSERT INTO toggles SELECT n, false FROM generate_series(1, 6000) n;
		CREATE TABLE transient_rows (id int PRIMARY KEY)`)
	f.snapshotAndStart()
	stop := make(chan struct{})
	stopped := make(chan error)
	go func() {
		stopped <- f.repeatTransactions(stop, func(int) string {
			return `UPDATE toggles SET is_on = NOT is_on WHERE random() < 0.5;
				DELETE FROM transient_rows WHERE random() < 0.5;
				INSERT INTO transient_rows SELECT id FROM toggles WHERE random() < 0.3 ON CONFLICT DO NOTHING;
					SELECT pg_sleep(0.05)`
		})
	}()
	defer func() { close(stop); servers.Must(f, <-stopped) }()
	for range 2 {
		f.assertEqual(-1)
	}
}
