// Package rulecheck fails a connector whose name-based rules have an entry that has never matched, before any row is
// delivered. The entry may be a typo that would leave a value in clear.
package rulecheck

import (
	"context"
	"slices"
	"strings"

	"github.com/rs/zerolog"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/router"
	"github.com/walclock/walclock/sink"
	"github.com/walclock/walclock/sink/reader"
	"github.com/walclock/walclock/transform"
)

// maxScopeSchemas bounds the schemas in which the nearest name is searched.
const maxScopeSchemas = 1 << 12

// Checker matches the rules of one connector against schemas. It is used by one goroutine at a time.
type Checker struct {
	tracker *transform.Tracker
	chain   transform.Chain
	// sink is nil for a source.
	sink  *connectors.Sink
	scope transform.MatchScope
	// emptyTopics lists the subscribed topics in which the last sample found no record.
	emptyTopics []string
	// hasSchema is true for each topic of which a record with a schema has been added.
	hasSchema map[string]bool
}

// NewForSource returns a checker to which the caller adds the schemas of all captured tables.
func NewForSource(source *connectors.Source) *Checker {
	return &Checker{tracker: source.Rules, chain: source.Chain, scope: transform.MatchScope{IsComplete: true}}
}

// NewForSink returns a checker to which the caller adds the schemas that the sink is known to read.
func NewForSink(sink *connectors.Sink) *Checker {
	return &Checker{
		tracker: sink.Rules, chain: sink.Chain, sink: sink, scope: transform.MatchScope{IsComplete: true},
		hasSchema: map[string]bool{},
	}
}

// Add matches the rules against inputs of the connector's chain. The pipeline reports any error of their plans.
func (c *Checker) Add(ctx context.Context, recordSchemas ...*envelope.RecordSchema) {
	if !c.tracker.HasRules() {
		return
	}
	for _, recordSchema := range recordSchemas {
		if len(c.scope.Schemas) < maxScopeSchemas {
			c.scope.Schemas = append(c.scope.Schemas, recordSchema)
		}
		if c.sink != nil && !recordSchema.IsSchemaless {
			c.hasSchema[recordSchema.Topic] = true
		}
		c.planSchema(ctx, recordSchema)
	}
}

// planSchema compiles the connector's rules for recordSchema, which updates the tracker.
func (c *Checker) planSchema(ctx context.Context, recordSchema *envelope.RecordSchema) {
	ctx = zerolog.Nop().WithContext(ctx)
	transformed, _ := recordSchema.DryRunStage(ctx, c.chain.Apply, 0)
	if transformed != nil && c.sink != nil {
		sink.DescribeTarget(ctx, c.sink.Writer, c.sink.Database, transformed) // applies the sink's field lists
	}
}

// Check checks the entries against the schemas that have been added, which are all that the connector reads.
func (c *Checker) Check() (warnings []string, _ error) { return c.tracker.CheckUnmatched(c.scope) }

// SampleAndCheck is [Checker.Check] for a sink that reads Kafka. It first searches the subscribed topics for the
// literal entries that the added schemas have not matched.
func (c *Checker) SampleAndCheck(ctx context.Context) (warnings []string, _ error) {
	if !c.tracker.HasUnmatchedLiteral() {
		return c.Check()
	}
	sample, err := reader.SampleSchemas(ctx, c.sink.Reader, func(recordSchema *envelope.RecordSchema) bool {
		c.Add(ctx, recordSchema)
		return !c.tracker.HasUnmatchedLiteral()
	})
	if err != nil {
		return nil, err
	}
	c.emptyTopics = sample.EmptyTopics
	c.scope.IsComplete = sample.IsComplete
	c.updateInconclusive(ctx)
	return c.Check()
}

// updateInconclusive recomputes which entries apply to a topic whose fields are not all known: one that has had no
// record, or only records without a schema.
func (c *Checker) updateInconclusive(ctx context.Context) {
	c.tracker.ResetInconclusive()
	hasRecord := map[string]bool{}
	for _, recordSchema := range c.scope.Schemas {
		hasRecord[recordSchema.Topic] = true
		if !c.hasSchema[recordSchema.Topic] {
			c.planSchema(ctx, recordSchema)
		}
	}
	for _, topic := range c.emptyTopics {
		if !hasRecord[topic] && !c.hasSchema[topic] {
			c.planSchema(ctx, newEmptyTopicSchema(topic))
		}
	}
	c.scope.IsComplete = c.scope.IsComplete || c.hasSchemaForEachListedTopic()
}

// hasSchemaForEachListedTopic is false for a sink that subscribes by pattern or by commit log.
func (c *Checker) hasSchemaForEachListedTopic() bool {
	subscription := c.sink.Reader
	isLiteral := len(subscription.Topics) > 0 && subscription.Pattern == nil && subscription.CommitLogTopic == ""
	return isLiteral &&
		!slices.ContainsFunc(subscription.Topics, func(topic string) bool { return !c.hasSchema[topic] })
}

// newEmptyTopicSchema represents a topic that has no record yet. An entry that applies to it is inconclusive.
func newEmptyTopicSchema(topic string) *envelope.RecordSchema {
	return &envelope.RecordSchema{
		Topic: topic, IsSchemaless: true, Value: envelope.NewSchema(envelope.TypeStruct, ""),
		Table: &envelope.Table{Name: topic[strings.LastIndex(topic, ".")+1:]},
	}
}

// guardChain wraps the input of the connector's chain, and checks each new schema before its first record passes.
// The connector's tracker must be loaded when the returned source starts.
func guardChain(newChecker func() *Checker, source envelope.Source) envelope.Source {
	return func(ctx context.Context, from envelope.Checkpoint, deliver envelope.DeliverFunc) error {
		g := &guard{checker: newChecker()}
		if !g.checker.tracker.HasUnmatchedLiteral() {
			return source(ctx, from, deliver)
		}
		checked := envelope.NewPlanCache(func(recordSchema *envelope.RecordSchema) (struct{}, error) {
			return struct{}{}, g.check(ctx, recordSchema)
		})
		return source(ctx, from, func(batch *envelope.Batch) error {
			guarded := *batch
			guarded.ForEach = func(yield func(*envelope.Record) error) error {
				return batch.ForEach(func(r *envelope.Record) error {
					if _, err := checked.Get(r.Schema); err != nil {
						return err
					}
					return yield(r)
				})
			}
			return deliver(&guarded)
		})
	}
}

// guard is the state of one run of [guardChain].
type guard struct {
	checker    *Checker
	hasSampled bool
}

func (g *guard) check(ctx context.Context, recordSchema *envelope.RecordSchema) error {
	c := g.checker
	if recordSchema.Value == nil || router.IsMetadataRecord(recordSchema) || !c.tracker.HasUnmatchedLiteral() {
		return nil
	}
	readsKafka := c.sink != nil && c.sink.Source == nil
	mayAddTopic := !c.hasSchema[recordSchema.Topic] &&
		(!recordSchema.IsSchemaless || slices.Contains(c.emptyTopics, recordSchema.Topic))
	c.Add(ctx, recordSchema)
	if g.hasSampled && mayAddTopic {
		c.updateInconclusive(ctx)
		c.emptyTopics = slices.DeleteFunc(c.emptyTopics, func(topic string) bool { return topic == recordSchema.Topic })
	}
	_, err := c.Check()
	if !readsKafka || g.hasSampled && err == nil {
		return err
	}
	g.hasSampled = true
	_, err = c.SampleAndCheck(ctx)
	return err
}
