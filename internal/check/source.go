package check

import (
	"context"
	"time"

	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/cdc"
	"github.com/walclock/walclock/cdc/poll"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/internal/fingerprint"
	"github.com/walclock/walclock/router/publisher"
)

func checkPublisher(ctx context.Context, issues *Collector, c *connectors.Source) {
	client, err := ConnectKafka(ctx, c.Publisher.Kafka)
	if err == nil && c.Publisher.TopicCreation.Admin != nil { // topics are created with these credentials
		client.Close()
		client, err = ConnectKafka(ctx, c.Publisher.TopicCreation.Admin)
	}
	issues.Add(Broker, Blocking, err)
	var checkpoint envelope.Checkpoint
	if client != nil {
		defer client.Close()
		checkpoint = checkKafkaCluster(ctx, issues, client, c.Publisher)
	}
	issues.Add(Broker, Blocking, c.Rules.Load(checkpoint))
	var topics []string
	for _, schema := range checkSource(ctx, issues, c, nil, checkpoint) {
		if !schema.IsRouted {
			topics = append(topics, schema.Topic)
		}
	}
	if client != nil {
		topicCtx, cancel := context.WithTimeout(ctx, KafkaTimeout)
		defer cancel()
		issues.Add(Broker, Deferred, publisher.CheckTopics(topicCtx, client, c.Publisher, topics))
	}
	issues.Add(Registry, Deferred, c.Publisher.Formats.CheckRegistries(ctx))
}

// checkKafkaCluster returns the publisher's checkpoint, or nil if it cannot be read.
func checkKafkaCluster(
	ctx context.Context, issues *Collector, client *kgo.Client, config publisher.Config,
) envelope.Checkpoint {
	ctx, cancel := context.WithTimeout(ctx, KafkaTimeout)
	defer cancel()
	if err := publisher.CheckCluster(ctx, client, config); err != nil {
		issues.Add(Broker, Blocking, err)
		return nil
	}
	// An open transaction may belong to a dead process, and only the connector's start can abort it.
	checkpoint, err := publisher.ReadCheckpoint(ctx, config)
	if err != nil {
		issues.isResuming = true // the start reads the checkpoint again, and classifies the error
		return nil
	}
	issues.isResuming = len(checkpoint) > 0
	return checkpoint
}

// checkSource checks the source server and the rules of c, and returns the record schemas after c's transforms.
// directSink is the sink that c delivers to with no broker, or nil.
func checkSource(
	ctx context.Context,
	issues *Collector,
	c *connectors.Source,
	directSink *connectors.Sink,
	checkpoint envelope.Checkpoint,
) []*envelope.RecordSchema {
	var schemas []*envelope.RecordSchema
	validateSchema := func(schema *envelope.RecordSchema) error {
		schemas = append(schemas, schema)
		err := c.Chain.Check(schema)
		if checkpoint == nil && issues.isResuming {
			return nil // the result depends on the checkpoint, so the start decides
		}
		return err
	}
	if c.Poll != nil {
		issues.Add(Source, Blocking, poll.Check(ctx, *c.Poll, validateSchema))
	} else if err := RejectSourcePooler(ctx, c.Capture); err != nil {
		issues.Add(Source, Blocking, err)
	} else {
		hooks := cdc.Hooks{
			ValidateSchema: validateSchema, DescribeOutput: fingerprint.NewOutputDescriber(c, directSink),
		}
		warnings, err := cdc.CheckPreflight(ctx, *c.Capture, hooks, checkpoint)
		issues.Add(Source, Blocking, err)
		issues.AddMessages(Source, Advisory, warnings...)
	}
	if schemas != nil {
		ValidateSourceRules(ctx, issues, c, schemas, checkpoint != nil)
	}
	return TransformSchemas(ctx, c.Chain.Apply, schemas)
}

// TransformSchemas returns the output of stage for each of schemas, without those that it rejects or drops.
// It logs nothing.
func TransformSchemas(
	ctx context.Context, stage func(envelope.Source) envelope.Source, schemas []*envelope.RecordSchema,
) (outputs []*envelope.RecordSchema) {
	ctx = zerolog.Nop().WithContext(ctx)
	for _, schema := range schemas {
		output, err := schema.DryRunStage(ctx, stage, time.Now().UnixMicro())
		if output != nil && err == nil {
			outputs = append(outputs, output)
		}
	}
	return outputs
}
