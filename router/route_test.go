package router_test

import (
	"fmt"
	"testing"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/transform/transformtest"
)

func formatEvent(r envelope.Record) string {
	text := fmt.Sprintf("%s %c#%d %s", r.Schema.Topic[len("shop.public."):], r.Op, r.Position.Seq,
		transformtest.FormatRecord(r))
	if r.IsKeyChange {
		text += " moved"
	}
	if items := r.Value.Items(); len(items) == envelope.EnvelopeFieldCount &&
		string(items[envelope.EnvelopeOp].Bytes()) != string(r.Op) {
		text += " with the wrong op"
	}
	if !r.Schema.IsRouted {
		text += " not routed"
	}
	return text
}

func TestTimestampRouter_ByCommitDate(t *testing.T) {
	orders := transformtest.NewTable("public.orders", "id:int4*")
	for step, expected := range map[string]string{
		"TimestampRouter": "shop.public.orders-20230501",
		`TimestampRouterWithTz; tz="Australia/Sydney"; timestamp.format="YYYYMMdd"; ` +
			`topic.format="${topic}_${timestamp}"`: "shop.public.orders_20230502",
		"TimestampRouterWithTz; tz=GMT+2; timestamp.format=dd-HH": "shop.public.orders-02-00",
		"TimestampRouterWithTz; tz=GMT-0330; topic.format=${timezone}.${timestamp}; " +
			"timestamp.format=HHmm": "minus03_30.1830",
	} {
		transformtest.AssertRecords(t,
			transformtest.RunChain(t, transformtest.MustParseChain(t, step), orders.NewInsert("1"),
				orders.NewTombstone("1"), orders.NewChange(envelope.ControlTruncate, "", "")),
			transformtest.FormatTopic, expected, expected, expected)
	}
	transformtest.AssertRecords(t,
		transformtest.RunChain(t, transformtest.MustParseChain(t, "TimestampRouter"),
			transformtest.NewExternalRecord(t, `"text"`)), transformtest.FormatTopic, "events-20230501")
}

func TestTimestampRouter_ByColumn(t *testing.T) {
	for _, c := range []struct{ typ, keys, value, expected string }{
		{"timestamptz", "tz=America/Denver", "2024-03-10 06:59:59.999999+00", "20240309"},
		{"timestamptz", "tz=America/Denver", "2024-03-10 07:00:00+00", "20240310"},
		{"timestamp", "tz=UTC", "2024-03-10 23:30:00", "20240310"},
		{"timestamp", "source.timezone=-07:00", "2024-03-10 23:30:00", "20240311"},
		{"timestamp", "timestamp.min.year=1900", "1969-12-31 23:59:59.5", "19691231"},
		{"date", "tz=America/Santiago", "2024-09-08", "20240908"},
		{"date", "tz=Pacific/Auckland", "1970-01-01", "19700101"},
		{"int8", "epoch.unit=milliseconds; tz=Pacific/Auckland", "1682978400000", "20230502"},
		{"timestamp", "tz=UTC", "NULL", "null"},
		{"timestamp", "tz=UTC", "infinity", "infinity"},
		{"date", "tz=UTC", "-infinity", "minus-infinity"},
	} {
		orders := transformtest.NewTable("public.orders", "id:int4* at:"+c.typ)
		transformtest.AssertRecords(t,
			transformtest.RunChain(t, transformtest.MustParseChain(t, transformtest.RouteByDayStep+"; "+c.keys),
				orders.NewInsert("1|"+c.value)), transformtest.FormatTopic, "shop.public.orders-"+c.expected)
	}
	orders := transformtest.NewTable("public.orders", "id:int4* at:timestamp")
	// The repeated hour is one topic by its local time, and two by its offset. A converted column still is routed by
	// its instant.
	for format, expected := range map[string][]string{"HH": {"01", "01"}, "HHZ": {"01-0600", "01-0700"}} {
		chain := transformtest.MustParseChain(t, "TimezoneConverter; converted.timezone=Asia/Tokyo",
			transformtest.RouteByDayStep+"; tz=America/Denver; topic.format=${timestamp}; timestamp.format="+format)
		transformtest.AssertRecords(t,
			transformtest.RunChain(t, chain, orders.NewInsert("1|2024-11-03 07:30:00"),
				orders.NewInsert("2|2024-11-03 08:30:00")), transformtest.FormatTopic, expected...)
	}
	transformtest.AssertRecords(t,
		transformtest.RunChain(t, transformtest.MustParseChain(t, transformtest.RouteByDayStep),
			transformtest.NewExternalRecord(t, `{"at":"2024-03-10T23:30:00-07:00"}`),
			transformtest.NewExternalRecord(t, `{"x":1}`)), transformtest.FormatTopic, "events-20240311", "events-null")
}

