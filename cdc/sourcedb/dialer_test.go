package sourcedb

import (
	"slices"
	"testing"
)

func TestDialer_ApplicationNamesAreStable(t *testing.T) {
	dialer := Dialer{SlotName: "shop"}
	actual := []string{dialer.GetApplicationName(), dialer.GetSnapshotApplicationName()}
	if expected := []string{"walclock shop", "walclock copy shop"}; !slices.Equal(actual, expected) {
		t.Errorf("application names are %q, expected %q", actual, expected)
	}
}
