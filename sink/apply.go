package sink

import (
	"cmp"
	"context"
	"errors"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/tz"
	"github.com/walclock/walclock/sink/driver"
)

// Apply claims the checkpoint entries named by entryNames, or all of the connector's if there are none, and applies
// what source delivers after them. If source returns nil, Apply returns nil once everything is durable.
//
// If another process claims the entries, Apply returns [driver.ErrFenced], or a fatal error if entryNames is empty.
func Apply(ctx context.Context, cfg Config, db driver.Database, source envelope.Source, entryNames ...string) error {
	err := runSession(ctx, cfg, db, source, entryNames)
	if errors.Is(err, driver.ErrFenced) && len(entryNames) == 0 {
		return errs.SinkFenced.Errorf("another process has taken over the sink %s", cfg.Name).
			WithRemedy("run each connector in one process, or give the two different names").MarkFenced()
	}
	return err
}

func runSession(
	ctx context.Context, cfg Config, db driver.Database, source envelope.Source, entryNames []string,
) (err error) {
	cfg.Zone, err = tz.ResolveZone(ctx, cfg.Zone)
	if err != nil {
		return err
	}
	session, err := db.Connect(ctx, newDriverConfig(&cfg))
	if err != nil {
		return err
	}
	defer session.Close()
	checkpoint, err := session.State.ClaimCheckpoint(ctx, entryNames)
	if err != nil {
		return err
	}
	isInitial, err := isInitialCheckpoint(ctx, session.State, checkpoint, entryNames)
	if err != nil {
		return err
	}
	w, err := newWriter(ctx, &cfg, db.Traits(), session)
	if err != nil {
		return err
	}
	if isInitial {
		if err := w.allowTableRecreation(ctx); err != nil {
			return err
		}
	}

	sourceCtx, cancelSource := context.WithCancel(ctx)
	defer cancelSource()
	buffers := newDoubleBuffer()
	c := newCollector(&cfg, db.Traits(), buffers)
	writerErr := make(chan error, 1)
	go func() {
		defer cancelSource()
		writerErr <- w.writeBatches(ctx, buffers)
	}()

	deliver := func(batch *envelope.Batch) error { return c.collectBatch(sourceCtx, batch) }
	sourceErr := applyRecordAdapter(db, source)(sourceCtx, checkpoint, deliver)
	close(buffers.filled)
	err = cmp.Or(<-writerErr, sourceErr)
	if err != nil {
		return err
	}
	if w.transaction.isMidSourceTransaction() {
		return errors.New("the source has ended inside a transaction")
	}
	return w.dropDetector.CheckComplete()
}

// isInitialCheckpoint reports whether the whole connector reads its source from the beginning, as after an offset
// reset. claimed is the result of claiming entryNames.
func isInitialCheckpoint(
	ctx context.Context, state driver.StateStore, claimed envelope.Checkpoint, entryNames []string,
) (bool, error) {
	if len(claimed) > 0 || len(entryNames) == 0 {
		return len(claimed) == 0, nil
	}
	checkpoint, err := state.ReadCheckpoint(ctx)
	return len(checkpoint) == 0, err
}

func applyRecordAdapter(db driver.Database, source envelope.Source) envelope.Source {
	if adapter, ok := db.(driver.RecordAdapter); ok {
		return adapter.AdaptRecords(source)
	}
	return source
}

// ReadCheckpoint returns the connector's checkpoint without claiming it.
func ReadCheckpoint(ctx context.Context, cfg Config, db driver.Database) (envelope.Checkpoint, error) {
	session, checkpoint, err := connectUnclaimed(ctx, &cfg, db)
	if err == nil {
		session.Close()
	}
	return checkpoint, err
}

// connectUnclaimed opens a session and reads the checkpoint, which is nil if the target has no metadata tables.
func connectUnclaimed(
	ctx context.Context, cfg *Config, db driver.Database,
) (*driver.Session, envelope.Checkpoint, error) {
	session, err := db.Connect(ctx, newDriverConfig(cfg))
	if err != nil {
		return nil, nil, err
	}
	checkpoint, err := session.State.ReadCheckpoint(ctx)
	if err != nil {
		session.Close()
		return nil, nil, err
	}
	return session, checkpoint, nil
}
