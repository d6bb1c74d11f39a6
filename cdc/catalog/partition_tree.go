package catalog

import (
	"regexp"
	"slices"
	"strings"

	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/connect"
	"github.com/walclock/walclock/envelope/regions"
)

// PartitionNode is a partitioned table or a partition, with the partitions below it.
type PartitionNode struct {
	OID       uint32       `json:"oid"`
	AttachXID sourcedb.XID `json:"attachedBy,omitempty"`
	// Bound is as pg_get_expr prints it. It is empty in the root.
	Bound string `json:"bound,omitempty"`
	// Key is empty in a leaf. Its attnums are the root's, and 0 for a column that cannot be evaluated.
	Key      []envelope.RegionColumn `json:"key,omitempty"`
	Children []*PartitionNode        `json:"children,omitempty"`
}

// GetPartitionTree returns the tree at r, which is root or lies below it.
func (c *Catalog) GetPartitionTree(root, r *Relation) *PartitionNode {
	node := &PartitionNode{OID: r.OID}
	if r != root {
		node.AttachXID = r.AttachXID
		node.Bound = r.PartitionBound
	}
	for _, name := range r.PartitionKey {
		var key envelope.RegionColumn
		index := slices.IndexFunc(root.Columns, func(col Attribute) bool { return col.Name == name })
		if index >= 0 {
			schema := c.Types.NewColumnSchema(root.Columns[index].Column, connect.Modes{})
			key = envelope.RegionColumn{Attnum: root.Columns[index].Attnum, Kind: schema.Kind, Type: schema.Origin.Type}
		}
		node.Key = append(node.Key, key)
	}
	for _, child := range r.Children {
		if child.AttachXID != 0 { // otherwise DETACH CONCURRENTLY has already hidden its rows
			node.Children = append(node.Children, c.GetPartitionTree(root, child))
		}
	}
	return node
}

func (n *PartitionNode) isDefault() bool { return n.Bound == "DEFAULT" }

// getChildRegion returns those of n's rows that belong in child. If isExact is false, the bound cannot be evaluated
// and region holds every row.
func (n *PartitionNode) getChildRegion(child *PartitionNode) (region *envelope.Region, isExact bool) {
	if !child.isDefault() {
		return parseBound(child.Bound, n.Key)
	}
	region = envelope.AllRows()
	for _, sibling := range n.Children {
		if sibling == child {
			continue
		}
		siblingRegion, isExact := parseBound(sibling.Bound, n.Key)
		if !isExact {
			return envelope.AllRows(), false
		}
		region = regions.Subtract(region, siblingRegion)
	}
	return region, true
}

// GetCoveredRegion returns at least those of n's rows that some leaf below it accepts.
func (n *PartitionNode) GetCoveredRegion() (covered *envelope.Region) {
	if len(n.Key) == 0 {
		return envelope.AllRows()
	}
	for _, child := range n.Children {
		region, _ := n.getChildRegion(child)
		covered = regions.Union(covered, regions.Intersect(region, child.GetCoveredRegion()))
	}
	return covered
}

// PartitionChange is a partition that only one of two trees has.
type PartitionChange struct {
	// Region holds the partition's rows, and also others unless IsExact.
	Region             *envelope.Region
	IsExact, IsDefault bool
}

// ListMissingFrom returns the topmost partitions below n that other lacks. A partition that was detached and attached
// again counts as another one.
func (n *PartitionNode) ListMissingFrom(other *PartitionNode) (changes []PartitionChange) {
	otherChildren := map[uint32]*PartitionNode{}
	for _, child := range other.Children {
		otherChildren[child.OID] = child
	}
	for _, child := range n.Children {
		var missing []PartitionChange
		if match := otherChildren[child.OID]; match != nil && match.AttachXID == child.AttachXID {
			missing = child.ListMissingFrom(match)
		} else {
			missing = []PartitionChange{{Region: child.GetCoveredRegion(), IsExact: true, IsDefault: child.isDefault()}}
		}
		if missing == nil {
			continue
		}
		region, isExact := n.getChildRegion(child)
		for _, change := range missing {
			change.Region = regions.Intersect(change.Region, region)
			change.IsExact = change.IsExact && isExact
			changes = append(changes, change)
		}
	}
	return changes
}

// boundDatum matches a quoted literal, a number or a keyword.
var boundDatum = regexp.MustCompile(`'(?:[^']|'')*'|[^\s,()']+`)

// parseBound returns the rows that a range or list bound accepts, with getChildRegion's meaning of isExact.
func parseBound(bound string, key []envelope.RegionColumn) (region *envelope.Region, isExact bool) {
	datums := boundDatum.FindAllString(bound, -1)
	switch {
	case strings.HasPrefix(bound, "FOR VALUES IN ("):
		region, isExact = parseListBound(datums[3:], key[0])
	case strings.HasPrefix(bound, "FOR VALUES FROM (") && len(datums) == 4+2*len(key):
		fromLower, isLowerExact := parseRangeDatums(datums[3:3+len(key)], key)
		fromUpper, isUpperExact := parseRangeDatums(datums[4+len(key):], key)
		region = regions.Subtract(fromLower, fromUpper)
		isExact = isLowerExact && isUpperExact
		for _, column := range key {
			if column.Attnum != 0 {
				region = regions.Intersect(region, regions.NotNullRegion(column))
			}
		}
	}
	if !isExact {
		return envelope.AllRows(), false
	}
	return region, true
}

func parseListBound(datums []string, column envelope.RegionColumn) (region *envelope.Region, ok bool) {
	for _, datum := range datums {
		value, isValid := parseDatum(datum, column)
		switch {
		case datum == "NULL" && column.Attnum != 0:
			region = regions.Union(region, column.NullRegion())
		case isValid:
			region = regions.Union(region, column.EqualRegion(value))
		default:
			return nil, false
		}
	}
	return region, true
}

// parseRangeDatums returns the rows whose key is at or above one end of a range, in row comparison order.
// The order of text depends on the source's collation, so it is not evaluated.
func parseRangeDatums(datums []string, key []envelope.RegionColumn) (region *envelope.Region, ok bool) {
	switch {
	case len(datums) == 0 || datums[0] == "MINVALUE":
		return envelope.AllRows(), true
	case datums[0] == "MAXVALUE":
		return nil, true
	}
	value, ok := parseDatum(datums[0], key[0])
	if !ok || key[0].Kind == envelope.Text {
		return nil, false
	}
	rest, ok := parseRangeDatums(datums[1:], key[1:])
	return regions.Union(key[0].GreaterRegion(value), regions.Intersect(key[0].EqualRegion(value), rest)), ok
}

func parseDatum(datum string, column envelope.RegionColumn) (value string, ok bool) {
	value = datum
	if datum[0] == '\'' {
		value = strings.ReplaceAll(datum[1:len(datum)-1], "''", "'")
	}
	_, ok = regions.ParseValue(column, value)
	return value, ok
}
