package poll

import (
	"strings"
	"testing"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
)

// FuzzParseCheckpointEntry checks that only a timestamp and a number can reach SQL from a stored entry.
func FuzzParseCheckpointEntry(q *testing.F) {
	q.Add(`{"version":1,"by":"a","timestamp":"2026-03-08 02:30:00.5","incrementing":"-12"}`)
	q.Add(`{"version":1,"incrementing":"1 OR 1=1"}`)
	q.Fuzz(func(t *testing.T, text string) {
		b, err := parseCheckpointEntry(text)
		if err == nil && (strings.ContainsAny(b.Timestamp, `'"\;`) || strings.ContainsAny(b.ID, `'"\; (`)) ||
			err != nil && !errs.IsFatal(err) {
			t.Fatalf("%+v, %v", b, err)
		}
	})
}

func TestCheckpoint_StoredFormat(t *testing.T) {
	c := cursor{
		columns:          []column{{name: "Changed", origin: newOrigin("timestamptz")}, {name: "ID"}},
		timestampIndexes: []int{0},
		idIndex:          1,
	}
	position := rowPosition{timestamp: envelope.TimeValue(1, 5e8, 0), id: envelope.IntValue(7)}
	tableQuerier := querier{table: &relation{catalog: "shop", schema: "public", name: "orders"}}
	for _, pair := range []struct{ actual, expected string }{
		{
			c.newCheckpointEntry(position).String(),
			`{"version":1,"by":"changed, id","timestamp":"1970-01-01 00:00:01.5","zoned":true,"incrementing":"7"}`,
		},
		{tableQuerier.getCheckpointKey(), "poll.table.public.orders"},
		{new(querier).getCheckpointKey(), "poll.query"},
		{startCheckpointKey, "poll.start"},
	} {
		if pair.actual != pair.expected {
			t.Errorf("actual %s, expected %s", pair.actual, pair.expected)
		}
	}
}
