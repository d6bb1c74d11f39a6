package state

import (
	"testing"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
)

const storedTable = `{"version":1,"name":{"Schema":"s","Name":"t"},"now":{"oid":1,"columns":[{"num":1,"name":"id",` +
	`"type":23,"mod":-1,"notNull":true,"default":"1","comment":"c","xmin":7,"filled":true,"logged":true}],` +
	`"lastColumn":2,"key":["id"],"deferrable":true,"partitioned":true,"full":true,"files":{"1":2},"toast":3,` +
	`"grounds":["6"],"attachedBy":{"4":5},"member":8,"filtered":true,"spellings":[9]},` +
	`"earlier":[{"oid":1,"columns":null,"lastColumn":0,"files":null,"until":3}],"retired":["old"],"detached":[4],` +
	`"retention":{"partitions":{"oid":1,"children":[{"oid":4,"attachedBy":5,"bound":"DEFAULT"}]},` +
	`"hasUnknownBounds":true,"extendedAtLsn":2},"formerParent":6,"horizon":7,"goneBy":8,` +
	`"want":{"after":1,"conditions":["true"],"keys":[["1"]],"incremental":true,"signalled":true},` +
	`"copy":{"files":{"1":2},"horizon":5,"page":7,"rows":9},"behind":true,"outcome":"1:00"}`

func TestTable_StoredJSONIsStable(t *testing.T) {
	table, err := parseTableEntry("t", storedTable)
	if err != nil {
		t.Fatal(err)
	}
	if actual := formatTableEntry(table); actual != storedTable {
		t.Errorf("entry is\n%s, expected\n%s", actual, storedTable)
	}
}

func TestWALCheckpoint_StoredJSONIsStable(t *testing.T) {
	const expected = `{"version":1,"system":"7","timeline":1,"database":"d","slot":"s",` +
		`"cursor":{"lsn":9,"commit":8,"time":4,"seq":2},"behind":{"lsn":3},"newestTable":5,"slotless":true}`
	checkpoint, err := ParseWALCheckpoint(envelope.Checkpoint{"wal": expected})
	entries := envelope.Checkpoint{}
	SetWALCheckpoint(entries, checkpoint)
	if err != nil || entries["wal"] != expected {
		t.Errorf("entry is %s, expected %s; error %v", entries["wal"], expected, err)
	}
}

func FuzzTableEntry(f *testing.F) {
	f.Add(storedTable)
	f.Fuzz(func(t *testing.T, text string) {
		table, err := parseTableEntry("t", text)
		if err != nil {
			if !errs.IsFatal(err) {
				t.Fatal(err)
			}
			return
		}
		expected := formatTableEntry(table)
		reparsed, err := parseTableEntry("t", expected)
		if err != nil || formatTableEntry(reparsed) != expected {
			t.Fatalf("%s does not survive a round trip: %v", expected, err)
		}
	})
}
