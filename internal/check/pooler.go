package check

import (
	"context"
	"fmt"
	"time"

	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/pgclient"
	"github.com/walclock/walclock/sink/postgres"
)

const poolerProbeTimeout = 5 * time.Second

// RejectSourcePooler returns a fatal error if the source is behind a connection pooler. Call it before any other
// connection, whose session settings would remain on the pooler's shared sessions and affect their other clients.
func RejectSourcePooler(ctx context.Context, capture *settings.Config) error {
	return rejectPooler(ctx, Source, getSourceConfigFunc(capture))
}

// RejectTargetPooler is [RejectSourcePooler] for the target of c. It returns nil unless the target is PostgreSQL.
func RejectTargetPooler(ctx context.Context, c *connectors.Sink) error {
	return rejectPooler(ctx, Target, postgres.GetConnConfigFunc(c.Database))
}

func rejectPooler(ctx context.Context, server Server, getConfig pgclient.ConfigFunc) error {
	if getConfig == nil || !sharesSessions(ctx, getConfig) {
		return nil
	}
	return errs.ConnectionPooler.Errorf("the %s is behind a connection pooler that shares sessions among clients",
		server).
		WithRemedy("give the address and port of the PostgreSQL server itself")
}

// sharesSessions returns false on any error, which the connector's own connection then reports.
func sharesSessions(ctx context.Context, getConfig pgclient.ConfigFunc) bool {
	const query = "SELECT pg_backend_pid()"
	ctx, cancel := context.WithTimeout(ctx, poolerProbeTimeout)
	defer cancel()
	conn, err := pgclient.Connect(ctx, getConfig)
	if err != nil {
		return false
	}
	defer pgclient.Close(conn)
	// A pooler sends a synthetic process ID at connection start, but so do some proxies that do not pool.
	first, err := pgclient.QueryRow(ctx, conn, query)
	if err != nil || first[0] == fmt.Sprint(conn.PID()) {
		return false
	}
	// A pooler assigns the idle session to another client, or another session to this client's next query.
	other, otherErr := queryOnNewConnection(ctx, getConfig, query)
	second, err := pgclient.QueryRow(ctx, conn, query)
	return otherErr == nil && other[0] == first[0] || err == nil && second[0] != first[0]
}
