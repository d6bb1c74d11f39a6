package schema

import (
	"reflect"
	"slices"
	"testing"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/sink/driver"
)

func TestTableMapping_StoredForm(t *testing.T) {
	const position = `{"lsn":16,"seq":2}`
	stored := driver.TableMetadata{
		Connector: "sink", Target: "dw.orders", Source: "shop:db.public.orders",
		State: `{"version":1,"table":{"Schema":"dw","Name":"orders"},"asked":{"Schema":"","Name":"Orders"},` +
			`"spelling":"raw","prefix":"shop","database":"db","mode":2,"written":true,"tableId":3,"lacking":true,` +
			`"hasFormerTimeZone":true,"copied":4,"oid":5,"since":` + position + `,"time":6,` +
			`"columns":[{"attnum":7,"field":"f","column":"c","type":"text","clock":"the source","optional":true,` +
			`"dropped":true,"orphaned":true,"erasure_pending_since":` + position + `,"erased_at":` + position +
			`,"erasing":true}],"tracks_protection":true,"names_source":true,` +
			`"undo":{"table":["c text true"],"since":` + position + `,"columns":null}}`,
	}
	since := envelope.Position{LSN: 16, Seq: 2}
	table := &driver.Table{Columns: []driver.TableColumn{{Name: "c", Type: "text", NotNull: true}}}
	expected := &TableMapping{
		Connector: "sink", SourceID: "shop:db.public.orders", Version: metadataVersion,
		Table: driver.TableName{Schema: "dw", Name: "orders"}, RequestedName: driver.TableName{Name: "Orders"},
		RawName: "raw", TopicPrefix: "shop", Database: "db", Mode: driver.ModeHistory, IsWritten: true, TableID: 3,
		IsIncomplete: true, HasFormerTimeZone: true, LastSnapshotMicros: 4,
		columnMapping: columnMapping{
			OID: 5, Since: since, SinceMicros: 6, TracksProtection: true, NamesSource: true,
			Columns: []mappedColumn{{
				Attnum: 7, Field: "f", Column: "c", Type: "text", IsOptional: true, IsDropped: true, IsOrphaned: true,
				TimeZone:        getTimeZone(&envelope.Schema{Kind: envelope.Timestamp}),
				protectionState: protectionState{PendingSince: since, ErasedAt: since, IsErasing: true},
			}},
		},
		Rollback: &rollbackMapping{TableColumns: describeColumns(table), columnMapping: columnMapping{Since: since}},
	}
	if actual := expected.encodeMetadata(); actual != stored {
		t.Errorf("expected\n%s\nactual\n%s", stored, actual)
	}
	if actual, err := decodeMapping(stored); err != nil || !reflect.DeepEqual(actual, expected) {
		t.Errorf("expected %+v, actual %+v, %v", expected, actual, err)
	}
}

func TestMode_StoredNumbers(t *testing.T) {
	actual := []driver.Mode{driver.ModeMirror, driver.ModeSoftDelete, driver.ModeHistory}
	if expected := []driver.Mode{0, 1, 2}; !slices.Equal(actual, expected) {
		t.Errorf("expected %v, actual %v", expected, actual)
	}
}

func TestSnapshotStore_StoredForm(t *testing.T) {
	const sourceID = "shop:db.public.orders"
	store := &SnapshotStore{connector: "sink", bySource: map[string]*driver.Snapshot{}}
	err := store.decodeSnapshot(driver.TableMetadata{
		Source: sourceID, State: `{"version":1,"begin":{"lsn":16,"seq":2},"first":true,"keys":2,"routed":true}`,
	})
	expected := &driver.Snapshot{
		ID: "d14e3e4d91e455f86951", Begin: envelope.Position{LSN: 16, Seq: 2},
		IsFirst: true, KeyColumnCount: 2, IsRouted: true,
	}
	if actual := store.Find(sourceID); err != nil || !reflect.DeepEqual(actual, expected) {
		t.Errorf("expected %+v, actual %+v, %v", expected, actual, err)
	}
}
