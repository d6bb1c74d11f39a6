// Package reader reads Kafka for a sink.
//
// Records that walclock published are read through their source's commit log: whole entries at a time, in the order
// of their WAL positions, across topics and partitions. Records of external producers are read in offset order. Only
// committed records are visible, and no offset is skipped silently: lost records are a fatal error, unless a later
// snapshot of their table recovers them.
//
// One goroutine loads the next batch while the caller's goroutine decodes the previous one. The [loader] composes:
//   - [fetchClient], which sends the requests, and [topicRegistry], which holds the partitions and logs;
//   - [logFollower], which loads commit log entries, and [partitionReader], which reads their ranges and the tails;
//   - [gapRecovery], which decides whether the sink may continue past lost records;
//   - [offsetTracker], which collects the checkpoint of each batch.
package reader

import (
	"context"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/converter"
	"github.com/walclock/walclock/envelope/wire"
)

// Config configures what a sink reads.
type Config struct {
	// Name is the sink connector's name.
	Name string
	// Kafka holds the client options.
	Kafka []kgo.Opt
	// Topics lists the subscribed topics, unless Pattern is set to match them.
	Topics  []string
	Pattern func(topic string) bool
	// PatternText is the source text of Pattern, by which a change of the subscription is detected.
	PatternText string
	// CommitLogTopic, as an alternative to both, subscribes to the rows that one commit log lists, in any topic.
	CommitLogTopic string
	Formats        converter.Formats
	// DeadLetters configures the handling of bad records.
	DeadLetters DeadLetterConfig
	// ByKey makes [Run] divide the partitions among a consumer group, with no ordering across partitions.
	ByKey bool
	// IgnoresDeletes is true if the sink applies no tombstone, so that a missed one is no loss.
	IgnoresDeletes bool
	// ImplicitDeleteKeys names the unset keys by whose defaults the sink removes rows that Kafka Connect's would keep.
	ImplicitDeleteKeys []string
	// StopAtEnd, once closed, makes the source read to the current end offsets of the logs and topics, and return nil.
	StopAtEnd <-chan struct{}
}

// Subscribes reports whether the sink reads the rows that its sources publish to topic.
func (c *Config) Subscribes(topic string) bool {
	return c.CommitLogTopic != "" || c.matchesTopic(topic)
}

// Reads reports whether the sink reads what the source connector publishes to topic.
func (c *Config) Reads(connector, topic string) bool {
	return c.Subscribes(topic) && (c.CommitLogTopic == "" || c.CommitLogTopic == wire.CommitLogTopic(connector))
}

// matchesTopic reports whether Topics or Pattern selects topic.
func (c *Config) matchesTopic(topic string) bool {
	if c.Pattern == nil {
		return slices.Contains(c.Topics, topic)
	}
	isInternal := strings.HasPrefix(topic, "__walclock-") || topic == c.DeadLetters.Topic
	return !isInternal && c.Pattern(topic)
}

// followsLog reports whether topic is a commit log that the sink reads.
func (c *Config) followsLog(topic string) bool {
	return topic == c.CommitLogTopic || c.CommitLogTopic == "" && wire.IsCommitLogTopic(topic)
}

// NewSource reads every subscribed partition.
func NewSource(config Config) envelope.Source { return newAssignedSource(config, nil) }

// newAssignedSource reads the partitions in a group member's assignment, or all partitions if that is nil.
func newAssignedSource(config Config, assignment map[topicPartition]bool) envelope.Source {
	return func(ctx context.Context, checkpoint envelope.Checkpoint, deliver envelope.DeliverFunc) error {
		loader, err := newLoader(&config, assignment, checkpoint)
		if err != nil {
			return err
		}
		defer loader.close()
		decoder := newBatchDecoder(&config, assignment != nil)
		defer decoder.close()

		ctx, cancel := context.WithCancel(ctx)
		filled := make(chan *batch)
		free := make(chan *batch, 2)
		free <- new(batch)
		free <- new(batch)
		var loadErr error
		go func() {
			defer close(filled)
			loadErr = loader.run(ctx, free, filled)
		}()
		defer func() {
			cancel()
			for range filled {
			}
		}()
		for b := range filled {
			if err := deliver(decoder.wrapBatch(ctx, b)); err != nil {
				return err
			}
			b.reset()
			free <- b
		}
		return loadErr
	}
}
