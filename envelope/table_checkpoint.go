package envelope

import (
	"encoding/json"
	"strings"
)

// TableTopics identifies the topics to which a source publishes a captured table. It is the member "topics" of the
// table's checkpoint entry, which outlasts the table's records and commit log entries.
type TableTopics struct {
	// Topic is the table's topic, or one example of a routed table's topics.
	Topic string `json:"topic"`
	// Prefix starts every topic of a routed table. It is empty if Topic has no suffix after the table's name.
	Prefix string `json:"prefix,omitempty"`
}

// NewTableTopics derives the topics from a table's transformed schema. A nil schema gives the zero value.
func NewTableTopics(schema *RecordSchema) TableTopics {
	if schema == nil || schema.Table == nil {
		return TableTopics{}
	}
	topics := TableTopics{Topic: schema.Topic}
	nameIndex := strings.LastIndex(schema.Topic, schema.Table.Name)
	nameEnd := nameIndex + len(schema.Table.Name)
	if schema.IsRouted && nameIndex >= 0 && nameEnd < len(schema.Topic) {
		topics.Prefix = schema.Topic[:nameEnd+1]
	}
	return topics
}

// Contains reports whether topic is one of the table's.
func (t TableTopics) Contains(topic string) bool {
	return topic == t.Topic || t.Prefix != "" && strings.HasPrefix(topic, t.Prefix)
}

// ParseTableTopics reads the topics from the value of a table's checkpoint entry. It returns the zero value if the
// entry has none that can be read, or if the table has been dropped. It accepts any format version, since a sink
// also reads the checkpoints of sources that it does not subscribe to, and those may run a later release.
func ParseTableTopics(value []byte) TableTopics {
	var entry struct {
		Topics       TableTopics `json:"topics"`
		DroppedAtLSN uint64      `json:"goneBy"`
	}
	err := json.Unmarshal(value, &entry)
	if err != nil || entry.DroppedAtLSN != 0 {
		return TableTopics{}
	}
	return entry.Topics
}

// TableCheckpointVersion is the format version of a table's checkpoint entry.
const TableCheckpointVersion = 1

const tableEntryPrefix = "wal.table."

// FormatTableEntryName names the checkpoint entry of a table, given its quoted and qualified name.
func FormatTableEntryName(table string) string { return tableEntryPrefix + table }

// IsTableEntryName reports whether name is a result of [FormatTableEntryName].
func IsTableEntryName(name string) bool { return strings.HasPrefix(name, tableEntryPrefix) }
