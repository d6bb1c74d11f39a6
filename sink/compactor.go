package sink

import (
	"slices"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/mapping"
	"github.com/walclock/walclock/sink/schema"
)

// compactor reduces the rows of one write group to a change with the same effect. Any subsequence of the rows can be
// compacted again afterwards, because merged rows are copies. Those are valid until reset.
type compactor struct {
	mode  driver.Mode
	keys  keyIndex
	slab  envelope.Slab[driver.Row]
	arena envelope.Arena
	// previousEqual holds, for each row of a keyless change, the index of the previous equal row or noIndex.
	previousEqual []int32
}

func (c *compactor) reset() {
	c.slab.Reset()
	c.arena.Reset()
}

// compactRows appends the net effect of rows to change.Deletes and change.Rows. Its error is a [driver.RowError].
func (c *compactor) compactRows(change *driver.Change, rows []*schema.Row) (err error) {
	switch {
	case !needsCompaction(change.RowSchema, rows):
		for _, row := range rows {
			change.Rows = append(change.Rows, &row.Row)
		}
	case len(change.RowSchema.KeyIndexes) == 0:
		c.compactKeyless(change, rows)
	default:
		err = c.compactByKey(change, rows)
	}
	isRemoved := func(row *driver.Row) bool { return row == nil }
	change.Rows = slices.DeleteFunc(change.Rows, isRemoved)
	change.Deletes = slices.DeleteFunc(change.Deletes, isRemoved)
	return err
}

// needsCompaction reports whether any of rows can depend on an earlier one.
func needsCompaction(rowSchema *driver.RowSchema, rows []*schema.Row) bool {
	hasKey := len(rowSchema.KeyIndexes) > 0
	if rowSchema.Strategy == driver.StrategyAppend {
		return hasKey && slices.ContainsFunc(rows, func(row *schema.Row) bool { return row.IsPartial })
	}
	return hasKey || slices.ContainsFunc(rows, func(row *schema.Row) bool { return row.IsDelete })
}

// compactKeyless cancels each delete against the latest equal insert, if there is one.
func (c *compactor) compactKeyless(change *driver.Change, rows []*schema.Row) {
	columnIndexes := make([]int, len(change.RowSchema.Columns))
	for index := range columnIndexes {
		columnIndexes[index] = index
	}
	c.keys.reset(columnIndexes, len(rows))
	c.previousEqual = c.previousEqual[:0]
	for _, row := range rows {
		state, _ := c.keys.findOrAdd(row.Values)
		switch {
		case !row.IsDelete:
			c.previousEqual = append(c.previousEqual, state.rowIndex)
			state.appendRow(change, &row.Row)
		case state.rowIndex != noIndex:
			change.Rows[state.rowIndex] = nil
			state.rowIndex = c.previousEqual[state.rowIndex]
		default:
			change.Deletes = append(change.Deletes, &row.Row)
		}
	}
}

// baseRow is what the compacted rows show of the row that a partial row completes itself from.
type baseRow struct {
	row       *driver.Row // nil if they do not include it
	isDeleted bool
}

func (c *compactor) compactByKey(change *driver.Change, rows []*schema.Row) error {
	strategy := change.RowSchema.Strategy
	c.keys.reset(change.RowSchema.KeyIndexes, len(rows))
	var beforeLastDelete baseRow
	for _, mapped := range rows {
		row := &mapped.Row
		state, isFirst := c.keys.findOrAdd(row.Values)
		base := baseRow{row: state.getLatestRow(change), isDeleted: state.isDeleted}
		if row.IsDelete {
			beforeLastDelete = base
		} else if row.OldKey != nil {
			base = beforeLastDelete
		}
		switch {
		case row.IsPartial && base.isDeleted && strategy != driver.StrategyAppend:
			if !row.SkipIfMissing {
				return driver.NewMissingRowError()
			}
			continue
		case row.IsPartial && base.row != nil && !base.isDeleted:
			row = c.mergeRows(row, base.row)
		case strategy == driver.StrategyUpdate && !row.IsDelete && base.isDeleted:
			continue
		}
		c.applyRow(change, state, row, isFirst)
		state.isDeleted = row.IsDelete
		if state.rowIndex != noIndex && !row.IsDelete {
			state.isNew = isFirst && mapped.IsCreated || !isFirst && state.isNew
			change.Rows[state.rowIndex].IsNew = state.isNew
		}
	}
	return nil
}

