package progress

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
)

// maxSnapshotsShown bounds the unfinished snapshots that are listed, unless all tables are requested.
const maxSnapshotsShown = 10

// PrintViews writes views as text: a line for each connector, then slots, tables and problems.
func PrintViews(out io.Writer, views []View, allTables bool) error {
	var connectors, slots, zones, tables [][]string
	var problems strings.Builder
	for _, v := range views {
		connectors = append(connectors, v.formatConnectorRow())
		if v.Slot != nil && v.Slot.Exists {
			slots = append(slots, v.formatSlotRow())
		}
		for _, zone := range v.Zones {
			zones = append(zones, []string{v.Name, zone.Name, string(zone.Origin), zone.Fingerprint})
		}
		tables = append(tables, v.formatTableRows(allTables)...)
		if v.RemovedRows > 0 {
			fmt.Fprintf(&problems,
				"\n%s: %s rows that the source does not have were archived; the log names the tables\n",
				EscapeControls(v.Name), humanize.Comma(v.RemovedRows))
		}
		for _, p := range v.Problems {
			fmt.Fprintf(&problems, "\n%s: %s\n", EscapeControls(v.Name), EscapeControls(p.formatCause()))
			if p.Remedy != "" {
				fmt.Fprintf(&problems, "  Remedy: %s\n", EscapeControls(p.Remedy))
			}
		}
	}
	var text strings.Builder
	if len(views) == 0 {
		text.WriteString("The daemon has no connectors.\n")
	}
	printTable(&text, "CONNECTOR\tPHASE\tROWS\tLAG\tBEHIND\tCOPY", connectors)
	printTable(&text, "SLOT\tREADER\tRETAINED WAL\tHEADROOM\tFAILOVER", slots)
	printTable(&text, "CONNECTOR\tZONE\tRULES FROM\tFINGERPRINT", zones)
	printTable(&text, "CONNECTOR\tTABLE\tROWS\tCOPY", tables)
	_, err := io.WriteString(out, text.String()+problems.String())
	return err
}

func printTable(text *strings.Builder, heading string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	if text.Len() > 0 {
		text.WriteByte('\n')
	}
	table := tabwriter.NewWriter(text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, heading)
	for _, row := range rows {
		for i := range row {
			row[i] = EscapeControls(row[i])
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	_ = table.Flush() // a strings.Builder never fails
}

// EscapeControls quotes text if it has control characters, which a terminal would interpret.
func EscapeControls(text string) string {
	if !strings.ContainsFunc(text, unicode.IsControl) {
		return text
	}
	return strconv.Quote(text)
}

const unknownCell = "-"

func (v *View) formatConnectorRow() []string {
	rows := humanize.Comma(v.RowCount)
	lag := unknownCell
	lagBytes := unknownCell
	if v.State == Unknown {
		rows = unknownCell
	}
	if v.LagSeconds != nil {
		lag = formatSeconds(*v.LagSeconds)
	}
	if v.LagBytes != nil {
		lagBytes = formatBytes(*v.LagBytes)
	}
	snapshotCell := v.Snapshot.formatProgress()
	if v.RemainingTableCount > 0 {
		snapshotCell += fmt.Sprintf(", tables left: %d", v.RemainingTableCount)
	}
	return []string{v.Name, string(v.Phase), rows, lag, lagBytes, snapshotCell}
}

func (v *View) formatSlotRow() []string {
	reader := "none"
	headroom := "no limit"
	failover := "not protected"
	if v.Slot.Active {
		reader = "connected"
	}
	if v.Slot.WALStatus == "lost" {
		headroom = "lost"
	} else if v.Slot.HeadroomBytes != nil {
		headroom = formatBytes(max(0, *v.Slot.HeadroomBytes))
	}
	if v.Slot.IsFailoverSafe {
		failover = "protected"
	} else if v.Slot.Failover {
		failover = "not protected: synchronized_standby_slots is empty"
	}
	return []string{v.Slot.Name, reader, formatBytes(v.Slot.RetainedBytes), headroom, failover}
}

func (v *View) formatTableRows(includeAll bool) (rows [][]string) {
	for _, table := range v.Tables {
		if includeAll || table.isSnapshotting() && len(rows) < maxSnapshotsShown {
			rows = append(rows, []string{
				v.Name, table.Name, humanize.Comma(table.RowCount), table.Snapshot.formatProgress(),
			})
		}
	}
	return rows
}

func (c *Snapshot) formatProgress() string {
	switch {
	case c == nil:
		return unknownCell
	case c.IsDone:
		return "done"
	case c.TotalRowCount == 0:
		return humanize.Comma(c.RowCount) + " rows so far"
	default:
		return fmt.Sprintf("%d%% of about %s rows", min(99, 100*c.RowCount/c.TotalRowCount),
			humanize.Comma(c.TotalRowCount))
	}
}

// formatSeconds rounds to milliseconds below one second, and otherwise to seconds.
func formatSeconds(seconds float64) string {
	d := time.Duration(seconds * float64(time.Second))
	if d < time.Second {
		return d.Round(time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}

// formatBytes uses binary units, such as MiB.
func formatBytes(n int64) string { return humanize.IBytes(uint64(n)) }
