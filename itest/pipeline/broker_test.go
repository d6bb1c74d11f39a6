package pipeline

import (
	"strings"
	"testing"

	"github.com/walclock/walclock/envelope/wire"
	"github.com/walclock/walclock/itest/servers"
)

func TestPublisher_UnderReplicatedTopicsWarnOnce(t *testing.T) {
	kafka, _, _, p := startStreamingSource(t)
	waitUntilTopicConfig(t, kafka, wire.CheckpointTopic(kafka.Prefix), "cleanup.policy", "compact")
	p.Stop()
	if strings.Count(p.Output(), "losing one broker can lose records") != 1 {
		t.Fatal(p.Output())
	}
}

func TestPublisher_CollidingTopicNamesAreFatal(t *testing.T) {
	kafka := servers.NewKafkaBroker(t)
	source := servers.NewPostgresDatabase(t)
	source.Exec(t,
		"CREATE SCHEMA a; CREATE SCHEMA a_b; CREATE TABLE a.b_c (id int PRIMARY KEY); INSERT INTO a.b_c VALUES (1)")
	p := startSource(t, kafka, source)
	kafka.WaitForRecords(t, 1, kafka.Prefix+".a.b_c")
	source.Exec(t, "CREATE TABLE a_b.c (id int PRIMARY KEY); INSERT INTO a_b.c VALUES (1)")
	assertExit(t, p, 1, "a_b.c")
}
