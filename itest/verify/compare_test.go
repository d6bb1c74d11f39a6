package verify

import (
	"fmt"
	"strings"
	"testing"

	"github.com/walclock/walclock/internal/verify"
	"github.com/walclock/walclock/itest/servers"
)

func assertFindsAndRepairs(f *fixture) {
	f.createEvents(2000)
	f.snapshotAndStart()
	f.assertEqual(2000)

	f.addMicrosecond("@events", 77)
	f.deleteTargetRow(500)
	f.insertTargetRow(9000)
	f.assertDifferences("different 77 at", "missing 500", "extra 9000")
	stdout, stderr, _ := f.runVerify(1)
	for _, line := range []string{"different id=77: at\n", "missing   id=500\n", "extra     id=9000\n"} {
		if !strings.Contains(stdout, line) {
			f.Errorf("the output does not contain %q:\n%s", line, stdout)
		}
	}
	if strings.Contains(stdout+stderr, "confidential") {
		f.Errorf("the output contains a row value:\n%s%s", stdout, stderr)
	}
	if repair := f.assertEqual(2000, "--repair").Tables[0].Repair; !strings.Contains(repair, "sent 3 rows") {
		f.Errorf("unexpected repair result: %s", repair)
	}
	f.assertEqual(2000)
}

func TestRepair_DirectPipeline(t *testing.T) {
	runForEachTarget(t, assertFindsAndRepairs, "--timezone", timeZone)
}

func TestRepair_KafkaPipeline(t *testing.T) {
	kafka := servers.NewKafkaBroker(t)
	runForEachTarget(t, func(f *fixture) {
		f.arguments = append(f.arguments, "--name", kafka.Prefix+f.targetKind)
		assertFindsAndRepairs(f)
	}, "--timezone", timeZone, "--kafka", kafka.Addr)
}

func TestRepair_TruncatedDifferencesTriggerSnapshot(t *testing.T) {
	f := newFixture(t, "postgres")
	f.createEvents(5000)
	f.snapshotAndStart()
	f.execTarget("UPDATE @events SET note = NULL WHERE id > 100; INSERT INTO @events VALUES (-1)")
	if table := f.getReport(1).Tables[0]; table.Status != verify.Differs || !table.HasMore ||
		len(table.Differences) != 1000 {
		t.Fatalf("%s with %d differences, more: %t", table.Status, len(table.Differences), table.HasMore)
	}
	if repair := f.assertEqual(5000, "--repair").Tables[0].Repair; !strings.Contains(repair, "the whole table") {
		t.Errorf("unexpected repair result: %s", repair)
	}
}

func TestVerify_KeylessRowsAreCounted(t *testing.T) {
	runForEachTarget(t, func(f *fixture) {
		f.execSource(`CREATE TABLE @log (id int, word text); ALTER TABLE @log REPLICA IDENTITY FULL;
			INSERT INTO @log VALUES (1, 'a'), (1, 'a'), (1, 'a'), (2, NULL), (2, ''), (3, 'c')`)
		f.snapshotAndStart()
		f.execSource("DELETE FROM @log WHERE id = 3")
		f.assertEqual(-1)
		f.execTarget("UPDATE @log SET id = 4 WHERE id = 1")
		f.execTarget("UPDATE @log SET word = '' WHERE id = 2")
		f.assertDifferences("missing 1,a x3", "missing 2,NULL", "extra 2,", "extra 4,a x3")
		f.assertEqual(5, "--repair")
	})
}

func TestVerify_SoftDeleteAndHistoryCompareCurrentRows(t *testing.T) {
	for _, targetKind := range []string{"postgres", "mysql"} {
		for _, mode := range []string{"soft-delete", "history"} {
			t.Run(targetKind+"/"+mode, func(t *testing.T) {
				t.Parallel()
				f := newFixture(t, targetKind, "--timezone", timeZone)
				f.addSettings("walclock.mode=" + mode)
				f.createEvents(50)
				f.snapshotAndStart()
				f.execSource("DELETE FROM @events WHERE id <= 10; UPDATE @events SET at = now() WHERE id <= 20")
				f.assertEqual(-1)
				f.addMicrosecond("@events", 5)
				f.addMicrosecond("@events", 15)
				f.assertDifferences("different 15 at")
				f.assertEqual(40, "--repair")
			})
		}
	}
}

