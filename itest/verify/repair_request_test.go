package verify

import (
	"strings"
	"testing"
)

func TestRepair_UnsignedRequestsAreSkipped(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "postgres", "--name", "unsigned_requests")
	f.createEvents(5)
	f.snapshotAndStart()
	keyLists := []string{
		`[["1"],["1"],["77"]]`, `[["1') OR true --"]]`, `[["1","2"],[]]`, `[["\u0000"]]`,
		`[` + strings.Repeat(`["2"],`, 2000) + `["3"]]`,
	}
	for _, keys := range keyLists {
		request := `{"version":2,"slot":"unsigned_requests","tables":[{"schema":"public","name":"@events"}],"keys":` +
			keys +
			"}"
		f.source.Exec(t, "SELECT pg_logical_emit_message(true, 'walclock', $1::text)", f.expandPrefix(request))
	}
	f.addMicrosecond("@events", 4)
	assertContains(t, f.assertEqual(5, "--repair").Tables[0].Repair, "sent 1 row")
	if skippedCount := strings.Count(f.pipeline.Output(), "it is not signed"); skippedCount != len(keyLists) {
		t.Errorf("the pipeline skipped %d requests, expected %d", skippedCount, len(keyLists))
	}
}
