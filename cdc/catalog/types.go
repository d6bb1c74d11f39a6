package catalog

import (
	"context"
	"fmt"
	"hash/fnv"
	"slices"

	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/connect"
)

// Types holds data types by OID.
type Types map[uint32]*DataType

// DataType is a row of pg_type.
type DataType struct {
	// Name is as in [envelope.Origin], and UnqualifiedName is typname.
	Name, UnqualifiedName string
	// BaseOID and Modifier are the base type of a domain.
	BaseOID  uint32
	Modifier int32
	// ElementOID is the element type of an array.
	ElementOID uint32
	Labels     []string
	LabelOIDs  []uint32
	// ComponentOIDs holds the attribute types of a composite, or the subtype of a range.
	ComponentOIDs []uint32
	// Attnums lists the attribute numbers of a composite.
	Attnums string
}

func (t *DataType) listDependencies() []uint32 {
	return append([]uint32{t.BaseOID, t.ElementOID}, t.ComponentOIDs...)
}

// droppedType replaces a type that no longer exists. Its values are sent as text.
var droppedType = &DataType{Name: "text", UnqualifiedName: "text"}

// IsDropped reports whether the type was missing from the source when it was loaded.
func (types Types) IsDropped(oid uint32) bool { return types[oid] == droppedType }

// LoadForColumns loads those types of columns that are not loaded yet.
func (types Types) LoadForColumns(ctx context.Context, conn *sourcedb.Conn, columns []Column) error {
	oids := make([]uint32, len(columns))
	for i, column := range columns {
		oids[i] = column.Type
	}
	return types.load(ctx, conn, oids)
}

// load reads the types that are not loaded yet, and their dependencies. It overwrites oids.
func (types Types) load(ctx context.Context, conn *sourcedb.Conn, oids []uint32) error {
	oids = slices.DeleteFunc(oids, func(oid uint32) bool { return oid == 0 || types[oid] != nil })
	slices.Sort(oids)
	oids = slices.Compact(oids)
	if len(oids) == 0 {
		return nil
	}
	for _, oid := range oids {
		types[oid] = droppedType
	}
	var oid uint32
	var row DataType
	var dependencies []uint32
	targets := []any{
		&oid, &row.Name, &row.UnqualifiedName, &row.BaseOID, &row.Modifier, &row.ElementOID,
		&row.Labels, &row.LabelOIDs, &row.ComponentOIDs, &row.Attnums,
	}
	err := conn.ForEachRow(ctx, typesQuery, []any{oids}, targets, func() {
		types[oid] = new(row)
		dependencies = append(dependencies, row.listDependencies()...)
	})
	if err != nil {
		return fmt.Errorf("read pg_type: %w", err)
	}
	return types.load(ctx, conn, dependencies)
}

// addFingerprints adds to a sorted set a hash of each enum label and composite layout that determines the text of the
// type's values. When a hash disappears, values have changed without row events. The hashes are stored.
func (types Types) addFingerprints(fingerprints []uint32, oid uint32) []uint32 {
	dataType := types[oid]
	if dataType == nil {
		return fingerprints
	}
	add := func(id uint32, text string) {
		digest := fnv.New32a()
		fmt.Fprint(digest, id, " ", text)
		if index, isFound := slices.BinarySearch(fingerprints, digest.Sum32()); !isFound {
			fingerprints = slices.Insert(fingerprints, index, digest.Sum32())
		}
	}
	for i, label := range dataType.Labels {
		add(dataType.LabelOIDs[i], label)
	}
	if dataType.Attnums != "" {
		add(oid, dataType.Attnums)
	}
	for _, dependency := range dataType.listDependencies() {
		fingerprints = types.addFingerprints(fingerprints, dependency)
	}
	return fingerprints
}

// Contains reports whether the type oid is componentOID, or depends on it at any depth.
func (types Types) Contains(oid, componentOID uint32) bool {
	if oid == componentOID {
		return true
	}
	containsComponent := func(dependency uint32) bool { return types.Contains(dependency, componentOID) }
	return types[oid] != nil && slices.ContainsFunc(types[oid].listDependencies(), containsComponent)
}

// NewColumnSchema returns the record schema of a column. A domain has the schema of its base type.
func (types Types) NewColumnSchema(column Column, modes connect.Modes) *envelope.Schema {
	properties := connect.Column{Optional: !column.IsNotNull, Default: column.Default}
	oid := column.Type
	modifier := column.Modifier
	for {
		dataType := types[oid]
		switch {
		case dataType.BaseOID != 0:
			// Debezium gives a domain's column no default, and the key's schema determines a record's partition.
			oid = dataType.BaseOID
			modifier = max(modifier, dataType.Modifier)
			properties.Default = ""
		case dataType.ElementOID != 0 && !properties.Array:
			oid = dataType.ElementOID
			properties.Array = true
		default:
			properties.Labels = dataType.Labels
			return connect.NewColumnSchema(connect.NewOrigin(dataType.Name, modifier), modes, properties)
		}
	}
}
