package reader

import (
	"context"
	"time"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/wire"
	"github.com/walclock/walclock/internal/timeutil"
)

// topicPropagationTimeout is how long after an entry was written its topic may be missing from a broker's metadata.
const topicPropagationTimeout = 5 * time.Second

// fetchPlannedRanges fetches at least minBytes for p, and the planned ranges of the other partitions.
func (r *partitionReader) fetchPlannedRanges(ctx context.Context, p *partition, minBytes int64) error {
	fetches := []partitionFetch{{&p.cursor, max(p.plannedBytes, minBytes)}}
	hasBuffers := false
	for _, other := range r.registry.partitions {
		if r.client.bufferedBytes > maxBufferedBytes {
			other.cursor.buffer = nil
		}
		hasBuffers = hasBuffers || other.cursor.hasBuffer()
		if other != p && other.plannedBytes > 0 && !other.cursor.hasFetchResult() {
			fetches = append(fetches, partitionFetch{&other.cursor, other.plannedBytes})
		}
	}
	if !hasBuffers {
		r.client.bufferedBytes = 0
	}
	return r.scanner.fetch(ctx, fetches...)
}

// waitForPartition returns the partition id, which entry lists, or nil if it no longer exists.
func (r *partitionReader) waitForPartition(
	ctx context.Context, log *commitLog, entry *logEntry, id topicPartition,
) (*partition, error) {
	propagatedAt := time.UnixMilli(entry.timestampMs).Add(topicPropagationTimeout)
	timeout := min(topicPropagationTimeout, time.Until(propagatedAt))
	if !r.client.hasTopic(id.Topic) && timeout <= 0 && entry.offset < log.discoveredOffset {
		return nil, nil
	}
	deadline := time.Now().Add(timeout)
	partitions := r.registry.partitions
	for partitions[id] == nil {
		log.discoveredOffset = log.cursor.offset
		err := r.registry.discoverTopics(ctx)
		if err != nil || partitions[id] != nil || time.Now().After(deadline) {
			return partitions[id], err
		}
		if err := timeutil.Sleep(ctx, metadataRetryBackoff); err != nil {
			return nil, err
		}
	}
	return partitions[id], nil
}

// isBeyondEnd reports whether the last fetch was empty because p ends at or below lastOffset.
func (r *partitionReader) isBeyondEnd(ctx context.Context, p *partition, lastOffset kafkaOffset) (bool, error) {
	c := &p.cursor
	if c.hasBuffer() || c.highWatermark > lastOffset && !c.isOutOfRange {
		return false, nil
	}
	ends, err := r.client.listOffsets(ctx, highWatermark, c.partition)
	return ends[c.partition] <= lastOffset, err
}

// readUpToRange adds the records of external producers that precede listed to b, until b is full.
func (r *partitionReader) readUpToRange(
	ctx context.Context, log *commitLog, entry *logEntry, listed recordRange, b *batch,
) (isReached bool, err error) {
	p, err := r.waitForPartition(ctx, log, entry, listed.partition)
	if p == nil || p.checkpoint.NextOffset >= listed.firstOffset || r.subscription.isSingleLog() {
		return true, err
	}
	c := &p.cursor
	c.seek(p.checkpoint.NextOffset)
	var orphan *orphanRecord
	var isBatchFull, isBeyondEnd bool
	visit := func(fetched *fetchedRecord) (bool, error) {
		logTopic, position, err := wire.PeekPosition(&fetched.record)
		if logTopic == log.getTopic() {
			orphan = r.recovery.filterOrphan(orphanRecord{logTopic, p, position, entry.offset})
		} else if logTopic == "" && err == nil {
			isBatchFull = b.isFull()
			if !isBatchFull {
				b.addRecord(fetched)
				p.checkpoint.LogID = ""
			}
		}
		return orphan == nil && !isBatchFull, err
	}
	for err == nil && !isBeyondEnd && !isBatchFull && p.state != partitionDeleted && c.offset < listed.firstOffset {
		switch {
		case orphan != nil:
			err = r.recovery.recoverOrphan(ctx, orphan)
			orphan = nil
		case c.isOutOfRange:
			err = r.recovery.recoverPartition(ctx, p)
		case c.hasBuffer():
			err = r.scanUnlisted(ctx, p, listed.firstOffset, visit)
		default:
			precedingBytes := min(partitionFetchBytes, int64(listed.firstOffset-c.offset)<<10) // 1 KiB for each record
			err = r.fetchPlannedRanges(ctx, p, listed.getFetchBytes()+precedingBytes)
			if err == nil {
				isBeyondEnd, err = r.isBeyondEnd(ctx, p, listed.lastOffset)
			}
		}
		r.advanceCheckpoint(p)
	}
	return !isBatchFull, err
}

