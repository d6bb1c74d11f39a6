package mapping

import (
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/cache"
	"github.com/walclock/walclock/sink/driver"
)

const maxInternedSchemas = 1 << 12

// internedSchema is the one instance of equal row schemas, with the consumer's state for it.
type internedSchema[S any] struct {
	schema *RowSchema
	state  S
}

// tableState is shared by the plans of one target table.
type tableState[S any] struct {
	// lastFullSchema is the schema of the last record that had a value, or nil.
	lastFullSchema *internedSchema[S]
}

// linkedPlan is a plan with the state that it shares with other plans.
type linkedPlan[S any] struct {
	plan     *plan
	interned *internedSchema[S]
	table    *tableState[S]
}

// planner compiles plans and interns their row schemas.
type planner[S any] struct {
	cfg     *Config
	schemas cache.Map[string, *internedSchema[S]]
	tables  map[driver.TableName]*tableState[S]
	// budget bounds the memory of the record schemas that schemas keeps reachable.
	budget envelope.SchemaMemoryBudget
}

func (p *planner[S]) compileLinkedPlan(recordSchema *envelope.RecordSchema) (*linkedPlan[S], error) {
	compiled, err := compilePlan(p.cfg, recordSchema)
	if err != nil {
		return nil, err
	}
	if p.budget.AddAndCheckOverflow(recordSchema) {
		clear(p.schemas)
	}
	signature := compiled.schema.buildSignature()
	interned := p.schemas[signature]
	if interned == nil {
		interned = &internedSchema[S]{schema: compiled.schema}
		p.schemas.Put(signature, interned, maxInternedSchemas)
	}
	compiled.schema = interned.schema
	name := compiled.schema.Name
	if p.tables[name] == nil {
		p.tables[name] = new(tableState[S])
	}
	return &linkedPlan[S]{plan: compiled, interned: interned, table: p.tables[name]}, nil
}
