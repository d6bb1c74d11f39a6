package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/walclock/walclock/sink/driver"
)

const (
	// maxDifferences ends the search of a table group.
	maxDifferences = 1000
	// maxSearchBytes bounds the keys of the buckets that are searched at once.
	maxSearchBytes = 32 << 20
	// maxRecheckCells bounds the number of candidates in a recheck batch, times their columns.
	maxRecheckCells = 200_000
	// maxCatalogAge avoids a reload of all table metadata for each group. A recheck always reloads it.
	maxCatalogAge = 10 * time.Second
)

// comparer compares and repairs one table group. Its methods return a result even with an error.
type comparer struct {
	session *session
	group   *tableGroup
	reader  *rowReader
}

func newComparer(s *session, group *tableGroup) *comparer {
	return &comparer{session: s, group: group, reader: &rowReader{session: s, group: group}}
}

func (c *comparer) verifyGroup(ctx context.Context) (*Table, error) {
	result, err := c.compareRows(ctx)
	if err != nil || result.Status == Equal {
		return result, err
	}
	hasNewProbeRow, err := c.probeEmptyTables(ctx)
	if hasNewProbeRow && err == nil {
		result, err = c.compareRows(ctx)
	}
	if err != nil || !c.session.options.Repair || len(result.Differences) == 0 {
		return result, err
	}
	return c.repairRows(ctx, result)
}

// probeEmptyTables probes the source tables that were empty, and reports whether one has a row now.
func (c *comparer) probeEmptyTables(ctx context.Context) (hasNewProbeRow bool, err error) {
	for _, table := range c.group.sources {
		if !table.hasProbeRow && err == nil {
			err = table.probe(ctx, c.session)
			hasNewProbeRow = hasNewProbeRow || table.hasProbeRow
		}
	}
	return hasNewProbeRow, err
}

func (c *comparer) compareRows(ctx context.Context) (result *Table, err error) {
	result = newTable()
	startedAt := time.Now()
	defer func() {
		for _, table := range c.group.sources {
			result.Sources = append(result.Sources, table.captured.Name)
			result.SkippedColumns = append(result.SkippedColumns, table.skippedColumns...)
		}
		for _, name := range c.group.targets {
			result.Targets = append(result.Targets, name.String())
		}
		result.Seconds = time.Since(startedAt).Round(time.Millisecond).Seconds()
	}()
	if err := c.group.validate(ctx, c.session.mapper); err != nil {
		return result, err
	}
	c.reader.retained, err = loadRetainedRegions(ctx, c.session, c.group)
	if err != nil {
		return result, err
	}
	source, err := newSpool()
	if err != nil {
		return result, err
	}
	defer source.close()
	target, err := newSpool()
	if err != nil {
		return result, err
	}
	defer target.close()
	retainedRowCount, err := c.fillSpools(ctx, source, target)
	if err != nil {
		return result, err
	}
	result.SourceRowCount = source.rowCount
	result.TargetRowCount = target.rowCount
	result.RetainedRows = retainedRowCount
	return result, c.findDifferences(ctx, source, target, result)
}

// fillSpools reads both sides concurrently. It returns how many more rows than the source the target has in retained
// regions.
func (c *comparer) fillSpools(ctx context.Context, source, target *spool) (retainedRowCount int64, err error) {
	if time.Since(c.session.refreshedAt) < maxCatalogAge {
		err = c.group.discoverTargets(ctx, c.session.mapper)
	} else {
		err = c.reader.refreshTargets(ctx)
	}
	if err != nil {
		return 0, err
	}
	var retainedSurplus atomic.Int64
	addTo := func(destination *spool, retainedDelta int64) func(*row) error {
		return func(r *row) error {
			if c.reader.retained != nil && c.reader.retained.containsKey(string(r.key)) {
				retainedSurplus.Add(retainedDelta)
			}
			return destination.addRow(r.key, r.digest)
		}
	}
	knownTargets := slices.Clone(c.group.targets)
	var routedTargets []driver.TableName
	readers, readCtx := errgroup.WithContext(ctx)
	readers.Go(func() error { return c.reader.readTargetRows(readCtx, knownTargets, nil, addTo(target, 1)) })
	readers.Go(func() (err error) {
		routedTargets, err = c.reader.readSourceRows(readCtx, nil, false, addTo(source, -1))
		return err
	})
	if err := readers.Wait(); err != nil {
		return 0, err
	}
	c.group.addTargets(routedTargets...)
	newTargets := slices.DeleteFunc(slices.Clone(c.group.targets), func(name driver.TableName) bool {
		return slices.Contains(knownTargets, name)
	})
	err = c.reader.readTargetRows(ctx, newTargets, nil, addTo(target, 1))
	return max(0, retainedSurplus.Load()), err
}

// findDifferences rechecks the keys whose digests differ between the spools, and adds to result those that still do.
func (c *comparer) findDifferences(ctx context.Context, source, target *spool, result *Table) error {
	names, keyIndexes := c.group.listColumns()
	if len(names) == 0 && source.rowCount+target.rowCount > 0 {
		return errors.New("the table has no column to replicate, so the target cannot hold its rows: " +
			"add a column, or leave the table out with table.exclude.list")
	}
	for _, index := range keyIndexes {
		result.KeyColumns = append(result.KeyColumns, names[index])
	}
	if keyIndexes == nil {
		result.KeyColumns = names
	}
	supersededRowCount := 0
	err := forEachMismatchBatch(source, target, maxSearchBytes, func(mismatches []mismatch) (bool, error) {
		mismatches = slices.DeleteFunc(mismatches, func(m mismatch) bool {
			return c.reader.isExpectedState(m.key, m.source, m.target)
		})
		for chunk := range slices.Chunk(mismatches, max(maxRecheckCells/len(names), 1)) {
			result.HasMore = len(result.Differences) >= maxDifferences
			if result.HasMore {
				break
			}
			batch := newRecheckBatch(c.session, c.group, c.reader, chunk)
			differing, err := batch.recheckCandidates(ctx)
			supersededRowCount += batch.supersededRowCount
			if err != nil {
				return false, err
			}
			for _, candidate := range differing {
				difference := candidate.toDifference(names, keyIndexes != nil, c.session.options.ShowValues)
				result.Differences = append(result.Differences, difference)
			}
		}
		return !result.HasMore, nil
	})
	result.finalize(c.session.blockedReason)
	if result.Status == Equal && supersededRowCount > 0 {
		result.Status = NotCompared
		result.Reason = fmt.Sprintf("no row of the source is missing or different, but the target has %d more. "+
			"Under routing by commit time, these cannot be distinguished from the rows that later updates and "+
			"deletes have left in earlier tables", supersededRowCount)
	}
	return err
}
