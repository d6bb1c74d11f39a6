package reader

import (
	"slices"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/wire"
	"github.com/walclock/walclock/internal/errs"
)

// checkedOffsetInterval is how many offsets of a log a partition's next owner may have to read again. Storing each
// entry's offset would rewrite every checkpoint entry with every batch.
const checkedOffsetInterval = 10_000

// orderingGuard reads the commit logs for a consumer group, which orders records only within a partition. It rejects
// the control events that empty a table, which the data topics need not carry.
type orderingGuard struct {
	decompressor *batchDecompressor
	decoder      *wire.Decoder
	subscription *subscription
	registry     *topicRegistry
	offsets      *offsetTracker
}

// checkLog checks the buffered entries of log.
func (g *orderingGuard) checkLog(log *commitLog) error {
	err := log.cursor.scan(g.decompressor, maxOffset, newEntryParser(func(entry *logEntry) error {
		for i := range entry.controlEvents {
			if err := g.checkControlEvent(log, entry, &entry.controlEvents[i]); err != nil {
				return err
			}
		}
		g.recordFirstEntries(log, entry)
		return nil
	}))
	if err != nil {
		return err
	}
	log.checkpoint.NextOffset = log.cursor.offset
	for _, p := range g.registry.partitions {
		if log.cursor.offset >= p.checkpoint.CheckedLogOffsets[log.checkpoint.TopicID]+checkedOffsetInterval {
			g.offsets.setCheckedOffset(p, log, log.cursor.offset)
		}
	}
	return nil
}

// checkControlEvent rejects an event that removes rows of every partition: a truncate, or the snapshot of a table
// that has published rows before.
func (g *orderingGuard) checkControlEvent(log *commitLog, entry *logEntry, event *wire.ControlEvent) error {
	if event.Op == envelope.ControlSnapshotEnd || !g.subscription.includesTopic(event.Topic) {
		return nil
	}
	scope, err := decodeTopicScope(g.decoder, event)
	if err != nil {
		return err
	}
	logID := log.checkpoint.TopicID
	for _, p := range g.registry.partitions {
		if entry.offset < p.checkpoint.CheckedLogOffsets[logID] || !scope.coversTopic(p.getTopic()) {
			continue
		}
		change := "a truncate of topic "
		if event.Op == envelope.ControlSnapshotBegin {
			firstOffset, isListed := p.checkpoint.FirstLogOffsets[logID]
			if !isListed || firstOffset >= entry.offset {
				continue
			}
			change = "a new snapshot, which replaces all rows, of topic "
		}
		fatal := newOrderingError(change + event.Topic).
			WithRemedy("stop the sink's processes, start one without that key, and run `walclock snapshot` " +
				"for the table; once that snapshot has arrived the key can be set again")
		fatal.Position = event.Position.Text()
		return fatal
	}
	return nil
}

// recordFirstEntries stores the offset of entry in each partition that log lists for the first time.
func (g *orderingGuard) recordFirstEntries(log *commitLog, entry *logEntry) {
	logID := log.checkpoint.TopicID
	for _, r := range entry.ranges {
		p := g.registry.partitions[r.partition]
		if p == nil {
			continue
		}
		if _, isListed := p.checkpoint.FirstLogOffsets[logID]; isListed {
			continue
		}
		if p.checkpoint.FirstLogOffsets == nil {
			p.checkpoint.FirstLogOffsets = map[string]kafkaOffset{}
		}
		p.checkpoint.FirstLogOffsets[logID] = entry.offset
		g.offsets.markPartitionDirty(p)
	}
}

func newOrderingError(change string) *errs.FatalError {
	return errs.KafkaOrderingUnsupported.Errorf("walclock.consistency=key cannot order %s", change).
		WithRemedy("read this table with a sink of another name and the default consistency")
}

// checkRecordOrdering rejects a record that needs ordering across partitions.
func checkRecordOrdering(record *envelope.Record, isMultiPartition bool) error {
	changesRow := record.Op == envelope.OpUpdate || record.Op == envelope.OpDelete
	switch {
	case record.Op == envelope.OpTruncate && (isMultiPartition || !record.Position.IsZero()):
		return newOrderingError("a truncate")
	case changesRow && record.Schema.IsRouted:
		return newOrderingError("the updates and deletes of a table that is routed to many topics")
	case changesRow && isMultiPartition && !record.Key.HasData():
		return newOrderingError("the updates and deletes of a table that has no key, on several partitions")
	case record.IsKeyChange && record.Op == envelope.OpCreate && hasUnchangedValue(record.Value):
		return newOrderingError("a change of key with an unchanged TOAST value, which only the old key's row holds")
	}
	return nil
}

// hasUnchangedValue reports whether a row, or an envelope's row, has an unchanged TOAST value.
func hasUnchangedValue(value envelope.Value) bool {
	return value.IsUnchanged() || slices.ContainsFunc(value.Items(), hasUnchangedValue)
}
