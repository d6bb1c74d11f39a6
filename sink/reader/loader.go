package reader

import (
	"context"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/wire"
	"github.com/walclock/walclock/internal/kafkaclient"
)

const (
	// discoveryInterval is how often the loader polls for new topics, and for records that no log lists.
	discoveryInterval = time.Second
	// idleCheckpointInterval is how often a checkpoint is stored if it advances without a record.
	idleCheckpointInterval = 5 * time.Second
)

// loader is the event loop that fills batches. It and all its components belong to one goroutine.
type loader struct {
	config       *Config
	client       *fetchClient
	poller       *longPoller
	decompressor *batchDecompressor
	offsets      *offsetTracker
	registry     *topicRegistry
	snapshots    *snapshotFinder
	recovery     *gapRecovery
	tombstones   *tombstoneTracker
	partitions   *partitionReader
	follower     *logFollower
	auditor      *tailAuditor
}

// newLoader does not connect yet. assignment is nil outside a consumer group.
func newLoader(config *Config, assignment map[topicPartition]bool, checkpoint envelope.Checkpoint) (*loader, error) {
	requestClient, err := kafkaclient.NewRetryingClient(config.Kafka)
	if err != nil {
		return nil, err
	}
	pollClient, err := kafkaclient.NewRetryingClient(config.Kafka)
	if err != nil {
		requestClient.Close()
		return nil, err
	}
	client := &fetchClient{client: requestClient}
	decompressor := newBatchDecompressor()
	decoder := wire.NewDecoder(config.Formats)
	subscription := newSubscription(config, assignment)
	offsets := newOffsetTracker(checkpoint)
	registry := newTopicRegistry(client, subscription, offsets)
	scanner := &topicScanner{client: client, registry: registry, decompressor: decompressor}
	snapshots := &snapshotFinder{cluster: scanner, subscription: subscription, offsets: offsets, decoder: decoder}
	recovery := &gapRecovery{
		cluster: scanner, subscription: subscription, registry: registry, offsets: offsets, snapshots: snapshots,
	}
	registry.onExpiredTopics = recovery.checkExpiredTopics
	tombstones := newTombstoneTracker(client, registry, offsets)
	partitions := &partitionReader{
		client: client, scanner: scanner, decompressor: decompressor, subscription: subscription, registry: registry,
		offsets: offsets, recovery: recovery, tombstones: tombstones,
	}
	guard := &orderingGuard{
		decompressor: decompressor, decoder: decoder, subscription: subscription, registry: registry, offsets: offsets,
	}
	follower := &logFollower{
		cluster: scanner, decompressor: decompressor, decoder: decoder, subscription: subscription, registry: registry,
		offsets: offsets, snapshots: snapshots, recovery: recovery, partitions: partitions, guard: guard,
	}
	return &loader{
		config: config, client: client, decompressor: decompressor, offsets: offsets, registry: registry,
		snapshots: snapshots, recovery: recovery, tombstones: tombstones, partitions: partitions, follower: follower,
		poller:  &longPoller{client: pollClient, isInFlight: map[int32]bool{}, completed: make(chan *brokerFetch)},
		auditor: &tailAuditor{client: client, subscription: subscription, registry: registry},
	}, nil
}

// close must be called after the context of run has ended.
func (l *loader) close() {
	l.poller.client.Close()
	l.client.client.Close()
	l.poller.goroutines.Wait()
}

// start discovers the topics, and runs the checks that precede the first batch.
func (l *loader) start(ctx context.Context) error {
	if err := l.registry.start(ctx); err != nil {
		return err
	}
	l.tombstones.recordStartTime()
	if err := l.recovery.checkMissingTopics(ctx); err != nil {
		return err
	}
	for _, log := range l.registry.cloneLogs() {
		if log.checkpoint.NextOffset < log.checkpoint.RecoveringUntilOffset {
			if err := l.snapshots.indexUnreadEntries(ctx, log); err != nil {
				return err
			}
		}
	}
	for _, topic := range l.config.Topics {
		if !l.client.hasTopic(topic) {
			zerolog.Ctx(ctx).Info().Str("topic", topic).Msg("waiting for the topic to be created")
		}
	}
	return nil
}

