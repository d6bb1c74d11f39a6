package main

import (
	"context"
	"errors"
	"os"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/walclock/walclock/internal/admin"
	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/internal/daemon"
)

func newRunCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "run FILE...",
		Short: "Run connectors from Kafka Connect's config files",
		Long: `Run connectors from Kafka Connect's config files, until stopped.

A file is .properties, a connector as Connect's REST API takes it (.json), or YAML with a
worker map and a connectors list. The worker's file is the one without connector.class.

Connectors can also be added, changed and paused through Connect's REST API on the worker's
listeners. Given only a worker's file, walclock waits for them.`,
		Example: "  walclock run worker.properties orders-source.properties reporting-sink.properties\n  walclock " +
			"run connect-distributed.properties",
		RunE: func(command *cobra.Command, files []string) error {
			plan, err := parseFilePlan(files)
			if err != nil {
				return err
			}
			if len(plan.Sections) == 0 && len(plan.Worker.Listeners) == 0 && plan.Worker.Cluster == nil {
				return errors.New("no file has a connector.class, and listeners is empty: add a connector's file, " +
					"or a listener to send connectors to")
			}
			d, err := daemon.NewWorker(withLogger(command.Context(), os.Stderr), plan)
			if err != nil {
				return wrapRuntimeError(err)
			}
			return runDaemon(command.Context(), plan, d)
		},
	}
}

// runDaemon runs d with the admin server and the progress display.
func runDaemon(ctx context.Context, plan connectors.Plan, d *daemon.Daemon) error {
	server, err := admin.Serve(plan.Worker, d)
	if err != nil {
		return wrapRuntimeError(err)
	}
	defer server.Close()
	ctx, done := showProgress(ctx, d.ListTrackers)
	defer done()
	if page := admin.ListenerURL(plan.Worker); page != nil {
		page.User = nil
		zerolog.Ctx(ctx).Info().Str("page", page.JoinPath("ui/").String()).Msg("listening")
	}
	return wrapRuntimeError(d.Run(ctx))
}
