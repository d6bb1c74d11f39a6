package reading

import (
	"crypto/md5"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/itest/servers"
)

// publishBacklog publishes rows of the given width, spread over topics, in entries of about 2 MB.
func publishBacklog(f *readerFixture, rows, topics, width int) {
	padding := strings.Repeat("x", width-32)
	servers.Must(f.t, f.runPublisher(func(commit func(...string) error) (err error) {
		for id := 0; id < rows && err == nil; {
			var events []string
			for ; id < rows && len(events) < 2<<20/(width+200); id++ {
				events = append(events,
					fmt.Sprintf("c a-%d %d %x%s", id%topics, id, md5.Sum(fmt.Append(nil, id)), padding))
			}
			err = commit(events...)
		}
		return err
	}))
}

// readBacklog reads a backlog, and calls afterBatch after each batch.
func readBacklog(f *readerFixture, rows int, afterBatch func()) {
	n := 0
	servers.Must(f.t, f.newSource()(f.t.Context(), nil, func(b *envelope.Batch) error {
		defer afterBatch()
		return b.ForEach(func(*envelope.Record) error {
			n++
			return nil
		})
	}))
	if n != rows {
		f.t.Fatalf("read %d of %d rows", n, rows)
	}
}

// It is not parallel, as it measures the process's heap.
func TestBacklog_BoundedMemory(t *testing.T) {
	const rows, width = 20_000, 20_000
	f := newReaderFixture(struct{ testing.TB }{t})
	f.options = append(f.options, kgo.ProducerBatchCompression(kgo.Lz4Compression()))
	publishBacklog(f, rows, 20, width)
	var stats runtime.MemStats
	var peak uint64
	readBacklog(f, rows, func() {
		runtime.GC()
		runtime.ReadMemStats(&stats)
		peak = max(peak, stats.HeapAlloc)
	})
	t.Logf("the heap reached %d MB", peak>>20)
	if peak > 60<<20 {
		t.Fail()
	}
}

func BenchmarkBacklog(b *testing.B) {
	for _, topics := range []int{1, 200} {
		b.Run(fmt.Sprint(topics, "topics"), func(b *testing.B) {
			const rows = 400_000
			f := newReaderFixture(b)
			publishBacklog(f, rows, topics, 500)
			b.ReportAllocs()
			for b.Loop() {
				readBacklog(f, rows, func() {})
			}
			b.ReportMetric(rows*float64(b.N)/b.Elapsed().Seconds(), "rows/s")
		})
	}
}
