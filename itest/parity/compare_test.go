package parity

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// normalizationRules replace timestamps, positions and the version with constants. Whether a snapshot row is first or
// last also depends on its position.
var normalizationRules = []struct {
	pattern     *regexp.Regexp
	replacement string
}{
	{regexp.MustCompile(`"(ts_ms|ts_us|ts_ns|lsn)":\d+`), `"$1":0`},
	{regexp.MustCompile(`"sequence":"\[[^\]]*\]"`), `"sequence":""`},
	{regexp.MustCompile(`"source":\{"version":"[^"]*"`), `"source":{"version":""`},
	{regexp.MustCompile(`"snapshot":"(?:true|first|last)\w*"(.*)"txId":\d+`), `"snapshot":"true"$1"txId":0`},
	// Debezium leaves it to replace.null.with.default to write "false".
	{regexp.MustCompile(`"snapshot":null`), `"snapshot":"false"`},
}

var (
	// longFloatPattern is one for which Java before 19 may print more digits than it needs.
	longFloatPattern = regexp.MustCompile(`\d\.\d{14,}E\d+`)
	// headerTimePattern is one of Connect's own. Connect infers its type from its value, and prints a date before 1970
	// as a time.
	headerTimePattern = regexp.MustCompile(`":[-+]?\d+[-:][\dT:.Z-]+`)
)

func formatShortestFloat(number string) string {
	f, _ := strconv.ParseFloat(number, 64)
	return strconv.FormatFloat(f, 'E', -1, 64)
}

// normalizedRecord holds the parts of a record that must be equal for both connectors.
type normalizedRecord struct{ key, value, headers, partition string }

// normalizeRecords applies normalizationRules, and sorts by row while keeping the order of each row's records.
func normalizeRecords(records []*kgo.Record) []normalizedRecord {
	var all []normalizedRecord
	for _, r := range records {
		c := normalizedRecord{
			key: string(r.Key), value: longFloatPattern.ReplaceAllStringFunc(string(r.Value), formatShortestFloat),
		}
		for _, rule := range normalizationRules {
			c.value = rule.pattern.ReplaceAllString(c.value, rule.replacement)
		}
		for _, h := range r.Headers {
			if !strings.HasPrefix(h.Key, "walclock.") && h.Key != "__debezium.context.runId" {
				c.headers += fmt.Sprintf("%s=%s ", h.Key, headerTimePattern.ReplaceAll(h.Value, []byte(`":TIME`)))
			}
		}
		if r.Key != nil {
			c.partition = fmt.Sprint(r.Partition)
		}
		all = append(all, c)
	}
	slices.SortStableFunc(all, func(a, b normalizedRecord) int {
		return strings.Compare(a.getSortKey(), b.getSortKey())
	})
	return all
}

var (
	rowIDPattern     = regexp.MustCompile(`"id":\d+`)
	operationPattern = regexp.MustCompile(`"op":"."`)
)

// getSortKey identifies the row. Records without a key have no order across partitions, so the whole value is included.
func (c normalizedRecord) getSortKey() string {
	if c.key == "" {
		return rowIDPattern.FindString(c.value) + " " + operationPattern.FindString(c.value) + " " + c.value
	}
	return rowIDPattern.FindString(c.key)
}

func assertRecordsEqual(t *testing.T, debeziumRecords, walclockRecords []*kgo.Record) {
	t.Helper()
	expected := normalizeRecords(debeziumRecords)
	actual := normalizeRecords(walclockRecords)
	if len(expected) != len(actual) {
		t.Fatalf("Debezium wrote %d records, and walclock %d", len(expected), len(actual))
	}
	differences := map[string]string{} // one example for each JSON path
	for i, expectedRecord := range expected {
		actualRecord := actual[i]
		op := operationPattern.FindString(expectedRecord.value)
		for path, texts := range map[string][2]string{
			"key":       {expectedRecord.key, actualRecord.key},
			"value":     {expectedRecord.value, actualRecord.value},
			"headers":   {expectedRecord.headers, actualRecord.headers},
			"partition": {expectedRecord.partition, actualRecord.partition},
		} {
			collectDifferences(differences, op+" "+path, []byte(texts[0]), []byte(texts[1]))
		}
	}
	for _, path := range slices.Sorted(maps.Keys(differences)) {
		t.Errorf("%s: %s", path, differences[path])
	}
}

// collectDifferences records the smallest parts of two JSON texts that differ.
func collectDifferences(differences map[string]string, path string, expected, actual []byte) {
	if bytes.Equal(expected, actual) {
		return
	}
	expectedParts := splitJSON(expected)
	actualParts := splitJSON(actual)
	if expectedParts == nil || actualParts == nil ||
		maps.EqualFunc(expectedParts, actualParts, func(a, b json.RawMessage) bool { return bytes.Equal(a, b) }) {
		differences[path] = fmt.Sprintf("Debezium %.300s, walclock %.300s", expected, actual)
		return
	}
	for _, name := range append(slices.Collect(maps.Keys(expectedParts)), slices.Collect(maps.Keys(actualParts))...) {
		collectDifferences(differences, path+"."+name, expectedParts[name], actualParts[name])
	}
}

// splitJSON returns an object's members, or a schema's fields by their names.
func splitJSON(text []byte) (members map[string]json.RawMessage) {
	var fields []json.RawMessage
	if json.Unmarshal(text, &members) == nil || json.Unmarshal(text, &fields) != nil {
		return members
	}
	members = map[string]json.RawMessage{}
	for _, field := range fields {
		var named struct{ Field string }
		if json.Unmarshal(field, &named) != nil || named.Field == "" {
			return nil
		}
		members[named.Field] = field
	}
	return members
}
