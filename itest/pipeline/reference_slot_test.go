package pipeline

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/wire"
	"github.com/walclock/walclock/itest/orders"
	"github.com/walclock/walclock/itest/servers"
)

// referenceSlot is a test_decoding slot, older than walclock's, that records the changes to the orders table.
type referenceSlot struct{ source orders.Replica }

func newReferenceSlot(t *testing.T, f ordersFixture) referenceSlot {
	f.source.Exec(t, "SELECT pg_create_logical_replication_slot('reference', 'test_decoding')")
	return referenceSlot{f.source}
}

// change is the part of an event that both the reference slot and Kafka have.
type change struct{ Transaction, Op, ID string }

var decodedChangePattern = regexp.MustCompile(
	`^table [^:]+: (INSERT|UPDATE|DELETE):(?: old-key: id\[bigint\]:(\S+) new-tuple:)? id\[bigint\]:(\S+)`)

func (r referenceSlot) readChanges(t *testing.T) (changes []change) {
	ops := map[string]string{"INSERT": "c", "UPDATE": "u", "DELETE": "d"}
	for _, row := range r.source.QueryRows(t,
		"SELECT xid, data FROM pg_logical_slot_get_changes('reference', NULL, NULL)") {
		switch match := decodedChangePattern.FindStringSubmatch(row[1]); {
		case match == nil:
		case match[2] != "":
			changes = append(changes, change{row[0], "d", match[2]}, change{row[0], "c", match[3]})
		default:
			changes = append(changes, change{row[0], ops[match[1]], match[3]})
		}
	}
	return changes
}

// assertExactlyOnce checks that the streamed records are the slot's changes from some commit to the end, and that
// the snapshot rows are the table as of that commit.
func (r referenceSlot) assertExactlyOnce(t *testing.T, records []*kgo.Record) {
	var snapshotIDs []string
	var streamed []change
	for _, record := range sortByPosition(t, records) {
		if record.Value == nil {
			continue
		}
		var key struct{ ID json.Number }
		var value struct {
			Op     string
			Source struct{ TxID json.Number }
		}
		servers.Must(t, json.Unmarshal(record.Key, &key))
		servers.Must(t, json.Unmarshal(record.Value, &value))
		if value.Op == "r" {
			snapshotIDs = append(snapshotIDs, key.ID.String())
		} else {
			streamed = append(streamed, change{value.Source.TxID.String(), value.Op, key.ID.String()})
		}
	}

	all := r.readChanges(t)
	firstStreamedIndex := len(all) - len(streamed)
	if firstStreamedIndex < 0 || len(streamed) < 100 {
		t.Fatalf("%d changes were streamed, of %d made", len(streamed), len(all))
	}
	if diff := cmp.Diff(all[firstStreamedIndex:], streamed); diff != "" {
		t.Fatalf("streamed changes (-PostgreSQL +Kafka):\n%s", diff)
	}
	var expectedIDs []string
	for id := range snapshotRowCount {
		expectedIDs = append(expectedIDs, fmt.Sprint(id+1))
	}
	for _, c := range all[:firstStreamedIndex] {
		expectedIDs = slices.DeleteFunc(expectedIDs, func(id string) bool { return id == c.ID })
		if c.Op != "d" {
			expectedIDs = append(expectedIDs, c.ID)
		}
	}
	slices.Sort(expectedIDs)
	slices.Sort(snapshotIDs)
	if diff := cmp.Diff(expectedIDs, snapshotIDs); diff != "" {
		t.Fatalf("snapshot rows (-PostgreSQL +Kafka):\n%s", diff)
	}
}

func sortByPosition(t *testing.T, records []*kgo.Record) []*kgo.Record {
	positions := map[*kgo.Record]envelope.Position{}
	for _, record := range records {
		_, position, err := wire.PeekPosition(record)
		servers.Must(t, err)
		positions[record] = position
	}
	slices.SortStableFunc(records, func(a, b *kgo.Record) int { return positions[a].Compare(positions[b]) })
	return records
}
