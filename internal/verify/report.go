package verify

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/secret"
)

// Report is the result of all comparisons.
type Report struct {
	Equal  bool     `json:"equal"`
	Tables []*Table `json:"tables"`
}

// Summary counts the tables of each status.
func (r Report) Summary() string {
	counts := map[Status]int{}
	for _, t := range r.Tables {
		counts[t.Status]++
	}
	var parts []string
	for _, status := range []Status{Equal, Differs, Inconclusive, NotCompared} {
		if counts[status] > 0 {
			parts = append(parts, fmt.Sprint(status, ": ", counts[status]))
		}
	}
	return strings.Join(parts, ", ")
}

// Status is the result of a table's comparison.
type Status string

// The statuses.
const (
	Equal   Status = "equal"
	Differs Status = "differs"
	// Inconclusive means that rows differ, possibly because of changes that are not applied yet.
	Inconclusive Status = "unsettled"
	NotCompared  Status = "not compared"
)

// Table is the result for the source tables that share target tables of one sink: usually one of each.
type Table struct {
	Sink    string   `json:"sink,omitempty"`
	Sources []string `json:"sources"`
	Targets []string `json:"targets"`
	Status  Status   `json:"status"`
	// Reason is set for Inconclusive and NotCompared. Code is set if the reason is a fatal error.
	Reason string    `json:"reason,omitempty"`
	Code   errs.Code `json:"code,omitempty"`
	// SkippedColumns names the columns whose values depend on the change event, not on the source row.
	SkippedColumns []string `json:"skippedColumns,omitempty"`
	SourceRowCount int64    `json:"sourceRows"`
	TargetRowCount int64    `json:"targetRows"`
	Seconds        float64  `json:"seconds"`
	// RetainedRows counts those of TargetRowCount that are of dropped and detached partitions.
	RetainedRows int64 `json:"retainedRows,omitempty"`

	KeyColumns  []string     `json:"keyColumns,omitempty"`
	Differences []Difference `json:"differences"`
	// ValuesHidden is true if each Difference.Key is empty because it would hold row values.
	ValuesHidden bool `json:"valuesHidden,omitempty"`
	// HasMore is true if the search ended at maxDifferences.
	HasMore bool `json:"more,omitempty"`
	// Repair describes the repair of the differences from a first comparison.
	Repair string `json:"repair,omitempty"`
}

// Kind classifies a differing row.
type Kind string

// The kinds.
const (
	Missing   Kind = "missing"
	Extra     Kind = "extra"
	Different Kind = "different"
)

// Difference is one row that differs.
type Difference struct {
	Kind Kind `json:"kind"`
	// Table is empty for a missing row that is routed by its commit time.
	Table string `json:"table"`
	// Key follows the table's KeyColumns. For a keyless table it holds the whole row.
	Key     []*string `json:"key"`
	Columns []string  `json:"columns,omitempty"`
	// SourceValues and TargetValues follow Columns, under Options.ShowValues.
	SourceValues []*string `json:"sourceValues,omitempty"`
	TargetValues []*string `json:"targetValues,omitempty"`
	// RowCount counts the equal rows that are missing or extra, where that is more than one.
	RowCount int `json:"rows,omitempty"`
	// IsInconclusive is true if the difference may be due to an in-flight change.
	IsInconclusive bool `json:"unsettled,omitempty"`
}

// Print writes the result as text.
func (t *Table) Print(w io.Writer) {
	title := strings.Join(t.Sources, ", ")
	if len(t.Targets) > 3 {
		title += fmt.Sprintf(" -> %d tables", len(t.Targets))
	} else if len(t.Targets) > 0 {
		title += " -> " + strings.Join(t.Targets, ", ")
	}
	if t.Sink != "" {
		title = strings.TrimSuffix("sink "+t.Sink+", "+title, ", ")
	}
	lines := []string{title + ": " + string(t.Status)}
	if t.Status != NotCompared {
		lines[0] += fmt.Sprintf(", %s in the source and %d in the target, %.1f s", formatRowCount(t.SourceRowCount),
			t.TargetRowCount, t.Seconds)
	}
	if t.RetainedRows > 0 {
		lines = append(lines, "retained: "+formatRowCount(t.RetainedRows)+" of dropped or detached partitions")
	}
	lines = append(lines, t.Repair, t.Reason)
	if t.SkippedColumns != nil {
		lines = append(lines,
			"skipped, as they describe the change and not the row: "+strings.Join(t.SkippedColumns, ", "))
	}
	for _, d := range t.Differences {
		lines = append(lines, t.formatDifference(d))
	}
	if t.ValuesHidden {
		lines = append(lines,
			"the table has no key, or a masked or transformed one: --show-values prints these rows' values")
	}
	if t.HasMore {
		lines = append(lines, fmt.Sprintf("the search stopped after %d rows: there may be more", len(t.Differences)))
	}
	if t.differsInEveryRow() {
		lines = append(lines,
			"where so many rows differ, check that verify has the pipeline's own arguments, such as --timezone")
	}
	_, _ = fmt.Fprintln(w, strings.Join(slices.DeleteFunc(lines, func(line string) bool { return line == "" }), "\n  "))
}

