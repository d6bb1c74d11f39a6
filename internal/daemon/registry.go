package daemon

import (
	"context"
	"crypto/rand"
	"maps"
	"sync"
	"time"

	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/internal/progress"
	"github.com/walclock/walclock/internal/store"
)

const clusterSyncTimeout = 5 * time.Second

// Registry holds the desired connectors: those from files, and those in the worker's store. It is safe for concurrent
// use. A method that changes a connector returns when this process's pipelines match the change.
type Registry struct {
	worker  connectors.Worker
	backend backend
	trigger *reconcileTrigger
	// editMu is held from reading the connectors until a change to them is applied.
	editMu sync.Mutex

	// filesMu guards files, the connectors of the plan. It is never held during I/O.
	filesMu sync.Mutex
	files   map[string]Connector
}

// getConnectors returns every connector by name, with no I/O. A file overrides a stored connector of the same name.
func (r *Registry) getConnectors() map[string]Connector {
	byName := map[string]Connector{}
	if r.backend.store != nil {
		byName = decodeConnectors(r.backend.store.Entries())
	}
	r.filesMu.Lock()
	defer r.filesMu.Unlock()
	maps.Copy(byName, r.files)
	return byName
}

// ListConnectors returns the connectors of all workers, sorted by name. While Kafka is unreachable, it returns those
// that were last read.
func (r *Registry) ListConnectors(ctx context.Context) ([]Connector, error) {
	if cluster := r.backend.cluster; cluster != nil {
		ctx, cancel := context.WithTimeout(ctx, clusterSyncTimeout)
		defer cancel()
		err := cluster.Sync(ctx)
		if err != nil && !cluster.IsLoaded() {
			return nil, err
		}
	}
	return sortByName(r.getConnectors()), nil
}

// GetConnector returns the named connector, or an error that wraps [ErrNotFound].
func (r *Registry) GetConnector(ctx context.Context, name string) (Connector, error) {
	if c, exists := r.getConnectors()[name]; exists && !c.Section.IsRemote {
		return c, nil
	}
	all, err := r.ListConnectors(ctx)
	if err != nil {
		return Connector{}, err
	}
	for _, c := range all {
		if c.Name == name {
			return c, nil
		}
	}
	return Connector{}, newNotFoundError(name)
}

// SetTargetState pauses or stops a connector, or resumes it if state is empty.
func (r *Registry) SetTargetState(ctx context.Context, name string, state progress.State) error {
	return r.setEntry(ctx, name, targetStateKeyPrefix, string(state), func(c *Connector) { c.TargetState = state })
}

// Restart rebuilds a connector's pipeline, which retries one that has failed.
func (r *Registry) Restart(ctx context.Context, name string) error {
	token := rand.Text()
	return r.setEntry(ctx, name, restartKeyPrefix, token, func(c *Connector) { c.restartToken = token })
}

// ResetTopics empties the list of the topics that a connector has used.
func (r *Registry) ResetTopics(ctx context.Context, name string) error {
	token := rand.Text()
	return r.setEntry(ctx, name, resetTopicsKeyPrefix, token, func(c *Connector) { c.resetTopicsToken = token })
}

// setEntry stores value for a stored connector. For one from a file it calls setInMemory, which is not persistent.
func (r *Registry) setEntry(ctx context.Context, name, keyPrefix, value string, setInMemory func(*Connector)) error {
	r.editMu.Lock()
	defer r.editMu.Unlock()
	c, err := r.GetConnector(ctx, name)
	if err != nil {
		return err
	}
	if c.Section.IsRemote {
		return r.putAndReconcile(ctx, store.Entries{keyPrefix + name: encodeJSON(value)})
	}
	setInMemory(&c)
	r.filesMu.Lock()
	r.files[name] = c
	r.filesMu.Unlock()
	return r.trigger.requestAndWait(ctx)
}

func (r *Registry) putAndReconcile(ctx context.Context, changes store.Entries) error {
	if err := r.backend.store.Put(ctx, changes); err != nil {
		return err
	}
	return r.trigger.requestAndWait(ctx)
}
