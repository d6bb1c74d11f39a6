// Package reading tests a sink's Kafka side on a real broker. The real publisher writes scripted records.
package reading

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/connect"
	"github.com/walclock/walclock/envelope/wire"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/itest/servers"
	"github.com/walclock/walclock/router/publisher"
	"github.com/walclock/walclock/sink/reader"
)

func TestMain(m *testing.M) { servers.Main(m) }

// readerFixture is a scripted source and a recording sink, with their own topics.
type readerFixture struct {
	t              testing.TB
	kafka          *servers.Broker
	options        []kgo.Opt
	connector      string
	partitionCount int32
	lsn            envelope.LSN
	schemas        map[string]*envelope.RecordSchema
	config         reader.Config

	mu         sync.Mutex
	checkpoint envelope.Checkpoint
	delivered  []string
}

func newReaderFixture(t testing.TB) *readerFixture {
	if t, ok := t.(*testing.T); ok {
		t.Parallel()
	}
	broker := servers.NewKafkaBroker(t)
	f := &readerFixture{t: t, kafka: broker, connector: broker.Prefix, partitionCount: 1}
	f.options = []kgo.Opt{kgo.SeedBrokers(broker.Addr), kgo.MetadataMinAge(50 * time.Millisecond)}
	f.schemas = map[string]*envelope.RecordSchema{}
	f.checkpoint = envelope.Checkpoint{}
	f.config = reader.Config{
		Name:    broker.Prefix,
		Kafka:   f.options,
		Pattern: func(topic string) bool { return strings.HasPrefix(topic, broker.Prefix+".") },
	}
	return f
}

func (f *readerFixture) getTopic(name string) string { return f.kafka.Prefix + "." + name }

func (f *readerFixture) getLogTopic() string { return wire.CommitLogTopic(f.connector) }

// getSchema returns the schema of a table (id, note). The name "orders-1" is the table orders, routed to that topic.
func (f *readerFixture) getSchema(name string) *envelope.RecordSchema {
	if f.schemas[name] == nil {
		column := func(name, typ string, number int16) envelope.Field {
			schema := connect.NewColumnSchema(envelope.Origin{Type: typ, Size: envelope.Unsized}, connect.Modes{},
				connect.Column{Optional: number > 1})
			return envelope.Field{Name: name, Schema: schema, Attnum: number}
		}
		fields := []envelope.Field{column("id", "int8", 1), column("note", "text", 2)}
		table, _, routed := strings.Cut(name, "-")
		f.schemas[name] = &envelope.RecordSchema{
			Topic: f.getTopic(name), IsRouted: routed,
			Key:   &envelope.Schema{Kind: envelope.Struct, Type: envelope.TypeStruct, Fields: fields[:1]},
			Value: &envelope.Schema{Kind: envelope.Struct, Type: envelope.TypeStruct, Fields: fields},
			Table: &envelope.Table{Source: "shop", Database: "db", Schema: "public", Name: table, OID: 16385},
		}
	}
	return f.schemas[name]
}

// parseEvent parses an event such as "c orders 1 note", "tombstone orders 1", or "T orders" for a control event.
func (f *readerFixture) parseEvent(event string) *envelope.Record {
	words := append(strings.Fields(event), "", "")
	r := &envelope.Record{Op: envelope.Op(event[0]), Schema: f.getSchema(words[1])}
	if r.Op.IsControl() {
		return r
	}
	var id int64
	_, _ = fmt.Sscan(words[2], &id)
	r.Key = envelope.ItemsValue([]envelope.Value{envelope.IntValue(id)})
	note := envelope.StringValue(words[3])
	if words[3] == "unchanged" {
		note = envelope.Unchanged()
		r.IsKeyChange = r.Op == envelope.OpCreate
	}
	r.IsTombstone = words[0] == "tombstone"
	if r.IsTombstone {
		r.Op = envelope.OpDelete
	} else {
		r.Value = envelope.ItemsValue([]envelope.Value{envelope.IntValue(id), note})
	}
	return r
}

