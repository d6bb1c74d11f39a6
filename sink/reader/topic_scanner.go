package reader

import (
	"context"
	"maps"
	"slices"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/wire"
)

// clusterReader is the I/O that gap recovery needs. Its unit tests implement it in memory.
type clusterReader interface {
	// listOffsets returns the result of query for each of partitions that still exists.
	listOffsets(ctx context.Context, query offsetQuery, partitions ...topicPartition) (partitionOffsets, error)
	// scanLog visits the entries of log from start to its last stable offset, and returns the offset that it reached.
	scanLog(ctx context.Context, log *commitLog, start kafkaOffset, visit entryVisitor) (kafkaOffset, error)
	// readTableTopics returns the topics of each table that the source of log captures. It returns none if the
	// checkpoint topic does not exist, or is hidden by ACLs.
	readTableTopics(ctx context.Context, log *commitLog) ([]envelope.TableTopics, error)
	// discoverTopics refreshes the metadata, and reconciles the registry with it.
	discoverTopics(ctx context.Context) error
	// listTopics returns the sorted names of the topics in the last metadata.
	listTopics() []string
}

// topicScanner reads synchronously, and rediscovers the topics when a response shows stale metadata. It implements
// [clusterReader].
type topicScanner struct {
	client       *fetchClient
	registry     *topicRegistry
	decompressor *batchDecompressor
}

func (s *topicScanner) listOffsets(
	ctx context.Context, query offsetQuery, partitions ...topicPartition,
) (partitionOffsets, error) {
	return s.client.listOffsets(ctx, query, partitions...)
}

func (s *topicScanner) discoverTopics(ctx context.Context) error {
	return s.registry.discoverTopics(ctx)
}

func (s *topicScanner) listTopics() []string { return slices.Sorted(maps.Keys(s.client.topics)) }

// fetch waits for the responses to fetches.
func (s *topicScanner) fetch(ctx context.Context, fetches ...partitionFetch) error {
	err := s.client.fetch(ctx, fetches...)
	if err == nil && s.client.isMetadataStale {
		return s.discoverTopics(ctx)
	}
	return err
}

// scanToEnd visits the committed records from c to the current last stable offset, while exists returns true.
func (s *topicScanner) scanToEnd(ctx context.Context, c *cursor, exists func() bool, visit recordVisitor) error {
	ends, err := s.listOffsets(ctx, lastStableOffset, c.partition)
	for err == nil && exists() && c.offset < ends[c.partition] {
		err = s.fetch(ctx, partitionFetch{c, partitionFetchBytes})
		if err == nil {
			err = c.scan(s.decompressor, maxOffset, visit)
		}
		if err == nil && c.isOutOfRange { // the records have expired
			var starts partitionOffsets
			starts, err = s.listOffsets(ctx, logStartOffset, c.partition)
			c.seek(max(c.offset+1, starts[c.partition]))
		}
	}
	return err
}

func (s *topicScanner) scanLog(
	ctx context.Context, log *commitLog, start kafkaOffset, visit entryVisitor,
) (kafkaOffset, error) {
	c := &cursor{partition: log.cursor.partition, offset: start}
	err := s.scanToEnd(ctx, c, func() bool { return log.state != logDeleted }, newEntryParser(visit))
	return c.offset, err
}

func (s *topicScanner) readTableTopics(ctx context.Context, log *commitLog) ([]envelope.TableTopics, error) {
	topicsByTable := map[string]envelope.TableTopics{}
	c := &cursor{partition: topicPartition{Topic: wire.CheckpointTopicOfLog(log.getTopic())}}
	exists := func() bool { return s.client.hasPartition(c.partition) }
	err := s.scanToEnd(ctx, c, exists, func(fetched *fetchedRecord) (bool, error) {
		name := string(fetched.record.Key)
		if fetched.record.Value == nil {
			delete(topicsByTable, name)
		} else if envelope.IsTableEntryName(name) {
			topicsByTable[name] = envelope.ParseTableTopics(fetched.record.Value)
		}
		return true, nil
	})
	return slices.Collect(maps.Values(topicsByTable)), err
}
