package reader

import "github.com/walclock/walclock/internal/errs"

// partitionState is the state of reading a subscribed partition. It is derived from the checkpoint, and not stored.
//
//	unpositioned --setStartOffset--> tailing or paused
//	tailing      --pause-----------> paused
//	paused       --resumeTail------> tailing
//	any state    --markDeleted-----> deleted
type partitionState int

const (
	// partitionUnpositioned has no checkpoint, and its log start offset has not been listed yet.
	partitionUnpositioned partitionState = iota
	// partitionTailing is polled for records at and after its checkpoint, which are called its tail.
	partitionTailing
	// partitionPaused has walclock's records next, so it is read only where a commit log entry lists a range.
	partitionPaused
	// partitionDeleted is final: the topic was deleted or recreated.
	partitionDeleted
)

// partition is a subscribed partition.
type partition struct {
	state      partitionState
	cursor     cursor
	checkpoint partitionCheckpoint
	entryName  string
	topicID    topicID
	// partitionCount is that of the topic.
	partitionCount int
	// auditedOffset is an offset below which no unread commit log entry lists a record.
	auditedOffset kafkaOffset
	// startOffset is an offset below which the records are known to have expired.
	startOffset kafkaOffset
	// plannedBytes is the size of this partition's ranges in the log entries that are being loaded.
	plannedBytes int64
	// endSample is the end offset that the sink must reach for CaughtUpAtMs to advance, or nil.
	endSample *endOffsetSample
}

// newPartition resumes from checkpoint, which is zero if none is stored.
func newPartition(
	id topicPartition, topicID topicID, checkpoint partitionCheckpoint, mode readMode,
) (*partition, error) {
	if mode == readAsGroupMember {
		checkpoint.LogID = "" // a group member follows no log that could detect a loss
	}
	if checkpoint.TopicID != "" && checkpoint.TopicID != topicID.String() {
		if checkpoint.LogID == "" {
			return nil, errs.KafkaRecordsLost.
				Errorf("topic %s was deleted and recreated (topic ID %s, expected %s), so unread records may be lost",
					id.Topic, topicID, checkpoint.TopicID).
				WithRemedy(remedyRenameSink)
		}
		checkpoint = partitionCheckpoint{} // the commit log detects whether anything was lost
	}
	p := &partition{
		cursor:     cursor{partition: id, offset: checkpoint.NextOffset},
		checkpoint: checkpoint,
		entryName:  formatPartitionEntryName(id),
		topicID:    topicID,
	}
	if checkpoint.TopicID != "" {
		p.startReading(mode)
	}
	p.checkpoint.TopicID = topicID.String()
	p.checkpoint.Version = checkpointVersion
	return p, nil
}

func (p *partition) startReading(mode readMode) {
	p.state = partitionTailing
	if p.checkpoint.LogID != "" || mode == readSingleLog {
		p.state = partitionPaused
	}
}

// setStartOffset positions an unpositioned partition at its log start offset.
func (p *partition) setStartOffset(start kafkaOffset, mode readMode) {
	p.cursor.offset = start
	p.checkpoint.NextOffset = start
	p.startOffset = start
	p.startReading(mode)
}

// setInheritedOffset positions an unpositioned partition where a Kafka Connect sink stopped.
func (p *partition) setInheritedOffset(offset kafkaOffset, mode readMode) {
	p.cursor.offset = offset
	p.checkpoint.NextOffset = offset
	p.checkpoint.FloorOffset = offset
	p.startReading(mode)
}

// pause leaves the partition's next records to the commit log.
func (p *partition) pause() {
	if p.state != partitionDeleted {
		p.state = partitionPaused
	}
}

// resumeTail polls the tail again, as no unread log entry lists a record below auditedOffset.
func (p *partition) resumeTail(auditedOffset kafkaOffset) {
	if p.state == partitionPaused {
		p.state = partitionTailing
	}
	p.auditedOffset = auditedOffset
	p.cursor.seek(p.checkpoint.NextOffset)
}

func (p *partition) markDeleted() { p.state = partitionDeleted }

func (p *partition) getTopic() string { return p.cursor.partition.Topic }

// hasTailToRead reports whether the tail can be read without waiting for a fetch.
func (p *partition) hasTailToRead() bool {
	return p.state == partitionTailing && p.cursor.hasFetchResult()
}

// getFirstReadableOffset returns the first offset of r that has neither expired nor been applied without the log.
func (p *partition) getFirstReadableOffset(r recordRange) kafkaOffset {
	return max(r.firstOffset, p.checkpoint.FloorOffset, p.startOffset)
}
