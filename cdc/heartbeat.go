package cdc

import (
	"context"

	"github.com/walclock/walclock/cdc/internal/notify"
	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/internal/timeutil"
)

// runHeartbeat runs heartbeat.action.query and notifies due at each heartbeat interval. It always returns an error.
func runHeartbeat(ctx context.Context, config *settings.Config, due notify.Signal) (err error) {
	query := config.Events.HeartbeatQuery
	var conn *sourcedb.Conn
	if query != "" {
		conn, err = settings.NewDialer(config).Connect(ctx)
		if err != nil {
			return err
		}
		defer conn.Close()
	}
	for {
		if query != "" {
			if err := conn.Exec(ctx, query); err != nil {
				return sourcedb.ClassifyConfigSQLError("heartbeat.action.query", err)
			}
		}
		due.Notify()
		if err := timeutil.Sleep(ctx, config.Events.HeartbeatInterval); err != nil {
			return err
		}
	}
}
