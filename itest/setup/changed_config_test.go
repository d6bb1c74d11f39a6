package setup

import (
	"fmt"
	"strings"
	"testing"

	"github.com/walclock/walclock/itest/servers"
)

const selectPlacedSQL = "SELECT placed::text FROM orders ORDER BY id"

func TestChangedSource_TimezoneRequiresSnapshot(t *testing.T) {
	t.Parallel()
	source := newSource(t)
	target := servers.NewTargetPostgresDatabase(t)
	arguments := []string{source.URL, target.URL}
	tokyoFlag := "--timezone=Asia/Tokyo"
	runWalclock(t, 0, "replicate", appendArgs(arguments, denverFlag, "--once")...)
	source.Exec(t, "INSERT INTO orders VALUES (3, 'egg', '2024-03-01 00:00+00')")

	assertFindings(t, getCheckErrors(t, appendArgs(arguments, tokyoFlag)...),
		"these tables need a new snapshot: public.orders. Remedy")
	assertOutputContains(t, runWalclock(t, 1, "replicate", appendArgs(arguments, tokyoFlag, "--once")...),
		"[SOURCE_CONFIG_CHANGED]", "`walclock snapshot`", "--table public.orders,")
	assertEqual(t, target.QueryRows(t, selectPlacedSQL), "[[2024-01-14 20:00:00] [2024-07-15 06:00:00]]")

	runWalclock(t, 0, "snapshot", appendArgs(arguments, tokyoFlag, "--table", "public.orders")...)
	for range 2 {
		runWalclock(t, 0, "replicate", appendArgs(arguments, tokyoFlag, "--once")...)
	}
	assertEqual(t, target.QueryRows(t, selectPlacedSQL),
		"[[2024-01-15 12:00:00] [2024-07-15 21:00:00] [2024-03-01 09:00:00]]")
}

func TestChangedSource_ListsAffectedTables(t *testing.T) {
	t.Parallel()
	source := newSource(t)
	target := servers.NewTargetPostgresDatabase(t)
	kafka := servers.NewKafkaBroker(t)
	source.Exec(t, "ALTER TABLE orders REPLICA IDENTITY FULL; ALTER TABLE tags ADD seen timestamp[]")
	direct := []string{source.URL, target.URL, denverFlag}
	viaKafka := []string{
		source.URL, servers.NewMySQLDatabase(t).URL, denverFlag, "--kafka", kafka.Addr, "--name", kafka.Prefix,
	}
	runWalclock(t, 0, "replicate", appendArgs(direct, "--once")...)
	runWalclock(t, 0, "replicate", appendArgs(viaKafka, "--once")...)
	// A schema change is not a config change, and must not mask one.
	source.Exec(t, "ALTER TABLE orders ADD note text; ALTER TABLE tags RENAME tag TO label")

	for _, testCase := range []struct {
		arguments        []string
		settings, tables string
	}{
		{direct, "column.exclude.list=public.orders.item", "public.orders"},
		{direct, "message.key.columns=public.orders:item", "public.orders"},
		{direct, "column.mask.with.3.chars=public.orders.item", "public.orders"},
		{direct, "transforms.timezone.source.timezone=Asia/Tokyo", "public.tags"},
		{direct, "collection.name.format=new_${source.table}", "public.orders, public.tags"},
		{
			direct, "sink:transforms=m sink:transforms.m.type=ExtractNewRecordState sink:transforms.m.add.fields=op",
			"public.orders, public.tags",
		},
		{
			viaKafka,
			"transforms=r transforms.r.type=RegexRouter transforms.r.regex=(.*)tags transforms.r.replacement=$1labels",
			"public.tags",
		},
		{
			direct,
			"transforms.timezone.include.list=orders,tags snapshot.max.threads=1 " +
				"column.exclude.list=public.orders.note", "",
		},
		{viaKafka, "value.converter.schemas.enable=true decimal.handling.mode=string", ""},
	} {
		t.Run(testCase.settings, func(t *testing.T) {
			arguments := testCase.arguments
			for setting := range strings.FieldsSeq(testCase.settings) {
				arguments = appendArgs(arguments, "--set", setting)
			}
			if testCase.tables == "" {
				runWalclock(t, 0, "check", arguments...)
			} else {
				assertOutputContains(t, runWalclock(t, 1, "check", arguments...),
					"[SOURCE_CONFIG_CHANGED]", "snapshot: "+testCase.tables+"\n")
			}
		})
	}
	runWalclock(t, 0, "replicate", appendArgs(direct, "--once")...)
	runWalclock(t, 0, "check", direct...)
}

