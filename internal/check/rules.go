package check

import (
	"context"
	"slices"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/internal/rulecheck"
)

// ValidateRules records the rule entries that match none of checker's schemas. Unless isConclusive, an entry may have
// matched in an earlier run or on another topic, so it is only a warning: the start checks it again.
func ValidateRules(issues *Collector, server Server, checker *rulecheck.Checker, isConclusive bool) {
	warnings, err := checker.Check()
	issues.AddMessages(server, Warning, warnings...)
	if isConclusive {
		issues.Add(server, Blocking, err)
	} else {
		issues.Add(server, Warning, err)
	}
}

// ValidateSourceRules is [ValidateRules] for the source c, whose tables have the given schemas.
func ValidateSourceRules(
	ctx context.Context, issues *Collector, c *connectors.Source, schemas []*envelope.RecordSchema, hasCheckpoint bool,
) {
	if issues.HasBlocking(Source) {
		return // schemas may lack the table that an entry names
	}
	checker := rulecheck.NewForSource(c)
	checker.Add(ctx, schemas...)
	ValidateRules(issues, Source, checker, hasCheckpoint)
}

// validateSinkRules checks a sink against schemas, which come from the catalogs of the plan's sources, and against
// Kafka if those may not be all that it reads.
func validateSinkRules(ctx context.Context, issues *Collector, c *connectors.Sink, schemas []*envelope.RecordSchema) {
	if issues.HasBlocking(Source, Broker, Target) {
		return
	}
	checker := rulecheck.NewForSink(c)
	checker.Add(ctx, schemas...)
	if CoversSubscription(c, schemas) {
		ValidateRules(issues, Target, checker, true)
		return
	}
	if c.Source != nil {
		return // its source has no table yet
	}
	ctx, cancel := context.WithTimeout(ctx, KafkaTimeout)
	defer cancel()
	warnings, err := checker.SampleAndCheck(ctx)
	issues.AddMessages(Target, Warning, warnings...)
	issues.Add(Target, Blocking, err)
}

// CoversSubscription reports whether schemas are all that the sink c reads.
func CoversSubscription(c *connectors.Sink, schemas []*envelope.RecordSchema) bool {
	lacksSchema := func(topic string) bool {
		return !slices.ContainsFunc(schemas, func(schema *envelope.RecordSchema) bool { return schema.Topic == topic })
	}
	return len(schemas) > 0 && c.Reader.Pattern == nil && !slices.ContainsFunc(c.Reader.Topics, lacksSchema)
}
