package envelope

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/walclock/walclock/internal/errs"
)

// Op is the operation of a record. Transforms of the record's value do not change it.
type Op byte

// The operations of records, under Debezium's letters.
const (
	OpNone     Op = 0 // not a change to a row: a heartbeat, a message, or an external producer's plain record
	OpRead     Op = 'r'
	OpCreate   Op = 'c'
	OpUpdate   Op = 'u'
	OpDelete   Op = 'd'
	OpTruncate Op = 't' // for other consumers; walclock's sinks use ControlTruncate if the record has a position
)

// The operations of control events. A control event applies to a whole table: it has a schema, a position and a time,
// and its key and value are NULL. Transforms change its schema as they would a row's, and never drop it. In Kafka it is
// stored in the commit log, not in the table's topic.
const (
	// ControlTruncate removes every row that came before it.
	ControlTruncate Op = 'T'
	// ControlSnapshotBegin precedes the first row of a table's snapshot. A resumed snapshot does not repeat it.
	ControlSnapshotBegin Op = 'B'
	// ControlSnapshotEnd means that every row of the table has been sent since ControlSnapshotBegin, so no other row
	// exists.
	ControlSnapshotEnd Op = 'E'
)

// IsControl reports whether op belongs to a control event.
func (op Op) IsControl() bool {
	return op == ControlTruncate || op == ControlSnapshotBegin || op == ControlSnapshotEnd
}

// Position identifies an event and orders it among the events of its table.
// The zero Position means that the record did not come from walclock's WAL capture.
type Position struct {
	// LSN is the transaction's commit LSN. A snapshot's rows have one less than the LSN of the snapshot.
	LSN LSN `json:"lsn"`
	// Seq numbers the events at one LSN in steps of SeqStep, from SeqStep. A tombstone shares its delete's number.
	Seq uint64 `json:"seq"`
}

// SeqStep reserves a sequence number before each event, for the delete that a router adds when a row changes topic.
const SeqStep = 2

// Compare orders two positions.
func (p Position) Compare(q Position) int {
	if p.LSN != q.LSN {
		return cmp.Compare(p.LSN, q.LSN)
	}
	return cmp.Compare(p.Seq, q.Seq)
}

// IsZero reports whether p is no position.
func (p Position) IsZero() bool { return p == Position{} }

// IsSnapshot reports whether p belongs to a snapshot's event. The LSNs of commits and snapshots are multiples of 8.
func (p Position) IsSnapshot() bool { return (p.LSN+1)%8 == 0 }

// String returns the LSN as PostgreSQL prints it, and the event's number.
func (p Position) String() string {
	return fmt.Sprintf("%s#%d", p.LSN, p.Seq)
}

// Text is String, except that it returns "" for the zero Position.
func (p Position) Text() string {
	if p.IsZero() {
		return ""
	}
	return p.String()
}

// Header is a Kafka record header.
type Header struct {
	Key   string
	Value []byte
}

// KafkaOffset is the offset of a record in a Kafka partition.
type KafkaOffset int64

// Coordinates locate a record in Kafka. They are zero for a record that was not read from Kafka.
type Coordinates struct {
	Topic           string
	Partition       int32
	Offset          KafkaOffset
	TimestampMillis int64 // the Kafka record's own, in milliseconds since 1970
}

// Record is one event.
//
// A callee borrows a record until it returns, and may overwrite the record's fields and the items of its key and value,
// which share no items with each other or with any other record. Bytes and the elements of Headers are read-only.
type Record struct {
	Schema     *RecordSchema
	Key, Value Value
	Headers    []Header // without walclock's headers, which the encoder adds and the decoder removes

	Op       Op
	Position Position
	// TimeMicros is the source's commit time, or else the Kafka record's time, in microseconds since 1970.
	TimeMicros int64
	// IsTombstone is true if the Kafka record's value is null, as opposed to an encoded null.
	IsTombstone bool
	// IsKeyChange is set on both halves of an update that gave a row another key or topic: a delete, then a create.
	// They are in one batch, with nothing but the delete's tombstone between them.
	IsKeyChange bool
	// IsDuringSnapshot is true if the table's snapshot is in progress, so the changed row may not have been sent.
	IsDuringSnapshot bool
	// SnapshotCause is set in the rows and control events of a snapshot.
	SnapshotCause SnapshotCause
	// Attnums is set in a ControlSnapshotBegin to the [Field.Attnum] of every column of the source table. A column that
	// is listed here but not in Schema is excluded, not dropped.
	Attnums []int16
	// ColumnNames holds the names of the columns in Attnums, which also identify them in a table that has been
	// recreated. It is nil in a control event that an earlier release wrote.
	ColumnNames []string
	// Retained is set in a control event to the rows of dropped and detached partitions, which the control event does
	// not remove.
	Retained *Region
	// Archive is true if a ControlTruncate also removes rows that the source did not truncate, so targets archive them.
	Archive bool
	// Unsubscribed is true if a control event names a topic that the sink does not read. It applies only to the tables
	// that the sink has already written its table's rows to.
	Unsubscribed bool

	Coordinates Coordinates
}

// WithRecordContext adds the record's table and position to a fatal error that has none yet, and returns err.
func (r *Record) WithRecordContext(err error) error {
	if f, ok := errors.AsType[*errs.FatalError](err); ok && f.Position == "" && f.Topic == "" {
		f.Position = r.Position.Text()
		f.Topic = r.Coordinates.Topic
		f.Partition = r.Coordinates.Partition
		f.Offset = int64(r.Coordinates.Offset)
		if f.Table == "" && r.Schema != nil {
			f.Table = r.Schema.Table.String()
		}
	}
	return err
}
