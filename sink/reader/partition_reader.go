package reader

import (
	"context"
	"time"

	"github.com/walclock/walclock/envelope/wire"
)

// maxBufferedBytes bounds the fetched bytes that wait to be read. Above it they are discarded, and fetched again.
const maxBufferedBytes = 16 << 20

// partitionReader adds the records of subscribed partitions to batches: tails in this file, and the ranges that
// commit log entries list in range_reader.go.
type partitionReader struct {
	client       *fetchClient
	scanner      *topicScanner
	decompressor *batchDecompressor
	subscription *subscription
	registry     *topicRegistry
	offsets      *offsetTracker
	recovery     *gapRecovery
	tombstones   *tombstoneTracker
}

func (r *partitionReader) hasTailToRead() bool {
	return r.registry.containsPartition((*partition).hasTailToRead)
}

func (r *partitionReader) advanceCheckpoint(p *partition) {
	r.offsets.advancePartition(p, r.subscription.isGroupMember())
}

// readTails adds the fetched records of external producers to b.
func (r *partitionReader) readTails(ctx context.Context, b *batch) error {
	for _, p := range r.registry.partitions {
		if p.hasTailToRead() && !b.isFull() {
			if err := r.readTail(ctx, p, b); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *partitionReader) readTail(ctx context.Context, p *partition, b *batch) error {
	if p.cursor.isOutOfRange {
		return r.recovery.recoverPartition(ctx, p)
	}
	p.cursor.seek(p.checkpoint.NextOffset)
	isGroupMember := r.subscription.isGroupMember()
	var orphan *orphanRecord
	err := r.scanUnlisted(ctx, p, maxOffset, func(fetched *fetchedRecord) (bool, error) {
		if b.isFull() {
			return false, nil
		}
		logTopic, position, err := wire.PeekPosition(&fetched.record)
		switch {
		case err != nil:
			return false, err
		case logTopic == "" || isGroupMember:
			b.addRecord(fetched).isMultiPartition = p.partitionCount > 1
			p.checkpoint.LogID = ""
			if !position.IsZero() {
				p.checkpoint.PartitionCount = p.partitionCount
			}
			return true, nil
		case fetched.getOffset() >= p.auditedOffset:
			p.pause()
			return false, nil
		}
		orphan = r.recovery.filterOrphan(orphanRecord{logTopic, p, position, maxOffset})
		return orphan == nil, nil
	})
	r.advanceCheckpoint(p)
	if p.state == partitionPaused {
		p.cursor.buffer = nil
	}
	if err != nil || orphan == nil {
		return err
	}
	return r.recovery.recoverOrphan(ctx, orphan)
}

// scanUnlisted scans records of p that no commit log entry lists, and fails if tombstones may be missing among them.
func (r *partitionReader) scanUnlisted(
	ctx context.Context, p *partition, limit kafkaOffset, visit recordVisitor,
) error {
	isFirstRead := p.checkpoint.NextOffset == p.startOffset
	if isFirstRead {
		p.checkpoint.CaughtUpAtMs = time.Now().UnixMilli()
	}
	followsExternalRecord := p.checkpoint.LogID == ""
	err := p.cursor.scan(r.decompressor, limit, visit)
	// A hole between two of walclock's ranges held a transaction marker or aborted records.
	isExternal := followsExternalRecord || p.checkpoint.LogID == ""
	if err != nil || !p.cursor.hasHole || !isExternal || isFirstRead || r.subscription.config.IgnoresDeletes {
		return err
	}
	loss, err := r.tombstones.checkHole(ctx, p, p.cursor.firstHole)
	if loss == nil {
		return err
	}
	remedy := remedySnapshot
	if r.subscription.isGroupMember() {
		remedy = remedySnapshotWithoutGroup
	}
	return r.recovery.requireSnapshotInAnyLog(ctx, p.getTopic(), loss.WithRemedy(
		"if walclock's source writes the topic, %s; otherwise empty the topic's target table and read the topic with "+
			"a sink of another name", remedy))
}
