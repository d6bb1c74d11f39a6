package pipeline

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/rs/zerolog"

	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/progress"
	"github.com/walclock/walclock/internal/timeutil"
)

const (
	minRetryDelay = 100 * time.Millisecond
	maxRetryDelay = 3 * time.Second
	// repeatLogInterval is how often an unchanged retryable error is logged again.
	repeatLogInterval = time.Minute
	cleanUpTimeout    = 10 * time.Second
)

var (
	// ErrFailed is wrapped by the error of a pipeline that has stopped with a fatal error, which is in the log.
	ErrFailed = errors.New("a connector has failed")
	// ErrSuspended is the cancellation cause for a pipeline that will resume later, on this worker or another.
	// Such a pipeline keeps its slot, even with slot.drop.on.stop.
	ErrSuspended = errors.New("the connector is suspended")
)

// Supervise runs the pipeline until it finishes, has a fatal error, or ctx ends. After any other error the whole
// pipeline restarts from the checkpoint in its destination, which is the only recovery mechanism.
func (p *Pipeline) Supervise(ctx context.Context) error {
	log := zerolog.Ctx(ctx).With().Str("connector", p.name).Logger()
	ctx = log.WithContext(ctx)
	retryDelays := backoff.NewExponentialBackOff()
	retryDelays.InitialInterval = minRetryDelay
	retryDelays.MaxInterval = maxRetryDelay
	retryDelays.Reset()
	var loggedMessage string
	var loggedAt time.Time
	for {
		startedAt := time.Now()
		err := p.runAttempt(ctx)
		switch {
		case errs.IsFatal(err) && !p.isCredentialRotation(err):
			p.Tracker.SetStateWithError(progress.Failed, err)
			log.Error().EmbedObject(errs.CodeOf(err)).Msg(err.Error())
			return fmt.Errorf("%s: %w", p.name, ErrFailed)
		case ctx.Err() != nil:
			return p.runCleanUp(ctx)
		case err == nil:
			p.Tracker.SetState(progress.Finished)
			return p.runCleanUp(ctx)
		}
		// An attempt that reaches Running and soon fails with the previous error does not reset the backoff.
		isQuickRepeat := err.Error() == loggedMessage && time.Since(startedAt) <= maxRetryDelay
		if p.Tracker.GetStatus().State == progress.Running && !isQuickRepeat {
			retryDelays.Reset()
			loggedMessage = ""
		}
		p.Tracker.SetStateWithError(progress.Retrying, err)
		if err.Error() != loggedMessage || time.Since(loggedAt) > repeatLogInterval {
			loggedMessage = err.Error()
			loggedAt = time.Now()
			log.Warn().EmbedObject(errs.CodeOf(err)).Msg(errs.FormatOneLine(err) + "; trying again until it works")
		}
		if err := timeutil.Sleep(ctx, retryDelays.NextBackOff()); err != nil {
			return p.runCleanUp(ctx)
		}
	}
}

// isCredentialRotation reports whether credentials that have worked are now rejected, as during a password rotation.
// Each connection reloads its credentials. Before the checks have passed, a rejection is a config error.
func (p *Pipeline) isCredentialRotation(err error) bool {
	return len(p.pendingChecks) == 0 && errs.IsAuthFailure(err)
}

func (p *Pipeline) runCleanUp(ctx context.Context) error {
	if p.cleanUp == nil || errors.Is(context.Cause(ctx), ErrSuspended) {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTimeout)
	defer cancel()
	return p.cleanUp(ctx)
}

// runAttempt checks the servers before the first run, so that a config error leaves nothing partly created.
func (p *Pipeline) runAttempt(ctx context.Context) error {
	if err := p.RunChecks(ctx); err != nil {
		return err
	}
	return p.run(ctx)
}

// RunChecks runs the checks that have not passed yet, up to the first error. It changes nothing on the servers.
func (p *Pipeline) RunChecks(ctx context.Context) error {
	for len(p.pendingChecks) > 0 {
		if err := p.pendingChecks[0](ctx); err != nil {
			return err
		}
		p.pendingChecks = p.pendingChecks[1:]
	}
	return nil
}
