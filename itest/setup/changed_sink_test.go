package setup

import (
	"strings"
	"testing"

	"github.com/walclock/walclock/itest/servers"
)

func TestChangedSink_MaskOrCastIsDetected(t *testing.T) {
	const (
		mask = "sink:transforms=t sink:transforms.t.type=MaskField$Value sink:transforms.t.fields=item " +
			"sink:transforms.t.replacement="
		cast   = "sink:transforms=t sink:transforms.t.type=Cast$Value sink:transforms.t.spec=price:"
		router = "transforms=day transforms.day.type=TimestampRouter transforms.day.timestamp.field=placed "
		cause  = "need a new snapshot: public.orders."
	)
	for name, test := range map[string]struct{ before, after, expected string }{
		"other replacement": {mask + "x", mask + "y", "[[y 1.5]]"},
		"other cast":        {cast + "float64", cast + "int32", "[[tea 1]]"},
		"routed table":      {router, router + mask + "y", "[[y 1.5]]"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			source := servers.NewPostgresDatabase(t)
			target := servers.NewTargetPostgresDatabase(t)
			kafka := servers.NewKafkaBroker(t)
			source.Exec(t, `CREATE TABLE orders (id int PRIMARY KEY, item text, price float8, placed timestamptz);
				ALTER TABLE orders REPLICA IDENTITY FULL;
					INSERT INTO orders VALUES (1, 'tea', 1.5, '2024-01-15 03:00+00')`)
			buildArguments := func(settings string, extra ...string) []string {
				arguments := []string{source.URL, target.URL, "--kafka", kafka.Addr, "--name", kafka.Prefix}
				for setting := range strings.FieldsSeq(settings) {
					arguments = appendArgs(arguments, "--set", setting)
				}
				return appendArgs(arguments, extra...)
			}
			runWalclock(t, 0, "replicate", buildArguments(test.before, "--once")...)
			// A new daily topic or a new column is not a config change, and must not mask one.
			source.Exec(t,
				"ALTER TABLE orders ADD a int; INSERT INTO orders VALUES (2, 'tea', 1.5, '2024-01-16 03:00+00')")
			runWalclock(t, 0, "replicate", buildArguments(test.before, "--once")...)
			source.Exec(t,
				"ALTER TABLE orders ADD b int; INSERT INTO orders VALUES (3, 'tea', 1.5, '2024-01-17 03:00+00')")
			assertOutputContains(t, runWalclock(t, 1, "replicate", buildArguments(test.after, "--once")...),
				"[SINK_CONFIG_CHANGED]", cause)

			runWalclock(t, 0, "snapshot", buildArguments(test.after, "--table", "public.orders")...)
			runWalclock(t, 0, "replicate", buildArguments(test.after, "--once")...)
			assertEqual(t, target.QueryRows(t, "SELECT DISTINCT item, price FROM orders"), test.expected)
		})
	}
}

func TestChangedSink_CheckpointWithoutColumnFingerprints(t *testing.T) {
	t.Parallel()
	source := newSource(t)
	target := servers.NewTargetPostgresDatabase(t)
	kafka := servers.NewKafkaBroker(t)
	arguments := []string{
		source.URL, target.URL, "--kafka", kafka.Addr, "--name", kafka.Prefix, "--table", "orders", "--once",
		"--set", "sink:transforms=t", "--set", "sink:transforms.t.type=MaskField$Value", "--set",
		"sink:transforms.t.fields=item",
	}
	runWalclock(t, 0, "replicate", arguments...)
	assertEqual(t, target.QueryRows(t, `UPDATE walclock_bookmarks SET value = (value::jsonb - 'columns')::text
		WHERE name LIKE 'outcome.%' RETURNING 1`), "[[1]]")
	source.Exec(t, "DELETE FROM orders WHERE id = 1")
	runWalclock(t, 0, "replicate", arguments...)
	assertEqual(t, target.QueryRows(t, "SELECT id FROM orders"), "[[2]]")
}
