package reader

import (
	"context"
	"maps"
	"slices"

	"github.com/rs/zerolog"
)

// topicRegistry holds the partitions and commit logs that a sink reads, and reconciles them with the cluster's topics.
type topicRegistry struct {
	client       *fetchClient
	subscription *subscription
	offsets      *offsetTracker
	// onExpiredTopics is called with the topics that have just been positioned above offset 0 without a checkpoint.
	onExpiredTopics func(ctx context.Context, isExpired map[string]bool) error

	partitions map[topicPartition]*partition
	// logs is in round-robin order. A discovery may change it, so iterate over cloneLogs across requests.
	logs []*commitLog
	// inheritedOffsets holds, during start, the offsets of the Kafka Connect sink that this sink takes over from.
	inheritedOffsets partitionOffsets
}

func newTopicRegistry(client *fetchClient, subscription *subscription, offsets *offsetTracker) *topicRegistry {
	for _, topic := range offsets.listStoredTopics() {
		subscription.includesTopic(topic)
	}
	return &topicRegistry{
		client: client, subscription: subscription, offsets: offsets, partitions: map[topicPartition]*partition{},
	}
}

// start runs the first discovery, which alone may use the offsets of a Kafka Connect sink of the same name.
func (r *topicRegistry) start(ctx context.Context) error {
	if err := r.client.refreshMetadata(ctx); err != nil {
		return err
	}
	mayInherit := len(r.offsets.stored) == 0 || r.subscription.isGroupMember()
	if mayInherit && !r.subscription.isSingleLog() {
		if err := r.loadInheritedOffsets(ctx); err != nil {
			return err
		}
	}
	err := r.reconcile(ctx)
	r.inheritedOffsets = nil
	return err
}

func (r *topicRegistry) loadInheritedOffsets(ctx context.Context) (err error) {
	config := r.subscription.config
	r.inheritedOffsets, err = config.fetchInheritedOffsets(ctx, r.client.client)
	maps.DeleteFunc(r.inheritedOffsets, func(id topicPartition, _ kafkaOffset) bool {
		return !r.subscription.isAssigned(id)
	})
	if err != nil || len(r.offsets.stored) > 0 {
		return err
	}
	return config.checkImplicitDeletes(r.inheritedOffsets)
}

// discoverTopics refreshes the metadata, and reconciles the registry with it.
func (r *topicRegistry) discoverTopics(ctx context.Context) error {
	if err := r.client.refreshMetadata(ctx); err != nil {
		return err
	}
	return r.reconcile(ctx)
}

func (r *topicRegistry) reconcile(ctx context.Context) error {
	if err := r.removeDeletedTopics(); err != nil {
		return err
	}
	for topic, metadata := range r.client.topics {
		if r.subscription.needsPartitions(topic) {
			if err := r.addPartitions(topic, metadata); err != nil {
				return err
			}
		}
	}
	for topic, metadata := range r.client.topics {
		if r.subscription.config.followsLog(topic) && len(metadata.leaders) > 0 && r.findLog(topic) == nil {
			if err := r.addLog(topic, metadata.id); err != nil {
				return err
			}
		}
	}
	return r.positionNewPartitions(ctx)
}

func (r *topicRegistry) removeDeletedTopics() error {
	for id, p := range r.partitions {
		if r.client.topics[id.Topic].id != p.topicID {
			p.markDeleted()
			delete(r.partitions, id)
		}
	}
	for _, log := range r.logs {
		if r.client.topics[log.getTopic()].id != log.topicID {
			if err := log.markDeleted(); err != nil {
				return err
			}
		}
	}
	r.logs = slices.DeleteFunc(r.logs, func(log *commitLog) bool { return log.state == logDeleted })
	return nil
}

func (r *topicRegistry) addPartitions(topic string, metadata topicMetadata) error {
	partitionCount := len(metadata.leaders)
	for number := range int32(partitionCount) {
		id := topicPartition{Topic: topic, Partition: number}
		if !r.subscription.isAssigned(id) {
			continue
		}
		if r.partitions[id] == nil {
			if err := r.addPartition(id, metadata.id); err != nil {
				return err
			}
		}
		p := r.partitions[id]
		p.partitionCount = partitionCount
		storedCount := p.checkpoint.PartitionCount
		if r.subscription.isGroupMember() && storedCount != 0 && storedCount != partitionCount {
			return newOrderingError("the records of a key that may have moved, as topic " + topic +
				" has gained partitions")
		}
	}
	return nil
}

