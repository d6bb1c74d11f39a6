package poll

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/timeutil"
	"github.com/walclock/walclock/internal/tz"
)

// startCheckpointKey is the checkpoint key of the database's time at the connector's first start, for
// timestamp.initial=-1.
const startCheckpointKey = "poll.start"

// SchemaValidator is called with each record schema before its first record. Its error ends the source.
type SchemaValidator func(*envelope.RecordSchema) error

// poller is one run of the source.
type poller struct {
	cfg            *Config
	validateSchema SchemaValidator
	session        session
	checkpoint     envelope.Checkpoint
	batch          batcher
	// queriersByKey holds every querier of this run by checkpoint key, so a recreated table keeps its position.
	queriersByKey map[string]*querier
	queriers      []*querier
	listedAt      time.Time
	firstStart    time.Time

	horizon horizonTracker
	// dirtySession reads uncommitted rows' positions in MySQL. It is nil in PostgreSQL.
	dirtySession session
	// horizonWait is the part of the poll interval that the last poll spent waiting for horizon.
	horizonWait time.Duration
}

// NewSource returns a source that polls until its context ends. validateSchema may be nil.
func NewSource(cfg Config, validateSchema SchemaValidator) envelope.Source {
	return func(ctx context.Context, from envelope.Checkpoint, deliver envelope.DeliverFunc) error {
		zone, err := tz.ResolveZone(ctx, cfg.Zone)
		if err != nil {
			return err
		}
		resolved := cfg
		resolved.Zone = zone
		p := &poller{
			cfg:            &resolved,
			validateSchema: validateSchema,
			checkpoint:     from,
			batch:          batcher{deliver: deliver, maxRows: cfg.MaxBatchRows},
		}
		return p.runWithSessions(ctx, func(ctx context.Context) error {
			if err := runWithLivenessProbe(ctx, p.cfg, p.start); err != nil {
				return err
			}
			for {
				if err := runWithLivenessProbe(ctx, p.cfg, p.pollOnce); err != nil {
					return err
				}
				if err := timeutil.Sleep(ctx, cfg.Interval-p.horizonWait); err != nil {
					return err
				}
			}
		})
	}
}

// Check returns the errors that would prevent the source from reading. It reads no rows and changes nothing.
func Check(ctx context.Context, cfg Config, validateSchema SchemaValidator) error {
	p := &poller{cfg: &cfg, validateSchema: validateSchema}
	return p.runWithSessions(ctx, func(ctx context.Context) error {
		return runWithLivenessProbe(ctx, p.cfg, p.checkQueriers)
	})
}

func (p *poller) runWithSessions(ctx context.Context, work func(context.Context) error) (err error) {
	p.session, err = openSession(ctx, p.cfg)
	if err != nil {
		return err
	}
	defer func() { p.session.close() }()
	if err := p.connectDirtySession(ctx); err != nil {
		return err
	}
	if p.dirtySession != nil {
		defer p.dirtySession.close()
	}
	p.queriersByKey = map[string]*querier{}
	return work(ctx)
}

func (p *poller) reconnect(ctx context.Context) error {
	p.session.close()
	newSession, err := openSession(ctx, p.cfg)
	if err == nil {
		p.session = newSession
	}
	return err
}

// checkQueriers returns the joined fatal errors of all queriers.
func (p *poller) checkQueriers(ctx context.Context) error {
	if err := p.refreshQueriers(ctx, true); err != nil {
		return err
	}
	var fatalErrors []error
	for _, q := range p.queriers {
		if p.cfg.Mode == Bulk && q.table == nil && !isSelect(p.cfg.Query, p.cfg.GetMySQLConfig != nil) {
			continue // it cannot be described without being run
		}
		if _, err := q.describeCursor(ctx, p.session); errs.IsFatal(err) {
			fatalErrors = append(fatalErrors, q.withTable(err))
			if p.reconnect(ctx) != nil {
				break
			}
		} else if err != nil {
			return err
		}
	}
	return errors.Join(fatalErrors...)
}

// start delivers the first batch, which has no records and signals that the source is running.
func (p *poller) start(ctx context.Context) error {
	if err := p.checkQueriers(ctx); err != nil {
		return err
	}
	if p.cfg.InitialNow {
		start, err := parseCheckpointEntry(p.checkpoint[startCheckpointKey])
		if err != nil {
			return err
		}
		if start.Timestamp == "" {
			now, err := p.session.readClockMicros(ctx)
			if err != nil {
				return err
			}
			start.Timestamp = formatTimestamp(time.UnixMicro(now))
			p.batch.setCheckpointEntry(startCheckpointKey, start)
		}
		at, _ := parseTimestamp([]byte(start.Timestamp), nil)
		p.firstStart = time.Unix(at.Int(), int64(at.Nanos()))
	}
	return p.batch.flush()
}

// refreshQueriers sets p.queriers from the tables that are selected now.
func (p *poller) refreshQueriers(ctx context.Context, isStrict bool) error {
	p.queriers = nil
	p.listedAt = time.Now()
	if p.cfg.Query != "" {
		return p.addQuerier(nil)
	}
	all, err := p.session.listRelations(ctx)
	if err != nil {
		return err
	}
	selected, err := p.cfg.Tables.selectRelations(all, isStrict)
	if err != nil {
		return err
	}
	for _, table := range selected {
		if err := p.addQuerier(&table); err != nil {
			return err
		}
	}
	return nil
}

func (p *poller) addQuerier(table *relation) (err error) {
	q := &querier{cfg: p.cfg, table: table, validateSchema: p.validateSchema}
	name := q.getCheckpointKey()
	if p.queriersByKey[name] == nil {
		p.queriersByKey[name] = q
		if p.cfg.Mode != Bulk {
			q.lastSent, err = parseCheckpointEntry(p.checkpoint[name])
		}
	}
	p.queriers = append(p.queriers, p.queriersByKey[name])
	return q.withTable(err)
}

// pollOnce polls each querier once.
func (p *poller) pollOnce(ctx context.Context) error {
	if time.Since(p.listedAt) >= p.cfg.TableInterval {
		if err := p.refreshQueriers(ctx, false); err != nil {
			return err
		}
	}
	var err error
	if p.cfg.Mode == Bulk {
		err = p.forEachQuerier(ctx, func(q *querier) error { return q.readAllRows(ctx, p.session, &p.batch) })
	} else {
		p.horizonWait, err = p.pollIncrementally(ctx)
	}
	if err != nil || p.batch.isEmpty() {
		return err
	}
	return p.batch.flush()
}

// forEachQuerier calls visit for each querier, and skips those whose tables have been dropped.
func (p *poller) forEachQuerier(ctx context.Context, visit func(*querier) error) error {
	for _, q := range p.queriers {
		err := q.withTable(visit(q))
		if err != nil {
			err = p.ignoreDroppedTable(ctx, q, err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// ignoreDroppedTable returns cause, or nil if it is that q's table was dropped after the tables were listed.
func (p *poller) ignoreDroppedTable(ctx context.Context, q *querier, cause error) error {
	if q.table == nil || !errors.As(cause, new(missingTableError)) {
		return cause
	}
	if err := p.refreshQueriers(ctx, false); err != nil {
		return err
	}
	if slices.Contains(p.queriers, q) {
		return fmt.Errorf("table %s was replaced while it was being read", q.table)
	}
	zerolog.Ctx(ctx).Warn().Stringer("table", q.table).Msg("the table was dropped and is no longer polled")
	return nil
}
