package reader

import (
	"testing"

	"github.com/walclock/walclock/internal/errs"
)

func TestNewCommitLog_StateFromCheckpoint(t *testing.T) {
	for name, test := range map[string]struct {
		checkpoint     *logCheckpoint
		expectedState  logState
		expectedOffset kafkaOffset
	}{
		"no checkpoint":  {nil, logNew, 0},
		"same topic ID":  {&logCheckpoint{TopicID: currentID.String(), NextOffset: 7}, logResumed, 7},
		"other topic ID": {&logCheckpoint{TopicID: previousID.String(), NextOffset: 7}, logRecreated, 0},
	} {
		log := newCommitLog("log", currentID, test.checkpoint)
		if log.state != test.expectedState || log.cursor.offset != test.expectedOffset {
			t.Errorf("%s: state %d at offset %d, expected %d at %d", name, log.state, log.cursor.offset,
				test.expectedState, test.expectedOffset)
		}
	}
}

func TestCommitLog_Transitions(t *testing.T) {
	skip := func(log *commitLog) error {
		log.skipToOffset(5)
		return nil
	}
	follow := func(log *commitLog) error {
		log.startFollowing()
		return nil
	}
	end := func(log *commitLog) error {
		log.endTransaction()
		return nil
	}
	begin := (*commitLog).beginTransaction
	markDeleted := (*commitLog).markDeleted
	for i, test := range []struct {
		initial      logState
		transition   func(*commitLog) error
		expected     logState
		expectsError bool
	}{
		{logNew, skip, logNew, false},
		{logNew, follow, logFollowing, false},
		{logRecreated, follow, logRecreated, false},
		{logRecreated, skip, logResumed, false},
		{logResumed, follow, logFollowing, false},
		{logFollowing, begin, logInTransaction, false},
		{logFollowing, markDeleted, logDeleted, false},
		{logInTransaction, follow, logInTransaction, false},
		{logInTransaction, skip, logInTransaction, false},
		{logInTransaction, end, logFollowing, false},
		{logInTransaction, markDeleted, logDeleted, true},
		{logDeleted, begin, logDeleted, true},
		{logDeleted, end, logDeleted, false},
		{logDeleted, follow, logDeleted, false},
	} {
		log := &commitLog{state: test.initial}
		err := test.transition(log)
		if log.state != test.expected || (err != nil) != test.expectsError || errs.IsFatal(err) {
			t.Errorf("case %d: state %d with error %v, expected state %d", i, log.state, err, test.expected)
		}
	}
}
