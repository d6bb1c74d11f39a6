package daemon

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/walclock/walclock/internal/cluster"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/progress"
	"github.com/walclock/walclock/internal/secret"
	"github.com/walclock/walclock/internal/store"
)

const statusPublishInterval = 250 * time.Millisecond

// Status is the state of a connector on any worker. A cluster stores its JSON in the status topic.
type Status struct {
	// State is empty while the connector is assigned to no worker.
	State  progress.State `json:"state"`
	Worker string         `json:"worker"`
	// Cause is the message of the error for which the connector has failed or is retrying.
	Cause  string   `json:"cause,omitempty"`
	Topics []string `json:"topics,omitempty"`
}

// StatusService reports the status of connectors, and publishes this worker's to its cluster. It is safe for
// concurrent use.
type StatusService struct {
	workerID string
	// cluster is nil for a standalone worker.
	cluster *cluster.Cluster
	tasks   *taskList

	mu sync.Mutex
	// deletedNames holds the connectors whose published status is not yet deleted.
	deletedNames []string
}

// GetStatus returns the status of the named connector. That of another worker is a fraction of a second old.
func (s *StatusService) GetStatus(name string) (status Status) {
	for _, t := range s.tasks.list() {
		if slices.Contains(t.connectorNames, name) {
			return s.getTaskStatus(t)
		}
	}
	if s.cluster != nil {
		_ = json.Unmarshal(s.cluster.Statuses.Entries()[statusKeyPrefix+name], &status) // a new connector has none
	}
	return status
}

func (s *StatusService) getTaskStatus(t *task) Status {
	current := t.pipeline.Tracker.GetStatus()
	status := Status{State: current.State, Worker: s.workerID, Topics: t.pipeline.Tracker.ListTopics()}
	if current.Err != nil {
		status.Cause = secret.Mask(errs.FormatOneLine(current.Err))
	}
	return status
}

// publishStatuses keeps the status topic equal to the tasks' states, which also corrects a former owner's late write.
func (s *StatusService) publishStatuses(ctx context.Context) {
	ticks := time.Tick(statusPublishInterval)
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		if s.cluster.IsLoaded() {
			_ = s.cluster.Statuses.Put(ctx, s.takeStatusChanges()) // the next tick retries
		}
	}
}

func (s *StatusService) takeStatusChanges() store.Entries {
	published := s.cluster.Statuses.Entries()
	changes := store.Entries{}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range s.deletedNames {
		changes[statusKeyPrefix+name] = nil
	}
	s.deletedNames = nil
	for _, t := range s.tasks.list() {
		if t.isFromFile || !s.cluster.OwnsPartition(t.partition) {
			continue
		}
		status := encodeJSON(s.getTaskStatus(t))
		for _, name := range t.connectorNames {
			if !bytes.Equal(status, published[statusKeyPrefix+name]) {
				changes[statusKeyPrefix+name] = status
			}
		}
	}
	return changes
}

// deleteStatuses schedules the deletion of the published statuses. The connectors' tasks must have left the task list.
func (s *StatusService) deleteStatuses(names []string) {
	if s.cluster == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.deletedNames = append(s.deletedNames, names...)
}
