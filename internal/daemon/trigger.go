package daemon

import (
	"context"
	"errors"
)

// reconcileTrigger carries requests to the reconciler's goroutine. It is safe for concurrent use.
type reconcileTrigger struct {
	// requests holds at most one pending request.
	requests chan struct{}
	// waiters takes a channel, which the reconciler closes after its next pass.
	waiters chan chan struct{}
	// stopped is closed when the reconciler has returned.
	stopped chan struct{}
}

func newReconcileTrigger() *reconcileTrigger {
	return &reconcileTrigger{
		requests: make(chan struct{}, 1), waiters: make(chan chan struct{}), stopped: make(chan struct{}),
	}
}

// request triggers a reconcile pass without waiting for it.
func (t *reconcileTrigger) request() {
	select {
	case t.requests <- struct{}{}:
	default:
	}
}

// requestAndWait returns once this process's pipelines match the desired state from before the call.
func (t *reconcileTrigger) requestAndWait(ctx context.Context) error {
	t.request() // the pass must happen even if ctx ends
	reconciled := make(chan struct{})
	waiters := t.waiters
	for {
		select {
		case waiters <- reconciled:
			waiters = nil
		case <-reconciled:
			return nil
		case <-t.stopped:
			return errors.New("the worker is shutting down")
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