// In a list of events, midTransaction ends a batch inside its transaction, and abortTransaction aborts it.
const (
	midTransaction   = "..."
	abortTransaction = "abort"
)

var errAborted = fmt.Errorf("aborted by the script")

// runPublisher runs a publisher while script commits batches.
func (f *readerFixture) runPublisher(script func(commit func(events ...string) error) error) error {
	config := publisher.Config{Connector: f.connector, Kafka: f.options, Formats: f.config.Formats}
	config.TopicCreation.Default.Partitions = f.partitionCount
	return publisher.New(config).
		Run(f.t.Context(), func(_ context.Context, _ envelope.Checkpoint, deliver envelope.DeliverFunc) error {
			return script(func(events ...string) error {
				f.lsn++
				return deliver(&envelope.Batch{
					IsMidTransaction: slices.Contains(events, midTransaction),
					ForEach: func(yield func(*envelope.Record) error) error {
						return f.yieldEvents(events, yield)
					},
				})
			})
		})
}

func (f *readerFixture) yieldEvents(events []string, yield func(*envelope.Record) error) error {
	position := envelope.Position{LSN: f.lsn}
	for _, event := range events {
		switch event {
		case midTransaction:
			return nil
		case abortTransaction:
			return errAborted
		}
		r := f.parseEvent(event)
		if !r.IsTombstone {
			position.Seq += envelope.SeqStep
		}
		r.Position = position
		if err := yield(r); err != nil {
			return err
		}
	}
	return nil
}

// publish commits each batch, whose events are separated by commas.
func (f *readerFixture) publish(batches ...string) {
	f.t.Helper()
	servers.Must(f.t, f.runPublisher(func(commit func(...string) error) error {
		for _, batch := range batches {
			if err := commit(strings.Split(batch, ", ")...); err != nil {
				return err
			}
		}
		return nil
	}))
}

// produceExternal writes an external producer's records, which are delivered as "- TOPIC ID".
func (f *readerFixture) produceExternal(name string, ids ...int) {
	f.t.Helper()
	var records []*kgo.Record
	for _, id := range ids {
		records = append(records,
			&kgo.Record{
				Topic: f.getTopic(name),
				Key:   fmt.Appendf(nil, `{"id":%d}`, id),
				Value: fmt.Appendf(nil, `{"id":%d}`, id),
			})
	}
	f.kafka.Produce(f.t, records...)
}

// expireRecords deletes all records of topics.
func (f *readerFixture) expireRecords(topics ...string) {
	f.t.Helper()
	var ends kadm.ListedOffsets
	servers.WaitUntil(f.t, func() error {
		stable, err := f.kafka.Admin.ListCommittedOffsets(f.t.Context(), topics...)
		if err == nil {
			ends, err = f.kafka.Admin.ListEndOffsets(f.t.Context(), topics...)
		}
		if err == nil && !cmp.Equal(stable.Offsets(), ends.Offsets()) {
			return fmt.Errorf("a transaction is open")
		}
		return err
	})
	deleted, err := f.kafka.Admin.DeleteRecords(f.t.Context(), ends.Offsets())
	servers.Must(f.t, err)
	servers.Must(f.t, deleted.Error())
}

func (f *readerFixture) deleteTopics(topics ...string) {
	f.t.Helper()
	_, err := f.kafka.Admin.DeleteTopics(f.t.Context(), topics...)
	servers.Must(f.t, err)
	f.kafka.Client.PurgeTopicsFromClient(topics...)
	servers.WaitUntil(f.t, func() error {
		if remaining, err := f.kafka.ListTopics(f.kafka.Prefix); err != nil ||
			slices.ContainsFunc(remaining, func(t string) bool { return slices.Contains(topics, t) }) {
			return fmt.Errorf("topics still exist: %v: %w", remaining, err)
		}
		return nil
	})
}

