package sinks

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5"

	"github.com/walclock/walclock/itest/servers"
)

// sinkAliases are the names that the sinks' statements give to relations and computed columns.
var sinkAliases = strings.Fields(`h l m o r s t u x c0 k0 o0 whole part place times nth image found gone digest one
	optional_row _rank _sign _copies _which _value0 _marked_at _c0 _c1 _retained _earlier _designated _replaced
	true false`)

// nameTarget is a target server with the queries that list its keywords and functions.
type nameTarget struct {
	product      string
	openDatabase func(testing.TB) *servers.Database
	queries      []string
}

var nameTargets = []nameTarget{
	{
		"postgres",
		servers.NewTargetPostgresDatabase,
		[]string{"SELECT word FROM pg_get_keywords()", "SELECT proname FROM pg_proc"},
	},
	{"mysql", servers.NewMySQLDatabase, []string{
		"SELECT word FROM information_schema.keywords",
		"SELECT name FROM mysql.help_topic WHERE name REGEXP '^[A-Z0-9_]+$'",
	}},
	{"questdb", servers.NewQuestDBDatabase, []string{
		"SELECT keyword FROM keywords()",
		// A name with other characters is an operator or is qualified, and the sink would replace these.
		"SELECT name FROM functions() WHERE name ~ '^[A-Za-z0-9_]+$'",
	}},
}

