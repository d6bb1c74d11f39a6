package kafkaclient

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/envelope"
)

// Offset is the index of a record in a partition.
type Offset = envelope.KafkaOffset

// TopicPartition identifies a partition.
type TopicPartition struct {
	Topic     string
	Partition int32
}

func (p TopicPartition) String() string {
	return fmt.Sprintf("topic %s partition %d", p.Topic, p.Partition)
}

// Compare orders partitions by topic, and then by number.
func (p TopicPartition) Compare(other TopicPartition) int {
	return cmp.Or(strings.Compare(p.Topic, other.Topic), cmp.Compare(p.Partition, other.Partition))
}

// OffsetBound selects one of a partition's bounds.
type OffsetBound int

const (
	// LogStartOffset is the offset of the oldest record that has not expired.
	LogStartOffset OffsetBound = iota
	// LastStableOffset is the end of the partition, or the first offset of its oldest open transaction.
	LastStableOffset
	// HighWatermark is the end of the partition, including open transactions.
	HighWatermark
)

// ListedOffsets has an entry in one of its maps for each partition. A topic that does not exist has the error
// UNKNOWN_TOPIC_OR_PARTITION.
type ListedOffsets struct {
	Offsets map[TopicPartition]Offset
	Errors  map[TopicPartition]error
}

// Err returns the error of the first partition that has one, or nil.
func (l ListedOffsets) Err() error {
	if len(l.Errors) == 0 {
		return nil
	}
	return l.Errors[slices.MinFunc(slices.Collect(maps.Keys(l.Errors)), TopicPartition.Compare)]
}

// ListOffsets returns bound for each partition of topics, or of every topic if topics is empty. The error is that of
// the request; those of single partitions are in the result.
func ListOffsets(ctx context.Context, client *kgo.Client, bound OffsetBound, topics ...string) (ListedOffsets, error) {
	admin := kadm.NewClient(client)
	list := admin.ListEndOffsets
	switch bound {
	case LogStartOffset:
		list = admin.ListStartOffsets
	case LastStableOffset:
		list = admin.ListCommittedOffsets
	}
	response, err := list(ctx, topics...)
	listed := ListedOffsets{Offsets: map[TopicPartition]Offset{}, Errors: map[TopicPartition]error{}}
	response.Each(func(entry kadm.ListedOffset) {
		partition := TopicPartition{entry.Topic, entry.Partition}
		if entry.Err != nil {
			listed.Errors[partition] = entry.Err
		} else {
			listed.Offsets[partition] = Offset(entry.Offset)
		}
	})
	if err != nil {
		return listed, fmt.Errorf("list offsets: %w", err)
	}
	return listed, nil
}

// OffsetRange spans the offsets from Start up to, and not including, End.
type OffsetRange struct{ Start, End Offset }

// ListOffsetRanges returns the range from the log start offset to the high watermark of each partition of topic.
// It fails if any partition does.
func ListOffsetRanges(ctx context.Context, client *kgo.Client, topic string) (map[int32]OffsetRange, error) {
	starts, startErr := ListOffsets(ctx, client, LogStartOffset, topic)
	ends, endErr := ListOffsets(ctx, client, HighWatermark, topic)
	if err := cmp.Or(startErr, endErr, starts.Err(), ends.Err()); err != nil {
		return nil, err
	}
	ranges := make(map[int32]OffsetRange, len(ends.Offsets))
	for partition, end := range ends.Offsets {
		ranges[partition.Partition] = OffsetRange{Start: starts.Offsets[partition], End: end}
	}
	return ranges, nil
}
