//go:build long

package pipeline

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/walclock/walclock/envelope/wire"
	"github.com/walclock/walclock/itest/servers"
)

func TestSnapshot_FiveMillionRowsWithTwoKills(t *testing.T) {
	const rows = 5_000_000
	kafka := servers.NewKafkaBroker(t)
	source := servers.NewPostgresDatabase(t)
	target := servers.NewTargetPostgresDatabase(t)
	source.Exec(t, "CREATE TABLE t (id bigint, n bigint)")
	source.Exec(t, "INSERT INTO t SELECT n, n FROM generate_series(1, $1::int) n", rows)
	source.Exec(t, "ALTER TABLE t ADD PRIMARY KEY (id)")

	writing, stopWriting := context.WithCancel(t.Context())
	var writer sync.WaitGroup
	defer writer.Wait()
	defer stopWriting()
	writer.Go(func() {
		random := rand.New(rand.NewPCG(seed, 0))
		for ; writing.Err() == nil; time.Sleep(5 * time.Millisecond) {
			change := fmt.Sprintf("DELETE FROM t WHERE id = %d; UPDATE t SET id = -id WHERE id = %d", random.IntN(rows),
				random.IntN(rows))
			if err := source.Run(change); err != nil {
				t.Error(err)
			}
		}
	})

	// The topic's end offset counts every row sent, and also changes, markers and aborted records.
	getEndOffset := func() int64 {
		ends, _ := kafka.Admin.ListEndOffsets(t.Context(), kafka.Prefix+".public.t")
		end, _ := ends.Lookup(kafka.Prefix+".public.t", 0)
		return end.Offset
	}
	arguments := []string{"replicate", source.URL, target.URL, "--kafka", kafka.Addr, "--name", kafka.Prefix}
	for _, killAt := range []int64{rows * 3 / 10, rows * 7 / 10} {
		p := servers.RunWalclock(t, arguments...)
		servers.WaitUntil(t, func() error {
			if n := getEndOffset(); n < killAt {
				return fmt.Errorf("%d records, expected %d", n, killAt)
			}
			return nil
		})
		p.Kill()
		if strings.Contains(p.Output(), `"snapshot finished"`) {
			t.Fatal("the snapshot had ended before the kill")
		}
	}
	p := servers.RunWalclock(t, arguments...)
	waitUntilOutput(t, p, `"snapshot finished"`)
	stopWriting()
	writer.Wait()
	p.Stop()
	assertExit(t, servers.RunWalclock(t, append(arguments, "--once")...), 0)

	const summary = "SELECT concat_ws(' ', count(*), sum(hashtextextended(t::text, 0))) FROM t"
	actual := target.QueryValue(t, summary)
	expected := source.QueryValue(t, summary)
	if actual != expected {
		t.Errorf("the target's count and digest are %s, expected %s", actual, expected)
	}
	// The commit log omits the batch that each kill aborted, which no read_committed consumer sees.
	var committed int64
	for _, record := range kafka.Read(t, wire.CommitLogTopic(kafka.Prefix)) {
		entry, err := wire.ParseLogEntry(record.Value)
		servers.Must(t, err)
		for _, r := range entry.Ranges {
			committed += int64(r.LastOffset - r.FirstOffset + 1)
		}
	}
	t.Logf("%d records committed for %d rows, at %d offsets", committed, rows, getEndOffset())
	if committed < rows*9/10 {
		t.Error("the commit log lists too few records")
	}
	if extra := getEndOffset() - rows; extra >= rows/10 {
		t.Errorf("with the aborted ones, %d more records were sent than there are rows: a tenth or more", extra)
	}
}