// formatRecord formats r as its event, without the note. A ? marks IsDuringSnapshot.
func (f *readerFixture) formatRecord(r *envelope.Record) string {
	op := string(r.Op)
	switch {
	case r.IsTombstone:
		op = "tombstone"
	case r.Op == envelope.OpNone:
		op = "-"
	}
	text := op + " " + strings.TrimPrefix(r.Schema.Topic, f.getTopic(""))
	if !r.Op.IsControl() && r.Key.HasData() {
		text += fmt.Sprint(" ", r.Key.Items()[0].Int())
	}
	if r.IsDuringSnapshot {
		text += "?"
	}
	return text
}

// applyBatch stores the records and the checkpoint of b atomically, and marks a batch that ends mid-transaction.
func (f *readerFixture) applyBatch(b *envelope.Batch) error {
	var delivered []string
	err := b.ForEach(func(r *envelope.Record) error {
		delivered = append(delivered, f.formatRecord(r))
		return nil
	})
	if err != nil {
		return err
	}
	if b.IsMidTransaction && len(delivered) > 0 {
		delivered = append(delivered, midTransaction)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.delivered = append(f.delivered, delivered...)
	maps.Copy(f.checkpoint, b.Checkpoint)
	return nil
}

// getStopAtEndConfig returns the sink's configuration for a run that ends when it has caught up.
func (f *readerFixture) getStopAtEndConfig() reader.Config {
	config := f.config
	closed := make(chan struct{})
	close(closed)
	config.StopAtEnd = closed
	return config
}

func (f *readerFixture) runSink(ctx context.Context, config reader.Config) error {
	return reader.Run(ctx, config, func(ctx context.Context, source envelope.Source, _ ...string) error {
		return source(ctx, maps.Clone(f.checkpoint), f.applyBatch)
	})
}

// readToEnd runs the sink from its checkpoint until it has caught up.
func (f *readerFixture) readToEnd() ([]string, error) {
	ctx, cancel := context.WithTimeout(f.t.Context(), 2*servers.DefaultTimeout)
	defer cancel()
	f.delivered = nil
	err := f.runSink(ctx, f.getStopAtEndConfig())
	return f.delivered, err
}

// assertRecords compares what the sink reads next with events that are separated by commas.
func (f *readerFixture) assertRecords(events string) {
	f.t.Helper()
	delivered, err := f.readToEnd()
	servers.Must(f.t, err)
	if got := strings.Join(delivered, ", "); got != events {
		f.t.Fatalf("read\n%s\nexpected\n%s", got, events)
	}
}

func (f *readerFixture) assertFatalError(expectedCode errs.Code, expectedTexts ...string) {
	f.t.Helper()
	delivered, err := f.readToEnd()
	isMissing := func(text string) bool { return !strings.Contains(err.Error(), text) }
	if errs.CodeOf(err) != expectedCode || slices.ContainsFunc(expectedTexts, isMissing) {
		f.t.Fatalf("read %v and got %v, expected code %s with %q", delivered, err, expectedCode, expectedTexts)
	}
}

// startSink runs the sink until the test ends, and returns a function that waits until it has read the given events.
func (f *readerFixture) startSink() (waitUntilDelivered func(events string)) {
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if err := f.runSink(f.t.Context(), f.config); f.t.Context().Err() == nil {
			f.t.Errorf("the sink ended: %v", err)
		}
	}()
	f.t.Cleanup(func() { <-ended })
	return func(events string) {
		f.t.Helper()
		servers.WaitUntil(f.t, func() error {
			f.mu.Lock()
			defer f.mu.Unlock()
			if got := strings.Join(f.delivered, ", "); got != events {
				return fmt.Errorf("read %s, expected %s", got, events)
			}
			f.delivered = nil
			return nil
		})
	}
}

func (f *readerFixture) newSource() envelope.Source { return reader.NewSource(f.getStopAtEndConfig()) }

func (f *readerFixture) cloneCheckpoint() envelope.Checkpoint { return maps.Clone(f.checkpoint) }
