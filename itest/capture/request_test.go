package capture

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/walclock/walclock/cdc/request"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/itest/servers"
)

const (
	skippedRequestLog = "skipped a request in the WAL"
	requestKeyEntry   = "wal.requests"
	version1Request   = `{"version":1,"slot":"$NAME","tables":[{"Schema":"public","Name":"%s"}]}`
	version2Request   = `{"version":2,"slot":"$NAME","tables":[{"Schema":"public","Name":"%s"}],"keys":[["2"]]}`
)

// emitAsOtherRole emits content under walclock's prefix as a role with no privilege on any table.
func emitAsOtherRole(f *fixture, transactional bool, content string) {
	f.t.Helper()
	f.exec(fmt.Sprintf("SET LOCAL ROLE pg_signal_backend; SELECT pg_logical_emit_message(%t, 'walclock', '%s')",
		transactional, content))
}

func TestRequest_UnauthenticatedIsSkipped(t *testing.T) {
	f := newFixture(t, itemsTable+"INSERT INTO items VALUES (1, 'a')")
	f.runOnce()
	f.requestSnapshot()
	signed := f.db.QueryValue(t, `SELECT substring(encode(data, 'escape') FROM '\{"version".*')
		FROM pg_logical_slot_peek_binary_changes($1, NULL, NULL,
			'proto_version', '1', 'publication_names', $2, 'messages', 'true') WHERE get_byte(data, 0) = ascii('M')`,
		f.db.Name, f.db.Name)
	f.runOnce()
	f.assertRecords("r items 1|a", "r items 1|a")

	contents := []string{
		`{"version":1,"slot":"$NAME"}`, fmt.Sprintf(version2Request, "items"), `{"version":3,"slot":"$NAME"}`,
		`{"version":4,"slot":"$NAME"}`, "not JSON", signed, strings.Replace(signed, `"xid":`, `"xid":1`, 1),
	}
	for _, content := range contents {
		emitAsOtherRole(f, false, content)
		emitAsOtherRole(f, true, content)
	}
	f.exec("INSERT INTO items VALUES (2, 'b')")
	f.runOnce()
	f.assertRecords("c items 2|b")
	assertEqual(t, strings.Count(f.log.String(), skippedRequestLog), 2*len(contents))
	assertEqual(t, strings.Count(f.log.String(), "signed for another transaction"), 2)
}

func TestRequest_UnauthenticatedDoesNotClearResnapshotError(t *testing.T) {
	f := newFixture(t, itemsTable+"INSERT INTO items VALUES (1, 'a')", properties{"walclock.recopy": "stop"})
	f.runOnce()
	f.exec("ALTER TABLE items ADD n int DEFAULT 7")
	emitAsOtherRole(f, true, fmt.Sprintf(version1Request, "items"))
	f.assertFatalError("walclock snapshot")
	f.requestSnapshot("public.items")
	f.runOnce()
	f.assertRecords("r items 1|a", "r items 1|a|7")
}

func TestRequest_BeforeFirstStartWithKey(t *testing.T) {
	var statements string
	for _, table := range []string{"a", "b", "c", "d"} {
		statements += fmt.Sprintf("CREATE TABLE %s (id int PRIMARY KEY); INSERT INTO %[1]s VALUES (1), (2);", table)
	}
	f := newFixture(t, statements)
	f.runOnce()
	f.destination.takeRecords()
	delete(f.destination.checkpoint, requestKeyEntry) // simulates a checkpoint of the first release
	emitAsOtherRole(f, true, fmt.Sprintf(version1Request, "a"))
	emitAsOtherRole(f, true, fmt.Sprintf(version2Request, "b"))
	f.requestSnapshot("public.c")

	// The first start stores its key and crashes before it reads the slot.
	f.destination.setBeforeCommit(func(*envelope.Batch, []record) (err error) {
		f.destination.withLock(func() {
			if strings.Contains(f.destination.checkpoint[requestKeyEntry], "unsignedUntilLSN") {
				err = errCrash
			}
		})
		return err
	})
	f.startAsync(true)
	assertEqual(t, errors.Is(f.waitForExit(), errCrash), true)
	f.destination.setBeforeCommit(nil)
	emitAsOtherRole(f, true, fmt.Sprintf(version1Request, "d"))
	f.runOnce()
	f.assertRecords("r a 1", "r a 2", "r b 2", "r c 1", "r c 2")
	assertEqual(t, strings.Count(f.log.String(), skippedRequestLog), 1)
}

func TestRequest_KeyStoredDuringRequest(t *testing.T) {
	f := newFixture(t, itemsTable+"INSERT INTO items VALUES (1, 'a')")
	f.runOnce()
	readCount := 0
	requester := request.NewRequester(new(f.parseConfig()), func(ctx context.Context) (envelope.Checkpoint, error) {
		entries, err := f.destination.copyCheckpoint(ctx)
		readCount++
		if readCount <= 2 { // the reads that precede the unsigned request
			delete(entries, requestKeyEntry)
		}
		return entries, err
	})
	servers.Must(t, requester.RequestSnapshot(t.Context(), nil))
	f.runOnce()
	f.assertRecords("r items 1|a", "r items 1|a")
	assertEqual(t, strings.Count(f.log.String(), skippedRequestLog), 1)
}

func TestRequest_MalformedKeysRemoveNoRow(t *testing.T) {
	f := newFixture(t, itemsTable+"INSERT INTO items VALUES (1, 'a'), (2, 'b'), (3, 'c')")
	for _, keyList := range []string{
		`[["1"],["1"]]`, `[["1'') OR true --"]]`, `[["1","2"],[]]`, `[["\u0000"]]`,
		`[` + strings.Repeat(`["2"],`, 2000) + `["3"]]`,
	} {
		f.runOnce()
		f.destination.takeRecords()
		delete(f.destination.checkpoint, requestKeyEntry) // the next start then accepts an unsigned request
		emitAsOtherRole(f, true, strings.Replace(fmt.Sprintf(version2Request, "items"), `[["2"]]`, keyList, 1))
		f.runOnce()
		assertEqual(t, len(f.destination.takeRecords()) > 0, true)
		f.waitUntilTableMatches("items")
	}
}
