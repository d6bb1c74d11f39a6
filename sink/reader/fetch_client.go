package reader

import (
	"context"
	"encoding/base64"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/walclock/walclock/internal/kafkaclient"
	"github.com/walclock/walclock/internal/timeutil"
)

const (
	// leaderTimeout is how long a partition may be without a leader before the request fails with a retryable error.
	leaderTimeout = 30 * time.Second
	// metadataRetryBackoff is the minimum delay before stale metadata is requested again.
	metadataRetryBackoff = 20 * time.Millisecond
	// readCommitted is the protocol's value for isolation.level=read_committed.
	readCommitted = 1
	noLeader      = -1
)

// topicID distinguishes a topic from an earlier one of the same name.
type topicID [16]byte

// String returns the form that Kafka's tools print, which checkpoints store.
func (id topicID) String() string { return base64.RawURLEncoding.EncodeToString(id[:]) }

// topicMetadata is a topic's part of the last Metadata response.
type topicMetadata struct {
	id topicID
	// leaders holds the broker ID of each partition's leader.
	leaders []int32
}

// fetchClient sends Metadata, ListOffsets and Fetch requests itself. Unlike kgo's consumer, that gives exact control
// of offsets and buffered bytes: see BenchmarkBacklog and TestBacklog_BoundedMemory in itest/reading.
type fetchClient struct {
	client *kgo.Client
	topics map[string]topicMetadata
	// isMetadataStale is true if a broker's response has contradicted topics.
	isMetadataStale bool
	// failingSince is when the current series of retryable partition errors began, or zero.
	failingSince time.Time
	// bufferedBytes is an upper bound of the fetched bytes that cursors hold.
	bufferedBytes int
}

func (c *fetchClient) refreshMetadata(ctx context.Context) error {
	response, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, c.client)
	if err != nil {
		return kafkaclient.WrapError(err, "list the topics")
	}
	c.topics = make(map[string]topicMetadata, len(response.Topics))
	c.isMetadataStale = false
	for _, topic := range response.Topics {
		if topic.Topic == nil || topic.IsInternal {
			continue
		}
		leaders := make([]int32, len(topic.Partitions))
		for _, partition := range topic.Partitions {
			if int(partition.Partition) < len(leaders) {
				leaders[partition.Partition] = partition.Leader
			}
		}
		c.topics[*topic.Topic] = topicMetadata{id: topic.TopicID, leaders: leaders}
	}
	return nil
}

func (c *fetchClient) hasTopic(topic string) bool {
	_, exists := c.topics[topic]
	return exists
}

func (c *fetchClient) hasPartition(partition topicPartition) bool {
	return int(partition.Partition) < len(c.topics[partition.Topic].leaders)
}

// getLeader returns the ID of the broker that leads partition, or noLeader.
func (c *fetchClient) getLeader(partition topicPartition) int32 {
	if !c.hasPartition(partition) {
		return noLeader
	}
	return c.topics[partition.Topic].leaders[partition.Partition]
}

// handlePartitionError marks the metadata stale and backs off if err is retryable, as after a leader change or the
// creation of a topic. It returns any other err, and a retryable one after leaderTimeout.
func (c *fetchClient) handlePartitionError(ctx context.Context, partition topicPartition, err error) error {
	if c.failingSince.IsZero() {
		c.failingSince = time.Now()
	}
	if !kerr.IsRetriable(err) || time.Since(c.failingSince) > leaderTimeout {
		return kafkaclient.WrapError(err, "read "+partition.String())
	}
	if c.isMetadataStale {
		return nil
	}
	c.isMetadataStale = true
	return timeutil.Sleep(ctx, metadataRetryBackoff+time.Since(c.failingSince)/10)
}
