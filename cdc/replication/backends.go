package replication

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/rs/zerolog"

	"github.com/walclock/walclock/cdc/pgoutput"
	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/internal/pgclient"
	"github.com/walclock/walclock/internal/timeutil"
)

// OpenTransaction is a writing or prepared transaction, for which the creation of a slot waits.
type OpenTransaction struct {
	// PID is 0 for a prepared transaction.
	PID             int32
	Owner, Database string
}

const openTransactionsQuery = `SELECT pid, owner, db FROM (
		SELECT pid, concat_ws(' ', usename, application_name), coalesce(datname, ''), backend_xid
		FROM pg_stat_activity WHERE backend_xid IS NOT NULL
		UNION ALL SELECT 0, 'prepared transaction ' || gid, database, transaction FROM pg_prepared_xacts
	) o(pid, owner, db, xid)
	WHERE $1::int8 = 0 OR age(xid) > age(($1::int8 % 4294967296)::text::xid) ORDER BY age(xid) DESC LIMIT 5`

// ListOpenTransactions returns the oldest few open transactions of the cluster. Unless beforeXID is 0, it returns only
// those that are older than beforeXID.
func ListOpenTransactions(
	ctx context.Context, conn *sourcedb.Conn, beforeXID sourcedb.FullXID,
) (transactions []OpenTransaction, err error) {
	var row OpenTransaction
	targets := []any{&row.PID, &row.Owner, &row.Database}
	err = conn.ForEachRow(ctx, openTransactionsQuery, []any{uint64(beforeXID)}, targets, func() {
		transactions = append(transactions, row)
	})
	if err != nil {
		return nil, fmt.Errorf("list open transactions: %w", err)
	}
	return transactions, nil
}

// LogOpenTransactions logs a warning for each transaction.
func LogOpenTransactions(log *zerolog.Logger, transactions []OpenTransaction) {
	for _, transaction := range transactions {
		log.Warn().Int32("pid", transaction.PID).Str("by", transaction.Owner).Str("database", transaction.Database).
			Msg("waiting for an open transaction to end, since a replication slot cannot be created before that")
	}
}

// staleBackendTimeout is how long a backend of an earlier process may show no activity before it is terminated.
const staleBackendTimeout = 3 * pgoutput.StatusInterval

// TerminateStaleBackends terminates the backends that a frozen or disconnected walclock has left on the slot and on
// the tables of a snapshot. They would hold the slot until the server's timeout, and the table locks indefinitely.
// A process that is still running is left to be fenced by the destination.
// The caller must not have opened a stream or a snapshot yet.
func TerminateStaleBackends(ctx context.Context, conn *sourcedb.Conn, dialer sourcedb.Dialer) error {
	stale, err := readBackendActivity(ctx, conn, dialer)
	if err != nil {
		return err
	}
	for deadline := time.Now().Add(staleBackendTimeout); len(stale) > 0 && time.Now().Before(deadline); {
		if err := timeutil.Sleep(ctx, 50*time.Millisecond); err != nil {
			return err
		}
		current, err := readBackendActivity(ctx, conn, dialer)
		if err != nil {
			return err
		}
		maps.DeleteFunc(stale, func(pid int32, lastActivity string) bool { return current[pid] != lastActivity })
	}
	for pid := range stale {
		zerolog.Ctx(ctx).Warn().Int32("pid", pid).Msg("terminating a stale backend of an earlier walclock process")
		err := conn.ScanRow(ctx, "SELECT pg_terminate_backend($1)", []any{pid}, new(bool))
		if err != nil && !pgclient.HasCode(err, pgclient.InsufficientPrivilege) {
			return fmt.Errorf("terminate backend %d: %w", pid, err)
		}
	}
	return nil
}

// readBackendActivity returns, for each of the connector's stream and snapshot backends, a text that changes whenever
// that backend is active.
func readBackendActivity(ctx context.Context, conn *sourcedb.Conn, dialer sourcedb.Dialer) (map[int32]string, error) {
	const query = `SELECT pid,
		concat(backend_start, state_change, (SELECT reply_time FROM pg_stat_replication r WHERE r.pid = a.pid))
		FROM pg_stat_activity a WHERE datname = current_database() AND usename = session_user
		AND (application_name = $1::name OR application_name LIKE 'walclock %'
			AND pid = (SELECT active_pid FROM pg_replication_slots WHERE slot_name = $2))`
	activity := map[int32]string{}
	var pid int32
	var lastActivity string
	args := []any{dialer.GetSnapshotApplicationName(), dialer.SlotName}
	err := conn.ForEachRow(ctx, query, args, []any{&pid, &lastActivity}, func() { activity[pid] = lastActivity })
	if err != nil {
		return nil, fmt.Errorf("read pg_stat_activity: %w", err)
	}
	return activity, nil
}
