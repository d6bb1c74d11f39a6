package connectors

import (
	"bytes"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestWorker_ConnectorsInheritClientKeys(t *testing.T) {
	for _, c := range []struct {
		set      []string
		clientID string
	}{
		{[]string{"compression.type=zstd", "client.id=shop"}, "shop"},
		{
			[]string{
				"compression.type=gzip", "producer.compression.type=zstd", "client.id=shop",
				"producer.override.client.id=own",
			}, "own",
		},
	} {
		plan, err := Parse(buildSections(t, ReplicateOptions{
			Source: "postgres://a@db/shop", Targets: []string{"questdb://q"}, Kafka: "kafka:9092", Overrides: c.set,
		}))
		if err != nil {
			t.Fatal(err)
		}
		client, err := kgo.NewClient(plan.Sources[0].Publisher.Kafka...) // which connects only when it is used
		if err != nil {
			t.Fatal(err)
		}
		id := client.OptValue(kgo.ClientID)
		_, codec := client.OptValue(kgo.WithCompressor).(kgo.Compressor).Compress(new(bytes.Buffer), make([]byte, 1000))
		client.Close()
		if id != c.clientID || codec != kgo.CodecZstd {
			t.Errorf("%v: client %v, codec %v", c.set, id, codec)
		}
	}
}

// Running workers find each other, and their stored statuses, by these names.
func TestReadCluster_StoredNames(t *testing.T) {
	worker, err := parseWorker(map[string]string{"config.storage.topic": "configs"})
	if err != nil {
		t.Fatal(err)
	}
	if worker.Cluster.Group != "walclock-configs" || worker.Cluster.Statuses.Name != "configs-status" {
		t.Errorf("the group is %s and the status topic is %s", worker.Cluster.Group, worker.Cluster.Statuses.Name)
	}
}