func TestChangedSource_SnapshotModes(t *testing.T) {
	t.Parallel()
	source := newSource(t)
	target := servers.NewTargetPostgresDatabase(t)
	replicate := func(expectedStatus, maskLength int, mode string) *servers.Process {
		return runWalclock(t, expectedStatus, "replicate", source.URL, target.URL, "--once", "--set",
			"snapshot.mode="+mode,
			"--set", fmt.Sprintf("column.mask.with.%d.chars=public.orders.item", maskLength))
	}
	const selectItemsSQL = "SELECT item FROM orders ORDER BY id"
	replicate(0, 1, "initial")
	replicate(0, 2, "when_needed")
	assertEqual(t, target.QueryRows(t, selectItemsSQL), "[[**] [**]]")

	source.Exec(t, "UPDATE orders SET item = 'nut' WHERE id = 2")
	replicate(1, 3, "initial")
	assertOutputContains(t, replicate(0, 3, "no_data"), "leaves those as they are in: public.orders")
	replicate(0, 3, "initial")
	assertEqual(t, target.QueryRows(t, selectItemsSQL), "[[**] [***]]")
}

func TestChangedSource_KeyColumnsRequireSnapshot(t *testing.T) {
	t.Parallel()
	source := newSource(t)
	target := servers.NewTargetPostgresDatabase(t)
	source.Exec(t, "ALTER TABLE orders REPLICA IDENTITY FULL")
	runWalclock(t, 0, "replicate", source.URL, target.URL, "--once")
	arguments := []string{source.URL, target.URL, "--set", "message.key.columns=public.orders:item"}
	assertOutputContains(t, runWalclock(t, 1, "replicate", appendArgs(arguments, "--once")...),
		"[SOURCE_CONFIG_CHANGED]", "snapshot: public.orders")
	runWalclock(t, 0, "snapshot", appendArgs(arguments, "--table=orders")...)
	source.Exec(t, "UPDATE orders SET item = 'nut' WHERE id = 2")
	runWalclock(t, 0, "replicate", appendArgs(arguments, "--once")...)
	assertEqual(t, target.QueryRows(t, "SELECT id, item FROM orders ORDER BY id"), "[[1 tea] [2 nut]]")
}

func TestChangedSink_TableNameRequiresSnapshot(t *testing.T) {
	t.Parallel()
	source := newSource(t)
	target := servers.NewTargetPostgresDatabase(t)
	kafka := servers.NewKafkaBroker(t)
	arguments := []string{source.URL, target.URL, "--kafka", kafka.Addr, "--name", kafka.Prefix, "--table", "orders"}
	argumentsForTable := func(table string) []string {
		return appendArgs(arguments, "--set", "collection.name.format="+table)
	}
	const expectedCause = "these tables need a new snapshot: public.orders. Remedy"
	runWalclock(t, 0, "replicate", appendArgs(argumentsForTable("first"), "--once")...)

	pipeline := servers.RunWalclock(t, appendArgs([]string{"replicate"}, argumentsForTable("second")...)...)
	servers.WaitUntil(t, func() error {
		source.Exec(t, "UPDATE orders SET item = 'nut' WHERE id = 2")
		return checkOutputContains(pipeline, expectedCause)
	})
	assertEqual(t, pipeline.Wait(), "1")
	assertOutputContains(t, runWalclock(t, 1, "replicate", appendArgs(argumentsForTable("second"), "--once")...),
		"[SINK_CONFIG_CHANGED]", expectedCause)
	runWalclock(t, 0, "snapshot", arguments...)
	runWalclock(t, 0, "replicate", appendArgs(argumentsForTable("second"), "--once")...)
	assertEqual(t, target.QueryRows(t, "SELECT id, item FROM second ORDER BY id"), "[[1 tea] [2 nut]]")

	source.Exec(t, "DELETE FROM orders WHERE id = 1; UPDATE orders SET item = 'fig'")
	assertOutputContains(t,
		runWalclock(t, 0, "replicate",
			appendArgs(argumentsForTable("third"), "--once", "--set", "walclock.changed.config=keep")...),
		"needs a new snapshot")
	assertEqual(t, target.QueryRows(t, "SELECT id, item FROM third"), "[[2 fig]]")
}
