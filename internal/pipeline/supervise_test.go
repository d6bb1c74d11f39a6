package pipeline

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/progress"
)

func TestSupervise_RepeatedErrorBacksOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		ctx, cancel := context.WithTimeout(zerolog.New(&log).WithContext(t.Context()), 50*time.Second)
		defer cancel()
		attemptCount := 0
		p := &Pipeline{name: "orders", Tracker: progress.NewTracker("orders")}
		p.run = func(context.Context) error {
			attemptCount++
			p.Tracker.SetState(progress.Running)
			return errors.New("no space left for a temporary file")
		}
		if err := p.Supervise(ctx); err != nil {
			t.Fatal(err)
		}
		if lines := strings.Count(log.String(), "\n"); lines != 1 || attemptCount < 10 || attemptCount > 50 {
			t.Errorf("%d attempts and %d lines of log", attemptCount, lines)
		}
	})
}

func TestSupervise_RetriesAuthFailureOnlyAfterChecks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		loginCount := 0
		login := func(context.Context) error {
			loginCount++
			if loginCount > 3 {
				return nil
			}
			return errs.Code("TEST").Errorf("rejected").MarkAuthFailure()
		}
		p := &Pipeline{Tracker: progress.NewTracker("orders"), pendingChecks: []stepFunc{login}, run: login}
		if err := p.Supervise(t.Context()); !errors.Is(err, ErrFailed) {
			t.Errorf("a rejection at the start returned %v", err)
		}
		p.pendingChecks = []stepFunc{func(context.Context) error { return nil }}
		if err := p.Supervise(t.Context()); err != nil || loginCount != 4 {
			t.Errorf("a later rejection returned %v after %d logins", err, loginCount)
		}
	})
}

func TestSupervise_LogsCodeOfFatalError(t *testing.T) {
	var log strings.Builder
	p := NewFailing("orders", errs.StoredConfigInvalid.Errorf("invalid"))
	err := p.Supervise(zerolog.New(&log).WithContext(t.Context()))
	if !errors.Is(err, ErrFailed) || !strings.Contains(log.String(), `"code":"STORED_CONFIG_INVALID"`) {
		t.Errorf("got %v and the log %s, expected ErrFailed and the code", err, &log)
	}
}

func TestSupervise_CleansUpUnlessSuspended(t *testing.T) {
	for cause, expected := range map[error]bool{context.Canceled: true, ErrSuspended: false} {
		ctx, cancel := context.WithCancelCause(t.Context())
		cancel(cause)
		isCleanedUp := false
		p := &Pipeline{Tracker: progress.NewTracker("orders"), run: context.Context.Err}
		p.cleanUp = func(context.Context) error {
			isCleanedUp = true
			return nil
		}
		if err := p.Supervise(ctx); err != nil || isCleanedUp != expected {
			t.Errorf("cause %v: isCleanedUp is %t, and the error %v", cause, isCleanedUp, err)
		}
	}
}
