package relational

import (
	"fmt"
	"strings"
	"testing"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/sink/driver"
)

// Targets store these names and numbers across restarts and upgrades.
func TestStoredNames_AreUnchanged(t *testing.T) {
	archiver := &archiver{dialect: &Dialect{Traits: driver.Traits{MaxNameBytes: 30}}}
	snapshot := &driver.Snapshot{ID: "0a1b", Begin: envelope.Position{LSN: 0x1_0000_00ff}}
	for _, test := range []struct{ actual, expected string }{
		{archiver.getArchiveName(driver.TableName{Schema: "s", Name: "items"}).String(), "s.walclock_removed_items"},
		{
			archiver.getArchiveName(driver.TableName{Name: "order_line_items"}).String(),
			"walclock_removed_orde_ad40339b",
		},
		{removedAtColumn, "walclock_removed_at"},
		{getStaleKeyTable(snapshot), "walclock_stale_0a1b_1000000ff"},
		{getStaleKeyColumn(1), "k1"},
		{destinationColumn, "place"},
		{getDestinationID(&WritePlan{Table: `"public"."east"`}), "2820152011286257415"},
		{fmt.Sprint(migrationLockID), "4611686022722355201"},
		{strings.Join(connectorTables, " "), "walclock_bookmarks walclock_owners walclock_tables"},
		{versionTable, "walclock_version"},
	} {
		if test.actual != test.expected {
			t.Errorf("stored name is %q, expected %q", test.actual, test.expected)
		}
	}
}
