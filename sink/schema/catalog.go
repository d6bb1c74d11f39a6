package schema

import (
	"context"
	"slices"

	"github.com/rs/zerolog"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/cache"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/sink/driver"
)

// Config controls how tables are created and evolved. The fields other than Traits are documented in the sink's Config.
type Config struct {
	Traits driver.Traits

	Name                           string
	TableFormat                    string
	MergeTables                    bool
	Mode                           driver.Mode
	AutoCreate, AutoEvolve         bool
	IgnoreDeletes, IgnoreTruncates bool
}

// NeedsTable reports whether row applies to the table that its schema names, which must then exist.
func (c *Config) NeedsTable(row *Row) bool {
	if !row.Op.IsControl() {
		return true
	}
	isIgnoredTruncate := row.Op == envelope.ControlTruncate && c.IgnoreTruncates
	if isIgnoredTruncate || row.Control.IsUnsubscribed || row.Control.IsReplaced {
		return false
	}
	return !row.Schema.IsRouted || row.Position.IsZero()
}

// Table is the catalog's entry for a target table.
type Table struct {
	Name driver.TableName
	// Description is nil while the table does not exist, and is replaced by each alteration.
	Description *driver.Table

	// ActiveSchema belongs to the schema of the last row that was added to a write, and is nil after an alteration.
	// LastRunID identifies that write. The sink's writer sets both.
	ActiveSchema *BindState
	LastRunID    int

	// groups holds the write groups of Description by column signature. signatureBytes is the total length of its keys,
	// which is proportional to the size of the schemas that the groups keep reachable.
	groups         cache.Map[string, *WriteGroup]
	signatureBytes int
}

// Exists reports whether the target has the table.
func (t *Table) Exists() bool { return t.Description != nil }

func (t *Table) setDescription(description *driver.Table) {
	t.Description = description
	t.ActiveSchema = nil
	t.groups = nil
	t.signatureBytes = 0
	if description != nil {
		t.Name = description.Name
	}
}

func (t *Table) addGroup(signature string, group *WriteGroup) {
	const (
		maxGroups         = 1 << 12
		maxSignatureBytes = 2 << 20
	)
	t.signatureBytes += len(signature)
	if t.signatureBytes > maxSignatureBytes {
		t.groups = nil
		t.signatureBytes = len(signature)
	}
	t.groups.Put(signature, group, maxGroups)
}

// Catalog caches the descriptions of the target's tables, and this connector's table metadata.
type Catalog struct {
	Mappings  *MappingStore
	Snapshots *SnapshotStore

	cfg    *Config
	editor driver.SchemaEditor
	// tables holds each table under its own name and under each name that has resolved to it.
	tables map[driver.TableName]*Table
}

// LoadCatalog reads the connector's table metadata.
func LoadCatalog(ctx context.Context, cfg *Config, session *driver.Session) (*Catalog, error) {
	entries, err := session.State.LoadTableMetadata(ctx, cfg.Name, "")
	if err != nil {
		return nil, err
	}
	mappings := &MappingStore{cfg: cfg, state: session.State, bySource: map[string][]*TableMapping{}}
	snapshots := &SnapshotStore{connector: cfg.Name, state: session.State, bySource: map[string]*driver.Snapshot{}}
	for _, entry := range entries {
		if entry.Target == "" {
			err = snapshots.decodeSnapshot(entry)
		} else {
			var decoded *TableMapping
			decoded, err = decodeMapping(entry)
			mappings.bySource[entry.Source] = append(mappings.bySource[entry.Source], decoded)
		}
		if err != nil {
			return nil, err
		}
	}
	return &Catalog{
		Mappings: mappings, Snapshots: snapshots,
		cfg: cfg, editor: session.Schema, tables: map[driver.TableName]*Table{},
	}, nil
}

// ResolveRowTable returns the table that row's schema names, and caches it in row.State.
func (c *Catalog) ResolveRowTable(ctx context.Context, row *Row) (*Table, error) {
	if row.State.Table != nil {
		return row.State.Table, nil
	}
	var err error
	row.State.Table, err = c.ResolveTable(ctx, row.Schema.Name)
	return row.State.Table, err
}

