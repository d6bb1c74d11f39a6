package privacy

import (
	"cmp"
	"maps"
	"slices"

	"github.com/walclock/walclock/cdc/catalog"
)

// propagateThroughPartitions gives each partition the aliases of its ancestors. Under publish_via_partition_root a
// partition's rows arrive under its ancestor's name, so the ancestor's columns also get the partitions' rules.
func propagateThroughPartitions(l *Lineage, cat *catalog.Catalog) {
	for _, root := range cat.Relations {
		if root.Parent != nil || !root.IsPartitioned {
			continue
		}
		partitions := root.ListTree()[1:] // each after its parent
		for _, partition := range slices.Backward(partitions) {
			if cat.Publication.IsViaRoot {
				inheritFromPartition(l, l.relations[partition.Parent.OID], l.relations[partition.OID])
			}
		}
		for _, partition := range partitions {
			l.relations[partition.OID].inheritFromParent(l.relations[partition.Parent.OID])
		}
	}
}

// propagateToInheritors gives the column rules of parent to the tables that inherit from it, at any depth: their rows
// are parent's rows too, and are captured under their own names.
func propagateToInheritors(l *Lineage, cat *catalog.Catalog, parent *catalog.Relation) {
	for _, inheritor := range parent.Inheritors {
		child := cat.ByOID[inheritor.OID]
		if child == nil {
			continue
		}
		for _, from := range l.relations[parent.OID].Columns {
			if len(from.Aliases) == 0 || from.DroppedLSN != 0 {
				continue
			}
			if to := l.relations[child.OID].findColumn(from.Name); to != nil {
				to.Aliases = appendUnique(to.Aliases, from.Aliases...)
			}
		}
		propagateToInheritors(l, cat, child)
	}
}

// inheritFromPartition copies only the aliases that give a stricter rule, which bounds their number.
func inheritFromPartition(l *Lineage, parent, partition *relationLineage) {
	for _, from := range partition.Columns {
		if len(from.Aliases) == 0 || from.DroppedLSN != 0 {
			continue
		}
		rule := l.matcher.matchStrictest(from.Aliases)
		to := parent.findColumn(from.Name)
		if to != nil && rule.getStrictness() > l.matcher.matchStrictest(to.Aliases).getStrictness() {
			to.Aliases = appendUnique(to.Aliases, rule.matchedName)
		}
	}
}

func (r *relationLineage) inheritFromParent(parent *relationLineage) {
	r.inheritTableNames(parent)
	for _, from := range parent.Columns {
		if !from.isProtected() || from.DroppedLSN != 0 {
			continue
		}
		if to := r.findColumn(from.Name); to != nil {
			to.inherit(from)
		}
	}
}

func (r *relationLineage) inheritTableNames(parent *relationLineage) {
	r.Aliases = appendUnique(r.Aliases, parent.Name)
	if parent.CapturedAs != parent.Name {
		r.Aliases = appendUnique(r.Aliases, parent.Aliases...)
	}
}

func (c *columnLineage) inherit(from columnLineage) {
	c.Aliases = appendUnique(c.Aliases, from.Aliases...)
	c.OmittedAs = cmp.Or(c.OmittedAs, from.OmittedAs)
}

// mayBeNewlyDetached reports whether r may have been a partition for a time that no catalog read has covered.
// PostgreSQL keeps no record of a former parent, but DETACH PARTITION updates the pg_attribute row of every column.
func mayBeNewlyDetached(l *Lineage, r *catalog.Relation) bool {
	if r.Parent != nil || !r.AreAllColumnsAltered {
		return false
	}
	record := l.relations[r.OID]
	if record == nil {
		return l.hasObserved || l.newestOID != 0 && r.OID > l.newestOID
	}
	isUnchanged := func(c catalog.Attribute) bool {
		return int(c.Attnum) <= len(record.Columns) && record.Columns[c.Attnum-1].Xmin == c.Xmin
	}
	return len(record.Columns) > 0 && !slices.ContainsFunc(r.Columns, isUnchanged)
}

