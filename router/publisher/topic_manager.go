package publisher

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/envelope/wire"
	"github.com/walclock/walclock/internal/errs"
)

const (
	// maxRecordBatchBytes keeps a produce request under the brokers' default socket.request.max.bytes.
	maxRecordBatchBytes = 96 << 20
	infiniteRetentionMs = math.MaxInt64
)

// topicSettings is what the publisher must know of a topic before it writes to it.
type topicSettings struct {
	name            string
	partitionCount  int
	maxMessageBytes int
	isCompacted     bool
	// hasDeletePolicy is true if retention removes records, whether or not the topic is also compacted.
	hasDeletePolicy bool
	// minRetentionMs and maxRetentionMs bound how long a record stays.
	minRetentionMs, maxRetentionMs int64
	// isUnderReplicated is true if the loss of one broker can lose acknowledged records.
	isUnderReplicated bool
}

func newTopicSettings(name string, partitionCount, replicaCount int, configs map[string]string) topicSettings {
	getNumber := func(key string) int64 {
		number, _ := strconv.ParseInt(configs[key], 10, 64)
		return number
	}
	settings := topicSettings{
		name:            name,
		partitionCount:  partitionCount,
		maxMessageBytes: int(min(getNumber("max.message.bytes"), maxRecordBatchBytes)),
		isCompacted:     strings.Contains(configs["cleanup.policy"], "compact"),
		hasDeletePolicy: strings.Contains(configs["cleanup.policy"], "delete"),
		minRetentionMs:  infiniteRetentionMs,
		maxRetentionMs:  infiniteRetentionMs,
		isUnderReplicated: min(int64(replicaCount), getNumber("min.insync.replicas")) < 2 ||
			configs["unclean.leader.election.enable"] == "true",
	}
	if retentionMs := getNumber("retention.ms"); settings.hasDeletePolicy && retentionMs >= 0 {
		settings.minRetentionMs = retentionMs
		// A segment is deleted when its newest record has expired.
		settings.maxRetentionMs = retentionMs + min(getNumber("segment.ms"), infiniteRetentionMs-retentionMs)
	}
	return settings
}

// topicManager creates topics on demand, and caches their settings.
type topicManager struct {
	client          *kgo.Client
	creation        TopicCreation
	logTopic        string
	checkpointTopic string
	// settingsByName holds topicSettings values. The producer's client reads it from its own goroutines.
	settingsByName sync.Map
	// hasWarned is true once an under-replicated topic has been logged.
	hasWarned bool
}

func newTopicManager(client *kgo.Client, config Config) *topicManager {
	return &topicManager{
		client:          client,
		creation:        config.TopicCreation,
		logTopic:        wire.CommitLogTopic(config.Connector),
		checkpointTopic: wire.CheckpointTopic(config.Connector),
	}
}

func (m *topicManager) getSettings(name string) (settings topicSettings, isCached bool) {
	value, _ := m.settingsByName.Load(name)
	settings, isCached = value.(topicSettings)
	return settings, isCached
}

func (m *topicManager) putSettings(settings topicSettings) {
	m.settingsByName.Store(settings.name, settings)
}

// getMaxBatchBytes returns the client's limit for a topic. The client counts bytes before compression, so it is
// conservative.
func (m *topicManager) getMaxBatchBytes(name string) int32 {
	settings, _ := m.getSettings(name)
	return int32(max(settings.maxMessageBytes, 512))
}

func (m *topicManager) getInternalTopicRule(name string) TopicRule {
	configs := map[string]string{"cleanup.policy": "delete", "retention.bytes": "-1"}
	if name == m.checkpointTopic {
		// The whole topic is read at each start, and only closed segments are compacted.
		configs = map[string]string{"cleanup.policy": "compact", "segment.bytes": strconv.Itoa(16 << 20)}
	}
	return TopicRule{Partitions: 1, ReplicationFactor: m.creation.Default.ReplicationFactor, Configs: configs}
}

// ensureInternalTopics creates the connector's checkpoint topic and commit log, or validates their settings.
func (m *topicManager) ensureInternalTopics(ctx context.Context) error {
	if err := m.loadTopics(ctx, []string{m.checkpointTopic, m.logTopic}, m.getInternalTopicRule, true); err != nil {
		return err
	}
	if settings, _ := m.getSettings(m.checkpointTopic); settings.hasDeletePolicy || settings.partitionCount != 1 {
		return errs.KafkaInternalTopicMisconfigured.Errorf("topic %s could lose the checkpoint", m.checkpointTopic).
			WithRemedy("give it one partition and cleanup.policy=compact")
	}
	if settings, _ := m.getSettings(m.logTopic); settings.isCompacted || settings.partitionCount != 1 {
		return errs.KafkaInternalTopicMisconfigured.Errorf("topic %s cannot be a commit log", m.logTopic).
			WithRemedy("give it one partition and cleanup.policy=delete")
	}
	return nil
}

