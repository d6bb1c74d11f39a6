package mysql

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"

	gomysql "github.com/go-sql-driver/mysql"

	"github.com/walclock/walclock/internal/certs"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/relational"
)

// Server error numbers, named after MySQL's ER_ symbols.
const (
	erCantCreateTable                 = 1005
	erDBAccessDenied                  = 1044
	erBadDB                           = 1049
	erTableExists                     = 1050
	erBadField                        = 1054
	erDupEntry                        = 1062
	erParseError                      = 1064
	erTooBigRowSize                   = 1118
	erTableAccessDenied               = 1142
	erColumnAccessDenied              = 1143
	erNoSuchTable                     = 1146
	erNetPacketTooLarge               = 1153
	erTooManyUserConnections          = 1203
	erUserLimitReached                = 1226
	erSpecificAccessDenied            = 1227
	erSPDoesNotExist                  = 1305 // also for a savepoint that a rollback has released
	erBinlogStatementModeAndRowEngine = 1665
)

// authErrors holds the errors of a rejected login: wrong credentials, a blocked host, or a locked or expired account.
var authErrors = []uint16{erDBAccessDenied, 1045, 1130, 1524, 1698, 1862, 3118, 3159, 4151}

// retryableClasses holds the SQLSTATE classes of connections, transaction states, rollbacks and interrupted queries.
var retryableClasses = []string{"08", "25", "40", "70"}

// retryableErrors holds the transient errors that have no SQLSTATE of their own.
var retryableErrors = []uint16{
	// files and disk
	3, 14, 1004, 1015, 1016, 1021, 1023, 1024, 1025, 1026, 1028, 1030, 1114, 1598, 1810, 1811, 1878, 3019, 3675,
	5, 1037, 1041, 1135, 1206, 1637, 3015, 3985, // memory and threads
	1036, 1223, 1290, 1836, 1874, 1881, 3032, 3989, // read-only or offline
	1020, 1205, 1412, 1615, 1689, 3058, 3177, 3572, // locks and conflicts
	1180, 1181, 1297, 3098, 3100, 3101, // a commit that a cluster rejected
	3781, 3782, 3783, 3796, 3797, 3798, 3799, // a member of a replication group that is not ready
	3024, 3169, 4031, // timed out or killed
	2002, 2003, 2006, 2013, 9001, 9002, // a proxy that has lost its server
}

// statementErrors holds the permanent errors that have no SQLSTATE of their own.
var statementErrors = []uint16{
	1005, 1038, 1117, 1267, 1270, 1271, 1288, 1442, 1471, 1709, 1832, 1833, 3105, 3108, 3750, 3780, 3837, 3855, 3959,
}

// rowErrorClasses holds the SQLSTATE classes of data exceptions, constraint violations and SIGNAL.
var rowErrorClasses = []string{"22", "23", "45"}

const (
	causePacketTooLarge = "the row is larger than the target's max_allowed_packet"
	causeInvalidValue   = "a value is not valid for its column's type or character set"
	causeNull           = "a NOT NULL column would be NULL"
	causeCheckViolation = "the row violates a check constraint"
)

// rowErrorCauses replaces the server's messages, which quote values.
var rowErrorCauses = map[uint16]string{
	erDupEntry: "another row has the same value in the unique index",

	1048: causeNull,
	1263: causeNull,
	1264: "a number is out of its column's range",
	1265: causeInvalidValue,
	1292: causeInvalidValue,
	1300: causeInvalidValue,
	1301: causePacketTooLarge,
	1364: "a column that only the target has needs a value and has no default",
	1366: causeInvalidValue,
	1367: causeInvalidValue,
	1406: "a value is too long for its column",
	1416: causeInvalidValue,
	1526: "the row fits no partition",
	1644: "a trigger raised an error",
	3140: causeInvalidValue,
	3157: causeInvalidValue,
	3819: causeCheckViolation,
	3854: causeInvalidValue,
	3988: causeInvalidValue,
	4025: causeCheckViolation,
}

// The patterns are anchored at the end of a message, after any value that it quotes.
var (
	columnPattern = regexp.MustCompile(
		"(?:for column (?:`[^`]*`\\.`[^`]*`\\.)?['`]([^'`]*)['`] at row \\d+|^(?:Column|Field) '([^']*)' [a-z' ]+)$")
	indexPattern = regexp.MustCompile(`for key '([^']*)'$`)
)

// resourceErrnoPattern matches the system's and the engine's error numbers for a full disk and too many open files.
var resourceErrnoPattern = regexp.MustCompile(`\(errno: (?:23|24|28|122|135|136)\b`)

// classifyConnectError returns a fatal error if a retry cannot fix err.
func classifyConnectError(err error, cfg Config) error {
	target := "the target " + cfg.Addr
	certificateErr := certs.VerificationCause(err)
	serverErr, isServerError := errors.AsType[*gomysql.MySQLError](err)
	isPluginUnsupported := errors.Is(err, gomysql.ErrUnknownPlugin) || errors.Is(err, gomysql.ErrCleartextPassword) ||
		errors.Is(err, gomysql.ErrOldPassword)
	switch {
	case certificateErr != nil:
		return errs.SQLTargetCertificateUntrusted.Errorf("the certificate of %s is not trusted: %w", target,
			certificateErr).
			WithRemedy("set sslCa to its authority, and connect by a host name that the certificate contains")
	case errors.Is(err, gomysql.ErrNoTLS):
		return errs.SQLTargetTLSUnsupported.Errorf("%s does not offer TLS", target).
			WithRemedy("enable TLS in the target, or change sslMode")
	case isPluginUnsupported:
		return errs.SQLTargetAuthPluginUnsupported.Errorf("%s requires an unsupported authentication plugin", target).
			WithRemedy("give the user caching_sha2_password or mysql_native_password")
	case isServerError && serverErr.Number == erBadDB:
		return errs.SQLTargetDatabaseMissing.Errorf("%s has no database %q", target, cfg.Database).
			WithRemedy("create it, or correct the URL")
	case isServerError && slices.Contains(authErrors, serverErr.Number):
		return errs.SQLTargetAuthFailed.Errorf("%s rejected the login: %s", target, serverErr.Message).
			MarkAuthFailure().
			WithRemedy("check the user, the password (quotes around it count as part of it), " +
				"the database and the user's grants")
	}
	return fmt.Errorf("connecting to %s: %w", target, err)
}

