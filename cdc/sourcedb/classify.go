package sourcedb

import (
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/pgclient"
)

// IsLockConflict reports whether a statement failed because concurrent DDL has locked, renamed or dropped a table.
func IsLockConflict(err error) bool {
	return pgclient.HasCode(err, pgclient.LockNotAvailable, pgclient.DeadlockDetected, pgclient.UndefinedTable)
}

// ClassifyConfigSQLError returns a fatal error if the server has rejected the SQL in configKey, and otherwise err.
func ClassifyConfigSQLError(configKey string, err error) error {
	if !pgclient.IsStatementError(err) {
		return err
	}
	return errs.SourceConfigSQLFailed.Errorf("the SQL in %s failed: %s", configKey, pgclient.SafeMessage(err)).
		WithRemedy("correct it")
}

// ClassifyError returns a fatal error if err would recur at every restart of the source, and otherwise err.
func ClassifyError(err error) error {
	// The next start reads the catalog again, so an error from concurrent DDL is retryable.
	isConcurrentDDL := pgclient.HasCode(err, pgclient.UndefinedTable, pgclient.UndefinedColumn)
	if err == nil || errs.IsFatal(err) || isConcurrentDDL {
		return err
	}
	switch pgclient.ClassifyConnectError(err) {
	case pgclient.UntrustedCertificate:
		return errs.SourceCertificateUntrusted.Errorf("the source's certificate is not accepted: %w", err).
			WithRemedy("check database.sslrootcert and database.hostname")
	case pgclient.TLSUnsupported:
		return errs.SourceTLSUnsupported.Errorf("the source does not offer TLS").
			WithRemedy("set ssl = on there, or lower database.sslmode")
	case pgclient.AuthenticationFailed:
		return newServerError(errs.SourceAuthenticationFailed, err).MarkAuthFailure().
			WithRemedy("check the user and the password (quotes around it count as part of it), " +
				"and that pg_hba.conf has an entry for that user")
	case pgclient.UnknownDatabase:
		return newServerError(errs.SourceDatabaseUnknown, err).WithRemedy("check the name of the database")
	}
	switch {
	case pgclient.HasCode(err, pgclient.InsufficientPrivilege):
		return newServerError(errs.SourcePrivilegeMissing, err).
			WithRemedy("the user needs the REPLICATION attribute (ALTER ROLE ... REPLICATION) and SELECT on the " +
				"tables; to publish them it must own them and have CREATE on the database")
	case pgclient.HasCode(err, pgclient.ConfigurationLimitExceeded):
		return newServerError(errs.SlotLimitReached, err).
			WithRemedy("raise max_replication_slots, or drop a slot that is no longer used")
	case pgclient.HasCode(err, pgclient.CharacterNotInRepertoire, pgclient.UntranslatableCharacter):
		return errs.SourceEncodingInvalid.
			Errorf("the source holds text that is not valid in its encoding, or has no form in UTF-8").
			WithRemedy("correct the row (the server's log names the bytes); if the change is in the WAL already, " +
				"drop the slot and set snapshot.mode=when_needed")
	case pgclient.IsStatementError(err):
		return newServerError(errs.SourceStatementRejected, err).WithRemedy("see the server's log")
	}
	return err
}

func newServerError(code errs.Code, err error) *errs.FatalError {
	return code.Errorf("the source returned an error: %s", pgclient.SafeMessage(err))
}
