package catalog

import (
	"slices"

	"github.com/jackc/pgx/v5/pgtype"
)

// DriftKind is a way in which a table's rows can change without row events.
type DriftKind uint8

// The kinds of schema drift, and then those of a publication gap.
const (
	NoDrift DriftKind = iota
	TableReplaced
	PublicationMemberReplaced
	KeyChanged
	PartitionReattached
	ColumnNameReused
	ColumnPublished
	ColumnAddedWithValues
	ColumnRewritten
	TypeDefinitionChanged

	TemporarilyMissing
	PublicationInterrupted
	PossiblyUnlogged
	PossiblyAttached
)

var driftDescriptions = [...]string{
	TableReplaced:             "another table now has its name",
	PublicationMemberReplaced: "its entry in the publication has been replaced",
	KeyChanged:                "its key has changed",
	PartitionReattached:       "a partition was detached and attached again",
	ColumnNameReused:          "has the name that another column had",
	ColumnPublished:           "is now published",
	ColumnAddedWithValues:     "was added with values",
	ColumnRewritten:           "has another type, or was rewritten",
	TypeDefinitionChanged:     "an enum label or a composite type has changed",
	TemporarilyMissing:        "it was temporarily unlogged or renamed",
	PublicationInterrupted:    "the publication's options were set, or it temporarily did not include the table",
	PossiblyUnlogged:          "it was rewritten, and may have been temporarily unlogged",
	PossiblyAttached:          "it may have been temporarily attached to another table",
}

// Drift is the reason why the rows that have been sent may differ from a table's. The zero value is no drift.
type Drift struct {
	Kind DriftKind
	// Column is set for the kinds that concern one column.
	Column string
}

// String returns the reason for a log or error message.
func (d Drift) String() string {
	if d.Column != "" {
		return "column " + d.Column + " " + driftDescriptions[d.Kind]
	}
	return driftDescriptions[d.Kind]
}

// DetectDrift returns the first schema change between before and after that has changed values without row events.
// droppedColumns holds the names of columns that were dropped earlier, whose values a target retains.
func DetectDrift(before, after *TableSchema, droppedColumns []string) Drift {
	switch {
	case before.OID != after.OID:
		return Drift{Kind: TableReplaced}
	case before.MemberOID != after.MemberOID:
		return Drift{Kind: PublicationMemberReplaced}
	case !slices.Equal(before.listKeyAttnums(), after.listKeyAttnums()):
		return Drift{Kind: KeyChanged}
	case HasChangedValue(before.AttachXIDs, after.AttachXIDs):
		return Drift{Kind: PartitionReattached}
	}
	wasRewritten := HasChangedValue(before.Filenodes, after.Filenodes)
	for _, column := range after.Columns {
		if kind := detectColumnDrift(before, after, column, wasRewritten, droppedColumns); kind != NoDrift {
			return Drift{Kind: kind, Column: column.Name}
		}
	}
	hasDroppedColumn := slices.ContainsFunc(before.Columns, func(c Column) bool {
		return IndexByAttnum(after.Columns, c.Attnum) < 0
	})
	hasLostFingerprint := slices.ContainsFunc(before.TypeFingerprints, func(fingerprint uint32) bool {
		return !slices.Contains(after.TypeFingerprints, fingerprint)
	})
	if hasLostFingerprint && (!hasDroppedColumn || len(after.TypeFingerprints) > 0) {
		return Drift{Kind: TypeDefinitionChanged}
	}
	return Drift{}
}

func detectColumnDrift(
	before, after *TableSchema, column Column, wasRewritten bool, droppedColumns []string,
) DriftKind {
	index := IndexByAttnum(before.Columns, column.Attnum)
	sameNameIndex := IndexByName(before.Columns, column.Name)
	switch {
	case sameNameIndex >= 0 && sameNameIndex != index,
		sameNameIndex < 0 && slices.Contains(droppedColumns, column.Name):
		return ColumnNameReused
	case index < 0 && column.Attnum <= before.LastAttnum:
		return ColumnPublished
	case index < 0 && (column.HasMissingValue || wasRewritten):
		return ColumnAddedWithValues
	case index < 0:
		return NoDrift
	}
	previous := before.Columns[index]
	isText := func(oid uint32) bool { return oid == pgtype.TextOID || oid == pgtype.VarcharOID }
	hasOtherType := previous.Type != column.Type && (!isText(previous.Type) || !isText(column.Type))
	mayHaveOtherValues := wasRewritten && previous.Xmin != column.Xmin && !hasSameToastTable(before, after)
	if hasOtherType || mayHaveOtherValues {
		return ColumnRewritten
	}
	return NoDrift
}

// hasSameToastTable proves that no ALTER TABLE has rewritten the table.
func hasSameToastTable(before, after *TableSchema) bool {
	return before.ToastOID != 0 && before.ToastOID == after.ToastOID
}

// DetectPublicationGap returns a reason why the stream may have lacked changes of a table between before and after,
// which is its schema in c. The cause may have been reverted, so the result depends on what it leaves in the catalog.
// detachedOIDs holds the table's former partitions.
func (c *Catalog) DetectPublicationGap(before, after *TableSchema, detachedOIDs []uint32) Drift {
	isUninterrupted := func(id string) bool { return slices.Contains(after.MembershipIDs, id) }
	wasDetached := func(oid uint32) bool { return slices.Contains(detachedOIDs, oid) }
	switch {
	case !slices.ContainsFunc(before.MembershipIDs, isUninterrupted):
		return Drift{Kind: PublicationInterrupted}
	case slices.ContainsFunc(after.ListPartitionsNotIn(before), wasDetached):
		return Drift{Kind: PartitionReattached}
	case !after.IsPartitioned && c.mayHaveBeenUnlogged(before, after):
		return Drift{Kind: PossiblyUnlogged}
	case c.Publication.IsViaRoot && mayHaveBeenAttached(before, after):
		return Drift{Kind: PossiblyAttached}
	}
	return Drift{}
}

// mayHaveBeenUnlogged is true for a table with a new filenode, unless the catalog proves that no row was missed.
// The server rejects SET UNLOGGED while a publication lists the table.
func (c *Catalog) mayHaveBeenUnlogged(before, after *TableSchema) bool {
	return HasChangedValue(before.Filenodes, after.Filenodes) && after.MemberOID == 0 &&
		!hasSameToastTable(before, after) && !c.ByOID[after.OID].WasTruncated
}

// mayHaveBeenAttached reports whether one transaction has updated the pg_attribute row of every column without
// changing it, as DETACH PARTITION does.
func mayHaveBeenAttached(before, after *TableSchema) bool {
	return len(after.Columns) > 0 &&
		slices.EqualFunc(before.Columns, after.Columns, func(previous, current Column) bool {
			wasUpdated := previous.Xmin != current.Xmin && current.Xmin == after.Columns[0].Xmin
			previous.Xmin = current.Xmin
			return wasUpdated && previous == current
		})
}
