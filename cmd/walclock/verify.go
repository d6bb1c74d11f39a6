package main

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/internal/verify"
)

func newVerifyCommand() *cobra.Command {
	var options verify.Options
	command := &cobra.Command{
		Use:   "verify",
		Short: "Compare each target with the source, value by value",
		Long: `Compare each target with the source, value by value, with the rules and routers applied.

Give the arguments of the run or replicate command, which may go on running while the source takes writes.
It prints the keys and columns of the rows that are missing, extra or different. The exit status is 0
only if every table is equal.`,
		Example: "  walclock verify worker.properties orders-source.properties orders-sink.properties --table " +
			"public.orders --repair",
	}
	newTablesCommand(command, func(plan connectors.Plan, tables []string, asJSON bool) error {
		switch {
		case len(plan.ListCaptureConfigs()) == 0 || len(plan.Sinks) == 0:
			return errors.New("give both the file of a source connector that captures a WAL and that of a sink")
		case options.Timeout <= 0:
			return errors.New("--wait must be more than 0, such as 90s or 10m")
		}
		options.Tables = tables
		out := command.OutOrStdout()
		report, err := verify.Run(withLogger(command.Context(), os.Stderr), plan, options, func(t *verify.Table) {
			if !asJSON {
				t.Print(out)
			}
		})
		switch {
		case errors.Is(err, verify.ErrNoSuchTable):
			return err
		case err != nil:
			return wrapRuntimeError(err)
		case !report.Equal:
			err = wrapRuntimeError(fmt.Errorf("not every table was found equal (%s)", report.Summary()))
		}
		if asJSON {
			return printJSON(out, report, err)
		}
		return err
	})
	flags := command.Flags()
	flags.Lookup("table").Usage = "compare only table `NAME` or SCHEMA.NAME; repeat for more"
	flags.BoolVar(&options.Repair, "repair", false,
		"have the running pipeline send the rows that differ again, then compare once more")
	flags.BoolVar(&options.ShowValues, "show-values", false,
		"print row values: of differing columns, of keyless rows, and of masked or transformed keys")
	flags.DurationVar(&options.Timeout, "wait", time.Minute,
		"how long to wait for a pipeline that is behind, or for a row that keeps changing")
	return command
}
