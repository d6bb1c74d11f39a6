package reader

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/walclock/walclock/internal/kafkaclient"
)

const (
	cleanupPolicyKey   = "cleanup.policy"
	deleteRetentionKey = "delete.retention.ms"
	// defaultDeleteRetentionMs is Kafka's default, and is assumed for a topic that cannot be described.
	defaultDeleteRetentionMs = 24 * 60 * 60 * 1000
	cleanupConfigMaxAge      = time.Minute
)

// cleanupConfig is the part of a topic's configuration that determines when Kafka removes tombstones.
type cleanupConfig struct {
	isCompacted       bool
	deleteRetentionMs int64
	// isAssumed is true if the broker did not return the configuration.
	isAssumed bool
	// isDenied is true if the request failed permanently, so that it is not repeated.
	isDenied    bool
	describedAt time.Time
}

// getStoredRetentionMs returns the value for [partitionCheckpoint.DeleteRetentionMs].
func (c cleanupConfig) getStoredRetentionMs() int64 {
	if !c.isCompacted || c.isAssumed {
		return 0
	}
	return max(c.deleteRetentionMs, 1)
}

// cleanupConfigCache holds the cleanup configurations of the subscribed topics.
type cleanupConfigCache struct {
	client  *kgo.Client
	byTopic map[string]cleanupConfig
}

// get returns the configuration from the last refresh.
func (c *cleanupConfigCache) get(topic string) cleanupConfig {
	config, found := c.byTopic[topic]
	if !found {
		return cleanupConfig{isCompacted: true, deleteRetentionMs: defaultDeleteRetentionMs, isAssumed: true}
	}
	return config
}

// refresh describes, in one request, those of topics whose configuration is older than cleanupConfigMaxAge.
// It does not use kadm, which fails the whole request if ACLs deny one topic.
func (c *cleanupConfigCache) refresh(ctx context.Context, topics ...string) error {
	request := kmsg.NewPtrDescribeConfigsRequest()
	for _, topic := range topics {
		config := c.get(topic)
		if !config.isDenied && time.Since(config.describedAt) > cleanupConfigMaxAge {
			request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{
				ResourceType: kmsg.ConfigResourceTypeTopic,
				ResourceName: topic,
				ConfigNames:  []string{cleanupPolicyKey, deleteRetentionKey},
			})
		}
	}
	if len(request.Resources) == 0 {
		return nil
	}
	response, err := request.RequestWith(ctx, c.client)
	if err != nil {
		return kafkaclient.WrapError(err, "describe topic configurations")
	}
	for _, resource := range response.Resources {
		c.update(resource)
	}
	return nil
}

func (c *cleanupConfigCache) update(resource kmsg.DescribeConfigsResponseResource) {
	config := c.get(resource.ResourceName)
	err := kerr.ErrorForCode(resource.ErrorCode)
	if kerr.IsRetriable(err) {
		return
	}
	config.isDenied = err != nil
	config.describedAt = time.Now()
	if err == nil {
		config.isAssumed = false
		config.isCompacted = strings.Contains(getConfigValue(resource, cleanupPolicyKey), "compact")
		retentionMs, parseErr := strconv.ParseInt(getConfigValue(resource, deleteRetentionKey), 10, 64)
		if parseErr == nil {
			config.deleteRetentionMs = retentionMs
		}
	}
	c.byTopic[resource.ResourceName] = config
}

func getConfigValue(resource kmsg.DescribeConfigsResponseResource, key string) string {
	index := slices.IndexFunc(resource.Configs, func(config kmsg.DescribeConfigsResponseResourceConfig) bool {
		return config.Name == key && config.Value != nil
	})
	if index < 0 {
		return ""
	}
	return *resource.Configs[index].Value
}
