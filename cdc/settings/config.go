// Package settings defines the parsed config of a WAL source. It is data: its methods perform no I/O, and nothing
// modifies it once the source has started.
package settings

import (
	"hash"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/envelope/connect"
)

// Config holds the settings of one source connector.
type Config struct {
	Connection *pgx.ConnConfig
	// ReloadConnection, unless nil, resolves Connection again, so that a rotated password takes effect.
	ReloadConnection  func() (*pgx.ConnConfig, error)
	InitialStatements []string
	// Timeout is how long the server may be unresponsive before the connection counts as lost.
	Timeout time.Duration
	// CatalogPollInterval is how often the catalog is checked for changes that produce no row event.
	CatalogPollInterval time.Duration

	Slot string
	// Failover is slot.failover. Nil requests a failover slot if Connection lists several hosts.
	Failover *bool
	// DisableSlotConfirm is true if another client advances the slot.
	DisableSlotConfirm bool
	// DropSlotOnStop is true if the caller drops the slot at a clean stop, so that a missing slot is expected.
	DropSlotOnStop bool

	Publication     string
	PublicationMode PublicationMode
	// CapturePartitions captures each partition as a table, in a publication that walclock creates.
	CapturePartitions bool
	ReplicaIdentities []ReplicaIdentity
	// DeleteDroppedPartitions removes the rows of dropped and detached partitions from targets, by a snapshot.
	DeleteDroppedPartitions bool

	Schemas, Tables, Columns, MessagePrefixes Filter
	KeyColumns                                []KeyColumns
	// SkippedOperations holds the letters of the operations that produce no record.
	SkippedOperations string
	SkipUnchanged     bool
	SignalTable       string

	Snapshot SnapshotConfig
	Events   EventConfig

	// StopWhenCaughtUp ends the source when all that was committed before its start is durable.
	StopWhenCaughtUp bool
}

// SnapshotConfig specifies which tables get a snapshot, and how it is read.
type SnapshotConfig struct {
	Mode   SnapshotMode
	Tables Filter
	// SelectOverrides replaces the snapshot query of a table, by its qualified name in lower case.
	SelectOverrides  map[string]string
	WorkerCount      int
	MaxRowsPerSecond int // 0 for no limit
	LockTimeout      time.Duration
	// FailOnResnapshot makes it a fatal error, not a re-snapshot, when values have changed without row events.
	FailOnResnapshot bool
}

// EventConfig specifies the format of the records.
type EventConfig struct {
	Prefix, Delimiter string
	Modes             connect.Modes
	Masks             []Mask
	// AdjustSchemaName and AdjustFieldName implement schema.name.adjustment.mode and field.name.adjustment.mode.
	AdjustSchemaName, AdjustFieldName func(string) string
	// TypedColumns and TypedTypes select the columns whose schemas name their source type.
	TypedColumns, TypedTypes Patterns
	Comments                 bool
	Tombstones               bool
	ContextHeaders           bool
	// TransactionTopic is empty unless transaction metadata is enabled.
	TransactionTopic  string
	HeartbeatTopic    string
	HeartbeatInterval time.Duration
	HeartbeatQuery    string
}

// Mask masks, truncates or, if Hash is set, hashes the values of Columns.
type Mask struct {
	Columns Patterns
	// Truncate keeps the first Length characters. Otherwise a value becomes Length asterisks.
	Truncate bool
	Length   int
	Hash     func() hash.Hash
	Salt     string
}

// PublicationMode is a value of publication.autocreate.mode. The zero mode is like [PublishFiltered], but does not
// alter a publication that walclock has not created, unless tables are listed.
type PublicationMode string

// The publication modes.
const (
	PublishFiltered  PublicationMode = "filtered"
	PublishAllTables PublicationMode = "all_tables"
	PublishNoTables  PublicationMode = "no_tables"
	PublishDisabled  PublicationMode = "disabled"
)

// SnapshotMode is a value of snapshot.mode.
type SnapshotMode string

// The snapshot modes.
const (
	SnapshotInitial     SnapshotMode = "initial"
	SnapshotAlways      SnapshotMode = "always"
	SnapshotInitialOnly SnapshotMode = "initial_only"
	SnapshotNoData      SnapshotMode = "no_data"
	SnapshotWhenNeeded  SnapshotMode = "when_needed"
)

// AllowsResnapshot reports whether start-up may snapshot tables again when the slot is lost or the config has changed.
func (m SnapshotMode) AllowsResnapshot() bool { return m == SnapshotWhenNeeded || m == SnapshotAlways }

// KeyColumns replaces the key of the tables that it matches.
type KeyColumns struct {
	Table   Pattern
	Columns Patterns
}

// ReplicaIdentity sets the replica identity of the tables that it matches.
type ReplicaIdentity struct {
	Table Pattern
	// Setting is DEFAULT, FULL or INDEX.
	Setting string
	Index   string
}

// NewDialer returns the dialer for the connector's sessions.
func NewDialer(config *Config) sourcedb.Dialer {
	getConfig := config.ReloadConnection
	if getConfig == nil {
		getConfig = func() (*pgx.ConnConfig, error) { return config.Connection.Copy(), nil }
	}
	return sourcedb.Dialer{
		GetConfig:         getConfig,
		InitialStatements: config.InitialStatements,
		Timeout:           config.Timeout,
		SlotName:          config.Slot,
	}
}
