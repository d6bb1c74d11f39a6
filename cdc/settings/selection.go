package settings

import (
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/walclock/walclock/cdc/catalog"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
)

// SkipsOperation reports whether skipped.operations lists op.
func (c *Config) SkipsOperation(op envelope.Op) bool {
	return strings.IndexByte(c.SkippedOperations, byte(op)) >= 0
}

// SkipsUpdatesAndDeletes reports whether no record needs an old row.
func (c *Config) SkipsUpdatesAndDeletes() bool {
	return c.SkipsOperation(envelope.OpUpdate) && c.SkipsOperation(envelope.OpDelete)
}

// SelectsTable reports whether the include and exclude lists select a table.
func (c *Config) SelectsTable(name catalog.TableName) bool {
	if strings.HasPrefix(name.Name, "walclock_") || name.Name == "spatial_ref_sys" {
		return false
	}
	return c.IsSignalTable(name) || c.Schemas.Allows(name.Schema) && c.Tables.Allows(name.String())
}

// IsSignalTable reports whether name is signal.data.collection.
func (c *Config) IsSignalTable(name catalog.TableName) bool {
	return strings.EqualFold(c.SignalTable, name.String())
}

// HasIncludeList reports whether table.include.list or schema.include.list is set.
func (c *Config) HasIncludeList() bool { return len(c.Tables.Include)+len(c.Schemas.Include) > 0 }

// IncludesTableLiterally reports whether the config names the table without a wildcard.
func (c *Config) IncludesTableLiterally(name catalog.TableName) bool {
	return c.IsSignalTable(name) || c.Tables.Include.MatchLiteral(name.String())
}

// SnapshotsTable reports whether snapshot.mode and snapshot.include.collection.list require a table's snapshot.
func (c *Config) SnapshotsTable(name catalog.TableName) bool {
	return c.Snapshot.Mode != SnapshotNoData && c.Snapshot.Tables.Allows(name.String())
}

// HasPrivacyRules reports whether any column, table or schema is excluded or masked.
func (c *Config) HasPrivacyRules() bool {
	return c.HasColumnRules() || len(c.Tables.Exclude)+len(c.Schemas.Exclude) > 0
}

// HasColumnRules reports whether any column is excluded or masked.
func (c *Config) HasColumnRules() bool {
	return len(c.Columns.Include)+len(c.Columns.Exclude)+len(c.Events.Masks) > 0
}

// ManagesPublication reports whether walclock adds tables to p.
func (c *Config) ManagesPublication(p *catalog.Publication) bool {
	return c.PublicationMode == PublishFiltered || c.PublicationMode == "" && (p.IsOwned || c.HasIncludeList())
}

// UsesFailoverSlot reports whether the slot is to be synchronized to standbys.
func (c *Config) UsesFailoverSlot(serverVersion int) bool {
	if c.Failover != nil {
		return *c.Failover
	}
	isOtherHost := func(fallback *pgconn.FallbackConfig) bool {
		return fallback.Host != c.Connection.Host || fallback.Port != c.Connection.Port
	}
	return serverVersion >= 17 && slices.ContainsFunc(c.Connection.Fallbacks, isOtherHost)
}

// ResolveKeyColumns returns the columns of a table's record key: those in message.key.columns, or else schema.Key.
func (c *Config) ResolveKeyColumns(name catalog.TableName, schema *catalog.TableSchema) (key []string, err error) {
	for _, override := range c.KeyColumns {
		if !override.Table.Match(name.String()) {
			continue
		}
		for _, pattern := range override.Columns {
			isMatch := func(column catalog.Column) bool { return pattern.Match(column.Name) }
			if !slices.ContainsFunc(schema.Columns, isMatch) {
				const cause = "message.key.columns names %s, which is no published column"
				return nil, name.Errorf(errs.KeyColumnNotPublished, cause, pattern.Text).WithRemedy("correct it")
			}
			for _, column := range schema.Columns {
				if isMatch(column) && !slices.Contains(key, column.Name) {
					key = append(key, column.Name)
				}
			}
		}
	}
	if key == nil {
		key = schema.Key
	}
	return key, nil
}

// GetTopic returns a table's topic before any transform.
func (c *Config) GetTopic(name catalog.TableName) string {
	topic := strings.Join([]string{c.Events.Prefix, name.Schema, name.Name}, c.Events.Delimiter)
	return envelope.SanitizeTopicName(topic)
}

// TopicFor returns the topic of a table, which need not exist yet, and whether the lists select the table.
func (c *Config) TopicFor(schema, table string) (topic string, isSelected bool) {
	name := catalog.TableName{Schema: schema, Name: table}
	return c.GetTopic(name), c.SelectsTable(name)
}

// GetCatalogOptions returns what the connector needs of the catalog.
func (c *Config) GetCatalogOptions() catalog.LoadOptions {
	isSelected := func(r *catalog.Relation) bool { return c.SelectsTable(r.Name) }
	return catalog.LoadOptions{
		PublicationName:  c.Publication,
		IsForAllTables:   c.PublicationMode == PublishAllTables,
		IsViaRoot:        !c.CapturePartitions,
		IncludesComments: c.Events.Comments,
		NeedsColumns: func(r *catalog.Relation) bool {
			// The columns of an excluded partitioned table identify a partition that was created and detached
			// between two catalog reads.
			isNeededByRule := c.HasColumnRules() || r.IsPartitioned && c.HasPrivacyRules()
			return isNeededByRule || isSelected(r) || r.HasAncestor(isSelected)
		},
	}
}
