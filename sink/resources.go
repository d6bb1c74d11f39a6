package sink

import (
	"context"

	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/schema"
)

// FindResources returns the connector's metadata in the target, and changes nothing.
func FindResources(ctx context.Context, cfg Config, db driver.Database) (driver.Resources, error) {
	session, checkpoint, err := connectUnclaimed(ctx, &cfg, db)
	if err != nil {
		return driver.Resources{}, err
	}
	defer session.Close()
	if checkpoint == nil {
		return driver.Resources{}, nil
	}
	return findSessionResources(ctx, cfg.Name, session)
}

// RemoveResources removes what [FindResources] would return now.
func RemoveResources(ctx context.Context, cfg Config, db driver.Database) error {
	session, checkpoint, err := connectUnclaimed(ctx, &cfg, db)
	if err != nil {
		return err
	}
	defer session.Close()
	if checkpoint == nil {
		return nil
	}
	resources, err := findSessionResources(ctx, cfg.Name, session)
	if err != nil {
		return err
	}
	return session.Resources.RemoveResources(ctx, resources)
}

func findSessionResources(ctx context.Context, connector string, session *driver.Session) (driver.Resources, error) {
	entries, err := session.State.LoadTableMetadata(ctx, connector, "")
	if err != nil {
		return driver.Resources{}, err
	}
	var snapshotIDs []string
	for _, entry := range entries {
		snapshotIDs = append(snapshotIDs, schema.ComputeSnapshotID(connector, entry.Source))
	}
	resources, err := session.Resources.FindResources(ctx, snapshotIDs)
	if err != nil {
		return driver.Resources{}, err
	}
	return resources, nil
}
