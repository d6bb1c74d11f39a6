package postgres

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/walclock/walclock/internal/certs"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/pgclient"
	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/relational"
)

// classifyConnectError returns a fatal error if a retry cannot fix err, and otherwise err.
func classifyConnectError(err error, config *pgconn.Config) error {
	target := fmt.Sprintf("the target %s:%d", config.Host, config.Port)
	failure := pgclient.ClassifyConnectError(err)
	serverErr, isServerError := pgclient.AsServerError(err)
	switch {
	case failure == pgclient.UntrustedCertificate:
		return errs.SQLTargetCertificateUntrusted.
			Errorf("the certificate of %s is not trusted: %w", target, certs.VerificationCause(err)).
			WithRemedy("set sslrootcert to its authority, and connect by a host name that the certificate contains")
	case failure == pgclient.AuthenticationFailed:
		return errs.SQLTargetAuthFailed.Errorf("%s rejected the login: %s", target, serverErr.Message).
			MarkAuthFailure().
			WithRemedy("check the user, the password (quotes around it count as part of it) and pg_hba.conf")
	case failure == pgclient.UnknownDatabase:
		return errs.SQLTargetDatabaseMissing.Errorf("%s has no database %q", target, config.Database).
			WithRemedy("create it, or correct the URL")
	case pgclient.HasCode(err, pgclient.ClassSyntaxErrorOrAccessRule, pgclient.ClassDataException):
		return errs.SQLTargetConnectionRejected.Errorf("%s rejected the connection: %s", target, serverErr.Message).
			WithRemedy("check the URL's parameters, and the user's CONNECT privilege")
	case !isServerError && pgclient.IsTLSRefused(err) && len(config.Fallbacks) == 0:
		return errs.SQLTargetTLSUnsupported.Errorf("%s does not offer TLS", target).
			WithRemedy("set ssl = on in the target, or change sslmode")
	}
	return err
}

// rowErrorCauses replaces the server's messages, which quote values.
var rowErrorCauses = map[string]string{
	pgclient.StringDataRightTruncation: "a value is too long for its column",
	pgclient.NumericValueOutOfRange:    "a number is out of its column's range",
	pgclient.DatetimeFieldOverflow:     "a date or time is out of range",
	pgclient.CharacterNotInRepertoire:  "a string contains a NUL character or invalid bytes",
	pgclient.UntranslatableCharacter:   "a string contains a character that the target's encoding lacks",
	pgclient.InvalidTextRepresentation: "a value is not valid for its column's type",
	pgclient.NotNullViolation:          "a NOT NULL column would be NULL",
	pgclient.ForeignKeyViolation:       "the row violates the foreign key",
	pgclient.UniqueViolation:           "another row has the same value in the unique index",
	pgclient.CheckViolation:            "the row fits no partition, or violates the check constraint",
	pgclient.ExclusionViolation:        "another row conflicts with it under the constraint",
	pgclient.ProgramLimitExceeded:      "the row, or its entry in an index, is too large",
}

var retryableClasses = []string{
	pgclient.ClassConnectionException,
	pgclient.ClassInvalidTransactionState,
	pgclient.ClassInvalidStatementName,
	pgclient.ClassTransactionRollback,
	pgclient.ClassInsufficientResources,
	pgclient.ClassObjectNotInPrerequisiteState,
	pgclient.ClassOperatorIntervention,
	pgclient.ClassSystemError,
	pgclient.ClassSnapshotFailure,
}

// rowErrorClasses holds the classes that a row's values cause, directly or through a trigger.
var rowErrorClasses = []string{
	pgclient.ClassTriggeredActionException,
	pgclient.ClassCaseNotFound,
	pgclient.ClassCardinalityViolation,
	pgclient.ClassDataException,
	pgclient.ClassIntegrityConstraintViolation,
	pgclient.ClassTriggeredDataChangeViolation,
	pgclient.ClassSQLRoutineException,
	pgclient.ClassExternalRoutineException,
	pgclient.ClassExternalRoutineInvocation,
	pgclient.ClassWithCheckOptionViolation,
	pgclient.ClassProgramLimitExceeded,
	pgclient.ClassPLpgSQLError,
}

// statementErrorClasses holds the classes that a table's definition causes.
var statementErrorClasses = []string{
	pgclient.ClassFeatureNotSupported,
	pgclient.ClassDependentObjectsExist,
	pgclient.ClassInvalidSchemaName,
	pgclient.ClassSyntaxErrorOrAccessRule,
}

// wraparoundRoutines raise ProgramLimitExceeded until a vacuum or a listener frees transaction IDs or queue space.
var wraparoundRoutines = []string{"GetNewTransactionId", "GetNewMultiXactId", "PreCommit_Notify"}

var copyColumnPattern = regexp.MustCompile(`^COPY [^,]*, line \d+, column ([^:\n]+)`)

