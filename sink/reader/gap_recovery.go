package reader

import (
	"context"
	"strings"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
)

const (
	remedySnapshot = "run `walclock snapshot` on the source, and restart this sink once the snapshot has begun"
	// remedySnapshotWithoutGroup is remedySnapshot for a consumer group, which cannot apply a snapshot.
	remedySnapshotWithoutGroup = "remove walclock.consistency=key until the snapshot has arrived, " + remedySnapshot
	remedyRenameSink           = "give the sink another name, under which it starts at the oldest records that remain"
)

// gapRecovery decides whether a sink may continue past records or log entries that no longer exist. It may if the
// commit log holds a later snapshot of each affected table. Otherwise the result is a fatal error.
type gapRecovery struct {
	cluster      clusterReader
	subscription *subscription
	registry     *topicRegistry
	offsets      *offsetTracker
	snapshots    *snapshotFinder
}

// requireSnapshot returns fatal, with the snapshot remedy, unless log holds the snapshots that loss requires.
func (g *gapRecovery) requireSnapshot(
	ctx context.Context, log *commitLog, loss recordLoss, fatal *errs.FatalError,
) error {
	isRecovered, err := g.snapshots.recoverLoss(ctx, log, loss)
	if isRecovered || err != nil {
		return err
	}
	return fatal.WithRemedy(remedySnapshot)
}

// requireSnapshotInAnyLog returns fatal unless some log holds an unread snapshot that covers topic.
func (g *gapRecovery) requireSnapshotInAnyLog(ctx context.Context, topic string, fatal *errs.FatalError) error {
	if g.subscription.isGroupMember() {
		return fatal
	}
	for _, log := range g.registry.cloneLogs() {
		if err := g.skipLostEntries(ctx, log); err != nil {
			return err
		}
		isRecovered, err := g.snapshots.recoverLoss(ctx, log, newLossBefore(topic, log.resumeOffset))
		if isRecovered || err != nil {
			return err
		}
	}
	return fatal
}

// recoverRange requires a snapshot after entry, whose range in partition cannot be read. problem is the reason.
func (g *gapRecovery) recoverRange(
	ctx context.Context, log *commitLog, entry *logEntry, partition topicPartition, problem string,
) error {
	return g.requireSnapshot(ctx, log, newLossBefore(partition.Topic, entry.offset+1), errs.KafkaRecordsLost.Errorf(
		"%s %s before this sink read all the records that %s lists in it", partition, problem, log.getTopic()))
}

// orphanRecord is a record with walclock's headers that no log entry has listed.
type orphanRecord struct {
	logTopic  string
	partition *partition
	position  envelope.Position
	// entryOffset is that of the entry whose range was being approached, or maxOffset. In a recreated topic the record
	// may belong to a later entry, so any snapshot after entryOffset recovers it.
	entryOffset kafkaOffset
}

func (o orphanRecord) getLoss() recordLoss {
	return recordLoss{o.partition.getTopic(), func(snapshot snapshotCheckpoint) bool {
		return snapshot.Position.Compare(o.position) > 0 || snapshot.LogOffset > o.entryOffset
	}}
}

// filterOrphan returns nil if the log of orphan is already recovering until a snapshot that covers it. Otherwise it
// returns a copy that does not borrow from the record.
func (g *gapRecovery) filterOrphan(orphan orphanRecord) *orphanRecord {
	if log := g.registry.findLog(orphan.logTopic); log != nil {
		logOffset, isRecovered := orphan.getLoss().findRecoveryOffset(log.snapshots)
		if isRecovered && logOffset < log.checkpoint.RecoveringUntilOffset {
			return nil
		}
	}
	orphan.logTopic = strings.Clone(orphan.logTopic)
	return &orphan
}

func (g *gapRecovery) recoverOrphan(ctx context.Context, orphan *orphanRecord) error {
	p := orphan.partition
	if log := g.registry.findLog(orphan.logTopic); log != nil {
		return g.requireSnapshot(ctx, log, orphan.getLoss(), errs.KafkaCommitLogGap.Errorf(
			"%s holds records from offset %d whose entries in %s have expired, or precede this sink's subscription",
			p.cursor.partition, p.cursor.offset, orphan.logTopic))
	}
	err := g.cluster.discoverTopics(ctx)
	if err != nil || g.registry.findLog(orphan.logTopic) != nil {
		p.auditedOffset = 0 // the audit did not include this log
		return err
	}
	return errs.KafkaCommitLogMissing.
		Errorf("%s holds records of commit log %s, which does not exist or is not readable",
			p.cursor.partition, orphan.logTopic).
		WithRemedy("let the sink read that topic, or set walclock.consistency=key to read without it")
}

// recoverPartition moves p, whose cursor is out of range, to its log start offset if that loses nothing.
func (g *gapRecovery) recoverPartition(ctx context.Context, p *partition) error {
	starts, err := g.cluster.listOffsets(ctx, logStartOffset, p.cursor.partition)
	start, exists := starts[p.cursor.partition]
	p.cursor.isOutOfRange = false
	if err != nil || !exists {
		return err
	}
	if start <= p.cursor.offset {
		return g.checkTruncation(ctx, &p.cursor)
	}
	if p.checkpoint.LogID == "" {
		if err := g.recoverExpiredTail(ctx, p, start); err != nil {
			return err
		}
	}
	p.startOffset = start
	p.cursor.seek(start)
	g.offsets.advancePartition(p, g.subscription.isGroupMember())
	return nil
}

// checkTruncation returns a fatal error if the partition of c ends below c.offset.
func (g *gapRecovery) checkTruncation(ctx context.Context, c *cursor) error {
	ends, err := g.cluster.listOffsets(ctx, highWatermark, c.partition)
	if end, exists := ends[c.partition]; exists && end < c.offset {
		return errs.KafkaPartitionTruncated.
			Errorf("%s ends at offset %d, but this sink has read up to %d: Kafka has lost records, "+
				"or the topic was recreated", c.partition, end, c.offset).
			WithRemedy(remedyRenameSink)
	}
	return err
}

// recoverExpiredTail handles the expiry of the records of p below start, which no commit log lists.
func (g *gapRecovery) recoverExpiredTail(ctx context.Context, p *partition, start kafkaOffset) error {
	fatal := errs.KafkaRecordsLost.Errorf("offsets %d to %d of %s expired before this sink read them",
		p.checkpoint.NextOffset, start-1, p.cursor.partition)
	if g.subscription.isGroupMember() {
		return fatal.WithRemedy(remedyRenameSink)
	}
	return g.requireSnapshotInAnyLog(ctx, p.getTopic(),
		fatal.WithRemedy("if walclock's source writes the topic, %s; otherwise %s", remedySnapshot, remedyRenameSink))
}
