package request

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/rs/zerolog"

	"github.com/walclock/walclock/cdc/catalog"
	"github.com/walclock/walclock/cdc/replication"
	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/cdc/state"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/pgclient"
)

// Requester signs requests with a source's key and emits them into the WAL. It is not safe for concurrent use.
type Requester struct {
	config         *settings.Config
	readCheckpoint state.CheckpointReader
	key            Key
	hasCheckpoint  bool
}

// NewRequester returns a Requester that reads the key through readCheckpoint when it first needs it.
func NewRequester(config *settings.Config, readCheckpoint state.CheckpointReader) *Requester {
	return &Requester{config: config, readCheckpoint: readCheckpoint}
}

// RequestSnapshot requests a snapshot of tables (schema.table), or of all tables if there are none.
// The source starts it now, or at its next start.
func (q *Requester) RequestSnapshot(ctx context.Context, tables []string) error {
	return settings.NewDialer(q.config).WithConnection(ctx, func(conn *sourcedb.Conn) error {
		ctx, cancel := context.WithTimeout(ctx, conn.Timeout)
		defer cancel()
		return q.requestTables(ctx, conn, tables)
	})
}

// RequestRows requests a snapshot of the rows of table that have keys, or of all its rows if keys is nil.
func (q *Requester) RequestRows(
	ctx context.Context, conn *sourcedb.Conn, table catalog.TableName, keys [][]string,
) error {
	request := Request{Version: keysVersion, Slot: q.config.Slot, Tables: []catalog.TableName{table}, Keys: keys}
	if keys == nil {
		request.Version = tablesVersion
	}
	_, err := q.emitRequest(ctx, conn, request)
	return err
}

// RequestCheckpoint returns an LSN above every commit so far, and requests a checkpoint there. If the user may not
// emit the request, the source stores its next checkpoint at the usual time.
func (q *Requester) RequestCheckpoint(ctx context.Context, conn *sourcedb.Conn) (envelope.LSN, error) {
	lsn, err := q.emitRequest(ctx, conn, Request{Version: keysVersion, Slot: q.config.Slot, IsCheckpoint: true})
	if pgclient.HasCode(err, pgclient.InsufficientPrivilege) {
		return conn.ReadCurrentLSN(ctx)
	}
	return lsn, err
}

func (q *Requester) requestTables(ctx context.Context, conn *sourcedb.Conn, tables []string) error {
	config := q.config
	slot, err := replication.Slot{Conn: conn, Name: config.Slot}.ReadState(ctx)
	if err != nil {
		return err
	}
	if !slot.Exists || slot.IsLost() {
		const cause = "replication slot %s does not exist or has been invalidated, so nothing would read the request"
		return errs.SlotMissing.Errorf(cause, config.Slot).
			WithRemedy("start the connector; if it has run before, with snapshot.mode=when_needed")
	}
	cat, err := catalog.Load(ctx, conn, config.GetCatalogOptions())
	if err != nil {
		return err
	}
	request := Request{Version: tablesVersion, Slot: config.Slot}
	for _, name := range tables {
		previousCount := len(request.Tables)
		for _, r := range cat.Relations {
			if strings.EqualFold(r.Name.String(), name) && config.SelectsTable(r.Name) && cat.Publication.Publishes(r) {
				request.Tables = append(request.Tables, r.Name)
			}
		}
		if len(request.Tables) == previousCount {
			return errs.RequestTableUnknown.Errorf("%s is not a table that this connector captures", name).
				WithRemedy("write it as schema.table")
		}
	}
	if err := q.loadKey(ctx); err != nil {
		return err
	}
	if !q.hasCheckpoint && cat.Publication.WasCreatedByWalclock() {
		return errs.RequestKeyMissing.Errorf("the destination has no checkpoint of the connector that reads slot %s, "+
			"and so no key to sign the request with", config.Slot).
			WithRemedy("give the same arguments as the running job has, with the sink's file if the source " +
				"delivers to it directly")
	}
	if !q.hasCheckpoint {
		zerolog.Ctx(ctx).Warn().Str("slot", config.Slot).
			Msg("the destination has no checkpoint, so the request is not signed: only the connector's first start " +
				"accepts it. If it has started before, give the same arguments as it has")
	}
	_, err = q.emitRequest(ctx, conn, request)
	return err
}

func (q *Requester) loadKey(ctx context.Context) error {
	if q.key.Secret != "" {
		return nil
	}
	entries, err := q.readCheckpoint(ctx)
	if err != nil {
		return fmt.Errorf("read the checkpoint, which holds the key that signs requests for slot %s: %w",
			q.config.Slot, err)
	}
	checkpoint, err := state.ParseWALCheckpoint(entries)
	if err != nil {
		return err
	}
	q.hasCheckpoint = checkpoint.SystemID != ""
	q.key, err = ParseKey(entries)
	return err
}

// emitRequest writes request to the WAL, and returns an LSN above every earlier commit.
// A source that has stored no key yet accepts an unsigned request.
func (q *Requester) emitRequest(ctx context.Context, conn *sourcedb.Conn, request Request) (envelope.LSN, error) {
	if err := q.loadKey(ctx); err != nil {
		return 0, err
	}
	if q.key.Secret != "" {
		return q.emitSigned(ctx, conn, request)
	}
	content, _ := json.Marshal(request) // it holds only numbers and strings
	lsn, err := emitMessage(ctx, conn, content)
	if err != nil {
		return 0, err
	}
	// The source may have stored its key before the unsigned request reached the WAL.
	err = q.loadKey(ctx)
	if err != nil || q.key.Secret == "" {
		return lsn, err
	}
	return q.emitSigned(ctx, conn, request)
}

func (q *Requester) emitSigned(
	ctx context.Context, conn *sourcedb.Conn, request Request,
) (lsn envelope.LSN, err error) {
	ctx, cancel := context.WithTimeout(ctx, conn.Timeout)
	defer cancel()
	err = pgx.BeginFunc(ctx, conn.Raw, func(pgx.Tx) error {
		payload := signedPayload{Request: request}
		const query = "SELECT pg_current_xact_id()::xid, " + sourcedb.InsertLSNExpression
		if err := conn.ScanRow(ctx, query, nil, &payload.XID, &payload.LSN); err != nil {
			return fmt.Errorf("assign a transaction ID: %w", err)
		}
		lsn, err = emitMessage(ctx, conn, q.key.sign(payload))
		return err
	})
	return lsn, err
}

func emitMessage(ctx context.Context, conn *sourcedb.Conn, content []byte) (lsn envelope.LSN, err error) {
	const query = "SELECT (pg_logical_emit_message(true, $1, $2::bytea) - '0/0')::int8"
	if err := conn.ScanRow(ctx, query, []any{MessagePrefix, content}, &lsn); err != nil {
		return 0, fmt.Errorf("emit the request: %w", err)
	}
	return lsn, nil
}
