package store

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestFile_StoredFormat(t *testing.T) {
	directory := t.TempDir()
	file, err := OpenFile(directory)
	if err != nil {
		t.Fatal(err)
	}
	if err := file.Put(t.Context(), Entries{"kept": json.RawMessage("7"), "removed": nil}); err != nil {
		t.Fatal(err)
	}
	const expected = "{\n  \"version\": 1,\n  \"entries\": {\n    \"kept\": 7\n  }\n}\n"
	actual, err := os.ReadFile(filepath.Join(directory, "connectors.json"))
	if err != nil || string(actual) != expected {
		t.Errorf("the file holds %s with error %v, expected %s", actual, err, expected)
	}
}

func TestTopic_StoredFormat(t *testing.T) {
	topic, err := NewTopic(nil, TopicConfig{Name: "configs"}, func() {})
	if err != nil {
		t.Fatal(err)
	}
	defer topic.Close()
	topic.applyRecords(t.Context(), []*kgo.Record{
		{Key: []byte("walclock:kept"), Value: []byte(`{"version":1,"entry":7}`)},
		{Key: []byte("walclock:removed"), Value: []byte(`{"version":1,"entry":8}`)},
		{Key: []byte("walclock:removed")},
		{Key: []byte("connector-external"), Value: []byte(`{"version":1,"entry":9}`)},
	})
	if entries := topic.Entries(); len(entries) != 1 || string(entries["kept"]) != "7" {
		t.Errorf("the entries are %s, expected only kept=7", entries)
	}
}