// run fills the batches that it receives from free, and sends them to filled.
func (l *loader) run(ctx context.Context, free <-chan *batch, filled chan<- *batch) error {
	if err := l.start(ctx); err != nil {
		return err
	}
	ticker := time.NewTicker(discoveryInterval)
	defer ticker.Stop()
	// The first batch is empty, and signals to the destination that Kafka has been reached.
	for isFirst, isDone := true, false; !isDone; isFirst = false {
		var b *batch
		select {
		case b = <-free:
		case <-ctx.Done():
			return ctx.Err()
		}
		var err error
		if !isFirst {
			isDone, err = l.loadBatch(ctx, b, ticker.C)
			if err != nil {
				return err
			}
		}
		b.checkpoint, err = l.offsets.takeChanges()
		if err != nil {
			return err
		}
		b.isMidTransaction = l.registry.findLogInTransaction() != nil
		select {
		case filled <- b:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// loadBatch returns when b has something to deliver. isDone is true if the source must end after it.
func (l *loader) loadBatch(ctx context.Context, b *batch, tick <-chan time.Time) (isDone bool, err error) {
	initialTransactionLog := l.registry.findLogInTransaction()
	startedAt := time.Now()
	for hasWork := true; ; hasWork = l.hasWork() {
		if err := l.handleEvent(ctx, tick, hasWork); err != nil {
			return false, err
		}
		if err := l.fillBatch(ctx, b); err != nil {
			return false, err
		}
		isDone = l.auditor.applyAudit()
		if isDone {
			l.tombstones.recordCaughtUpPartitions()
			return true, nil
		}
		isTransactionBoundary := l.registry.findLogInTransaction() != initialTransactionLog
		isCheckpointDue := l.offsets.isDirty() && time.Since(startedAt) > idleCheckpointInterval
		if len(b.items) > 0 || isTransactionBoundary || isCheckpointDue {
			return false, nil
		}
	}
}

// fillBatch adds what has been fetched to b.
func (l *loader) fillBatch(ctx context.Context, b *batch) error {
	if log := l.registry.findLogInTransaction(); log != nil {
		return l.follower.followLog(ctx, log, b)
	}
	l.registry.rotateLogs()
	if err := l.partitions.readTails(ctx, b); err != nil {
		return err
	}
	for _, log := range l.registry.cloneLogs() {
		err := l.follower.followLog(ctx, log, b)
		if err != nil || log.state == logInTransaction {
			return err
		}
	}
	return nil
}

// hasWork reports whether fillBatch can make progress without waiting for a fetch.
func (l *loader) hasWork() bool {
	if log := l.registry.findLogInTransaction(); log != nil {
		return log.hasWork()
	}
	return slices.ContainsFunc(l.registry.logs, (*commitLog).hasWork) || l.partitions.hasTailToRead()
}

// handleEvent starts long polls, and handles at most one event. It waits for that event unless hasWork is true.
func (l *loader) handleEvent(ctx context.Context, tick <-chan time.Time, hasWork bool) error {
	if l.client.isMetadataStale {
		if err := l.registry.discoverTopics(ctx); err != nil {
			return err
		}
	}
	if err := l.startLongPolls(ctx); err != nil {
		return err
	}
	var stopAtEnd <-chan struct{}
	if !l.auditor.isFinalAuditPending() {
		stopAtEnd = l.config.StopAtEnd
	}
	var immediately <-chan time.Time
	if hasWork || l.client.isMetadataStale {
		immediately = time.After(0)
	}
	select {
	case fetch := <-l.poller.completed:
		delete(l.poller.isInFlight, fetch.broker)
		return l.client.applyResponse(ctx, fetch)
	case <-tick:
		if !hasWork {
			l.decompressor.releaseBuffer()
		}
		return l.runPeriodicChecks(ctx, false)
	case <-stopAtEnd:
		return l.runPeriodicChecks(ctx, true)
	case <-immediately:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// runPeriodicChecks discovers topics, samples end offsets and begins an audit, which is the last if isFinal is true.
func (l *loader) runPeriodicChecks(ctx context.Context, isFinal bool) error {
	if err := l.registry.discoverTopics(ctx); err != nil {
		return err
	}
	if err := l.tombstones.sampleEndOffsets(ctx); err != nil {
		return err
	}
	l.tombstones.recordCaughtUpPartitions()
	return l.auditor.beginAudit(ctx, isFinal)
}

// startLongPolls polls the logs that have no pending entry, and the tails once all their buffers have been read.
func (l *loader) startLongPolls(ctx context.Context) error {
	var fetches []partitionFetch
	for _, log := range l.registry.logs {
		if !log.hasWork() {
			fetches = append(fetches, partitionFetch{&log.cursor, logFetchBytes})
		}
	}
	if l.registry.findLogInTransaction() == nil && !l.partitions.hasTailToRead() {
		for _, p := range l.registry.partitions {
			if p.state == partitionTailing {
				fetches = append(fetches, partitionFetch{&p.cursor, partitionFetchBytes})
			}
		}
	}
	maxWait := fetchMaxWait
	if l.hasWork() {
		maxWait = 0 // otherwise the next fetch that is needed would queue behind this one
	}
	byBroker, err := l.client.groupByBroker(ctx, fetches, maxWait)
	l.poller.startFetches(ctx, byBroker)
	return err
}
