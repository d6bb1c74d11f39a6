package sink

import (
	"math/bits"
	"slices"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/sink/mapping"
)

// noIndex is the value of an index that refers to no element.
const noIndex = -1

// keyState is the net effect on one key of the rows that have been compacted so far.
type keyState struct {
	values []envelope.Value // of the first row with the key
	hash   uint64
	// rowIndex is the index of the key's latest row in Change.Rows, and deleteIndex that of its delete in
	// Change.Deletes. Each is noIndex if there is none.
	rowIndex, deleteIndex int32
	// versionMicros is the start of the key's latest version.
	versionMicros    int64
	isDeleted, isNew bool
}

// keyIndex maps keys to their states. It is an open-addressing hash table that allocates nothing once it has grown.
type keyIndex struct {
	columnIndexes []int
	slots         []int32 // 1-based indexes in states, or 0
	states        []keyState
}

// reset empties the index, and reserves capacity for maxKeyCount keys with the given columns.
func (x *keyIndex) reset(columnIndexes []int, maxKeyCount int) {
	slotCount := 1 << bits.Len(uint(2*maxKeyCount))
	clear(x.states)
	x.columnIndexes = columnIndexes
	x.states = slices.Grow(x.states[:0], maxKeyCount)
	x.slots = slices.Grow(x.slots[:0], slotCount)[:slotCount]
	clear(x.slots)
}

// findOrAdd returns the state of the key in values. isAdded is true if the index did not have the key.
func (x *keyIndex) findOrAdd(values []envelope.Value) (state *keyState, isAdded bool) {
	var hash uint64
	for _, index := range x.columnIndexes {
		hash = mapping.HashValue(hash, values[index])
	}
	mask := uint64(len(x.slots) - 1)
	for slot := hash & mask; ; slot = (slot + 1) & mask {
		if x.slots[slot] == 0 {
			x.states = append(x.states, keyState{values: values, hash: hash, rowIndex: noIndex, deleteIndex: noIndex})
			x.slots[slot] = int32(len(x.states))
			return &x.states[len(x.states)-1], true
		}
		state = &x.states[x.slots[slot]-1]
		if state.hash == hash && x.haveSameKey(state.values, values) {
			return state, false
		}
	}
}

func (x *keyIndex) haveSameKey(a, b []envelope.Value) bool {
	for _, index := range x.columnIndexes {
		if !a[index].Equal(b[index]) {
			return false
		}
	}
	return true
}
