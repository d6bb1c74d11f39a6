package wire

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/regions"
)

const (
	logTopicPrefix        = "__walclock-log."
	checkpointTopicPrefix = "__walclock-checkpoint."
)

// CommitLogTopic names the commit log of a source connector.
func CommitLogTopic(connector string) string {
	return logTopicPrefix + sanitizeConnectorName(connector)
}

// IsCommitLogTopic reports whether a topic is some source's commit log.
func IsCommitLogTopic(topic string) bool { return strings.HasPrefix(topic, logTopicPrefix) }

// CheckpointTopic is the compacted topic that holds a source connector's checkpoint entries.
func CheckpointTopic(connector string) string {
	return checkpointTopicPrefix + sanitizeConnectorName(connector)
}

// sanitizeConnectorName maps a connector's name to a valid part of a topic name. A checksum keeps distinct names
// distinct.
func sanitizeConnectorName(connector string) string {
	safe := envelope.ReplaceInvalidTopicCharacters(connector, "-")
	if safe == connector && len(safe) <= 200 {
		return safe
	}
	return fmt.Sprintf("%.190s-%08x", safe, crc32.ChecksumIEEE([]byte(connector)))
}

const logEntryVersion = 1

// LogEntry lists what one Kafka transaction of a source wrote, or a part of that. It is a record of that same
// transaction, in the source's one-partition commit log, so the log orders records across topics and partitions. A
// transaction that wrote no record and no control event has no entry, unless it ends a split source transaction.
type LogEntry struct {
	Version int `json:"version"`
	// HasMore is true if the next entry belongs to the same Kafka transaction.
	HasMore bool `json:"more,omitempty"`
	// IsMidTransaction is true if the entry may end inside a source transaction.
	IsMidTransaction bool           `json:"split,omitempty"`
	Ranges           []LogRange     `json:"ranges,omitempty"`
	ControlEvents    []ControlEvent `json:"marks,omitempty"`
}

// LogRange spans an entry's records in one partition. External producers' records may lie between them.
type LogRange struct {
	Topic       string               `json:"topic"`
	Partition   int32                `json:"partition"`
	FirstOffset envelope.KafkaOffset `json:"first"`
	LastOffset  envelope.KafkaOffset `json:"last"`
	// Bytes is the records' size before compression, by which a reader budgets its memory.
	Bytes int64 `json:"bytes"`
	// TombstoneCount is the number of records with a null value, by which a reader detects that compaction removed
	// one. It is nil if the writer did not count them.
	TombstoneCount *int64 `json:"tombstones,omitempty"`
}

func (r LogRange) isInvalid() bool {
	return r.Partition < 0 || r.FirstOffset < 0 || r.LastOffset < r.FirstOffset || r.Bytes < 0
}

// ControlEvent is a control event as the commit log stores it.
type ControlEvent struct {
	Op            envelope.Op            `json:"op"`
	Position      envelope.Position      `json:"position"`
	TimeMicros    int64                  `json:"time"`
	Topic         string                 `json:"topic"`
	Schema        []byte                 `json:"shape"` // as in the schema header
	Attnums       []int16                `json:"columns,omitempty"`
	ColumnNames   []string               `json:"column_names,omitempty"`
	SnapshotCause envelope.SnapshotCause `json:"snapshotCause,omitempty"`
	Retained      *envelope.Region       `json:"retained,omitempty"`
	Archive       bool                   `json:"archive,omitempty"`
}

// Marshal returns the entry as it is stored.
func (e LogEntry) Marshal() ([]byte, error) {
	e.Version = logEntryVersion
	return json.Marshal(e)
}

// ParseLogEntry reads a stored entry.
func ParseLogEntry(data []byte) (LogEntry, error) {
	var entry LogEntry
	err := envelope.UnmarshalVersioned(data, "commit log entry", logEntryVersion, &entry)
	isInvalid := func(event ControlEvent) bool { return !regions.IsValid(event.Retained) }
	if err == nil &&
		(slices.ContainsFunc(entry.Ranges, LogRange.isInvalid) ||
			slices.ContainsFunc(entry.ControlEvents, isInvalid)) {
		err = envelope.NewUnreadableError("commit log entry")
	}
	return entry, err
}

// CheckpointTopicOfLog returns the checkpoint topic of the source connector that writes the commit log logTopic.
func CheckpointTopicOfLog(logTopic string) string {
	return checkpointTopicPrefix + strings.TrimPrefix(logTopic, logTopicPrefix)
}
