package relational

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/sink/driver"
)

// stateStore implements [driver.StateStore].
type stateStore struct {
	dialect  *Dialect
	conn     *Conn
	tx       *transaction
	owner    *ownership
	watchdog *watchdog
}

func (s *stateStore) ReadCheckpoint(ctx context.Context) (envelope.Checkpoint, error) {
	exists, err := s.conn.Catalog.HasMetadataTables(ctx)
	if !exists || err != nil {
		return nil, err
	}
	return s.queryEntries(ctx, "TRUE")
}

func (s *stateStore) ClaimCheckpoint(ctx context.Context, entryNames []string) (envelope.Checkpoint, error) {
	return runWithResult(ctx, s.watchdog, "claim checkpoint", func(ctx context.Context) (envelope.Checkpoint, error) {
		locks := advisoryLocks{dialect: s.dialect, executor: s.conn.Executor}
		if err := locks.acquire(ctx, s.owner.id); err != nil {
			return nil, err
		}
		s.watchdog.isObservable.Store(true)
		if err := newMigrator(s.dialect, s.conn).migrate(ctx); err != nil {
			return nil, err
		}
		if err := s.owner.claim(ctx, s.conn.Executor, entryNames); err != nil {
			return nil, err
		}
		hasNoOtherOwner := fmt.Sprintf("NOT EXISTS (SELECT 1 FROM walclock_owners o "+
			"WHERE o.connector = b.connector AND o.name = b.name AND o.owner <> %d)", s.owner.id)
		return s.queryEntries(ctx, hasNoOtherOwner)
	})
}

// queryEntries returns the connector's checkpoint entries, with the alias b, that meet condition.
func (s *stateStore) queryEntries(ctx context.Context, condition string) (envelope.Checkpoint, error) {
	query := fmt.Sprintf("SELECT name, value FROM walclock_bookmarks b WHERE connector = %s AND %s",
		s.dialect.Literal(s.owner.connector), condition)
	rows, err := s.conn.Executor.Query(ctx, query)
	checkpoint := envelope.Checkpoint{}
	for _, row := range rows {
		checkpoint[row[0]] = row[1]
	}
	return checkpoint, err
}

func (s *stateStore) Commit(ctx context.Context, changed envelope.Checkpoint) error {
	if !s.tx.isOpen() && len(changed) == 0 {
		return nil
	}
	return s.watchdog.run(ctx, "commit", func(ctx context.Context) error {
		return s.tx.commit(ctx, s.saveEntriesSQL(changed)...)
	})
}

// saveEntriesSQL returns the statements that store the changed entries, and delete those whose value is empty.
func (s *stateStore) saveEntriesSQL(changed envelope.Checkpoint) (statements []string) {
	literal := s.dialect.Literal
	connector := literal(s.owner.connector)
	var deletedNames, values []string
	for _, name := range slices.Sorted(maps.Keys(changed)) {
		if changed[name] == "" {
			deletedNames = append(deletedNames, name)
		} else {
			values = append(values, "("+connector+", "+literal(name)+", "+literal(changed[name])+")")
		}
	}
	if deletedNames != nil {
		statements = append(statements,
			fmt.Sprintf("DELETE FROM walclock_bookmarks WHERE connector = %s AND name IN (%s)",
				connector, JoinList(deletedNames, literal)))
	}
	if values != nil {
		statements = append(statements, fmt.Sprintf("INSERT INTO walclock_bookmarks VALUES %s %s",
			strings.Join(values, ", "), s.dialect.OnConflict("connector, name", "value")))
	}
	return statements
}

func (s *stateStore) LoadTableMetadata(ctx context.Context, connector, target string) ([]driver.TableMetadata, error) {
	condition := "connector = " + s.dialect.Literal(connector)
	if connector == "" {
		condition = "target = " + s.dialect.Literal(target)
	}
	rows, err := runWithResult(ctx, s.watchdog, "load table metadata", func(ctx context.Context) ([][]string, error) {
		return s.conn.Executor.Query(ctx,
			"SELECT connector, target, source, state FROM walclock_tables WHERE "+condition)
	})
	var entries []driver.TableMetadata
	for _, row := range rows {
		entries = append(entries, driver.TableMetadata{
			Connector: row[0], Target: row[1], Source: row[2], State: row[3],
		})
	}
	return entries, err
}

func (s *stateStore) SaveTableMetadata(ctx context.Context, metadata driver.TableMetadata) error {
	return s.watchdog.run(ctx, "save table metadata", func(ctx context.Context) error {
		return s.tx.execMetadata(ctx, saveMetadataSQL(s.dialect, metadata))
	})
}

// saveMetadataSQL returns the statement that stores metadata, or deletes it if its State is empty.
func saveMetadataSQL(dialect *Dialect, metadata driver.TableMetadata) string {
	target := dialect.Literal(metadata.Target)
	connector := dialect.Literal(metadata.Connector)
	source := dialect.Literal(metadata.Source)
	if metadata.State == "" {
		return fmt.Sprintf("DELETE FROM walclock_tables WHERE target = %s AND connector = %s AND source = %s",
			target, connector, source)
	}
	return fmt.Sprintf("INSERT INTO walclock_tables VALUES (%s, %s, %s, %s) %s", target, connector, source,
		dialect.Literal(metadata.State), dialect.OnConflict("target, connector, source", "state"))
}
