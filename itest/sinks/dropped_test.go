package sinks

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/itest/servers"
)

// postdateLastRecord gives the last record a commit time after the start of the sink.
func (s *script) postdateLastRecord() *envelope.Record {
	last := &s.records[len(s.records)-1]
	last.TimeMicros = time.Now().Add(time.Hour).UnixMicro()
	return last
}

func TestDroppedTable_FailsUntilSnapshot(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		s.addBatch(notes.insert("1", "a", "")).addBatch(notes.insert("2", "b", ""))
		assertFatalError(t,
			s.applySource(t.Context(), func(
				ctx context.Context, from envelope.Checkpoint, deliver envelope.DeliverFunc,
			) error {
				durable := make(chan struct{})
				first := s.buildBatch(0)
				first.OnDurable = func() { close(durable) }
				servers.Must(t, deliver(first))
				<-durable
				s.execSQL("DROP TABLE notes")
				return deliver(s.buildBatch(1))
			}), "notes", "dropped", "walclock snapshot")

		s.addBatch(notes.insert("3", "c", ""))
		later := s.postdateLastRecord()
		assertErrorCode(t, s.applySource(t.Context(), s.deliverBatches), errs.SinkTableDropped, "walclock snapshot")
		s.assertRows("SELECT value FROM walclock_bookmarks", "2")
		s.assertTables()

		later.IsDuringSnapshot = true
		s.applyBatch(notes.beginSnapshot(),
			buildEventRange(1, 3, func(id string) events { return notes.read(id, "x", "") }),
			notes.endSnapshot(), notes.insert("4", "d", ""))
		s.assertRows("SELECT id FROM notes", "1", "2", "3", "4")
	})
}

func TestDroppedTable_RestoredAfterSkippedRowsNeedsSnapshot(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		s.applyBatch(notes.insert("1", "a", ""))
		s.execSQL("ALTER TABLE notes RENAME TO away")
		assertFatalError(t, s.tryApplyBatch(notes.delete("1")), "walclock snapshot")
		s.execSQL("ALTER TABLE away RENAME TO notes")
		assertFatalError(t, s.tryApplyBatch(notes.insert("2", "b", "")), "walclock snapshot")
		s.applyBatch(notes.beginSnapshot(), notes.read("2", "b", ""), notes.endSnapshot())
		s.assertRows("SELECT id FROM notes", "2")
	})
}

func TestQuestDB_DroppedTableFailsUntilSnapshot(t *testing.T) {
	q := newQuestDBFixture(t)
	items := newScriptTable("items", "id int8 key")
	q.addBatch(items.insert("1")).addBatch(items.insert("2"))
	assertErrorCode(t, q.applyWithInterruption(func() { q.execSQL("DROP TABLE @items") }), errs.SinkTableDropped,
		"walclock snapshot")
	q.applyBatch(items.beginSnapshot(), items.read("1"), items.read("2"), items.endSnapshot())
	q.assertRows("SELECT id FROM @items_current", "1", "2")
}

// moveToNewCluster gives the records from index n on lower LSNs than the earlier ones.
func (s *script) moveToNewCluster(n int) {
	for i := range s.records[n:] {
		s.records[n+i].Position.LSN -= 50
	}
}

func TestQuestDB_SnapshotFromClusterWithLowerLSNs(t *testing.T) {
	q := newQuestDBFixture(t)
	items := newScriptTable("items", "id int8 key", "v text")
	wider := newScriptTable("items", "id int8 key", "v text", "w text")
	q.applyBatch(items.beginSnapshot(), items.read("1", "old"), items.read("2", "old"), items.endSnapshot())
	q.applyBatch(items.truncate(), items.insert("1", "old"), items.insert("3", "old"))
	q.replayScript()
	q.assertRows("SELECT count() FROM tables() WHERE table_name LIKE '@items_before%'", "0")

	moved := len(q.records)
	q.addBatch(items.beginSnapshot(), items.read("1", "new"), items.read("2", "new"), items.endSnapshot()).
		addBatch(wider.update("2", "newer", "w"))
	q.moveToNewCluster(moved)
	q.applyBatch()
	q.assertRows("SELECT id, v, w FROM @items_current", "1|new|"+null, "2|newer|w")
	before := q.db.QueryRows(t, "SELECT table_name FROM tables() WHERE table_name LIKE '"+q.db.Prefix+"items_before%'")
	q.assertRows("SELECT count() FROM "+before[0][0]+" WHERE v = 'old'", "4")
	q.assertRows("SELECT dedup FROM tables() WHERE table_name = '@items'", "t")
}

func TestEvolution_ClusterWithLowerLSNs(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		items := newScriptTable("items", "id int8 key")
		wider := newScriptTable("items", "id int8 key", "w text")
		s.applyBatch(items.insert("1"))
		s.addBatch(wider.beginSnapshot(), wider.read("2", "w"), wider.endSnapshot()).moveToNewCluster(1)
		s.applyBatch()
		s.assertRows("SELECT id, w FROM items", "2|w")
	})
}

func TestQuestDB_FirstSnapshotHidesTargetOnlyRows(t *testing.T) {
	q := newQuestDBFixture(t)
	items := newScriptTable("items", "id int8 key")
	q.execSQL("CREATE TABLE @items (id LONG, ts TIMESTAMP) TIMESTAMP(ts) PARTITION BY DAY WAL",
		"INSERT INTO @items VALUES (1, 0), (9, 0)")
	q.applyBatch(items.beginSnapshot(), items.read("1"), items.endSnapshot())
	q.assertRows("SELECT id FROM @items_current", "1")
	q.assertRows("SELECT id FROM @items WHERE NOT _truncate", "1", "1", "9")
}

func TestDroppedTable_RecoveredBySnapshotCommand(t *testing.T) {
	forEachTransport(t, func(t *testing.T, usesKafka bool) {
		p := newPipeline(t, usesKafka, true)
		name := p.prefix + "items"
		p.source.Exec(t, "CREATE TABLE "+name+" (id int PRIMARY KEY); INSERT INTO "+name+" VALUES (1), (2)")
		p.startProcess()
		p.waitUntilTableMatches(t, name)
		for _, target := range p.targets {
			target.Exec(t, "DROP TABLE "+name)
		}
		p.source.Exec(t, "INSERT INTO "+name+" VALUES (3)")
		servers.WaitUntil(t, func() error {
			if output := p.process.Output(); strings.Count(output, "Remedy: run `walclock snapshot`") < len(p.targets) {
				return errors.New(output)
			}
			return nil
		})
		p.process.Stop()
		if snapshot := servers.RunWalclock(t, append([]string{"snapshot"}, p.args[1:]...)...); snapshot.Wait() != 0 {
			t.Fatal(snapshot.Output())
		}
		p.startProcess()
		p.source.Exec(t, "DELETE FROM "+name+" WHERE id = 1")
		p.waitUntilTableMatches(t, name)
	})
}
