package reader

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/kafkaclient"
)

const checkpointVersion = 1

// The name of a checkpoint entry starts with the prefix of its kind. The prefixes are stored.
const (
	logEntryPrefix       = "log:"
	snapshotEntryPrefix  = "copy:"
	partitionEntryPrefix = "topic:"
)

type (
	kafkaOffset    = kafkaclient.Offset
	topicPartition = kafkaclient.TopicPartition
)

// formatPartitionEntryName returns the name of the checkpoint entry of partition.
func formatPartitionEntryName(partition topicPartition) string {
	return fmt.Sprintf("%s%s:%d", partitionEntryPrefix, partition.Topic, partition.Partition)
}

// parsePartitionEntryName is the inverse of formatPartitionEntryName.
func parsePartitionEntryName(name string) (partition topicPartition, isPartitionEntry bool) {
	suffix, hasPrefix := strings.CutPrefix(name, partitionEntryPrefix)
	topic, numberText, _ := strings.Cut(suffix, ":")
	number, err := strconv.ParseInt(numberText, 10, 32)
	return topicPartition{Topic: topic, Partition: int32(number)}, hasPrefix && err == nil
}

// logCheckpoint is a sink's position in a commit log.
type logCheckpoint struct {
	Version    int         `json:"version"`
	TopicID    string      `json:"id"`
	NextOffset kafkaOffset `json:"next"`
	// HasDelivered is true if the log has delivered a record or a control event to this sink.
	HasDelivered bool `json:"used,omitempty"`
	// HasGap is true if the entries below GapEndOffset were never read. A table's records are then valid only with a
	// snapshot that begins at or after GapEndOffset.
	HasGap       bool        `json:"gap,omitempty"`
	GapEndOffset kafkaOffset `json:"since,omitempty"`
	// RecoveringUntilOffset is the offset below which the target may lack rows that a later snapshot restores.
	RecoveringUntilOffset kafkaOffset `json:"patchy,omitempty"`
	// AppliedOffsets holds, by topic, the offset below which a previous sink has passed the control events.
	AppliedOffsets map[string]kafkaOffset `json:"applied,omitempty"`
	// StartedAtMs is a Unix time in milliseconds before which the sink had applied no record, or 0.
	StartedAtMs int64 `json:"startedAtMs,omitempty"`
	// SubscriptionDigest identifies the subscription for which missing topics were last checked. It is "" in an entry
	// that an earlier release wrote.
	SubscriptionDigest string `json:"subscription,omitempty"`
}

// partitionCheckpoint is a sink's position in a subscribed partition.
type partitionCheckpoint struct {
	Version int    `json:"version"`
	TopicID string `json:"id"`
	// NextOffset is the offset below which every record of external producers has been delivered.
	NextOffset kafkaOffset `json:"next"`
	// FloorOffset is the offset below which walclock's records were applied without the commit log.
	FloorOffset kafkaOffset `json:"floor,omitempty"`
	// LogID is the topic ID of the commit log that listed the last record read, or "". That log detects a later loss.
	LogID string `json:"log,omitempty"`
	// CaughtUpAtMs is when the sink began to read the partition or last reached its end, or 0 if that is unknown.
	CaughtUpAtMs int64 `json:"caughtUpAtMs,omitempty"`
	// DeleteRetentionMs is the topic's delete.retention.ms at that time, or 0 if it was not known to be compacted.
	DeleteRetentionMs int64 `json:"deleteRetentionMs,omitempty"`
	// PartitionCount is the topic's partition count when a consumer group last read one of walclock's records.
	PartitionCount int `json:"partitions,omitempty"`
	// CheckedLogOffsets holds, by log ID, the offset below which the log has no unapplied truncate of the topic.
	CheckedLogOffsets map[string]kafkaOffset `json:"checked,omitempty"`
	// FirstLogOffsets holds, by log ID, the offset of the first entry for the partition that a consumer group read.
	FirstLogOffsets map[string]kafkaOffset `json:"listed,omitempty"`
}

// snapshotCheckpoint is the begin event of a table's snapshot. Its last three fields are those of [topicScope].
type snapshotCheckpoint struct {
	Version     int               `json:"version"`
	LogID       string            `json:"log"`
	LogOffset   kafkaOffset       `json:"offset"`
	Position    envelope.Position `json:"position"`
	Table       string            `json:"table"`
	Topic       string            `json:"topic"`
	RoutedTable string            `json:"routed,omitempty"`
}

func (s snapshotCheckpoint) coversTopic(topic string) bool {
	return topicScope{table: s.Table, topic: s.Topic, routedTable: s.RoutedTable}.coversTopic(topic)
}

// checkpointEntry is the constraint for the stored types.
type checkpointEntry interface {
	logCheckpoint | partitionCheckpoint | snapshotCheckpoint
}

// parseCheckpointEntry returns the zero value if checkpoint has no entry of that name.
func parseCheckpointEntry[T checkpointEntry](checkpoint envelope.Checkpoint, name string) (T, bool, error) {
	var entry T
	text, found := checkpoint[name]
	if !found {
		return entry, false, nil
	}
	err := envelope.UnmarshalVersioned([]byte(text), "checkpoint entry "+name, checkpointVersion, &entry)
	return entry, true, err
}
