package daemon

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/walclock/walclock/cdc/state"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/sink/reader"
)

// Offset is a position in a connector's input, in the format of Kafka Connect's REST API.
type Offset struct {
	Partition json.RawMessage `json:"partition"`
	Offset    json.RawMessage `json:"offset"`
}

type kafkaPartition struct {
	Topic     string `json:"kafka_topic"`
	Partition int32  `json:"kafka_partition"`
}

type kafkaOffset struct {
	NextOffset *int64 `json:"kafka_offset"`
}

// walOffset has the members of Debezium's offset.
type walOffset struct {
	LSN              uint64 `json:"lsn"`
	CommitLSN        uint64 `json:"lsn_commit"`
	CommitTimeMicros int64  `json:"ts_usec"`
}

func formatWALOffsets(checkpoint envelope.Checkpoint, topicPrefix string) ([]Offset, error) {
	wal, err := state.ParseWALCheckpoint(checkpoint)
	if wal.Version == 0 {
		return nil, err
	}
	offset := walOffset{
		LSN:              uint64(wal.OldestRequiredLSN()),
		CommitLSN:        uint64(wal.Cursor.CommitLSN),
		CommitTimeMicros: wal.Cursor.CommitTimeMicros,
	}
	return []Offset{{Partition: encodeJSON(map[string]string{"server": topicPrefix}), Offset: encodeJSON(offset)}}, err
}

func formatPollingOffsets(checkpoint envelope.Checkpoint) (offsets []Offset) {
	for _, name := range slices.Sorted(maps.Keys(checkpoint)) {
		if value := []byte(checkpoint[name]); json.Valid(value) { // the publisher's own entry is not JSON
			offsets = append(offsets, Offset{Partition: encodeJSON(map[string]string{"bookmark": name}), Offset: value})
		}
	}
	return offsets
}

func formatKafkaOffsets(checkpoint envelope.Checkpoint) (offsets []Offset, err error) {
	stored, err := reader.ListOffsets(checkpoint)
	for _, offset := range stored {
		offsets = append(offsets, Offset{
			Partition: encodeJSON(kafkaPartition{offset.Topic, offset.Partition}),
			Offset:    encodeJSON(kafkaOffset{&offset.NextOffset}),
		})
	}
	return offsets, err
}

func parseKafkaOffsets(offsets []Offset) (parsed []reader.Offset, err error) {
	for _, requested := range offsets {
		var partition kafkaPartition
		var offset kafkaOffset
		err := errors.Join(json.Unmarshal(requested.Partition, &partition), json.Unmarshal(requested.Offset, &offset))
		if err != nil || offset.NextOffset == nil {
			return nil, rejectf(
				"Give each partition a kafka_topic and a kafka_partition, and each offset a kafka_offset")
		}
		parsed = append(parsed, reader.Offset{
			Topic: partition.Topic, Partition: partition.Partition, NextOffset: *offset.NextOffset,
		})
	}
	return parsed, nil
}
