package questdb

import (
	"context"

	"github.com/walclock/walclock/sink/driver"
)

// removedScope is the name of the owner row that records the removal of a connector's metadata, since rows cannot be
// deleted.
const removedScope = "removed"

// resourceRemover implements [driver.ResourceRemover].
type resourceRemover struct {
	client    *client
	connector string
	owner     *ownership
	metadata  *metadataBuffer
	state     *stateStore
}

func (r *resourceRemover) FindResources(ctx context.Context, _ []string) (resources driver.Resources, err error) {
	rows, err := r.client.queryApplied(ctx, ownersTable,
		"SELECT connector, name, name = "+quoteLiteral(removedScope)+" is_removed, epoch FROM "+ownersTable+
			" ORDER BY epoch, is_removed")
	if err != nil {
		return resources, err
	}
	isPresent := map[string]bool{}
	for _, row := range rows {
		isPresent[row[0].text] = true
		if row[2].isTrue() {
			delete(isPresent, row[0].text)
		}
	}
	resources.HasMetadataRows = isPresent[r.connector]
	delete(isPresent, r.connector)
	if len(isPresent) == 0 {
		resources.Tables = []string{versionTable, checkpointTable, ownersTable, metadataTable, alterationsTable}
	}
	return resources, nil
}

func (r *resourceRemover) RemoveResources(ctx context.Context, resources driver.Resources) error {
	if resources.HasMetadataRows {
		if err := r.clearMetadataRows(ctx); err != nil {
			return err
		}
	}
	for _, name := range resources.Tables {
		if err := r.client.execDDL(ctx, "DROP TABLE IF EXISTS "+name); err != nil {
			return err
		}
	}
	return nil
}

func (r *resourceRemover) clearMetadataRows(ctx context.Context) error {
	entries, err := r.state.ClaimCheckpoint(ctx, nil)
	if err != nil {
		return err
	}
	metadata, err := r.metadata.load(ctx, r.connector, "")
	if err != nil {
		return err
	}
	for _, entry := range metadata {
		entry.State = ""
		r.metadata.enqueue(entry)
	}
	for name := range entries {
		entries[name] = ""
	}
	if err := r.state.Commit(ctx, entries); err != nil {
		return err
	}
	line := appendMetadataLine(nil, ownersTable,
		newTextField("connector", r.connector), newTextField("name", removedScope), newIntField("epoch", r.owner.epoch))
	return r.client.postLines(ctx, line)
}
