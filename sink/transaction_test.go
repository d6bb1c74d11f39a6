package sink

import (
	"maps"
	"testing"
	"time"

	"github.com/walclock/walclock/envelope"
)

func newCommitPoint(checkpoint envelope.Checkpoint) *commitPoint {
	return &commitPoint{checkpoint: checkpoint, onDurable: []func(){func() {}}}
}

func TestTransaction_Transitions(t *testing.T) {
	open := (*transaction).openSourceTransaction
	end := func(tx *transaction) { tx.endSourceTransaction(newCommitPoint(nil)) }
	commit := func(tx *transaction) { tx.markCommitted(time.Unix(1, 0)) }
	type transitions = []func(*transaction)
	for name, test := range map[string]struct {
		transitions transitions
		expected    transactionState
	}{
		"initial":                      {nil, stateIdle},
		"idle, open":                   {transitions{open}, stateOpen},
		"idle, end":                    {transitions{end}, stateCommitPending},
		"open, open":                   {transitions{open, open}, stateOpen},
		"open, end":                    {transitions{open, end}, stateCommitPending},
		"pending, open":                {transitions{end, open}, stateOpenCommitPending},
		"pending, end":                 {transitions{end, end}, stateCommitPending},
		"pending, commit":              {transitions{end, commit}, stateIdle},
		"open and pending, open":       {transitions{end, open, open}, stateOpenCommitPending},
		"open and pending, end":        {transitions{end, open, end}, stateCommitPending},
		"open and pending, commit":     {transitions{end, open, commit}, stateOpen},
		"split transaction, committed": {transitions{open, open, end, commit}, stateIdle},
	} {
		var tx transaction
		for _, apply := range test.transitions {
			apply(&tx)
		}
		if tx.state != test.expected {
			t.Errorf("%s: expected state %d, actual %d", name, test.expected, tx.state)
		}
		if tx.hasPendingCommit() != (tx.pending != nil) {
			t.Errorf("%s: state %d has the pending commit %v", name, tx.state, tx.pending)
		}
	}
}

func TestTransaction_MergesDeferredCommits(t *testing.T) {
	var tx transaction
	tx.endSourceTransaction(newCommitPoint(envelope.Checkpoint{"a": "1", "b": "1"}))
	tx.endSourceTransaction(newCommitPoint(envelope.Checkpoint{"b": "2"}))
	expected := envelope.Checkpoint{"a": "1", "b": "2"}
	if !maps.Equal(tx.pending.checkpoint, expected) || len(tx.pending.onDurable) != 2 {
		t.Errorf("expected %v and 2 callbacks, actual %+v", expected, tx.pending)
	}
}

func TestTransaction_DefersCommitOnlyInBacklog(t *testing.T) {
	tx := transaction{committedAt: time.Unix(1, 0)}
	for _, test := range []struct {
		batchBytes int
		elapsed    time.Duration
		expected   bool
	}{
		{minBacklogBytes, maxCommitInterval - 1, true},
		{minBacklogBytes, maxCommitInterval, false},
		{minBacklogBytes - 1, 0, false},
	} {
		if actual := tx.canDeferCommit(test.batchBytes, tx.committedAt.Add(test.elapsed)); actual != test.expected {
			t.Errorf("%d bytes after %v: expected %t, actual %t", test.batchBytes, test.elapsed, test.expected, actual)
		}
	}
}
