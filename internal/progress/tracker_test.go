package progress

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/walclock/walclock/cdc/replication"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
)

// fixture is a tracker with a fake source, destination, lag monitor and clock.
type fixture struct {
	tracker         *Tracker
	clock           time.Time
	slot            replication.SlotStatus
	sourceClockSkew time.Duration
	measureErr      error
	// deliver delivers a batch, and pendingAcks holds the OnDurable of each.
	deliver     envelope.DeliverFunc
	pendingAcks []func()
}

func newFixture() *fixture {
	f := &fixture{
		tracker: NewTracker("c"),
		clock:   time.Unix(1e9, 0),
		slot:    replication.SlotStatus{Exists: true, Active: true, WALEndLSN: 1, ConfirmedLSN: 1},
	}
	f.tracker.LagMonitor = f
	f.tracker.now = func() time.Time { return f.clock }
	f.restartSource()
	f.sendRecords()
	f.commitBatches()
	return f
}

func (f *fixture) restartSource() {
	f.pendingAcks = nil
	_ = f.tracker.WrapSource(func(_ context.Context, _ envelope.Checkpoint, deliver envelope.DeliverFunc) error {
		f.deliver = deliver
		return nil
	})(context.Background(), nil, func(b *envelope.Batch) error {
		f.pendingAcks = append(f.pendingAcks, b.OnDurable)
		return b.ForEach(func(*envelope.Record) error { return nil })
	})
}

func (f *fixture) Close() {}

func (f *fixture) Measure(context.Context, envelope.Checkpoint) (LagMeasurement, error) {
	slot := f.slot
	slot.ServerTime = f.clock.Add(f.sourceClockSkew)
	return LagMeasurement{Slot: &slot}, f.measureErr
}

func newBatch(records []envelope.Record) *envelope.Batch {
	return &envelope.Batch{ForEach: func(yield func(*envelope.Record) error) error {
		for i := range records {
			_ = yield(&records[i])
		}
		return nil
	}}
}

func (f *fixture) sendRecords(records ...envelope.Record) { _ = f.deliver(newBatch(records)) }

func (f *fixture) commitBatches() {
	for _, durable := range f.pendingAcks {
		durable()
	}
	f.pendingAcks = nil
}

// advanceSeconds advances the clock. In each second it calls each, unless it is nil, and then measures the lag.
func (f *fixture) advanceSeconds(seconds int, each func()) {
	for range seconds {
		f.clock = f.clock.Add(time.Second)
		if each != nil {
			each()
		}
		_ = measureLag(context.Background(), f.tracker)
	}
}

func (f *fixture) assertPhaseAndLag(t *testing.T, phase Phase, lag float64) {
	t.Helper()
	if v := f.tracker.GetSummary(DefaultStallTimeout); v.Phase != phase || v.LagSeconds == nil || *v.LagSeconds != lag {
		t.Errorf("got %v, expected %s with a lag of %v s", v.formatConnectorRow(), phase, lag)
	}
}

func newSchema(oid uint32) *envelope.RecordSchema {
	return &envelope.RecordSchema{Topic: "topic", Table: &envelope.Table{Schema: "s", Name: fmt.Sprint(oid), OID: oid}}
}

func (f *fixture) newChange() envelope.Record {
	return envelope.Record{
		Schema: newSchema(1), Op: envelope.OpCreate, TimeMicros: f.clock.Add(f.sourceClockSkew).UnixMicro(),
	}
}

func TestLag_IgnoresWALOfOtherTables(t *testing.T) {
	f := newFixture()
	f.advanceSeconds(100, func() { f.tracker.SetDeliveredLSN(f.slot.WALEndLSN); f.slot.WALEndLSN += 100 })
	f.assertPhaseAndLag(t, Idle, 0)
}

func TestStall_StartsAtFirstChangeAfterIdle(t *testing.T) {
	f := newFixture()
	f.advanceSeconds(3600, nil)
	f.slot.WALEndLSN++
	f.advanceSeconds(6, nil)
	f.assertPhaseAndLag(t, Streaming, 5)
	f.advanceSeconds(30, nil)
	f.assertPhaseAndLag(t, Stalled, 35)
}

