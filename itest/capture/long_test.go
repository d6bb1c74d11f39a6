//go:build long

package capture

import "testing"

func TestSnapshot_FiveMillionRowsResumeAfterCrash(t *testing.T) {
	assertSnapshotResumes(t, 5_000_000, 0)
}
