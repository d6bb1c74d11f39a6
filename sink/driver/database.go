package driver

import (
	"context"

	"github.com/walclock/walclock/envelope"
)

// Database is a target that is not connected yet.
type Database interface {
	Traits() Traits
	// Connect opens a session and changes nothing. It returns a fatal error if the sink cannot work with the server.
	Connect(ctx context.Context, cfg Config) (*Session, error)
}

// RecordAdapter is a [Database] that transforms records before they are mapped to rows.
type RecordAdapter interface {
	AdaptRecords(envelope.Source) envelope.Source
}

// Traits are the capabilities and limits of a database product.
type Traits struct {
	// Product is the product's display name.
	Product string
	// AppendOnly is true if the database takes every change, in order, as [StrategyAppend].
	AppendOnly bool
	// TransactionalDDL is true if a table can be altered between the rows of one transaction. Otherwise a table is
	// altered before the write batch that needs it, and rows from before the change are written to the altered table.
	TransactionalDDL bool
	// HasSchemas is true if a dot in a name separates the schema from the table.
	HasSchemas bool
	// MaxNameBytes is the maximum length of a table or column name.
	MaxNameBytes int
}

// Config is the part of a sink's configuration that a driver needs.
type Config struct {
	// Name is the connector name, under which the checkpoint and the table metadata are stored.
	Name string
	Mode Mode
	// IgnoreDeletes is true if the sink applies no deletes.
	IgnoreDeletes bool
	// AutoCreate allows creating tables. AutoEvolve allows adding, renaming and widening columns.
	AutoCreate, AutoEvolve bool
	// NullUnrepresentable is true if NULL is written for a value that its column cannot hold.
	NullUnrepresentable bool
}

// Mode selects which past row versions a target keeps.
type Mode uint8

// The modes. Their numbers are stored in the table metadata.
const (
	ModeMirror     Mode = iota // none
	ModeSoftDelete             // deleted rows, with the commit time in DeletedAtColumn
	ModeHistory                // every version, from ValidFromColumn (inclusive) to ValidToColumn (exclusive)
)

// The columns that the modes add. ValidToColumn is [envelope.Infinity] in the current version.
const (
	DeletedAtColumn = "_deleted_at"
	ValidFromColumn = "_valid_from"
	ValidToColumn   = "_valid_to"
)
