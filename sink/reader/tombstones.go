package reader

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/walclock/walclock/internal/errs"
)

// Compaction removes a tombstone no earlier than delete.retention.ms after it has removed the earlier records of the
// key. It leaves only a hole in the offsets. So a hole can be a missed delete only if the sink reaches it more than
// delete.retention.ms after both its append time and the time at which the sink began to read.

// endOffsetSample is a partition's high watermark at a time. Higher offsets were appended after that time.
type endOffsetSample struct {
	offset kafkaOffset
	timeMs int64
}

// tombstoneTracker detects tombstones that compaction may have removed before the sink read them.
type tombstoneTracker struct {
	client   *fetchClient
	registry *topicRegistry
	offsets  *offsetTracker
	configs  cleanupConfigCache
	// hasWarned is true once the assumed retention has been logged.
	hasWarned bool
	// describeFailedAt is when the periodic refresh of configs last failed.
	describeFailedAt time.Time
}

func newTombstoneTracker(client *fetchClient, registry *topicRegistry, offsets *offsetTracker) *tombstoneTracker {
	return &tombstoneTracker{
		client: client, registry: registry, offsets: offsets,
		configs: cleanupConfigCache{client.client, map[string]cleanupConfig{}},
	}
}

// tombstoneRetention is how long a partition is known to keep tombstones.
type tombstoneRetention struct {
	durationMs int64
	isAssumed  bool
}

func (r tombstoneRetention) String() string {
	if r.isAssumed {
		return fmt.Sprintf("%s (assumed to be %d, as DescribeConfigs is not allowed on the topic)",
			deleteRetentionKey, r.durationMs)
	}
	return fmt.Sprintf("%s=%d", deleteRetentionKey, r.durationMs)
}

// getCutoffMs returns the append time before which a tombstone may have been removed by now.
func (r tombstoneRetention) getCutoffMs() int64 { return time.Now().UnixMilli() - r.durationMs }

// getRetention returns nil if p is not compacted, and was not when the sink last caught up. The lower of the current
// and the stored retention applies, since raising it does not restore a tombstone.
func (t *tombstoneTracker) getRetention(ctx context.Context, p *partition) (*tombstoneRetention, error) {
	err := t.configs.refresh(ctx, p.getTopic())
	config := t.configs.get(p.getTopic())
	if err != nil || !config.isCompacted && p.checkpoint.DeleteRetentionMs == 0 {
		return nil, err
	}
	retention := &tombstoneRetention{config.deleteRetentionMs, config.isAssumed}
	if p.checkpoint.DeleteRetentionMs > 0 && p.checkpoint.DeleteRetentionMs <= retention.durationMs {
		retention = &tombstoneRetention{durationMs: p.checkpoint.DeleteRetentionMs}
	}
	if retention.isAssumed && !t.hasWarned {
		t.hasWarned = true
		zerolog.Ctx(ctx).Warn().Str("topic", p.getTopic()).Msg("detecting missed tombstones with " + retention.String())
	}
	return retention, nil
}

// checkRange returns the error for a possible loss, or nil. The range has lost a tombstone, or an unknown record, and
// is safe from the time sinceMs.
func (t *tombstoneTracker) checkRange(
	ctx context.Context, p *partition, offset kafkaOffset, sinceMs int64,
) (loss *errs.FatalError, err error) {
	retention, err := t.getRetention(ctx, p)
	if retention == nil || sinceMs >= retention.getCutoffMs() {
		return nil, err
	}
	return newTombstoneLossError(p, offset, retention), nil
}

