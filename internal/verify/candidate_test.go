package verify

import (
	"testing"

	"github.com/walclock/walclock/internal/errs"
)

func TestCandidate_ConfirmedOnlyByStablePass(t *testing.T) {
	for _, c := range []struct {
		name                                          string
		isCaughtUp, hasSourceChanged, isTargetChanged bool
		expectedCount                                 int
	}{
		{"stable", true, false, false, 2},
		{"target is behind", false, false, false, 0},
		{"source row was written", true, true, false, 0},
		{"target row was written", true, false, true, 0},
	} {
		subject := candidate{stablePassCount: 1, hasSourceChanged: c.hasSourceChanged}
		if c.isTargetChanged {
			subject.target.digestSum = digest{1}
		}
		subject.finishPass(c.isCaughtUp)
		if subject.stablePassCount != c.expectedCount {
			t.Errorf("%s: %d stable passes, expected %d", c.name, subject.stablePassCount, c.expectedCount)
		}
	}
}

func TestMarkNotCompared_KeepsCode(t *testing.T) {
	result := newTable().markNotCompared(errs.VerifyZoneUnknown.Errorf("unknown zone"))
	if result.Status != NotCompared || result.Code != errs.VerifyZoneUnknown {
		t.Errorf("got %+v", result)
	}
}
