// Package poll queries tables, or runs a query, at an interval, as Confluent's JdbcSourceConnector does.
//
// Each poll streams one SELECT, ordered by the mode's cursor columns, and splits its rows into batches.
//
// Invariants:
//   - A checkpoint entry holds a position only if every row at that position is in the same batch or an earlier one.
//   - A poll reads only below the timestamps that the database's clock can still return.
//   - A poll reads only below the ids and timestamps that an open transaction may still commit.
//   - A value keeps its precision and kind, even if its Connect type is narrower.
package poll

import (
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/walclock/walclock/internal/pgclient"
	"github.com/walclock/walclock/internal/tz"
)

// Config specifies what to read. It requires one of GetPostgresConfig and GetMySQLConfig, a Mode, a Zone, and a Query
// or Tables.Types.
type Config struct {
	// GetPostgresConfig and GetMySQLConfig are called for each connection, so that certificates are reloaded.
	GetPostgresConfig pgclient.ConfigFunc
	GetMySQLConfig    func() (*mysql.Config, error)
	// Isolation is a transaction isolation level in SQL syntax, or empty for the server's default.
	Isolation string

	// Query, unless empty, is read instead of Tables. It is a result of [TrimStatement].
	Query  string
	Tables TableSelection
	// QuerySuffix ends each poll's SELECT.
	QuerySuffix string
	TopicPrefix string

	Mode Mode
	// TimestampColumns are coalesced. With no IncrementingColumns, a table's auto-increment column is taken.
	TimestampColumns, IncrementingColumns []ColumnRule
	// AllowNullable accepts tables in which the mode's columns may be NULL.
	AllowNullable bool
	// InitialTimestamp, unless nil, is the timestamp after which reading begins. InitialNow takes the time of the first
	// start.
	InitialTimestamp *time.Time
	InitialNow       bool
	// Delay keeps polls this far behind the commit horizon. Zero selects a default for the server and the mode.
	Delay time.Duration

	Interval, TableInterval time.Duration
	// MaxBatchRows, unless 0, ends a batch at the first new position after this number of rows.
	MaxBatchRows int

	// Zone is the time zone of timestamp columns without a time zone.
	Zone        *tz.Zone
	Ambiguous   AmbiguityPolicy
	Numeric     NumericMapping
	Granularity Granularity
	// ZeroDatesAsNull reads MySQL's 0000-00-00 as NULL.
	ZeroDatesAsNull bool
}

// TableSelection selects tables. A table must satisfy every field that is set.
type TableSelection struct {
	Types []string // as JDBC names them
	// Catalog and Schema are LIKE patterns.
	Catalog, Schema string
	// IncludedNames and ExcludedNames hold qualified or unqualified names.
	IncludedNames, ExcludedNames []string
	// Include and Exclude test qualified names.
	Include func(name string) bool
	Exclude []Pattern
}

// ColumnRule names columns for the tables whose qualified names match, or for everything when Match is nil.
type ColumnRule struct {
	Match   func(name string) bool
	Columns []string
}

// Mode specifies how a poll distinguishes new rows from rows already read.
type Mode string

// The modes.
const (
	Bulk                  Mode = "bulk"
	Incrementing          Mode = "incrementing"
	Timestamp             Mode = "timestamp"
	TimestampIncrementing Mode = "timestamp+incrementing"
)

// UsesTimestamp reports whether the mode orders rows by timestamp columns.
func (m Mode) UsesTimestamp() bool { return m == Timestamp || m == TimestampIncrementing }

// usesID reports whether the mode orders rows by an incrementing column.
func (m Mode) usesID() bool { return m == Incrementing || m == TimestampIncrementing }

// AmbiguityPolicy selects the instant of a local time that is repeated or skipped in Config.Zone.
type AmbiguityPolicy string

// The values of walclock.ambiguous.time. The zero value means AmbiguousLater.
const (
	AmbiguousEarlier AmbiguityPolicy = "earlier"
	AmbiguousLater   AmbiguityPolicy = "later"
	AmbiguousFail    AmbiguityPolicy = "fail"
)

// NumericMapping selects the PostgreSQL numeric columns that are mapped to integers or doubles.
type NumericMapping string

// The values of numeric.mapping. The zero value means NumericNone.
const (
	NumericNone          NumericMapping = "none"
	NumericPrecisionOnly NumericMapping = "precision_only"
	NumericBestFit       NumericMapping = "best_fit"
	NumericEagerDouble   NumericMapping = "best_fit_eager_double"
)

// Granularity is the output representation of timestamps. The zero Granularity keeps them as Connect's Timestamp.
type Granularity struct {
	Form  TimestampForm
	Nanos bool // else microseconds
}

// TimestampForm is the output type of a timestamp.
type TimestampForm string

// The suffixes of the values of timestamp.granularity.
const (
	FormLong   TimestampForm = "long"
	FormString TimestampForm = "string"
	FormISO    TimestampForm = "iso_datetime_string"
)
