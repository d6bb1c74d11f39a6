package reader

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/walclock/walclock/internal/errs"
)

// The layout of a Kafka record batch: byte offsets in its header, and bits of its attributes.
const (
	lengthEnd   = 12
	magicOffset = 16
	crcEnd      = 21

	codecBits        = 0x07
	appendTimeBit    = 0x08
	transactionalBit = 0x10
	controlBit       = 0x20
)

const maxOffset kafkaOffset = math.MaxInt64

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

type abortedTransaction = kmsg.FetchResponseTopicPartitionAbortedTransaction

// cursor is an offset in a partition, with the bytes that have been fetched from there. They stay compressed until
// they are scanned, one record batch at a time, so a fetch costs only its size on the wire. kgo decompresses a whole
// response, which would fail TestBacklog_BoundedMemory in itest/reading.
type cursor struct {
	partition topicPartition
	// offset is the next offset to read.
	offset              kafkaOffset
	buffer              []byte
	abortedTransactions []abortedTransaction
	// isOutOfRange is true if the last fetch at offset returned OFFSET_OUT_OF_RANGE.
	isOutOfRange bool
	// highWatermark is that of the last fetch.
	highWatermark kafkaOffset
	// hasHole is true if the last scan skipped offsets that compaction has removed. firstHole is the lowest of them.
	hasHole   bool
	firstHole kafkaOffset
}

func (c *cursor) hasBuffer() bool { return len(c.buffer) > 0 }

// hasFetchResult reports whether a fetch has returned records or an out-of-range error that is yet to be handled.
func (c *cursor) hasFetchResult() bool { return c.hasBuffer() || c.isOutOfRange }

// skipHole moves forward to offset. The partition holds nothing at the offsets that it skips.
func (c *cursor) skipHole(offset, limit kafkaOffset) {
	if offset > c.offset && c.offset < limit && !c.hasHole {
		c.hasHole = true
		c.firstHole = c.offset
	}
	c.offset = max(c.offset, offset)
}

func (c *cursor) seek(offset kafkaOffset) {
	if offset < c.offset {
		c.buffer = nil
	}
	if offset != c.offset {
		c.offset = offset
		c.isOutOfRange = false
	}
}

// fetchedRecord is the record that a scan is visiting. It borrows from the decompressor's buffer.
type fetchedRecord struct {
	record kgo.Record
	// encoded is the record in Kafka's storage format.
	encoded         []byte
	isTransactional bool
	parsed          kmsg.Record
}

func (r *fetchedRecord) getOffset() kafkaOffset { return kafkaOffset(r.record.Offset) }

func (r *fetchedRecord) parse(encoded []byte) error {
	record := &r.record
	if len(encoded) > 2*maxHeaderCount && countHeaders(encoded) > maxHeaderCount {
		return errs.KafkaRecordBatchUnreadable.
			Errorf("a record of topic %s has more than %d headers", record.Topic, maxHeaderCount).
			WithRemedy(remedyFixProducer)
	}
	if err := r.parsed.UnsafeReadFrom(encoded); err != nil {
		return fmt.Errorf("parse a record of topic %s: %w", record.Topic, err)
	}
	r.encoded = encoded
	record.Key = r.parsed.Key
	record.Value = r.parsed.Value
	record.Headers = record.Headers[:0]
	for _, header := range r.parsed.Headers {
		record.Headers = append(record.Headers, kgo.RecordHeader(header))
	}
	return nil
}

// recordVisitor consumes a record, or leaves it unread and ends the scan.
type recordVisitor func(*fetchedRecord) (isConsumed bool, err error)

