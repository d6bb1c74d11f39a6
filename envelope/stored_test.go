package envelope

import (
	"encoding/json"
	"fmt"
	"testing"
)

// These values are in headers, checkpoints, the commit log and metadata tables, so they must not change.
func TestStoredValues_Unchanged(t *testing.T) {
	marshal := func(value any) string {
		data, err := json.Marshal(value)
		if err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
	column := RegionColumn{Attnum: 2, Kind: Int, Type: "int4"}
	for _, c := range []struct{ actual, expected string }{
		{fmt.Sprint(Bool, Int, Float, Decimal, Text, Bytes, Date), "1 2 3 4 5 6 7"},
		{fmt.Sprint(Time, ZonedTime, Timestamp, Instant, Array, Map, Struct), "8 9 10 11 12 13 14"},
		{fmt.Sprint(Unprotected, Masked, Hashed, Truncated, Excluded, MaskedOrHashed), "0 1 2 3 4 5"},
		{fmt.Sprint(NewProtection(Truncated, 4), FingerprintRule([]byte("123456789"))), "35 52212"},
		{fmt.Sprint(SnapshotRequested, SnapshotInitial, SnapshotAutomatic), "0 1 2"},
		{fmt.Sprintf("%c", []Op{OpRead, OpCreate, OpUpdate, OpDelete, OpTruncate}), "[r c u d t]"},
		{fmt.Sprintf("%c", []Op{ControlTruncate, ControlSnapshotBegin, ControlSnapshotEnd}), "[T B E]"},
		{FormatTableEntryName("a.b"), "wal.table.a.b"},
		{marshal(Position{LSN: 1, Seq: 2}), `{"lsn":1,"seq":2}`},
		{marshal(TableTopics{Topic: "a", Prefix: "b"}), `{"topic":"a","prefix":"b"}`},
		{marshal(column.NullRegion()), `{"attnum":2,"kind":2,"type":"int4","null":{},"intervals":[null]}`},
		{
			marshal(column.GreaterRegion("5")),
			`{"attnum":2,"kind":2,"type":"int4","cuts":[{"value":"5","above":true}],"intervals":[null,{}]}`,
		},
	} {
		if c.actual != c.expected {
			t.Errorf("expected %s, actual %s", c.expected, c.actual)
		}
	}
}
