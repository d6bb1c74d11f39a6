package verify

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/walclock/walclock/sink/driver"
)

func newTestSpool(t *testing.T, rows map[int][]int) *spool {
	s, err := newSpool()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.close)
	for key, values := range rows {
		for _, value := range values {
			if err := s.addRow(fmt.Append(nil, key), computeDigest(fmt.Append(nil, key, value))); err != nil {
				t.Fatal(err)
			}
		}
	}
	return s
}

func TestForEachMismatchBatch_AnyBudget(t *testing.T) {
	source := map[int][]int{}
	target := map[int][]int{}
	expected := map[string]bool{}
	for key := range 20_000 {
		source[key] = []int{1, 2}
		target[key] = []int{2, 1}
	}
	for key, rows := range map[int][]int{7: nil, 8: {1}, 9: {1, 3}, 10: {1, 2, 2, 2}, -1: {5, 5}} {
		target[key] = rows
		expected[fmt.Sprint(key)] = true
	}
	a := newTestSpool(t, source)
	b := newTestSpool(t, target)
	for _, budget := range []int64{1, maxSearchBytes} {
		actual := map[string]bool{}
		batchCount := 0
		err := forEachMismatchBatch(a, b, budget, func(found []mismatch) (bool, error) {
			for _, m := range found {
				actual[m.key] = true
			}
			batchCount++
			return true, nil
		})
		if err != nil || !maps.Equal(actual, expected) || (batchCount > 1) != (budget == 1) {
			t.Errorf("budget %d: %v in %d batches, %v", budget, actual, batchCount, err)
		}
	}
}

func TestRow_DigestAndKeyCoverEveryText(t *testing.T) {
	texts := rapid.SliceOfN(rapid.SampledFrom([][]byte{nil, {}, {0}, {1}, {1, 0}, make([]byte, 200)}), 3, 3)
	same := func(a, b []byte) bool { return slices.Equal(a, b) && (a == nil) == (b == nil) }
	table := driver.TableName{Schema: "a.b", Name: "c"}
	rapid.Check(t, func(t *rapid.T) {
		var a, b row
		a.setValues(appendTable(nil, table), []int{2, 0}, texts.Draw(t, "a"))
		b.setValues(appendTable(nil, table), []int{2, 0}, texts.Draw(t, "b"))
		if (a.digest == b.digest) != slices.EqualFunc(a.texts, b.texts, same) {
			t.Fatal("the digests do not follow the texts")
		}
		read := func(text *string, expected []byte) bool {
			return text == nil && expected == nil || text != nil && expected != nil && *text == string(expected)
		}
		if key := string(a.key); getKeyTable(key) != table ||
			!slices.EqualFunc(getKeyValues(key), [][]byte{a.texts[2], a.texts[0]}, read) {
			t.Fatalf("the key %q does not read back", key)
		}
	})
}
