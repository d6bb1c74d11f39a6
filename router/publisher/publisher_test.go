package publisher

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestPublisher_StoredNames(t *testing.T) {
	producer, err := newTransactionalProducer(Config{Connector: "shop"})
	if err != nil {
		t.Fatal(err)
	}
	defer producer.close()
	const expectedID = "__walclock-checkpoint.shop"
	if actualID, _ := producer.client.OptValue(kgo.TransactionalID).(string); actualID != expectedID {
		t.Errorf("the transactional ID is %q, expected %q", actualID, expectedID)
	}
	if ownerEntryName != "owner" {
		t.Errorf("the owner entry is named %q", ownerEntryName)
	}
}
