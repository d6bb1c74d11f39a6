package reader

import (
	"testing"

	"github.com/walclock/walclock/internal/errs"
)

var (
	ordersPartition = topicPartition{Topic: "orders"}
	currentID       = topicID{1}
	previousID      = topicID{2}
)

func TestNewPartition_StateFromCheckpoint(t *testing.T) {
	external := partitionCheckpoint{TopicID: currentID.String(), NextOffset: 7}
	listed := partitionCheckpoint{TopicID: currentID.String(), NextOffset: 7, LogID: "log"}
	recreatedExternal := partitionCheckpoint{TopicID: previousID.String(), NextOffset: 7}
	recreatedListed := partitionCheckpoint{TopicID: previousID.String(), NextOffset: 7, LogID: "log"}
	for name, test := range map[string]struct {
		checkpoint     partitionCheckpoint
		mode           readMode
		expectedState  partitionState
		expectedOffset kafkaOffset
		expectedCode   errs.Code
	}{
		"no checkpoint":            {partitionCheckpoint{}, readAllLogs, partitionUnpositioned, 0, ""},
		"external record last":     {external, readAllLogs, partitionTailing, 7, ""},
		"listed record last":       {listed, readAllLogs, partitionPaused, 7, ""},
		"single log":               {external, readSingleLog, partitionPaused, 7, ""},
		"group member":             {listed, readAsGroupMember, partitionTailing, 7, ""},
		"recreated after listed":   {recreatedListed, readAllLogs, partitionUnpositioned, 0, ""},
		"recreated after external": {checkpoint: recreatedExternal, expectedCode: errs.KafkaRecordsLost},
		"recreated in group": {
			checkpoint: recreatedListed, mode: readAsGroupMember, expectedCode: errs.KafkaRecordsLost,
		},
	} {
		p, err := newPartition(ordersPartition, currentID, test.checkpoint, test.mode)
		if errs.CodeOf(err) != test.expectedCode {
			t.Errorf("%s: got error %v, expected code %q", name, err, test.expectedCode)
		} else if err == nil && (p.state != test.expectedState || p.cursor.offset != test.expectedOffset) {
			t.Errorf("%s: state %d at offset %d, expected %d at %d", name, p.state, p.cursor.offset,
				test.expectedState, test.expectedOffset)
		}
	}
}

func TestPartition_Transitions(t *testing.T) {
	position := func(p *partition) { p.setStartOffset(3, readAllLogs) }
	positionInSingleLog := func(p *partition) { p.setStartOffset(3, readSingleLog) }
	inherit := func(p *partition) { p.setInheritedOffset(3, readAllLogs) }
	resume := func(p *partition) { p.resumeTail(9) }
	for i, test := range []struct {
		initial    partitionState
		transition func(*partition)
		expected   partitionState
	}{
		{partitionUnpositioned, position, partitionTailing},
		{partitionUnpositioned, positionInSingleLog, partitionPaused},
		{partitionUnpositioned, inherit, partitionTailing},
		{partitionUnpositioned, resume, partitionUnpositioned},
		{partitionTailing, (*partition).pause, partitionPaused},
		{partitionTailing, (*partition).markDeleted, partitionDeleted},
		{partitionPaused, resume, partitionTailing},
		{partitionPaused, (*partition).markDeleted, partitionDeleted},
		{partitionDeleted, (*partition).pause, partitionDeleted},
		{partitionDeleted, resume, partitionDeleted},
	} {
		p := &partition{state: test.initial}
		test.transition(p)
		if p.state != test.expected {
			t.Errorf("case %d: state %d, expected %d", i, p.state, test.expected)
		}
	}
}
