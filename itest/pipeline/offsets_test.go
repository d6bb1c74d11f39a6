package pipeline

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/itest/servers"
)

func TestTakeover_ConnectOffsetsDetermineSnapshot(t *testing.T) {
	for name, c := range map[string]struct {
		offset          string
		expectsSnapshot bool
	}{
		"streaming": {`{"lsn_proc":24023128,"lsn":24023128,"txId":555}`, false},
		"snapshot ended": {
			`{"last_snapshot_record":true,"lsn":24023128,"snapshot":"INITIAL","snapshot_completed":true}`, false,
		},
		"in snapshot": {
			`{"last_snapshot_record":false,"lsn":24023128,"snapshot":"INITIAL","snapshot_completed":false}`, true,
		},
		"offset deleted": {"", true},
	} {
		t.Run(name, func(t *testing.T) {
			kafka := servers.NewKafkaBroker(t)
			source := servers.NewPostgresDatabase(t)
			source.Exec(t,
				"CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1); CREATE PUBLICATION "+kafka.Prefix+
					" FOR TABLE t")
			source.Exec(t, "SELECT pg_create_logical_replication_slot($1, 'pgoutput')", kafka.Prefix)
			source.Exec(t, "INSERT INTO t VALUES (2)")

			offsets := kafka.Prefix + "-offsets"
			kafka.CreateTopic(t, offsets, 3, "cleanup.policy=compact")
			key := fmt.Appendf(nil, `["%[1]s",{"server":"%[1]s"}]`, kafka.Prefix)
			last := &kgo.Record{Topic: offsets, Partition: 2, Key: key}
			if c.offset != "" {
				last.Value = []byte(c.offset)
			}
			kafka.Produce(t, &kgo.Record{Topic: offsets, Partition: 2, Key: key, Value: []byte(`{"lsn":1}`)}, last)

			worker := map[string]string{
				"bootstrap.servers": kafka.Addr, "listeners": "", "offset.storage.topic": offsets,
			}
			connector := map[string]string{"value.converter.schemas.enable": "false"}
			p := servers.RunWalclock(t, "run", servers.WriteTempProperties(t, worker),
				servers.WriteTempProperties(t, source.SourceConfig(kafka.Prefix), connector))
			expected := 1
			if c.expectsSnapshot {
				expected = 3
			}
			records := kafka.WaitForRecords(t, expected, kafka.Prefix+".public.t")
			if hasSnapshot := strings.Contains(p.Output(), `"snapshot started"`); hasSnapshot != c.expectsSnapshot ||
				len(records) != expected {
				t.Errorf("snapshot: %v, with %d records; expected %v and %d", hasSnapshot, len(records),
					c.expectsSnapshot, expected)
			}
		})
	}
}
