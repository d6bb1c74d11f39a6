package cache

import (
	"maps"
	"testing"
)

func TestMapPut_ClearsWhenFull(t *testing.T) {
	const maxEntries = 2
	var actual Map[string, int]
	for i, step := range []struct {
		key      string
		expected map[string]int
	}{
		{"a", map[string]int{"a": 0}},
		{"b", map[string]int{"a": 0, "b": 1}},
		{"c", map[string]int{"c": 2}},
		{"a", map[string]int{"c": 2, "a": 3}},
	} {
		actual.Put(step.key, i, maxEntries)
		if !maps.Equal(actual, step.expected) {
			t.Fatalf("after Put(%q, %d): expected %v, actual %v", step.key, i, step.expected, actual)
		}
	}
}