// scan visits the buffered, committed records below limit. It also skips the offsets that hold no such record:
// transaction markers, aborted records, and the holes that compaction leaves.
func (c *cursor) scan(decompressor *batchDecompressor, limit kafkaOffset, visit recordVisitor) error {
	c.hasHole = false
	for len(c.buffer) > crcEnd {
		size := lengthEnd + int(binary.BigEndian.Uint32(c.buffer[lengthEnd-4:]))
		if size > len(c.buffer) {
			break // a fetch may end inside a record batch
		}
		if c.buffer[magicOffset] != 2 {
			return errs.KafkaVersionUnsupported.
				Errorf("%s holds records in the format of Kafka 0.10 or earlier", c.partition).
				WithRemedy("copy them to a new topic, and read that")
		}
		var header kmsg.RecordBatch
		err := header.ReadFrom(c.buffer[:size])
		if err != nil || uint32(header.CRC) != crc32.Checksum(c.buffer[crcEnd:size], castagnoli) {
			return fmt.Errorf("%s: the record batch at offset %d is corrupt", c.partition, c.offset)
		}
		start := kafkaOffset(header.FirstOffset)
		end := start + kafkaOffset(header.LastOffsetDelta) + 1
		c.skipHole(start, limit)
		if header.NumRecords == 0 && header.Attributes&controlBit == 0 {
			c.skipHole(end, limit)
		}
		isCommittedData := c.trackTransactions(&header)
		if isCommittedData && end > c.offset {
			if c.offset >= limit {
				return nil
			}
			isComplete, err := c.scanBatch(decompressor, &header, limit, visit)
			if !isComplete {
				return err
			}
			c.skipHole(end, limit)
		}
		c.offset = max(c.offset, end)
		c.buffer = c.buffer[size:]
	}
	c.buffer = nil
	return nil
}

// trackTransactions must be called for every record batch, in order: a marker ends its producer's aborted transaction.
func (c *cursor) trackTransactions(header *kmsg.RecordBatch) (isCommittedData bool) {
	containsBatch := func(transaction abortedTransaction) bool {
		return transaction.ProducerID == header.ProducerID && transaction.FirstOffset <= header.FirstOffset
	}
	if header.Attributes&controlBit != 0 {
		c.abortedTransactions = slices.DeleteFunc(c.abortedTransactions, containsBatch)
		return false
	}
	isAborted := header.Attributes&transactionalBit != 0 && slices.ContainsFunc(c.abortedTransactions, containsBatch)
	return header.NumRecords > 0 && !isAborted
}

func (c *cursor) scanBatch(
	decompressor *batchDecompressor, header *kmsg.RecordBatch, limit kafkaOffset, visit recordVisitor,
) (isComplete bool, err error) {
	records, err := decompressor.decompress(header)
	if errors.Is(err, kgo.ErrMaxDecompress) {
		err = fmt.Errorf("it holds more than %d MiB", maxDecompressedBytes>>20)
	}
	if err != nil {
		return false, errs.KafkaRecordBatchUnreadable.
			Errorf("%s: the record batch at offset %d cannot be decompressed: %w", c.partition, c.offset, err).
			WithRemedy(remedyFixProducer)
	}
	fetched := &decompressor.fetched
	fetched.isTransactional = header.Attributes&transactionalBit != 0
	record := &fetched.record
	record.Topic = c.partition.Topic
	record.Partition = c.partition.Partition
	record.ProducerID = header.ProducerID
	record.ProducerEpoch = header.ProducerEpoch
	for len(records) > 0 {
		length, prefixSize := binary.Varint(records)
		if prefixSize <= 0 || length < 0 || length > int64(len(records)-prefixSize) {
			return false, fmt.Errorf("%s: the record after offset %d is truncated", c.partition, c.offset)
		}
		if err := fetched.parse(records[:prefixSize+int(length)]); err != nil {
			return false, err
		}
		records = records[len(fetched.encoded):]
		record.Offset = header.FirstOffset + int64(fetched.parsed.OffsetDelta)
		if fetched.getOffset() < c.offset {
			continue
		}
		c.skipHole(fetched.getOffset(), limit)
		if c.offset >= limit {
			return false, nil
		}
		record.Timestamp = time.UnixMilli(header.FirstTimestamp + fetched.parsed.TimestampDelta64)
		if header.Attributes&appendTimeBit != 0 {
			record.Timestamp = time.UnixMilli(header.MaxTimestamp)
		}
		isConsumed, err := visit(fetched)
		if !isConsumed || err != nil {
			return false, err
		}
		c.offset++
	}
	return true, nil
}
