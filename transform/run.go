package transform

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"strings"

	"github.com/rs/zerolog"

	"github.com/walclock/walclock/envelope"
)

// The chain's checkpoint entries, which its source never sees. The names are stored.
const (
	entryPrefix    = "transform."
	zonesEntryName = "zones"
	entryVersion   = 1
)

// CheckpointEntry is the stored form of one of the chain's checkpoint entries. Each entry uses some of the members.
type CheckpointEntry struct {
	Version int `json:"version"`
	// Zones holds the fingerprint of each zone that has been used.
	Zones map[string]string `json:"zones,omitempty"`
	// ZoneYears holds [tz.Zone.DigestYears] of each zone whose rules no source server has given.
	ZoneYears map[string][]byte `json:"zone_years,omitempty"`
	// Topics holds four bytes of hash for each topic that a router has used.
	Topics []byte `json:"topics,omitempty"`
	// CompleteLSN is the position at which a router first saw a table outside a snapshot, or saw a snapshot end.
	CompleteLSN envelope.LSN `json:"completeLSN,omitempty"`

	isDirty bool
}

// MarkDirty causes the entry to be committed after the current transaction.
func (e *CheckpointEntry) MarkDirty() { e.isDirty = true }

// Run is the state that the steps of a chain share from one start of its source until that source returns.
// It is used by one goroutine.
type Run struct {
	Log *zerolog.Logger
	// Arena and OldRow are reset before each input record.
	Arena  envelope.Arena
	OldRow OldRow
	// Zones resolves the time zones of the steps and of the rows.
	Zones *ZoneCache

	entries checkpointEntries
	// stepStates holds the values of [GetStepState].
	stepStates map[stepStateKey]any
}

func newRun(ctx context.Context) *Run {
	entries := checkpointEntries{}
	return &Run{
		Log: zerolog.Ctx(ctx), Zones: newZoneCache(ctx, entries), entries: entries, stepStates: map[stepStateKey]any{},
	}
}

// GetCheckpointEntry returns the chain's entry with the given name, and creates it if it does not exist.
func (run *Run) GetCheckpointEntry(name string) *CheckpointEntry { return run.entries.get(name) }

// checkpointEntries holds the chain's entries by name, without entryPrefix.
type checkpointEntries map[string]*CheckpointEntry

func (e checkpointEntries) get(name string) *CheckpointEntry {
	if e[name] == nil {
		e[name] = &CheckpointEntry{Version: entryVersion, Zones: map[string]string{}}
	}
	return e[name]
}

// load reads the chain's entries from checkpoint, and returns the other entries.
func (e checkpointEntries) load(checkpoint envelope.Checkpoint) (others envelope.Checkpoint, _ error) {
	others = maps.Clone(checkpoint)
	for fullName, stored := range checkpoint {
		name, isOwn := strings.CutPrefix(fullName, entryPrefix)
		if !isOwn {
			continue
		}
		delete(others, fullName)
		err := envelope.UnmarshalVersioned([]byte(stored), "checkpoint entry "+fullName, entryVersion, e.get(name))
		if err != nil {
			return nil, err
		}
	}
	return others, nil
}

// deliverDirty delivers the dirty entries, if there are any, in a batch without records.
func (e checkpointEntries) deliverDirty(deliver envelope.DeliverFunc) error {
	changed := envelope.Checkpoint{}
	for name, entry := range e {
		if entry.isDirty {
			stored, err := json.Marshal(entry)
			if err != nil {
				return fmt.Errorf("encode checkpoint entry %s: %w", entryPrefix+name, err)
			}
			changed[entryPrefix+name] = string(stored)
			entry.isDirty = false
		}
	}
	if len(changed) == 0 {
		return nil
	}
	return deliver(&envelope.Batch{Checkpoint: changed, ForEach: func(EmitFunc) error { return nil }})
}

type stepStateKey struct {
	stateType reflect.Type
	name      string
}

// GetStepState returns the run's state of type T with the given name, which the plans of a step share.
// The first call for a type and name creates it with newState.
func GetStepState[T any](run *Run, name string, newState func() T) T {
	key := stepStateKey{stateType: reflect.TypeFor[T](), name: name}
	state, exists := run.stepStates[key].(T)
	if !exists {
		state = newState()
		run.stepStates[key] = state
	}
	return state
}

// OldRow is the before image that ExtractNewRecordState has removed from the current record.
type OldRow struct {
	Schema *envelope.Schema
	Values []envelope.Value // nil if the record had none
}
