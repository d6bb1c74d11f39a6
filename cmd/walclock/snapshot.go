package main

import (
	"fmt"
	"iter"
	"os"

	"github.com/spf13/cobra"

	"github.com/walclock/walclock/cdc/request"
	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/cdc/state"
	"github.com/walclock/walclock/internal/config/connectors"
)

func newSnapshotCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "snapshot",
		Short: "Request a new snapshot of tables",
		Long: `Request a new snapshot of tables: those named with --table, or else all that are captured.

Give the arguments of the run or replicate command. The request is written to the source's WAL,
and that command acts on it now, or when it next starts, while the other tables keep streaming.
It is signed with a key from the job's checkpoint, so Kafka, or without a broker the target, must be up.`,
		Example: `  walclock snapshot postgres://app@db/shop mysql://report:secret@mysql/shop --table orders
  walclock snapshot worker.properties orders-source.properties --table public.orders`,
	}
	return newTablesCommand(command, func(plan connectors.Plan, tables []string, asJSON bool) error {
		if len(plan.ListCaptureConfigs()) == 0 {
			return errNoCapture
		}
		out := command.OutOrStdout()
		var slots []string
		ctx := withLogger(command.Context(), os.Stderr)
		for capture, readCheckpoint := range listCheckpointReaders(plan) {
			if err := request.NewRequester(capture, readCheckpoint).RequestSnapshot(ctx, tables); err != nil {
				return wrapRuntimeError(err)
			}
			slots = append(slots, capture.Slot)
			if !asJSON {
				fmt.Fprintf(out, "Requested a snapshot from the reader of slot %s.\n", capture.Slot)
			}
		}
		if asJSON {
			return printJSON(out, map[string]any{"slots": slots}, nil)
		}
		return nil
	})
}

// listCheckpointReaders yields each WAL source of plan with the reader of its checkpoint.
func listCheckpointReaders(plan connectors.Plan) iter.Seq2[*settings.Config, state.CheckpointReader] {
	return func(yield func(*settings.Config, state.CheckpointReader) bool) {
		for _, source := range plan.Sources {
			if source.Capture != nil && !yield(source.Capture, source.ReadCheckpoint) {
				return
			}
		}
		for _, sink := range plan.Sinks {
			if sink.Source != nil && sink.Source.Capture != nil && !yield(sink.Source.Capture, sink.ReadCheckpoint) {
				return
			}
		}
	}
}
