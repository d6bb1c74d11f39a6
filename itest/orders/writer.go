package orders

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/walclock/walclock/itest/servers"
)

// Writer inserts, updates, re-keys and deletes orders until it is stopped.
// Each update gives its row a note that no other write uses, so every version of a row is distinguishable.
type Writer struct {
	source *servers.Database
	table  string
	lastID atomic.Int64
	stop   context.CancelFunc
	done   sync.WaitGroup
	err    atomic.Pointer[error]
}

// idStride spreads new orders across the year.
const idStride = 97

// StartWriter writes from two sessions to a table that holds the ids up to lastID.
func StartWriter(source *servers.Database, table string, lastID int64, seed uint64) *Writer {
	ctx, stop := context.WithCancel(context.Background())
	w := &Writer{source: source, table: table, stop: stop}
	w.lastID.Store(lastID)
	for session := range uint64(2) {
		w.done.Go(func() {
			random := rand.New(rand.NewPCG(seed, session))
			for ctx.Err() == nil {
				if err := source.Run(w.buildTransaction(random, session)); err != nil {
					w.err.Store(&err)
					return
				}
				time.Sleep(4 * time.Millisecond)
			}
		})
	}
	return w
}

// buildTransaction returns one transaction. A session changes only ids of its own parity, so the two cannot deadlock.
func (w *Writer) buildTransaction(random *rand.Rand, session uint64) string {
	rowFilter := fmt.Sprintf("id IN (SELECT id FROM %s WHERE id >= %d AND id %% 2 = %d ORDER BY id LIMIT %d)",
		w.table, random.Int64N(w.lastID.Load()), session, 1+random.IntN(3))
	newID := w.lastID.Add(idStride)
	insert := BuildInsertSQL(w.table, newID-random.Int64N(5), newID)
	update := fmt.Sprintf(`UPDATE %s SET note = 'édition %d 🕰', amount = amount + 1, paid = NOT paid,
		created_at = created_at + interval '53 days 1 microsecond',
		shipped_at = CASE WHEN paid THEN NULL ELSE now() END WHERE %s`,
		w.table, newID, rowFilter)
	switch random.IntN(10) {
	case 0:
		return fmt.Sprintf("DELETE FROM %s WHERE %s", w.table, rowFilter)
	case 1:
		return fmt.Sprintf("UPDATE %[1]s SET id = %[2]d WHERE id = (SELECT min(id) FROM %[1]s WHERE %[3]s)", w.table,
			newID, rowFilter)
	case 2, 3, 4:
		return update
	case 5:
		return insert + ";" + update
	default:
		return insert
	}
}

// Stop returns once the last write has committed.
func (w *Writer) Stop() error {
	w.stop()
	w.done.Wait()
	if err := w.err.Load(); err != nil {
		return *err
	}
	return nil
}
