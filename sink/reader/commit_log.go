package reader

import (
	"fmt"
	"slices"
)

// logState is the state of reading a commit log. It is derived from the checkpoint, and not stored.
//
//	recreated      --skipToOffset-----> resumed
//	new or resumed --startFollowing---> following
//	following      --beginTransaction-> inTransaction
//	inTransaction  --endTransaction---> following
//	any state      --markDeleted------> deleted
type logState int

const (
	// logNew has no checkpoint, and no entry has been read.
	logNew logState = iota
	// logRecreated has another topic ID than its checkpoint. Gap recovery runs before any entry is read.
	logRecreated
	// logResumed has a checkpoint, and no entry has been read in this run.
	logResumed
	// logFollowing is between source transactions.
	logFollowing
	// logInTransaction has delivered part of a source transaction. No other log or tail is read until its end.
	logInTransaction
	// logDeleted is final: the topic was deleted or recreated during this run.
	logDeleted
)

// commitLog is a source's commit log topic.
type commitLog struct {
	state      logState
	cursor     cursor
	checkpoint logCheckpoint
	entryName  string
	topicID    topicID
	// previousID is the topic ID in the stored checkpoint while state is logRecreated.
	previousID string
	// pendingEntries have been parsed, and not yet added to a batch.
	pendingEntries []logEntry
	// resumeOffset is where this run began.
	resumeOffset kafkaOffset
	// discoveredOffset is an offset below which the entries were fetched before the last metadata refresh.
	discoveredOffset kafkaOffset

	// snapshots holds those that have been loaded, and those that were found ahead, below scannedOffset.
	snapshots     []snapshotCheckpoint
	scannedOffset kafkaOffset
	// isTopicRecovered is true for each topic that has a snapshot after the log's gap.
	isTopicRecovered map[string]bool
}

// newCommitLog resumes from checkpoint, which is nil if none is stored.
func newCommitLog(topic string, id topicID, checkpoint *logCheckpoint) *commitLog {
	log := &commitLog{entryName: logEntryPrefix + topic, topicID: id, isTopicRecovered: map[string]bool{}}
	switch {
	case checkpoint == nil:
		log.state = logNew
	case checkpoint.TopicID != id.String():
		log.state = logRecreated
		log.previousID = checkpoint.TopicID
		log.checkpoint = logCheckpoint{
			HasDelivered: checkpoint.HasDelivered, SubscriptionDigest: checkpoint.SubscriptionDigest,
		}
	default:
		log.state = logResumed
		log.checkpoint = *checkpoint
	}
	log.checkpoint.Version = checkpointVersion
	log.checkpoint.TopicID = id.String()
	log.resumeOffset = log.checkpoint.NextOffset
	log.cursor = cursor{partition: topicPartition{Topic: topic}, offset: log.resumeOffset}
	return log
}

// skipToOffset moves past lost entries to start, and returns the topic ID of the log that held them.
func (l *commitLog) skipToOffset(start kafkaOffset) (lostLogID string) {
	lostLogID = l.checkpoint.TopicID
	if l.state == logRecreated {
		lostLogID = l.previousID
		l.previousID = ""
		l.state = logResumed
	}
	l.checkpoint.NextOffset = start
	l.cursor.seek(start)
	return lostLogID
}

// startFollowing reports whether this is the first read of the run.
func (l *commitLog) startFollowing() (isFirstRead bool) {
	isFirstRead = l.state == logNew || l.state == logResumed
	if isFirstRead {
		l.state = logFollowing
	}
	return isFirstRead
}

// beginTransaction fails if the log has been deleted, as the transaction's end may never be read.
func (l *commitLog) beginTransaction() error {
	if l.state == logDeleted {
		return l.newDeletedError()
	}
	l.state = logInTransaction
	return nil
}

func (l *commitLog) endTransaction() {
	if l.state == logInTransaction {
		l.state = logFollowing
	}
}

// markDeleted fails if a transaction has been delivered in part.
func (l *commitLog) markDeleted() error {
	wasInTransaction := l.state == logInTransaction
	l.state = logDeleted
	if wasInTransaction {
		return l.newDeletedError()
	}
	return nil
}

func (l *commitLog) newDeletedError() error {
	return fmt.Errorf("commit log %s was deleted in the middle of a transaction", l.getTopic())
}

func (l *commitLog) getTopic() string { return l.cursor.partition.Topic }

// needsRecovery reports whether the entry at the cursor may no longer exist.
func (l *commitLog) needsRecovery() bool { return l.cursor.isOutOfRange || l.state == logRecreated }

// hasWork reports whether the log can be processed without waiting for a fetch.
func (l *commitLog) hasWork() bool {
	return len(l.pendingEntries) > 0 || l.cursor.hasBuffer() || l.needsRecovery()
}

// isSnapshotSuperseded reports whether the snapshot of table that ends at endOffset may have lost rows, and another
// follows. Its end event would make the target remove those rows until then. l.snapshots must hold every snapshot
// between NextOffset and RecoveringUntilOffset.
func (l *commitLog) isSnapshotSuperseded(table string, endOffset kafkaOffset) bool {
	return slices.ContainsFunc(l.snapshots, func(snapshot snapshotCheckpoint) bool {
		return snapshot.Table == table && endOffset < snapshot.LogOffset &&
			snapshot.LogOffset < l.checkpoint.RecoveringUntilOffset
	})
}
