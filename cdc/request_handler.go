package cdc

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/jackc/pglogrepl"
	"github.com/rs/zerolog"

	"github.com/walclock/walclock/cdc/request"
	"github.com/walclock/walclock/cdc/snapshot"
	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/cdc/state"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/pgclient"
)

// requestHandler schedules snapshots for the requests and signals in the stream. It logs and skips an invalid one,
// since a fatal error would recur at every start, and would let any role make the connector fail.
type requestHandler struct {
	slotName  string
	log       *zerolog.Logger
	conn      *sourcedb.Conn
	tables    *state.Registry
	keys      *request.KeyStore
	scheduler *snapshot.Scheduler
	schemas   *schemaTracker
}

// handleMessage handles a request that transaction xid has emitted at lsn.
func (h *requestHandler) handleMessage(
	message *pglogrepl.LogicalDecodingMessage, xid sourcedb.XID, lsn envelope.LSN,
) (requestsCheckpoint bool) {
	verified, err := h.keys.Key.Verify(message, xid, h.slotName)
	if errors.Is(err, request.ErrOtherSlot) {
		return false
	}
	if err != nil {
		h.log.Warn().Stringer("lsn", message.LSN).Uint32("xid", uint32(xid)).Str("reason", err.Error()).
			Msg("skipped a request in the WAL: make it with this release's `walclock snapshot` and the job's config")
		return false
	}
	if len(h.scheduler.Backlog) > 0 {
		h.scheduler.Backlog = h.scheduler.Backlog[1:]
	}
	for t := range h.tables.All() {
		if verified.IncludesTable(t.Name) {
			h.scheduler.ScheduleRequested(t, lsn, h.getKeysFilter(t, verified.Keys))
		}
	}
	return verified.IsCheckpoint
}

// getKeysFilter returns the filter for the rows with keys, or for all rows if keys is nil or does not fit t.
func (h *requestHandler) getKeysFilter(t *state.Table, keys [][]string) state.RowFilter {
	if keys == nil {
		return state.RowFilter{}
	}
	plan, err := h.schemas.GetCompiler().Compile(t.Name, &t.Schema)
	if err != nil || !plan.AcceptsKeys(keys) {
		return state.RowFilter{}
	}
	return state.RowFilter{Conditions: []string{plan.FormatKeysCondition(keys)}, Keys: keys}
}

// handleSignal handles a row of the signal table, whose columns are id, type and data.
func (h *requestHandler) handleSignal(ctx context.Context, row []envelope.Value, commitLSN envelope.LSN) error {
	if len(row) != 3 {
		h.log.Error().Msg("a signal is ignored: the signal table must have three columns, id, type and data")
		return nil
	}
	log := h.log.With().Bytes("signal", row[0].Bytes()).Logger()
	signalType := strings.TrimSpace(string(row[1].Bytes()))
	var data request.SignalData
	parseErr := json.Unmarshal(row[2].Bytes(), &data)
	switch {
	case strings.HasPrefix(signalType, "snapshot-window-"):
	case signalType != "execute-snapshot" && signalType != "log":
		log.Error().Msg("a signal is ignored: the supported types are execute-snapshot and log")
	case parseErr != nil:
		log.Error().Msg("a signal is ignored: its data is not the JSON that its type takes")
	case signalType == "log":
		log.Info().Msg(data.Message)
	default:
		for _, pattern := range data.TablePatterns {
			if err := h.scheduleSignalTables(ctx, &log, &data, pattern, commitLSN); err != nil {
				return err
			}
		}
	}
	return nil
}

func (h *requestHandler) scheduleSignalTables(
	ctx context.Context, log *zerolog.Logger, data *request.SignalData, pattern string, commitLSN envelope.LSN,
) error {
	isMatch := request.CompileTablePattern(pattern)
	hasMatched := false
	for t := range h.tables.All() {
		if !isMatch(t.Name) {
			continue
		}
		hasMatched = true
		filter := data.GetRowFilter(t.Name)
		err := request.CheckConditions(ctx, h.conn, t.Name, filter.Conditions)
		switch {
		case pgclient.IsStatementError(err):
			log.Error().Stringer("table", t.Name).Str("reason", pgclient.SafeMessage(err)).
				Msg("a signal is ignored: its filter is not valid")
		case err != nil:
			return err
		default:
			h.scheduler.ScheduleRequested(t, commitLSN, filter)
		}
	}
	if !hasMatched {
		log.Error().Str("data_collection", pattern).Msg("a signal names no captured table")
	}
	return nil
}
