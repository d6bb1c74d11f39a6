package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/walclock/walclock/internal/check"
	"github.com/walclock/walclock/internal/config/connectors"
)

func newCheckCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "check",
		Short: "List every setup error with its remedy, and change nothing",
		Long: `List every error in the source, the broker, the schema registry and the targets, each with
the SQL or the setting that fixes it. Nothing is changed.

Give the arguments of the run or replicate command, which make the same checks before they start.
The exit status is 1 if there is a fatal error or a server is unreachable.`,
		Example: `  walclock check postgres://app@db/shop mysql://report:secret@mysql/shop --timezone America/Denver
  walclock check worker.properties orders-source.properties reporting-sink.properties --json`,
	}
	return newPlanCommand(command, func(plan connectors.Plan, asJSON bool) error {
		out := command.OutOrStdout()
		findings := check.Run(command.Context(), plan)
		err := summarizeErrors(findings)
		if asJSON {
			return printJSON(out, map[string]any{"ok": err == nil, "findings": findings}, err)
		}
		printFindings(out, findings)
		if err == nil {
			fmt.Fprintln(out, "Ready: no errors.")
		}
		return err
	})
}
