package reader

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/wire"
	"github.com/walclock/walclock/internal/kafkaclient"
)

// lagSampleBytes is how much of each partition a [LagMonitor] fetches. It extrapolates to the rest.
const lagSampleBytes = 32 << 10

// Backlog is what Kafka holds for a sink beyond its checkpoint.
type Backlog struct {
	// OldestPendingAt is when the first pending record was sent. It is zero if none is pending.
	OldestPendingAt time.Time
	// Bytes estimates the pending records' size before compression.
	Bytes int64
}

// LagMonitor measures a sink's backlog with its own client, so it works in any state of the sink.
// It is read-only, and is not safe for concurrent use.
type LagMonitor struct {
	config Config
	// client and decompressor are nil while the monitor is disconnected.
	client       *fetchClient
	decompressor *batchDecompressor
}

// NewLagMonitor does not connect yet.
func NewLagMonitor(config Config) *LagMonitor { return &LagMonitor{config: config} }

// Close disconnects until the next call of [LagMonitor.ReadBacklog].
func (m *LagMonitor) Close() {
	if m.client != nil {
		m.client.client.Close()
		m.client = nil
		m.decompressor = nil
	}
}

// ReadBacklog measures the records beyond checkpoint. If there are none, it costs one request to each broker.
func (m *LagMonitor) ReadBacklog(ctx context.Context, checkpoint envelope.Checkpoint) (backlog Backlog, err error) {
	nextOffsets, err := m.parseNextOffsets(checkpoint)
	if err != nil {
		return backlog, err
	}
	partitions := slices.Collect(maps.Keys(nextOffsets))
	if err := m.ensureMetadata(ctx, partitions); err != nil {
		return backlog, err
	}
	ends, err := m.client.listOffsets(ctx, lastStableOffset, partitions...)
	if err != nil {
		return backlog, err
	}
	var fetches []partitionFetch
	for id, nextOffset := range nextOffsets {
		if nextOffset < ends[id] {
			fetches = append(fetches, partitionFetch{&cursor{partition: id, offset: nextOffset}, lagSampleBytes})
		}
	}
	err = m.fetchSamples(ctx, fetches, func(c *cursor) error {
		_, isLog := checkpoint[logEntryPrefix+c.partition.Topic]
		return m.addSample(c, isLog, ends[c.partition], &backlog)
	})
	return backlog, err
}

// parseNextOffsets returns the next offset of each commit log, and of each partition that is read without one.
func (m *LagMonitor) parseNextOffsets(checkpoint envelope.Checkpoint) (partitionOffsets, error) {
	nextOffsets := partitionOffsets{}
	for name := range checkpoint {
		id, isPartition := parsePartitionEntryName(name)
		if topic, isLog := strings.CutPrefix(name, logEntryPrefix); isLog && !m.config.ByKey {
			id = topicPartition{Topic: topic}
		} else if !isPartition || m.config.CommitLogTopic != "" || !m.config.matchesTopic(id.Topic) {
			continue
		}
		// A log's entry stores NextOffset in the same JSON member.
		entry, _, err := parseCheckpointEntry[partitionCheckpoint](checkpoint, name)
		if err != nil {
			return nil, err
		}
		if entry.LogID == "" || m.config.ByKey {
			nextOffsets[id] = entry.NextOffset
		}
	}
	return nextOffsets, nil
}

// ensureMetadata connects, and refreshes the metadata if it is stale or lacks the leader of one of partitions.
func (m *LagMonitor) ensureMetadata(ctx context.Context, partitions []topicPartition) error {
	if m.client == nil {
		client, err := kafkaclient.NewRetryingClient(m.config.Kafka)
		if err != nil {
			return err
		}
		m.client = &fetchClient{client: client, isMetadataStale: true}
		m.decompressor = newBatchDecompressor()
	}
	m.client.failingSince = time.Time{}
	lacksLeader := func(id topicPartition) bool { return m.client.getLeader(id) < 0 }
	if m.client.isMetadataStale || slices.ContainsFunc(partitions, lacksLeader) {
		return m.client.refreshMetadata(ctx)
	}
	return nil
}

// fetchSamples passes the cursor of each of fetches to visit. It buffers about fetchMaxBytes at a time.
func (m *LagMonitor) fetchSamples(ctx context.Context, fetches []partitionFetch, visit func(*cursor) error) error {
	for chunk := range slices.Chunk(fetches, fetchMaxBytes/lagSampleBytes) {
		byBroker, err := m.client.groupByBroker(ctx, chunk, 0)
		if err != nil {
			return err
		}
		for _, fetch := range byBroker {
			fetch.send(ctx, m.client.client)
			if err := m.client.applyResponse(ctx, fetch); err != nil {
				return err
			}
		}
		for _, fetch := range chunk {
			if err := visit(fetch.cursor); err != nil {
				return err
			}
			fetch.cursor.buffer = nil
		}
	}
	return nil
}

// addSample extrapolates the buffer of c to the offset end, and adds the result to backlog.
func (m *LagMonitor) addSample(c *cursor, isLog bool, end kafkaOffset, backlog *Backlog) error {
	var sampledBytes int64
	start := c.offset
	err := c.scan(m.decompressor, end, func(fetched *fetchedRecord) (bool, error) {
		size, err := m.countPendingBytes(fetched, isLog)
		sampledBytes += size
		timestamp := fetched.record.Timestamp
		if size > 0 && (backlog.OldestPendingAt.IsZero() || timestamp.Before(backlog.OldestPendingAt)) {
			backlog.OldestPendingAt = timestamp
		}
		return true, err
	})
	if c.offset > start {
		backlog.Bytes += int64(float64(sampledBytes) * float64(max(end, c.offset)-start) / float64(c.offset-start))
	}
	return err
}

// countPendingBytes returns how many bytes a record or a log entry holds for this sink.
func (m *LagMonitor) countPendingBytes(fetched *fetchedRecord, isLog bool) (size int64, err error) {
	if !isLog {
		if logTopic, _, _ := wire.PeekPosition(&fetched.record); logTopic != "" && !m.config.ByKey {
			return 0, nil // it is counted in its log
		}
		return int64(len(fetched.encoded)), nil
	}
	entry, err := wire.ParseLogEntry(fetched.record.Value)
	for _, r := range entry.Ranges {
		if m.config.Subscribes(r.Topic) {
			size += r.Bytes
		}
	}
	for _, event := range entry.ControlEvents {
		if m.config.Subscribes(event.Topic) {
			size += int64(len(event.Schema))
		}
	}
	return size, err
}