// applyRow adds row's effect on its key to change. isFirst is true for the first row with the key.
func (c *compactor) applyRow(change *driver.Change, state *keyState, row *driver.Row, isFirst bool) {
	switch strategy := change.RowSchema.Strategy; {
	case strategy == driver.StrategyAppend:
		state.appendRow(change, row)
	case strategy == driver.StrategyHistory:
		appendVersion(change, state, row, isFirst)
	case row.IsDelete && c.mode == driver.ModeSoftDelete:
		if !state.isDeleted {
			state.replaceRow(change, c.buildSoftDelete(change, state, row))
		}
	case row.IsDelete:
		if state.rowIndex != noIndex {
			change.Rows[state.rowIndex] = nil
			state.rowIndex = noIndex
		}
		if state.deleteIndex == noIndex {
			state.deleteIndex = int32(len(change.Deletes))
			change.Deletes = append(change.Deletes, row)
		}
	case strategy == driver.StrategyInsert:
		state.appendRow(change, row)
	default:
		if state.deleteIndex != noIndex {
			change.Deletes[state.deleteIndex] = nil
			state.deleteIndex = noIndex
		}
		state.replaceRow(change, row)
	}
}

// getLatestRow returns nil if change.Rows has no row with the key.
func (s *keyState) getLatestRow(change *driver.Change) *driver.Row {
	if s.rowIndex == noIndex {
		return nil
	}
	return change.Rows[s.rowIndex]
}

func (s *keyState) appendRow(change *driver.Change, row *driver.Row) {
	s.rowIndex = int32(len(change.Rows))
	change.Rows = append(change.Rows, row)
}

// replaceRow makes row the only one with the key.
func (s *keyState) replaceRow(change *driver.Change, row *driver.Row) {
	if s.rowIndex == noIndex {
		s.appendRow(change, row)
	} else {
		change.Rows[s.rowIndex] = row
	}
}

func (c *compactor) cloneRow(row *driver.Row) *driver.Row {
	clone := &c.slab.Allocate(1)[0]
	*clone = *row
	clone.Values = c.arena.Values(len(row.Values))
	copy(clone.Values, row.Values)
	return clone
}

// mergeRows returns a copy of partial whose unknown values are taken from base.
func (c *compactor) mergeRows(partial, base *driver.Row) *driver.Row {
	merged := c.cloneRow(partial)
	merged.IsPartial = mapping.FillUnknown(merged.Values, base.Values)
	if !merged.IsPartial {
		merged.OldKey = nil
	} else if base.OldKey != nil {
		merged.OldKey = base.OldKey
	}
	return merged
}

// buildSoftDelete converts a delete to an update of [driver.DeletedAtColumn].
func (c *compactor) buildSoftDelete(change *driver.Change, state *keyState, deleted *driver.Row) *driver.Row {
	var update *driver.Row
	if latest := state.getLatestRow(change); latest != nil {
		update = c.cloneRow(latest)
	} else {
		update = c.cloneRow(deleted)
		update.IsDelete = false
		update.IsPartial = true
		update.SkipIfMissing = true
	}
	update.Values[change.RowSchema.RecordColumnCount] = deleted.CommitTime()
	return update
}

// appendVersion closes the key's latest version at row's commit time, and opens the next unless row is a delete. It
// removes a version of zero duration, such as one that its own transaction has replaced.
func appendVersion(change *driver.Change, state *keyState, row *driver.Row, isFirst bool) {
	validFromIndex := change.RowSchema.RecordColumnCount
	validToIndex := validFromIndex + 1
	state.versionMicros = max(row.TimeMicros, state.versionMicros)
	validFrom := envelope.EpochValue(state.versionMicros, 1e6)
	row.Values[validFromIndex] = validFrom
	row.Values[validToIndex] = envelope.TimeValue(envelope.Infinity, 0, 0)
	if isFirst {
		change.Deletes = append(change.Deletes, row)
	}
	if latest := state.getLatestRow(change); latest != nil {
		latest.Values[validToIndex] = validFrom
		if latest.Values[validFromIndex].Equal(validFrom) {
			change.Rows[state.rowIndex] = nil
		}
	}
	state.rowIndex = noIndex
	if !row.IsDelete {
		state.appendRow(change, row)
	}
}
