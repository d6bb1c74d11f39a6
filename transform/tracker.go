package transform

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/rs/zerolog"

	"github.com/walclock/walclock/envelope"
)

// The names of a tracker's checkpoint entries, after its prefix.
const (
	matchedEntryName = "matched"
	tableEntryPrefix = "table."
	trackerVersion   = 1
)

// matchedEntry is the checkpoint entry that lists the IDs of the rule entries that have ever matched.
type matchedEntry struct {
	Version int      `json:"version"`
	IDs     []string `json:"ids"`
}

// Tracker is the state of one connector's name-based rules: which entries have ever matched, and which tables and
// columns they matched, so that they still apply after a rename. Every plan of the connector's chain updates it,
// dry runs included. It is safe for concurrent use.
type Tracker struct {
	prefix string

	mutex   sync.Mutex
	entries []*ruleEntry
	// hasScopes is true if a predicate is tracked, which needs state even if there is no entry.
	hasScopes bool
	// hasProtectiveRules is true if a rule masks or omits fields.
	hasProtectiveRules bool

	matchedIDs map[string]bool
	tables     *tableHistories
	// loaded holds the checkpoint entries of the last Load.
	loaded envelope.Checkpoint
	// isMatchedDirty is true if matchedIDs has changed since it was last added to a batch.
	isMatchedDirty  bool
	pendingWarnings []string
}

// NewTracker returns a tracker whose checkpoint entry names include connectorType, which distinguishes them from those
// of another connector with the same destination.
func NewTracker(connectorType string) *Tracker {
	return &Tracker{prefix: "rules." + connectorType + ".", matchedIDs: map[string]bool{}, tables: newTableHistories()}
}

// HasRules reports whether the connector has any name-based rule.
func (t *Tracker) HasRules() bool { return len(t.entries) > 0 || t.hasScopes }

// HasProtectiveRules reports whether the connector has a rule that masks or omits fields.
func (t *Tracker) HasProtectiveRules() bool { return t.hasProtectiveRules }

// Load reads the tracker's entries from checkpoint. It keeps the in-memory state of each entry that is unchanged
// since the last Load, such as what the start-up checks have matched.
func (t *Tracker) Load(checkpoint envelope.Checkpoint) error {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	loaded := envelope.Checkpoint{}
	for name, value := range checkpoint {
		suffix, isOwn := strings.CutPrefix(name, t.prefix)
		if !isOwn {
			continue
		}
		loaded[name] = value
		if value == t.loaded[name] {
			continue
		}
		if err := t.loadEntry(suffix, value); err != nil {
			return err
		}
	}
	t.loaded = loaded
	// A batch that carried a change may not have been committed.
	t.isMatchedDirty = len(t.matchedIDs) > 0 && t.marshalMatched() != loaded[t.prefix+matchedEntryName]
	for id, history := range t.tables.byID {
		if marshalEntry(history) != loaded[t.prefix+tableEntryPrefix+id] {
			t.tables.dirtyIDs[id] = true
		}
	}
	return nil
}

func (t *Tracker) loadEntry(name, value string) error {
	description := "checkpoint entry " + t.prefix + name
	if id, isTable := strings.CutPrefix(name, tableEntryPrefix); isTable {
		history := newTableHistory(id)
		err := envelope.UnmarshalVersioned([]byte(value), description, trackerVersion, history)
		history.isStored = true
		t.tables.put(history)
		return err
	}
	var matched matchedEntry
	err := envelope.UnmarshalVersioned([]byte(value), description, trackerVersion, &matched)
	for _, id := range matched.IDs {
		t.matchedIDs[id] = true
	}
	return err
}

// Persist wraps source, which includes the connector's chain. It loads the tracker at each start, and adds the
// tracker's changes to the batch whose records caused them, so that both are committed together.
func (t *Tracker) Persist(source envelope.Source) envelope.Source {
	if !t.HasRules() {
		return source
	}
	return func(ctx context.Context, from envelope.Checkpoint, deliver envelope.DeliverFunc) error {
		if err := t.Load(from); err != nil {
			return err
		}
		others := maps.Clone(from)
		maps.DeleteFunc(others, func(name, _ string) bool { return strings.HasPrefix(name, t.prefix) })
		return source(ctx, others, func(batch *envelope.Batch) error {
			tracked := *batch
			tracked.Checkpoint = envelope.Checkpoint{}
			maps.Copy(tracked.Checkpoint, batch.Checkpoint)
			tracked.ForEach = func(yield EmitFunc) error {
				if err := batch.ForEach(yield); err != nil {
					return err
				}
				maps.Copy(tracked.Checkpoint, batch.Checkpoint) // an inner tracker adds its entries during ForEach
				t.flush(zerolog.Ctx(ctx), tracked.Checkpoint)
				return nil
			}
			return deliver(&tracked)
		})
	}
}

// CopyEntries copies the tracker's entries from checkpoint to destination.
func (t *Tracker) CopyEntries(destination, checkpoint envelope.Checkpoint) {
	for name, value := range checkpoint {
		if strings.HasPrefix(name, t.prefix) {
			destination[name] = value
		}
	}
}

// flush adds the changed entries to checkpoint, and logs the pending warnings.
func (t *Tracker) flush(log *zerolog.Logger, checkpoint envelope.Checkpoint) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.isMatchedDirty {
		checkpoint[t.prefix+matchedEntryName] = t.marshalMatched()
		t.isMatchedDirty = false
	}
	for id := range t.tables.dirtyIDs {
		checkpoint[t.prefix+tableEntryPrefix+id] = marshalEntry(t.tables.byID[id])
		t.tables.byID[id].isStored = true
	}
	clear(t.tables.dirtyIDs)
	for _, warning := range t.pendingWarnings {
		log.Warn().Msg(warning)
	}
	t.pendingWarnings = nil
}

func (t *Tracker) marshalMatched() string {
	return marshalEntry(&matchedEntry{Version: trackerVersion, IDs: slices.Sorted(maps.Keys(t.matchedIDs))})
}

func marshalEntry[E matchedEntry | tableHistory](entry *E) string {
	data, _ := json.Marshal(entry) // both types hold only numbers and strings
	return string(data)
}

// markMatched requires the tracker's mutex.
func (t *Tracker) markMatched(entry *ruleEntry) {
	if !t.matchedIDs[entry.id] {
		t.matchedIDs[entry.id] = true
		t.isMatchedDirty = true
	}
}

// addWarning requires the tracker's mutex. A dry run has no logger, so the next batch logs the warning.
func (t *Tracker) addWarning(warning string) {
	if !slices.Contains(t.pendingWarnings, warning) {
		t.pendingWarnings = append(t.pendingWarnings, warning)
	}
}

// followScope is matchScope for a rule that keeps applying to a renamed table. It requires the tracker's mutex.
func (t *Tracker) followScope(key string, recordSchema *envelope.RecordSchema, selects func(tableScope) bool) bool {
	match := t.tables.matchScope(key, recordSchema, selects)
	if match.formerName != "" {
		t.addWarning(fmt.Sprintf(
			"%s still applies to table %s, which it selected as %s: add the current name to the config",
			key, recordSchema.Table, match.formerName))
	}
	return match.isSelected
}
