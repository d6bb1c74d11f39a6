package reader

import (
	"context"

	"github.com/walclock/walclock/internal/errs"
)

// recoverLog handles a log whose cursor is out of range, or whose topic was recreated.
func (g *gapRecovery) recoverLog(ctx context.Context, log *commitLog) error {
	previousOffset := log.cursor.offset
	log.cursor.isOutOfRange = false
	err := g.skipLostEntries(ctx, log)
	if err != nil || log.cursor.offset != previousOffset {
		return err
	}
	return g.checkTruncation(ctx, &log.cursor)
}

// skipLostEntries moves log past the entries that no longer exist, if there are any and snapshots recover them.
func (g *gapRecovery) skipLostEntries(ctx context.Context, log *commitLog) error {
	starts, err := g.cluster.listOffsets(ctx, logStartOffset, log.cursor.partition)
	start := starts[log.cursor.partition]
	hasLostEntries := start > log.cursor.offset || log.state == logRecreated
	if err != nil || !hasLostEntries || len(log.pendingEntries) > 0 {
		return err
	}
	lostLogID := log.skipToOffset(start)
	if g.subscription.isGroupMember() {
		return nil
	}
	g.offsets.markLogDirty(log)
	if log.state == logNew && g.registry.hasInheritedPartition() {
		return nil // a sink that takes over from another needs only the entries after its offsets
	}
	log.checkpoint.HasGap = true
	log.checkpoint.GapEndOffset = start
	clear(log.isTopicRecovered)
	if !log.checkpoint.HasDelivered && !g.subscription.isSingleLog() {
		return nil
	}
	return g.recoverLogGap(ctx, log, lostLogID)
}

// recoverLogGap requires the snapshots that the gap of log needs immediately. Other tables need one at their next
// change. lostLogID is the topic ID of the log that held the lost entries.
func (g *gapRecovery) recoverLogGap(ctx context.Context, log *commitLog, lostLogID string) error {
	err := g.requireSnapshot(ctx, log, newLossBefore(anyTopic, log.checkpoint.GapEndOffset),
		errs.KafkaCommitLogGap.Errorf("entries of %s expired or were deleted before this sink read them",
			log.getTopic()))
	if err != nil {
		return err
	}
	listed := g.registry.selectPartitions(func(p *partition) bool { return p.checkpoint.LogID == lostLogID })
	starts, err := g.cluster.listOffsets(ctx, logStartOffset, listed...)
	if err != nil {
		return err
	}
	for id, start := range starts {
		// One offset may be the marker of the last transaction that was read.
		if p := g.registry.partitions[id]; p != nil && start > p.checkpoint.NextOffset+1 {
			if err := g.recoverTopicAfterGap(ctx, log, id.Topic); err != nil {
				return err
			}
		}
	}
	if g.subscription.isSingleLog() {
		return g.checkUnreadTopics(ctx, log)
	}
	return nil
}

// recoverTopicAfterGap requires a snapshot for topic, whose records or truncates may have been in the gap of log.
func (g *gapRecovery) recoverTopicAfterGap(ctx context.Context, log *commitLog, topic string) error {
	if log.isTopicRecovered[topic] {
		return nil
	}
	err := g.requireSnapshot(ctx, log, newLossBefore(topic, log.checkpoint.GapEndOffset), errs.KafkaCommitLogGap.Errorf(
		"entries of %s expired or were deleted before this sink read them, so it may lack changes of topic %s",
		log.getTopic(), topic))
	log.isTopicRecovered[topic] = err == nil
	return err
}
