package teardown

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/envelope/wire"
	"github.com/walclock/walclock/internal/check"
	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/reader"
)

// sendAdminRequest uses a new client for one request, since a removal may come long after the search.
func sendAdminRequest[T any](
	ctx context.Context, options []kgo.Opt, operation string, request func(context.Context, *kadm.Client) (T, error),
) (response T, err error) {
	client, err := check.ConnectKafka(ctx, options)
	if err != nil {
		return response, err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, check.KafkaTimeout)
	defer cancel()
	response, err = request(ctx, kadm.NewClient(client))
	if err != nil {
		return response, fmt.Errorf("%s: %w", operation, err)
	}
	return response, nil
}

// newRemoveFunc returns the function that deletes the named topic or group with deleteByName.
func newRemoveFunc[T any](
	options []kgo.Opt, name string, deleteByName func(*kadm.Client, context.Context, string) (T, error),
) func(context.Context) error {
	request := func(ctx context.Context, admin *kadm.Client) (T, error) { return deleteByName(admin, ctx, name) }
	return func(ctx context.Context) error {
		_, err := sendAdminRequest(ctx, options, "delete", request)
		return err
	}
}

func (f *finder) findInternalTopics(ctx context.Context, options []kgo.Opt) error {
	checkpointTopic := wire.CheckpointTopic(f.connector)
	commitLogTopic := wire.CommitLogTopic(f.connector)
	request := func(ctx context.Context, admin *kadm.Client) (kadm.TopicDetails, error) {
		return admin.ListTopics(ctx, checkpointTopic, commitLogTopic)
	}
	details, err := sendAdminRequest(ctx, options, "list topics", request)
	if err != nil {
		return err
	}
	for _, topic := range []Resource{
		{Name: checkpointTopic, Reason: "the checkpoint"},
		{Name: commitLogTopic, Reason: "the commit log, without which no sink reads the topics in order"},
	} {
		err := details[topic.Name].Err
		if errors.Is(err, kerr.UnknownTopicOrPartition) {
			continue
		}
		if err != nil {
			return fmt.Errorf("describe topic %s: %w", topic.Name, err)
		}
		topic.Server = check.Broker
		topic.Kind = "topic"
		topic.remove = newRemoveFunc(options, topic.Name, (*kadm.Client).DeleteTopic)
		f.addResource(topic)
	}
	return nil
}

// findConsumerGroup omits Kafka Connect's group, connect-NAME, which walclock only reads.
func (f *finder) findConsumerGroup(ctx context.Context, options []kgo.Opt) error {
	name := reader.GroupName(f.connector)
	request := func(ctx context.Context, admin *kadm.Client) (kadm.ListedGroups, error) { return admin.ListGroups(ctx) }
	groups, err := sendAdminRequest(ctx, options, "list consumer groups", request)
	group, exists := groups[name]
	if err != nil || !exists {
		return err
	}
	if group.State != "Empty" {
		return driver.ErrRunning
	}
	f.addResource(Resource{
		Server: check.Broker,
		Kind:   "consumer group",
		Name:   name,
		remove: newRemoveFunc(options, name, (*kadm.Client).DeleteGroup),
	})
	return nil
}
