package cdc

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/walclock/walclock/cdc/catalog"
	"github.com/walclock/walclock/cdc/internal/notify"
	"github.com/walclock/walclock/cdc/replication"
	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/cdc/sourcedb"
)

const (
	slotHealthInterval      = 10 * time.Second
	transactionPollInterval = 50 * time.Millisecond
)

// poller polls the server over its own connection, so that the event loop never waits for a query that finds no change.
// If the server shuts down or becomes unresponsive, its error ends the session.
type poller struct {
	// catalogChanged has a token when the catalog's digest has changed.
	catalogChanged notify.Signal
	// Each backoff in waitRequests leads to a token in transactionsEnded, once the transactions have ended that are
	// open after that backoff. Only one request may be outstanding.
	waitRequests      chan time.Duration
	transactionsEnded notify.Signal
	// isSynchronousStandby is true if the source's commits wait for the slot to be confirmed.
	isSynchronousStandby atomic.Bool

	// Only the poller's goroutine uses the remaining fields.
	config                   *settings.Config
	log                      *zerolog.Logger
	conn                     *sourcedb.Conn
	lastSnapshot, lastDigest string
	slotCheckedAt            time.Time
	activeWarnings           []string
}

// transactionWait is a wait for the transactions that would block the creation of a slot.
type transactionWait struct {
	startAt, nextLogAt time.Time
	// beforeXID is assigned at startAt.
	beforeXID sourcedb.FullXID
}

func newPoller(config *settings.Config, log *zerolog.Logger, catalogDigest string) *poller {
	return &poller{
		catalogChanged:    notify.NewSignal(),
		waitRequests:      make(chan time.Duration, 1),
		transactionsEnded: notify.NewSignal(),
		config:            config,
		log:               log,
		lastDigest:        catalogDigest,
	}
}

// run always returns an error.
func (p *poller) run(ctx context.Context) (err error) {
	p.conn, err = settings.NewDialer(p.config).Connect(ctx)
	if err != nil {
		return err
	}
	defer p.conn.Close()
	var wait *transactionWait
	for nextPollAt := time.Now(); ; {
		if wait != nil {
			hasEnded, err := p.pollTransactions(ctx, wait)
			if err != nil {
				return err
			}
			if hasEnded {
				wait = nil
				p.transactionsEnded.Notify()
			}
		}
		if startedAt := time.Now(); !startedAt.Before(nextPollAt) {
			if err := p.pollServer(ctx); err != nil {
				return fmt.Errorf("poll the source: %w", err)
			}
			// A huge catalog is polled less often, so that polling stays cheap for the server.
			interval := max(p.config.CatalogPollInterval, min(20*time.Since(startedAt), slotHealthInterval))
			nextPollAt = time.Now().Add(interval)
		}
		delay := time.Until(nextPollAt)
		if wait != nil {
			delay = min(delay, transactionPollInterval)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case backoff := <-p.waitRequests:
			wait = &transactionWait{startAt: time.Now().Add(backoff)}
		case <-time.After(delay):
		}
	}
}

func (p *poller) pollTransactions(ctx context.Context, wait *transactionWait) (hasEnded bool, err error) {
	now := time.Now()
	if now.Before(wait.startAt) {
		return false, nil
	}
	if wait.beforeXID == 0 {
		// A snapshot's xmax would omit the transactions that began after the last one to end.
		if err := p.conn.ScanRow(ctx, "SELECT pg_current_xact_id()::text::int8", nil, &wait.beforeXID); err != nil {
			return false, fmt.Errorf("assign a transaction ID: %w", err)
		}
		wait.nextLogAt = now.Add(time.Second)
	}
	transactions, err := replication.ListOpenTransactions(ctx, p.conn, wait.beforeXID)
	if err != nil {
		return false, err
	}
	if now.After(wait.nextLogAt) {
		wait.nextLogAt = now.Add(30 * time.Second)
		replication.LogOpenTransactions(p.log, transactions)
	}
	return len(transactions) == 0, nil
}

// pollServer reads the catalog's digest, unless no transaction has ended since the last call.
func (p *poller) pollServer(ctx context.Context) error {
	const query = `SELECT pg_current_snapshot()::text, current_setting('synchronous_standby_names') <> '' AND EXISTS (
		SELECT FROM pg_stat_replication r JOIN pg_replication_slots s ON s.active_pid = r.pid
		WHERE slot_name = $1 AND sync_state IN ('sync', 'quorum'))`
	var currentSnapshot string
	var isSynchronous bool
	if err := p.conn.ScanRow(ctx, query, []any{p.config.Slot}, &currentSnapshot, &isSynchronous); err != nil {
		return err
	}
	wasSynchronous := p.isSynchronousStandby.Swap(isSynchronous)
	if isSynchronous && !wasSynchronous {
		p.log.Warn().Msg("the source counts walclock as a synchronous standby, so its commits wait for the " +
			"destination: name the real standbys in synchronous_standby_names")
	}
	if currentSnapshot != p.lastSnapshot {
		digest, _, err := catalog.ReadDigest(ctx, p.conn)
		if err != nil {
			return err
		}
		if digest != p.lastDigest {
			p.catalogChanged.Notify()
		}
		p.lastSnapshot = currentSnapshot
		p.lastDigest = digest
	}
	if time.Since(p.slotCheckedAt) < slotHealthInterval {
		return nil
	}
	p.slotCheckedAt = time.Now()
	return p.checkSlotHealth(ctx)
}

// checkSlotHealth warns of each risk of losing the slot, once each time that it arises.
func (p *poller) checkSlotHealth(ctx context.Context) error {
	slot, err := replication.Slot{Conn: p.conn, Name: p.config.Slot}.ReadState(ctx)
	if err != nil {
		return err
	}
	var warnings []string
	if slot.HeadroomBytes != nil && *slot.HeadroomBytes < slot.RetainedBytes/2 {
		warnings = append(warnings,
			"the slot is close to max_slot_wal_keep_size, beyond which the server invalidates it: raise that setting")
	}
	if slot.Exists && !slot.HasSynchronizedStandbys && p.config.UsesFailoverSlot(p.conn.GetMajorVersion()) {
		warnings = append(warnings, "the slot is not protected against failover: walclock may read changes that no "+
			"standby has. Set synchronized_standby_slots")
	}
	for _, message := range warnings {
		if !slices.Contains(p.activeWarnings, message) {
			p.log.Warn().Str("slot", p.config.Slot).Int64("retained_wal_bytes", slot.RetainedBytes).Msg(message)
		}
	}
	p.activeWarnings = warnings
	return nil
}
