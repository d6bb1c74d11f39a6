package cdc

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/walclock/walclock/cdc/catalog"
	"github.com/walclock/walclock/cdc/event"
	"github.com/walclock/walclock/cdc/internal/notify"
	"github.com/walclock/walclock/cdc/pgoutput"
	"github.com/walclock/walclock/cdc/replication"
	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/cdc/snapshot"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
)

// eventLoop waits for frames, snapshot rows and catalog changes, and passes each to the component that handles it.
type eventLoop struct {
	session   *session
	queue     *event.Queue
	schemas   *schemaTracker
	snapshots *snapshot.Coordinator
	scanner   *scanner
	sender    *batchSender

	// stream is nil while it is not needed, and between the end of a snapshot run and the replay.
	stream *pgoutput.Stream
	frames []byte
}

// newEventLoop connects the components of a session whose preflight has loaded cat.
func newEventLoop(s *session, cat *catalog.Catalog, deliver envelope.DeliverFunc) *eventLoop {
	queue := &event.Queue{}
	relations := newRelationCache()
	schemas := newSchemaTracker(s, cat, relations)
	snapshots := &snapshot.Coordinator{
		Config: s.config, Log: s.log, Lifecycle: s.lifecycle, Tables: s.tables, Checkpoints: s.checkpoints,
		Schemas: schemas, Queue: queue,
	}
	requests := &requestHandler{
		slotName: s.config.Slot, log: s.log, conn: s.conn, tables: s.tables, keys: s.requestKeys,
		scheduler: s.scheduler, schemas: schemas,
	}
	binder := &relationBinder{
		config: s.config, conn: s.conn, checkpoints: s.checkpoints, tables: s.tables, lineage: s.lineage,
		scheduler: s.scheduler, schemas: schemas, cache: relations,
	}
	inspector := &changeInspector{
		config: s.config, checkpoints: s.checkpoints, tables: s.tables, scheduler: s.scheduler, requests: requests,
	}
	return &eventLoop{
		session:   s,
		queue:     queue,
		schemas:   schemas,
		snapshots: snapshots,
		scanner: &scanner{
			config: s.config, checkpoints: s.checkpoints, queue: queue, relations: relations, binder: binder,
			schemas: schemas, snapshots: snapshots, requests: requests, inspector: inspector,
		},
		sender: &batchSender{
			deliver: deliver, hooks: s.hooks, queue: queue, emitter: event.NewEmitter(s.config), schemas: schemas,
			checkpoints: s.checkpoints, tables: s.tables, lineage: s.lineage, requestKeys: s.requestKeys,
		},
	}
}