func TestLag_CorrectsClockSkew(t *testing.T) {
	for _, ahead := range []time.Duration{-time.Hour, time.Hour} {
		f := newFixture()
		f.sourceClockSkew = ahead
		f.sendRecords(f.newChange())
		f.advanceSeconds(7, nil)
		f.assertPhaseAndLag(t, Streaming, 7)
	}
}

func TestLag_LastsUntilBatchIsDurable(t *testing.T) {
	f := newFixture()
	f.sendRecords(f.newChange())
	f.advanceSeconds(40, func() { f.slot.WALEndLSN += 100; f.tracker.SetDeliveredLSN(f.slot.WALEndLSN) })
	f.assertPhaseAndLag(t, Stalled, 40)
	f.commitBatches()
	f.advanceSeconds(4, nil)
	f.assertPhaseAndLag(t, Idle, 0)
}

func TestStall_NotDuringLargeTransaction(t *testing.T) {
	f := newFixture()
	part := newBatch([]envelope.Record{f.newChange()})
	part.IsMidTransaction = true
	f.advanceSeconds(100, func() { _ = f.deliver(part) })
	f.assertPhaseAndLag(t, Streaming, 100)
}

func TestBacklog_BoundsWALSamples(t *testing.T) {
	f := newFixture()
	f.tracker.SetState(Paused)
	f.advanceSeconds(10_001, func() { f.slot.WALEndLSN++ })
	f.assertPhaseAndLag(t, Phase(Paused), 10_000)
	if len(f.tracker.backlog.walSamples) > maxWALSamples {
		t.Errorf("%d WAL samples are kept", len(f.tracker.backlog.walSamples))
	}
}

func TestLag_UnknownWhileSourceIsUnreachable(t *testing.T) {
	f := newFixture()
	f.advanceSeconds(1, nil)
	f.measureErr = errors.New("refused")
	f.advanceSeconds(20, nil)
	if v := f.tracker.GetSummary(DefaultStallTimeout); v.LagSeconds != nil || v.LagBytes != nil ||
		len(v.Problems) != 1 {
		t.Errorf("got %+v, expected an unknown lag and the reason", v)
	}
	f.tracker.SetStateWithError(Retrying, f.measureErr)
	f.assertPhaseAndLag(t, Phase(Retrying), 20)
}

func TestSnapshot_RemovedWhenAbandoned(t *testing.T) {
	for kind, abandon := range map[string]func(*fixture){
		"PostgreSQL": (*fixture).restartSource, Kafka: func(f *fixture) { f.advanceSeconds(31, nil) },
	} {
		f := newFixture()
		f.tracker.Source.Kind = kind
		f.advanceSeconds(1, nil)
		f.sendRecords(envelope.Record{Schema: newSchema(1), Op: envelope.ControlSnapshotBegin})
		f.commitBatches()
		f.assertPhaseAndLag(t, Snapshotting, 0)
		abandon(f)
		f.assertPhaseAndLag(t, Idle, 0)
	}
}

func TestRowCount_OnlyDurableRowsByTable(t *testing.T) {
	schemas := []*envelope.RecordSchema{newSchema(1), newSchema(1), newSchema(1025), newSchema(2)}
	rapid.Check(t, func(t *rapid.T) {
		f := newFixture()
		expected := map[string]int64{}
		for range rapid.IntRange(1, 8).Draw(t, "batches") {
			var records []envelope.Record
			durable := rapid.Bool().Draw(t, "durable")
			for _, schema := range rapid.SliceOf(rapid.SampledFrom(schemas)).Draw(t, "schemas") {
				op := rapid.SampledFrom([]envelope.Op{envelope.OpCreate, envelope.OpRead, envelope.ControlTruncate}).
					Draw(t, "op")
				records = append(records, envelope.Record{Schema: schema, Op: op})
				if durable && !op.IsControl() {
					expected[schema.Table.String()]++
				}
			}
			f.sendRecords(records...)
			if durable {
				f.commitBatches()
			} else {
				f.restartSource()
			}
		}
		for _, table := range f.tracker.GetView(DefaultStallTimeout).Tables {
			expected[table.Name] -= table.RowCount
		}
		for table, missing := range expected {
			if missing != 0 {
				t.Fatalf("%s lacks %d rows", table, missing)
			}
		}
	})
}

