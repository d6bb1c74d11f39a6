package reader

import (
	"context"
	"maps"
	"slices"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/wire"
)

// recordLoss describes lost records of a topic, which only a later snapshot can recover.
type recordLoss struct {
	topic string
	// isLaterSnapshot reports whether a snapshot began after the loss.
	isLaterSnapshot func(snapshotCheckpoint) bool
}

// anyTopic is the topic of a loss that a snapshot of any table recovers.
const anyTopic = ""

// newLossBefore returns a loss that a snapshot at or after logOffset recovers.
func newLossBefore(topic string, logOffset kafkaOffset) recordLoss {
	return recordLoss{topic, func(snapshot snapshotCheckpoint) bool { return snapshot.LogOffset >= logOffset }}
}

// findRecoveryOffset returns the log offset of the last of snapshots that the loss requires. Tables may share a topic,
// so each table that is known to write to it needs its own snapshot.
func (l recordLoss) findRecoveryOffset(snapshots []snapshotCheckpoint) (logOffset kafkaOffset, isRecovered bool) {
	firstOffsetByTable := map[string]kafkaOffset{}
	isRequired := map[string]bool{}
	for _, snapshot := range snapshots {
		if l.topic != anyTopic && !snapshot.coversTopic(l.topic) {
			continue
		}
		isRequired[snapshot.Table] = true
		firstOffset, isKnown := firstOffsetByTable[snapshot.Table]
		if l.isLaterSnapshot(snapshot) && (!isKnown || snapshot.LogOffset < firstOffset) {
			firstOffsetByTable[snapshot.Table] = snapshot.LogOffset
		}
	}
	if len(firstOffsetByTable) == 0 {
		return 0, false
	}
	offsets := slices.Collect(maps.Values(firstOffsetByTable))
	if l.topic == anyTopic {
		return slices.Min(offsets), true
	}
	return slices.Max(offsets), len(firstOffsetByTable) == len(isRequired)
}

// snapshotFinder indexes the snapshot begin events of commit logs.
type snapshotFinder struct {
	cluster      clusterReader
	subscription *subscription
	offsets      *offsetTracker
	decoder      *wire.Decoder
}

// indexEntry adds the snapshots that begin in entry to log.snapshots, and returns them.
func (f *snapshotFinder) indexEntry(log *commitLog, entry *logEntry) (snapshots []snapshotCheckpoint, err error) {
	for i := range entry.controlEvents {
		event := &entry.controlEvents[i]
		if event.Op != envelope.ControlSnapshotBegin || !f.subscription.includesTopic(event.Topic) {
			continue
		}
		scope, err := decodeTopicScope(f.decoder, event)
		if err != nil {
			return nil, err
		}
		snapshot := snapshotCheckpoint{
			Version:   checkpointVersion,
			LogID:     log.checkpoint.TopicID,
			LogOffset: entry.offset,
			Position:  event.Position,
			Table:     scope.table, Topic: scope.topic, RoutedTable: scope.routedTable,
		}
		snapshots = append(snapshots, snapshot)
		if !slices.Contains(log.snapshots, snapshot) {
			log.snapshots = append(log.snapshots, snapshot)
		}
	}
	return snapshots, nil
}

// indexUnreadEntries finds the snapshots that have not been loaded yet, and so have no checkpoint entry.
func (f *snapshotFinder) indexUnreadEntries(ctx context.Context, log *commitLog) (err error) {
	start := max(log.scannedOffset, log.checkpoint.NextOffset)
	log.scannedOffset, err = f.cluster.scanLog(ctx, log, start, func(entry *logEntry) error {
		_, err := f.indexEntry(log, entry)
		return err
	})
	return err
}

// checkpointSnapshots stores each snapshot that begins in entry, which is being loaded.
func (f *snapshotFinder) checkpointSnapshots(log *commitLog, entry *logEntry) error {
	snapshots, err := f.indexEntry(log, entry)
	for _, snapshot := range snapshots {
		name := snapshotEntryPrefix + snapshot.Topic
		isTopicShared := slices.ContainsFunc(log.snapshots, func(other snapshotCheckpoint) bool {
			return other.Topic == snapshot.Topic && other.Table != snapshot.Table
		})
		if isTopicShared {
			name += " " + snapshot.Table
		}
		f.offsets.putSnapshot(name, snapshot)
	}
	return err
}

// recoverLoss reports whether log holds the snapshots that loss requires. If so, the records before them are
// delivered as if during a snapshot, since the rows that they change may be missing from the target.
func (f *snapshotFinder) recoverLoss(
	ctx context.Context, log *commitLog, loss recordLoss,
) (isRecovered bool, err error) {
	logOffset, isRecovered := loss.findRecoveryOffset(log.snapshots)
	if !isRecovered {
		err = f.indexUnreadEntries(ctx, log)
		logOffset, isRecovered = loss.findRecoveryOffset(log.snapshots)
	}
	if isRecovered && logOffset >= log.checkpoint.RecoveringUntilOffset {
		log.checkpoint.RecoveringUntilOffset = logOffset + 1
		f.offsets.markLogDirty(log)
	}
	return isRecovered, err
}
