// Package pipeline joins one source to one destination, and restarts both after a retryable error.
//
// The destination stores the source's checkpoint, and every restart resumes from it. A parsed config is never
// modified: hooks and options are set on copies.
package pipeline

import (
	"context"

	"github.com/walclock/walclock/cdc"
	"github.com/walclock/walclock/cdc/poll"
	"github.com/walclock/walclock/cdc/replication"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/check"
	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/internal/fingerprint"
	"github.com/walclock/walclock/internal/progress"
	"github.com/walclock/walclock/internal/rulecheck"
	"github.com/walclock/walclock/internal/zonedata"
	"github.com/walclock/walclock/router/publisher"
	"github.com/walclock/walclock/sink"
	"github.com/walclock/walclock/sink/reader"
)

// Options holds the settings that come from the worker or the command, not from a connector's config.
type Options struct {
	// OffsetTopic is Kafka Connect's offset.storage.topic, or empty.
	OffsetTopic string
	// StopWhenCaughtUp ends a WAL source when all that was committed before its start is durable.
	StopWhenCaughtUp bool
	// StopAtEnd, once closed, ends a sink that reads Kafka when it has reached the end offsets.
	StopAtEnd <-chan struct{}
}

type stepFunc = func(context.Context) error

// Pipeline is one source and one destination. Only Tracker is safe for concurrent use.
type Pipeline struct {
	Tracker *progress.Tracker

	name string
	// pendingChecks have not passed yet. They connect to the servers and change nothing.
	pendingChecks []stepFunc
	run           stepFunc
	// cleanUp, unless nil, is called when the pipeline has finished or is stopped permanently.
	cleanUp stepFunc
}

// NewPublisher returns the pipeline from the database of c to Kafka. It connects to nothing.
func NewPublisher(c *connectors.Source, options Options) *Pipeline {
	p := &Pipeline{name: c.Name, Tracker: newPublisherTracker(c)}
	p.AddCheck(func(ctx context.Context) error { return check.PreflightPublisher(ctx, c) })
	hooks := cdc.Hooks{GetTopics: func(schema *envelope.RecordSchema) envelope.TableTopics {
		transformed, _ := schema.DryRunStage(context.Background(), c.Chain.Apply, 0) // ValidateSchema reports the error
		return envelope.NewTableTopics(transformed)
	}}
	if options.OffsetTopic != "" {
		hooks.DebeziumFinishedSnapshot = func(ctx context.Context) (bool, error) {
			return HasDebeziumFinishedSnapshot(ctx, c, options.OffsetTopic)
		}
	}
	source := p.Tracker.WrapSource(p.buildSource(c, nil, hooks, options))
	producer := publisher.New(c.Publisher)
	p.setRun(c.GetZoneData(), func(ctx context.Context) error { return producer.Run(ctx, source) })
	return p
}

// NewSink returns the pipeline from Kafka, or from c.Source if it is set, to the database of c. It connects to nothing.
func NewSink(c *connectors.Sink, options Options) *Pipeline {
	p := &Pipeline{name: c.Name, Tracker: newSinkTracker(c)}
	p.AddCheck(func(ctx context.Context) error { return check.PreflightSink(ctx, c) })
	writerConfig := c.Writer
	writerConfig.NulledCount = &p.Tracker.NulledCount
	writerConfig.RemovedRows = &p.Tracker.RemovedRows
	writerConfig.ReportIncomplete = p.Tracker.ReportIncomplete
	apply := func(ctx context.Context, source envelope.Source, entryNames ...string) error {
		if c.Source == nil && !c.Reader.ByKey {
			source = fingerprint.GuardSink(c, source)
		}
		source = p.Tracker.WrapSource(rulecheck.ApplySink(c, source))
		return sink.Apply(ctx, writerConfig, c.Database, source, entryNames...)
	}
	if c.Source == nil {
		readerConfig := c.Reader
		readerConfig.StopAtEnd = options.StopAtEnd
		p.setRun(c.GetZoneData(), func(ctx context.Context) error { return reader.Run(ctx, readerConfig, apply) })
		return p
	}
	source := p.buildSource(c.Source, c, cdc.Hooks{}, options)
	if c.Source.Capture != nil {
		source = source.WrapDeliver(dropRecordsWithoutTable)
	}
	p.setRun(c.GetZoneData(), func(ctx context.Context) error { return apply(ctx, source) })
	return p
}

// NewFailing returns a pipeline that fails with fatalErr when it starts.
func NewFailing(name string, fatalErr error) *Pipeline {
	return &Pipeline{
		name: name, Tracker: progress.NewTracker(name), run: func(context.Context) error { return fatalErr },
	}
}

// AddCheck adds a check that must pass before the first run.
func (p *Pipeline) AddCheck(check func(context.Context) error) {
	p.pendingChecks = append(p.pendingChecks, check)
}

// setRun makes the pipeline call run with the time zone rules that zoneData selects, and its status list them.
func (p *Pipeline) setRun(zoneData zonedata.Config, run stepFunc) {
	catalog := zonedata.NewCatalog(zoneData)
	p.Tracker.ListZones = catalog.ListUsage
	p.run = func(ctx context.Context) error { return catalog.Run(ctx, run) }
}

// buildSource returns the transformed records of c. directSink is the sink that c delivers to with no broker, or nil.
// hooks apply only to a WAL source.
func (p *Pipeline) buildSource(
	c *connectors.Source, directSink *connectors.Sink, hooks cdc.Hooks, options Options,
) envelope.Source {
	if c.Poll != nil {
		return rulecheck.ApplySource(c, poll.NewSource(*c.Poll, c.Chain.Check))
	}
	capture := *c.Capture
	capture.StopWhenCaughtUp = options.StopWhenCaughtUp
	hooks.OnDeliveredLSN = p.Tracker.SetDeliveredLSN
	hooks.DescribeOutput = fingerprint.NewOutputDescriber(c, directSink)
	hooks.ValidateSchema = c.Chain.Check
	if capture.DropSlotOnStop {
		p.cleanUp = func(ctx context.Context) error { return replication.DropSlot(ctx, capture) }
	}
	return rulecheck.ApplySource(c, cdc.NewSource(capture, hooks))
}

// dropRecordsWithoutTable drops heartbeats, logical decoding messages and transaction metadata.
func dropRecordsWithoutTable(deliver envelope.DeliverFunc) envelope.DeliverFunc {
	filter := func(yield envelope.YieldFunc) envelope.YieldFunc {
		return func(r *envelope.Record) error {
			if r.Schema.Table == nil {
				return nil
			}
			return yield(r)
		}
	}
	return func(batch *envelope.Batch) error { return deliver(batch.Intercept(filter, nil)) }
}
