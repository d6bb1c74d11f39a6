package schema

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/sink/driver"
)

// snapshotMetadata is the stored form of a tracked snapshot. Its [driver.TableMetadata] has an empty Target.
type snapshotMetadata struct {
	Version        int               `json:"version"`
	Begin          envelope.Position `json:"begin"`
	IsFirst        bool              `json:"first,omitempty"`
	KeyColumnCount int               `json:"keys"`
	IsRouted       bool              `json:"routed,omitempty"`
}

// ComputeSnapshotID returns the [driver.Snapshot.ID] of a connector's snapshots of a source table.
func ComputeSnapshotID(connector, sourceID string) string {
	sum := sha256.Sum256([]byte(connector + "\x00" + sourceID))
	return hex.EncodeToString(sum[:10])
}

// SnapshotStore caches this connector's tracked snapshots, and writes them through to the target.
type SnapshotStore struct {
	connector string
	state     driver.StateStore
	bySource  map[string]*driver.Snapshot
}

// Find returns the tracked snapshot of a source table, or nil.
func (s *SnapshotStore) Find(sourceID string) *driver.Snapshot { return s.bySource[sourceID] }

func (s *SnapshotStore) decodeSnapshot(metadata driver.TableMetadata) error {
	var stored snapshotMetadata
	if err := decodeState(metadata, &stored); err != nil {
		return err
	}
	s.bySource[metadata.Source] = &driver.Snapshot{
		ID:             ComputeSnapshotID(s.connector, metadata.Source),
		Begin:          stored.Begin,
		IsFirst:        stored.IsFirst,
		KeyColumnCount: stored.KeyColumnCount,
		IsRouted:       stored.IsRouted,
	}
	return nil
}

// Save stores snapshot in the current transaction.
func (s *SnapshotStore) Save(ctx context.Context, sourceID string, snapshot *driver.Snapshot) error {
	s.bySource[sourceID] = snapshot
	state, _ := json.Marshal(snapshotMetadata{ // every field can be encoded
		Version:        metadataVersion,
		Begin:          snapshot.Begin,
		IsFirst:        snapshot.IsFirst,
		KeyColumnCount: snapshot.KeyColumnCount,
		IsRouted:       snapshot.IsRouted,
	})
	metadata := driver.TableMetadata{Connector: s.connector, Source: sourceID, State: string(state)}
	return s.state.SaveTableMetadata(ctx, metadata)
}

// Remove deletes the tracked snapshot of a source table in the current transaction.
func (s *SnapshotStore) Remove(ctx context.Context, sourceID string) error {
	delete(s.bySource, sourceID)
	return s.state.SaveTableMetadata(ctx, driver.TableMetadata{Connector: s.connector, Source: sourceID})
}
