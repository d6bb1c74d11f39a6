package reader

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/walclock/walclock/internal/kafkaclient"
)

// offsetQuery selects the offset that a ListOffsets request returns.
type offsetQuery struct {
	// timestampMs selects the first record at or after that time. Negative values select a partition's bounds.
	timestampMs    int64
	isolationLevel int8
}

var (
	logStartOffset   = offsetQuery{timestampMs: -2}
	lastStableOffset = offsetQuery{timestampMs: -1, isolationLevel: readCommitted}
	highWatermark    = offsetQuery{timestampMs: -1}
)

type partitionOffsets = map[topicPartition]kafkaOffset

// listOffsets returns the result of query for each of partitions that still exists. The fetch loop uses it in place
// of [kafkaclient.ListOffsets], which requests metadata and lists whole topics in each call.
func (c *fetchClient) listOffsets(
	ctx context.Context, query offsetQuery, partitions ...topicPartition,
) (partitionOffsets, error) {
	offsets := make(partitionOffsets, len(partitions))
	for {
		pendingByLeader := map[int32][]topicPartition{}
		for _, partition := range partitions {
			if _, isListed := offsets[partition]; !isListed && c.hasPartition(partition) {
				leader := c.getLeader(partition)
				pendingByLeader[leader] = append(pendingByLeader[leader], partition)
			}
		}
		if len(pendingByLeader) == 0 {
			return offsets, nil
		}
		for leader, pending := range pendingByLeader {
			if err := c.listBrokerOffsets(ctx, leader, query, pending, offsets); err != nil {
				return nil, err
			}
		}
		if !c.isMetadataStale {
			c.failingSince = time.Time{}
		} else if err := c.refreshMetadata(ctx); err != nil {
			return nil, err
		}
	}
}

// listBrokerOffsets sends one request to leader, and adds the successful results to offsets.
func (c *fetchClient) listBrokerOffsets(
	ctx context.Context, leader int32, query offsetQuery, partitions []topicPartition, offsets partitionOffsets,
) error {
	if leader < 0 {
		return c.handlePartitionError(ctx, partitions[0], kerr.LeaderNotAvailable)
	}
	request := kmsg.NewPtrListOffsetsRequest()
	request.IsolationLevel = query.isolationLevel
	slices.SortFunc(partitions, topicPartition.Compare)
	for i, partition := range partitions {
		if i == 0 || partition.Topic != partitions[i-1].Topic {
			request.Topics = append(request.Topics, kmsg.ListOffsetsRequestTopic{Topic: partition.Topic})
		}
		topic := &request.Topics[len(request.Topics)-1]
		topic.Partitions = append(topic.Partitions, kmsg.ListOffsetsRequestTopicPartition{
			Partition: partition.Partition, CurrentLeaderEpoch: -1, Timestamp: query.timestampMs,
		})
	}
	response, err := c.client.Broker(int(leader)).RetriableRequest(ctx, request)
	if err != nil {
		return kafkaclient.WrapError(err, "list offsets")
	}
	for _, topic := range response.(*kmsg.ListOffsetsResponse).Topics {
		for _, result := range topic.Partitions {
			partition := topicPartition{Topic: topic.Topic, Partition: result.Partition}
			if result.ErrorCode == 0 {
				offsets[partition] = kafkaOffset(result.Offset)
			} else if err := c.handlePartitionError(ctx, partition, kerr.ErrorForCode(result.ErrorCode)); err != nil {
				return err
			}
		}
	}
	return nil
}
