package kafkaclient

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// ReadCompacted returns the last committed value of each key in topic, below endBound. A topic that does not exist is
// empty. [HighWatermark] waits for open transactions and [LastStableOffset] skips them. Transaction markers are written
// after the commit is acknowledged, so only the former is guaranteed to include the last commit.
func ReadCompacted(
	ctx context.Context, options []kgo.Opt, topic string, endBound OffsetBound,
) (map[string]string, error) {
	client, err := NewClient(options,
		kgo.ConsumeTopics(topic),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), // the last offset is usually a transaction marker
		kgo.FetchMaxWait(50*time.Millisecond))
	if err != nil {
		return nil, err
	}
	defer client.Close()

	values := map[string]string{}
	unreadLastOffsets, err := listLastOffsets(ctx, client, topic, endBound)
	for err == nil && len(unreadLastOffsets) > 0 {
		fetches := client.PollFetches(ctx)
		err = fetches.Err()
		for record := range fetches.RecordsAll() {
			switch {
			case record.Attrs.IsControl():
			case record.Value == nil:
				delete(values, string(record.Key))
			default:
				values[string(record.Key)] = string(record.Value)
			}
			if Offset(record.Offset) >= unreadLastOffsets[record.Partition] {
				delete(unreadLastOffsets, record.Partition)
			}
		}
	}
	if err != nil {
		return nil, fmt.Errorf("read topic %s: %w", topic, err)
	}
	return values, nil
}

// listLastOffsets returns the last offset below endBound of each partition of topic that is not empty.
func listLastOffsets(
	ctx context.Context, client *kgo.Client, topic string, endBound OffsetBound,
) (map[int32]Offset, error) {
	starts, err := ListOffsets(ctx, client, LogStartOffset, topic)
	if err != nil {
		return nil, err
	}
	if errors.Is(starts.Err(), kerr.UnknownTopicOrPartition) {
		return nil, nil
	}
	ends, err := ListOffsets(ctx, client, endBound, topic)
	err = errors.Join(err, starts.Err(), ends.Err())
	if err != nil {
		return nil, err
	}
	lastOffsets := map[int32]Offset{}
	for partition, end := range ends.Offsets {
		if end > starts.Offsets[partition] {
			lastOffsets[partition.Partition] = end - 1
		}
	}
	return lastOffsets, nil
}