func (r *topicRegistry) addPartition(id topicPartition, topicID topicID) error {
	checkpoint, err := r.offsets.loadPartition(formatPartitionEntryName(id))
	if err != nil {
		return err
	}
	p, err := newPartition(id, topicID, checkpoint, r.subscription.mode)
	if err != nil {
		return err
	}
	if offset := r.inheritedOffsets[id]; offset > 0 && p.state == partitionUnpositioned {
		p.setInheritedOffset(offset, r.subscription.mode)
		r.offsets.markPartitionDirty(p)
	}
	r.partitions[id] = p
	return nil
}

func (r *topicRegistry) addLog(topic string, id topicID) error {
	if r.subscription.isGroupMember() {
		// A group member stores its position in the log with each of its partitions.
		checkpoint := &logCheckpoint{TopicID: id.String(), NextOffset: r.getMinCheckedOffset(id.String())}
		r.logs = append(r.logs, newCommitLog(topic, id, checkpoint))
		return nil
	}
	stored, isStored, err := parseCheckpointEntry[logCheckpoint](r.offsets.stored, logEntryPrefix+topic)
	if err != nil {
		return err
	}
	var checkpoint *logCheckpoint
	if isStored {
		checkpoint = &stored
	}
	log := newCommitLog(topic, id, checkpoint)
	if log.checkpoint.SubscriptionDigest == "" {
		log.checkpoint.SubscriptionDigest = r.subscription.digest
		if log.state == logResumed { // storing the entry of a log in another state would lose that state
			r.offsets.markLogDirty(log)
		}
	}
	log.snapshots, err = r.offsets.loadSnapshots(id.String())
	r.logs = append(r.logs, log)
	return err
}

// getMinCheckedOffset returns the offset below which the log logID has no truncate for any assigned partition.
func (r *topicRegistry) getMinCheckedOffset(logID string) kafkaOffset {
	if len(r.partitions) == 0 {
		return 0
	}
	minOffset := maxOffset
	for _, p := range r.partitions {
		minOffset = min(minOffset, p.checkpoint.CheckedLogOffsets[logID])
	}
	return minOffset
}

// positionNewPartitions checkpoints each unpositioned partition at its log start offset, so that any later expiry of
// unread records is detected.
func (r *topicRegistry) positionNewPartitions(ctx context.Context) error {
	unpositioned := r.selectPartitions(func(p *partition) bool { return p.state == partitionUnpositioned })
	starts, err := r.client.listOffsets(ctx, logStartOffset, unpositioned...)
	if err != nil {
		return err
	}
	isExpired := map[string]bool{}
	for id, start := range starts {
		p := r.partitions[id]
		p.setStartOffset(start, r.subscription.mode)
		r.offsets.markPartitionDirty(p)
		if start > 0 {
			isExpired[id.Topic] = true
			zerolog.Ctx(ctx).Warn().Stringer("from", id).Int64("offset", int64(start)).
				Msg("starting at the oldest record that has not expired")
		}
	}
	return r.onExpiredTopics(ctx, isExpired)
}

func (r *topicRegistry) selectPartitions(matches func(*partition) bool) []topicPartition {
	var selected []topicPartition
	for id, p := range r.partitions {
		if matches(p) {
			selected = append(selected, id)
		}
	}
	return selected
}

func (r *topicRegistry) containsPartition(matches func(*partition) bool) bool {
	for _, p := range r.partitions {
		if matches(p) {
			return true
		}
	}
	return false
}

// hasInheritedPartition reports whether Kafka Connect or a consumer group last read some partition, without the logs.
func (r *topicRegistry) hasInheritedPartition() bool {
	return r.containsPartition(func(p *partition) bool {
		return p.checkpoint.FloorOffset > 0 && p.checkpoint.LogID == ""
	})
}

func (r *topicRegistry) cloneLogs() []*commitLog { return slices.Clone(r.logs) }

// rotateLogs gives the next log the first turn, so that none starves.
func (r *topicRegistry) rotateLogs() {
	if len(r.logs) > 1 {
		r.logs = append(r.logs[1:], r.logs[0])
	}
}

// findLog returns nil if topic is not a followed commit log.
func (r *topicRegistry) findLog(topic string) *commitLog {
	for _, log := range r.logs {
		if log.getTopic() == topic {
			return log
		}
	}
	return nil
}

// findLogInTransaction returns the one log in state logInTransaction, or nil.
func (r *topicRegistry) findLogInTransaction() *commitLog {
	for _, log := range r.logs {
		if log.state == logInTransaction {
			return log
		}
	}
	return nil
}
