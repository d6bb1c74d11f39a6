package replication

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/walclock/walclock/cdc/catalog"
	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/cdc/state"
	"github.com/walclock/walclock/internal/pgclient"
)

// ErrConcurrentPublish is retryable, since connectors may share a publication.
var ErrConcurrentPublish = errors.New("another connection has just made the same change to the publication")

// Publication changes the connector's publication.
type Publication struct {
	config    *settings.Config
	lifecycle *state.Lifecycle
	// undoStatements revert the changes of a first start.
	undoStatements []string
}

// NewPublication returns a Publication that has changed nothing.
func NewPublication(config *settings.Config, lifecycle *state.Lifecycle) *Publication {
	return &Publication{config: config, lifecycle: lifecycle}
}

// Apply makes the changes that scope requires of current, in one transaction, and reports whether there were any.
func (p *Publication) Apply(
	ctx context.Context, conn *sourcedb.Conn, current *catalog.Publication, scope Scope,
) (isChanged bool, err error) {
	name := sourcedb.QuoteIdentifier(p.config.Publication)
	statements := scope.identityStatements
	undoStatement := ""
	if !current.Exists {
		statements = append(statements, formatCreatePublication(p.config.Publication, current, nil),
			"COMMENT ON PUBLICATION "+name+" IS "+sourcedb.QuoteLiteral(catalog.PublicationComment))
		undoStatement = formatDropPublication(p.config.Publication)
	}
	if scope.toUnpublish != nil {
		statements = append(statements, "ALTER PUBLICATION "+name+" DROP TABLE "+formatTableList(scope.toUnpublish))
	}
	if scope.ToPublish != nil {
		statements = append(statements, "ALTER PUBLICATION "+name+" ADD TABLE "+formatTableList(scope.ToPublish))
		if current.Exists {
			undoStatement = "ALTER PUBLICATION " + name + " DROP TABLE " + formatTableList(scope.ToPublish)
		}
	}
	if statements == nil {
		return false, nil
	}
	lockTimeout := p.config.Snapshot.LockTimeout
	if p.lifecycle.IsRunning {
		lockTimeout = sourcedb.MaxStreamPause
	}
	script := fmt.Sprintf("SET LOCAL lock_timeout = %d; %s",
		max(1, lockTimeout.Milliseconds()), strings.Join(statements, "; "))
	err = conn.WithExtraTimeout(lockTimeout).Exec(ctx, script)
	if pgclient.HasCode(err, pgclient.DuplicateObject, pgclient.UniqueViolation) {
		return false, ErrConcurrentPublish
	}
	if err != nil {
		return false, fmt.Errorf("update publication %s: %w", p.config.Publication, err)
	}
	if undoStatement != "" && !p.lifecycle.HasCheckpoint && !p.lifecycle.IsRunning {
		p.undoStatements = append(p.undoStatements, undoStatement)
	}
	return true, nil
}

// CanUndo reports whether Undo would change anything.
func (p *Publication) CanUndo() bool { return p.undoStatements != nil }

// Undo reverts what Apply has published during a first start. Only ctx limits its wait for locks, because the undo
// statements are not stored and a later attempt could not repeat them.
func (p *Publication) Undo(ctx context.Context, conn *sourcedb.Conn) error {
	for _, statement := range p.undoStatements {
		if err := pgclient.Exec(ctx, conn.Raw.PgConn(), statement); err != nil {
			return fmt.Errorf("revert publication %s: %w", p.config.Publication, err)
		}
	}
	return nil
}

func formatCreatePublication(name string, p *catalog.Publication, tables []*catalog.Relation) string {
	statement := "CREATE PUBLICATION " + sourcedb.QuoteIdentifier(name)
	if p.IsForAllTables {
		statement += " FOR ALL TABLES"
	} else if len(tables) > 0 {
		statement += " FOR TABLE " + formatTableList(tables)
	}
	statement += fmt.Sprintf(" WITH (publish_via_partition_root = %t", p.IsViaRoot)
	if p.HasStoredGenerated {
		statement += ", publish_generated_columns = stored"
	}
	return statement + ")"
}

func formatDropPublication(name string) string {
	return "DROP PUBLICATION IF EXISTS " + sourcedb.QuoteIdentifier(name)
}

// formatTableList names tables without their inheriting children, which are captured separately.
func formatTableList(tables []*catalog.Relation) string {
	names := make([]string, len(tables))
	for i, r := range tables {
		names[i] = "ONLY " + r.Name.Quote()
	}
	return strings.Join(names, ", ")
}
