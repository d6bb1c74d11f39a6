package main

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/internal/fingerprint"
	"github.com/walclock/walclock/internal/preview"
	"github.com/walclock/walclock/internal/progress"
)

const maxPreviewRows = 100

func newPreviewCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "preview",
		Short: "Show real rows before and after the rules, their topics, and the targets' DDL",
		Long: `Show a few real rows of each table before and after the rules, the topics that they would go to,
and the DDL that each target would get. Nothing is changed, and no slot is created.

Give the arguments of the run or replicate command.`,
		Example: `  walclock preview postgres://app@db/shop mysql://report:secret@mysql/shop --timezone America/Denver
  walclock preview worker.properties orders-source.properties --rows 10 --json`,
	}
	rows := command.Flags().Int("rows", 3, "show `N` rows of each table")
	return newPlanCommand(command, func(plan connectors.Plan, asJSON bool) error {
		if *rows < 0 || *rows > maxPreviewRows {
			return fmt.Errorf("--rows must be from 0 to %d", maxPreviewRows)
		}
		if len(plan.ListCaptureConfigs()) == 0 {
			return errNoCapture
		}
		out := command.OutOrStdout()
		tables, findings := preview.Run(command.Context(), plan, *rows)
		if asJSON {
			return printJSON(out, map[string]any{"tables": tables, "findings": findings}, summarizeErrors(findings))
		}
		for _, table := range tables {
			printTable(out, table)
		}
		printFindings(out, findings)
		return summarizeErrors(findings)
	})
}

func printTable(out io.Writer, t preview.Table) {
	fmt.Fprintf(out, "TABLE %s (%s)\n", progress.EscapeControls(t.Table), t.Connector)
	if t.Topic != "" {
		fmt.Fprintf(out, "  topic %s\n", t.Topic)
	}
	for i, row := range t.Rows {
		if len(row.After) == 0 {
			printRow(out, fmt.Sprintf("row %d, which the rules drop", i+1), row.Before, nil)
		}
		for _, record := range row.After {
			title := fmt.Sprint("row ", i+1)
			if record.Topic != t.Topic {
				title += ", to topic " + record.Topic
			}
			printRow(out, title, row.Before, record.Row)
		}
	}
	for _, target := range t.Targets {
		fmt.Fprintf(out, "\n  %s table %s (%s)\n", target.Product, progress.EscapeControls(target.Table),
			target.Connector)
		for _, statement := range target.DDL {
			for line := range strings.SplitSeq(statement+";", "\n") {
				fmt.Fprintln(out, "    "+progress.EscapeControls(line))
			}
		}
		if len(target.DDL) == 0 {
			fmt.Fprintln(out, "    no DDL")
		}
		for i, row := range target.Rows {
			printRow(out, fmt.Sprintf("row %d after the sink's transforms", i+1), row, row)
		}
	}
	fmt.Fprintln(out)
}

// printRow gives each column a line, with an arrow where the rules have changed it.
func printRow(out io.Writer, title string, before, after []fingerprint.Cell) {
	fmt.Fprintf(out, "\n  %s\n", title)
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	findColumn := func(cells []fingerprint.Cell, name string) int {
		return slices.IndexFunc(cells, func(c fingerprint.Cell) bool { return c.Column == name })
	}
	for _, cell := range before {
		change := ""
		if index := findColumn(after, cell.Column); index >= 0 && formatCell(after[index]) != formatCell(cell) {
			change = "  ->  " + formatCell(after[index])
		} else if index < 0 && after != nil {
			change = "  ->  (left out)"
		}
		fmt.Fprintf(w, "    %s\t%s%s\n", progress.EscapeControls(cell.Column), formatCell(cell), change)
	}
	for _, cell := range after {
		if findColumn(before, cell.Column) < 0 {
			fmt.Fprintf(w, "    %s\t(new)  ->  %s\n", progress.EscapeControls(cell.Column), formatCell(cell))
		}
	}
	_ = w.Flush() // like the lines around it, it is not checked
}

func formatCell(cell fingerprint.Cell) string {
	const maxLength = 60
	if cell.Text == nil {
		return "NULL"
	}
	text := fmt.Sprintf("%.*s", maxLength, *cell.Text)
	if text != *cell.Text {
		text += "..."
	}
	if text == "" || text == "NULL" {
		return strconv.Quote(text)
	}
	return progress.EscapeControls(text)
}
