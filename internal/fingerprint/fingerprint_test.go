package fingerprint

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/walclock/walclock/envelope"
)

func TestStoredStrings_AreUnchanged(t *testing.T) {
	row := &envelope.Schema{Kind: envelope.Struct, Fields: []envelope.Field{
		{Name: "at", Schema: &envelope.Schema{Kind: envelope.Instant, Zone: "Asia/Tokyo"}},
	}}
	schema := &envelope.RecordSchema{Table: &envelope.Table{Schema: "s", Name: "t", Source: "src"}, Value: row}
	entry, err := json.Marshal(tableFingerprint{
		Version: entryVersion, Input: "i", Output: "o", Topic: "t", HasMixedRows: true,
		Columns: columnFingerprints{addedFields: {Input: "i", Output: "o", Value: "v"}},
	})
	if err != nil {
		t.Fatal(err)
	}
	cells := flattenCells([]Cell{{"a", new("1")}, {"b", nil}})
	for _, c := range []struct{ actual, expected string }{
		{entryPrefix + formatTableKey(schema), "outcome.s.t of src"},
		{string(entry), `{"version":1,"in":"i","out":"o","topic":"t",` +
			`"columns":{"":{"in":"i","out":"o","value":"v"}},"mixed":true}`},
		{computeDigest("a", "b"), "7e18f737311b2dc3"},
		{describeRow(schema), "[] [at Asia/Tokyo]"},
		{describeType(row), `(14  "" "" 0 0 "" 0"at"(11  "" "" 0 0 "Asia/Tokyo" 0))`},
		{fmt.Sprint(cells), "[a 1 b]"},
	} {
		if c.actual != c.expected {
			t.Errorf("got %s, expected %s", c.actual, c.expected)
		}
	}
}
