// Package cluster distributes connectors among workers through Kafka alone. Two compacted topics hold the configs and
// statuses. Each connector maps to a partition of the status topic, and a consumer group assigns those partitions.
//
// It does not protect data if two workers act as the owner of one partition: the destinations fence them.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/internal/kafkaclient"
	"github.com/walclock/walclock/internal/store"
	"github.com/walclock/walclock/internal/timeutil"
)

const (
	retryInterval = 2 * time.Second
	// requestTimeout bounds one operation on Kafka.
	requestTimeout = 15 * time.Second
)

// Config identifies a group of workers.
type Config struct {
	Kafka                             []kgo.Opt
	Group                             string
	Configs, Statuses                 store.TopicConfig
	SessionTimeout, HeartbeatInterval time.Duration
}

// Cluster is one worker's membership.
type Cluster struct {
	Configs, Statuses *store.Topic

	config   Config
	onChange func()
	loaded   chan struct{}
	// loadFailed is closed when the first attempt at loading has failed.
	loadFailed chan struct{}

	mu             sync.Mutex
	partitionCount int
	isOwned        map[int]bool
	// lastErr is the error of the last failed attempt.
	lastErr error
}

// New does not connect yet. [Cluster.Run] calls onChange after a change of the configs or of this worker's assignment.
func New(config Config, onChange func()) (*Cluster, error) {
	c := &Cluster{
		config:     config,
		onChange:   onChange,
		loaded:     make(chan struct{}),
		loadFailed: make(chan struct{}),
		isOwned:    map[int]bool{},
	}
	var configsErr, statusesErr error
	c.Configs, configsErr = store.NewTopic(config.Kafka, config.Configs, onChange)
	c.Statuses, statusesErr = store.NewTopic(config.Kafka, config.Statuses, func() {})
	return c, errors.Join(configsErr, statusesErr)
}

// Run keeps the worker in the group until ctx ends. A partition is reassigned only after onRevoke has returned, unless
// this worker's session has timed out.
func (c *Cluster) Run(ctx context.Context, onRevoke func()) {
	defer c.Configs.Close()
	defer c.Statuses.Close()
	var followers sync.WaitGroup
	defer followers.Wait()
	hasTopics := c.retryUntilSuccess(ctx, c.ensureTopics)
	if !hasTopics {
		return
	}
	followers.Go(func() { c.Configs.Follow(ctx) })
	followers.Go(func() { c.Statuses.Follow(ctx) })
	isLoaded := c.retryUntilSuccess(ctx, c.Configs.Sync)
	if isLoaded {
		close(c.loaded)
		c.retryUntilSuccess(ctx, func(context.Context) error { return c.runGroupMember(ctx, onRevoke) })
	}
}

// retryUntilSuccess repeats attempt until it succeeds or ctx ends, and reports whether it succeeded.
func (c *Cluster) retryUntilSuccess(ctx context.Context, attempt func(context.Context) error) bool {
	for lastLogged := ""; ; {
		timeoutCtx, cancel := context.WithTimeout(ctx, requestTimeout)
		err := attempt(timeoutCtx)
		cancel()
		if err == nil || ctx.Err() != nil {
			return err == nil
		}
		c.mu.Lock()
		if c.lastErr == nil {
			close(c.loadFailed)
		}
		c.lastErr = err
		c.mu.Unlock()
		if err.Error() != lastLogged {
			lastLogged = err.Error()
			zerolog.Ctx(ctx).Warn().Msgf("cannot join the other workers: %v; retrying", err)
		}
		_ = timeutil.Sleep(ctx, retryInterval) // the next attempt sees that ctx has ended
	}
}

func (c *Cluster) ensureTopics(ctx context.Context) error {
	if _, err := c.Configs.EnsureExists(ctx); err != nil {
		return err
	}
	partitionCount, err := c.Statuses.EnsureExists(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.partitionCount = partitionCount
	return err
}

func (c *Cluster) runGroupMember(ctx context.Context, onRevoke func()) error {
	topic := c.config.Statuses.Name
	revoke := func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
		c.setOwnership(partitions[topic], false)
		onRevoke()
	}
	assign := func(session context.Context, _ *kgo.Client, partitions map[string][]int32) {
		// The previous owner may have acted on a config that this worker has not read yet.
		timeoutCtx, cancel := context.WithTimeout(session, c.config.SessionTimeout/2)
		defer cancel()
		_ = c.Configs.Sync(timeoutCtx)
		c.setOwnership(partitions[topic], true)
		c.onChange()
	}
	client, err := kafkaclient.NewClient(c.config.Kafka,
		kgo.ConsumerGroup(c.config.Group), kgo.ConsumeTopics(topic), kgo.DisableAutoCommit(),
		kgo.SessionTimeout(c.config.SessionTimeout), kgo.HeartbeatInterval(c.config.HeartbeatInterval),
		kgo.OnPartitionsAssigned(assign), kgo.OnPartitionsRevoked(revoke), kgo.OnPartitionsLost(revoke))
	if err != nil {
		return err
	}
	defer leaveGroup(client)
	client.PauseFetchTopics(topic)
	for lastLogged := ""; ; {
		err := client.PollFetches(ctx).Err()
		if ctx.Err() != nil {
			return nil
		}
		if err != nil && err.Error() != lastLogged {
			lastLogged = err.Error()
			zerolog.Ctx(ctx).Warn().Msgf("consumer group %s: %v; retrying", c.config.Group, err)
		}
	}
}

// leaveGroup triggers an immediate rebalance, with a short timeout for an unreachable broker.
func leaveGroup(client *kgo.Client) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	if err := client.LeaveGroupContext(ctx); err == nil {
		client.Close()
	}
}

func (c *Cluster) setOwnership(partitions []int32, isOwned bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, partition := range partitions {
		c.isOwned[int(partition)] = isOwned
	}
}

// PartitionCount returns the partition count of the status topic, once the cluster has loaded.
func (c *Cluster) PartitionCount() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.partitionCount
}

// OwnsPartition reports whether this worker runs the connectors of partition, which is taken modulo the count.
func (c *Cluster) OwnsPartition(partition int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.partitionCount > 0 && c.isOwned[partition%c.partitionCount]
}

// IsLoaded reports whether the configs have been read to their end once.
func (c *Cluster) IsLoaded() bool {
	select {
	case <-c.loaded:
		return true
	default:
		return false
	}
}

// Sync returns once the configs show what any worker had stored before the call.
func (c *Cluster) Sync(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	select {
	case <-c.loaded:
	case <-c.loadFailed:
	case <-ctx.Done():
	}
	if c.IsLoaded() {
		return c.Configs.Sync(ctx)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return fmt.Errorf("the connectors have not been read from Kafka yet: %w", cmp.Or(c.lastErr, ctx.Err()))
}