// run returns nil only if the config ends the source.
func (l *eventLoop) run(ctx context.Context) error {
	s := l.session
	ctx, cancel := context.WithCancelCause(ctx)
	var goroutines sync.WaitGroup
	defer goroutines.Wait()
	defer cancel(nil)
	sourcePoller := newPoller(s.config, s.log, l.schemas.catalog.Digest)
	heartbeatDue := notify.NewSignal()
	goroutines.Go(func() { cancel(sourcePoller.run(ctx)) })
	if s.config.Events.HeartbeatInterval != 0 {
		goroutines.Go(func() { cancel(runHeartbeat(ctx, s.config, heartbeatDue)) })
	}
	ticker := time.NewTicker(min(s.config.CatalogPollInterval, time.Second))
	defer ticker.Stop()
	var err error
	for err == nil && !l.isFinished() {
		err = l.handleNext(ctx, sourcePoller, heartbeatDue, ticker.C)
	}
	if err == nil {
		err = l.finish(ctx)
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// handleNext waits for one input, handles it, and delivers what that has produced.
func (l *eventLoop) handleNext(
	ctx context.Context, sourcePoller *poller, heartbeatDue notify.Signal, ticks <-chan time.Time,
) (err error) {
	checkpoint := &l.session.checkpoints.Current
	// While all tables are being read, everything in the stream would have to be read again.
	if l.stream == nil && !l.snapshots.IsReadingAllTables() {
		if err := l.openStream(ctx); err != nil {
			return err
		}
	}
	var framesReady, streamDone, rowsReady, transactionsEnded, heartbeats <-chan struct{}
	if l.stream != nil {
		framesReady = l.stream.Ready()
		streamDone = l.stream.Done()
	}
	// Nothing may be delivered between the parts of a transaction.
	if !checkpoint.IsMidTransaction() && !l.scanner.transaction.isOpen {
		heartbeats = heartbeatDue
		if l.snapshots.GetState() == snapshot.RunReading {
			rowsReady = l.snapshots.Ready()
		} else if l.snapshots.NeedsRun() {
			if l.snapshots.GetState() == snapshot.RunIdle {
				sourcePoller.waitRequests <- l.snapshots.WaitForTransactions()
			}
			transactionsEnded = sourcePoller.transactionsEnded
		}
	}
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-streamDone:
		return l.stream.Err()
	case <-framesReady:
		err = l.scanFrames(ctx)
	case <-rowsReady:
		return l.snapshots.DeliverRows(l.flushSnapshotRows)
	case <-transactionsEnded:
		err = l.snapshots.TryOpenRun(ctx)
	case <-sourcePoller.catalogChanged:
		err = l.schemas.Refresh(ctx)
	case <-heartbeats:
		l.queue.Add(event.Event{Kind: event.KindHeartbeat, Position: envelope.Position{LSN: checkpoint.Cursor.LSN - 1}})
	case <-ticks:
		err = l.schemas.runMaintenance(ctx)
	}
	if err != nil {
		return err
	}
	if err := l.sender.flush(sourcePoller.isSynchronousStandby.Load()); err != nil {
		return err
	}
	if onDeliveredLSN := l.session.hooks.OnDeliveredLSN; onDeliveredLSN != nil {
		onDeliveredLSN(checkpoint.OldestRequiredLSN())
	}
	return nil
}

func (l *eventLoop) flushSnapshotRows(mustReplay bool) error {
	if mustReplay {
		l.closeStream() // handleNext opens it again at the catch-up cursor
	}
	return l.sender.flush(false)
}

func (l *eventLoop) scanFrames(ctx context.Context) error {
	s := l.session
	l.frames = l.stream.Take(l.frames)
	scanErr := l.scanner.scan(ctx, l.frames)
	expectedLSN := s.checkpoints.GetExpectedCommit().CommitLSN
	if expectedLSN == 0 || !errs.IsFatal(scanErr) {
		return scanErr
	}
	// The expected commit may be missing only because an earlier reader confirmed it just before the stream started.
	slot, err := s.getSlot().ReadState(ctx)
	if err != nil {
		return err
	}
	if slot.ConfirmedLSN > expectedLSN {
		return fmt.Errorf("replication slot %s advanced while the stream was starting", s.config.Slot)
	}
	return scanErr
}

func (l *eventLoop) openStream(ctx context.Context) error {
	s := l.session
	slot, err := s.getSlot().WaitUntilIdle(ctx)
	if err != nil {
		return err
	}
	// An earlier reader may have confirmed more since the preflight.
	if slot.ConfirmedLSN > s.checkpoints.Current.OldestRequiredLSN() {
		return fmt.Errorf("%s: %w", s.config.Slot, replication.ErrSlotAdvanced)
	}
	if slot.ConfirmedLSN > s.checkpoints.GetExpectedCommit().CommitLSN {
		s.checkpoints.ClearExpectedCommit()
	}
	options := pgoutput.StreamOptions{
		SlotName:          s.config.Slot,
		PublicationName:   s.config.Publication,
		StartLSN:          s.checkpoints.GetStartLSN(),
		GetConfirmableLSN: s.checkpoints.GetConfirmableLSN,
	}
	if s.config.DisableSlotConfirm {
		options.GetConfirmableLSN = func() envelope.LSN { return 0 }
	}
	l.stream, err = pgoutput.OpenStream(ctx, s.dialer, options)
	return err
}

func (l *eventLoop) closeStream() {
	if l.stream != nil {
		l.stream.Close()
		l.stream = nil
		l.scanner.reset()
	}
}

func (l *eventLoop) close() {
	l.closeStream()
	l.snapshots.Close()
}

// isFinished reports whether snapshot.mode=initial_only or StopWhenCaughtUp ends the source now.
func (l *eventLoop) isFinished() bool {
	s := l.session
	checkpoint := &s.checkpoints.Current
	isCaughtUp := s.config.StopWhenCaughtUp && checkpoint.Cursor.LSN >= s.process.stopLSN
	if !isCaughtUp && s.config.Snapshot.Mode != settings.SnapshotInitialOnly {
		return false
	}
	return !l.snapshots.HasRun() && !checkpoint.IsMidTransaction() && !checkpoint.HasCatchUpCursor() &&
		!l.snapshots.NeedsRun()
}

// finish returns once the last checkpoint is durable, and the slot is confirmed up to it and idle.
func (l *eventLoop) finish(ctx context.Context) error {
	s := l.session
	if err := l.sender.sendAndWait(ctx); err != nil {
		return err
	}
	if l.stream != nil && !s.config.DisableSlotConfirm && s.checkpoints.GetExpectedCommit().CommitLSN == 0 {
		_, err := s.getSlot().WaitUntil(ctx, func(slot replication.SlotState) bool {
			return slot.ConfirmedLSN >= s.checkpoints.Current.OldestRequiredLSN() || slot.IsIdle()
		})
		if err != nil {
			return err
		}
	}
	l.closeStream()
	if !s.checkpoints.Current.IsSlotOptional {
		_, err := s.getSlot().WaitUntilIdle(ctx)
		return err
	}
	// The slot was created only for a snapshot, and would now retain WAL indefinitely.
	if err := s.getSlot().DropWhenIdle(ctx); err != nil || !l.schemas.catalog.Publication.IsOwned {
		return err
	}
	return s.publication.Undo(ctx, s.conn)
}
