package verify

import (
	"cmp"
	"hash/maphash"
	"slices"

	"github.com/walclock/walclock/sink/driver"
)

// candidate is a key whose rows have been observed to differ between the source and the target.
type candidate struct {
	// previous holds the key and its digests from the previous pass.
	previous mismatch
	// previousXIDSum is also from the previous pass. It reveals a row that has changed and changed back.
	previousXIDSum uint64
	source, target rowSample
	// hasSourceChanged is true if the source row has been written since the previous pass.
	hasSourceChanged bool
	// stablePassCount counts the latest consecutive passes that observed the same as their predecessor.
	stablePassCount int
}

// rowSample is what one side holds under a key.
type rowSample struct {
	digestSum digest
	rowCount  int
	xidSum    uint64
	// digests has an entry for each row, unless the table is keyless.
	digests []digest
	// The fields below describe the last row. values is set only under Options.ShowValues.
	table        driver.TableName
	columnHashes []uint64
	values       []*string
}

func (s *rowSample) addRow(r *row, hasKey, keepValues bool) {
	s.digestSum.add(r.digest)
	s.rowCount++
	s.xidSum += uint64(r.writerXID)
	s.table = r.table
	if keepValues {
		s.values = truncateValues(r.texts)
	}
	if !hasKey {
		return
	}
	s.digests = append(s.digests, r.digest)
	s.columnHashes = s.columnHashes[:0]
	for _, text := range r.texts {
		var hash uint64
		if text != nil {
			hash = maphash.Bytes(seeds[0], text)
		}
		s.columnHashes = append(s.columnHashes, hash)
	}
}

// finishPass makes the current samples the previous ones. isCaughtUp is true if the target had caught up in this pass.
func (c *candidate) finishPass(isCaughtUp bool) {
	c.stablePassCount++
	if !isCaughtUp || c.hasSourceChanged || c.target.digestSum != c.previous.target {
		c.stablePassCount = 0
	}
	c.previous.source = c.source.digestSum
	c.previous.target = c.target.digestSum
	c.previousXIDSum = c.source.xidSum
	c.hasSourceChanged = false
}

// lacksSourceRow reports whether the source has a row with this key that equals none of the target's.
func (c *candidate) lacksSourceRow(hasKey bool) bool {
	return hasKey && c.source.rowCount > 0 && !slices.Contains(c.target.digests, c.source.digestSum)
}

func (c *candidate) toDifference(columnNames []string, hasKey, showValues bool) Difference {
	d := Difference{
		Kind:           Different,
		Table:          cmp.Or(getKeyTable(c.previous.key), c.target.table).String(),
		IsInconclusive: c.stablePassCount == 0,
	}
	switch surplus := c.target.rowCount - c.source.rowCount; {
	case surplus > 0 && c.lacksSourceRow(hasKey):
		// No target row is correct, which takes precedence over their number.
	case surplus > 0:
		d.Kind = Extra
		d.RowCount = surplus
		d.Key = c.target.values
	case surplus < 0:
		d.Kind = Missing
		d.RowCount = -surplus
		d.Key = c.source.values
	}
	if d.RowCount == 1 {
		d.RowCount = 0
	}
	if !hasKey {
		return d
	}
	d.Key = getKeyValues(c.previous.key)
	if d.Kind != Different {
		return d
	}
	for index, name := range columnNames {
		if c.source.columnHashes[index] == c.target.columnHashes[index] {
			continue
		}
		d.Columns = append(d.Columns, name)
		if showValues {
			d.SourceValues = append(d.SourceValues, c.source.values[index])
			d.TargetValues = append(d.TargetValues, c.target.values[index])
		}
	}
	return d
}
