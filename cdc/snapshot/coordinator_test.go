package snapshot

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/rs/zerolog"

	"github.com/walclock/walclock/cdc/catalog"
	"github.com/walclock/walclock/cdc/event"
	"github.com/walclock/walclock/cdc/privacy"
	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/cdc/state"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/pgclient"
)

const runLSN = 100

// fixture has a coordinator whose run, of one table at runLSN, has no connections: the test supplies its batches.
type fixture struct {
	coordinator *Coordinator
	compiler    event.Compiler
	table       *state.Table
	mustReplay  bool
	err         error
}

func (f *fixture) Refresh(context.Context) error { return nil }

func (f *fixture) GetCompiler() event.Compiler { return f.compiler }

func newFixture(t *testing.T) *fixture {
	identity := func(name string) string { return name }
	config := &settings.Config{
		Connection: &pgx.ConnConfig{},
		Events:     settings.EventConfig{AdjustSchemaName: identity, AdjustFieldName: identity},
	}
	cat := &catalog.Catalog{
		ByOID: map[uint32]*catalog.Relation{1: {OID: 1, CanSelect: true}}, Types: catalog.Types{23: {Name: "int4"}},
	}
	columns := []catalog.Column{{Attnum: 1, Name: "id", Type: 23, Modifier: -1}}
	f := &fixture{table: &state.Table{Schema: catalog.TableSchema{OID: 1, Columns: columns, Key: []string{"id"}}}}
	tables := state.NewRegistry()
	tables.Add(f.table)
	f.compiler = event.Compiler{Config: config, Catalog: cat, Lineage: privacy.NewLineage(config), Tables: tables}
	f.coordinator = &Coordinator{
		Config: config, Log: new(zerolog.Nop()), Lifecycle: &state.Lifecycle{}, Tables: tables,
		Checkpoints: state.NewTracker(state.WALCheckpoint{}, tables), Schemas: f, Queue: &event.Queue{},
	}
	t.Cleanup(f.coordinator.Close)
	return f
}

type step = func(*fixture)

func requestAt(minLSN envelope.LSN, conditions ...string) step {
	return func(f *fixture) {
		f.compiler.Tables.RequestSnapshot(f.table, minLSN, state.RowFilter{Conditions: conditions})
	}
}

func openRun(f *fixture) {
	f.coordinator.run = newRun(runLSN, f.compiler.Config, f.compiler.Catalog, f.compiler.Tables)
	f.coordinator.runState = RunWaitingForLSN
}

func advanceTo(lsn envelope.LSN) step {
	return func(f *fixture) { f.err = f.coordinator.AdvanceTo(lsn) }
}

func deliverBatch(batch rowBatch) step {
	return func(f *fixture) {
		delivered := batch
		delivered.snapshot = f.coordinator.run.snapshots[0]
		f.err = errors.Join(
			f.coordinator.run.workers.output.put(context.Background(), &delivered),
			f.coordinator.DeliverRows(func(mustReplay bool) error {
				f.mustReplay = mustReplay
				return nil
			}))
	}
}

func scanChange(f *fixture) {
	f.coordinator.Checkpoints.AdvanceTo(runLSN + 10)
	f.coordinator.Checkpoints.ShouldDeliver(f.table, envelope.Position{LSN: runLSN + 10, Seq: envelope.SeqStep})
}

func TestCoordinator_RunStates(t *testing.T) {
	const begin, rows, end = event.KindSnapshotBegin, event.KindSnapshotRows, event.KindSnapshotEnd
	reachRun := advanceTo(runLSN)
	someRows := deliverBatch(rowBatch{rows: event.Rows{Count: 2}})
	lastRows := deliverBatch(rowBatch{rows: event.Rows{Count: 1}, endsChunk: true, endsTable: true})
	badCondition := deliverBatch(rowBatch{err: &pgconn.PgError{Code: pgclient.SyntaxError}})
	waitForTransactions := func(f *fixture) { f.coordinator.WaitForTransactions() }
	dropTable := func(f *fixture) { f.table.MarkDropped(runLSN) }
	dropKey := func(f *fixture) { f.table.Schema.Key = nil }
	for _, test := range []struct {
		name          string
		steps         []step
		expectedState RunState
		expectedPhase state.Phase
		expectedKinds []event.Kind
	}{
		{"no request", nil, RunIdle, state.PhaseStreaming, nil},
		{"open transactions", []step{requestAt(0), waitForTransactions},
			RunWaitingForTransactions, state.PhaseSnapshotPending, nil},
		{"stream below the run", []step{requestAt(0), openRun, advanceTo(runLSN - 1)},
			RunWaitingForLSN, state.PhaseSnapshotPending, nil},
		{"request above the run", []step{requestAt(0), openRun, requestAt(runLSN + 1), reachRun},
			RunIdle, state.PhaseSnapshotPending, nil},
		{"table dropped", []step{requestAt(0), openRun, dropTable, reachRun}, RunIdle, state.PhaseDropped, nil},
		{"reading", []step{requestAt(0), openRun, reachRun, someRows},
			RunReading, state.PhaseSnapshotting, []event.Kind{begin, rows}},
		{"no key", []step{dropKey, requestAt(0), openRun, reachRun},
			RunReading, state.PhaseSnapshotting, []event.Kind{event.KindSnapshotTruncate, begin}},
		{"complete", []step{requestAt(0), openRun, reachRun, someRows, lastRows},
			RunIdle, state.PhaseStreaming, []event.Kind{begin, rows, rows, end}},
		{"deferred change", []step{requestAt(0), openRun, reachRun, scanChange, lastRows},
			RunIdle, state.PhaseCatchingUp, []event.Kind{begin, rows, end}},
		{"partial snapshot", []step{requestAt(0, "id = 1"), openRun, reachRun, lastRows},
			RunIdle, state.PhaseStreaming, []event.Kind{rows}},
		{"failed condition", []step{requestAt(0, "id ="), openRun, reachRun, badCondition},
			RunIdle, state.PhaseSnapshotPending, nil},
	} {
		t.Run(test.name, func(t *testing.T) {
			f := newFixture(t)
			for _, apply := range test.steps {
				apply(f)
				if f.err != nil {
					t.Fatal(f.err)
				}
			}
			if f.coordinator.GetState() != test.expectedState || f.table.GetPhase() != test.expectedPhase {
				t.Errorf("run state is %d and phase is %s, expected %d and %s",
					f.coordinator.GetState(), f.table.GetPhase(), test.expectedState, test.expectedPhase)
			}
			if f.mustReplay != (test.expectedPhase == state.PhaseCatchingUp) {
				t.Errorf("mustReplay is %v in phase %s", f.mustReplay, test.expectedPhase)
			}
			var kinds []event.Kind
			var lastSeq uint64
			for _, queued := range f.coordinator.Queue.Events {
				if queued.Position.LSN != runLSN-1 || queued.Position.Seq <= lastSeq {
					t.Errorf("position is %v, expected one just below the run and after sequence %d", queued.Position,
						lastSeq)
				}
				kinds = append(kinds, queued.Kind)
				lastSeq = queued.Position.Seq
			}
			if !slices.Equal(kinds, test.expectedKinds) {
				t.Errorf("event kinds are %v, expected %v", kinds, test.expectedKinds)
			}
		})
	}
}
