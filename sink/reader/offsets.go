package reader

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/wire"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/kafkaclient"
)

// Offset is the next record that a sink will read from a partition, as Kafka Connect's offsets API shows it.
type Offset struct {
	Topic      string
	Partition  int32
	NextOffset int64
}

// ListOffsets returns the offsets in a sink's checkpoint. For walclock's records those are offsets in their commit
// log, not in their topics.
func ListOffsets(checkpoint envelope.Checkpoint) ([]Offset, error) {
	var offsets []Offset
	for _, name := range slices.Sorted(maps.Keys(checkpoint)) {
		if topic, isLog := strings.CutPrefix(name, logEntryPrefix); isLog {
			entry, _, err := parseCheckpointEntry[logCheckpoint](checkpoint, name)
			if err != nil {
				return nil, err
			}
			if entry.HasDelivered {
				offsets = append(offsets, Offset{topic, 0, int64(entry.NextOffset)})
			}
		} else if id, isPartition := parsePartitionEntryName(name); isPartition {
			entry, _, err := parseCheckpointEntry[partitionCheckpoint](checkpoint, name)
			if err != nil {
				return nil, err
			}
			if entry.LogID == "" {
				offsets = append(offsets, Offset{id.Topic, id.Partition, int64(entry.NextOffset)})
			}
		}
	}
	return offsets, nil
}

// AlterOffsets returns the checkpoint entries that move a sink to offsets. Only the partitions of external producers
// can be moved; any other is a fatal error.
func AlterOffsets(
	ctx context.Context, config Config, checkpoint envelope.Checkpoint, offsets []Offset,
) (envelope.Checkpoint, error) {
	client, err := kafkaclient.NewClient(config.Kafka)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	changes := envelope.Checkpoint{}
	for _, offset := range offsets {
		id := topicPartition{Topic: offset.Topic, Partition: offset.Partition}
		name := formatPartitionEntryName(id)
		entry, found, err := parseCheckpointEntry[partitionCheckpoint](checkpoint, name)
		switch {
		case err != nil:
			return nil, err
		case wire.IsCommitLogTopic(id.Topic) || entry.LogID != "" || len(entry.FirstLogOffsets) > 0:
			return nil, errs.KafkaOffsetInvalid.
				Errorf("%s holds walclock's records, and another offset could split a transaction", id).
				WithRemedy("reset the offsets, or snapshot the tables again with walclock snapshot")
		case !found:
			return nil, errs.KafkaOffsetInvalid.Errorf("the sink has no offset in %s", id).
				WithRemedy("name a partition that it has read")
		}
		ranges, err := kafkaclient.ListOffsetRanges(ctx, client, id.Topic)
		if err != nil {
			return nil, fmt.Errorf("read topic %s: %w", id.Topic, err)
		}
		bounds := ranges[id.Partition]
		nextOffset := kafkaOffset(offset.NextOffset)
		if nextOffset < bounds.Start || nextOffset > bounds.End {
			return nil, errs.KafkaOffsetInvalid.Errorf("%s has no offset %d", id, nextOffset).
				WithRemedy("give one from %d to %d", bounds.Start, bounds.End)
		}
		entry.NextOffset = nextOffset
		entry.FloorOffset = min(entry.FloorOffset, nextOffset)
		entry.CaughtUpAtMs = time.Now().UnixMilli()
		text, _ := json.Marshal(entry) // it holds only strings and numbers
		changes[name] = string(text)
	}
	return changes, nil
}

// DeleteConnectGroup deletes the consumer group of the Kafka Connect sink of the same name, at whose offsets a sink
// without a checkpoint would start.
func DeleteConnectGroup(ctx context.Context, config Config) error {
	client, err := kafkaclient.NewClient(config.Kafka)
	if err != nil {
		return err
	}
	defer client.Close()
	group := formatConnectGroupName(config.Name)
	_, err = kadm.NewClient(client).DeleteGroup(ctx, group)
	switch {
	case err == nil || errors.Is(err, kerr.GroupIDNotFound):
		return nil
	case errors.Is(err, kerr.NonEmptyGroup):
		return errs.KafkaGroupNotEmpty.Errorf("the consumer group %s still has members", group).
			WithRemedy("stop them first")
	}
	return fmt.Errorf("delete consumer group %s: %w", group, err)
}