// classifyError converts a server error into one of the kinds that [relational.Conn] lists.
func classifyError(err error) error {
	serverErr, ok := pgclient.AsServerError(err)
	switch {
	case !ok:
		return err
	case isUnavailable(serverErr):
		return newRetryableError(serverErr)
	case isUncodedRowError(serverErr):
		return newRowError(serverErr)
	}
	switch serverErr.Code {
	case pgclient.UndefinedTable:
		return fmt.Errorf("%w: %s", driver.ErrTableDropped, serverErr.Message)
	case pgclient.UndefinedColumn, pgclient.DuplicateTable, pgclient.DuplicateColumn, pgclient.DuplicateObject,
		pgclient.DuplicateSchema:
		// The retry reads the catalog again.
		return fmt.Errorf("the target's schema was changed concurrently: %s", serverErr.Message)
	case pgclient.InsufficientPrivilege:
		return errs.SQLTargetPrivilegeMissing.Errorf("the target rejected a statement: %s", serverErr.Message).
			WithRemedy("grant the sink's user that privilege")
	case pgclient.DataCorrupted, pgclient.IndexCorrupted:
		return errs.SQLTargetCorrupt.Errorf("the target's data or index is corrupt (SQLSTATE %s)", serverErr.Code).
			WithRemedy("see its log; REINDEX, or drop the table and run `walclock snapshot`")
	case pgclient.TooManyColumns, pgclient.ObjectNotInPrerequisiteState:
		return newStatementError(serverErr)
	}
	switch {
	case pgclient.HasCode(serverErr, rowErrorClasses...):
		return newRowError(serverErr)
	case pgclient.HasCode(serverErr, statementErrorClasses...):
		return newStatementError(serverErr)
	case pgclient.HasCode(serverErr, retryableClasses...):
		return newRetryableError(serverErr)
	}
	return &relational.UnclassifiedError{Code: "SQLSTATE " + serverErr.Code, Message: serverErr.Message}
}

// isUnavailable detects the retryable errors whose SQLSTATE suggests a row or a statement: a terminated session,
// transaction ID wraparound, and a standby.
func isUnavailable(serverErr *pgconn.PgError) bool {
	switch serverErr.Code {
	case pgclient.ProgramLimitExceeded:
		return slices.Contains(wraparoundRoutines, serverErr.Routine)
	case pgclient.DataCorrupted, pgclient.IndexCorrupted:
		return false
	case pgclient.FeatureNotSupported, pgclient.ObjectNotInPrerequisiteState, pgclient.InternalError:
		isStandby := strings.HasSuffix(serverErr.Message, "during recovery") ||
			strings.HasSuffix(serverErr.Message, "recovery is in progress")
		if isStandby {
			return true
		}
	}
	return serverErr.SeverityUnlocalized != "ERROR"
}

// isUncodedRowError detects the row errors that have no SQLSTATE of their own: a syntax error in a value, such as a
// tsvector, and a trigger's RAISE with any code that is not retryable.
func isUncodedRowError(serverErr *pgconn.PgError) bool {
	hasPosition := serverErr.Position != 0 || serverErr.InternalPosition != 0
	return serverErr.Code == pgclient.SyntaxError && !hasPosition ||
		serverErr.Routine == "exec_stmt_raise" && !pgclient.HasCode(serverErr, retryableClasses...)
}

func newRetryableError(serverErr *pgconn.PgError) error {
	return fmt.Errorf("target error: %s (SQLSTATE %s)", serverErr.Message, serverErr.Code)
}

func newStatementError(serverErr *pgconn.PgError) error {
	return errs.SQLTargetStatementRejected.
		Errorf("the target rejected a statement: %s (SQLSTATE %s)", serverErr.Message, serverErr.Code).
		WithRemedy("alter the target table so that it accepts the source's rows")
}

func newRowError(serverErr *pgconn.PgError) error {
	if serverErr.SchemaName == "pg_catalog" && serverErr.Code == pgclient.UniqueViolation {
		return errors.New("another process has concurrently created the same table or schema in the target")
	}
	cause := cmp.Or(rowErrorCauses[serverErr.Code], "a column type, a rule or a trigger raised an error")
	cause = strings.TrimSpace(cause + " " + serverErr.ConstraintName)
	fatal := errs.SQLTargetRowRejected.Errorf("the target rejected the row: %s (SQLSTATE %s)", cause, serverErr.Code).
		WithColumn(serverErr.ColumnName).
		WithRemedy("alter the target table, or the rows in it, so that it accepts this row")
	if match := copyColumnPattern.FindStringSubmatch(serverErr.Where); match != nil && fatal.Column == "" {
		fatal.Column = match[1]
	}
	rowErr := &driver.RowError{Fatal: fatal}
	switch serverErr.Code {
	case pgclient.ForeignKeyViolation:
		fatal.Remedy = "GRANT SET ON PARAMETER session_replication_role to the sink's user, " +
			"who can then disable foreign keys, or drop the key in the target"
	case pgclient.UniqueViolation, pgclient.ExclusionViolation:
		return &relational.UniqueViolation{RowError: rowErr}
	}
	return rowErr
}
