package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/rs/zerolog"

	"github.com/walclock/walclock/internal/cluster"
	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/internal/store"
)

var (
	errJobHasNoStore    = errors.New("this process runs one job: use `walclock run` to add and remove connectors")
	errNoStateDirectory = errors.New(
		"this worker has nowhere to keep connectors: set walclock.state.dir or config.storage.topic")
)

// backend stores the connectors that are added at run time.
type backend struct {
	// store is nil if connectors cannot be added. noStoreErr then gives the reason.
	store      store.Store
	noStoreErr error
	// cluster is nil for a standalone worker.
	cluster *cluster.Cluster
}

func openBackend(ctx context.Context, plan connectors.Plan, trigger *reconcileTrigger) (backend, error) {
	worker := plan.Worker
	if worker.Cluster != nil {
		member, err := cluster.New(*worker.Cluster, trigger.request)
		if err != nil {
			return backend{}, err
		}
		return backend{store: member.Configs, cluster: member}, nil
	}
	if worker.StateDirectories == (connectors.StateDirectories{}) {
		return backend{noStoreErr: errNoStateDirectory}, nil
	}
	file, err := openFileStore(ctx, worker.StateDirectories)
	if errors.Is(err, store.ErrInUse) && len(plan.Sections) > 0 {
		// Several processes may share one worker file, each with its own connector files.
		return backend{noStoreErr: err}, nil
	}
	if err != nil {
		return backend{}, err
	}
	return backend{store: file}, nil
}

// openFileStore opens the durable directory and migrates the legacy one into it. Without a durable directory it
// opens the legacy one, so that its connectors keep running.
func openFileStore(ctx context.Context, directories connectors.StateDirectories) (*store.File, error) {
	file, err := store.OpenFile(cmp.Or(directories.Durable, directories.Legacy))
	if err != nil || directories.Legacy == "" {
		return file, err
	}
	if directories.Durable == "" {
		if len(file.Entries()) > 0 {
			zerolog.Ctx(ctx).Warn().Msg(newTemporaryStoreError(directories.Legacy).Error())
		}
		return file, nil
	}
	isMigrated, err := file.MigrateFrom(ctx, directories.Legacy)
	if isMigrated {
		zerolog.Ctx(ctx).Info().Str("from", directories.Legacy).Str("to", directories.Durable).
			Msg("moved the stored connectors out of a temporary directory")
	}
	return file, err
}

func newTemporaryStoreError(directory string) error {
	return fmt.Errorf("this worker's only state directory, %s, is temporary, so it accepts no new connector: "+
		"set walclock.state.dir to a durable directory, and move any connectors.json there", directory)
}

// checkStoreDurability returns an error if a new connector would be stored in a temporary directory.
func checkStoreDurability(worker connectors.Worker) error {
	if worker.Cluster != nil || worker.StateDirectories.Durable != "" {
		return nil
	}
	return rejectf("%v", newTemporaryStoreError(worker.StateDirectories.Legacy))
}