func TestColumnRoute_DeletesFromOldTopic(t *testing.T) {
	orders := transformtest.NewTable("public.orders", "id:int4* zone:text n:int4")
	transformtest.AssertRecords(t,
		transformtest.RunChain(t, transformtest.MustParseChain(t, transformtest.RouteByZoneStep),
			orders.NewUpdate("1|Asia/Tokyo|1", "1|asia/tokyo|2"), orders.NewUpdate("1|Asia/Tokyo|2", "1|Etc/GMT+5|3"),
			orders.NewDelete("1|Etc/GMT+5|3"), orders.NewTombstone("1|absent|absent")),
		formatEvent,
		"orders.Asia_Tokyo u#4 1|Asia/Tokyo|1 => 1|asia/tokyo|2",
		"orders.Asia_Tokyo d#3 1|Asia/Tokyo|2 => NULL moved", "orders.Asia_Tokyo d#3 NULL",
		"orders.Etc_GMTplus5 c#4 1|Etc/GMT+5|3 moved",
		"orders.Etc_GMTplus5 d#4 1|Etc/GMT+5|3 => NULL", "orders.Etc_GMTplus5 d#4 NULL")

	// Later steps see both halves whole, and no tombstone is added to a connector that sends none.
	stores := transformtest.NewTable("public.stores", "id:int4* at:timestamp")
	transformtest.AssertRecords(t,
		transformtest.RunChain(t,
			transformtest.MustParseChain(t, transformtest.RouteByDayStep+"; /tombstones.on.delete=false",
				transformtest.ConvertToDenverStep, "Cast$Key; spec=id:string"),
			stores.NewUpdate("1|2024-01-01 12:00:00", "1|2024-01-02 12:00:00")),
		formatEvent, "stores-20240101 d#3 1|2024-01-01 05:00:00 => NULL moved",
		"stores-20240102 c#4 1|2024-01-02 05:00:00 moved")
}

