// Package cache provides a map with a bounded entry count, for values that can be computed again.
//
// Eviction removes all entries at once. A hit therefore costs one map lookup and no recency update, which matters on
// the per-row path, and the limit is reached only by input with an unbounded number of distinct keys.
package cache

// Map is a map that [Map.Put] clears when it is full. Read it by indexing, so that m[string(bytes)] does not allocate.
// The zero value is empty and ready for use. It is not safe for concurrent use.
type Map[K comparable, V any] map[K]V

// Put stores value under key. If the map already has maxEntries entries, Put removes them all first.
func (m *Map[K, V]) Put(key K, value V, maxEntries int) {
	if *m == nil {
		*m = Map[K, V]{}
	}
	if len(*m) >= maxEntries {
		clear(*m)
	}
	(*m)[key] = value
}
