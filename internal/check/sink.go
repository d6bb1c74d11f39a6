package check

import (
	"context"

	"github.com/walclock/walclock/cdc/snapshot"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/rulecheck"
	"github.com/walclock/walclock/sink"
	"github.com/walclock/walclock/sink/driver"
)

func checkSink(ctx context.Context, issues *Collector, c *connectors.Sink) {
	var checkpoint envelope.Checkpoint
	target := OpenTarget(ctx, issues, c)
	if target != nil {
		defer target.Close()
		checkpoint = target.Checkpoint
		issues.isResuming = len(checkpoint) > 0
		issues.Add(Target, Blocking, rulecheck.LoadSink(c, checkpoint))
	}
	if c.Source != nil {
		schemas := checkSource(ctx, issues, c.Source, c, checkpoint)
		checkTargetTables(ctx, issues, c, target, c.Source, schemas)
		validateSinkRules(ctx, issues, c, schemas)
		return
	}
	client, err := ConnectKafka(ctx, c.Reader.Kafka)
	issues.Add(Broker, Blocking, err)
	if client != nil {
		if target != nil && !issues.isResuming {
			issues.Add(Broker, Blocking, c.Reader.CheckTakeover(ctx, client))
		}
		client.Close()
	}
	issues.Add(Registry, Deferred, c.Reader.Formats.CheckRegistries(ctx))
	if target == nil {
		return
	}
	var allSchemas []*envelope.RecordSchema
	for _, peer := range c.Peers {
		schemas := listSubscribedSchemas(ctx, c, peer)
		checkTargetTables(ctx, issues, c, target, peer, schemas)
		allSchemas = append(allSchemas, schemas...)
	}
	validateSinkRules(ctx, issues, c, allSchemas)
}

// OpenTarget starts a dry run on the target of c and checks the privileges. It returns nil if it cannot connect.
func OpenTarget(ctx context.Context, issues *Collector, c *connectors.Sink) *sink.DryRun {
	if err := RejectTargetPooler(ctx, c); err != nil {
		issues.Add(Target, Blocking, err)
		return nil
	}
	target, err := sink.StartDryRun(ctx, c.Writer, c.Database)
	if err == nil {
		err = target.CheckPrivileges(ctx)
	}
	issues.Add(Target, Blocking, err)
	return target
}

// checkTargetTables does a dry run of the first record of each schema. target may be nil.
func checkTargetTables(
	ctx context.Context,
	issues *Collector,
	c *connectors.Sink,
	target *sink.DryRun,
	source *connectors.Source,
	schemas []*envelope.RecordSchema,
) {
	if target == nil {
		return
	}
	level := Deferred
	if c.Source == nil && c.Reader.DeadLetters.Topic != "" {
		level = Warning
	}
	for _, schema := range schemas {
		issues.Add(Target, level, c.Chain.Check(schema))
	}
	var writtenTables []driver.TableName
	for _, schema := range TransformSchemas(ctx, c.Chain.Apply, schemas) {
		if schema.IsRouted {
			continue // the table depends on the record
		}
		step, err := target.CheckSchema(ctx, schema)
		writtenTables = append(writtenTables, step.Table)
		issues.Add(Target, level, err)
		if err != nil && !errs.IsFatal(err) {
			break
		}
	}
	issues.Add(Target, Blocking, rejectCapturedTargets(ctx, c, source, writtenTables))
}

// listSubscribedSchemas returns the record schemas of peer that the sink c reads from Kafka. It ignores errors, which
// the checks of peer report.
func listSubscribedSchemas(
	ctx context.Context, c *connectors.Sink, peer *connectors.Source,
) (schemas []*envelope.RecordSchema) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if peer.Capture == nil || RejectSourcePooler(ctx, peer.Capture) != nil {
		return nil
	}
	samples, _ := snapshot.ReadSamples(ctx, *peer.Capture, peer.CheckpointReader, 0)
	for _, sample := range samples {
		for _, schema := range TransformSchemas(ctx, peer.Chain.Apply, []*envelope.RecordSchema{sample.Schema}) {
			if c.Reader.Reads(peer.Name, schema.Topic) {
				schemas = append(schemas, schema)
			}
		}
	}
	return schemas
}
