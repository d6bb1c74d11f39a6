package questdb

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/sink/driver"
)

const (
	checkpointTable  = "walclock_bookmarks"
	ownersTable      = "walclock_owners"
	metadataTable    = "walclock_tables"
	alterationsTable = "walclock_alterations"
	versionTable     = "walclock_version"

	// epochRandomBits is the number of low bits of an epoch that distinguish concurrent claims. The high bits count the
	// connector's claims.
	epochRandomBits = 24
	// checkpointSlotCount is the number of consecutive owners that write their checkpoints to distinct rows.
	checkpointSlotCount = 8
	// tablesPerQuery keeps a statement within maxURLBytes.
	tablesPerQuery = 64
)

// stateStore implements [driver.StateStore].
type stateStore struct {
	client    *client
	connector string
	owner     *ownership
	metadata  *metadataBuffer
	// schema and views complete an earlier session's work when the checkpoint is claimed.
	schema *schemaEditor
	views  *viewManager
	// unapplied holds the tables that have been written since the last commit. It is shared with the writers.
	unapplied tableSet
}

func (s *stateStore) ClaimCheckpoint(ctx context.Context, entryNames []string) (envelope.Checkpoint, error) {
	if err := s.client.migrateMetadata(ctx); err != nil {
		return nil, err
	}
	if err := s.owner.claim(ctx, entryNames); err != nil {
		return nil, err
	}
	if err := s.schema.resumeAlterations(ctx); err != nil {
		return nil, err
	}
	metadata, err := s.metadata.load(ctx, s.connector, "")
	if err != nil {
		return nil, err
	}
	if err := s.views.upgradeViews(ctx, metadata); err != nil {
		return nil, err
	}
	entries, err := s.readEntries(ctx)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(entries, func(name, _ string) bool {
		return len(entryNames) > 0 && !slices.Contains(entryNames, name)
	})
	// Rewritten with this session's epoch, the entries take precedence over a fenced owner's later writes.
	if err := s.writeEntries(ctx, entries); err != nil {
		return nil, err
	}
	return dropRemovedEntries(entries), nil
}

// ReadCheckpoint implements [driver.StateStore].
func (s *stateStore) ReadCheckpoint(ctx context.Context) (envelope.Checkpoint, error) {
	if version, err := s.client.readMetadataVersion(ctx); version == 0 || err != nil {
		return nil, err
	}
	entries, err := s.readEntries(ctx)
	return dropRemovedEntries(entries), err
}

// readEntries returns each checkpoint entry as its latest owner stored it. A removed entry is "".
func (s *stateStore) readEntries(ctx context.Context) (envelope.Checkpoint, error) {
	rows, err := s.client.queryApplied(ctx, checkpointTable,
		fmt.Sprintf("SELECT name, value FROM %s WHERE connector = %s ORDER BY epoch", checkpointTable,
			quoteLiteral(s.connector)))
	entries := envelope.Checkpoint{}
	for _, row := range rows {
		entries[row[0].text] = row[1].text
	}
	return entries, err
}

func dropRemovedEntries(entries envelope.Checkpoint) envelope.Checkpoint {
	maps.DeleteFunc(entries, func(_, value string) bool { return value == "" })
	return entries
}

func (s *stateStore) Commit(ctx context.Context, changed envelope.Checkpoint) error {
	if len(changed)+len(s.unapplied)+len(s.metadata.pendingLines) == 0 {
		return nil
	}
	if err := s.client.waitForWAL(ctx, slices.Sorted(maps.Keys(s.unapplied))...); err != nil {
		return err
	}
	if err := s.owner.verify(ctx, s.unapplied); err != nil {
		return err
	}
	clear(s.unapplied)
	if err := s.metadata.flush(ctx); err != nil {
		return err
	}
	return s.writeEntries(ctx, changed)
}

func (s *stateStore) writeEntries(ctx context.Context, entries envelope.Checkpoint) error {
	if len(entries) == 0 {
		return nil
	}
	slot := (s.owner.epoch >> epochRandomBits) % checkpointSlotCount
	var lines []byte
	for name, value := range entries {
		lines = appendMetadataLine(lines, checkpointTable,
			newTextField("connector", s.connector), newTextField("name", name), newIntField("slot", slot),
			newIntField("epoch", s.owner.epoch), newTextField("value", value))
	}
	return s.client.postLines(ctx, lines)
}

func (s *stateStore) LoadTableMetadata(ctx context.Context, connector, target string) ([]driver.TableMetadata, error) {
	return s.metadata.load(ctx, connector, target)
}

// SaveTableMetadata only buffers entry. It is written before the next row or checkpoint.
func (s *stateStore) SaveTableMetadata(_ context.Context, entry driver.TableMetadata) error {
	s.metadata.enqueue(entry)
	return nil
}
