package reader

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/wire"
	"github.com/walclock/walclock/internal/kafkaclient"
)

// EndOffsets holds, by the name of a checkpoint entry, an offset that a sink has to reach.
type EndOffsets map[string]kafkaclient.Offset

// FetchEndOffsets returns how far a sink must read to have all that the source connector has committed by now.
func (c *Config) FetchEndOffsets(ctx context.Context, source string) (EndOffsets, error) {
	client, err := kafkaclient.NewClient(c.Kafka)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	var topics []string // empty selects all topics
	if !c.ByKey {
		topics = []string{wire.CommitLogTopic(source)}
	}
	listed, err := kafkaclient.ListOffsets(ctx, client, kafkaclient.HighWatermark, topics...)
	isRelevant := func(id topicPartition) bool { return !c.ByKey || c.matchesTopic(id.Topic) }
	for id, partitionErr := range listed.Errors {
		if isRelevant(id) && !errors.Is(partitionErr, kerr.UnknownTopicOrPartition) {
			err = fmt.Errorf("list the end offset of %s: %w", id, partitionErr)
		}
	}
	ends := EndOffsets{}
	for id, end := range listed.Offsets {
		if !c.ByKey {
			ends[logEntryPrefix+id.Topic] = end
		} else if isRelevant(id) {
			ends[formatPartitionEntryName(id)] = end
		}
	}
	return ends, err
}

// AreReached reports whether a sink's checkpoint has reached every end offset.
func (e EndOffsets) AreReached(checkpoint envelope.Checkpoint) (bool, error) {
	for name, end := range e {
		// A log's entry stores NextOffset in the same JSON member.
		entry, _, err := parseCheckpointEntry[partitionCheckpoint](checkpoint, name)
		if err != nil || entry.NextOffset < end {
			return false, err
		}
	}
	return true, nil
}
