package verify

import (
	"strings"
	"testing"

	"github.com/walclock/walclock/internal/verify"
)

func TestVerify_ValuesNeedShowValues(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "postgres")
	f.addSettings("column.mask.hash.v2.SHA-256.with.salt.pepper=public.@users.email")
	f.execSource(`CREATE TABLE @log (word text); ALTER TABLE @log REPLICA IDENTITY FULL;
		INSERT INTO @log VALUES ('secret1');
		CREATE TABLE @users (email text PRIMARY KEY); INSERT INTO @users VALUES ('secret2');
		CREATE TABLE @notes (id int PRIMARY KEY, note text); INSERT INTO @notes VALUES (7, 'secret3')`)
	f.snapshotAndStart()
	f.execTarget(
		"UPDATE @log SET word = 'secret4'; INSERT INTO @users VALUES ('secret5'); UPDATE @notes SET note = NULL")

	text, textLog, _ := f.runVerify(1)
	document, documentLog, _ := f.runVerify(1, "--json")
	if output := text + textLog + document + documentLog; strings.Contains(output, "secret") {
		t.Errorf("the output contains a row value:\n%s", output)
	}
	assertContains(t, text, "missing   row\n", "extra     row\n", "different id=7: note\n", "--show-values")
	assertContains(t, strings.Join(strings.Fields(document), ""), `"key":[]`, `"key":["7"]`, `"valuesHidden":true`)

	text, _, _ = f.runVerify(1, "--show-values")
	assertContains(t, text, "missing   word=secret1\n", "extra     word=secret4\n", "extra     email=secret5\n",
		"different id=7: note (source secret3, target NULL)\n")
	f.assertEqual(3, "--repair")
}

func TestVerify_TableWithoutColumns(t *testing.T) {
	runForEachTarget(t, func(f *fixture) {
		f.createEvents(2)
		f.execSource("CREATE TABLE @columnless (); ALTER TABLE @columnless REPLICA IDENTITY FULL; " +
			"INSERT INTO @columnless DEFAULT VALUES")
		f.replicateOnce()
		tables := f.getReport(1).Tables
		if tables[0].Status != verify.NotCompared || tables[1].Status != verify.Equal {
			f.Fatalf("unexpected results %+v and %+v", tables[0], tables[1])
		}
		assertContains(f.T, tables[0].Reason, "no column to replicate", "table.exclude.list")
		f.addSettings("table.exclude.list=public.@columnless")
		f.assertEqual(2)
	})
}
