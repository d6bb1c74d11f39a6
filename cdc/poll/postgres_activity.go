package poll

import (
	"context"
	"slices"
	"strconv"
	"time"
)

// openTransactionsQuery reads pg_locks, which every role sees whole. pg_current_snapshot() would miss a transaction
// that has called now() or nextval but has no transaction ID yet. nextval and every write hold RowExclusiveLock until
// the transaction ends. With $1, readers count too, since now() is a transaction's start. Autovacuum has no usesysid.
const openTransactionsQuery = `
	SELECT DISTINCT l.virtualtransaction, l.pid
	FROM pg_locks l
		LEFT JOIN pg_stat_activity a ON a.pid = l.pid
		JOIN pg_database d ON d.datname = current_database()
	WHERE l.pid IS DISTINCT FROM pg_backend_pid() AND (a.pid IS NULL OR a.usesysid IS NOT NULL)
		AND (l.mode = 'RowExclusiveLock' AND l.database = d.oid
			OR $1::bool AND l.locktype = 'virtualxid' AND a.datid = d.oid)`

// maxStandbySnapshots bounds postgresSession.standbySnapshots while a transaction stays open.
const maxStandbySnapshots = 256

// standbySnapshot represents the primary's transactions that were open in one snapshot, which a standby does not list.
// They have ended when a later snapshot's xmin reaches xmax.
type standbySnapshot struct {
	id   string
	xmax uint64
}

func (s *postgresSession) readActivity(ctx context.Context, includeReaders bool) (activity, error) {
	rows, err := s.queryStrings(ctx, `SELECT (extract(epoch FROM now()) * 1000000)::int8, pg_is_in_recovery()`)
	if err != nil {
		return activity{}, err
	}
	micros, err := strconv.ParseInt(string(rows[0][0]), 10, 64)
	if err != nil {
		return activity{}, err
	}
	isStandby := string(rows[0][1]) == "t"
	current := activity{observedAt: time.UnixMicro(micros), isPartial: isStandby}
	if isStandby {
		current.open, err = s.listStandbySnapshots(ctx)
	} else {
		current.open, err = s.listOpenTransactions(ctx, includeReaders)
	}
	return current, err
}

func (s *postgresSession) listOpenTransactions(ctx context.Context, includeReaders bool) ([]openTransaction, error) {
	rows, err := s.queryStrings(ctx, openTransactionsQuery, strconv.AppendBool(nil, includeReaders))
	var open []openTransaction
	for _, row := range rows {
		transaction := openTransaction{id: string(row[0]), description: "pid " + string(row[1])}
		if row[1] == nil {
			transaction.isPrepared = true
			transaction.description = "a prepared transaction in pg_prepared_xacts"
		}
		open = append(open, transaction)
	}
	return open, err
}

func (s *postgresSession) listStandbySnapshots(ctx context.Context) ([]openTransaction, error) {
	rows, err := s.queryStrings(ctx, `SELECT pg_snapshot_xmin(s), pg_snapshot_xmax(s) FROM pg_current_snapshot() s`)
	if err != nil {
		return nil, err
	}
	xmin, _ := strconv.ParseUint(string(rows[0][0]), 10, 64) // xid8 is printed as an unsigned integer
	xmax, _ := strconv.ParseUint(string(rows[0][1]), 10, 64)
	snapshots := slices.DeleteFunc(s.standbySnapshots, func(old standbySnapshot) bool { return old.xmax <= xmin })
	last := len(snapshots) - 1
	switch {
	case xmin == xmax || last >= 0 && snapshots[last].xmax == xmax:
	case len(snapshots) == maxStandbySnapshots:
		snapshots[last].xmax = xmax
	default:
		snapshots = append(snapshots, standbySnapshot{id: string(rows[0][1]), xmax: xmax})
	}
	s.standbySnapshots = snapshots
	var open []openTransaction
	for _, snapshot := range snapshots {
		open = append(open, openTransaction{
			id: snapshot.id, description: "xid " + string(rows[0][0]) + " on the primary",
		})
	}
	return open, nil
}