func (n nameTarget) listNames(t *testing.T, db *servers.Database) []string {
	names := slices.Clone(sinkAliases)
	for _, query := range n.queries {
		for _, row := range db.QueryRows(t, query) {
			names = append(names, strings.ToLower(row[0]))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func quoteName(name string) string { return pgx.Identifier{name}.Sanitize() }

func joinFormatted(names []string, format string) string {
	var parts []string
	for _, name := range names {
		parts = append(parts, strings.ReplaceAll(format, "@", quoteName(name)))
	}
	return strings.Join(parts, ", ")
}

// nameFixture replicates a source to one target.
type nameFixture struct {
	t              *testing.T
	product        string
	source, target *servers.Database
}

func (f nameFixture) runCommand(command string, arguments ...string) {
	f.t.Helper()
	arguments = append([]string{command, f.source.URL, f.target.URL}, arguments...)
	if status := servers.RunWalclock(f.t, arguments...).Wait(); status != 0 {
		f.t.Fatalf("%s exited with status %d", command, status)
	}
}

// applyAndCompare runs statements at the source, replicates them, and compares the tables with SELECT * and verify.
func (f nameFixture) applyAndCompare(tables, statements []string) {
	f.t.Helper()
	f.source.Exec(f.t, strings.Join(statements, ";\n"))
	f.runCommand("replicate", "--once")
	for _, table := range tables {
		relation := map[string]string{
			"postgres": "public." + quoteName(table),
			"mysql":    "`" + table + "`",
			"questdb":  quoteName(table + "_current"),
		}[f.product]
		expected := formatRows(f.source.QueryRows(f.t, "SELECT * FROM public."+quoteName(table)))
		if diff := cmp.Diff(expected, formatRows(f.target.QueryRows(f.t, "SELECT * FROM "+relation))); diff != "" {
			f.t.Fatalf("table %s (-source +target):\n%.3000s", table, diff)
		}
	}
	f.runCommand("verify")
}

func TestGeneratedSQL_EveryReservedColumnName(t *testing.T) { checkColumnNames(t, false) }

// checkColumnNames writes tables with and without a key. widensTypes is slow, since a target alters one column at a
// time.
func checkColumnNames(t *testing.T, widensTypes bool) {
	t.Parallel()
	const columnsPerTable = 150
	for _, server := range nameTargets {
		t.Run(server.product, func(t *testing.T) {
			t.Parallel()
			fixture := nameFixture{t, server.product, servers.NewPostgresDatabase(t), server.openDatabase(t)}
			names := slices.DeleteFunc(server.listNames(t, fixture.target), func(name string) bool {
				return name == "id"
			})
			var tables, creations, changes, alterations []string
			for columns := range slices.Chunk(names, columnsPerTable) {
				keyed := fmt.Sprint(fixture.target.Prefix, "keyed", len(tables))
				keyless := fmt.Sprint(fixture.target.Prefix, "keyless", len(tables))
				tables = append(tables, keyed, keyless)
				var values []string
				for i := range columns {
					values = append(values, fmt.Sprint("n * 1000 + ", i))
				}
				for _, table := range []string{keyed, keyless} {
					creations = append(creations,
						fmt.Sprintf("CREATE TABLE %s (id int, %s)", table, joinFormatted(columns, "@ smallint")),
						fmt.Sprintf("INSERT INTO %s SELECT n, %s FROM generate_series(1, 3) n", table,
							strings.Join(values, ", ")))
					changes = append(changes,
						fmt.Sprintf("UPDATE %s SET %s WHERE id = 1", table, joinFormatted(columns, "@ = @ + 1")),
						fmt.Sprintf("DELETE FROM %s WHERE id = 2", table))
				}
				creations = append(creations,
					"ALTER TABLE "+keyed+" ADD PRIMARY KEY (id)", "ALTER TABLE "+keyless+" REPLICA IDENTITY FULL")
				alterations = append(alterations,
					"ALTER TABLE "+keyed+" "+joinFormatted(columns, "ALTER @ TYPE bigint"))
			}
			fixture.applyAndCompare(tables, creations)
			fixture.applyAndCompare(tables, changes)
			fixture.runCommand("snapshot")
			fixture.applyAndCompare(tables, []string{"DELETE FROM " + tables[0] + " WHERE id = 3"})
			if widensTypes {
				fixture.applyAndCompare(tables, alterations) // the rewrite starts a snapshot
			}
		})
	}
}

// checkTableNames gives each table a key column of the table's own name, and an unchanged TOAST value to look up by it.
func checkTableNames(t *testing.T, server nameTarget, names []string) {
	fixture := nameFixture{t, server.product, servers.NewPostgresDatabase(t), server.openDatabase(t)}
	if server.product == "questdb" { // these tables have no prefix by which Close would drop them
		t.Cleanup(func() {
			for _, name := range names {
				fixture.target.Exec(t, "DROP VIEW IF EXISTS "+quoteName(name+"_current"))
				fixture.target.Exec(t, "DROP TABLE IF EXISTS "+quoteName(name))
			}
		})
	}
	forEachName := func(template string) (statements []string) {
		for _, name := range names {
			statements = append(statements, strings.ReplaceAll(template, "@", quoteName(name)))
		}
		return statements
	}
	fixture.applyAndCompare(names,
		forEachName(`CREATE TABLE public.@ (@ int PRIMARY KEY, body_text text, row_version int);
		ALTER TABLE public.@ ALTER body_text SET STORAGE EXTERNAL;
		INSERT INTO public.@ SELECT n, repeat(n::text, 3000), 1 FROM generate_series(1, 3) n`))
	fixture.applyAndCompare(names, forEachName(`UPDATE public.@ SET row_version = 2; DELETE FROM public.@ WHERE @ = 2;
		UPDATE public.@ SET @ = 4 WHERE @ = 3`))
	fixture.source.Exec(t, strings.Join(forEachName(`ALTER TABLE public.@ RENAME @ TO former_key;
		ALTER TABLE public.@ RENAME body_text TO @; UPDATE public.@ SET row_version = 3`), ";"))
	fixture.applyAndCompare(names, forEachName("UPDATE public.@ SET row_version = 4"))
	fixture.runCommand("snapshot")
	fixture.applyAndCompare(names, forEachName("DELETE FROM public.@ WHERE former_key = 1"))
	fixture.runCommand("teardown", "--yes")
}

func TestGeneratedSQL_SampleOfReservedTableNames(t *testing.T) {
	const seed, sampleSize = 14, 4
	for _, server := range nameTargets {
		t.Run(server.product, func(t *testing.T) {
			t.Parallel()
			names := server.listNames(t, server.openDatabase(t))
			rand.New(rand.NewPCG(seed, 0)).
				Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
			sample := append(names[:sampleSize], "version", "count", "tables", "null", "and", "in", "r", "_value0")
			slices.Sort(sample)
			checkTableNames(t, server, slices.Compact(sample))
		})
	}
}

func TestQuestDBView_UnqualifiedDefinitionIsUpgradedAtStart(t *testing.T) {
	const changes = `SELECT h.* FROM "@docs" h CROSS JOIN (
 SELECT max(_lsn) l, max(_seq) s, max("_time") t, first(_source::varchar) o FROM
  (SELECT _lsn, _seq, "_time", _source FROM "@docs" WHERE _truncate ORDER BY _lsn DESC, _seq DESC LIMIT 1)) x
WHERE NOT h._truncate AND (x.l IS NULL OR h._lsn > x.l OR (h._lsn = x.l AND
 CASE WHEN x.l = 0 AND h._source::varchar <> x.o THEN h."_time" > x.t ELSE h._seq > x.s END))`
	for idColumn, releasedQuery := range map[string]string{
		"id int4 key": `SELECT "id", "pi" FROM (
SELECT *, row_number() OVER (PARTITION BY "id" ORDER BY _lsn DESC, _seq DESC) _rank FROM (` + changes + `)
) WHERE _rank = 1 AND NOT _deleted`,
		"id int4": `SELECT "id", "pi" FROM (
SELECT *, row_number() OVER (PARTITION BY "id", "pi" ORDER BY _deleted) _rank, sum(_sign) OVER (PARTITION BY "id",
	"pi") _copies
FROM (SELECT *, CASE WHEN _deleted THEN -1 ELSE 1 END _sign FROM (` + changes + `))
) WHERE _rank <= _copies AND NOT _deleted`,
	} {
		t.Run(idColumn, func(t *testing.T) {
			q := newQuestDBFixture(t)
			docs := newScriptTable("docs", idColumn, "pi int4")
			q.applyBatch(docs.insert("1", "7"), docs.insert("2", "8"), docs.delete("2", "8"))
			q.execSQL(`CREATE OR REPLACE VIEW "@docs_current" AS (` + releasedQuery + ")")
			q.assertRows("SELECT * FROM @docs_current", "1|3.141592653589793")
			q.applyBatch()
			q.assertRows("SELECT * FROM @docs_current", "1|7")
		})
	}
}
