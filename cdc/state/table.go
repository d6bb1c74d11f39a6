package state

import (
	"encoding/json"
	"math"
	"slices"

	"github.com/walclock/walclock/cdc/catalog"
	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
)

// Table is the state of one captured table name, and its checkpoint entry.
type Table struct {
	Version int                 `json:"version"`
	Name    catalog.TableName   `json:"name"`
	Schema  catalog.TableSchema `json:"now"`
	// EarlierSchemas holds the versions that changes still in the slot may need, oldest first.
	EarlierSchemas []SchemaVersion `json:"earlier,omitempty"`
	// DroppedColumns holds the names of dropped columns, whose values a target may retain.
	DroppedColumns []string `json:"retired,omitempty"`
	// DetachedOIDs holds the former partitions, whose rows a target may retain.
	DetachedOIDs []uint32 `json:"detached,omitempty"`
	// Retention is set for a partitioned table.
	Retention *Retention `json:"retention,omitempty"`
	// FormerParentOID is the table from which this one was detached, whose own state may be removed first.
	FormerParentOID uint32 `json:"formerParent,omitempty"`
	// FilenodesXmin is the xmin of a snapshot in which a partitioned table had Schema.Filenodes, or 0.
	FilenodesXmin sourcedb.FullXID `json:"horizon,omitempty"`

	// The next four fields determine the [Phase]. Only the methods in phase.go write them.

	// DroppedAtLSN is an LSN by which no published table had this name, or 0.
	DroppedAtLSN    envelope.LSN      `json:"goneBy,omitempty"`
	PendingSnapshot *SnapshotRequest  `json:"want,omitempty"`
	ActiveSnapshot  *SnapshotProgress `json:"copy,omitempty"`
	// UsesCatchUpCursor is true from the start of a snapshot until the deferred changes have been delivered.
	UsesCatchUpCursor bool `json:"behind,omitempty"`

	// ConfigFingerprint is a digest of what the config makes of the table's rows.
	ConfigFingerprint string `json:"outcome,omitempty"`
	// Topics is read by sinks, to attribute a topic whose records have all expired to this table.
	Topics envelope.TableTopics `json:"topics,omitzero"`

	// Generation is incremented whenever the table's plans must be compiled again.
	Generation int `json:"-"`
	// hasCurrentFingerprint is true if ConfigFingerprint and Topics were computed in this Generation.
	hasCurrentFingerprint bool
}

// SchemaVersion is a schema that applies to commits below UntilLSN.
type SchemaVersion struct {
	catalog.TableSchema
	UntilLSN envelope.LSN `json:"until"`
}

// IsCapturedAs reports whether the relation with this OID currently has the table's name.
func (t *Table) IsCapturedAs(oid uint32) bool { return !t.IsDropped() && t.Schema.OID == oid }

// InvalidatePlans increments Generation.
func (t *Table) InvalidatePlans() {
	t.Generation++
	t.hasCurrentFingerprint = false
}

// HasCurrentFingerprint reports whether SetFingerprint was called in this Generation.
func (t *Table) HasCurrentFingerprint() bool { return t.hasCurrentFingerprint }

// SetFingerprint records what the config makes of the current schema.
func (t *Table) SetFingerprint(fingerprint string, topics envelope.TableTopics) {
	t.ConfigFingerprint = fingerprint
	t.Topics = topics
	t.hasCurrentFingerprint = true
}

// DetectDrift returns why the rows sent so far may differ from those of the table, which has schema in cat.
func (t *Table) DetectDrift(cat *catalog.Catalog, schema *catalog.TableSchema) catalog.Drift {
	if drift := catalog.DetectDrift(&t.Schema, schema, t.DroppedColumns); drift.Kind != catalog.NoDrift {
		return drift
	}
	if t.IsDropped() {
		return catalog.Drift{Kind: catalog.TemporarilyMissing}
	}
	return cat.DetectPublicationGap(&t.Schema, schema, t.DetachedOIDs)
}

// UpdateSchema records the schema that the table has in cat.
func (t *Table) UpdateSchema(cat *catalog.Catalog, schema catalog.TableSchema) {
	t.DetachedOIDs = append(t.DetachedOIDs, t.Schema.ListPartitionsNotIn(&schema)...)
	t.DetachedOIDs = slices.DeleteFunc(t.DetachedOIDs, func(oid uint32) bool {
		_, isAttached := schema.Filenodes[oid]
		return isAttached || cat.ByOID[oid] == nil
	})
	if !t.Schema.DecodesLike(&schema) {
		t.EarlierSchemas = append(t.EarlierSchemas, SchemaVersion{t.Schema, cat.LSN})
	}
	for _, column := range t.Schema.Columns {
		if catalog.IndexByAttnum(schema.Columns, column.Attnum) < 0 {
			t.DroppedColumns = append(t.DroppedColumns, column.Name)
		}
	}
	t.DroppedColumns = slices.DeleteFunc(t.DroppedColumns, func(name string) bool {
		return catalog.IndexByName(schema.Columns, name) >= 0
	})
	t.Schema = schema
	t.markRestored()
	t.InvalidatePlans()
}

// ListSchemaVersions returns the schemas that relation oid may have had at commitLSN, oldest first. t may be nil.
func (t *Table) ListSchemaVersions(oid uint32, commitLSN envelope.LSN) []SchemaVersion {
	if t == nil {
		return nil
	}
	versions := append(slices.Clone(t.EarlierSchemas), SchemaVersion{t.Schema, math.MaxUint64})
	return slices.DeleteFunc(versions, func(version SchemaVersion) bool {
		return version.OID != oid || version.UntilLSN <= commitLSN
	})
}

// formatTableEntry returns the checkpoint entry of t. That of a nil table is empty, which deletes the entry.
func formatTableEntry(t *Table) string {
	if t == nil {
		return ""
	}
	t.Version = envelope.TableCheckpointVersion
	data, _ := json.Marshal(t) // it holds only numbers and strings
	return string(data)
}

func parseTableEntry(entryName, value string) (*Table, error) {
	t := &Table{}
	err := envelope.UnmarshalVersioned([]byte(value), "checkpoint "+entryName, envelope.TableCheckpointVersion, t)
	if err != nil {
		return nil, err
	}
	if !t.Retention.isValid() {
		return nil, t.Name.Errorf(errs.FormatUnreadable, "checkpoint %s holds invalid partition bounds", entryName).
			WithRemedy("restore the checkpoint, or start again under another connector name")
	}
	return t, nil
}

// ParseTable returns the stored state of one table, or nil if the checkpoint has none.
func ParseTable(checkpoint envelope.Checkpoint, name catalog.TableName) (*Table, error) {
	entryName := envelope.FormatTableEntryName(name.Quote())
	if checkpoint[entryName] == "" {
		return nil, nil
	}
	return parseTableEntry(entryName, checkpoint[entryName])
}