// inheritAfterDetach protects the former partitions that the lineage has not seen attached: those that a stored table
// schema lists, and each of candidates that resembles a protected partitioned table.
// previous holds the protected tables as they were before cat.
func inheritAfterDetach(
	l *Lineage, cat *catalog.Catalog, candidates []*relationLineage, previous map[uint32]*relationLineage,
) {
	for oid, rootOID := range l.formerRoots {
		r := cat.ByOID[oid]
		root := l.relations[rootOID]
		if r != nil && r.Parent == nil && root != nil && l.isProtected(root) && !l.relations[oid].hasInherited(root) {
			l.relations[oid].inheritFromFormerParent(root, cmp.Or(previous[rootOID], root))
		}
	}
	clear(l.formerRoots)
	if len(candidates) == 0 {
		return
	}
	for _, oid := range slices.Sorted(maps.Keys(l.relations)) {
		parent := l.relations[oid]
		if !parent.Partitioned || !l.isProtected(parent) {
			continue
		}
		earlier := cmp.Or(previous[oid], parent)
		for _, candidate := range candidates {
			resembles := candidate.resembles(parent) || candidate.resembles(earlier)
			if candidate != parent && resembles && !candidate.hasInherited(parent) {
				candidate.inheritFromFormerParent(parent, earlier)
			}
		}
	}
}

// hasInherited reports whether r has an alias, and every protected column, of parent already.
func (r *relationLineage) hasInherited(parent *relationLineage) bool {
	isAlias := func(name catalog.TableName) bool { return slices.Contains(r.Aliases, name) }
	isMissing := func(from columnLineage) bool {
		sharesAlias := func(to columnLineage) bool {
			return slices.ContainsFunc(to.Aliases, func(name string) bool {
				return slices.Contains(from.Aliases, name)
			})
		}
		return len(from.Aliases) > 0 && from.DroppedLSN == 0 && !slices.ContainsFunc(r.Columns, sharesAlias)
	}
	return slices.ContainsFunc(parent.listNames(), isAlias) && !slices.ContainsFunc(parent.Columns, isMissing)
}

func listExistingColumns(columns []columnLineage) []columnLineage {
	return slices.DeleteFunc(slices.Clone(columns), func(c columnLineage) bool { return c.DroppedLSN != 0 })
}

// resembles reports whether r has the column types of parent in order, or most of its columns by name and type.
func (r *relationLineage) resembles(parent *relationLineage) bool {
	expected := listExistingColumns(parent.Columns)
	hasSameTypes := len(r.Columns) >= len(expected)
	sameNameCount := 0
	for i, from := range expected {
		hasSameTypes = hasSameTypes && (r.Columns[i].Type == from.Type || r.Columns[i].Type == 0)
		if to := r.findColumn(from.Name); to != nil && to.Type == from.Type {
			sameNameCount++
		}
	}
	return len(expected) > 0 && (hasSameTypes || 2*sameNameCount > len(expected))
}

// inheritFromFormerParent maps the protected columns of parent to those of r, which was detached at some time between
// the states earlier and parent. Either table may have renamed columns since, so a column is found both by its names
// and by its ordinal: PARTITION OF numbers the parent's existing columns from 1.
func (r *relationLineage) inheritFromFormerParent(parent, earlier *relationLineage) {
	r.inheritTableNames(parent)
	for index, from := range parent.Columns {
		wasDroppedEarlier := index < len(earlier.Columns) && earlier.Columns[index].DroppedLSN != 0
		if !from.isProtected() || wasDroppedEarlier {
			continue
		}
		names := []string{from.Name}
		if index < len(earlier.Columns) {
			names = append(names, earlier.Columns[index].Name)
		}
		earlierPrefix := earlier.Columns[:min(index, len(earlier.Columns))]
		minOrdinal := len(listExistingColumns(parent.Columns[:index]))
		maxOrdinal := index - len(earlierPrefix) + len(listExistingColumns(earlierPrefix))
		isFoundByName := false
		for ordinal := range r.Columns {
			if slices.Contains(names, r.Columns[ordinal].Name) {
				r.Columns[ordinal].inherit(from)
				isFoundByName = isFoundByName || ordinal >= minOrdinal && ordinal <= maxOrdinal
			}
		}
		for ordinal := minOrdinal; !isFoundByName && ordinal <= maxOrdinal && ordinal < len(r.Columns); ordinal++ {
			if r.Columns[ordinal].Type == from.Type {
				r.Columns[ordinal].inherit(from)
			}
		}
	}
}

// MayBePartitionOf reports whether a table has enough of the columns of parent to have been detached from it.
func MayBePartitionOf(table, parent *catalog.TableSchema) bool {
	var tableRecord, parentRecord relationLineage
	tableRecord.observeColumns(table, 0, false)
	parentRecord.observeColumns(parent, 0, false)
	return tableRecord.resembles(&parentRecord)
}
