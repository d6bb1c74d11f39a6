package daemon

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/internal/progress"
	"github.com/walclock/walclock/internal/store"
)

const (
	maxConnectors = 1000
	maxNameBytes  = 200 // the name is part of topic names
)

// Create adds a connector that has the given target state.
func (r *Registry) Create(
	ctx context.Context, name string, values map[string]string, targetState progress.State,
) (Connector, error) {
	c, _, err := r.editConfig(ctx, name, targetState, func(_ Connector, exists bool) (map[string]string, error) {
		if exists {
			return nil, requestError{ErrExists, fmt.Sprintf("Connector %s already exists", name)}
		}
		return values, nil
	})
	return c, err
}

// Replace sets a connector's whole config, and creates the connector if it does not exist.
func (r *Registry) Replace(
	ctx context.Context, name string, values map[string]string,
) (c Connector, isCreated bool, err error) {
	return r.editConfig(ctx, name, "", func(Connector, bool) (map[string]string, error) { return values, nil })
}

// Patch sets the keys in values, and removes removedKeys.
func (r *Registry) Patch(
	ctx context.Context, name string, values map[string]string, removedKeys []string,
) (Connector, error) {
	c, _, err := r.editConfig(ctx, name, "", func(current Connector, exists bool) (map[string]string, error) {
		if !exists {
			return nil, newNotFoundError(name)
		}
		return connectors.PatchValues(current.Section.Values, values, removedKeys), nil
	})
	return c, err
}

// editConfig validates and stores the config that getValues returns. initialState applies only to a new connector.
func (r *Registry) editConfig(
	ctx context.Context,
	name string,
	initialState progress.State,
	getValues func(current Connector, exists bool) (map[string]string, error),
) (c Connector, isCreated bool, err error) {
	r.editMu.Lock()
	defer r.editMu.Unlock()
	byName, err := r.loadForEdit(ctx)
	if err != nil {
		return c, false, err
	}
	c, exists := byName[name]
	if !exists {
		c = Connector{Name: name, TargetState: initialState, partition: r.findLeastLoadedPartition(byName)}
	}
	values, err := getValues(c, exists)
	if err != nil {
		return c, false, err
	}
	if exists && !c.Section.IsRemote {
		return c, false, newFileConnectorError(name)
	}
	values, err = connectors.RestoreSecrets(values, c.Section.Values)
	if err != nil {
		return c, false, rejectf("%v", err)
	}
	c.setRemoteConfig(values)
	if err := r.validateConnector(c, byName); err != nil {
		return c, false, err
	}
	if !exists {
		if err := checkStoreDurability(r.worker); err != nil {
			return c, false, err
		}
		// The target state is stored first, so that a connector that is created paused never runs.
		stateEntry := store.Entries{targetStateKeyPrefix + name: encodeJSON(string(initialState))}
		if err := r.backend.store.Put(ctx, stateEntry); err != nil {
			return c, false, err
		}
	}
	configEntry := store.Entries{configKeyPrefix + name: encodeJSON(storedConfig{values, c.partition})}
	return c, !exists, r.putAndReconcile(ctx, configEntry)
}

// loadForEdit returns the connectors as they are stored now, or an error if they cannot be changed.
func (r *Registry) loadForEdit(ctx context.Context) (map[string]Connector, error) {
	if r.backend.store == nil {
		return nil, rejectf("%v", r.backend.noStoreErr)
	}
	if r.backend.cluster != nil {
		if err := r.backend.cluster.Sync(ctx); err != nil {
			return nil, err
		}
	}
	return r.getConnectors(), nil
}

// validateConnector rejects c if its config is invalid, or conflicts with another connector in byName.
func (r *Registry) validateConnector(c Connector, byName map[string]Connector) error {
	previous, exists := byName[c.Name]
	switch {
	case len(c.Name) > maxNameBytes || c.Name != config.Unquote(c.Name) || strings.Contains(c.Name, "${"):
		return rejectf("Give the connector a name of at most %d bytes, with no quotes around it and no ${",
			maxNameBytes)
	case !exists && len(byName) >= maxConnectors:
		return rejectf("There are %d connectors, which is the limit: delete one first", len(byName))
	}
	var others []config.Section
	for name, other := range byName {
		if name != c.Name {
			others = append(others, other.Section)
		}
	}
	if configErrors := r.worker.Validate(c.Section, others).Errors; configErrors != nil {
		return rejectf("Connector configuration is invalid and contains the following %d error(s):\n%s",
			len(configErrors), strings.Join(configErrors, "\n"))
	}
	// A slot has one reader, so a sink must not implicitly take it from a source that publishes.
	source, hasSource := byName[c.directSourceName]
	isSourceStopped := source.Section.IsRemote && source.TargetState == progress.Stopped
	if hasSource && previous.directSourceName != source.Name && !isSourceStopped {
		return rejectf("Connector %s would no longer publish to Kafka: create the sink before the source that "+
			"delivers to it, or stop the source first", source.Name)
	}
	return nil
}

func (r *Registry) findLeastLoadedPartition(byName map[string]Connector) int {
	if r.backend.cluster == nil {
		return 0
	}
	connectorCounts := make([]int, r.backend.cluster.PartitionCount())
	for _, c := range byName {
		if c.Section.IsRemote {
			connectorCounts[c.partition%len(connectorCounts)]++
		}
	}
	return slices.Index(connectorCounts, slices.Min(connectorCounts))
}

// Delete stops and removes a connector. Its slot, topics and checkpoint remain.
func (r *Registry) Delete(ctx context.Context, name string) error {
	r.editMu.Lock()
	defer r.editMu.Unlock()
	c, err := r.GetConnector(ctx, name)
	if err != nil {
		return err
	}
	if !c.Section.IsRemote {
		return newFileConnectorError(name)
	}
	if source, hasSource := r.getConnectors()[c.directSourceName]; hasSource {
		return rejectf("Connector %s would start to publish to Kafka: delete it before the sink that it delivers to",
			source.Name)
	}
	return r.putAndReconcile(ctx, store.Entries{
		configKeyPrefix + name:      nil,
		targetStateKeyPrefix + name: nil,
		restartKeyPrefix + name:     nil,
		resetTopicsKeyPrefix + name: nil,
	})
}
