package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/internal/daemon"
)

func newReplicateCommand() *cobra.Command {
	var job connectors.ReplicateOptions
	var once, printConfig bool
	command := &cobra.Command{
		Use:   "replicate SOURCE_URL TARGET_URL...",
		Short: "Copy a PostgreSQL database into other databases, then keep them up to date",
		Long: `Copy a PostgreSQL database into other databases, then keep them up to date.

URLs are postgres://USER:PASSWORD@HOST:PORT/DATABASE, mysql://USER:PASSWORD@HOST:PORT/DATABASE
and questdb://HOST:9000. The same command resumes from its checkpoint.

For the web page, the metrics and the lag in status, add --set listeners=http://127.0.0.1:8083.`,
		Example: `  walclock replicate postgres://app@db/shop mysql://report:secret@mysql/shop --timezone America/Denver
  walclock replicate postgres://app@db/shop questdb://quest:9000 --table orders --kafka kafka:9092`,
		PreRunE: rejectBlankFlags,
		RunE: func(command *cobra.Command, urls []string) error {
			sections, plan, err := parseURLPlan(job, urls)
			if err != nil {
				return err
			}
			if printConfig {
				return wrapRuntimeError(config.WriteYAML(command.OutOrStdout(), sections))
			}
			return runReplication(command.Context(), plan, once)
		},
	}
	addJobFlags(command.Flags(), &job)
	command.Flags().BoolVar(&once, "once", false, "end when the targets have caught up with this moment")
	command.Flags().BoolVar(&printConfig, "print-config", false,
		"print the connector configs as YAML, and do nothing else")
	return command
}

func runReplication(ctx context.Context, plan connectors.Plan, once bool) error {
	d := daemon.NewJob(plan, once)
	// The command is interactive, so an unreachable server is reported as an error and not retried.
	if err := d.RunChecks(withLogger(ctx, os.Stderr)); err != nil {
		return wrapRuntimeError(err)
	}
	if err := runDaemon(ctx, plan, d); err != nil || !once {
		return err
	}
	if ctx.Err() != nil {
		return wrapRuntimeError(errors.New(
			"stopped before the targets had caught up: the same command resumes from here"))
	}
	for _, capture := range plan.ListCaptureConfigs() {
		fmt.Printf("Caught up. Slot %s stays, and keeps WAL for the next run.\n", capture.Slot)
	}
	fmt.Println("If there will be none, run `walclock teardown` with the same arguments, without --once.")
	return nil
}
