package snapshot

import (
	"context"
	"fmt"
	"time"

	"github.com/walclock/walclock/cdc/catalog"
	"github.com/walclock/walclock/cdc/event"
	"github.com/walclock/walclock/cdc/privacy"
	"github.com/walclock/walclock/cdc/replication"
	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/cdc/state"
)

const checkpointReadTimeout = time.Minute

// discovery is the catalog state for a command that reads tables without running the source.
type discovery struct {
	catalog  *catalog.Catalog
	compiler event.Compiler
	selector replication.Selector
}

// discoverTables loads the catalog. It reads the checkpoint only if the config has a privacy rule and the connector may
// have run, since only then can a rule match a former name.
func discoverTables(
	ctx context.Context, conn *sourcedb.Conn, config *settings.Config, readCheckpoint state.CheckpointReader,
) (*discovery, error) {
	cat, err := catalog.Load(ctx, conn, config.GetCatalogOptions())
	if err != nil {
		return nil, err
	}
	lineage := privacy.NewLineage(config)
	if config.HasPrivacyRules() && mayHaveCheckpoint(config, cat) {
		lineage, err = readLineage(ctx, config, readCheckpoint)
		if err != nil {
			return nil, err
		}
		// The lineage must not be newer than the catalog.
		cat, err = catalog.Load(ctx, conn, config.GetCatalogOptions())
		if err != nil {
			return nil, err
		}
	}
	lineage.Observe(cat, 0)
	tables := state.NewRegistry()
	return &discovery{
		catalog:  cat,
		compiler: event.Compiler{Config: config, Catalog: cat, Lineage: lineage, Tables: tables},
		selector: replication.Selector{
			Config: config, Lineage: lineage, Tables: tables, Lifecycle: &state.Lifecycle{}, Warn: func(string) {},
		},
	}, nil
}

// mayHaveCheckpoint is false if cat shows that the connector has never run.
func mayHaveCheckpoint(config *settings.Config, cat *catalog.Catalog) bool {
	return cat.Publication.Exists || config.Snapshot.Mode == settings.SnapshotInitialOnly
}

func readLineage(
	ctx context.Context, config *settings.Config, readCheckpoint state.CheckpointReader,
) (*privacy.Lineage, error) {
	ctx, cancel := context.WithTimeout(ctx, checkpointReadTimeout)
	defer cancel()
	checkpoint, err := readCheckpoint(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the checkpoint, which holds the former names of protected columns: %w", err)
	}
	tables, err := state.ParseRegistry(checkpoint)
	if err != nil {
		return nil, err
	}
	return privacy.RestoreLineage(config, checkpoint, tables)
}
