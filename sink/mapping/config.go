package mapping

import (
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/tz"
	"github.com/walclock/walclock/sink/driver"
)

// Config selects the table, key and columns of a record's row. The fields other than Traits are documented in the
// sink's Config.
type Config struct {
	Traits driver.Traits

	TableFormat string
	TopicDots   TopicDots

	Mode          driver.Mode
	WriteMode     WriteMode
	KeyMode       KeyMode
	KeyFields     []string
	IgnoreDeletes bool

	Fields          FieldSelector
	ValueColumn     string
	ReplaceNull     bool
	EpochFields     []string
	EpochsPerSecond int64
	Zone            *tz.Zone
}

// TracksSnapshots reports whether a snapshot removes the rows of schema that the source does not have.
func (c *Config) TracksSnapshots(schema *RowSchema) bool {
	return !c.IgnoreDeletes && schema.Strategy != driver.StrategyInsert && schema.Strategy != driver.StrategyUpdate
}

// FieldSelector is a sink's include list and exclude list.
type FieldSelector interface {
	// Select matches the lists against each of fields, which are the fields that the sink takes from records of schema.
	Select(schema *envelope.RecordSchema, fields []envelope.Field) (isIncluded, isExcluded []bool, _ error)
}

// TopicDots selects how the dots of a topic are treated in a table name.
type TopicDots uint8

// The treatments of dots.
const (
	DotsToUnderscores TopicDots = iota
	DotsQualify                 // a.b is table b in schema a
	DotsLiteral
)

// WriteMode is Kafka Connect's insert.mode.
type WriteMode uint8

// The write modes. WriteAuto upserts change events and inserts any other record.
const (
	WriteAuto WriteMode = iota
	WriteInsert
	WriteUpsert
	WriteUpdate
)

// KeyMode selects the part of a record that a row's key is taken from.
type KeyMode uint8

// The key modes. KeyAuto takes the record's key, unless records are inserted.
const (
	KeyAuto KeyMode = iota
	KeyNone
	KeyKafka
	KeyRecordKey
	KeyRecordValue
	KeyRecordHeader
)
