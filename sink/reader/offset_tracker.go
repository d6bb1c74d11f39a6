package reader

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/walclock/walclock/envelope"
)

// offsetTracker holds a sink's checkpoint, and the entries that have changed since the last batch. The dirty maps
// point at live state, so an entry is serialized once for each batch however often it changes.
type offsetTracker struct {
	// stored is the checkpoint as of the last batch.
	stored          envelope.Checkpoint
	dirtyLogs       map[string]*logCheckpoint
	dirtyPartitions map[string]*partitionCheckpoint
	dirtySnapshots  map[string]*snapshotCheckpoint
}

func newOffsetTracker(checkpoint envelope.Checkpoint) *offsetTracker {
	t := &offsetTracker{
		stored:          envelope.Checkpoint{},
		dirtyLogs:       map[string]*logCheckpoint{},
		dirtyPartitions: map[string]*partitionCheckpoint{},
		dirtySnapshots:  map[string]*snapshotCheckpoint{},
	}
	maps.Copy(t.stored, checkpoint)
	return t
}

func (t *offsetTracker) markLogDirty(log *commitLog) { t.dirtyLogs[log.entryName] = &log.checkpoint }

func (t *offsetTracker) markPartitionDirty(p *partition) {
	t.dirtyPartitions[p.entryName] = &p.checkpoint
}

func (t *offsetTracker) putSnapshot(name string, snapshot snapshotCheckpoint) {
	t.dirtySnapshots[name] = &snapshot
}

func (t *offsetTracker) isDirty() bool {
	return len(t.dirtyLogs)+len(t.dirtyPartitions)+len(t.dirtySnapshots) > 0
}

// loadPartition returns the newest checkpoint entry of that name, which may not have reached a batch yet.
func (t *offsetTracker) loadPartition(name string) (partitionCheckpoint, error) {
	if dirty, isDirty := t.dirtyPartitions[name]; isDirty {
		return *dirty, nil
	}
	checkpoint, _, err := parseCheckpointEntry[partitionCheckpoint](t.stored, name)
	return checkpoint, err
}

// loadSnapshots returns the stored snapshots of the log whose topic ID is logID.
func (t *offsetTracker) loadSnapshots(logID string) ([]snapshotCheckpoint, error) {
	var snapshots []snapshotCheckpoint
	for name := range t.stored {
		if !strings.HasPrefix(name, snapshotEntryPrefix) {
			continue
		}
		snapshot, _, err := parseCheckpointEntry[snapshotCheckpoint](t.stored, name)
		if err != nil {
			return nil, err
		}
		if snapshot.LogID == logID {
			snapshots = append(snapshots, snapshot)
		}
	}
	return snapshots, nil
}

// listStoredTopics returns the topic of each stored partition entry.
func (t *offsetTracker) listStoredTopics() []string {
	var topics []string
	for name := range t.stored {
		if partition, isPartitionEntry := parsePartitionEntryName(name); isPartitionEntry {
			topics = append(topics, partition.Topic)
		}
	}
	return topics
}

// advancePartition moves the checkpoint of p forward to its cursor.
func (t *offsetTracker) advancePartition(p *partition, isGroupMember bool) {
	if p.cursor.offset <= p.checkpoint.NextOffset {
		return
	}
	p.checkpoint.NextOffset = p.cursor.offset
	if isGroupMember {
		p.checkpoint.FloorOffset = p.cursor.offset
	}
	t.markPartitionDirty(p)
}

// setCheckedOffset records that log has no unapplied truncate of the topic of p below logOffset.
func (t *offsetTracker) setCheckedOffset(p *partition, log *commitLog, logOffset kafkaOffset) {
	if p.checkpoint.CheckedLogOffsets == nil {
		p.checkpoint.CheckedLogOffsets = map[string]kafkaOffset{}
	}
	p.checkpoint.CheckedLogOffsets[log.checkpoint.TopicID] = logOffset
	t.markPartitionDirty(p)
}

// takeChanges returns the entries that have changed since the previous call.
func (t *offsetTracker) takeChanges() (envelope.Checkpoint, error) {
	changes := envelope.Checkpoint{}
	err := errors.Join(
		drainEntries(t.dirtyLogs, changes),
		drainEntries(t.dirtyPartitions, changes),
		drainEntries(t.dirtySnapshots, changes))
	maps.Copy(t.stored, changes)
	return changes, err
}

// drainEntries serializes the entries of dirty into changes, and clears dirty.
func drainEntries[T checkpointEntry](dirty map[string]*T, changes envelope.Checkpoint) error {
	for name, entry := range dirty {
		text, err := json.Marshal(entry)
		if err != nil {
			return fmt.Errorf("encode checkpoint entry %s: %w", name, err)
		}
		changes[name] = string(text)
	}
	clear(dirty)
	return nil
}