// ensureDataTopics creates or describes each topic in names that is not cached yet. It modifies names.
func (m *topicManager) ensureDataTopics(ctx context.Context, names []string) error {
	names = slices.DeleteFunc(names, func(name string) bool {
		_, isCached := m.getSettings(name)
		return isCached
	})
	if len(names) == 0 {
		return nil
	}
	slices.Sort(names)
	names = slices.Compact(names)
	if err := m.loadTopics(ctx, names, m.creation.getRule, !m.creation.Disabled); err != nil {
		return err
	}
	var maxRetentionMs int64
	for _, name := range names {
		settings, _ := m.getSettings(name)
		maxRetentionMs = max(maxRetentionMs, settings.maxRetentionMs)
		if settings.isUnderReplicated && !m.hasWarned {
			m.hasWarned = true
			zerolog.Ctx(ctx).Warn().Str("topic", name).Msg("losing one broker can lose records: " +
				"production topics need 3 replicas, min.insync.replicas=2 and no unclean leader election")
		}
	}
	return m.extendLogRetention(ctx, maxRetentionMs)
}

// extendLogRetention raises the commit log's retention.ms to retentionMs. The log must outlast the data topics, since
// a sink cannot order records whose entries have expired.
func (m *topicManager) extendLogRetention(ctx context.Context, retentionMs int64) error {
	settings, _ := m.getSettings(m.logTopic)
	if settings.minRetentionMs >= retentionMs {
		return nil
	}
	value := strconv.FormatInt(retentionMs, 10)
	if retentionMs == infiniteRetentionMs {
		value = "-1"
	}
	changes := []kadm.AlterConfig{{Name: "retention.ms", Value: &value}}
	responses, err := kadm.NewClient(m.client).AlterTopicConfigs(ctx, changes, m.logTopic)
	if err == nil {
		_, err = responses.On(m.logTopic, func(response *kadm.AlterConfigsResponse) error { return response.Err })
	}
	if err != nil {
		return fmt.Errorf("set retention.ms=%s on topic %s: %w", value, m.logTopic, err)
	}
	settings.minRetentionMs = retentionMs
	m.putSettings(settings)
	return nil
}

// loadTopics caches the settings of the topics in names. It creates the missing ones if mayCreate is true.
func (m *topicManager) loadTopics(ctx context.Context, names []string, getRule ruleSelector, mayCreate bool) error {
	details, err := kadm.NewClient(m.client).ListTopics(ctx, names...)
	if err != nil {
		return fmt.Errorf("list topics: %w", err)
	}
	var existing, missing []string
	for _, name := range names {
		err := details[name].Err
		isTransient := kerr.IsRetriable(err) && !errors.Is(err, kerr.UnknownTopicOrPartition)
		switch {
		case err == nil && len(details[name].Partitions) > 0:
			existing = append(existing, name)
		case isTransient, !mayCreate && errors.Is(err, kerr.TopicAuthorizationFailed):
			return fmt.Errorf("look up topic %s: %w", name, err)
		case !mayCreate:
			return newMissingTopicError(name)
		default:
			missing = append(missing, name)
		}
	}
	err = m.createTopics(ctx, missing, getRule)
	if err != nil || len(existing) == 0 {
		return err
	}
	return m.describeTopics(ctx, existing, details)
}

func (m *topicManager) describeTopics(ctx context.Context, names []string, details kadm.TopicDetails) error {
	described, err := kadm.NewClient(m.client).DescribeTopicConfigs(ctx, names...)
	if err != nil {
		return fmt.Errorf("describe topic configs: %w", err)
	}
	for _, topic := range described {
		if topic.Err != nil {
			return fmt.Errorf("describe the configs of topic %s: %w", topic.Name, topic.Err)
		}
		configs := map[string]string{}
		for _, config := range topic.Configs {
			configs[config.Key] = config.MaybeValue()
		}
		partitions := details[topic.Name].Partitions
		m.putSettings(newTopicSettings(topic.Name, len(partitions), partitions.NumReplicas(), configs))
	}
	return nil
}

func newMissingTopicError(name string) error {
	return errs.KafkaTopicMissing.Errorf("topic %s does not exist, and topic.creation.enable is false", name).
		WithRemedy("create the topic")
}
