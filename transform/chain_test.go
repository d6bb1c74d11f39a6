package transform_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/tz"
	"github.com/walclock/walclock/transform"
	"github.com/walclock/walclock/transform/transformtest"
)

// rowPreservingSteps has each transform that keeps a table's rows as rows.
var rowPreservingSteps = []string{
	transformtest.ConvertToDenverStep + "; converted.suffix=_local", "TimestampRouter",
	"RegexRouter; regex=shop.(.*); replacement=$1",
	"ByLogicalTableRouter; topic.regex=(.*); topic.replacement=all.$1",
	"ExtractNewRecordState; add.fields=op; add.headers=table",
	"ReplaceField$Value; renames=note:remark", "InsertField$Value; topic.field=topic", "MaskField$Value; fields=remark",
	"Cast$Value; spec=id:string", "TimestampConverter$Value; field=at; target.type=Date", "Flatten$Value",
	"ExtractField$Key; field=id",
}

func TestChain_PreservesChangeIdentity(t *testing.T) {
	orders := transformtest.NewTable("public.orders", "id:int4* at:timestamp note:text")
	in := orders.NewUpdate("", "1|2024-01-01 03:00:00|unchanged")
	in.IsKeyChange = true
	in.IsDuringSnapshot = true
	expected := *in
	out := transformtest.RunChain(t, transformtest.MustParseChain(t, rowPreservingSteps...), in,
		orders.NewChange(envelope.ControlSnapshotEnd, "", ""))
	transformtest.AssertRecords(t, out, transformtest.FormatRecord,
		"1|2024-01-01|unchanged|2023-12-31 20:00:00|u|all.public.orders-20230501", "NULL")
	if r := out[0]; r.Op != expected.Op || r.Position != expected.Position || r.TimeMicros != expected.TimeMicros ||
		!r.IsKeyChange || !r.IsDuringSnapshot || *r.Schema.Table != *orders.Table || !r.Schema.IsRouted {
		t.Errorf("got %+v", r)
	}
	// A control event has the rows' schema.
	const fields = "id at remark at_local@America/Denver __op topic"
	transformtest.AssertRecords(t, out, transformtest.FormatFields, fields, fields)
	transformtest.AssertRecords(t, out, transformtest.FormatTopic, "all.public.orders-20230501",
		"all.public.orders-20230501")
	var described []string
	for _, f := range out[0].Schema.Value.Fields {
		described = append(described, fmt.Sprint(f.Attnum, f.Schema.Origin.Type))
	}
	if actual := strings.Join(described, " "); actual != "1 2 3text 0timestamp 0 0" {
		t.Errorf("columns and origins: %s", actual)
	}
}

func TestChain_DropsControlEventsOnlyWithTable(t *testing.T) {
	orders := transformtest.NewTable("public.orders", "id:int4*")
	audit := transformtest.NewTable("public.audit", "id:int4*")
	records := func() []*envelope.Record {
		controlRecords := orders.NewInsert("2")
		controlRecords.Headers = []envelope.Header{{Key: "keep"}}
		return []*envelope.Record{
			orders.NewInsert("1"), controlRecords, orders.NewTombstone("1"),
			orders.NewChange(envelope.ControlTruncate, "", ""),
			audit.NewInsert("3"), audit.NewChange(envelope.ControlTruncate, "", ""),
		}
	}
	event := func(r envelope.Record) string { return fmt.Sprintf("%s %c", r.Schema.Table.Name, r.Op) }
	const filter = "Filter; predicate=p; /predicates=p; /predicates.p.type="
	transformtest.AssertRecords(t,
		transformtest.RunChain(t,
			transformtest.MustParseChain(t, filter+"TopicNameMatches; /predicates.p.pattern=.*audit"), records()...),
		event, "orders c", "orders c", "orders d", "orders T")
	transformtest.AssertRecords(t,
		transformtest.RunChain(t,
			transformtest.MustParseChain(t, filter+"HasHeaderKey; /predicates.p.name=keep; negate=true"), records()...),
		event, "orders c", "orders T", "audit T")
	transformtest.AssertRecords(t,
		transformtest.RunChain(t, transformtest.MustParseChain(t, filter+"RecordIsTombstone"), records()...), event,
		"orders c", "orders c", "orders T", "audit c", "audit T")

	outbox := transformtest.NewTable("public.outbox", "id:int4* aggregatetype:text aggregateid:text payload:text")
	transformtest.AssertRecords(t,
		transformtest.RunChain(t, transformtest.MustParseChain(t, "EventRouter"), outbox.NewInsert("1|order|7|{}"),
			outbox.NewChange(envelope.ControlTruncate, "", "")), transformtest.FormatTopic, "outbox.event.order")
}

