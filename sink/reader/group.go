package reader

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/kafkaclient"
)

const (
	groupSessionTimeout    = 10 * time.Second
	groupHeartbeatInterval = time.Second
)

// Apply runs a destination on source. It claims the checkpoint entries in entryNames, or all entries if that is empty,
// and thereby fences their previous owner.
type Apply func(ctx context.Context, source envelope.Source, entryNames ...string) error

// Run applies the records that the sink subscribes to. Under [Config.ByKey] it joins a consumer group, and calls apply
// again for each assignment. The group only divides the work: the claim on a partition's checkpoint entry is what
// prevents a replaced member from writing.
func Run(ctx context.Context, config Config, apply Apply) error {
	if !config.ByKey {
		return apply(ctx, NewSource(config))
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	member := &groupMember{config: config, apply: apply, ctx: ctx, result: make(chan error, 1)}
	client, err := member.newClient()
	if err != nil {
		return err
	}
	defer func() {
		cancel()
		member.onPartitionsRevoked(ctx, nil, nil)
		leaveCtx, cancelLeave := context.WithTimeout(context.WithoutCancel(ctx), groupSessionTimeout)
		defer cancelLeave()
		_ = client.LeaveGroupContext(leaveCtx) // on failure the session times out
		client.Close()
	}()
	return member.maintainSubscription(ctx, client)
}

// groupMember is this process's membership of the consumer group.
type groupMember struct {
	config Config
	apply  Apply
	ctx    context.Context
	// result receives the first outcome that ends the membership.
	result chan error

	mu sync.Mutex
	// stopAssignment cancels the run of the current assignment and waits for it. It is nil between assignments.
	stopAssignment func()
}

// newClient returns a client that takes part in rebalances, and fetches nothing.
func (m *groupMember) newClient() (*kgo.Client, error) {
	type fetchOffsets = map[string]map[int32]kgo.Offset
	defaults := []kgo.Opt{kgo.SessionTimeout(groupSessionTimeout), kgo.HeartbeatInterval(groupHeartbeatInterval)}
	return kafkaclient.NewRetryingClient(slices.Concat(defaults, m.config.Kafka),
		kgo.ConsumerGroup(GroupName(m.config.Name)), kgo.DisableAutoCommit(), kgo.Balancers(kgo.StickyBalancer()),
		kgo.MetadataMinAge(discoveryInterval/10), kgo.MetadataMaxAge(2*discoveryInterval),
		kgo.OnPartitionsAssigned(m.onPartitionsAssigned),
		kgo.OnPartitionsRevoked(m.onPartitionsRevoked),
		kgo.OnPartitionsLost(m.onPartitionsRevoked),
		kgo.AdjustFetchOffsetsFn(func(context.Context, fetchOffsets) (fetchOffsets, error) { return nil, nil }),
		kgo.WithHooks(m))
}

// maintainSubscription adds each new matching topic to the group's subscription, until the membership ends.
func (m *groupMember) maintainSubscription(ctx context.Context, client *kgo.Client) error {
	metadata := fetchClient{client: client}
	isKnown := map[string]bool{}
	stopAtEnd := m.config.StopAtEnd // once there is a topic, the run of the assignment handles it
	for {
		if err := metadata.refreshMetadata(ctx); err != nil {
			return err
		}
		for topic := range metadata.topics {
			if !isKnown[topic] && m.config.matchesTopic(topic) {
				client.AddConsumeTopics(topic)
				stopAtEnd = nil
			}
			isKnown[topic] = true
		}
		select {
		case err := <-m.result:
			return err
		case <-stopAtEnd:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(discoveryInterval):
		}
	}
}

func (m *groupMember) setResult(err error) {
	select {
	case m.result <- err:
	default:
	}
}

// OnGroupManageError implements [kgo.HookGroupManageError]. The client itself retries a retryable error.
func (m *groupMember) OnGroupManageError(err error) {
	err = kafkaclient.WrapError(err, "join the group "+GroupName(m.config.Name))
	if errs.IsFatal(err) {
		m.setResult(err)
	}
}

func (m *groupMember) onPartitionsAssigned(_ context.Context, _ *kgo.Client, partitionsByTopic map[string][]int32) {
	assignment := map[topicPartition]bool{}
	var entryNames []string
	for topic, numbers := range partitionsByTopic {
		for _, number := range numbers {
			id := topicPartition{Topic: topic, Partition: number}
			assignment[id] = true
			entryNames = append(entryNames, formatPartitionEntryName(id))
		}
	}
	slices.Sort(entryNames)
	zerolog.Ctx(m.ctx).Info().Int("partitions", len(entryNames)).Msg("received a partition assignment")
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ctx.Err() != nil {
		return
	}
	ctx, cancel := context.WithCancel(m.ctx)
	done := make(chan struct{})
	m.stopAssignment = func() {
		cancel()
		<-done
	}
	go func() {
		defer close(done)
		var err error
		if len(entryNames) > 0 {
			err = m.apply(ctx, newAssignedSource(m.config, assignment), entryNames...)
		} else {
			select {
			case <-m.config.StopAtEnd:
			case <-ctx.Done():
			}
		}
		if ctx.Err() == nil {
			m.setResult(err)
		}
	}()
}

func (m *groupMember) onPartitionsRevoked(context.Context, *kgo.Client, map[string][]int32) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stopAssignment != nil {
		m.stopAssignment()
		m.stopAssignment = nil
	}
}

// GroupName returns the name of the consumer group in which the processes of a sink divide its partitions.
func GroupName(connector string) string { return "walclock-" + connector }

// formatConnectGroupName returns the name of the consumer group of a Kafka Connect sink.
func formatConnectGroupName(connector string) string { return "connect-" + connector }