// checkHole returns the error for a possible loss, or nil, for a hole at offset that no commit log entry describes.
func (t *tombstoneTracker) checkHole(
	ctx context.Context, p *partition, offset kafkaOffset,
) (loss *errs.FatalError, err error) {
	retention, err := t.getRetention(ctx, p)
	if retention == nil {
		return nil, err
	}
	cutoffMs := retention.getCutoffMs()
	if p.checkpoint.CaughtUpAtMs >= cutoffMs {
		return nil, nil
	}
	// A hole that follows a recent record is recent too. Kafka returns -1 if no record is recent.
	firstRecent, err := t.client.listOffsets(ctx, offsetQuery{timestampMs: cutoffMs}, p.cursor.partition)
	recentOffset, exists := firstRecent[p.cursor.partition]
	if err != nil || !exists || recentOffset >= 0 && recentOffset < offset {
		return nil, err
	}
	return newTombstoneLossError(p, offset, retention), nil
}

func newTombstoneLossError(p *partition, offset kafkaOffset, retention *tombstoneRetention) *errs.FatalError {
	return errs.KafkaTombstonesMissed.Errorf(
		"%s was compacted from offset %d while this sink was stopped or behind for longer than %s, "+
			"so it may have missed tombstones and the target may hold deleted rows", p.cursor.partition, offset,
		retention)
}

// sampleEndOffsets gives an end offset sample to each partition whose checkpoint is due for an update.
func (t *tombstoneTracker) sampleEndOffsets(ctx context.Context) error {
	partitions := t.registry.partitions
	topics := map[string]bool{}
	for id := range partitions {
		topics[id.Topic] = true
	}
	maps.DeleteFunc(t.configs.byTopic, func(topic string, _ cleanupConfig) bool { return !topics[topic] })
	if time.Since(t.describeFailedAt) > cleanupConfigMaxAge {
		// A sink that meets no hole needs no configuration, and getRetention repeats the request for one that does.
		err := t.configs.refresh(ctx, slices.Collect(maps.Keys(topics))...)
		if err != nil {
			t.describeFailedAt = time.Now()
		}
	}
	nowMs := time.Now().UnixMilli()
	var due []topicPartition
	for id, p := range partitions {
		config := t.configs.get(id.Topic)
		// The commit log gives the append times of walclock's records.
		isStale := config.isCompacted && p.checkpoint.LogID == "" &&
			nowMs-p.checkpoint.CaughtUpAtMs > config.deleteRetentionMs/10
		if p.endSample == nil && (isStale || p.checkpoint.DeleteRetentionMs != config.getStoredRetentionMs()) {
			due = append(due, id)
		}
	}
	ends, err := t.client.listOffsets(ctx, highWatermark, due...)
	for id, end := range ends {
		partitions[id].endSample = &endOffsetSample{offset: end, timeMs: nowMs}
	}
	return err
}

// applyEndSample updates the checkpoint of p if it has been read up to its sample, and reports whether it did.
func (t *tombstoneTracker) applyEndSample(p *partition) bool {
	if p.endSample == nil || p.checkpoint.NextOffset < p.endSample.offset {
		return false
	}
	p.checkpoint.CaughtUpAtMs = max(p.checkpoint.CaughtUpAtMs, p.endSample.timeMs)
	p.checkpoint.DeleteRetentionMs = t.configs.get(p.getTopic()).getStoredRetentionMs()
	p.endSample = nil
	return true
}

// recordCaughtUpPartitions stores which partitions have reached their end offset samples.
func (t *tombstoneTracker) recordCaughtUpPartitions() {
	for _, p := range t.registry.partitions {
		isChanged := t.applyEndSample(p)
		if isChanged {
			t.offsets.markPartitionDirty(p)
		}
	}
}

// recordStartTime timestamps the logs of a sink that has applied no record yet. Earlier compaction cannot affect it.
func (t *tombstoneTracker) recordStartTime() {
	for _, p := range t.registry.partitions {
		if p.checkpoint.NextOffset > p.startOffset {
			return
		}
	}
	for _, log := range t.registry.logs {
		if !log.checkpoint.HasDelivered {
			log.checkpoint.StartedAtMs = time.Now().UnixMilli()
		}
	}
}
