package reader

import (
	"context"
	"maps"
	"slices"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
)

// When a table's records and commit log entries have both expired, only the source's checkpoint topic still
// attributes its topic to the source.

// readSourceTopics returns the existing topics of the tables that the source of log captures.
func (g *gapRecovery) readSourceTopics(ctx context.Context, log *commitLog) ([]string, error) {
	tables, err := g.cluster.readTableTopics(ctx, log)
	return slices.DeleteFunc(g.cluster.listTopics(), func(topic string) bool {
		return !slices.ContainsFunc(tables, func(table envelope.TableTopics) bool { return table.Contains(topic) })
	}), err
}

// checkExpiredTopics requires a snapshot of each captured table that has a topic in isExpired. The sink has no
// checkpoint for those topics, and their oldest records have expired.
func (g *gapRecovery) checkExpiredTopics(ctx context.Context, isExpired map[string]bool) error {
	if len(isExpired) == 0 || g.subscription.isSingleLog() { // checkUnreadTopics covers a sink of one log
		return nil
	}
	for _, log := range g.registry.cloneLogs() {
		topics, err := g.readSourceTopics(ctx, log)
		topics = slices.DeleteFunc(topics, func(topic string) bool { return !isExpired[topic] })
		if err == nil && len(topics) > 0 {
			err = g.skipLostEntries(ctx, log)
		}
		if err != nil {
			return err
		}
		for _, topic := range topics {
			if err := g.recoverExpiredTopic(ctx, log, topic); err != nil {
				return err
			}
		}
	}
	return nil
}

// recoverExpiredTopic returns a fatal error unless log holds an unread snapshot that covers topic.
func (g *gapRecovery) recoverExpiredTopic(ctx context.Context, log *commitLog, topic string) error {
	fatal := errs.KafkaRecordsLost.Errorf("records of topic %s expired before this sink subscribed to it, "+
		"so the target would lack rows of its table", topic)
	if g.subscription.isGroupMember() {
		return fatal.WithRemedy(remedySnapshotWithoutGroup)
	}
	return g.requireSnapshot(ctx, log, newLossBefore(topic, log.checkpoint.NextOffset), fatal)
}

// checkUnreadTopics requires a snapshot of each captured table whose topic the sink of one log has never read.
// Entries of that log have expired.
func (g *gapRecovery) checkUnreadTopics(ctx context.Context, log *commitLog) error {
	topics, err := g.readSourceTopics(ctx, log)
	for _, topic := range topics {
		if err == nil && !g.subscription.needsPartitions(topic) {
			err = g.recoverTopicAfterGap(ctx, log, topic)
		}
	}
	return err
}

