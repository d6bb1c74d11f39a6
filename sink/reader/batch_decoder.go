package reader

import (
	"context"
	"time"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/wire"
)

// batchDecoder decodes batches for the destination, on the caller's goroutine.
type batchDecoder struct {
	decoder *wire.Decoder
	// deadLetters is nil if a bad record is a fatal error.
	deadLetters   *deadLetterWriter
	isGroupMember bool
	// isRowsOnly is true if records that belong to no table, such as heartbeats, are skipped.
	isRowsOnly bool
	fetched    fetchedRecord
	record     envelope.Record
	arena      envelope.Arena
}

func newBatchDecoder(config *Config, isGroupMember bool) *batchDecoder {
	d := &batchDecoder{
		decoder: wire.NewDecoder(config.Formats), isGroupMember: isGroupMember, isRowsOnly: config.CommitLogTopic != "",
	}
	if config.DeadLetters.Topic != "" {
		d.deadLetters = &deadLetterWriter{config: config}
	}
	return d
}

func (d *batchDecoder) close() {
	if d.deadLetters != nil {
		d.deadLetters.close()
	}
}

// wrapBatch returns a batch that decodes the items of b as they are iterated.
func (d *batchDecoder) wrapBatch(ctx context.Context, b *batch) *envelope.Batch {
	wrapped := &envelope.Batch{Checkpoint: b.checkpoint, IsMidTransaction: b.isMidTransaction}
	wrapped.ForEach = func(yield func(*envelope.Record) error) error {
		for i := range b.items {
			if err := d.decodeItem(ctx, &b.items[i], yield); err != nil {
				return err
			}
		}
		return nil
	}
	if d.deadLetters != nil {
		wrapped.DeadLetter = d.deadLetters.writeRecord
	}
	return wrapped
}

func (d *batchDecoder) decodeItem(ctx context.Context, item *batchItem, yield func(*envelope.Record) error) error {
	record := &d.record
	if item.controlEvent != nil {
		if err := d.decoder.DecodeControlEvent(*item.controlEvent, record); err != nil {
			return err
		}
		record.Unsubscribed = item.isUnsubscribed
		return yield(record)
	}
	kafkaRecord := &d.fetched.record
	kafkaRecord.Topic = item.coordinates.Topic
	kafkaRecord.Partition = item.coordinates.Partition
	kafkaRecord.Offset = int64(item.coordinates.Offset)
	kafkaRecord.Timestamp = time.UnixMilli(item.coordinates.TimestampMillis)
	if err := d.fetched.parse(item.encoded); err != nil {
		return err
	}
	d.arena.Reset()
	if err := d.decoder.Decode(ctx, kafkaRecord, record, &d.arena); err != nil {
		return d.handleDecodeError(ctx, item.coordinates, err)
	}
	if d.isRowsOnly && record.Schema.Table == nil {
		return nil
	}
	record.IsDuringSnapshot = record.IsDuringSnapshot || item.isRecovering
	if d.isGroupMember {
		if err := checkRecordOrdering(record, item.isMultiPartition); err != nil {
			return record.WithRecordContext(err)
		}
		record.IsKeyChange = false // the other record of the pair may be in another partition
	}
	return yield(record)
}

func (d *batchDecoder) handleDecodeError(ctx context.Context, coordinates envelope.Coordinates, err error) error {
	err = withCoordinates(err, coordinates)
	if d.deadLetters == nil || !wire.IsBadRecord(err) {
		return err
	}
	return d.deadLetters.writeRecord(ctx, coordinates, wire.StageOf(err), err)
}

// withCoordinates adds a record's topic, partition and offset to err.
func withCoordinates(err error, coordinates envelope.Coordinates) error {
	return (&envelope.Record{Coordinates: coordinates}).WithRecordContext(err)
}
