package publisher

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/kafkaclient"
)

// CheckCluster returns the errors that prevent the connector from storing its checkpoint. It is read-only.
func CheckCluster(ctx context.Context, client *kgo.Client, config Config) error {
	topics := newTopicManager(client, config)
	missing, err := findMissingTopics(ctx, client, []string{topics.checkpointTopic, topics.logTopic})
	switch {
	case err != nil:
	case missing == nil:
		err = kafkaclient.ClassifyError(topics.ensureInternalTopics(ctx))
	default:
		err = validateCreation(ctx, client, missing, func(string) TopicRule {
			return TopicRule{Partitions: 1, ReplicationFactor: config.TopicCreation.Default.ReplicationFactor}
		})
	}
	return errs.Join(err, checkTransactionSettings(ctx, kadm.NewClient(client)))
}

// CheckTopics returns the errors that prevent the connector from writing to the topics in names. It is read-only.
func CheckTopics(ctx context.Context, client *kgo.Client, config Config, names []string) error {
	if len(names) == 0 {
		return nil
	}
	missing, err := findMissingTopics(ctx, client, names)
	if !config.TopicCreation.Disabled {
		return errs.Join(err, validateCreation(ctx, client, missing, config.TopicCreation.getRule))
	}
	topicErrors := []error{err}
	for _, name := range missing {
		topicErrors = append(topicErrors, newMissingTopicError(name))
	}
	return errs.Join(topicErrors...)
}

func findMissingTopics(ctx context.Context, client *kgo.Client, names []string) (missing []string, err error) {
	details, err := kadm.NewClient(client).ListTopics(ctx, names...)
	if err != nil {
		return nil, kafkaclient.WrapError(err, "list topics")
	}
	for _, name := range names {
		if kafkaclient.IsAnyError(details[name].Err, kerr.UnknownTopicOrPartition, kerr.InvalidTopicException) {
			missing = append(missing, name)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(missing))), nil
}

// validateCreation is a dry run of creating the topics in names.
func validateCreation(ctx context.Context, client *kgo.Client, names []string, getRule ruleSelector) error {
	var topicErrors []error
	for chunk := range slices.Chunk(names, maxTopicsPerRequest) {
		request := newCreateTopicsRequest(chunk, getRule, nil)
		request.ValidateOnly = true
		response, err := request.RequestWith(ctx, client)
		if err != nil {
			return kafkaclient.WrapError(err, "validate the creation of topics")
		}
		for _, topic := range response.Topics {
			switch err := kerr.ErrorForCode(topic.ErrorCode); {
			case errors.Is(err, kerr.InvalidReplicationFactor):
				topicErrors = append(topicErrors,
					errors.New("the cluster has fewer brokers than the replication factor of new topics. "+
						"Remedy: start more, or lower topic.creation.*.replication.factor or the brokers' "+
						"default.replication.factor"))
			case err != nil && !errors.Is(err, kerr.TopicAlreadyExists):
				topicErrors = append(topicErrors, kafkaclient.ClassifyError(newCreationError(topic, err)))
			}
		}
	}
	return errs.Join(topicErrors...)
}

// checkTransactionSettings detects the defaults under which a cluster of fewer than three brokers can begin no
// transaction. The error is retryable, since brokers may be restarting. A cluster whose settings are hidden passes.
func checkTransactionSettings(ctx context.Context, admin *kadm.Client) error {
	const (
		stateTopic           = "__transaction_state"
		replicationFactorKey = "transaction.state.log.replication.factor"
		minISRKey            = "transaction.state.log.min.isr"
	)
	metadata, err := admin.Metadata(ctx, stateTopic)
	isStateTopicMissing := errors.Is(metadata.Topics[stateTopic].Err, kerr.UnknownTopicOrPartition)
	if err != nil || !isStateTopicMissing || len(metadata.Brokers) == 0 {
		return nil //nolint:nilerr // a cluster whose settings are hidden passes
	}
	described, _ := admin.DescribeBrokerConfigs(ctx, metadata.Brokers[0].NodeID)
	for _, broker := range described {
		for _, setting := range broker.Configs {
			requiredCount, _ := strconv.Atoi(setting.MaybeValue())
			isReplicaSetting := setting.Key == replicationFactorKey || setting.Key == minISRKey
			if isReplicaSetting && requiredCount > len(metadata.Brokers) {
				return fmt.Errorf("no transaction can begin, since the cluster's %d brokers are too few for "+
					"its settings. Remedy: start more, or set %s=%[1]d and %[3]s=1 on the brokers",
					len(metadata.Brokers), replicationFactorKey, minISRKey)
			}
		}
	}
	return nil
}
