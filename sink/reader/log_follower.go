package reader

import (
	"context"
	"maps"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/wire"
)

// logFollower adds whole commit log entries to batches, in log order.
type logFollower struct {
	cluster      clusterReader
	decompressor *batchDecompressor
	decoder      *wire.Decoder
	subscription *subscription
	registry     *topicRegistry
	offsets      *offsetTracker
	snapshots    *snapshotFinder
	recovery     *gapRecovery
	partitions   *partitionReader
	guard        *orderingGuard
}

// followLog adds as many fetched entries of log to b as fit.
func (f *logFollower) followLog(ctx context.Context, log *commitLog, b *batch) error {
	if !log.hasWork() && log.checkpoint.NextOffset >= log.cursor.offset {
		return nil
	}
	if log.needsRecovery() {
		return f.recovery.recoverLog(ctx, log)
	}
	if f.subscription.isGroupMember() {
		return f.guard.checkLog(log)
	}
	if err := f.parseEntries(ctx, log); err != nil {
		return err
	}
	planned := f.planEntries(log, b)
	defer f.clearPlan(planned)
	for i := range planned {
		isLoaded, err := f.loadEntry(ctx, log, &planned[i], b)
		if !isLoaded || err != nil {
			return err
		}
		log.pendingEntries = log.pendingEntries[1:]
		log.checkpoint.NextOffset = planned[i].nextOffset
		f.offsets.markLogDirty(log)
	}
	if len(log.pendingEntries) == 0 && log.cursor.offset > log.checkpoint.NextOffset {
		log.checkpoint.NextOffset = log.cursor.offset
		f.offsets.markLogDirty(log)
	}
	return nil
}

// parseEntries moves the buffered entries of log to log.pendingEntries.
func (f *logFollower) parseEntries(ctx context.Context, log *commitLog) error {
	err := log.cursor.scan(f.decompressor, maxOffset, newEntryParser(func(entry *logEntry) error {
		log.pendingEntries = append(log.pendingEntries, *entry)
		return nil
	}))
	if err != nil {
		return err
	}
	isFirstRead := log.startFollowing()
	if isFirstRead && f.registry.hasInheritedPartition() {
		return f.findAppliedOffsets(ctx, log)
	}
	return nil
}

// findAppliedOffsets finds the entries of log that Kafka Connect or a consumer group has applied. A truncate or a
// snapshot end event among them would remove rows that are not delivered again.
func (f *logFollower) findAppliedOffsets(ctx context.Context, log *commitLog) error {
	checkpoint := &log.checkpoint
	if checkpoint.AppliedOffsets == nil {
		checkpoint.AppliedOffsets = map[string]kafkaOffset{}
	}
	_, err := f.cluster.scanLog(ctx, log, checkpoint.NextOffset, func(entry *logEntry) error {
		for _, r := range entry.ranges {
			if p := f.registry.partitions[r.partition]; p != nil && r.firstOffset < p.checkpoint.FloorOffset {
				checkpoint.AppliedOffsets[r.partition.Topic] = entry.nextOffset
				checkpoint.HasDelivered = true
			}
		}
		return nil
	})
	return err
}

// planEntries returns the pending entries that fit into b, and plans their fetches. A batch never combines part of a
// source transaction with anything else, so that the sink can commit between them.
func (f *logFollower) planEntries(log *commitLog, b *batch) []logEntry {
	remainingBytes := b.getRemainingBytes()
	isBatchEmpty := len(b.items) == 0
	isInTransaction := log.state == logInTransaction
	for i := range log.pendingEntries {
		entry := &log.pendingEntries[i]
		size := f.estimateEntryBytes(entry)
		beginsTransaction := entry.isMidTransaction && !isInTransaction
		if size > 0 && !isBatchEmpty && (size > remainingBytes || beginsTransaction) {
			return log.pendingEntries[:i]
		}
		for _, r := range entry.ranges {
			f.planRange(r)
		}
		if isInTransaction && !entry.isMidTransaction {
			return log.pendingEntries[:i+1]
		}
		remainingBytes -= size
		isBatchEmpty = isBatchEmpty && size == 0
		isInTransaction = isInTransaction || entry.isMidTransaction && size > 0
	}
	return log.pendingEntries
}

// estimateEntryBytes returns 0 only if entry has no control event and no subscribed range.
func (f *logFollower) estimateEntryBytes(entry *logEntry) int64 {
	size := int64(len(entry.controlEvents))
	for _, r := range entry.ranges {
		if f.subscription.includesTopic(r.partition.Topic) {
			size += r.uncompressedBytes + 1
		}
	}
	return size
}

