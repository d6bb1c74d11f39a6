package sink

import (
	"sync/atomic"

	"github.com/walclock/walclock/internal/tz"
	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/mapping"
	"github.com/walclock/walclock/sink/schema"
)

// Config is a sink's configuration. Except for Name and TableFormat, the zero values are the defaults.
type Config struct {
	// Name is the connector name, under which the checkpoint and the table metadata are stored in the target.
	Name string

	// TableFormat names a record's table. It may contain ${topic}, ${source.name}, ${source.db}, ${source.schema} and
	// ${source.table}. Its dots separate the schema from the table, except between double quotes or backticks.
	TableFormat string
	TopicDots   mapping.TopicDots
	// MergeTables allows several source tables in one target table, whatever made their names equal.
	MergeTables bool

	Mode      driver.Mode
	WriteMode mapping.WriteMode
	KeyMode   mapping.KeyMode
	KeyFields []string

	IgnoreDeletes, IgnoreTruncates bool
	// AutoCreate allows creating tables. AutoEvolve allows adding, renaming and widening columns.
	AutoCreate, AutoEvolve bool

	// Fields, if not nil, selects among the non-key fields.
	Fields mapping.FieldSelector
	// ValueColumn names the column of a value that is not a struct.
	ValueColumn string
	// ReplaceNull writes a field's default instead of NULL.
	ReplaceNull bool
	// EpochFields names the fields that hold Unix times, in units of 1/EpochsPerSecond seconds.
	EpochFields     []string
	EpochsPerSecond int64
	// Zone, if not nil, is the time zone in which epoch fields and Kafka Connect's Timestamp are stored.
	Zone *tz.Zone

	// NullUnrepresentable writes NULL for a value that its column cannot hold. NulledCount, if not nil, counts them.
	NullUnrepresentable bool
	NulledCount         *atomic.Int64

	// RemovedRows, if not nil, counts the rows that were removed although the source did not delete them.
	RemovedRows *atomic.Int64
	// ReportIncomplete, if not nil, receives the error for a dropped or replaced table whose changes have been skipped,
	// and nil once a snapshot of each such table has begun.
	ReportIncomplete func(error)

	// MaxBatchBytes bounds the decoded rows of a write batch. Two batches are in memory.
	MaxBatchBytes int
}

func newDriverConfig(cfg *Config) driver.Config {
	return driver.Config{
		Name:                cfg.Name,
		Mode:                cfg.Mode,
		IgnoreDeletes:       cfg.IgnoreDeletes,
		AutoCreate:          cfg.AutoCreate,
		AutoEvolve:          cfg.AutoEvolve,
		NullUnrepresentable: cfg.NullUnrepresentable,
	}
}

func newMappingConfig(cfg *Config, traits driver.Traits) *mapping.Config {
	return &mapping.Config{
		Traits:          traits,
		TableFormat:     cfg.TableFormat,
		TopicDots:       cfg.TopicDots,
		Mode:            cfg.Mode,
		WriteMode:       cfg.WriteMode,
		KeyMode:         cfg.KeyMode,
		KeyFields:       cfg.KeyFields,
		IgnoreDeletes:   cfg.IgnoreDeletes,
		Fields:          cfg.Fields,
		ValueColumn:     cfg.ValueColumn,
		ReplaceNull:     cfg.ReplaceNull,
		EpochFields:     cfg.EpochFields,
		EpochsPerSecond: cfg.EpochsPerSecond,
		Zone:            cfg.Zone,
	}
}

func newSchemaConfig(cfg *Config, traits driver.Traits) *schema.Config {
	return &schema.Config{
		Traits:          traits,
		Name:            cfg.Name,
		TableFormat:     cfg.TableFormat,
		MergeTables:     cfg.MergeTables,
		Mode:            cfg.Mode,
		AutoCreate:      cfg.AutoCreate,
		AutoEvolve:      cfg.AutoEvolve,
		IgnoreDeletes:   cfg.IgnoreDeletes,
		IgnoreTruncates: cfg.IgnoreTruncates,
	}
}
