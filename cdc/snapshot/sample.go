package snapshot

import (
	"context"
	"fmt"
	"time"

	"github.com/walclock/walclock/cdc/catalog"
	"github.com/walclock/walclock/cdc/event"
	"github.com/walclock/walclock/cdc/replication"
	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/cdc/state"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
)

// Sample is the first rows of a table's snapshot.
type Sample struct {
	Schema *envelope.RecordSchema
	// Records delivers the rows each time it is called.
	Records envelope.Source
	// MayHaveCheckpoint is false if the source database shows that the connector has never run.
	MayHaveCheckpoint bool
}

// ReadSamples reads up to maxRows rows of each table that would be captured. It changes nothing, and needs neither a
// slot nor the REPLICATION attribute. If it cannot read some tables, it returns their errors with the other tables'
// samples. A privacy rule that matches nothing leaves no sample.
func ReadSamples(
	ctx context.Context, config settings.Config, readCheckpoint state.CheckpointReader, maxRows int,
) (samples []Sample, err error) {
	conn, err := settings.NewDialer(&config).Connect(ctx)
	if err != nil {
		return nil, sourcedb.ClassifyError(err)
	}
	defer conn.Close()
	found, err := discoverTables(ctx, conn, &config, readCheckpoint)
	if err != nil {
		return nil, sourcedb.ClassifyError(err)
	}
	scope, scopeErr := found.selector.ResolveScope(found.catalog)
	scope = found.selector.IncludeRejected(found.catalog, scope, scopeErr)
	failures := []error{found.selector.CheckIncludeList(found.catalog, scope)}
	if err := found.selector.CheckPrivacyRules(found.catalog, scope); err != nil {
		return nil, errs.Join(append(failures, err)...)
	}
	emitter := event.NewEmitter(&config)
	for _, r := range scope.Captured {
		rowsEvent, err := readSampleEvent(ctx, conn, found.compiler, r, maxRows)
		if err != nil {
			failures = append(failures, sourcedb.ClassifyError(err))
			continue
		}
		samples = append(samples, Sample{
			Schema:            rowsEvent.Plan.RecordSchema,
			Records:           emitter.NewRowSource([]event.Event{rowsEvent}),
			MayHaveCheckpoint: mayHaveCheckpoint(&config, found.catalog),
		})
	}
	return samples, errs.Join(failures...)
}

func readSampleEvent(
	ctx context.Context, conn *sourcedb.Conn, compiler event.Compiler, r *catalog.Relation, maxRows int,
) (event.Event, error) {
	query, err := newTableQuery(compiler, r)
	if err != nil {
		return event.Event{}, err
	}
	rowsEvent := event.Event{
		Kind:     event.KindSnapshotRows,
		Plan:     query.plan,
		Snapshot: &event.Snapshot{TimeMicros: time.Now().UnixMicro()},
		Rows:     &event.Rows{},
		Position: envelope.Position{LSN: compiler.Catalog.LSN, Seq: envelope.SeqStep},
	}
	if maxRows <= 0 {
		return rowsEvent, nil
	}
	if err := replication.CheckReadable(compiler.Config, r); err != nil {
		return event.Event{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, conn.Timeout)
	defer cancel()
	if err := loadQueryClauses(ctx, conn, compiler, query); err != nil {
		return event.Event{}, err
	}
	sql := fmt.Sprintf("%s%s LIMIT %d", query.formatSelect(), query.formatFrom(), maxRows)
	err = readRows(ctx, conn, sql, func(fields [][]byte) error {
		rowsEvent.Rows.Append(fields)
		return nil
	})
	if err != nil {
		return event.Event{}, fmt.Errorf("read table %s: %w", r.Name, err)
	}
	return rowsEvent, nil
}