func TestColumnRoute_RequiresOldValue(t *testing.T) {
	const columns = "id:int4* at:timestamp"
	transformtest.AssertError(t,
		transformtest.MustParseChain(t, transformtest.RouteByDayStep).
			Check(transformtest.NewTable("public.orders", columns).WithIdentity(1).RecordSchema),
		"table public.orders, column at", `ALTER TABLE "public"."orders" REPLICA IDENTITY FULL`)
	transformtest.AssertError(t,
		transformtest.MustParseChain(t, "ExtractNewRecordState; route.by.field=kind").
			Check(transformtest.NewTable("public.orders", "id:int4* kind:text").WithIdentity(1).RecordSchema),
		"REPLICA IDENTITY FULL")
	transformtest.AssertError(t,
		transformtest.MustParseChain(t, "ExtractNewRecordState", transformtest.RouteByDayStep).
			Check(transformtest.NewTable("public.orders", columns).RecordSchema), "route before ExtractNewRecordState")
	transformtest.AssertError(t,
		transformtest.MustParseChain(t, transformtest.RouteByDayStep).
			Check(transformtest.NewTable("public.orders", "id:int4*").RecordSchema), "column at", "does not exist")
	transformtest.AssertError(t,
		transformtest.MustParseChain(t, transformtest.RouteByDayStep).
			Check(transformtest.NewTable("public.orders", "at:text").RecordSchema), "no timestamp or date")

	// A sink cannot know the identity, so it fails at the first change that lacks the value.
	unknown := transformtest.NewTable("public.orders", columns)
	for _, r := range []*envelope.Record{
		unknown.NewUpdate("", "1|2024-01-01 12:00:00"), unknown.NewDelete("1|absent"), unknown.NewTombstone("1|absent"),
	} {
		transformtest.AssertFatal(t, transformtest.MustParseChain(t, transformtest.RouteByDayStep), r,
			"REPLICA IDENTITY FULL")
	}

	indexed := transformtest.NewTable("public.orders", columns).WithIdentity(1, 2)
	transformtest.AssertRecords(t,
		transformtest.RunChain(t, transformtest.MustParseChain(t, transformtest.RouteByDayStep),
			indexed.NewUpdate("", "1|2024-01-01 12:00:00")), transformtest.FormatTopic, "shop.public.orders-20240101")
	keyed := transformtest.NewTable("public.orders", "at:date* n:int4").WithIdentity(1)
	transformtest.AssertRecords(t,
		transformtest.RunChain(t,
			transformtest.MustParseChain(t, "ExtractNewRecordState", transformtest.RouteByDayStep),
			keyed.NewUpdate("", "2024-01-01|1"), keyed.NewDelete("2024-01-02|absent")),
		transformtest.FormatTopic, "shop.public.orders-20240101", "shop.public.orders-20240102")
}

func TestTimestampRouter_YearOutOfRange(t *testing.T) {
	orders := transformtest.NewTable("public.orders", "id:int4* at:timestamp")
	for year, remedy := range map[string]string{
		"0224":  "timestamp.min.year",
		"1969":  "timestamp.min.year",
		"2204":  "timestamp.max.year",
		"20244": "timestamp.max.year",
	} {
		transformtest.AssertFatal(t, transformtest.MustParseChain(t, transformtest.RouteByDayStep),
			orders.NewInsert("7|"+year+"-06-01 00:00:00"), "table public.orders, column at", "id=7", remedy)
	}
	wide := transformtest.MustParseChain(t, transformtest.RouteByDayStep+"; timestamp.max.year=2204")
	transformtest.AssertRecords(t, transformtest.RunChain(t, wide, orders.NewInsert("7|2204-12-31 23:59:59")),
		transformtest.FormatTopic, "shop.public.orders-22041231")
	transformtest.AssertFatal(t, wide, orders.NewInsert("7|2205-01-01 00:00:00"), "after the year 2204")
	// The correction gets through under the usual bounds.
	transformtest.AssertRecords(t,
		transformtest.RunChain(t, transformtest.MustParseChain(t, transformtest.RouteByDayStep),
			orders.NewUpdate("7|2204-12-31 00:00:00", "7|2024-12-31 00:00:00")), transformtest.FormatTopic,
		"shop.public.orders-22041231", "shop.public.orders-22041231", "shop.public.orders-20241231")
}

func TestRouting_TopicLimitSurvivesRestart(t *testing.T) {
	orders := transformtest.NewTable("public.orders", "id:int4* at:date")
	checkpoint := envelope.Checkpoint{}
	start := func(limit string, days ...string) error {
		var records []*envelope.Record
		for _, day := range days {
			records = append(records, orders.NewChange(envelope.ControlSnapshotBegin, "", ""),
				orders.NewInsert("7|2024-01-"+day))
		}
		_, err := transformtest.CollectRecords(t.Context(),
			transformtest.MustParseChain(t, transformtest.RouteByDayStep+"; max.topics="+limit).
				Apply(transformtest.NewSource(records...)), checkpoint)
		return err
	}
	for _, days := range [][]string{{"01", "02", "01"}, {"02", "03"}, {"03", "01"}} {
		if err := start("3", days...); err != nil {
			t.Fatal(err)
		}
	}
	transformtest.AssertError(t, start("3", "04"), "has used 3 topics", "id=7", "max.topics")
	if err := start("4", "04"); err != nil {
		t.Error(err)
	}
}

