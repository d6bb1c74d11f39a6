package pipeline

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/itest/servers"
	"github.com/walclock/walclock/router/publisher"
)

// commitResponseDropper is a connection that, while enabled, lets a commit reach the broker and drops the response.
type commitResponseDropper struct {
	net.Conn
	isEnabled        *atomic.Bool
	isCommitInFlight atomic.Bool
}

func (c *commitResponseDropper) Write(request []byte) (int, error) {
	c.isCommitInFlight.Store(int16(binary.BigEndian.Uint16(request[4:])) == kmsg.EndTxn.Int16() && c.isEnabled.Load())
	return c.Conn.Write(request)
}

func (c *commitResponseDropper) Read(response []byte) (int, error) {
	n, err := c.Conn.Read(response)
	if c.isCommitInFlight.Load() {
		return 0, io.ErrUnexpectedEOF
	}
	return n, err
}

func TestPublisher_LostCommitResponse(t *testing.T) {
	kafka := servers.NewKafkaBroker(t)
	var isEnabled atomic.Bool
	producer := publisher.New(publisher.Config{Connector: kafka.Prefix, Kafka: []kgo.Opt{
		kgo.SeedBrokers(kafka.Addr),
		kgo.RequestRetries(2),
		kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, address)
			return &commitResponseDropper{Conn: conn, isEnabled: &isEnabled}, err
		}),
	}})

	number := envelope.NewSchema(envelope.TypeInt64, "")
	schema := &envelope.RecordSchema{Topic: kafka.Prefix + ".numbers", Key: number, Value: number}
	var confirmed []int
	countToThree := func(_ context.Context, from envelope.Checkpoint, deliver envelope.DeliverFunc) error {
		last, _ := strconv.Atoi(from["last"])
		for n := last + 1; n <= 3; n++ {
			isEnabled.Store(n == 2)
			value := envelope.IntValue(int64(n))
			if err := deliver(&envelope.Batch{
				ForEach: func(yield func(*envelope.Record) error) error {
					return yield(&envelope.Record{Schema: schema, Key: value, Value: value})
				},
				Checkpoint: envelope.Checkpoint{"last": strconv.Itoa(n)},
				OnDurable:  func() { confirmed = append(confirmed, n) },
			}); err != nil {
				return err
			}
		}
		return nil
	}

	if err := producer.Run(t.Context(), countToThree); err == nil || errs.IsFatal(err) || len(confirmed) != 1 {
		t.Fatalf("error %v with batches %v confirmed, expected a retryable error after the first", err, confirmed)
	}
	isEnabled.Store(false)
	servers.WaitUntil(t, func() error { return producer.Run(t.Context(), countToThree) })
	assertDistinctKeys(t, kafka.WaitForRecords(t, 3, schema.Topic), 3)
}
