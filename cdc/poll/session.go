package poll

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/pgclient"
	"github.com/walclock/walclock/internal/timeutil"
)

// connectTimeout is how long a server may take to accept a connection.
const connectTimeout = 30 * time.Second

var errColumnsChanged = errors.New("the columns changed while they were being read")

// missingTableError is the only fatal error that leaves a session usable.
type missingTableError struct{ *errs.FatalError }

func (m missingTableError) Unwrap() error { return m.FatalError }

// session is one read-only connection, whose zone is UTC. Its permanent errors are fatal.
type session interface {
	// listRelations lists the tables and views outside the server's own schemas.
	listRelations(ctx context.Context) ([]relation, error)
	// streamQuery runs a query, which selects from a table unless that is nil, and streams the result.
	// After an error the session can only be closed.
	streamQuery(ctx context.Context, query string, table *relation, handler resultHandler) error
	// readClockMicros returns the server's time in microseconds since the epoch.
	readClockMicros(ctx context.Context) (int64, error)
	// readActivity lists the transactions that have written or taken an id, and with includeReaders all others too.
	readActivity(ctx context.Context, includeReaders bool) (activity, error)
	quoteIdentifier(identifier string) string
	close()
}

// resultHandler receives a query's columns and then its rows, whose values are borrowed and of their columns' kinds.
type resultHandler struct {
	onColumns func([]column) error
	onRow     func([]envelope.Value) error
}

// column describes one column of a result.
type column struct {
	name string
	// origin is the column's type or, for MySQL, the PostgreSQL type that holds the same values.
	origin envelope.Origin
	// integerType is the Connect type of a MySQL integer column. Values above int64 are returned as decimal digits.
	integerType     envelope.Type
	isNullable      bool
	isAutoIncrement bool
	// cachedSequence names the column's PostgreSQL sequence if its CACHE is above 1.
	cachedSequence string
}

func newOrigin(name string) envelope.Origin {
	return envelope.Origin{Type: name, Size: envelope.Unsized}
}

func openSession(ctx context.Context, cfg *Config) (session, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if cfg.GetMySQLConfig != nil {
		return connectMySQL(ctx, cfg)
	}
	return connectPostgres(ctx, cfg)
}

// runWithLivenessProbe runs work, and cancels it if the server is unresponsive. A query has no timeout, so while work
// runs a probe connection is opened every connectTimeout. A rejected connection counts as a response.
func runWithLivenessProbe(ctx context.Context, cfg *Config, work func(context.Context) error) error {
	errUnresponsive := fmt.Errorf("the database has not responded for %s", connectTimeout)
	ctx, cancel := context.WithCancelCause(ctx)
	probeDone := make(chan struct{})
	go func() {
		defer close(probeDone)
		for timeutil.Sleep(ctx, connectTimeout) == nil {
			startedAt := time.Now()
			if probe, err := openSession(ctx, cfg); err == nil {
				probe.close()
			} else if time.Since(startedAt) >= connectTimeout || errors.Is(err, context.DeadlineExceeded) {
				cancel(errUnresponsive)
			}
		}
	}()
	err := work(ctx)
	cancel(nil)
	<-probeDone
	if err != nil && errors.Is(context.Cause(ctx), errUnresponsive) && !errs.IsFatal(err) {
		return errUnresponsive
	}
	return err
}

// The SQLSTATE code and class that only MySQL has.
const (
	mysqlUndefinedTable     = "42S02"
	mysqlClassUserException = "45"
)

// classifySQLState returns a fatal error if the class of state is permanent, and otherwise nil.
func classifySQLState(state, message string) error {
	hasPrefix := func(codes ...string) bool {
		return slices.ContainsFunc(codes, func(code string) bool { return strings.HasPrefix(state, code) })
	}
	switch {
	case hasPrefix(pgclient.ClassInvalidAuthorization, pgclient.ClassInvalidCatalogName):
		return errs.PollConnectionRejected.Errorf("the database rejected the connection: %s", message).
			MarkAuthFailure().
			WithRemedy("check connection.url, connection.user and connection.password")
	case hasPrefix(pgclient.UndefinedTable, mysqlUndefinedTable):
		return missingTableError{
			errs.PollTableNotFound.Errorf("the database rejected the query: %s", message).
				WithRemedy("correct the table's name"),
		}
	case hasPrefix(pgclient.ClassSyntaxErrorOrAccessRule, pgclient.ClassFeatureNotSupported,
		pgclient.ClassCardinalityViolation, pgclient.ClassProgramLimitExceeded, pgclient.ClassInvalidSchemaName):
		return errs.PollQueryRejected.Errorf("the database rejected the query: %s", message).
			WithRemedy("correct the query or the names in the configuration, or grant SELECT to connection.user")
	case hasPrefix(pgclient.ReadOnlySQLTransaction):
		return errs.PollQueryNotSelect.Errorf("the query writes or locks rows, and polling is read-only").
			WithRemedy("use a plain SELECT")
	case hasPrefix(pgclient.ClassDataException, pgclient.ClassPLpgSQLError, pgclient.ClassSQLRoutineException,
		pgclient.ClassExternalRoutineException, pgclient.ClassExternalRoutineInvocation, mysqlClassUserException):
		// Such messages quote values.
		return errs.PollQueryDataError.Errorf("the query failed on a value, with SQLSTATE %s", state).
			WithRemedy("run the query yourself to see the value, and correct one of them")
	default:
		return nil
	}
}

// withColumn sets the column of a fatal error, and returns err.
func withColumn(err error, name string) error {
	if fatal, ok := errors.AsType[*errs.FatalError](err); ok {
		fatal.Column = name
	}
	return err
}
