package pipeline

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/internal/kafkaclient"
)

// HasDebeziumFinishedSnapshot reports whether topic, Kafka Connect's offset topic, holds an offset past the snapshot
// for a connector with the name and topic prefix of source. Any other offset gives false, which only costs a snapshot.
func HasDebeziumFinishedSnapshot(ctx context.Context, source *connectors.Source, topic string) (bool, error) {
	offsets, err := kafkaclient.ReadCompacted(ctx, source.Publisher.Kafka, topic, kafkaclient.LastStableOffset)
	if err != nil {
		return false, fmt.Errorf("read Kafka Connect's offset topic %s: %w", topic, err)
	}
	expectedPartition := []any{source.Name, map[string]any{"server": source.Capture.Events.Prefix}}
	for key, value := range offsets {
		var partition []any
		var offset struct {
			LSN         *uint64 `json:"lsn"`
			Snapshot    any     `json:"snapshot"`
			IsCompleted bool    `json:"snapshot_completed"`
			IsLast      bool    `json:"last_snapshot_record"`
		}
		err := errors.Join(json.Unmarshal([]byte(key), &partition), json.Unmarshal([]byte(value), &offset))
		if err != nil || !reflect.DeepEqual(partition, expectedPartition) {
			continue
		}
		isInProgress := offset.Snapshot != nil && offset.Snapshot != false && !offset.IsCompleted && !offset.IsLast
		return offset.LSN != nil && !isInProgress, nil
	}
	return false, nil
}