func newInterleavedBatch(rows int) *envelope.Batch {
	schemas := []*envelope.RecordSchema{newSchema(1), newSchema(2), newSchema(3)}
	records := make([]envelope.Record, rows)
	for i := range records {
		records[i] = envelope.Record{Schema: schemas[i%len(schemas)], Op: envelope.OpCreate, TimeMicros: 1}
	}
	return newBatch(records)
}

func TestWrapSource_NoAllocationOrClockReadPerRow(t *testing.T) {
	cost := func(rows int) (allocations float64, clockReadCount int) {
		f := newFixture()
		batch := newInterleavedBatch(rows)
		f.tracker.now = func() time.Time { clockReadCount++; return f.clock }
		allocations = testing.AllocsPerRun(20, func() { _ = f.deliver(batch); f.commitBatches() })
		return allocations, clockReadCount
	}
	few := fmt.Sprint(cost(3))
	many := fmt.Sprint(cost(3000))
	if few != many {
		t.Errorf("allocations and clock reads are %s for 3 rows and %s for 3000", few, many)
	}
}

func BenchmarkWrapSource_ThousandRows(b *testing.B) {
	f := newFixture()
	batch := newInterleavedBatch(1000)
	for b.Loop() {
		_ = f.deliver(batch)
		f.commitBatches()
	}
}

func TestPrintViews_SnapshotsRemediesAndEscaping(t *testing.T) {
	f := newFixture()
	batch := newBatch(nil)
	batch.Snapshots = []envelope.SnapshotProgress{{Table: "s.\x1b[2Jt", RowCount: 250, TotalRowCount: 1000}}
	_ = f.deliver(batch)
	f.commitBatches()
	f.tracker.SetStateWithError(Failed,
		errors.Join(errs.FormatTooNew.Errorf("one").WithRemedy("fix it"),
			errs.FormatUnreadable.Errorf("two").WithRemedy("fix that")))
	var out strings.Builder
	if err := PrintViews(&out, []View{f.tracker.GetView(DefaultStallTimeout)}, false); err != nil {
		t.Fatal(err)
	}
	for _, expected := range []string{
		"25% of about 1,000 rows, tables left: 1", `"s.\x1b[2Jt"`, "c: [FORMAT_TOO_NEW] one\n  Remedy: fix it\n",
		"c: [FORMAT_UNREADABLE] two\n  Remedy: fix that\n",
	} {
		if !strings.Contains(out.String(), expected) {
			t.Errorf("%q is not in:\n%s", expected, &out)
		}
	}
}

func TestView_JSONMembers(t *testing.T) {
	tracker := NewTracker("c")
	tracker.SetStateWithError(Failed, errs.FormatTooNew.Errorf("a. Remedy: b").WithRemedy("upgrade"))
	tracker.tables.setSnapshot(envelope.SnapshotProgress{Table: "s.t", RowCount: 1, TotalRowCount: 2})
	const expected = `{"name":"c","state":"failed","phase":"failed","from":{"kind":""},"to":{"kind":""},"rows":0,` +
		`"nulled":0,"removed_rows":0,"errors":1,"lag_seconds":null,"lag_bytes":null,"stalled_seconds":0,` +
		`"copy":{"rows":1,"total":2,"done":false},"tables_left":1,` +
		`"problems":[{"code":"FORMAT_TOO_NEW","cause":"a. Remedy: b","remedy":"upgrade"}],` +
		`"tables":[{"name":"s.t","rows":0,"copy":{"rows":1,"total":2,"done":false}}]}`
	actual, err := json.Marshal(tracker.GetView(DefaultStallTimeout))
	if err != nil || string(actual) != expected {
		t.Errorf("got %s (%v), expected %s", actual, err, expected)
	}
}
