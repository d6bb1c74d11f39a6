package sinks

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/itest/servers"
)

func TestBacklog_SharedCommitSurvivesFailingBatch(t *testing.T) {
	t.Parallel()
	s := newPostgresFixture(t)
	items := newScriptTable("items", "id int4 key")
	s.applyBatch(items.insert("0"))
	for id := 1; id <= 50; id++ {
		s.addBatch(items.insert(strconv.Itoa(id)))
	}
	s.splitTransaction(items.insert("51")).addBatch(items.insert(null))

	assertFatalError(t, s.applyWithBlockedTarget(s.deliverBatches), "NULL")
	s.assertRows("SELECT count(*), max(id), (count(DISTINCT xmin::text) < 10)::text FROM items", "51|50|true")
	s.assertRows("SELECT value FROM walclock_bookmarks WHERE name = 'next'", "51")
}

func TestQuestDB_CommitsBacklogWhenSourceIsIdle(t *testing.T) {
	q := newQuestDBFixture(t)
	notes := newScriptTable("notes", "id int4 key", "body text")
	const batches, rows = 4, 200
	q.isPipelined = true
	for batch := range batches {
		for row := range rows {
			q.commitTransaction(notes.insert(strconv.Itoa(batch*rows+row), strings.Repeat("x", 10_000)))
		}
		q.addBatch()
	}
	servers.Must(t,
		q.applySource(func(ctx context.Context, from envelope.Checkpoint, deliver envelope.DeliverFunc) error {
			durable := make(chan struct{}, batches)
			err := q.deliverBatches(ctx, from, func(batch *envelope.Batch) error {
				batch.OnDurable = func() { durable <- struct{}{} }
				return deliver(batch)
			})
			for i := 0; err == nil && i < batches; i++ {
				select {
				case <-durable:
				case <-time.After(servers.DefaultTimeout):
					err = errors.New("a batch never became durable")
				}
			}
			q.assertRows("SELECT count() FROM @notes_current", strconv.Itoa(batches*rows))
			return err
		}))
}

func TestBacklog_DeadLettersRowBeforeCheckpointOnlyBatch(t *testing.T) {
	t.Parallel()
	s := newPostgresFixture(t)
	items := newScriptTable("items", "id int4 key")
	s.execSQL("CREATE TABLE items (id int PRIMARY KEY CHECK (id <> 3))")
	var rejected []int64
	s.deadLetter = func(_ context.Context, from envelope.Coordinates, _ envelope.Stage, _ error) error {
		rejected = append(rejected, int64(from.Offset))
		return nil
	}
	s.addBatch(items.insert("1")).addBatch(items.insert("2")).addBatch(items.insert("3"))
	servers.Must(t,
		s.applyWithBlockedTarget(func(
			ctx context.Context, from envelope.Checkpoint, deliver envelope.DeliverFunc,
		) error {
			return errors.Join(s.deliverBatches(ctx, from, deliver),
				deliver(&envelope.Batch{Checkpoint: envelope.Checkpoint{"note": "x"}, ForEach: yieldNoRecords}))
		}))
	s.assertRows("SELECT id FROM items", "1", "2")
	if !slices.Equal(rejected, []int64{2}) {
		t.Errorf("the dead-lettered offsets are %v, expected that of the third row", rejected)
	}
}

func yieldNoRecords(func(*envelope.Record) error) error { return nil }

func TestBacklog_CommitsSplitTransactionBeforeInvalidRow(t *testing.T) {
	t.Parallel()
	s := newPostgresFixture(t)
	items := newScriptTable("items", "id int4 key")
	s.execSQL("CREATE TABLE items (id int PRIMARY KEY CHECK (id > 0))")
	s.maxBatchBytes = 64 << 10 // more than half of the transaction, and less than all
	s.splitTransaction(buildEventRange(1, 500, func(id string) events { return items.insert(id) })).addBatch().
		addBatch(items.insert("0"))
	assertFatalError(t, s.applyWithBlockedTarget(s.deliverBatches), "items")
	s.assertRows("SELECT count(*) FROM items", "500")
}

func TestBacklog_EmptyBatchesAreBounded(t *testing.T) {
	t.Parallel()
	s := newPostgresFixture(t)
	items := newScriptTable("items", "id int4 key")
	s.applyBatch(items.insert("1"))
	s.addBatch(items.insert("2"))
	var waiting, maxWaiting atomic.Int64
	servers.Must(t,
		s.applyWithBlockedTarget(func(
			ctx context.Context, from envelope.Checkpoint, deliver envelope.DeliverFunc,
		) error {
			err := s.deliverBatches(ctx, from, deliver)
			for i := 0; err == nil && i < 10_000; i++ {
				maxWaiting.Store(max(maxWaiting.Load(), waiting.Add(1)))
				err = deliver(&envelope.Batch{ForEach: yieldNoRecords, OnDurable: func() { waiting.Add(-1) }})
			}
			return err
		}))
	if maxWaiting.Load() > 2500 || waiting.Load() != 0 {
		t.Errorf("%d batches waited at once, and %d never became durable", maxWaiting.Load(), waiting.Load())
	}
}