// checkMissingTopics requires a snapshot of each newly subscribed table that has no topic, but may have had one. Only
// a snapshot distinguishes a deleted topic from that of a table that never had a row, unless the log is complete.
func (g *gapRecovery) checkMissingTopics(ctx context.Context) error {
	if g.subscription.isGroupMember() {
		return nil // a consumer group stores no checkpoint for a log, so it cannot detect its first start
	}
	for _, log := range g.registry.cloneLogs() {
		var err error
		if log.state == logNew {
			err = g.checkMissingTopicsOfNewLog(ctx, log)
		} else if log.checkpoint.SubscriptionDigest != g.subscription.digest {
			err = g.checkMissingTopicsOfNewSubscription(ctx, log)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// readTablesWithoutTopic returns the subscribed tables of the source of log that have no existing topic.
func (g *gapRecovery) readTablesWithoutTopic(ctx context.Context, log *commitLog) ([]envelope.TableTopics, error) {
	tables, err := g.cluster.readTableTopics(ctx, log)
	existingTopics := g.cluster.listTopics()
	return slices.DeleteFunc(tables, func(table envelope.TableTopics) bool {
		isSubscribed := table.Topic != "" && g.subscription.config.Subscribes(table.Topic)
		return !isSubscribed || slices.ContainsFunc(existingTopics, table.Contains)
	}), err
}

// checkMissingTopicsOfNewLog handles a log for which the sink has no checkpoint. If no entry has expired, reading the
// log detects a deleted topic.
func (g *gapRecovery) checkMissingTopicsOfNewLog(ctx context.Context, log *commitLog) error {
	err := g.skipLostEntries(ctx, log)
	if err != nil || !log.checkpoint.HasGap {
		return err
	}
	tables, err := g.readTablesWithoutTopic(ctx, log)
	if err != nil {
		return err
	}
	return g.recoverMissingTopics(ctx, log, tables, log.checkpoint.GapEndOffset, "have expired")
}

// checkMissingTopicsOfNewSubscription handles a log whose entries below NextOffset were read under another
// subscription, and then stores the digest of the current one.
func (g *gapRecovery) checkMissingTopicsOfNewSubscription(ctx context.Context, log *commitLog) error {
	if err := g.skipLostEntries(ctx, log); err != nil {
		return err
	}
	tables, err := g.readTablesWithoutTopic(ctx, log)
	if err != nil {
		return err
	}
	tables = slices.DeleteFunc(tables, func(table envelope.TableTopics) bool { return g.hasReadTable(log, table) })
	tables, err = g.selectSkippedTables(ctx, log, tables)
	if err != nil {
		return err
	}
	err = g.recoverMissingTopics(ctx, log, tables, log.checkpoint.NextOffset, "precede this sink's subscription to it")
	if err != nil {
		return err
	}
	log.checkpoint.SubscriptionDigest = g.subscription.digest
	g.offsets.markLogDirty(log)
	return nil
}

// hasReadTable reports whether the checkpoint holds a partition or a snapshot of table.
func (g *gapRecovery) hasReadTable(log *commitLog, table envelope.TableTopics) bool {
	hasReadSnapshot := slices.ContainsFunc(log.snapshots, func(snapshot snapshotCheckpoint) bool {
		return snapshot.LogOffset < log.checkpoint.NextOffset && table.Contains(snapshot.Topic)
	})
	return hasReadSnapshot || slices.ContainsFunc(g.offsets.listStoredTopics(), table.Contains)
}

// selectSkippedTables returns those of tables whose records the entries of log below NextOffset may have listed.
func (g *gapRecovery) selectSkippedTables(
	ctx context.Context, log *commitLog, tables []envelope.TableTopics,
) ([]envelope.TableTopics, error) {
	if len(tables) == 0 || log.checkpoint.HasGap {
		return tables, nil
	}
	isListed := map[string]bool{}
	_, err := g.cluster.scanLog(ctx, log, 0, func(entry *logEntry) error {
		if entry.offset < log.checkpoint.NextOffset {
			for _, r := range entry.ranges {
				isListed[r.partition.Topic] = true
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	// The start offset is listed after the scan, as entries may expire during it.
	starts, err := g.cluster.listOffsets(ctx, logStartOffset, log.cursor.partition)
	if err != nil || starts[log.cursor.partition] > 0 {
		return tables, err
	}
	listedTopics := slices.Collect(maps.Keys(isListed))
	return slices.DeleteFunc(tables, func(table envelope.TableTopics) bool {
		return !slices.ContainsFunc(listedTopics, table.Contains)
	}), nil
}

// recoverMissingTopics returns a fatal error unless log holds a snapshot of each of tables at or after logOffset.
// problem is the reason that the earlier entries are not read.
func (g *gapRecovery) recoverMissingTopics(
	ctx context.Context, log *commitLog, tables []envelope.TableTopics, logOffset kafkaOffset, problem string,
) error {
	for _, table := range tables {
		fatal := errs.KafkaRecordsLost.Errorf("topic %s does not exist and entries of %s %s, so the topic may have "+
			"been deleted and the target would lack rows of its table", table.Topic, log.getTopic(), problem)
		if err := g.requireSnapshot(ctx, log, newLossBefore(table.Topic, logOffset), fatal); err != nil {
			return err
		}
	}
	return nil
}
