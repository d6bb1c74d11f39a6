package sinks

import (
	"testing"

	"github.com/walclock/walclock/internal/errs"
)

func TestQuestDB_TableReplacedWhileRunning(t *testing.T) {
	q := newQuestDBFixture(t)
	items := newScriptTable("items", "id int8 key")
	q.addBatch(items.insert("1")).addBatch(items.insert("2"))
	assertErrorCode(t, q.applyWithInterruption(q.replaceItemsTable), errs.SinkTableDropped, "items",
		"walclock snapshot")
	assertErrorCode(t, q.tryApplyBatch(), errs.SinkTableDropped, "items", "walclock snapshot")
	q.applyBatch(items.beginSnapshot(), items.read("1"), items.read("2"), items.endSnapshot())
	q.applyBatch(items.insert("3"))
	q.assertRows("SELECT id FROM @items_current", "1", "2", "3")
}

func TestQuestDB_TableReplacedWhileStopped(t *testing.T) {
	q := newQuestDBFixture(t)
	items := newScriptTable("items", "id int8 key")
	q.applyBatch(items.beginSnapshot(), items.read("1"), items.endSnapshot())
	q.execSQL("RENAME TABLE @items TO @renamed", "RENAME TABLE @renamed TO @items") // still the same table
	q.applyBatch(items.insert("2"))

	q.replaceItemsTable()
	assertErrorCode(t, q.tryApplyBatch(items.insert("3")), errs.SinkTableDropped, "items", "walclock snapshot")
	q.applyBatch(items.beginSnapshot(), items.read("1"), items.read("2"), items.read("3"), items.endSnapshot())
	q.assertRows("SELECT id FROM @items_current", "1", "2", "3")

	// The sink does not fail if a snapshot precedes the next change.
	q.replaceItemsTable()
	q.applyBatch(items.beginSnapshot(), items.read("1"), items.endSnapshot())
	q.applyBatch(items.insert("4"))
	q.assertRows("SELECT id FROM @items_current", "1", "4")
}
