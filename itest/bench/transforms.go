package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/walclock/walclock/itest/orders"
)

// runTransformCostSuite measures what conversion, routing and Avro cost, against the same stream without them.
func runTransformCostSuite(b *bench) error {
	// The orders of one year, each in the next of 400 zones. The zone is a default, so that the usual insert fills it.
	rowCount := b.rowCount / 2
	setupSQL := orders.BuildCreateSQL(ordersTable) + `;
		CREATE SEQUENCE zone_index;
		DO $$ BEGIN EXECUTE format(
			'CREATE FUNCTION next_zone() RETURNS text RETURN (%L::text[])[nextval(''zone_index'') %% 400 + 1]',
			ARRAY(SELECT name FROM pg_timezone_names
				WHERE name ~ '^(Africa|America|Asia|Australia|Europe|Pacific)/' LIMIT 400));
		END $$;
		ALTER TABLE orders ADD zone text NOT NULL DEFAULT next_zone()`
	registry := srfake.New()
	defer registry.Close()

	route := settings{
		"transforms":            "tz,route",
		"transforms.route.type": "name.kel.code.kafka.connect.smt.TimestampRouterWithTz",
		"transforms.route.tz":   orders.Zone,
	}
	byRow := settings{
		"transforms.tz.type": timezoneSettings["transforms.tz.type"], "transforms.tz.timezone.field": "zone",
	}
	byOrder := settings{"transforms.route.timestamp.field": "created_at"}
	const avroClass = "io.confluent.connect.avro.AvroConverter"
	avro := settings{
		"key.converter": avroClass, "key.converter.schema.registry.url": registry.URL(),
		"value.converter": avroClass, "value.converter.schema.registry.url": registry.URL(),
	}
	now := time.Now()
	first := time.Date(2026, 1, 1, 0, 0, 31, 0, time.UTC)
	unrouted := []string{""}
	today := listDaySuffixes(now, now)
	year := listDaySuffixes(first, first.Add(time.Duration(rowCount)*31000123*time.Microsecond))
	var months []string
	for _, day := range year {
		months = append(months, day[:len("-200601")])
	}
	months = slices.Compact(months)
	cases := []struct {
		workload string
		suffixes []string
		layers   []settings
	}{
		{"stream, no transforms", unrouted, []settings{withoutSchemas}},
		{"converted and routed by day", today, []settings{withoutSchemas, timezoneSettings, route}},
		{"400 zones row by row, routed by day", today, []settings{withoutSchemas, byRow, route}},
		{"Avro, no transforms", unrouted, []settings{avro}},
		{
			fmt.Sprintf("converted, %d month topics", len(months)),
			months,
			[]settings{
				withoutSchemas, timezoneSettings, route, byOrder, {"transforms.route.timestamp.format": "yyyyMM"},
			},
		},
		{
			fmt.Sprintf("converted, %d day topics", len(year)),
			year,
			[]settings{withoutSchemas, timezoneSettings, route, byOrder},
		},
	}
	return withBacklog(newBacklog(b, rowCount, setupSQL+"; ALTER TABLE orders REPLICA IDENTITY FULL",
		orders.BuildBatchedSQL(orders.BuildInsertSQL(ordersTable, "low", "high"), rowCount,
			rowsPerTransaction)))(func(l backlog) error {
		// The differences are as small as a run's noise, so the cases are interleaved and each reports its median.
		var programs []func() (result, error)
		for _, c := range cases {
			programs = append(programs, func() (result, error) {
				l.topicSuffixes = c.suffixes
				return l.runTrial(trial.measureWalclock, c.layers...)
			})
		}
		results, err := measureMedians(3, programs...)
		for i, r := range results {
			r.printRow(cases[i].workload, "walclock",
				fmt.Sprintf("%.2f of the rate without transforms", r.rate/results[0].rate))
		}
		return err
	})
}

// listDaySuffixes returns the router's suffixes for the local days from one instant to another.
func listDaySuffixes(from, to time.Time) (suffixes []string) {
	zone, _ := time.LoadLocation(orders.Zone)
	for ; !from.After(to); from = from.Add(time.Minute) {
		suffixes = append(suffixes, from.In(zone).Format("-20060102"))
	}
	return slices.Compact(suffixes)
}