// planRange adds r to the planned bytes of its partition. The first planned range positions the cursor: before the
// range, if records of external producers may precede it.
func (f *logFollower) planRange(r recordRange) {
	p := f.registry.partitions[r.partition]
	if p == nil || r.lastOffset < max(p.checkpoint.FloorOffset, p.startOffset) {
		return
	}
	if p.plannedBytes == 0 {
		start := p.getFirstReadableOffset(r)
		if !f.subscription.isSingleLog() {
			start = min(start, p.checkpoint.NextOffset)
		}
		p.cursor.seek(start)
	}
	p.plannedBytes += r.getFetchBytes()
}

func (f *logFollower) clearPlan(planned []logEntry) {
	for i := range planned {
		for _, r := range planned[i].ranges {
			if p := f.registry.partitions[r.partition]; p != nil {
				p.plannedBytes = 0
			}
		}
	}
}

// loadEntry adds all of entry to b, or none of it if the external records that precede it fill b.
func (f *logFollower) loadEntry(
	ctx context.Context, log *commitLog, entry *logEntry, b *batch,
) (isLoaded bool, err error) {
	if err := f.snapshots.checkpointSnapshots(log, entry); err != nil {
		return false, err
	}
	for _, r := range entry.ranges {
		if !f.subscription.includesTopic(r.partition.Topic) {
			continue
		}
		isReached, err := f.partitions.readUpToRange(ctx, log, entry, r, b)
		if !isReached || err != nil {
			return false, err
		}
	}
	firstIndex := len(b.items)
	for _, r := range entry.ranges {
		if f.subscription.includesTopic(r.partition.Topic) {
			if err := f.partitions.readRange(ctx, log, entry, r, b); err != nil {
				return false, err
			}
		}
	}
	log.checkpoint.HasDelivered = log.checkpoint.HasDelivered || len(b.items) > firstIndex
	if err := f.addControlEvents(log, entry, b); err != nil {
		return false, err
	}
	b.sortFrom(firstIndex)
	if entry.offset < log.checkpoint.RecoveringUntilOffset {
		for i := firstIndex; i < len(b.items); i++ {
			b.items[i].isRecovering = true
		}
	}
	if !entry.isMidTransaction {
		log.endTransaction()
	} else if len(b.items) > firstIndex {
		err = log.beginTransaction()
	}
	return err == nil, err
}

// addControlEvents adds the control events of entry that apply to this sink to b.
func (f *logFollower) addControlEvents(log *commitLog, entry *logEntry, b *batch) error {
	for i := range entry.controlEvents {
		event := &entry.controlEvents[i]
		scope, err := decodeTopicScope(f.decoder, event)
		if err != nil {
			return err
		}
		// The event has been read in order, so a consumer group may take over after it.
		for _, p := range f.registry.partitions {
			if scope.coversTopic(p.getTopic()) {
				f.offsets.setCheckedOffset(p, log, entry.offset+1)
			}
		}
		isSubscribed := f.subscription.includesTopic(event.Topic)
		// A routed table's truncate names only one of its topics, so it applies to any sink that reads this source.
		isRoutedTruncate := event.Op == envelope.ControlTruncate && scope.routedTable != ""
		isRelevant := isSubscribed || isRoutedTruncate && log.checkpoint.HasDelivered
		isSuperseded := event.Op == envelope.ControlSnapshotEnd && log.isSnapshotSuperseded(scope.table, entry.offset)
		if isRelevant && !isSuperseded && !isAlreadyApplied(log, entry.offset, scope) {
			b.items = append(b.items,
				batchItem{controlEvent: event, position: event.Position, isUnsubscribed: !isSubscribed})
			log.checkpoint.HasDelivered = true
		}
	}
	maps.DeleteFunc(log.checkpoint.AppliedOffsets, func(_ string, appliedOffset kafkaOffset) bool {
		return entry.nextOffset >= appliedOffset
	})
	return nil
}

// isAlreadyApplied reports whether a previous sink has read a topic of scope past the entry at entryOffset.
func isAlreadyApplied(log *commitLog, entryOffset kafkaOffset, scope topicScope) bool {
	for topic, appliedOffset := range log.checkpoint.AppliedOffsets {
		if entryOffset < appliedOffset && scope.coversTopic(topic) {
			return true
		}
	}
	return false
}
