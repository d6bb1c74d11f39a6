package reading

import (
	"context"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/itest/servers"
	"github.com/walclock/walclock/sink"
	"github.com/walclock/walclock/sink/reader"
)

func enableDeadLetters(f *readerFixture) {
	f.config.DeadLetters = reader.DeadLetterConfig{
		Topic: f.getTopic("dead"), ReplicationFactor: -1, ContextHeaders: true,
	}
}

// getContextHeaders returns a dead letter's context headers.
func getContextHeaders(deadLetter *kgo.Record, names ...string) (values []string) {
	for _, name := range names {
		for _, header := range deadLetter.Headers {
			if header.Key == "__connect.errors."+name {
				values = append(values, string(header.Value))
			}
		}
	}
	return values
}

func TestDeadLetter_UndecodableRecord(t *testing.T) {
	f := newReaderFixture(t)
	f.kafka.CreateTopic(t, f.getTopic("a"), 1)
	f.produceExternal("a", 1)
	bad := []*kgo.Record{
		{
			Topic:   f.getTopic("a"),
			Key:     []byte(`{"id":2}`),
			Value:   []byte(`{"secret`),
			Headers: []kgo.RecordHeader{{Key: "trace", Value: []byte("7")}},
		},
		{Topic: f.getTopic("a"), Key: []byte(`{"secret`)},
	}
	f.kafka.Produce(t, bad...)
	f.produceExternal("a", 4)
	f.assertFatalError(errs.RecordMalformed, f.getTopic("a"), "offset 1")

	enableDeadLetters(f)
	f.assertRecords("- a 1, - a 4")
	deadLetters := f.kafka.Read(t, f.getTopic("dead"))
	if len(deadLetters) != 2 {
		t.Fatalf("there are %d dead letters", len(deadLetters))
	}
	for i, context := range [][]string{{"1", "VALUE_CONVERTER"}, {"2", "KEY_CONVERTER"}} {
		got := deadLetters[i]
		expected := bad[i]
		if diff := cmp.Diff(
			[]any{
				expected.Key, expected.Value, expected.Timestamp.UnixMilli(),
				append([]string{f.getTopic("a"), "0", f.config.Name}, context...),
			},
			[]any{
				got.Key, got.Value, got.Timestamp.UnixMilli(),
				getContextHeaders(got, "topic", "partition", "connector.name", "offset", "stage"),
			},
		); diff != "" || strings.Contains(getContextHeaders(got, "exception.message")[0], "secret") {
			t.Fatal(diff, getContextHeaders(got, "exception.message"))
		}
	}
	if deadLetters[0].Headers[0].Key != "trace" {
		t.Fatalf("the record's own header is lost: %v", deadLetters[0].Headers)
	}
	f.assertRecords("") // the pattern matches the dead-letter topic too
}

func TestDeadLetter_WriteFailureBlocksCheckpoint(t *testing.T) {
	f := newReaderFixture(t)
	enableDeadLetters(f)
	f.kafka.CreateTopic(t, f.getTopic("a"), 1)
	f.kafka.Produce(t, &kgo.Record{Topic: f.getTopic("a"), Value: []byte("{")})
	f.produceExternal("a", 2)
	f.config.DeadLetters.ReplicationFactor = 3
	f.assertFatalError(errs.KafkaTopicCreationRejected, "replication.factor")
	f.kafka.CreateTopic(t, f.getTopic("dead"), 1, "max.message.bytes=100")
	f.assertFatalError(errs.KafkaDeadLetterRejected, "max.message.bytes")
	f.deleteTopics(f.getTopic("dead"))
	enableDeadLetters(f)
	f.assertRecords("- a 2")
	f.kafka.WaitForRecords(t, 1, f.getTopic("dead"))
}

func TestDeadLetter_RowRejectedByTarget(t *testing.T) {
	f := newReaderFixture(t)
	db := servers.NewTargetPostgresDatabase(t)
	enableDeadLetters(f)
	db.Exec(t, "CREATE TABLE a (id bigint PRIMARY KEY, note varchar(3))")
	f.publish("c a 1 ok, c a 2 toolong, c a 3 ok")
	keys := config.NewKeys(map[string]string{"connection.url": db.URL, "collection.name.format": "${source.table}"})
	sinkConfig, target := connectors.ParseJDBCSink(keys, connectors.DebeziumJDBCSinkClass)
	sinkConfig.Name = f.config.Name
	servers.Must(t,
		reader.Run(t.Context(), f.getStopAtEndConfig(), func(
			ctx context.Context, source envelope.Source, only ...string,
		) error {
			return sink.Apply(ctx, sinkConfig, target, source, only...)
		}))
	if ids := db.QueryValue(t, "SELECT string_agg(id::text, ' ' ORDER BY id) FROM a"); ids != "1 3" {
		t.Fatalf("the target holds %s", ids)
	}
	deadLetters := f.kafka.Read(t, f.getTopic("dead"))
	if len(deadLetters) != 1 || !strings.Contains(string(deadLetters[0].Value), "toolong") ||
		getContextHeaders(deadLetters[0], "stage")[0] != "TASK_PUT" {
		t.Fatalf("the dead letters are %v", deadLetters)
	}
}
