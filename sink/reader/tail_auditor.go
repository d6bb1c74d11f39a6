package reader

import "context"

// tailAudit holds end offsets, those of the logs listed after those of the partitions. Every committed record below
// partitionEnds has its entry below logEnds, so once the logs are read that far, the remaining records are unlisted.
type tailAudit struct {
	partitionEnds, logEnds partitionOffsets
	// isFinal is true if the source ends when both have been reached.
	isFinal bool
}

// tailAuditor resumes the tails of paused partitions, in which external or orphan records may follow the last range.
type tailAuditor struct {
	client       *fetchClient
	subscription *subscription
	registry     *topicRegistry
	// pending is the audit that waits for the logs to catch up, or nil.
	pending *tailAudit
}

func (a *tailAuditor) isFinalAuditPending() bool { return a.pending != nil && a.pending.isFinal }

// beginAudit does nothing while another audit is pending, unless isFinal is true.
func (a *tailAuditor) beginAudit(ctx context.Context, isFinal bool) (err error) {
	if a.pending != nil && !isFinal {
		return nil
	}
	partitions := a.registry.selectPartitions(func(p *partition) bool {
		return !a.subscription.isSingleLog() && (p.state == partitionPaused || isFinal)
	})
	if len(partitions) == 0 && !isFinal {
		return nil
	}
	var logs []topicPartition
	for _, log := range a.registry.logs {
		logs = append(logs, log.cursor.partition)
	}
	audit := &tailAudit{isFinal: isFinal}
	audit.partitionEnds, err = a.client.listOffsets(ctx, lastStableOffset, partitions...)
	if err != nil {
		return err
	}
	audit.logEnds, err = a.client.listOffsets(ctx, highWatermark, logs...)
	a.pending = audit
	return err
}

// applyAudit resumes the tails once the logs have reached the pending audit. isDone is true if the source must end.
func (a *tailAuditor) applyAudit() (isDone bool) {
	audit := a.pending
	if audit == nil {
		return false
	}
	for _, log := range a.registry.logs {
		if log.checkpoint.NextOffset < audit.logEnds[log.cursor.partition] {
			return false
		}
	}
	for id, end := range audit.partitionEnds {
		p := a.registry.partitions[id]
		if p == nil || p.checkpoint.NextOffset >= end {
			delete(audit.partitionEnds, id)
		} else if p.auditedOffset < end {
			p.resumeTail(end)
		}
	}
	if !audit.isFinal {
		a.pending = nil
	}
	return audit.isFinal && len(audit.partitionEnds) == 0
}
