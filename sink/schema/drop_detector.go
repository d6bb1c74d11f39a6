package schema

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/sink/driver"
)

// DropDetector fails the sink if a table that it has written is dropped or replaced in the target, because a new table
// would lack the earlier rows.
//
// The snapshot that repairs a captured table is later in the stream than the change that fails. A restarted sink
// therefore skips the table's changes as long as a snapshot may follow them, and reports the table as incomplete until
// that snapshot begins.
//
// Polled rows and the records of external producers have no such snapshot. None of them is skipped: the sink fails
// until the table is restored, or until it reads its source from the beginning.
type DropDetector struct {
	cfg     *Config
	catalog *Catalog
	// onIncomplete, if not nil, receives the result of CheckComplete whenever that may have changed.
	onIncomplete func(error)
	// startMicros is when the session began, in Unix microseconds.
	startMicros int64
	// skipping holds the mappings whose rows this session has skipped.
	skipping []*TableMapping
}

// NewDropDetector returns a detector for catalog's tables, and reports their current state to onIncomplete.
func NewDropDetector(cfg *Config, catalog *Catalog, onIncomplete func(error)) *DropDetector {
	d := &DropDetector{cfg: cfg, catalog: catalog, onIncomplete: onIncomplete, startMicros: time.Now().UnixMicro()}
	d.reportIncomplete()
	return d
}

const snapshotRemedy = "run `walclock snapshot` for the table and restart the sink, which resumes from that snapshot"

func newDroppedError(table driver.TableName) error {
	return errs.SinkTableDropped.
		Errorf("the table %s has been dropped or replaced in the target, so it may lack earlier rows", table).
		WithRemedy(snapshotRemedy)
}

func newUncapturedDroppedError(m *TableMapping) error {
	remedy := fmt.Sprintf("to write the records that the source or topic still has again, to all of the sink's "+
		"tables, stop the connector and reset its offsets (DELETE /connectors/%s/offsets), or rename it", m.Connector)
	if m.TableID == 0 { // otherwise a restored table counts as a replacement
		remedy = "restore the table, or create it empty to continue without those rows, and restart the sink; or, " +
			remedy
	}
	return errs.SinkTableDroppedNoSnapshot.
		Errorf("the table %s has been dropped or replaced in the target, so it may lack earlier rows, "+
			"which no snapshot can send again", m.Table).
		WithRemedy("%s", remedy)
}

// ClassifyWriteError returns a fatal error if err is from a write of captured rows to a dropped table, and else err.
// For other rows err stays retryable, and [DropDetector.FilterRows] detects the dropped table after the restart.
func ClassifyWriteError(err error, rows []*Row) error {
	isCaptured := func(row *Row) bool { return row.Schema.IsCaptured() }
	if errors.Is(err, driver.ErrTableDropped) && slices.ContainsFunc(rows, isCaptured) {
		return errs.SinkTableDropped.Errorf("%v", err).WithRemedy(snapshotRemedy)
	}
	return err
}

// FilterRows removes, in place, the rows of dropped tables that wait for a snapshot.
func (d *DropDetector) FilterRows(ctx context.Context, rows []*Row) ([]*Row, error) {
	kept := rows[:0]
	for _, row := range rows {
		var isSkipped bool
		var err error
		switch {
		case row.Op == envelope.ControlSnapshotBegin && row.Schema.IsCaptured():
			err = d.beginSnapshot(ctx, row.Schema.SourceID)
		case !IsBound(row) && d.cfg.NeedsTable(row):
			isSkipped, err = d.checkRow(ctx, row)
		}
		if err != nil {
			return nil, row.WithRecordContext(err)
		}
		if !isSkipped {
			kept = append(kept, row)
		}
	}
	return kept, nil
}

// checkRow returns an error, or skips row, if its table is dropped, replaced or incomplete.
func (d *DropDetector) checkRow(ctx context.Context, row *Row) (isSkipped bool, _ error) {
	table, err := d.catalog.ResolveRowTable(ctx, row)
	if err != nil {
		return false, err
	}
	for _, m := range d.catalog.Mappings.ListBySource(row.Schema.SourceID) {
		isDropped := !table.Exists() && m.IsWritten && m.RequestedName == row.Schema.Name || m.isReplacedBy(table)
		if row.Schema.IsCaptured() && (isDropped || m.IsIncomplete && m.Table == table.Name) {
			return true, d.skipRow(ctx, m, row)
		}
		if isDropped {
			return false, newUncapturedDroppedError(m)
		}
	}
	return false, nil
}

func (d *DropDetector) skipRow(ctx context.Context, m *TableMapping, row *Row) error {
	// If a snapshot was requested before this session began, every change since has IsDuringSnapshot.
	isSnapshotRow := row.IsDuringSnapshot || row.Op == envelope.OpRead || row.Op.IsControl()
	if !isSnapshotRow && row.TimeMicros > d.startMicros {
		return newDroppedError(m.Table)
	}
	if slices.Contains(d.skipping, m) {
		return nil
	}
	d.skipping = append(d.skipping, m)
	m.IsIncomplete = true
	d.reportIncomplete()
	return d.catalog.Mappings.Save(ctx, m)
}

// beginSnapshot allows a snapshot to recreate the tables of its source table.
func (d *DropDetector) beginSnapshot(ctx context.Context, sourceID string) error {
	mappings := d.catalog.Mappings
	for _, m := range slices.Clone(mappings.ListBySource(sourceID)) {
		table, err := d.catalog.ResolveTable(ctx, m.Table)
		switch {
		case err != nil:
		case !table.Exists() || m.isReplacedBy(table):
			err = mappings.remove(ctx, m)
		case m.IsIncomplete:
			m.IsIncomplete = false
			err = mappings.Save(ctx, m)
		}
		if err != nil {
			return err
		}
		d.skipping = slices.DeleteFunc(d.skipping, func(other *TableMapping) bool { return other == m })
	}
	d.reportIncomplete()
	return nil
}

// RemoveUncapturedMappings allows the dropped tables of uncaptured rows to be recreated, by removing their mappings.
// Call it only if the source is read from its beginning. It reports whether it has removed any.
func (d *DropDetector) RemoveUncapturedMappings(ctx context.Context) (isChanged bool, _ error) {
	for _, mappings := range d.catalog.Mappings.bySource {
		for _, m := range slices.Clone(mappings) {
			if m.OID != 0 {
				continue
			}
			table, err := d.catalog.ResolveTable(ctx, m.Table)
			if err != nil {
				return false, err
			}
			if table.Exists() && !m.isReplacedBy(table) {
				continue
			}
			if err := d.catalog.Mappings.remove(ctx, m); err != nil {
				return false, err
			}
			isChanged = true
		}
	}
	return isChanged, nil
}

func (d *DropDetector) reportIncomplete() {
	if d.onIncomplete != nil {
		d.onIncomplete(d.CheckComplete())
	}
}

// CheckComplete returns a fatal error if a table still waits for its snapshot.
func (d *DropDetector) CheckComplete() error {
	for _, mappings := range d.catalog.Mappings.bySource {
		if index := slices.IndexFunc(mappings, func(m *TableMapping) bool { return m.IsIncomplete }); index >= 0 {
			return newDroppedError(mappings[index].Table)
		}
	}
	return nil
}
