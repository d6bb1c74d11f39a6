package chaos

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/itest/servers"
)

// change holds the fields that a test_decoding change and a Kafka record have in common.
type change struct {
	xid, op, id string
	version     string // v and n of the new row
}

func (c change) String() string {
	return fmt.Sprintf("xid %s: %s id %s %s", c.xid, c.op, c.id, c.version)
}

// topicChecker compares the topics of one fixture with the changes in a reference slot.
type topicChecker struct {
	t        *testing.T
	cluster  *serverCluster
	name     string
	workload *workload
	walclock *processManager
}

func (tc *topicChecker) getReferenceSlot() string { return "reference_" + tc.name }

var (
	decodedChange = regexp.MustCompile(`^table public\.(\w+): (INSERT|UPDATE|DELETE|TRUNCATE):`)
	decodedRow    = regexp.MustCompile(`id\[bigint\]:(\d+)(?: v\[bigint\]:(\d+) n\[bigint\]:(-?\d+))?`)
)

// readReferenceChanges returns each table's changes since it was made, as PostgreSQL's own test_decoding gives them.
func (tc *topicChecker) readReferenceChanges() map[string][]change {
	changes := map[string][]change{}
	for _, row := range tc.workload.db.QueryRows(tc.t,
		"SELECT xid, left(data, 200) FROM pg_logical_slot_peek_changes($1, NULL, NULL)", tc.getReferenceSlot()) {
		match := decodedChange.FindStringSubmatch(row[1])
		if match == nil {
			continue
		}
		table := strings.TrimPrefix(match[1], tc.workload.prefix)
		images := decodedRow.FindAllStringSubmatch(row[1], -1)
		add := func(op string, image []string) {
			c := change{xid: row[0], op: op, id: image[1]}
			if op != "d" {
				c.version = image[2] + " " + image[3]
			}
			changes[table] = append(changes[table], c)
		}
		switch {
		case match[2] == "TRUNCATE":
			changes[table] = append(changes[table], change{xid: row[0], op: "t"})
		case len(images) == 2: // a change of key
			add("d", images[0])
			add("c", images[1])
		case len(images) == 1:
			add(map[string]string{"INSERT": "c", "UPDATE": "u", "DELETE": "d"}[match[2]], images[0])
		}
	}
	return changes
}

func (tc *topicChecker) getTopic(table string) string {
	return tc.name + ".public." + tc.workload.prefix + table
}

func (tc *topicChecker) newBroker() *servers.Broker {
	broker, err := tc.cluster.kafka[0].NewBroker()
	servers.Must(tc.t, err)
	broker.Prefix = tc.name
	tc.t.Cleanup(broker.Client.Close)
	return broker
}

// assertTopicsMatch reads the topics as any read_committed consumer would.
func (tc *topicChecker) assertTopicsMatch() {
	var reference map[string][]change
	tc.cluster.runWhileUp(source, func() { reference = tc.readReferenceChanges() })
	broker := tc.newBroker()
	for _, table := range tc.workload.listTables() {
		var present [][]string
		var records []*kgo.Record
		tc.cluster.runWhileUp(source, func() {
			present = tc.workload.db.QueryRows(tc.t, tc.workload.formatSQL("SELECT id, v || ' ' || n FROM @%s", table))
		})
		tc.cluster.runWhileUp(kafka, func() { records = broker.Read(tc.t, tc.getTopic(table)) })
		if err := checkTopic(reference[table], present, records); err != nil {
			tc.t.Fatalf("topics: %s: %v", table, err)
		}
	}
}

type rowImage struct{ ID, V, N json.Number }

// parseChange turns a record into a change. It has no op if it is a tombstone.
func parseChange(record *kgo.Record) (c change, err error) {
	if record.Value == nil {
		return c, nil
	}
	var value struct {
		Op            string
		Before, After *rowImage
		Source        struct{ TxID json.Number }
	}
	if err := json.Unmarshal(record.Value, &value); err != nil {
		return c, err
	}
	c = change{xid: value.Source.TxID.String(), op: value.Op}
	switch {
	case value.After != nil:
		c.id = value.After.ID.String()
		c.version = value.After.V.String() + " " + value.After.N.String()
	case value.Before != nil:
		c.id = value.Before.ID.String()
	case value.Op == "t" && strings.HasSuffix(record.Topic, "ledger"):
		c.op = "" // the workload never truncates the keyless table, but a re-snapshot does
	}
	return c, nil
}

// checkTopic checks that the streamed records are the reference changes from some commit to the end, once each and in
// order for each key; that each snapshot row existed in the source; and that each current row has been sent.
func checkTopic(reference []change, present [][]string, records []*kgo.Record) error {
	existed := map[string]bool{}
	indexByChange := map[change]int{}
	for i, c := range reference {
		existed[c.id+" "+c.version] = true
		indexByChange[c] = i
	}
	var streamed []string
	first := len(reference)
	sent := map[string]bool{}
	latest := map[string]int{}
	for _, record := range records {
		c, err := parseChange(record)
		if err != nil {
			return err
		}
		sent[c.id+" "+c.version] = true
		switch i, made := indexByChange[c]; {
		case c.op == "" || c.op == "r" && existed[c.id+" "+c.version]:
		case !made:
			return fmt.Errorf("the source never had the record %v, at offset %d of partition %d", c, record.Offset,
				record.Partition)
		case record.Key != nil && i < latest[c.id]:
			return fmt.Errorf("%v comes after a later change of its key", c)
		default:
			streamed = append(streamed, c.String())
			first = min(first, i)
			latest[c.id] = i
		}
	}
	for first > 0 && first < len(reference) && reference[first-1].xid == reference[first].xid {
		first--
	}
	var made []string
	for _, c := range reference[first:] {
		made = append(made, c.String())
	}
	if lost, repeated := diffMultisets(made, streamed); lost != nil || repeated != nil {
		return fmt.Errorf("of %d changes, lost: %s duplicated: %s", len(made), formatExamples(lost),
			formatExamples(repeated))
	}
	if i := slices.IndexFunc(present, func(row []string) bool { return !sent[row[0]+" "+row[1]] }); i >= 0 {
		return fmt.Errorf("the topic lacks the row %q", present[i])
	}
	return nil
}

// deleteRecords deletes all that a table's topic holds, as retention would.
func (tc *topicChecker) deleteRecords(table string) {
	broker := tc.newBroker()
	tc.walclock.waitUntil("the harness", func() error {
		ends, err := broker.Admin.ListEndOffsets(tc.t.Context(), tc.getTopic(table))
		if err := cmp.Or(err, ends.Error()); err != nil {
			return err
		}
		deleted, err := broker.Admin.DeleteRecords(tc.t.Context(), ends.Offsets())
		return cmp.Or(err, deleted.Error())
	})
}
