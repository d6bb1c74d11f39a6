package sink

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/mapping"
	"github.com/walclock/walclock/sink/schema"
)

// parseRows parses comma-separated rows of the form "OP KEY VALUE [SECONDS]". OP is c (create), u (update), d (delete),
// s (an update that may be skipped) or k (a key change from the previous row). The VALUE ? is unknown.
func parseRows(text string, columnCount int) (rows []*schema.Row) {
	for spec := range strings.SplitSeq(text, ",") {
		words := append(strings.Fields(spec), "0")
		seconds, _ := strconv.ParseInt(words[3], 10, 64)
		row := &schema.Row{IsCreated: words[0] == "c"}
		row.Values = make([]envelope.Value, columnCount)
		row.Values[0] = envelope.StringValue(words[1])
		row.Values[1] = envelope.StringValue(words[2])
		row.TimeMicros = seconds * 1e6
		row.IsDelete = words[0] == "d"
		row.SkipIfMissing = words[0] == "s"
		if words[2] == "?" {
			row.Values[1] = envelope.Unchanged()
			row.IsPartial = !row.IsDelete
		}
		if words[0] == "k" {
			row.OldKey = rows[len(rows)-1].Values
		}
		rows = append(rows, row)
	}
	return rows
}

// formatChange returns the deleted keys, then each row's values, its mode columns in seconds, and its flags.
func formatChange(change *driver.Change) string {
	var specs []string
	for _, row := range change.Deletes {
		specs = append(specs, "delete "+string(row.Values[0].Bytes()))
	}
	for _, row := range change.Rows {
		var words []string
		for index, value := range row.Values {
			switch {
			case value.IsUnknown():
				words = append(words, "?")
			case index < change.RowSchema.RecordColumnCount:
				words = append(words, string(value.Bytes()))
			case value.IsNull():
				words = append(words, "null")
			case value.IsInfinite():
				words = append(words, "infinity")
			default:
				words = append(words, fmt.Sprint(value.Int()))
			}
		}
		if row.OldKey != nil {
			words = append(words, "from", string(row.OldKey[0].Bytes()))
		}
		if row.IsDelete {
			words = append(words, "deleted")
		}
		if row.IsNew {
			words = append(words, "new")
		}
		specs = append(specs, strings.Join(words, " "))
	}
	return strings.Join(specs, ", ")
}

func newTestChange(strategy driver.WriteStrategy, mode driver.Mode) *driver.Change {
	modeColumnCount := map[driver.Mode]int{driver.ModeSoftDelete: 1, driver.ModeHistory: 2}[mode]
	rowSchema := &driver.RowSchema{
		Strategy: strategy, RecordColumnCount: 2, Columns: make([]driver.Column, 2+modeColumnCount),
	}
	if strategy != driver.StrategyKeyless {
		rowSchema.KeyIndexes = []int{0}
	}
	return &driver.Change{Binding: &driver.Binding{RowSchema: rowSchema}}
}

func TestCompactRows_NetEffect(t *testing.T) {
	type testCase struct{ rows, expected string }
	for _, group := range []struct {
		strategy driver.WriteStrategy
		mode     driver.Mode
		cases    []testCase
	}{
		{driver.StrategyUpsert, driver.ModeMirror, []testCase{
			{"u 1 a, u 2 b, u 1 c", "1 c, 2 b"},
			{"c 1 a, u 1 b", "1 b new"},
			{"c 1 a, d 1 ?", "delete 1"},
			{"d 1 ?, d 1 ?", "delete 1"},
			{"d 1 ?, c 1 a", "1 a"},
			{"u 1 a, u 1 ?", "1 a"},
			{"u 1 ?, u 1 ?", "1 ?"},
			{"d 1 ?, s 1 ?", "delete 1"},
			{"u 1 a, d 1 ?, k 2 ?", "delete 1, 2 a"},
			{"d 1 ?, k 2 ?, d 2 ?, k 3 ?", "delete 1, delete 2, 3 ? from 1"},
		}},
		{driver.StrategyUpdate, driver.ModeMirror, []testCase{{"d 1 ?, u 1 a, u 2 b", "delete 1, 2 b"}}},
		{driver.StrategyInsert, driver.ModeMirror, []testCase{
			{"u 1 a, u 1 b", "1 a, 1 b"},
			{"d 1 ?, u 1 a", "delete 1, 1 a"},
		}},
		{driver.StrategyKeyless, driver.ModeMirror, []testCase{
			{"c 1 a, c 1 a, d 1 a", "1 a"},
			{"c 1 a, c 1 a, d 1 a, d 1 a, d 1 a", "delete 1"},
			{"d 1 a, c 1 a", "delete 1, 1 a"},
			{"c 1 a, d 1 b", "delete 1, 1 a"},
		}},
		{driver.StrategyAppend, driver.ModeMirror, []testCase{
			{"u 1 a, d 1 a, u 1 b", "1 a, 1 a deleted, 1 b"},
			{"u 1 a, u 1 ?", "1 a, 1 a"},
		}},
		{driver.StrategyUpsert, driver.ModeSoftDelete, []testCase{
			{"u 1 a 1, d 1 ? 2", "1 a 2"},
			{"d 1 ? 2, d 1 ? 3", "1 ? 2"},
			{"d 1 ? 2, u 1 a 3", "1 a null"},
		}},
		{driver.StrategyHistory, driver.ModeHistory, []testCase{
			{"u 1 a 1, u 1 b 2", "delete 1, 1 a 1 2, 1 b 2 infinity"},
			{"u 1 a 1, u 1 b 1", "delete 1, 1 b 1 infinity"},
			{"u 1 a 2, u 1 b 1", "delete 1, 1 b 2 infinity"},
			{"u 1 a 1, u 1 ? 2, d 1 ? 3", "delete 1, 1 a 1 2, 1 a 2 3"},
		}},
	} {
		for _, test := range group.cases {
			t.Run(fmt.Sprintf("strategy %d mode %d: %s", group.strategy, group.mode, test.rows), func(t *testing.T) {
				rows := parseRows(test.rows, len(newTestChange(group.strategy, group.mode).RowSchema.Columns))
				c := compactor{mode: group.mode}
				for attempt := range 2 { // bisection compacts the same rows again
					c.reset()
					change := newTestChange(group.strategy, group.mode)
					err := c.compactRows(change, rows)
					if actual := formatChange(change); err != nil || actual != test.expected {
						t.Fatalf("attempt %d: expected %q, actual %q, %v", attempt, test.expected, actual, err)
					}
				}
			})
		}
	}
}

