package driver

import (
	"context"

	"github.com/walclock/walclock/envelope"
)

// Session is one connection to a target. Every field is required unless it is marked optional.
type Session struct {
	State     StateStore
	Schema    SchemaEditor
	Writer    RowWriter
	Snapshots SnapshotReconciler
	Eraser    ColumnEraser
	Reader    RowReader
	DryRunner DryRunner
	Resources ResourceRemover

	// RowEraser is optional, except in a database that is given [ScopePastRows].
	RowEraser RowEraser
	// Rewinder is optional. It is set by a database that orders row versions by position.
	Rewinder Rewinder

	// Close discards uncommitted writes and closes the connection.
	Close func()
}

// StateStore stores a connector's checkpoint and table metadata in the target's metadata tables.
type StateStore interface {
	// ReadCheckpoint returns the checkpoint without claiming it, or nil if the target has no metadata tables.
	ReadCheckpoint(ctx context.Context) (envelope.Checkpoint, error)
	// ClaimCheckpoint creates or migrates the metadata tables, fences the previous owners of the named checkpoint
	// entries, or of all entries if entryNames is empty, and returns the checkpoint.
	ClaimCheckpoint(ctx context.Context, entryNames []string) (envelope.Checkpoint, error)
	// LoadTableMetadata returns the metadata of connector, or every connector's metadata for target if connector is "".
	LoadTableMetadata(ctx context.Context, connector, target string) ([]TableMetadata, error)
	// SaveTableMetadata replaces the entry with the same connector, target and source. An empty State deletes it.
	SaveTableMetadata(ctx context.Context, metadata TableMetadata) error
	// Commit stores the changed checkpoint entries and makes all writes durable. It returns [ErrFenced] if another
	// session has claimed the entries.
	Commit(ctx context.Context, changed envelope.Checkpoint) error
}

// TableMetadata is the sink's stored state for a pair of source and target tables. State is opaque to the driver.
type TableMetadata struct{ Connector, Target, Source, State string }

// SchemaEditor describes, creates and alters tables.
type SchemaEditor interface {
	// DescribeTable finds a table by its exact name, or else case-insensitively. It returns nil if there is none.
	DescribeTable(ctx context.Context, name TableName) (*Table, error)
	// MapColumnType returns the SQL type that column is created with.
	MapColumnType(ctx context.Context, schema *RowSchema, column Column) (string, error)
	// WidenColumnType returns the SQL type that existing needs after column has changed type, or "" to keep its type.
	WidenColumnType(ctx context.Context, schema *RowSchema, column Column, existing TableColumn) (string, error)
	CreateTable(ctx context.Context, schema *RowSchema) error
	AlterTable(ctx context.Context, table *Table, alteration TableAlteration) error
}

// RowWriter writes rows.
type RowWriter interface {
	// Bind compiles the write of binding's columns. It sets binding.Prepared and the columns' Check functions.
	Bind(ctx context.Context, binding *Binding) error
	// Write applies changes, which are sorted by [PreparedWrite.GetWriteOrder] and are otherwise independent. After a
	// [RowError] it has had no effect, or only effects that writing a subset of the rows again would also have.
	Write(ctx context.Context, changes []*Change) error
}

// SnapshotReconciler removes the rows that the source table no longer has, after a truncate or a snapshot.
type SnapshotReconciler interface {
	// Truncate removes the rows that precede event from each removal's table, except the retained rows.
	Truncate(ctx context.Context, removals []*Removal, event *Row) error
	// BeginSnapshot starts to distinguish the snapshot's rows from those that its tables hold now. If isTracked is
	// true, the sink sets [Change.Snapshot] in the source table's changes and calls EndSnapshot.
	BeginSnapshot(ctx context.Context, snapshot *Snapshot) (isTracked bool, err error)
	// EndSnapshot removes the rows that the snapshot did not write, as specified by snapshot.Removals.
	EndSnapshot(ctx context.Context, snapshot *Snapshot, event *Row) error
}

// Rewinder handles a snapshot whose position is lower than that of stored rows, as after a move to a new cluster.
type Rewinder interface {
	// Rewind replaces table with an empty one if it has rows after position, and reports whether it did.
	Rewind(ctx context.Context, table *Table, position envelope.Position) (isReplaced bool, err error)
}

// ColumnEraser erases the stored values of columns that have become protected.
type ColumnEraser interface {
	// EraseColumns may alter erasure.Table.
	EraseColumns(ctx context.Context, erasure *Erasure) error
}

// RowEraser erases columns by key.
type RowEraser interface {
	// EraseRows erases columns in the rows of change, which has just been written.
	EraseRows(ctx context.Context, change *Change, columns []ErasedColumn) error
}

// RowReader reads written rows back, and neither claims nor changes anything.
type RowReader interface {
	// NewRowScanner compiles a scan of binding.Table. binding.Columns excludes the columns that the mode adds.
	NewRowScanner(ctx context.Context, binding *Binding) (*RowScanner, error)
}

// RowScanner reads the current rows of a table. Values are compared in a canonical text form, which PostgreSQL also
// parses for the common key types.
type RowScanner struct {
	// Canonicalizers has one element for each column of the binding.
	Canonicalizers []Canonicalizer
	// Scan yields each row's canonical texts, with nil for NULL; they are valid until yield returns. If keys is given,
	// as canonical texts in key order, Scan may omit the rows with other keys.
	Scan func(ctx context.Context, keys [][]string, yield func(row [][]byte) error) error
}

// Canonicalizer appends the canonical text that value, which has data, is expected to be read back as. ok is false if
// the column cannot hold the value.
type Canonicalizer func(dst []byte, value envelope.Value) (out []byte, ok bool)

// DryRunner reports the DDL that a session would run, and neither claims nor changes anything.
type DryRunner interface {
	// EnableDryRun passes every later statement that would change the target to record, instead of running it.
	EnableDryRun(record func(statement string))
	DryRunCreate(ctx context.Context, schema *RowSchema) error
	DryRunAlter(ctx context.Context, table *Table, alteration TableAlteration) error
	// CheckPrivileges returns a fatal error for each privilege that the user lacks on table, which is nil if it does
	// not exist yet. If schema is nil, it checks the privileges on the metadata tables.
	CheckPrivileges(ctx context.Context, schema *RowSchema, table *Table) error
}

// ResourceRemover removes a connector's metadata from the target.
type ResourceRemover interface {
	// FindResources returns [ErrRunning] if it detects that the connector is running. snapshotIDs lists every
	// [Snapshot.ID] that the connector may have used.
	FindResources(ctx context.Context, snapshotIDs []string) (Resources, error)
	RemoveResources(ctx context.Context, resources Resources) error
}

// Resources is a connector's metadata in a target. It includes no user data.
type Resources struct {
	// HasMetadataRows is true if the connector has rows in the metadata tables.
	HasMetadataRows bool
	// Tables lists the metadata tables that no other connector uses, and the work tables of unfinished snapshots.
	Tables []string
}
