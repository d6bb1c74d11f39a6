package rulecheck

import (
	"context"
	"maps"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/router/publisher"
	"github.com/walclock/walclock/sink"
)

// LoadPublisher loads the rules of a source that publishes to Kafka from its checkpoint topic.
func LoadPublisher(ctx context.Context, c *connectors.Source) error {
	if !c.Rules.HasRules() {
		return nil
	}
	checkpoint, err := publisher.ReadCheckpoint(ctx, c.Publisher)
	if err != nil {
		return err
	}
	return c.Rules.Load(checkpoint)
}

// LoadSink loads the rules of a sink, and of the source that delivers to it directly, from the sink's checkpoint.
func LoadSink(c *connectors.Sink, checkpoint envelope.Checkpoint) error {
	if err := c.Rules.Load(checkpoint); err != nil || c.Source == nil {
		return err
	}
	return c.Source.Rules.Load(checkpoint)
}

// ApplySource applies a source connector's chain to records, and stores the state of its rules in the checkpoint.
func ApplySource(c *connectors.Source, records envelope.Source) envelope.Source {
	checked := guardChain(func() *Checker { return NewForSource(c) }, records)
	return c.Rules.Persist(c.Chain.ApplyWithZonePolicy(checked, c.ZonePolicy))
}

// ApplySink is [ApplySource] for a sink.
func ApplySink(c *connectors.Sink, records envelope.Source) envelope.Source {
	checked := guardChain(func() *Checker { return NewForSink(c) }, records)
	persisted := c.Rules.Persist(c.Chain.ApplyWithZonePolicy(checked, c.ZonePolicy))
	if !c.Reader.ByKey || !c.Rules.HasRules() {
		return persisted
	}
	// A member of a consumer group claims only its partitions' checkpoint entries, and all members share the rules'.
	return func(ctx context.Context, from envelope.Checkpoint, deliver envelope.DeliverFunc) error {
		checkpoint, err := sink.ReadCheckpoint(ctx, c.Writer, c.Database)
		if err != nil {
			return err
		}
		merged := envelope.Checkpoint{}
		maps.Copy(merged, from)
		c.Rules.CopyEntries(merged, checkpoint)
		return persisted(ctx, merged, deliver)
	}
}