func TestVerify_StoppedPipeline(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "postgres")
	f.createEvents(10)
	f.replicateOnce()
	f.assertEqual(10)
	f.execSource("UPDATE @events SET note = 'new' WHERE id = 3")
	f.addMicrosecond("@events", 4)
	table := f.getReport(1, "--repair").Tables[0]
	if table.Status != verify.Inconclusive || !strings.Contains(table.Reason, "stopped") ||
		len(table.Differences) != 2 || !table.Differences[0].IsInconclusive {
		t.Fatalf("unexpected result: %+v", table)
	}
	f.replicateOnce() // processes the pending repair request
	f.assertEqual(10)
}

func TestVerify_LaggingPipeline(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "postgres")
	f.createEvents(10)
	f.snapshotAndStart()
	lockingTx, err := f.target.Pool.Begin(t.Context())
	servers.Must(t, err)
	_, err = lockingTx.Exec(t.Context(), f.expandPrefix("SELECT FROM @events WHERE id = 3 FOR UPDATE"))
	servers.Must(t, err)
	f.execSource("UPDATE @events SET note = 'new' WHERE id = 3")
	if table := f.getReport(1, "--wait", "1s").Tables[0]; table.Status != verify.Inconclusive ||
		!strings.Contains(table.Reason, "behind") {
		t.Fatalf("unexpected result: %+v", table)
	}
	servers.Must(t, lockingTx.Rollback(t.Context()))
	f.assertEqual(10)
}

func TestVerify_NoFalsePositivesUnderConcurrentWrites(t *testing.T) {
	runForEachTarget(t, func(f *fixture) {
		f.createEvents(3000)
		f.snapshotAndStart()
		f.addMicrosecond("@events", 2999)
		stop := make(chan struct{})
		stopped := make(chan error)
		go func() { stopped <- f.writeEvents(stop) }()
		defer func() { close(stop); servers.Must(f, <-stopped) }()
		for range 2 {
			f.assertDifferences("different 2999 at")
		}
		f.assertEqual(-1, "--repair")
	}, "--timezone", timeZone)
}

// writeEvents updates row 1 in every transaction, and inserts, updates, deletes and rekeys other rows with id < 2000.
func (f *fixture) writeEvents(stop <-chan struct{}) error {
	return f.repeatTransactions(stop, func(n int) string {
		return fmt.Sprintf(`UPDATE @events SET at = clock_timestamp() WHERE id IN (1, %d);
			DELETE FROM @events WHERE id = %d;
			INSERT INTO @events VALUES (%d, now()) ON CONFLICT DO NOTHING; UPDATE @events SET id = -%d WHERE id = %d;
				SELECT pg_sleep(0.003)`,
			n*7%2000, 2+n*13%1998, n*17%2000, n+1, 2+n*29%1998)
	})
}

// repeatTransactions executes transaction(0), transaction(1), ... on the source until stop is closed.
func (f *fixture) repeatTransactions(stop <-chan struct{}, transaction func(n int) string) error {
	for n := 0; ; n++ {
		select {
		case <-stop:
			return nil
		default:
		}
		if err := f.source.Run(f.expandPrefix(transaction(n))); err != nil {
			return err
		}
	}
}

func TestVerify_UsageErrors(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "postgres")
	f.createEvents(1)
	if table := f.getReport(1).Tables[0]; table.Status != verify.NotCompared ||
		!strings.Contains(table.Reason, "no sink has written") {
		t.Errorf("unexpected result: %+v", table)
	}
	f.arguments = append(f.arguments, "--timezone", timeZone)
	f.snapshotAndStart()
	f.arguments = f.arguments[:2]
	if stdout, _, _ := f.runVerify(1); !strings.Contains(stdout, "differs, 1 row in") ||
		!strings.Contains(stdout, "such as --timezone") {
		t.Error(stdout)
	}
	f.runVerify(2, "--wait", "0s")
	f.runVerify(2, "--table", "")
	f.runVerify(2, "--table", "nonexistent")
}
