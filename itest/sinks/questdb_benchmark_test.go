package sinks

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/itest/servers"
	"github.com/walclock/walclock/sink"
)

// BenchmarkQuestDBInserts measures the sink alone, until its rows are visible, in batches of 20,000.
func BenchmarkQuestDBInserts(b *testing.B) {
	db := startPrivateQuestDB(b, servers.Options{Benchmark: true})
	for _, tables := range []int{1, 200} {
		b.Run(fmt.Sprint(tables, " tables"), func(b *testing.B) {
			prefix := fmt.Sprint("run", tables, "_", b.N, "_", time.Now().UnixNano())
			cfg, target := connectors.ParseQuestDBSink(config.NewKeys(settings{
				"client.conf.string": "http::addr=" + db.Addr, "table": prefix + "${source.table}",
			}))
			cfg.Name = prefix
			var records []envelope.Record
			for i := range tables {
				orders := newScriptTable(fmt.Sprint("orders", i), "id int8 key", "customer_id int4 required",
					"status text required", "amount numeric(12,2) required",
					"weight float8", "paid bool required", "ref uuid required", "note text",
					"created_at timestamptz @America/Denver", "shipped_at timestamp @America/Denver")
				records = append(records,
					orders.insert("1234567", "34567", "shipped", "12345.67", "4938.142857142857", "t",
						"c4ca4238-a0b9-2382-0dcc-509a6f75849b",
						"note eccbc87e4b5ce2fe28308fd9f2a7baf3e4da3b7fbbce2345d7772b0674a318d5",
						"2026-01-01 00:00:31.000123+00", "2026-01-02 00:00:31.000457")...)
			}
			insert := func(from, to int) {
				servers.Must(b,
					sink.Apply(b.Context(), cfg, target, func(
						_ context.Context, _ envelope.Checkpoint, deliver envelope.DeliverFunc,
					) (err error) {
						for n := from; n < to && err == nil; {
							err = deliver(&envelope.Batch{
								Checkpoint: envelope.Checkpoint{"next": fmt.Sprint(n)},
								ForEach: func(yield func(*envelope.Record) error) (err error) {
									var r envelope.Record
									for end := min(to, n+20_000); n < end && err == nil; n++ {
										r = records[n%tables]
										r.Position = envelope.Position{
											LSN: envelope.LSN(1 + n/100), Seq: uint64(n%100+1) * envelope.SeqStep,
										}
										r.TimeMicros = scriptStart.UnixMicro() + int64(n/100)
										err = yield(&r)
									}
									return err
								},
							})
						}
						return err
					}))
			}
			insert(0, tables)
			b.ResetTimer()
			insert(tables, tables+b.N)
			b.StopTimer()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "rows/s")
		})
	}
}
