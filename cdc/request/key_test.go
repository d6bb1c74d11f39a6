package request

import (
	"reflect"
	"strings"
	"testing"

	"github.com/jackc/pglogrepl"

	"github.com/walclock/walclock/cdc/catalog"
	"github.com/walclock/walclock/envelope"
)

func TestKey_StoredAndSignedFormatsAreStable(t *testing.T) {
	const expectedEntry = `{"version":1,"secret":"s","unsignedUntilLSN":5}`
	key, err := ParseKey(envelope.Checkpoint{"wal.requests": expectedEntry})
	if err != nil {
		t.Fatal(err)
	}
	entries := envelope.Checkpoint{}
	store := KeyStore{Key: key, isDirty: true}
	store.DrainInto(entries)
	if entries["wal.requests"] != expectedEntry {
		t.Errorf("entries are %v, expected %s", entries, expectedEntry)
	}

	expected := Request{
		Version: keysVersion, Slot: "shop", Tables: []catalog.TableName{{Schema: "s", Name: "t"}},
		Keys: [][]string{{"1"}}, IsCheckpoint: true,
	}
	content := key.sign(signedPayload{Request: expected, XID: 7, LSN: 9})
	const expectedPrefix = `{"version":3,"slot":"shop","payload":{"request":{"version":2,"slot":"shop",` +
		`"tables":[{"Schema":"s","Name":"t"}],"keys":[["1"]],"checkpoint":true},"xid":7,"lsn":9},"mac":"`
	if !strings.HasPrefix(string(content), expectedPrefix) {
		t.Errorf("content is %s, expected the prefix %s", content, expectedPrefix)
	}
	message := &pglogrepl.LogicalDecodingMessage{LSN: 10, Transactional: true, Content: content}
	if actual, err := key.Verify(message, 7, "shop"); err != nil || !reflect.DeepEqual(actual, expected) {
		t.Errorf("request is %+v, expected %+v; error %v", actual, expected, err)
	}
}