func TestChain_DeadLettersOnlyItsOwnErrors(t *testing.T) {
	orders := transformtest.NewTable("public.orders", "id:int4* n:text")
	var rejected []string
	source := func(ctx context.Context, _ envelope.Checkpoint, deliver envelope.DeliverFunc) error {
		return transformtest.NewSource(orders.NewInsert("1|x"), orders.NewInsert("2|2"))(ctx, nil,
			func(b *envelope.Batch) error {
				b.DeadLetter = func(
					_ context.Context, _ envelope.Coordinates, stage envelope.Stage, cause error,
				) error {
					rejected = append(rejected, fmt.Sprint(stage, " ", cause))
					return nil
				}
				return deliver(b)
			})
	}
	destinationErr := errs.Code("TEST").Errorf("the destination rejects the record")
	err := transformtest.MustParseChain(t, "Cast$Value; spec=n:int8").Apply(source)(t.Context(), nil,
		func(b *envelope.Batch) error {
			return b.ForEach(func(*envelope.Record) error { return destinationErr })
		})
	if !errors.Is(err, destinationErr) || len(rejected) != 1 ||
		!strings.HasPrefix(rejected[0], "TRANSFORMATION [TRANSFORM_VALUE_INVALID] table public.orders, column n") {
		t.Error(err, rejected)
	}
}

func TestChain_LogsZoneRuleChangeOnce(t *testing.T) {
	orders := transformtest.NewTable("public.orders", "id:int4* at:timestamp")
	checkpoint := envelope.Checkpoint{"slot": "1"}
	start := func() (string, error) {
		var log strings.Builder
		source := func(ctx context.Context, from envelope.Checkpoint, deliver envelope.DeliverFunc) error {
			if len(from) != 1 {
				t.Errorf("the source sees %v", from)
			}
			return transformtest.NewSource(orders.NewInsert("1|NULL"))(ctx, from, deliver)
		}
		_, err := transformtest.CollectRecords(zerolog.New(&log).WithContext(t.Context()),
			transformtest.MustParseChain(t, transformtest.ConvertToDenverStep).Apply(source), checkpoint)
		return log.String(), err
	}
	denver, _ := tz.LoadZone("America/Denver")
	for i, reported := range []bool{false, false, true, false} {
		if reported {
			checkpoint["transform.zones"] = strings.Replace(checkpoint["transform.zones"], denver.Fingerprint(),
				"older",
				1)
		}
		if log, err := start(); err != nil || strings.Contains(log, "America/Denver") != reported {
			t.Errorf("start %d: %v, %q", i, err, log)
		}
	}
	checkpoint["transform.zones"] = `{"version":2}`
	_, err := start()
	transformtest.AssertError(t, err, "transform.zones has format version 2")
}

// runHotPath returns a function that takes the next of many rows through a chain.
func runHotPath(t testing.TB, chain transform.Chain, step time.Duration, use func(next func())) {
	const rows = 4000
	orders := transformtest.NewTable("public.orders", "id:int8* zone:text created:timestamptz shipped:timestamp")
	record := orders.NewInsert("1|UTC|NULL|NULL")
	zones := tz.ListZoneNames()[:400]
	value := record.Value
	row := record.Value.Items()[envelope.EnvelopeAfter]
	source := func(_ context.Context, _ envelope.Checkpoint, deliver envelope.DeliverFunc) error {
		return deliver(&envelope.Batch{ForEach: func(yield func(*envelope.Record) error) error {
			n := 0
			next := func() {
				n = (n + 1) % rows
				at := envelope.TimeValue(transformtest.CommitTime.Unix()+int64(n)*int64(step.Seconds())%(365*86400), 0,
					0)
				row.Items()[1] = envelope.StringValue(zones[n%len(zones)])
				row.Items()[2] = at
				row.Items()[3] = at
				record.Schema = orders.RecordSchema
				record.Value = value
				value.Items()[envelope.EnvelopeAfter] = row
				if err := yield(record); err != nil {
					t.Fatal(err)
				}
			}
			for range rows {
				next()
			}
			use(next)
			return nil
		}})
	}
	if err := chain.Apply(source)(t.Context(), nil, func(b *envelope.Batch) error {
		return b.ForEach(func(*envelope.Record) error { return nil })
	}); err != nil {
		t.Fatal(err)
	}
}

var hotChains = []struct {
	name  string
	step  time.Duration
	steps []string
}{
	{
		"one zone, by commit day",
		31 * time.Second,
		[]string{transformtest.ConvertToDenverStep, "TimestampRouterWithTz; tz=America/Denver"},
	},
	{
		"one zone, 365 days mixed",
		25 * time.Hour,
		[]string{
			transformtest.ConvertToDenverStep, "TimestampRouterWithTz; tz=America/Denver; timestamp.field=created",
		},
	},
	{
		"400 zones mixed",
		25 * time.Hour,
		[]string{"TimezoneConverter; timezone.field=zone", transformtest.RouteByZoneStep},
	},
	{
		"unwrapped",
		31 * time.Second,
		[]string{
			transformtest.ConvertToDenverStep + "; converted.suffix=_local",
			"ExtractNewRecordState; add.fields=op; add.headers=table", "Cast$Value; spec=id:string",
		},
	},
}

func TestChain_RowsDoNotAllocate(t *testing.T) {
	for _, c := range hotChains {
		runHotPath(t, transformtest.MustParseChain(t, c.steps...), c.step, func(next func()) {
			if n := testing.AllocsPerRun(1000, next); n > 0 {
				t.Errorf("%s: %v allocations a row", c.name, n)
			}
		})
	}
}

func BenchmarkChain(b *testing.B) {
	for _, c := range hotChains {
		b.Run(c.name, func(b *testing.B) {
			runHotPath(b, transformtest.MustParseChain(b, c.steps...), c.step, func(next func()) {
				for b.Loop() {
					next()
				}
			})
		})
	}
}