func TestCompactRows_PartialRowAfterDelete(t *testing.T) {
	err := new(compactor).compactRows(newTestChange(driver.StrategyUpsert, driver.ModeMirror),
		parseRows("d 1 ?, u 1 ?", 2))
	if !errs.HasCode(err, errs.SinkBaseRowMissing) {
		t.Errorf("expected %s, actual %v", errs.SinkBaseRowMissing, err)
	}
}

func TestCompactRows_MergeLeavesInputUnchanged(t *testing.T) {
	rows := parseRows("u 1 a, u 1 ?", 2)
	err := new(compactor).compactRows(newTestChange(driver.StrategyUpsert, driver.ModeMirror), rows)
	if err != nil || !rows[1].IsPartial || !rows[1].Values[1].IsUnchanged() {
		t.Errorf("expected the second row to remain partial, actual %+v, %v", rows[1], err)
	}
}

const workloadKeyCount = 1000

// newWorkload returns a function that maps and compacts recordCount updates, and returns the remaining row count.
func newWorkload(t testing.TB, recordCount int) func() int {
	idField := envelope.Field{Name: "id", Schema: &envelope.Schema{Kind: envelope.Int, Type: envelope.TypeInt64}}
	textSchema := &envelope.Schema{Kind: envelope.Text, Type: envelope.TypeString}
	value := &envelope.Schema{Kind: envelope.Struct, Fields: []envelope.Field{idField}}
	key := value.Clone()
	values := []envelope.Value{{}}
	for _, name := range []string{"a", "b", "c", "d", "e", "f", "g", "h", "i"} {
		value.Fields = append(value.Fields, envelope.Field{Name: name, Schema: textSchema})
		values = append(values, envelope.StringValue("twelve bytes"))
	}
	record := &envelope.Record{
		Schema: &envelope.RecordSchema{Topic: "t", Key: key, Value: value, Table: &envelope.Table{OID: 1}},
		Op:     envelope.OpUpdate, Key: envelope.ItemsValue(values[:1]), Value: envelope.ItemsValue(values),
	}
	mapper := mapping.NewMapper[schema.BindState](&mapping.Config{TableFormat: "t"})
	var buffer mapping.Buffer[schema.BindState]
	c := new(compactor)
	change := &driver.Change{Binding: new(driver.Binding)}
	return func() int {
		buffer.Reset()
		for index := range recordCount {
			values[0] = envelope.IntValue(int64(index % workloadKeyCount))
			if err := mapper.MapRecord(&buffer, record); err != nil {
				t.Fatal(err)
			}
		}
		change.RowSchema = &buffer.Rows[0].Schema.RowSchema
		change.Rows = change.Rows[:0]
		if err := c.compactRows(change, buffer.Rows); err != nil {
			t.Fatal(err)
		}
		return len(change.Rows)
	}
}

func TestMapAndCompact_AllocatesNothingPerRow(t *testing.T) {
	run := newWorkload(t, 5000)
	if rowCount := run(); rowCount != workloadKeyCount {
		t.Errorf("expected %d rows, actual %d", workloadKeyCount, rowCount)
	}
	if allocations := testing.AllocsPerRun(3, func() { run() }); allocations > 0 {
		t.Errorf("expected 0 allocations, actual %v", allocations)
	}
}

func BenchmarkMapAndCompact(b *testing.B) {
	const recordCount = 20_000
	run := newWorkload(b, recordCount)
	for b.Loop() {
		run()
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*recordCount), "ns/row")
}
