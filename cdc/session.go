package cdc

import (
	"context"
	"maps"
	"slices"

	"github.com/rs/zerolog"

	"github.com/walclock/walclock/cdc/privacy"
	"github.com/walclock/walclock/cdc/replication"
	"github.com/walclock/walclock/cdc/request"
	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/cdc/snapshot"
	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/cdc/state"
	"github.com/walclock/walclock/envelope"
)

// session holds what the preflight, the start-up and the event loop of one attempt share. It has no logic of its own.
type session struct {
	config    *settings.Config
	hooks     Hooks
	log       *zerolog.Logger
	warnings  *warningLog
	process   *processState
	lifecycle *state.Lifecycle

	// The parsed checkpoint.
	checkpoints *state.Tracker
	tables      *state.Registry
	requestKeys *request.KeyStore
	lineage     *privacy.Lineage
	// storedLineage is the lineage as the checkpoint has it, before any catalog is observed.
	storedLineage *privacy.Lineage

	selector    replication.Selector
	publication *replication.Publication
	scheduler   *snapshot.Scheduler

	// The preflight opens both connections, and the start-up closes replicationConn.
	dialer                sourcedb.Dialer
	conn, replicationConn *sourcedb.Conn
}

// newSession parses the checkpoint from. It does not connect.
func newSession(
	log *zerolog.Logger, config *settings.Config, hooks Hooks, process *processState, from envelope.Checkpoint,
) (*session, error) {
	checkpoint, err := state.ParseWALCheckpoint(from)
	if err != nil {
		return nil, err
	}
	tables, err := state.ParseRegistry(from)
	if err != nil {
		return nil, err
	}
	requestKey, err := request.ParseKey(from)
	if err != nil {
		return nil, err
	}
	storedLineage, err := privacy.ParseLineage(config, from)
	if err != nil {
		return nil, err
	}
	lineage, err := privacy.RestoreLineage(config, from, tables)
	if err != nil {
		return nil, err
	}
	warnings := &warningLog{log: log, isLogged: map[string]bool{}}
	lifecycle := &state.Lifecycle{HasCheckpoint: checkpoint.SystemID != "", HasStarted: process.hasStarted}
	return &session{
		config:        config,
		hooks:         hooks,
		log:           log,
		warnings:      warnings,
		process:       process,
		lifecycle:     lifecycle,
		checkpoints:   state.NewTracker(checkpoint, tables),
		tables:        tables,
		requestKeys:   &request.KeyStore{Key: requestKey},
		lineage:       lineage,
		storedLineage: storedLineage,
		selector: replication.Selector{
			Config: config, Lineage: lineage, Tables: tables, Lifecycle: lifecycle, Warn: warnings.warnOnce,
		},
		publication: replication.NewPublication(config, lifecycle),
		scheduler:   &snapshot.Scheduler{Config: config, Log: log, Tables: tables, Lineage: lineage},
		dialer:      settings.NewDialer(config),
	}, nil
}

func (s *session) getSlot() replication.Slot {
	return replication.Slot{Conn: s.conn, Name: s.config.Slot}
}

// loadRequestBacklog gives the scheduler the requests that are ahead in the slot.
func (s *session) loadRequestBacklog(ctx context.Context) (err error) {
	s.scheduler.Backlog, err = request.Peek(ctx, s.conn, s.config, s.requestKeys.Key, s.checkpoints.Current.Cursor.LSN)
	return err
}

// close closes the connections. It may be called more than once.
func (s *session) close() {
	s.replicationConn.Close()
	s.conn.Close()
}

// warningLog logs each distinct warning once.
type warningLog struct {
	log      *zerolog.Logger
	isLogged map[string]bool
}

func (w *warningLog) warnOnce(message string) {
	if !w.isLogged[message] {
		w.isLogged[message] = true
		w.log.Warn().Msg(message)
	}
}

func (w *warningLog) list() []string { return slices.Sorted(maps.Keys(w.isLogged)) }
