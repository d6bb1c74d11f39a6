package sinks

import (
	"context"
	"testing"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/itest/servers"
)

// newPolledTable returns a table whose records name their source table but no OID, as polled rows do.
func newPolledTable() *scriptTable {
	polled := newScriptTable("items", "id int8 key")
	polled.schema.Table.OID = 0
	return polled
}

// resetOffsets is the source with which DELETE /connectors/NAME/offsets clears a sink's checkpoint.
func resetOffsets(_ context.Context, checkpoint envelope.Checkpoint, deliver envelope.DeliverFunc) error {
	cleared := envelope.Checkpoint{}
	for name := range checkpoint {
		cleared[name] = ""
	}
	return deliver(&envelope.Batch{Checkpoint: cleared, ForEach: yieldNoRecords})
}

func TestDroppedTable_PolledRowsFailUntilEachRemedy(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		code := errs.SinkTableDroppedNoSnapshot
		items := newPolledTable()
		s.applyBatch(items.insert("1"))
		s.execSQL("ALTER TABLE items RENAME TO backup")
		assertErrorCode(t, s.tryApplyBatch(items.insert("2")), code, "items", "restore the table")
		assertErrorCode(t, s.tryApplyBatch(), code)
		s.assertTables("backup")
		s.execSQL("ALTER TABLE backup RENAME TO items")
		s.applyBatch()
		s.assertRows("SELECT id FROM items", "1", "2")

		s.execSQL("DROP TABLE items")
		assertErrorCode(t, s.tryApplyBatch(items.insert("3")), code, "create it empty")
		s.execSQL("CREATE TABLE items (id bigint PRIMARY KEY)")
		s.applyBatch()
		s.assertRows("SELECT id FROM items", "3")

		s.execSQL("DROP TABLE items")
		assertErrorCode(t, s.tryApplyBatch(items.insert("4")), code, "DELETE /connectors/sink/offsets")
		servers.Must(t, s.applySource(t.Context(), resetOffsets))
		servers.Must(t, s.applySource(t.Context(), s.deliverBatches, "next")) // as one task of a cluster
		s.assertRows("SELECT id FROM items", "1", "2", "3", "4")

		s.execSQL("DROP TABLE items")
		assertErrorCode(t, s.tryApplyBatch(items.insert("5")), code, "rename it")
		s.name = "renamed"
		s.applyBatch()
		s.assertRows("SELECT id FROM items", "1", "2", "3", "4", "5")
	})
}

func TestDroppedTable_ExternalRecordsFailUntilOffsetReset(t *testing.T) {
	forEachSQLTarget(t, func(t *testing.T, s *sqlFixture) {
		servers.Must(t, s.applyExternalRecords(schemaless, "", `{"n":1}`))
		s.execSQL("DROP TABLE events")
		assertErrorCode(t, s.applyExternalRecords(schemaless, "", `{"n":2}`), errs.SinkTableDroppedNoSnapshot, "events")
		s.assertTables()
		servers.Must(t, s.applySource(t.Context(), resetOffsets))
		s.applyBatch()
		s.assertRows("SELECT count(*) FROM events", "2")
	})
}

// If the table is dropped while the sink runs, QuestDB itself recreates it for the next row.
func TestQuestDB_DroppedTableOfPolledRowsFailsUntilOffsetReset(t *testing.T) {
	q := newQuestDBFixture(t)
	items := newPolledTable()
	q.addBatch(items.insert("1")).addBatch(items.insert("2"))
	if err := q.applyWithInterruption(func() { q.execSQL("DROP TABLE @items") }); err == nil {
		t.Fatal("expected an error from the write to the dropped table")
	}
	assertErrorCode(t, q.tryApplyBatch(), errs.SinkTableDroppedNoSnapshot, "items", "reset its offsets")
	servers.Must(t, q.applySource(resetOffsets))
	q.applyBatch()
	q.assertRows("SELECT id FROM @items_current", "1", "2")
}
