package state

import (
	"reflect"
	"testing"

	"github.com/walclock/walclock/cdc/catalog"
)

func requestAllRows(t *Table) { t.RequestSnapshot(10, RowFilter{}) }

func requestSomeRows(t *Table) { t.RequestSnapshot(10, RowFilter{Conditions: []string{"id = 1"}}) }

func startSnapshot(t *Table) { t.StartSnapshot(700, true, true) }

func markDropped(t *Table) { t.MarkDropped(20) }

func TestPhase_Transitions(t *testing.T) {
	type steps = []func(*Table)
	end := (*Table).EndSnapshot
	catchUp := (*Table).FinishCatchUp
	restore := (*Table).markRestored
	for _, test := range []struct {
		name     string
		steps    steps
		expected Phase
	}{
		{"new table", nil, PhaseStreaming},
		{"request", steps{requestAllRows}, PhaseSnapshotPending},
		{"start", steps{requestAllRows, startSnapshot}, PhaseSnapshotting},
		{"end", steps{requestAllRows, startSnapshot, end}, PhaseCatchingUp},
		{"catch up", steps{requestAllRows, startSnapshot, end, catchUp}, PhaseStreaming},
		{"request during snapshot", steps{requestAllRows, startSnapshot, requestAllRows}, PhaseSnapshotting},
		{"end with request", steps{requestAllRows, startSnapshot, requestAllRows, end}, PhaseSnapshotPending},
		{"catch up when interrupted", steps{requestAllRows, startSnapshot, catchUp}, PhaseSnapshotting},
		{"new slot", steps{requestAllRows, startSnapshot, (*Table).ResetForNewSlot}, PhaseStreaming},
		{"drop", steps{requestAllRows, startSnapshot, markDropped}, PhaseDropped},
		{"drop cancels request", steps{requestAllRows, markDropped, restore}, PhaseStreaming},
		{"restore", steps{markDropped, requestAllRows, restore}, PhaseSnapshotPending},
	} {
		table := &Table{}
		for _, step := range test.steps {
			step(table)
		}
		if actual := table.GetPhase(); actual != test.expected {
			t.Errorf("%s: phase is %s, expected %s", test.name, actual, test.expected)
		}
	}
}

func TestStartSnapshot_InterruptedSnapshot(t *testing.T) {
	keep := func(*Table) {}
	for _, test := range []struct {
		name                  string
		change                func(*Table)
		hasKey, isReadByPages bool
		expectedNextPage      int64
	}{
		{"resumes", keep, true, true, 5},
		{"resumes before a partial request", requestSomeRows, true, true, 5},
		{"restarts for a full request", requestAllRows, true, true, 0},
		{"restarts after a rewrite", func(t *Table) { t.Schema.Filenodes = map[uint32]uint32{1: 2} }, true, true, 0},
		{"restarts without a key", keep, false, true, 0},
		{"restarts without pages", keep, true, false, 0},
	} {
		table := &Table{Schema: catalog.TableSchema{Filenodes: map[uint32]uint32{1: 1}}}
		requestAllRows(table)
		startSnapshot(table)
		table.ActiveSnapshot.NextPage = 5
		test.change(table)
		isResumed := table.StartSnapshot(800, test.hasKey, test.isReadByPages)
		if actual := table.ActiveSnapshot.NextPage; actual != test.expectedNextPage || isResumed != (actual > 0) {
			t.Errorf("%s: next page is %d (resumed: %v), expected %d", test.name, actual, isResumed,
				test.expectedNextPage)
		}
	}
}

func TestRequestSnapshot_MergesRequests(t *testing.T) {
	table := &Table{}
	table.RequestSnapshot(30, RowFilter{Conditions: []string{"id = 2"}, IsFromSignal: true})
	requestSomeRows(table)
	expected := &SnapshotRequest{MinLSN: 30, RowFilter: RowFilter{Conditions: []string{"id = 1", "id = 2"}}}
	if !reflect.DeepEqual(table.PendingSnapshot, expected) {
		t.Errorf("request is %+v, expected %+v", table.PendingSnapshot, expected)
	}
	requestAllRows(table)
	requestSomeRows(table)
	if !table.HasPendingFullSnapshot() {
		t.Errorf("request is %+v, expected all rows", table.PendingSnapshot)
	}
}
