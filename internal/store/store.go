// Package store persists named JSON entries across restarts: in a file for one worker, or in a Kafka topic for several.
// A Put is durable when it returns, and an Entries map is never modified once it has been returned.
package store

import (
	"context"
	"encoding/json"
)

// formatVersion is that of the file, and of each record in a topic.
const formatVersion = 1

// Entries are JSON values by name.
type Entries map[string]json.RawMessage

// Store holds entries. It is safe for concurrent use.
type Store interface {
	// Entries returns the cached entries, without I/O. The caller must not change it.
	Entries() Entries
	// Put stores changes durably, and removes the entries that are nil. Entries shows them when it returns.
	Put(ctx context.Context, changes Entries) error
}

// withChanges returns a copy, since readers may still hold the original.
func (e Entries) withChanges(changes Entries) Entries {
	merged := make(Entries, len(e)+len(changes))
	for _, layer := range []Entries{e, changes} {
		for name, value := range layer {
			merged[name] = value
			if value == nil {
				delete(merged, name)
			}
		}
	}
	return merged
}
