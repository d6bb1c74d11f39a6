package zonedata

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/walclock/walclock/internal/tz"
)

const (
	queryTimeout = time.Minute
	// sampleSeconds is the interval between samples. No zone returns to an offset within 95 hours of leaving it.
	sampleSeconds = 3 * 24 * 60 * 60
	// sqlStateInvalidParameter is the error for an unknown zone.
	sqlStateInvalidParameter = "22023"
)

// transitionsQuery samples the session zone's offset every $3 seconds from $1 to $2, and bisects each interval in
// which it changes. The first row is the offset at $1. The session zone has the same rules as AT TIME ZONE, and is
// five times as fast.
const transitionsQuery = `
	WITH RECURSIVE intervals (low, high) AS (
		SELECT s, s + $3 FROM (SELECT generate_series($1::int8, $2::int8, $3::int8) AS s) samples
		WHERE date_part('timezone', to_timestamp(s)) <> date_part('timezone', to_timestamp(s + $3))
		UNION ALL
		SELECT half.low, half.high
		FROM intervals i, LATERAL (SELECT i.low + (i.high - i.low) / 2 AS middle) m,
			LATERAL (VALUES (i.low, middle), (middle, i.high)) half (low, high)
		WHERE i.high - i.low > 1
			AND date_part('timezone', to_timestamp(half.low)) <> date_part('timezone', to_timestamp(half.high))
	)
	SELECT high, date_part('timezone', to_timestamp(high))::int
	FROM (SELECT $1 AS high UNION ALL SELECT high FROM intervals WHERE high - low = 1) transitions ORDER BY high`

const settingsQuery = `
	SELECT set_config('timezone', $1, true), set_config('jit', 'off', true), set_config('statement_timeout', '0', true)`

var errUnknownZone = errors.New("the source server does not know the zone")

// readServerZone returns zone under the rules of the server's AT TIME ZONE, or errUnknownZone.
func readServerZone(ctx context.Context, login Login, zone *tz.Zone) (*tz.Zone, error) {
	rows, err := queryTransitions(ctx, login, zone.Name())
	if pgError, ok := errors.AsType[*pgconn.PgError](err); ok && pgError.Code == sqlStateInvalidParameter {
		return nil, errUnknownZone
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the rules of %s from the source server: %w", zone.Name(), err)
	}
	transitions := make([]tz.Transition, len(rows))
	for i, row := range rows {
		at, atErr := strconv.ParseInt(string(row[0]), 10, 64)
		offset, offsetErr := strconv.ParseInt(string(row[1]), 10, 32)
		if err := errors.Join(atErr, offsetErr); err != nil {
			return nil, fmt.Errorf("parse transition %d of %s: %w", i, zone.Name(), err)
		}
		transitions[i] = tz.Transition{At: at, Offset: int32(offset)}
	}
	return zone.WithTransitions(transitions), nil
}

func queryTransitions(ctx context.Context, login Login, name string) ([][][]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	settings, err := login()
	if err != nil {
		return nil, err
	}
	conn, err := pgconn.ConnectConfig(ctx, settings)
	if err != nil {
		return nil, fmt.Errorf("connect: %w", err)
	}
	defer conn.Close(ctx)
	var parameters [][]byte
	for _, number := range []int64{tz.RulesStart, tz.RulesEnd, sampleSeconds} {
		parameters = append(parameters, strconv.AppendInt(nil, number, 10))
	}
	var batch pgconn.Batch // one transaction
	batch.ExecParams(settingsQuery, [][]byte{[]byte(name)}, nil, nil, nil)
	batch.ExecParams(transitionsQuery, parameters, nil, nil, nil)
	results, err := conn.ExecBatch(ctx, &batch).ReadAll()
	if err != nil {
		return nil, err
	}
	return results[1].Rows, nil
}
