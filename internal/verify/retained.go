package verify

import (
	"context"
	"slices"
	"strings"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/regions"
)

// retainedSuffix follows the table's name in the key of a row within the bounds of a dropped or detached partition.
// Such a row is compared if the source has it, as it may in a default partition, and is retained otherwise.
const retainedSuffix = "\x00"

// retainedRegion is the rows that the target keeps of one source table's dropped and detached partitions.
type retainedRegion struct {
	region *envelope.Region
	// indexes holds, by attnum, the index of each of the region's columns among a row's texts.
	indexes map[int16]int
}

type retainedRegions []retainedRegion

// loadRetainedRegions omits the regions whose columns the target does not hold unchanged.
func loadRetainedRegions(ctx context.Context, s *session, group *tableGroup) (retained retainedRegions, err error) {
	names, _ := group.listColumns()
	for _, table := range group.sources {
		if !table.captured.IsPartitioned() {
			continue
		}
		checkpoint, err := s.readSourceCheckpoint(ctx)
		if err != nil {
			return nil, err
		}
		region, err := s.sourceReader.GetRetainedRegion(table.captured, checkpoint)
		if err != nil {
			return nil, err
		}
		columns := region.ListColumns()
		indexes := map[int16]int{}
		for _, column := range columns {
			index := table.rowSchema.FindRegionColumn(column)
			if index >= 0 && group.isCompared(table.rowSchema.Columns[index]) {
				indexes[column.Attnum] = slices.Index(names, table.rowSchema.Columns[index].Name)
			}
		}
		if region != nil && len(indexes) == len(columns) {
			retained = append(retained, retainedRegion{region, indexes})
		}
	}
	return retained, nil
}

// tagTableKey returns tableKey, the first part of a row's key, with retainedSuffix if the row is in a region.
func (r retainedRegions) tagTableKey(tableKey []byte, texts [][]byte) []byte {
	for _, retained := range r {
		if regions.Contains(retained.region, func(attnum int16) []byte { return texts[retained.indexes[attnum]] }) {
			return append(tableKey, retainedSuffix...)
		}
	}
	return tableKey
}

// containsKey reports whether tagTableKey has tagged a row's key.
func (r retainedRegions) containsKey(key string) bool {
	return r != nil && strings.Count(*splitKey(key)[0], "\x00") > 1
}
