package poll

import (
	"cmp"
	"context"
	"time"

	"github.com/rs/zerolog"
)

const (
	// defaultTimestampDelay covers a timestamp that a client computes just before it begins its transaction.
	defaultTimestampDelay = time.Second
	// defaultPartialViewDelay covers the writers that MySQL and a PostgreSQL standby do not show.
	defaultPartialViewDelay = 5 * time.Second
	// blockedWarningAge is how long one transaction may delay polling before it is logged.
	blockedWarningAge = time.Minute
)

// activity lists the transactions that may still commit rows, at one server time.
type activity struct {
	observedAt time.Time
	open       []openTransaction
	// isPartial is true if the server does not show every writer.
	isPartial bool
}

// openTransaction is a transaction or, in MySQL, a running statement.
type openTransaction struct {
	// id is the same in each activity that lists the transaction.
	id string
	// description identifies the transaction to an operator.
	description string
	// startedAfter is a lower bound of its start, or zero if the server gives none.
	startedAfter time.Time
	// isPrepared is true after PREPARE TRANSACTION, which can change id.
	isPrepared bool
}

// horizonTracker derives the commit horizon from successive activities: the latest server time at which only
// transactions that have since ended were open. Roles cannot read each other's xact_start, so a transaction's start is
// bounded by the last activity that did not list it.
type horizonTracker struct {
	latest activity
	// horizon is zero while a transaction that was open at the first observation remains open.
	horizon time.Time

	startedAfter map[string]time.Time // by openTransaction.id
	// unpreparedHorizon is horizon without the prepared transactions.
	unpreparedHorizon time.Time

	// blocker is the transaction that determines horizon, or zero if none is open.
	blocker      openTransaction
	blockedSince time.Time
	hasWarned    bool
}

func (t *horizonTracker) observe(current activity) {
	if current.observedAt.Before(t.latest.observedAt) { // the server's clock was set back, so no bound holds
		*t = horizonTracker{}
	}
	startedAfter := make(map[string]time.Time, len(current.open))
	horizon := current.observedAt
	unpreparedHorizon := current.observedAt
	var blocker openTransaction
	for _, transaction := range current.open {
		bound := t.findStartBound(transaction)
		startedAfter[transaction.id] = bound
		if bound.Before(horizon) || bound.Equal(horizon) && transaction.id == t.blocker.id {
			horizon = bound
			blocker = transaction
		}
		if bound.Before(unpreparedHorizon) && !transaction.isPrepared {
			unpreparedHorizon = bound
		}
	}
	if blocker.id != t.blocker.id {
		t.blocker = blocker
		t.blockedSince = current.observedAt
		t.hasWarned = false
	}
	t.latest = current
	t.startedAfter = startedAfter
	t.horizon = horizon
	t.unpreparedHorizon = unpreparedHorizon
}

// findStartBound returns the latest time before which transaction cannot have taken an id or timestamp.
func (t *horizonTracker) findStartBound(transaction openTransaction) time.Time {
	bound, isKnown := t.startedAfter[transaction.id]
	switch {
	case isKnown:
	case transaction.isPrepared:
		bound = t.unpreparedHorizon
	default:
		bound = t.latest.observedAt
	}
	if transaction.startedAfter.After(bound) {
		return transaction.startedAfter
	}
	return bound
}

// warnIfBlocked logs, once, a transaction that has delayed polling for blockedWarningAge.
func (t *horizonTracker) warnIfBlocked(ctx context.Context) {
	if t.blocker.id == "" || t.hasWarned || t.latest.observedAt.Sub(t.blockedSince) < blockedWarningAge {
		return
	}
	t.hasWarned = true
	zerolog.Ctx(ctx).Warn().Str("transaction", t.blocker.description).Time("since", t.blockedSince).
		Msg("polling waits for an open transaction that may commit a lower id or timestamp: commit it or roll it back")
}

// delays holds how far a poll stays behind the commit horizon.
type delays struct {
	// watermark is the minimum age of a watermark, and clock that of a timestamp.
	watermark, clock time.Duration
}

func chooseDelays(cfg *Config, current activity) delays {
	var defaultDelay time.Duration
	switch {
	case current.isPartial:
		defaultDelay = defaultPartialViewDelay
	case cfg.Mode.UsesTimestamp():
		defaultDelay = defaultTimestampDelay
	}
	delay := cmp.Or(cfg.Delay, defaultDelay)
	if cfg.Mode.UsesTimestamp() { // a timestamp shows its own age, so a restart need not wait for a long delay
		return delays{watermark: min(delay, defaultDelay), clock: delay}
	}
	return delays{watermark: delay}
}