func formatRowCount(n int64) string {
	if n == 1 {
		return "1 row"
	}
	return fmt.Sprint(n, " rows")
}

// differsInEveryRow reports whether every compared row has a wrong value.
func (t *Table) differsInEveryRow() bool {
	return t.Status == Differs && (t.HasMore || int64(len(t.Differences)) == t.SourceRowCount) &&
		!slices.ContainsFunc(t.Differences, func(d Difference) bool { return d.Kind != Different })
}

func (t *Table) formatDifference(d Difference) string {
	line := fmt.Sprintf("%-9s", d.Kind)
	for i, text := range d.Key {
		line += " " + t.KeyColumns[i] + "=" + formatValue(text)
	}
	if len(d.Key) == 0 {
		line += " row"
	}
	if len(t.Targets) > 1 && d.Table != "" {
		line += " in " + d.Table
	}
	if d.RowCount > 1 {
		line += fmt.Sprintf(" (%d times)", d.RowCount)
	}
	if d.Columns != nil {
		line += ": " + strings.Join(d.formatColumns(), ", ")
	}
	if d.IsInconclusive && t.Status == Differs {
		line += " (unsettled)"
	}
	return line
}

// formatColumns returns the names of the differing columns, each with its two values if the difference has them.
func (d Difference) formatColumns() []string {
	columns := slices.Clone(d.Columns)
	for index, value := range d.SourceValues {
		columns[index] += fmt.Sprintf(" (source %s, target %s)", formatValue(value), formatValue(d.TargetValues[index]))
	}
	return columns
}

// formatValue quotes a key's text unless it is one plain word.
func formatValue(text *string) string {
	needsQuoting := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-._", r)
	}
	switch {
	case text == nil:
		return "NULL"
	case *text == "" || *text == "NULL" || strings.ContainsFunc(*text, needsQuoting):
		return strconv.Quote(*text)
	}
	return *text
}

func newTable() *Table {
	return &Table{Sources: []string{}, Targets: []string{}, Differences: []Difference{}}
}

// markNotCompared sets the status, with err as the reason, and returns t.
func (t *Table) markNotCompared(err error) *Table {
	if fatal, ok := errors.AsType[*errs.FatalError](err); ok {
		// The table reader's positions and topics are synthetic.
		fatal.Position = ""
		fatal.Topic = ""
		t.Code = fatal.Code
	}
	t.Status = NotCompared
	t.Reason = secret.Mask(err.Error())
	return t
}

// finalize sorts the differences and sets the status. blockedReason is that of the [session].
func (t *Table) finalize(blockedReason string) {
	// Shorter texts come first, which sorts integers numerically.
	compareTexts := func(a, b *string) int {
		x := *cmp.Or(a, new(""))
		y := *cmp.Or(b, new(""))
		return cmp.Or(cmp.Compare(len(x), len(y)), cmp.Compare(x, y))
	}
	slices.SortFunc(t.Differences, func(a, b Difference) int {
		byKey := slices.CompareFunc(a.Key, b.Key, compareTexts)
		return cmp.Or(byKey, cmp.Compare(a.Table, b.Table), cmp.Compare(b.Kind, a.Kind))
	})
	t.Status = Equal
	for _, d := range t.Differences {
		if !d.IsInconclusive {
			t.Status = Differs
			continue
		}
		t.Reason = cmp.Or(blockedReason, "some rows changed too often to be compared")
		if t.Status == Equal {
			t.Status = Inconclusive
		}
	}
	if len(t.Differences) > maxDifferences {
		t.Differences = t.Differences[:maxDifferences]
		t.HasMore = true
	}
}
