package reader

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/walclock/walclock/internal/kafkaclient"
)

const (
	// fetchMaxWait is how long a broker may delay a fetch for which it has no records.
	fetchMaxWait = 500 * time.Millisecond
	// fetchMaxBytes bounds one broker's response, except for its first record batch.
	fetchMaxBytes       = 4 << 20
	logFetchBytes       = 256 << 10
	partitionFetchBytes = 1 << 20
)

// partitionFetch requests up to maxBytes from the offset of cursor.
type partitionFetch struct {
	cursor   *cursor
	maxBytes int64
}

// brokerFetch is one Fetch request to one broker. Only send may be called from another goroutine than the one that
// owns the cursors.
type brokerFetch struct {
	broker     int32
	request    *kmsg.FetchRequest
	topicNames map[topicID]string
	targets    map[topicPartition]fetchTarget
	response   kmsg.Response
	err        error
}

// fetchTarget is a cursor with the offset that it had when the request was built.
type fetchTarget struct {
	cursor *cursor
	offset kafkaOffset
}

func newBrokerFetch(broker int32, maxWait time.Duration) *brokerFetch {
	request := kmsg.NewPtrFetchRequest()
	request.MaxWaitMillis = int32(maxWait.Milliseconds())
	request.MinBytes = 1
	request.MaxBytes = fetchMaxBytes
	request.IsolationLevel = readCommitted
	return &brokerFetch{
		broker: broker, request: request, topicNames: map[topicID]string{}, targets: map[topicPartition]fetchTarget{},
	}
}

func (f *brokerFetch) addPartition(fetch partitionFetch, id topicID) {
	partition := fetch.cursor.partition
	if count := len(f.request.Topics); count == 0 || f.request.Topics[count-1].Topic != partition.Topic {
		f.request.Topics = append(f.request.Topics, kmsg.FetchRequestTopic{Topic: partition.Topic, TopicID: id})
	}
	request := kmsg.NewFetchRequestTopicPartition()
	request.PartitionMaxBytes = int32(min(fetch.maxBytes, fetchMaxBytes))
	request.FetchOffset = int64(fetch.cursor.offset)
	request.Partition = partition.Partition
	topic := &f.request.Topics[len(f.request.Topics)-1]
	topic.Partitions = append(topic.Partitions, request)
	f.topicNames[id] = partition.Topic
	f.targets[partition] = fetchTarget{fetch.cursor, fetch.cursor.offset}
}

func (f *brokerFetch) send(ctx context.Context, client *kgo.Client) {
	f.response, f.err = client.Broker(int(f.broker)).RetriableRequest(ctx, f.request)
}

// groupByBroker keeps the order of fetches. A broker always serves the first in full, and the others if they fit.
func (c *fetchClient) groupByBroker(
	ctx context.Context, fetches []partitionFetch, maxWait time.Duration,
) (map[int32]*brokerFetch, error) {
	byBroker := map[int32]*brokerFetch{}
	for _, fetch := range fetches {
		partition := fetch.cursor.partition
		broker := c.getLeader(partition)
		if broker < 0 {
			if err := c.handlePartitionError(ctx, partition, kerr.LeaderNotAvailable); err != nil {
				return nil, err
			}
			continue
		}
		if byBroker[broker] == nil {
			byBroker[broker] = newBrokerFetch(broker, maxWait)
		}
		byBroker[broker].addPartition(fetch, c.topics[partition.Topic].id)
	}
	return byBroker, nil
}

// applyResponse buffers the response of fetch in those cursors that have not moved since the request.
func (c *fetchClient) applyResponse(ctx context.Context, fetch *brokerFetch) error {
	if fetch.err != nil {
		return kafkaclient.WrapError(fetch.err, "fetch records")
	}
	response := fetch.response.(*kmsg.FetchResponse)
	if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
		return kafkaclient.WrapError(err, "fetch records")
	}
	for _, topic := range response.Topics {
		if topic.Topic == "" {
			topic.Topic = fetch.topicNames[topic.TopicID]
		}
		for _, result := range topic.Partitions {
			c.bufferedBytes += len(result.RecordBatches)
			target := fetch.targets[topicPartition{Topic: topic.Topic, Partition: result.Partition}]
			cursor := target.cursor
			if cursor == nil || cursor.offset != target.offset || cursor.hasBuffer() {
				continue
			}
			switch err := kerr.ErrorForCode(result.ErrorCode); {
			case err == nil:
				cursor.buffer = result.RecordBatches
				cursor.abortedTransactions = result.AbortedTransactions
				cursor.highWatermark = kafkaOffset(result.HighWatermark)
			case errors.Is(err, kerr.OffsetOutOfRange):
				cursor.isOutOfRange = true
			default:
				if err := c.handlePartitionError(ctx, cursor.partition, err); err != nil {
					return err
				}
			}
		}
	}
	if !c.isMetadataStale {
		c.failingSince = time.Time{}
	}
	return nil
}

// fetch sends fetches to their brokers concurrently, and waits for all responses.
func (c *fetchClient) fetch(ctx context.Context, fetches ...partitionFetch) error {
	byBroker, err := c.groupByBroker(ctx, fetches, fetchMaxWait)
	if err != nil {
		return err
	}
	var requests sync.WaitGroup
	for _, fetch := range byBroker {
		requests.Go(func() { fetch.send(ctx, c.client) })
	}
	requests.Wait()
	for _, fetch := range byBroker {
		if err := c.applyResponse(ctx, fetch); err != nil {
			return err
		}
	}
	return nil
}

// longPoller runs the fetches that wait for new records. It has its own client, because a broker responds to the
// requests of one connection in order.
type longPoller struct {
	client *kgo.Client
	// isInFlight is true for each broker ID that has a pending fetch.
	isInFlight map[int32]bool
	completed  chan *brokerFetch
	goroutines sync.WaitGroup
}

// startFetches sends each fetch whose broker has none in flight.
func (p *longPoller) startFetches(ctx context.Context, byBroker map[int32]*brokerFetch) {
	for broker, fetch := range byBroker {
		if p.isInFlight[broker] {
			continue
		}
		p.isInFlight[broker] = true
		p.goroutines.Go(func() {
			fetch.send(ctx, p.client)
			select {
			case p.completed <- fetch:
			case <-ctx.Done():
			}
		})
	}
}
