package sinks

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
)

func TestQuestDB_StoresEachChangeOnceAndShowsLatest(t *testing.T) {
	q := newQuestDBFixture(t)
	items := newScriptTable("items", "id int8 key", "name text")
	q.applyBatch(items.insert("1", "a"), items.insert("2", "b"), items.update("1", "c"), items.update("1", "d"))
	q.applyBatch(items.delete("2"), items.insert("3", "e"), items.changeKey("3", "4", "e"))
	for range 2 {
		q.assertRows("SELECT * FROM @items_current", "1|d", "4|e")
		q.assertRows("SELECT id, name, _deleted::int, second(_time) FROM @items",
			"1|a|0|0", "1|c|0|0", "1|d|0|0", "2|"+null+"|1|1", "2|b|0|0", "3|"+null+"|1|1", "3|e|0|1", "4|e|0|1")
		q.replayScript()
	}
	q.assertRows("SELECT partitionBy FROM tables() WHERE table_name = '@items'", "MONTH")

	q.applyBatch(items.insert("5", "f"), items.truncate(), items.insert("6", "g"))
	q.assertRows("SELECT * FROM @items_current", "6|g")
	q.replayScript()
	q.assertRows("SELECT count() FROM @items", "11")
}

func TestQuestDB_ResnapshotRemovesStaleRows(t *testing.T) {
	q := newQuestDBFixture(t)
	items := newScriptTable("items", "id int8 key", "name text")
	q.applyBatch(items.beginSnapshot(), items.read("1", "a"), items.read("2", "b"), items.endSnapshot())
	q.applyBatch(items.beginSnapshot(), items.read("2", "c"), items.insert("3", "d").markDuringSnapshot())
	q.assertRows("SELECT * FROM @items_current", "1|a", "2|c", "3|d")
	q.applyBatch(items.endSnapshot())
	q.assertRows("SELECT * FROM @items_current", "2|c", "3|d")
}

func TestQuestDB_UnchangedToastFromPreviousVersion(t *testing.T) {
	q := newQuestDBFixture(t)
	docs := newScriptTable("docs", "id text key", "body text", "n int4")
	large := strings.Repeat("é\"\\\n\x01 ,=", 3000)
	q.applyBatch(docs.insert("it's", large, "1"), docs.insert("b", null, "1"), docs.insert("c", "old", "1"))
	q.applyBatch(docs.update("it's", toast, "2"), docs.update("b", toast, "2"), docs.changeKey("c", "d", toast, "2"),
		docs.update("d", toast, "3"))
	q.applyBatch(docs.update("it's", "new", "3"), docs.update("unsent", toast, "1").markDuringSnapshot())
	q.replayScript()
	q.assertRows("SELECT id, n, body FROM @docs WHERE n = 2", "b|2|"+null, "d|2|old", "it's|2|"+large)
	q.assertRows("SELECT * FROM @docs_current", "b|"+null+"|2", "d|old|3", "it's|new|3")
	assertErrorCode(t, q.tryApplyBatch(docs.update("secret", toast, "1")), errs.SinkBaseRowMissing)
}

func TestQuestDB_FindsPreviousVersionsByAnyKeyType(t *testing.T) {
	q := newQuestDBFixture(t)
	docs := newScriptTable("docs", "a int2 key", "b uuid key", "c numeric(9,2) key", "d timestamptz key @Asia/Tokyo",
		"e date key", "f bool key",
		"g float4 key", "h bytea key", "body text", "huge numeric")
	key := []string{
		"-1", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "-1.50", "1960-01-01 00:00:00.5+00", "2026-01-01", "t", "0.1",
		`\x00ff`,
	}
	large := strings.Repeat("0123456789😀", 200_000)
	q.applyBatch(docs.insert(append(key, large, "1.25")...))
	q.applyBatch(docs.update(append(key, toast, toast)...))
	q.assertRows("SELECT count(), count_distinct(md5(body)), min(length(body)), sum(huge::double) FROM @docs",
		"2|1|2200000|2.5")
}

func TestQuestDB_KeylessRowsAreCounted(t *testing.T) {
	q := newQuestDBFixture(t)
	log := newScriptTable("log", "n int4", "note text", "amount numeric(5,2)")
	a := []string{"1", "a", "1.00"}
	b := []string{"2", null, null}
	q.applyBatch(log.beginSnapshot(), log.read(a...), log.read(a...), log.read(a...), log.read(b...), log.endSnapshot())
	q.applyBatch(log.delete(a...), log.buildChange(envelope.OpUpdate, b, []string{"3", "c", null}), log.insert(b...),
		log.delete(b...))
	q.replayScript()
	q.assertRows("SELECT n, note FROM @log_current", "1|a", "1|a", "3|c")
	q.applyBatch(log.beginSnapshot(), log.read(a...))
	q.assertRows("SELECT n, note FROM @log_current", "1|a")
}

func TestQuestDB_FollowsColumnChanges(t *testing.T) {
	q := newQuestDBFixture(t)
	q.applyBatch(newScriptTable("t", "id int2 key", "a text", "b text", "price numeric(5,2)", "done bool required",
		"n int8",
		"old text").
		insert("1", "a", "b", "999.99", "t", "7", "x"))
	next := newScriptTable("t", "id int8 key", "b text", "a text", "price numeric(30,4)", "done bool",
		"n numeric(25,1)",
		"old int4 #8")
	q.applyBatch(next.insert("5000000000", "b2", "a2", "12345678901234567890.1234", null, "0.5", "9"))
	for range 2 {
		q.assertColumns("t",
			"id LONG,b VARCHAR,a VARCHAR,price DECIMAL(30,4),done INT,n DECIMAL(25,1),old_dropped_1 VARCHAR,old LONG")
		q.assertRows("SELECT * FROM @t_current", "1|a|b|999.9900|1|7.0|x|"+null,
			"5000000000|b2|a2|12345678901234567890.1234|"+null+"|0.5|"+null+"|9")
		q.replayScript()
	}
}

func TestQuestDBView_RandomChangesWithRestartsAndReplays(t *testing.T) {
	q := newQuestDBFixture(t)
	items := newScriptTable("items", "id int4 key", "body text", "made timestamptz")
	q.keys["timestamp.field.name"] = "made" // which is not monotonic in the position
	random := rand.New(rand.NewPCG(1, 2))
	model := map[string]string{}
	for n := range 400 {
		id := fmt.Sprint(random.IntN(12))
		other := fmt.Sprint(random.IntN(12))
		body := fmt.Sprint("body ", n)
		made := fmt.Sprintf("2026-%02d-01 00:00:00+00", 1+random.IntN(3))
		switch choiceRoll := random.IntN(100); {
		case choiceRoll == 0:
			q.commitTransaction(items.truncate())
			clear(model)
		case model[id] == "":
			q.commitTransaction(items.insert(id, body, made))
			model[id] = body
		case choiceRoll < 25:
			q.commitTransaction(items.delete(id))
			delete(model, id)
		case choiceRoll < 60 && model[other] == "":
			q.commitTransaction(items.changeKey(id, other, toast, made))
			model[other] = model[id]
			delete(model, id)
		case choiceRoll < 80:
			q.commitTransaction(items.update(id, toast, made))
		default:
			q.commitTransaction(items.update(id, body, made))
			model[id] = body
		}
		if random.IntN(30) == 0 || n == 399 {
			q.applyBatch()
			if n == 399 {
				q.replayScript()
			}
			var expected [][]string
			for id, body := range model {
				expected = append(expected, []string{id, body})
			}
			q.assertRows("SELECT id, body FROM @items_current", formatRows(expected)...)
		}
	}
}