// readRange adds the records of listed to b. It ends when the cursor has passed the range, whether or not compaction
// has left a record at its last offset.
func (r *partitionReader) readRange(
	ctx context.Context, log *commitLog, entry *logEntry, listed recordRange, b *batch,
) error {
	id := listed.partition
	p := r.registry.partitions[id]
	if p == nil {
		return r.recovery.recoverRange(ctx, log, entry, id, "was deleted")
	}
	if listed.lastOffset < p.checkpoint.FloorOffset {
		return nil
	}
	scan := rangeScan{
		partition: p, logTopic: log.getTopic(), entry: entry, listed: listed, batch: b,
		includesExternal: !r.subscription.isSingleLog(),
	}
	p.cursor.seek(p.getFirstReadableOffset(listed))
	for !scan.isOverwritten && p.state != partitionDeleted && p.cursor.offset <= listed.lastOffset {
		if err := r.continueRangeScan(ctx, &scan); err != nil {
			return err
		}
	}
	p.plannedBytes = max(0, p.plannedBytes-listed.getFetchBytes())
	p.pause()
	p.checkpoint.LogID = log.checkpoint.TopicID
	r.offsets.markPartitionDirty(p)
	if scan.isOverwritten || p.state == partitionDeleted {
		return r.recovery.recoverRange(ctx, log, entry, id, "was recreated or truncated")
	}
	r.advanceCheckpoint(p)
	if max(listed.firstOffset, p.checkpoint.FloorOffset) < p.startOffset {
		return r.recovery.recoverRange(ctx, log, entry, id, "expired")
	}
	err := r.checkRangeTombstones(ctx, log, &scan)
	if err == nil && log.checkpoint.HasGap && !scan.lastPosition.IsZero() {
		return r.recovery.recoverTopicAfterGap(ctx, log, id.Topic)
	}
	return err
}

// continueRangeScan scans the buffer, fetches, or skips expired records.
func (r *partitionReader) continueRangeScan(ctx context.Context, scan *rangeScan) (err error) {
	p := scan.partition
	c := &p.cursor
	if c.hasBuffer() {
		return c.scan(r.decompressor, scan.listed.lastOffset+1, scan.visitRecord)
	}
	if !c.isOutOfRange {
		if err := r.fetchPlannedRanges(ctx, p, scan.listed.getFetchBytes()); err != nil {
			return err
		}
	}
	scan.isOverwritten, err = r.isBeyondEnd(ctx, p, scan.listed.lastOffset)
	if err != nil || scan.isOverwritten || !c.isOutOfRange {
		return err
	}
	starts, err := r.client.listOffsets(ctx, logStartOffset, c.partition)
	p.startOffset = starts[c.partition]
	c.isOutOfRange = false
	c.seek(max(c.offset, p.startOffset))
	return err
}

// checkRangeTombstones fails if compaction may have removed a tombstone from the range that scan has read, unless a
// later snapshot covers its table.
func (r *partitionReader) checkRangeTombstones(ctx context.Context, log *commitLog, scan *rangeScan) error {
	listed := scan.listed
	firstOffset := max(listed.firstOffset, scan.partition.checkpoint.FloorOffset)
	hasAllRecords := scan.recordCount > int64(listed.lastOffset-firstOffset)
	hasAllTombstones := listed.tombstoneCount != nil && scan.tombstoneCount >= *listed.tombstoneCount
	if hasAllRecords || hasAllTombstones || r.subscription.config.IgnoresDeletes {
		return nil
	}
	sinceMs := max(scan.entry.timestampMs, log.checkpoint.StartedAtMs)
	loss, err := r.tombstones.checkRange(ctx, scan.partition, firstOffset, sinceMs)
	if loss == nil {
		return err
	}
	return r.recovery.requireSnapshot(ctx, log, newLossBefore(listed.partition.Topic, scan.entry.offset+1), loss)
}

// rangeScan selects the records of one entry from one of its ranges.
type rangeScan struct {
	partition *partition
	logTopic  string
	entry     *logEntry
	listed    recordRange
	batch     *batch
	// includesExternal is true if the records of external producers are added too.
	includesExternal bool
	// lastPosition sorts a record that has no position, which therefore keeps its order in the partition.
	lastPosition envelope.Position
	// isOverwritten is true if the range holds other records than those that entry was written for.
	isOverwritten bool
	// recordCount and tombstoneCount count the entry's own records that compaction has left.
	recordCount, tombstoneCount int64
}

func (s *rangeScan) visitRecord(fetched *fetchedRecord) (bool, error) {
	record := &fetched.record
	logTopic, position, err := wire.PeekPosition(record)
	if err != nil {
		return false, err
	}
	isListed := record.ProducerID == s.entry.producerID && record.ProducerEpoch == s.entry.producerEpoch
	s.isOverwritten = !isListed && (logTopic == s.logTopic || fetched.getOffset() == s.listed.firstOffset)
	if s.isOverwritten {
		return false, nil
	}
	if isListed {
		s.recordCount++
		if record.Value == nil {
			s.tombstoneCount++
		}
	}
	isUnreadExternal := logTopic == "" && fetched.getOffset() >= s.partition.checkpoint.NextOffset
	if logTopic == s.logTopic || isUnreadExternal && s.includesExternal {
		if !position.IsZero() {
			s.lastPosition = position
		}
		s.batch.addRecord(fetched).position = s.lastPosition
	}
	return true, nil
}
