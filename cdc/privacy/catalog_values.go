package privacy

import (
	"slices"

	"github.com/walclock/walclock/cdc/catalog"
)

// removeProtectedValues keeps the values of protected columns that the catalog holds, which are defaults and
// partition bounds, out of the checkpoint and the records.
func removeProtectedValues(l *Lineage, cat *catalog.Catalog) {
	for _, r := range cat.Relations {
		record := l.relations[r.OID]
		for i := 0; record.hasProtectedColumn() && i < len(r.Columns); i++ {
			if record.Columns[r.Columns[i].Attnum-1].isProtected() {
				r.Columns[i].Default = ""
				removePartitionBounds(r, r.Columns[i].Name)
			}
		}
	}
}

// removePartitionBounds makes the bounds of r's partitions unknown if its partition key has the column, or has an
// expression, which may be over the column.
func removePartitionBounds(r *catalog.Relation, column string) {
	if !slices.Contains(r.PartitionKey, column) && !slices.Contains(r.PartitionKey, "") {
		return
	}
	for _, partition := range r.Children {
		if partition.PartitionBound != "DEFAULT" {
			partition.PartitionBound = ""
		}
	}
}