func TestRouting_RejectsCollidingAndInvalidTopics(t *testing.T) {
	first := transformtest.NewTable("public.t1", "id:int4* at:date")
	second := transformtest.NewTable("public.t11", "id:int4* at:date")
	chain := transformtest.MustParseChain(t,
		transformtest.RouteByDayStep+"; topic.format=${topic}${timestamp}; timestamp.format=d")
	_, err := transformtest.CollectRecords(t.Context(),
		chain.Apply(transformtest.NewSource(first.NewInsert("1|2024-01-12"), second.NewInsert("1|2024-01-02"))), nil)
	transformtest.AssertError(t, err, string(errs.RouterTopicCollision), "topic shop.public.t112")

	dotted := transformtest.NewTable("a.b_c", "id:int4*")
	scored := transformtest.NewTable("a_b.c", "id:int4*")
	_, err = transformtest.CollectRecords(t.Context(),
		transformtest.MustParseChain(t, "TimestampRouter").
			Apply(transformtest.NewSource(dotted.NewInsert("1"), scored.NewInsert("1"))), nil)
	transformtest.AssertError(t, err, "differ only in dots and underscores")

	transformtest.AssertError(t,
		transformtest.MustParseChain(t, "TimestampRouter; timestamp.format=yyyy/MM").Check(first.RecordSchema),
		string(errs.RouterTopicInvalid))
	if err := transformtest.MustParseChain(t, "TimestampRouter; timestamp.format=yyyy/MM",
		"RegexRouter; regex=(.*)/(.*); replacement=$1.$2").Check(first.RecordSchema); err != nil {
		t.Error(err)
	}
}

func TestColumnRoute_PassesHeartbeats(t *testing.T) {
	value := envelope.NewSchema(envelope.TypeStruct, "io.debezium.connector.common.Heartbeat")
	heartbeat := &envelope.Record{
		Schema: &envelope.RecordSchema{Topic: "beat", Value: value}, Value: envelope.ItemsValue([]envelope.Value{}),
	}
	transformtest.AssertRecords(t,
		transformtest.RunChain(t,
			transformtest.MustParseChain(t, "TimezoneConverter; timezone.field=zone", transformtest.RouteByZoneStep,
				"ExtractNewRecordState"), heartbeat), transformtest.FormatTopic, "beat")
}

func TestEventRouter_OutboxEvents(t *testing.T) {
	outbox := transformtest.NewTable("public.outbox", "id:int4* aggregatetype:text aggregateid:text payload:text")
	expand := transformtest.MustParseChain(t, "EventRouter; table.expand.json.payload=true")
	transformtest.AssertRecords(t,
		transformtest.RunChain(t, expand, outbox.NewInsert(`1|order|7|{"a":1,"b":null}`),
			outbox.NewInsert(`2|order|7|{"a":`), outbox.NewUpdate("", "2|order|7|{}"),
			outbox.NewDelete("1|absent|absent|absent")),
		transformtest.FormatRecord, "1|NULL", `{"a":`)
	transformtest.AssertFatal(t, transformtest.MustParseChain(t, "EventRouter; table.op.invalid.behavior=fatal"),
		outbox.NewUpdate("", "2|order|7|{}"), "id=2", "updated")
	transformtest.AssertFatal(t, expand, outbox.NewInsert("2|NULL|7|{}"), "column aggregatetype", "names no topic")
	transformtest.AssertError(t, expand.Check(transformtest.NewTable("public.orders", "id:int4*").RecordSchema),
		"column aggregateid", "TopicNameMatches")
}
