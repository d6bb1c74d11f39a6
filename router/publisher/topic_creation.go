package publisher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/walclock/walclock/internal/errs"
)

const (
	// defaultMaxMessageBytes holds a 16 MiB value twice, as before and after, in base64.
	defaultMaxMessageBytes = 48 << 20
	// maxTopicsPerRequest stays under the controller's limit of 10,000 metadata records for one operation.
	maxTopicsPerRequest = 100
)

// TopicCreation configures how missing topics are created.
type TopicCreation struct {
	// Admin, unless nil, holds the options of a client that creates, describes and alters topics for the producer.
	Admin    []kgo.Opt
	Disabled bool
	Groups   []TopicGroup // the first that matches applies
	Default  TopicRule
}

// TopicGroup applies Rule to the topics that it matches.
type TopicGroup struct {
	Matches func(topic string) bool
	Rule    TopicRule
}

// TopicRule describes a new topic. A count of 0 or -1 selects the broker's default.
type TopicRule struct {
	Partitions        int32
	ReplicationFactor int16
	Configs           map[string]string
}

type ruleSelector func(topic string) TopicRule

func (c TopicCreation) getRule(topic string) TopicRule {
	for _, group := range c.Groups {
		if group.Matches(topic) {
			return group.Rule
		}
	}
	return c.Default
}

// createTopics sets defaultMaxMessageBytes, and falls back to the broker's default if its policy forbids that.
func (m *topicManager) createTopics(ctx context.Context, names []string, getRule ruleSelector) error {
	defaults := map[string]string{"max.message.bytes": strconv.Itoa(defaultMaxMessageBytes)}
	for chunk := range slices.Chunk(names, maxTopicsPerRequest) {
		retryNames, err := m.tryCreateTopics(ctx, chunk, getRule, defaults)
		if len(retryNames) > 0 {
			_, err = m.tryCreateTopics(ctx, retryNames, getRule, nil)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// tryCreateTopics returns the first error. After a policy violation, retryNames lists the topics that were not created.
func (m *topicManager) tryCreateTopics(
	ctx context.Context, names []string, getRule ruleSelector, defaults map[string]string,
) (retryNames []string, err error) {
	response, err := newCreateTopicsRequest(names, getRule, defaults).RequestWith(ctx, m.client)
	if err != nil {
		return nil, fmt.Errorf("create topics: %w", err)
	}
	hasPolicyViolation := false
	for _, topic := range response.Topics {
		topicErr := errors.Join(kerr.ErrorForCode(topic.ErrorCode), kerr.ErrorForCode(topic.ConfigErrorCode))
		if topicErr != nil {
			hasPolicyViolation = hasPolicyViolation || errors.Is(topicErr, kerr.PolicyViolation)
			retryNames = append(retryNames, topic.Topic)
			err = cmp.Or(err, newCreationError(topic, topicErr))
			continue
		}
		configs := map[string]string{}
		for _, config := range topic.Configs {
			if config.Value != nil {
				configs[config.Name] = *config.Value
			}
		}
		m.putSettings(newTopicSettings(topic.Topic, int(topic.NumPartitions), int(topic.ReplicationFactor), configs))
	}
	if !hasPolicyViolation {
		retryNames = nil
	}
	return retryNames, err
}

// newCreateTopicsRequest applies each topic's rule over defaults. kadm cannot send several rules in one request.
func newCreateTopicsRequest(
	names []string, getRule ruleSelector, defaults map[string]string,
) *kmsg.CreateTopicsRequest {
	request := kmsg.NewPtrCreateTopicsRequest()
	for _, name := range names {
		rule := getRule(name)
		topic := kmsg.NewCreateTopicsRequestTopic()
		topic.Topic = name
		topic.NumPartitions = cmp.Or(rule.Partitions, -1)
		topic.ReplicationFactor = cmp.Or(rule.ReplicationFactor, -1)
		configs := map[string]string{}
		maps.Copy(configs, defaults)
		maps.Copy(configs, rule.Configs)
		for key, value := range configs {
			topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
		}
		request.Topics = append(request.Topics, topic)
	}
	return request
}

// newCreationError leaves INVALID_REPLICATION_FACTOR retryable, since the missing brokers may be restarting.
func newCreationError(topic kmsg.CreateTopicsResponseTopic, cause error) error {
	reason := ""
	if topic.ErrorMessage != nil {
		reason = *topic.ErrorMessage
	}
	switch kerr.TypedErrorForCode(topic.ErrorCode) {
	case kerr.InvalidTopicException, kerr.InvalidConfig, kerr.InvalidPartitions, kerr.PolicyViolation:
		return errs.KafkaTopicCreationRejected.Errorf("Kafka rejects the creation of topic %s: %s", topic.Topic,
			reason).
			WithRemedy("correct the topic's name or the topic.creation keys, or create the topic yourself")
	}
	return fmt.Errorf("create topic %s: %w %s", topic.Topic, cause, reason)
}
