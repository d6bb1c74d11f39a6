package cdc

import (
	"github.com/jackc/pglogrepl"

	"github.com/walclock/walclock/cdc/event"
	"github.com/walclock/walclock/cdc/state"
	"github.com/walclock/walclock/envelope"
)

// streamRelation is the stream's latest Relation message for an OID. Its first change binds it to a table and a plan.
type streamRelation struct {
	message *pglogrepl.RelationMessage
	isBound bool
	table   *state.Table // nil if the changes are not captured
	plan    *event.Plan
	// The plan is valid for commits below untilLSN, while the table has this generation.
	generation int
	untilLSN   envelope.LSN
}

func (r *streamRelation) isBoundAt(commitLSN envelope.LSN) bool {
	return r.isBound && (r.table == nil || r.generation == r.table.Generation && commitLSN < r.untilLSN)
}

// relationCache holds the Relation messages of the open stream.
type relationCache struct {
	byOID    map[uint32]*streamRelation
	lastUsed *streamRelation
}

func newRelationCache() *relationCache { return &relationCache{byOID: map[uint32]*streamRelation{}} }

// put keeps the previous plan for reuse, since the server often repeats an unchanged Relation message.
func (c *relationCache) put(message *pglogrepl.RelationMessage) {
	relation := &streamRelation{message: message}
	if previous := c.byOID[message.RelationID]; previous != nil {
		relation.plan = previous.plan
	}
	c.byOID[message.RelationID] = relation
	c.lastUsed = nil
}

// get returns nil if the stream has sent no Relation message for oid.
func (c *relationCache) get(oid uint32) *streamRelation {
	if c.lastUsed == nil || c.lastUsed.message.RelationID != oid {
		c.lastUsed = c.byOID[oid]
	}
	return c.lastUsed
}

// unbind makes the next change of oid bind its relation again.
func (c *relationCache) unbind(oid uint32) {
	if relation := c.byOID[oid]; relation != nil {
		relation.isBound = false
	}
}

func (c *relationCache) reset() {
	clear(c.byOID)
	c.lastUsed = nil
}
