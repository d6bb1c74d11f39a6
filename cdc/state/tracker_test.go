package state

import (
	"slices"
	"testing"

	"github.com/walclock/walclock/cdc/catalog"
	"github.com/walclock/walclock/envelope"
)

// scanTransaction scans a transaction with one change of each table, and returns which of them are delivered.
func scanTransaction(tracker *Tracker, commitLSN envelope.LSN, tables ...*Table) (isDelivered []bool) {
	tracker.AdvanceTo(commitLSN)
	var seq uint64
	for _, table := range tables {
		seq += envelope.SeqStep
		isDelivered = append(isDelivered, tracker.ShouldDeliver(table, envelope.Position{LSN: commitLSN, Seq: seq}))
	}
	tracker.RecordCommit(Cursor{LSN: commitLSN + 1, CommitLSN: commitLSN, Seq: seq})
	return isDelivered
}

func assertConfirmableLSN(t *testing.T, tracker *Tracker, expected envelope.LSN) {
	t.Helper()
	tracker.NewConfirmFunc()()
	if actual := tracker.GetConfirmableLSN(); actual != expected {
		t.Errorf("confirmable LSN is %s, expected %s", actual, expected)
	}
}

// newHandover returns a tracker that defers the changes of snapshotted from LSN 100 on.
func newHandover() (tracker *Tracker, snapshotted, other *Table) {
	tables := NewRegistry()
	snapshotted = &Table{Name: catalog.TableName{Name: "snapshotted"}}
	other = &Table{Name: catalog.TableName{Name: "other"}}
	tables.Add(snapshotted)
	tables.Add(other)
	tracker = NewTracker(WALCheckpoint{Cursor: Cursor{LSN: 50}}, tables)
	requestAllRows(snapshotted)
	tracker.BeginDeferring(100)
	startSnapshot(snapshotted)
	return tracker, snapshotted, other
}

func TestTracker_HandoverDeliversEachChangeOnce(t *testing.T) {
	tracker, snapshotted, other := newHandover()
	assertDelivered := func(commitLSN envelope.LSN, expected ...bool) {
		t.Helper()
		if actual := scanTransaction(tracker, commitLSN, snapshotted, other); !slices.Equal(actual, expected) {
			t.Errorf("commit %s: delivered %v, expected %v", commitLSN, actual, expected)
		}
	}
	assertDelivered(110, false, true)
	assertDelivered(120, false, true)
	assertConfirmableLSN(t, tracker, 100)

	snapshotted.EndSnapshot()
	mustReplay := tracker.EndDeferring()
	if !mustReplay || tracker.GetStartLSN() != 100 || snapshotted.GetPhase() != PhaseCatchingUp {
		t.Fatalf("replay is %v from %s in phase %s, expected a catch-up from the snapshot's LSN",
			mustReplay, tracker.GetStartLSN(), snapshotted.GetPhase())
	}
	assertDelivered(110, true, false)
	assertConfirmableLSN(t, tracker, 111)

	tracker = NewTracker(tracker.Current, tracker.tables) // a restart, at which the slot repeats a transaction
	assertDelivered(110, false, false)
	assertDelivered(120, true, false)
	if snapshotted.GetPhase() != PhaseStreaming || tracker.Current.HasCatchUpCursor() {
		t.Errorf("phase is %s at %+v, expected streaming", snapshotted.GetPhase(), tracker.Current)
	}
	assertDelivered(130, true, true)
	assertConfirmableLSN(t, tracker, 131)
}

func TestTracker_HandoverWithoutDeferredChangesNeedsNoReplay(t *testing.T) {
	tracker, snapshotted, other := newHandover()
	scanTransaction(tracker, 110, other)
	snapshotted.EndSnapshot()
	mustReplay := tracker.EndDeferring()
	if mustReplay || snapshotted.GetPhase() != PhaseStreaming {
		t.Errorf("replay is %v in phase %s, expected streaming without a replay", mustReplay, snapshotted.GetPhase())
	}
	assertConfirmableLSN(t, tracker, 111)
}

func TestTracker_ConfirmsNothingUntilExpectedCommitIsSeen(t *testing.T) {
	tracker := NewTracker(WALCheckpoint{Slot: "s", Cursor: Cursor{LSN: 111, CommitLSN: 110}}, NewRegistry())
	tracker.ExpectLastCommit(100)
	tracker.MarkSent()
	assertConfirmableLSN(t, tracker, 0)
	if actual := tracker.GetStartLSN(); actual != 110 {
		t.Errorf("start LSN is %s, expected that of the last commit", actual)
	}
	tracker.ClearExpectedCommit()
	if !tracker.IsCheckpointDue(true) {
		t.Error("no checkpoint is due, so the slot would not be confirmed")
	}
	assertConfirmableLSN(t, tracker, 111)
}
