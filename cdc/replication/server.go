package replication

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pglogrepl"

	"github.com/walclock/walclock/cdc/catalog"
	"github.com/walclock/walclock/cdc/pgoutput"
	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/cdc/state"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/pgclient"
)

// Server holds the source's settings and the user's privileges, for the preflight checks.
type Server struct {
	IsStandby bool

	config                       *settings.Config
	version                      int
	provider                     provider
	user, database, walLevel     string
	isReadOnly                   bool
	maxSlots, slotCount          int
	maxWALSenders                int
	canReplicate, canCreate      bool
	hasUnlimitedSlotWALRetention bool
	// publicationOwner is empty unless the user may not alter the publication.
	publicationOwner string
	// commandLineSettings names the settings that ALTER SYSTEM cannot change, as in many containers.
	commandLineSettings []string
}

const serverQuery = `SELECT (` + providerQuery + `), current_user, current_database(), current_setting('wal_level'),
	pg_is_in_recovery(), current_setting('default_transaction_read_only')::bool,
	current_setting('max_replication_slots')::int, (SELECT count(*) FROM pg_replication_slots),
	current_setting('max_wal_senders')::int,
	(SELECT rolsuper OR rolreplication FROM pg_roles WHERE rolname = current_user)
		OR coalesce(pg_has_role(to_regrole('rds_replication'), 'USAGE'), false),
	has_database_privilege(current_database(), 'CREATE'),
	coalesce((SELECT pubowner::regrole::text FROM pg_publication
		WHERE pubname = $1 AND NOT pg_has_role(pubowner, 'USAGE')), ''),
	current_setting('max_slot_wal_keep_size') = '-1', array(SELECT name FROM pg_settings WHERE source = 'command line')`

// ReadServer reads the settings and privileges that the connector depends on.
func ReadServer(ctx context.Context, conn *sourcedb.Conn, config *settings.Config) (*Server, error) {
	s := &Server{config: config, version: conn.GetMajorVersion()}
	err := conn.ScanRow(ctx, serverQuery, []any{config.Publication},
		&s.provider, &s.user, &s.database, &s.walLevel, &s.IsStandby, &s.isReadOnly,
		&s.maxSlots, &s.slotCount, &s.maxWALSenders, &s.canReplicate, &s.canCreate, &s.publicationOwner,
		&s.hasUnlimitedSlotWALRetention, &s.commandLineSettings)
	if err != nil {
		return nil, fmt.Errorf("read the source's settings: %w", err)
	}
	return s, nil
}

// CheckSettings rejects a server that cannot provide the slot.
func (s *Server) CheckSettings() error {
	var failures []error
	if s.walLevel != "logical" {
		err := errs.SourceWALLevel.Errorf("the source's wal_level is %s, expected logical", s.walLevel)
		failures = append(failures, err.WithRemedy("%s", s.formatLogicalDecodingRemedy()))
	}
	if s.IsStandby {
		err := errs.SourceIsStandby.Errorf("the source is a standby")
		failures = append(failures, err.WithRemedy("connect to the primary, or list both under database.hostname"))
	}
	if failover := s.config.Failover; failover != nil && *failover && s.version < 17 {
		err := errs.SourceVersionUnsupported.
			Errorf("slot.failover needs PostgreSQL 17, and the source is %d", s.version)
		failures = append(failures, err.WithRemedy("remove the key"))
	}
	return errors.Join(failures...)
}

// ConnectForReplication opens a replication connection, and checks that checkpoint, unless it is zero, is on the
// server's history. The caller must close conn, which may be set even if there is an error.
func (s *Server) ConnectForReplication(
	ctx context.Context, dialer sourcedb.Dialer, checkpoint state.WALCheckpoint,
) (conn *sourcedb.Conn, system pglogrepl.IdentifySystemResult, err error) {
	ctx, cancel := context.WithTimeout(ctx, dialer.Timeout)
	defer cancel()
	hasCheckpoint := checkpoint.SystemID != ""
	conn, err = dialer.Connect(ctx, pgoutput.WithReplication)
	if err == nil {
		system, err = pglogrepl.IdentifySystem(ctx, conn.Raw.PgConn())
	}
	switch {
	case err != nil:
		err = s.classifyReplicationError(err, hasCheckpoint)
	case hasCheckpoint:
		err = checkHistory(ctx, conn, system, checkpoint)
	}
	return conn, system, err
}

