package reader

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
)

// readMode is how a sink selects and orders records.
type readMode int

const (
	// readAllLogs reads the subscribed topics, and orders walclock's records by every commit log in the cluster.
	readAllLogs readMode = iota
	// readSingleLog reads only the ranges that [Config.CommitLogTopic] lists.
	readSingleLog
	// readAsGroupMember reads the assigned partitions in offset order, and the logs only to reject what needs more.
	readAsGroupMember
)

// subscription decides which topics and partitions one run of a sink reads.
type subscription struct {
	config *Config
	mode   readMode
	// assignment holds the partitions of a group member, and is otherwise nil.
	assignment map[topicPartition]bool
	// isIncluded caches [Config.Subscribes].
	isIncluded map[string]bool
	// digest is the value of [logCheckpoint.SubscriptionDigest].
	digest string
}

func newSubscription(config *Config, assignment map[topicPartition]bool) *subscription {
	s := &subscription{config: config, assignment: assignment, isIncluded: map[string]bool{}}
	s.digest = computeSubscriptionDigest(config)
	if assignment != nil {
		s.mode = readAsGroupMember
	} else if config.CommitLogTopic != "" {
		s.mode = readSingleLog
	}
	return s
}

// computeSubscriptionDigest ignores the order and repetition of config.Topics. The result is stored.
func computeSubscriptionDigest(config *Config) string {
	topics := strings.Join(slices.Compact(slices.Sorted(slices.Values(config.Topics))), ",")
	sum := sha256.Sum256([]byte(topics + "\n" + config.CommitLogTopic + "\n" + config.PatternText))
	return hex.EncodeToString(sum[:8])
}

func (s *subscription) isGroupMember() bool { return s.mode == readAsGroupMember }

func (s *subscription) isSingleLog() bool { return s.mode == readSingleLog }

// includesTopic reports whether topic is subscribed. In readSingleLog mode it also registers topic for needsPartitions.
func (s *subscription) includesTopic(topic string) bool {
	isIncluded, isCached := s.isIncluded[topic]
	if !isCached {
		isIncluded = s.config.Subscribes(topic)
		s.isIncluded[topic] = isIncluded
	}
	return isIncluded
}

// needsPartitions reports whether the partitions of topic are read: in readSingleLog mode, once the log has listed it.
func (s *subscription) needsPartitions(topic string) bool {
	if s.isSingleLog() {
		return s.isIncluded[topic]
	}
	return s.includesTopic(topic)
}

func (s *subscription) isAssigned(partition topicPartition) bool {
	return !s.isGroupMember() || s.assignment[partition]
}
