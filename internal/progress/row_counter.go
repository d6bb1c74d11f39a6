package progress

import (
	"cmp"

	"github.com/walclock/walclock/envelope"
)

// maxCachedSchemas bounds the record schemas that a rowCounter keeps reachable.
const maxCachedSchemas = 1 << 14

// schemaCount is the number of rows of one record schema in a batch, or else one control event.
type schemaCount struct {
	schema       *envelope.RecordSchema
	table, topic string
	// rowCount includes snapshotRowCount.
	rowCount         int64
	snapshotRowCount int64
	controlOp        envelope.Op
}

// rowCounter counts a batch's rows by record schema. Only the goroutine that delivers uses it.
type rowCounter struct {
	// byOID is a direct-mapped cache of bySchema, so that interleaved tables cost no map lookup.
	byOID    [1024]*schemaCount
	bySchema map[*envelope.RecordSchema]*schemaCount
	// memoryBudget bounds the size of the schemas in bySchema.
	memoryBudget envelope.SchemaMemoryBudget
	// dirty holds the counts with rows that are not yet in counts.
	dirty  []*schemaCount
	counts []schemaCount
}

func newRowCounter() *rowCounter {
	return &rowCounter{bySchema: map[*envelope.RecordSchema]*schemaCount{}}
}

func (c *rowCounter) addRow(r *envelope.Record) {
	count := c.findCount(r)
	if count.rowCount == 0 {
		c.dirty = append(c.dirty, count)
	}
	count.rowCount++
	if r.Op == envelope.OpRead {
		count.snapshotRowCount++
	}
}

func (c *rowCounter) findCount(r *envelope.Record) *schemaCount {
	cached := &c.byOID[0]
	if table := r.Schema.Table; table != nil {
		cached = &c.byOID[table.OID%uint32(len(c.byOID))]
	}
	if *cached != nil && (*cached).schema == r.Schema {
		return *cached
	}
	*cached = c.bySchema[r.Schema]
	if *cached == nil {
		topic := cmp.Or(r.Coordinates.Topic, r.Schema.Topic)
		*cached = &schemaCount{schema: r.Schema, table: cmp.Or(r.Schema.Table.String(), topic), topic: topic}
		isOverBudget := c.memoryBudget.AddAndCheckOverflow(r.Schema)
		if isOverBudget {
			clear(c.bySchema)
		}
		c.bySchema[r.Schema] = *cached
	}
	return *cached
}

// addControlEvent keeps the order of a control event relative to the rows.
func (c *rowCounter) addControlEvent(r *envelope.Record) {
	c.flushDirty()
	c.counts = append(c.counts, schemaCount{table: cmp.Or(r.Schema.Table.String(), r.Schema.Topic), controlOp: r.Op})
}

func (c *rowCounter) flushDirty() {
	for _, count := range c.dirty {
		c.counts = append(c.counts, *count)
		count.rowCount = 0
		count.snapshotRowCount = 0
	}
	c.dirty = c.dirty[:0]
}

// takeCounts returns the counts since the previous call.
func (c *rowCounter) takeCounts() []schemaCount {
	c.flushDirty()
	counts := c.counts
	c.counts = nil
	if len(c.bySchema) > maxCachedSchemas {
		clear(c.bySchema)
	}
	return counts
}