// classifyError converts a server error into one of the kinds that [relational.Conn] lists.
func classifyError(err error) error {
	if errors.Is(err, gomysql.ErrPktTooLarge) {
		fatal := errs.SQLTargetPacketTooLarge.Errorf(causePacketTooLarge).
			WithRemedy("raise it to more than twice the row's size")
		return &driver.RowError{Fatal: fatal}
	}
	serverErr, ok := errors.AsType[*gomysql.MySQLError](err)
	if !ok {
		return err
	}
	class := string(serverErr.SQLState[:2])
	if rowErrorCauses[serverErr.Number] != "" || slices.Contains(rowErrorClasses, class) {
		return newRowError(serverErr)
	}
	if classified := classifyByNumber(serverErr); classified != nil {
		return classified
	}
	switch {
	case serverErr.Number == erCantCreateTable && resourceErrnoPattern.MatchString(serverErr.Message):
		return newRetryableError(serverErr)
	case class == "42" || class == "0A" || slices.Contains(statementErrors, serverErr.Number):
		return errs.SQLTargetStatementRejected.
			Errorf("the target rejected a statement: %s (error %d)", serverErr.Message, serverErr.Number).
			WithRemedy("create or alter the target table so that it accepts the source's rows")
	case slices.Contains(retryableClasses, class) || slices.Contains(retryableErrors, serverErr.Number):
		return newRetryableError(serverErr)
	}
	return &relational.UnclassifiedError{Code: fmt.Sprint("error ", serverErr.Number), Message: serverErr.Message}
}

// classifyByNumber handles the errors that have a specific remedy or a misleading SQLSTATE, and returns nil for others.
func classifyByNumber(serverErr *gomysql.MySQLError) error {
	switch serverErr.Number {
	case erNoSuchTable:
		return fmt.Errorf("%w: %s", driver.ErrTableDropped, serverErr.Message)
	case erTableExists, erBadField, erTooManyUserConnections, erUserLimitReached, erSPDoesNotExist:
		// A table was changed concurrently, or the user has reached a resource limit.
		return newRetryableError(serverErr)
	case erDBAccessDenied, erTableAccessDenied, erColumnAccessDenied, erSpecificAccessDenied:
		return errs.SQLTargetPrivilegeMissing.Errorf("the target rejected a statement: %s", serverErr.Message).
			WithRemedy("grant the sink's user SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER, " +
				"DROP and CREATE TEMPORARY TABLES on the database")
	case erBadDB:
		return errs.SQLTargetDatabaseMissing.Errorf("the target rejected a statement: %s", serverErr.Message).
			WithRemedy("a dot in a table's name separates the database from it: create that database, " +
				"or change the table name format")
	case erNetPacketTooLarge: // its SQLSTATE is that of a lost connection
		return errs.SQLTargetPacketTooLarge.Errorf(causePacketTooLarge).
			WithRemedy("raise it, also in any proxy, to more than twice the row's size")
	case erTooBigRowSize:
		return errs.SQLTargetRowExceedsPage.
			Errorf("the table has more text columns, or a row more short values, than fit in an InnoDB page " +
				"(error 1118)").
			WithRemedy("GRANT SESSION_VARIABLES_ADMIN ON *.* to the sink's user, who can then disable " +
				"innodb_strict_mode; or exclude columns")
	case erBinlogStatementModeAndRowEngine:
		return errs.SQLTargetBinlogFormat.Errorf("the target's binlog_format is STATEMENT").
			WithRemedy("set it to ROW or MIXED")
	case erParseError:
		return errs.SQLTargetVersionUnsupported.Errorf("the target could not parse a statement (error 1064)").
			WithRemedy("use MySQL 8 or MariaDB 10.11, or later")
	}
	return nil
}

func newRetryableError(serverErr *gomysql.MySQLError) error {
	return fmt.Errorf("target error: %s (error %d)", serverErr.Message, serverErr.Number)
}

func newRowError(serverErr *gomysql.MySQLError) error {
	isDuplicate := serverErr.Number == erDupEntry
	cause := cmp.Or(rowErrorCauses[serverErr.Number], "a column type or a constraint raised an error")
	if match := indexPattern.FindStringSubmatch(serverErr.Message); match != nil && isDuplicate {
		cause += " " + match[1]
	}
	fatal := errs.SQLTargetRowRejected.Errorf("the target rejected the row: %s (error %d)", cause, serverErr.Number).
		WithRemedy("alter the target table, or the rows in it, so that it accepts this row")
	if match := columnPattern.FindStringSubmatch(serverErr.Message); match != nil {
		fatal.Column = match[1] + match[2]
	}
	rowErr := &driver.RowError{Fatal: fatal}
	if isDuplicate {
		return &relational.UniqueViolation{RowError: rowErr}
	}
	return rowErr
}
