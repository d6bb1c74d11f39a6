package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/walclock/walclock/internal/admin"
	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/internal/pipeline"
	"github.com/walclock/walclock/internal/progress"
)

func newStatusCommand() *cobra.Command {
	var job connectors.ReplicateOptions
	var address string
	var asJSON, allTables bool
	command := &cobra.Command{
		Use:   "status [FILE... | SOURCE_URL TARGET_URL...]",
		Short: "Show each connector's phase, lag and retained WAL",
		Long: `Show each connector's phase, snapshot progress, lag and retained WAL, and what to do about any error.

With no arguments it queries the daemon at ` + connectors.DefaultListener + `. Given the arguments of run or replicate
it queries their listener, and if no daemon responds it reads the slots from the source.
Credentials go in the URL, or in ` + admin.UserVariable + ` and ` + admin.PasswordVariable + `.

The exit status is 1 when a connector is stuck, retrying or failed, or no daemon responds.`,
		Example: `  walclock status
  walclock status --url https://etl1:8083 --json
  walclock status postgres://app@db/shop mysql://report@mysql/shop`,
		PreRunE: rejectBlankFlags,
		RunE: func(command *cobra.Command, arguments []string) (err error) {
			var plan connectors.Plan
			if len(arguments) > 0 {
				plan, err = parsePlan(job, arguments)
				if err != nil {
					return err
				}
			}
			server, err := getStatusURL(address, plan, len(arguments) > 0)
			if err != nil {
				return err
			}
			report, err := fetchStatus(command.Context(), server, plan)
			switch {
			case report == nil:
				return wrapRuntimeError(err)
			case asJSON:
				return printJSON(command.OutOrStdout(), report, wrapRuntimeError(err))
			}
			return wrapRuntimeError(errors.Join(err,
				progress.PrintViews(command.OutOrStdout(), report.Connectors, allTables)))
		},
	}
	addJobFlags(command.Flags(), &job)
	command.Flags().StringVar(&address, "url", "", "query the daemon at `URL`")
	command.Flags().BoolVar(&asJSON, "json", false, "print the result as JSON")
	command.Flags().BoolVar(&allTables, "tables", false, "list every table, not only those with a snapshot in progress")
	return command
}

// getStatusURL returns the URL of the daemon, or nil when the plan has no listener.
func getStatusURL(address string, plan connectors.Plan, hasPlan bool) (*url.URL, error) {
	switch {
	case address != "":
		return admin.ParseURL(address)
	case hasPlan:
		return admin.ListenerURL(plan.Worker), nil
	default:
		return admin.ParseURL(connectors.DefaultListener)
	}
}

// statusReport is an overview, which is read from the sources when no daemon has responded.
type statusReport struct {
	Daemon bool `json:"daemon"`
	admin.Overview
}

// fetchStatus may return both a report and an error, which sets the exit status.
func fetchStatus(ctx context.Context, server *url.URL, plan connectors.Plan) (*statusReport, error) {
	noDaemonErr := errors.New("these arguments give no listener to query, so only the slot is shown. " +
		"Remedy: for the phase and the lag in seconds, run with the key listeners, as in --set listeners=" +
		connectors.DefaultListener)
	if server != nil {
		overview, err := admin.FetchOverview(ctx, server)
		switch {
		case err == nil && overview.Healthy:
			return &statusReport{true, overview}, nil
		case err == nil:
			return &statusReport{true, overview}, pipeline.ErrFailed
		case !errors.Is(err, admin.ErrUnreachable):
			return nil, err
		}
		noDaemonErr = fmt.Errorf("%w. Remedy: start it, or give its address with --url", err)
	}
	if len(plan.ListCaptureConfigs()) == 0 {
		return nil, noDaemonErr
	}
	report := &statusReport{Overview: admin.Overview{Time: time.Now()}}
	trackers := pipeline.NewSlotTrackers(plan)
	report.Connectors = make([]progress.View, len(trackers))
	var measurements sync.WaitGroup
	for i, tracker := range trackers {
		measurements.Go(func() { report.Connectors[i] = progress.MeasureExternally(ctx, tracker) })
	}
	measurements.Wait()
	return report, noDaemonErr
}