// ResolveTable returns the entry for name. The table need not exist.
func (c *Catalog) ResolveTable(ctx context.Context, name driver.TableName) (*Table, error) {
	if table := c.tables[name]; table != nil {
		return table, nil
	}
	description, err := c.describeOwnTable(ctx, name)
	if err != nil {
		return nil, err
	}
	table := &Table{Name: name}
	table.setDescription(description)
	if cached := c.tables[table.Name]; cached != nil {
		table = cached
	}
	c.tables[name] = table
	c.tables[table.Name] = table
	return table, nil
}

// describeOwnTable ignores a case-insensitive match that another source has requested by its exact name: "Orders" gets
// a table of its own if orders belongs to a source table of exactly that name.
func (c *Catalog) describeOwnTable(ctx context.Context, name driver.TableName) (*driver.Table, error) {
	description, err := c.editor.DescribeTable(ctx, name)
	if err != nil || description == nil {
		return nil, err
	}
	found := description.Name
	if found.Name == name.Name && (name.Schema == "" || found.Schema == name.Schema) {
		return description, nil
	}
	mappings, err := c.Mappings.LoadByTable(ctx, found)
	isExactOwner := func(m *TableMapping) bool { return m.RequestedName != name && m.RequestedName.Name == found.Name }
	if err != nil || slices.ContainsFunc(mappings, isExactOwner) {
		return nil, err
	}
	return description, nil
}

// createTable creates table for row's schema.
func (c *Catalog) createTable(ctx context.Context, table *Table, row *Row) error {
	if !c.cfg.AutoCreate {
		return errs.SinkTableMissing.Errorf("the target has no table %s", table.Name).
			WithRemedy("create it, or let the sink do so with auto.create=true or schema.evolution=basic")
	}
	requestedName := table.Name
	if err := c.editor.CreateTable(ctx, &row.Schema.RowSchema); err != nil {
		return err
	}
	if err := c.RefreshTable(ctx, table); err != nil {
		return err
	}
	if requestedName.Name != table.Name.Name {
		return errs.SinkTableNameConflict.
			Errorf("the target does not distinguish the table names %s and %s", requestedName, table.Name).
			WithRemedy("rename one of them, with the table name format or a router")
	}
	c.tables[table.Name] = table
	zerolog.Ctx(ctx).Info().Stringer("table", table.Name).Msg("created a table in the target")
	return c.RemoveStaleMappings(ctx, table, row)
}

// RemoveStaleMappings removes every connector's mappings to an earlier table with the name of table, which has just
// been created for row.
func (c *Catalog) RemoveStaleMappings(ctx context.Context, table *Table, row *Row) error {
	mappings, err := c.Mappings.LoadByTable(ctx, table.Name)
	if err != nil {
		return err
	}
	for _, stale := range mappings {
		if stale.IsWritten && row.Op != envelope.ControlSnapshotBegin {
			zerolog.Ctx(ctx).Warn().Stringer("table", table.Name).Str("source", stale.SourceID).
				Str("written_by", stale.Connector).Msg("recreated a dropped table without its earlier rows")
		}
		if err := c.Mappings.remove(ctx, stale); err != nil {
			return err
		}
	}
	return nil
}

// RefreshTable describes table again, after this session has created, altered or replaced it.
func (c *Catalog) RefreshTable(ctx context.Context, table *Table) error {
	description, err := c.editor.DescribeTable(ctx, table.Name)
	if err != nil {
		return err
	}
	if description == nil {
		return errs.SinkTableNotVisible.Errorf("the table %s is not visible in the target", table.Name).
			WithRemedy("grant the sink's user its privileges on it")
	}
	oldID := table.Description.GetID()
	table.setDescription(description)
	return c.Mappings.replaceTableID(ctx, table.Name, oldID, description.GetID())
}

// MarkWritten records that rows of m, which may be nil, are written to its table.
func (c *Catalog) MarkWritten(ctx context.Context, m *TableMapping) error {
	if m == nil {
		return nil
	}
	tableID := c.tables[m.Table].Description.GetID()
	if m.IsWritten && m.TableID == tableID {
		return nil
	}
	m.IsWritten = true
	m.TableID = tableID
	return c.Mappings.Save(ctx, m)
}
