package privacy

import (
	"maps"
	"testing"

	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/envelope"
)

func TestLineage_StoredJSONIsStable(t *testing.T) {
	expected := envelope.Checkpoint{
		"wal.privacy": `{"version":1,"matched":["column:s.t.ssn","schema:audit","table:s.old"]}`,
		"wal.privacy.7": `{"version":1,"oid":7,"name":{"Schema":"s","Name":"t"},"aliases":[{"Schema":"s",` +
			`"Name":"old"}],` +
			`"capturedAs":{"Schema":"s","Name":"t"},"partitioned":true,"namespace":2,"formerSchemas":["r"],` +
			`"columns":[{"name":"tax_id","type":25,"xmin":3,"aliases":["s.t.ssn"],"omittedAs":"a","includedAs":"b",` +
			`"unpublished":true,"addedLSN":4,"changedLSN":5,"droppedLSN":6}],"droppedLSN":8}`,
	}
	exclude := func(text string) settings.Filter {
		return settings.Filter{Exclude: settings.Patterns{{Text: text, Match: func(string) bool { return false }}}}
	}
	config := &settings.Config{Schemas: exclude("Audit"), Tables: exclude("s.old"), Columns: exclude("s.t.ssn")}
	lineage, err := ParseLineage(config, expected)
	if err != nil {
		t.Fatal(err)
	}
	lineage.store.update(lineage)
	if !maps.Equal(lineage.store.current, expected) || lineage.IsDirty() {
		t.Errorf("entries are %v, expected %v", lineage.store.current, expected)
	}
}
