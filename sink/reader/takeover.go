package reader

import (
	"context"
	"errors"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/kafkaclient"
)

// fetchInheritedOffsets returns where the Kafka Connect sink of the same name stopped in the subscribed topics.
func (c *Config) fetchInheritedOffsets(ctx context.Context, client *kgo.Client) (partitionOffsets, error) {
	group := formatConnectGroupName(c.Name)
	offsets, err := kadm.NewClient(client).FetchOffsets(ctx, group)
	if errors.Is(err, kerr.GroupIDNotFound) {
		return nil, nil
	}
	err = errors.Join(err, offsets.Error())
	if err != nil {
		return nil, kafkaclient.WrapError(err, "read the offsets of the group "+group)
	}
	inherited := partitionOffsets{}
	offsets.Each(func(committed kadm.OffsetResponse) {
		if committed.At > 0 && c.matchesTopic(committed.Topic) {
			inherited[topicPartition{
				Topic: committed.Topic, Partition: committed.Partition,
			}] = kafkaOffset(committed.At)
		}
	})
	return inherited, nil
}

// CheckTakeover returns the fatal error with which a sink that has no checkpoint would reject Kafka Connect's offsets.
func (c *Config) CheckTakeover(ctx context.Context, client *kgo.Client) error {
	if len(c.ImplicitDeleteKeys) == 0 || c.CommitLogTopic != "" {
		return nil
	}
	inherited, err := c.fetchInheritedOffsets(ctx, client)
	if err != nil {
		return err
	}
	return c.checkImplicitDeletes(inherited)
}

// checkImplicitDeletes rejects inherited offsets if the sink would remove rows that Kafka Connect's sink kept.
func (c *Config) checkImplicitDeletes(inherited partitionOffsets) error {
	if len(inherited) == 0 || len(c.ImplicitDeleteKeys) == 0 {
		return nil
	}
	keys := strings.Join(c.ImplicitDeleteKeys, " and ")
	return errs.KafkaTakeoverDeletesUnset.Errorf(
		"this sink would continue from the offsets of Kafka Connect's group %s, and its config "+
			"does not set %s: the default is false in Kafka Connect and true in walclock",
		formatConnectGroupName(c.Name), keys).
		WithRemedy("set %s to false to keep the rows that the source removes, or to true to remove them", keys)
}
