package envelope

import "github.com/walclock/walclock/internal/cache"

// maxCacheEntries limits the entries of a cache, since schemaless records can have any number of distinct schemas.
const maxCacheEntries = 1 << 14

// BoundedCache is a [cache.Map] that also limits the memory of the schemas that its values reference.
// The zero value is ready for use. It is not safe for concurrent use.
type BoundedCache[K comparable, V any] struct {
	entries cache.Map[K, V]
	budget  SchemaMemoryBudget
}

// Get returns the value for key, or the zero value.
func (c *BoundedCache[K, V]) Get(key K) V { return c.entries[key] }

// Put stores value under key, and clears the cache first if it is full.
func (c *BoundedCache[K, V]) Put(key K, value V) { c.entries.Put(key, value, maxCacheEntries) }

// PutWithSchema is Put for a value that references schema, whose size counts against the memory budget.
func (c *BoundedCache[K, V]) PutWithSchema(key K, value V, schema *RecordSchema) {
	if c.budget.AddAndCheckOverflow(schema) {
		clear(c.entries)
	}
	c.Put(key, value)
}

// PlanCache holds the plan that a stage has compiled for each schema. It is not safe for concurrent use.
type PlanCache[P any] struct {
	compile    func(*RecordSchema) (P, error)
	plans      BoundedCache[*RecordSchema, P]
	lastSchema *RecordSchema
	lastPlan   P
}

// NewPlanCache returns an empty cache that calls compile on a miss.
func NewPlanCache[P any](compile func(*RecordSchema) (P, error)) *PlanCache[P] {
	return &PlanCache[P]{compile: compile}
}

// Get returns the plan for schema.
func (p *PlanCache[P]) Get(schema *RecordSchema) (P, error) {
	if schema == p.lastSchema {
		return p.lastPlan, nil
	}
	plan, isCached := p.plans.entries[schema]
	if !isCached {
		var err error
		plan, err = p.compile(schema)
		if err != nil {
			return plan, err
		}
		p.plans.PutWithSchema(schema, plan, schema)
	}
	p.lastPlan = plan
	p.lastSchema = schema
	return plan, nil
}