// classifyReplicationError returns every cause that the settings show, since the server reports only the first.
func (s *Server) classifyReplicationError(err error, hasCheckpoint bool) error {
	var failures []error
	if _, isServerError := pgclient.AsServerError(err); isServerError && !s.canReplicate {
		failures = append(failures, errs.SourcePrivilegeMissing.
			Errorf("the user %s may not replicate: it lacks the REPLICATION attribute", s.user).
			WithRemedy("%s", s.formatReplicationRoleRemedy()))
	}
	// With a checkpoint the error is retryable, since the connector's previous connection may still hold a WAL sender.
	lacksWALSender := pgclient.HasCode(err, pgclient.TooManyConnections) &&
		strings.Contains(err.Error(), "max_wal_senders")
	if lacksWALSender && (!hasCheckpoint || s.maxWALSenders == 0) {
		failures = append(failures, errs.WALSenderLimitReached.
			Errorf("the source has no free WAL sender: max_wal_senders is %d", s.maxWALSenders).
			WithRemedy("%s", s.formatLimitRemedy("max_wal_senders", s.maxWALSenders)))
	}
	// A pooler rejects the connection's replication parameter, or drops it so that the command is parsed as SQL.
	isParameterRejected := pgclient.HasCode(err, pgclient.ProtocolViolation) &&
		strings.Contains(err.Error(), "replication")
	if isParameterRejected || pgclient.HasCode(err, pgclient.SyntaxError) {
		failures = append(failures, errs.ReplicationThroughPooler.
			Errorf("a connection pooler or proxy in front of the source does not forward replication connections").
			WithRemedy("give the address and port of the PostgreSQL server itself"))
	}
	if failures == nil {
		return sourcedb.ClassifyError(err)
	}
	return errors.Join(failures...)
}

// CheckCreation finds what would prevent the creation of the slot, or the changes to p that scope requires.
func (s *Server) CheckCreation(slot SlotState, p *catalog.Publication, scope Scope) error {
	var failures []error
	if !slot.Exists && s.slotCount >= s.maxSlots {
		failures = append(failures, errs.SlotLimitReached.
			Errorf("the source has no free replication slot: max_replication_slots is %d", s.maxSlots).
			WithRemedy("%s. Or drop a slot that is no longer used",
				s.formatLimitRemedy("max_replication_slots", s.maxSlots)))
	}
	name := s.config.Publication
	quotedName := sourcedb.QuoteIdentifier(name)
	quotedUser := sourcedb.QuoteIdentifier(s.user)
	mustCreate := !p.Exists && s.config.PublicationMode != settings.PublishDisabled
	if mustCreate && !s.canCreate {
		statement := formatCreatePublication(name, p, slices.Concat(scope.ToPublish, scope.Rejected))
		failures = append(failures, errs.SourcePrivilegeMissing.
			Errorf("the user %s may not create publication %s", s.user, name).
			WithRemedy("GRANT CREATE ON DATABASE %s TO %s; or have the tables' owner create the publication, "+
				"once each table has a replica identity: %s;",
				sourcedb.QuoteIdentifier(s.database), quotedUser, statement))
	}
	mustAlter := len(scope.ToPublish)+len(scope.toUnpublish) > 0
	if mustAlter && s.publicationOwner != "" {
		failures = append(failures, errs.SourcePrivilegeMissing.
			Errorf("the tables of publication %s must change, and only its owner %s can do that",
				name, s.publicationOwner).
			WithRemedy("ALTER PUBLICATION %s OWNER TO %s; or have the owner change its tables", quotedName, quotedUser))
	}
	if (mustCreate || mustAlter) && s.isReadOnly {
		failures = append(failures, errs.SourcePrivilegeMissing.
			Errorf("the user's transactions are read-only, so it cannot publish the tables").
			WithRemedy("ALTER ROLE %s SET default_transaction_read_only = off; or have the tables' owner create "+
				"publication %s", quotedUser, quotedName))
	}
	return errors.Join(failures...)
}

// ListSlotWarnings reports what could fill the source's disk, or prevent a later snapshot.
func (s *Server) ListSlotWarnings(ctx context.Context, conn *sourcedb.Conn, own SlotState) ([]string, error) {
	var warnings []string
	if s.hasUnlimitedSlotWALRetention {
		warnings = append(warnings, "max_slot_wal_keep_size is not set, so an inactive slot retains WAL until the "+
			"source's disk is full: set it to what the disk can spare")
	}
	if own.Exists && s.slotCount == s.maxSlots || !own.Exists && s.slotCount == s.maxSlots-1 {
		warnings = append(warnings, "no slot is left for a later snapshot, which needs a second one: "+
			s.formatLimitRemedy("max_replication_slots", s.maxSlots))
	}
	slots, err := querySlots(ctx, conn, "")
	for _, slot := range slots {
		if !slot.IsIdle() || !slot.HasRestartLSN || !slot.IsInCurrentDatabase {
			continue
		}
		message := fmt.Sprintf("nothing reads slot %s, which retains %s of WAL", slot.Name, slot.RetainedSize)
		if slot.HeadroomBytes != nil {
			message += ", and is lost after " + slot.HeadroomSize + " more"
		}
		remedy := "if it is no longer used, SELECT pg_drop_replication_slot(" + sourcedb.QuoteLiteral(slot.Name) + ");"
		if slot.Name == s.config.Slot {
			remedy = "start the job, or remove it with `walclock teardown`"
		}
		warnings = append(warnings, message+": "+remedy)
	}
	return warnings, err
}
