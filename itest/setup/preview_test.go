package setup

import (
	"fmt"
	"strings"
	"testing"

	"github.com/walclock/walclock/internal/preview"
	"github.com/walclock/walclock/itest/servers"
)

type previewOutput struct{ Tables []preview.Table }

func TestPreview_RowsTopicsAndDDLMatchReplicate(t *testing.T) {
	t.Parallel()
	source := newSource(t)
	planned := servers.NewTargetPostgresDatabase(t)
	actual := servers.NewTargetPostgresDatabase(t)
	source.Exec(t, `UPDATE tags SET tag = E'\x1b[2J'`)
	process := runWalclock(t, 0, "preview", source.URL, planned.URL, servers.NewMySQLDatabase(t).URL,
		servers.NewQuestDBDatabase(t).URL, denverFlag, "--kafka", servers.NewKafkaBroker(t).Addr, "--name", "shop",
		"--set", "column.mask.with.2.chars=public.orders.item", "--set", "table=shop_preview_${source.table}")
	assertOutputContains(t, process, "topic shop.public.orders", "2024-01-15 03:00:00+00  ->  2024-01-14 20:00:00-07",
		"item    **",
		`"\x1b[2J"`,
		"CREATE TABLE IF NOT EXISTS `orders`", `VIEW "shop_preview_orders_current"`)

	const selectColumnsSQL = `SELECT attrelid::regclass::text, attname, format_type(atttypid, atttypmod),
		col_description(attrelid, attnum)
		FROM pg_attribute WHERE attrelid IN ('orders'::regclass, 'tags'::regclass) AND attnum > 0 ORDER BY 1, attnum`
	for _, change := range []string{"SELECT", "ALTER TABLE orders ADD paid timestamptz"} {
		source.Exec(t, change)
		for _, table := range decodeStdout[previewOutput](t,
			runWalclock(t, 0, "preview", source.URL, actual.URL, denverFlag, "--json", "--rows=1")).Tables {
			assertEqual(t, len(table.Rows), "1")
			planned.Exec(t, strings.Join(table.Targets[0].DDL, ";"))
		}
		source.Exec(t, "UPDATE orders SET item = 'nut'")
		runWalclock(t, 0, "replicate", source.URL, actual.URL, denverFlag, "--once")
		assertEqual(t, planned.QueryRows(t, selectColumnsSQL), fmt.Sprint(actual.QueryRows(t, selectColumnsSQL)))
	}
}

func TestPreview_RoutedTopicsWithoutReplicationPrivilege(t *testing.T) {
	t.Parallel()
	source := newSource(t)
	kafka := servers.NewKafkaBroker(t)
	user := source.Name + "_reader"
	source.Exec(t,
		"CREATE ROLE "+user+" LOGIN PASSWORD '"+servers.Password+"'; GRANT SELECT ON orders TO "+user+
			"; ALTER TABLE orders REPLICA IDENTITY FULL")
	connector := servers.WriteTempProperties(t, source.SourceConfig("shop"), map[string]string{
		"database.user": user, "transforms": "day", "transforms.day.type": "TimestampRouter",
		"transforms.day.timestamp.field":  "placed",
		"transforms.day.timestamp.format": "yyyyMMdd",
		"table.include.list":              "public.orders",
	})
	rows := decodeStdout[previewOutput](t,
		runWalclock(t, 0, "preview", writeWorkerConfig(t, kafka), connector, "--json")).Tables[0].Rows
	assertEqual(t, []string{rows[0].After[0].Topic, rows[1].After[0].Topic},
		"[shop.public.orders-20240115 shop.public.orders-20240715]")
}
