package pgclient

import (
	"errors"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/walclock/walclock/internal/certs"
)

// AsServerError returns the server's error response in err's tree, if there is one.
func AsServerError(err error) (*pgconn.PgError, bool) { return errors.AsType[*pgconn.PgError](err) }

// HasCode reports whether err is a server error whose SQLSTATE is one of codes, each a code or a class.
func HasCode(err error, codes ...string) bool {
	serverErr, ok := AsServerError(err)
	return ok && slices.ContainsFunc(codes, func(code string) bool { return strings.HasPrefix(serverErr.Code, code) })
}

// MayQuoteValues reports whether err is a server error of a class whose messages can contain a row's values.
func MayQuoteValues(err error) bool {
	return HasCode(err, ClassDataException, ClassIntegrityConstraintViolation, ClassSQLRoutineException,
		ClassExternalRoutineException, ClassExternalRoutineInvocation, ClassPLpgSQLError)
}

// SafeMessage returns the message of err, which must not be nil. If [MayQuoteValues] is true, it has only the SQLSTATE.
func SafeMessage(err error) string {
	serverErr, ok := AsServerError(err)
	switch {
	case !ok:
		return err.Error()
	case MayQuoteValues(err):
		return "a value was rejected (SQLSTATE " + serverErr.Code + ")"
	default:
		return serverErr.Message
	}
}

// IsStatementError reports whether the server rejected a statement's text, privileges or data, so that the same
// statement fails again.
func IsStatementError(err error) bool {
	return MayQuoteValues(err) || HasCode(err, ClassFeatureNotSupported, ClassCardinalityViolation,
		ClassInvalidTransactionState, ClassInvalidSchemaName, ClassSyntaxErrorOrAccessRule, ClassProgramLimitExceeded)
}

// ConnectFailure is a cause of a failed connection attempt that a retry with the same config does not fix.
type ConnectFailure uint8

// The results of [ClassifyConnectError].
const (
	// OtherFailure is any error that has none of the causes below, and nil.
	OtherFailure ConnectFailure = iota
	// UntrustedCertificate is a server certificate that failed verification. [certs.VerificationCause] has the reason.
	UntrustedCertificate
	// TLSUnsupported is a server without TLS, when the config requires TLS and has no other host.
	TLSUnsupported
	// AuthenticationFailed is a wrong user or password, or a missing pg_hba.conf entry.
	AuthenticationFailed
	// UnknownDatabase is a database that does not exist.
	UnknownDatabase
)

// ClassifyConnectError returns the cause of err, an error from a connection attempt.
func ClassifyConnectError(err error) ConnectFailure {
	switch {
	case err == nil:
		return OtherFailure
	case certs.VerificationCause(err) != nil:
		return UntrustedCertificate
	case HasCode(err, ClassInvalidAuthorization):
		return AuthenticationFailed
	case HasCode(err, ClassInvalidCatalogName):
		return UnknownDatabase
	case isTLSUnsupported(err):
		return TLSUnsupported
	default:
		return OtherFailure
	}
}

// IsTLSRefused reports whether the server refused TLS in any attempt of err. pgconn has no type for this error.
func IsTLSRefused(err error) bool {
	return strings.Contains(err.Error(), "server refused TLS connection")
}

// isTLSUnsupported is false if err joins several attempts (fallback hosts, addresses and sslmodes), which pgconn
// separates with newlines, because one of the others may succeed on a retry.
func isTLSUnsupported(err error) bool {
	return IsTLSRefused(err) && !strings.Contains(err.Error(), "\n")
}
