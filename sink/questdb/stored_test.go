package questdb

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/sink/driver"
)

func TestStoredStrings_AreUnchanged(t *testing.T) {
	steps := listAlterationSteps(driver.TableAlteration{Rename: []driver.ColumnRename{{From: "a", To: "b"}}})
	pending, err := json.Marshal(alteration{
		Version: alterationVersion, TableID: 7,
		Steps:         []alterationStep{steps[0], {Clause: "c", Column: "d", Type: "INT", IsDrop: true}},
		FinalMetadata: driver.TableMetadata{Connector: "e", Target: "f", Source: "g", State: "h"},
	})
	if err != nil {
		t.Fatal(err)
	}
	var metadata metadataBuffer
	metadata.enqueue(driver.TableMetadata{Connector: "e", Target: "f", Source: "g", State: `"h"`})
	captured := driver.Row{
		Op: envelope.OpUpdate, Position: envelope.Position{LSN: 1},
		Source: &envelope.Table{Source: "shop", Schema: "public", Name: "orders"},
	}
	external := driver.Row{Coordinates: envelope.Coordinates{Topic: "orders", Partition: 2}}
	for _, pair := range []struct{ actual, expected string }{
		{
			string(pending),
			`{"version":1,"table_id":7,"steps":[` +
				`{"clause":"RENAME COLUMN \"a\" TO \"_renaming_0\"","column":"_renaming_0"},` +
				`{"clause":"c","column":"d","type":"INT","drops":true}],` +
				`"done":{"Connector":"e","Target":"f","Source":"g","State":"h"}}`,
		},
		{string(metadata.pendingLines), `walclock_tables target="f",connector="e",source="g",state="\"h\"" 0` + "\n"},
		{
			strings.Join([]string{checkpointTable, ownersTable, alterationsTable, versionTable}, " "),
			"walclock_bookmarks walclock_owners walclock_alterations walclock_version",
		},
		{fmt.Sprint(epochRandomBits, checkpointSlotCount), "24 8"},
		{removedScope, "removed"},
		{viewSuffix, "_current"},
		{buildUpsertKeys(timeColumn, historyColumns), `UPSERT KEYS("_time", _source, _seq, _lsn)`},
		{sanitizeTableName("a/b"), "a_b_07f4401c"},
		{getRowSource(&captured), "shop.public.orders"},
		{getRowSource(&external), "orders/2"},
		{getRowSource(&driver.Row{}), "walclock"},
	} {
		if pair.actual != pair.expected {
			t.Errorf("actual %s, expected %s", pair.actual, pair.expected)
		}
	}
}
