// Package daemon makes the running pipelines of a process match the desired connectors.
//
// The [Registry] only records the desired state. One goroutine, the reconciler's, starts and stops pipelines, and
// stops all that must stop before it starts any. In a cluster a consumer group assigns connectors to workers, but
// only the destinations' fencing guarantees a single writer.
package daemon

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/walclock/walclock/internal/check"
	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/pipeline"
	"github.com/walclock/walclock/internal/progress"
)

// Daemon runs a set of connectors in one process.
type Daemon struct {
	Registry *Registry
	Statuses *StatusService
	Offsets  *OffsetService

	reconciler *reconciler
	tasks      *taskList
	// isFinished reports whether Run should return. It is called on the reconciler's goroutine.
	isFinished func() bool
}

// NewWorker returns a daemon for the connectors of plan and those in the worker's store, to which more can be added.
// It finishes when the connectors from files have finished or failed and there is no other.
func NewWorker(ctx context.Context, plan connectors.Plan) (*Daemon, error) {
	trigger := newReconcileTrigger()
	backend, err := openBackend(ctx, plan, trigger)
	if err != nil {
		return nil, err
	}
	d := newDaemon(plan, backend, trigger, pipeline.Options{})
	d.isFinished = func() bool {
		tasks := d.tasks.list()
		isActive := func(t *task) bool { return !t.isFromFile || t.state != taskExited }
		return len(tasks) > 0 && !slices.ContainsFunc(tasks, isActive) &&
			len(d.Registry.getConnectors()) == len(plan.Sections)
	}
	return d, nil
}

// NewJob returns a daemon for connectors that depend on each other: when the sources have ended, the sinks catch up
// and end, and when no sink is left, the sources stop. stopWhenCaughtUp ends each WAL source at the current LSN.
func NewJob(plan connectors.Plan, stopWhenCaughtUp bool) *Daemon {
	publishersDone := make(chan struct{})
	stopSinksAtEnd := sync.OnceFunc(func() { close(publishersDone) })
	options := pipeline.Options{StopWhenCaughtUp: stopWhenCaughtUp, StopAtEnd: publishersDone}
	d := newDaemon(plan, backend{noStoreErr: errJobHasNoStore}, newReconcileTrigger(), options)
	d.isFinished = func() bool {
		tasks := d.tasks.list()
		if !slices.ContainsFunc(tasks, func(t *task) bool { return t.isPublisher && t.state != taskExited }) {
			stopSinksAtEnd()
		}
		return !slices.ContainsFunc(tasks, func(t *task) bool { return !t.isPublisher && t.state != taskExited })
	}
	return d
}

func newDaemon(plan connectors.Plan, backend backend, trigger *reconcileTrigger, options pipeline.Options) *Daemon {
	options.OffsetTopic = plan.Worker.OffsetTopic
	registry := &Registry{worker: plan.Worker, backend: backend, trigger: trigger, files: listFileConnectors(plan)}
	groups := groupConnectors(registry.files)
	tasks := &taskList{tasks: newTasks(plan, options)}
	for _, t := range tasks.tasks {
		t.pipeline = t.buildPipeline()
		t.isFromFile = true
		t.version = groups[t.getName()].getVersion()
	}
	statuses := &StatusService{workerID: plan.Worker.Admin.ID, cluster: backend.cluster, tasks: tasks}
	return &Daemon{
		Registry: registry,
		Statuses: statuses,
		Offsets:  &OffsetService{worker: plan.Worker, registry: registry, statuses: statuses},
		tasks:    tasks,
		reconciler: &reconciler{
			worker:   plan.Worker,
			options:  options,
			cluster:  backend.cluster,
			registry: registry,
			statuses: statuses,
			trigger:  trigger,
			tasks:    tasks,
		},
	}
}

// ListTrackers returns the trackers of the connectors that this process has now.
func (d *Daemon) ListTrackers() (trackers []*progress.Tracker) {
	for _, t := range d.tasks.list() {
		trackers = append(trackers, t.pipeline.Tracker)
	}
	return trackers
}

// RunChecks connects to every server and changes nothing. It reports each distinct error once. Call it before Run.
func (d *Daemon) RunChecks(ctx context.Context) error {
	tasks := d.tasks.list()
	failures := make([]error, len(tasks))
	var checks sync.WaitGroup
	for index, t := range tasks {
		checks.Go(func() { failures[index] = t.pipeline.RunChecks(ctx) })
	}
	checks.Wait()
	failures = errs.Split(errors.Join(failures...))
	for index, err := range failures {
		failures[index] = errors.New(check.NewFinding(err).String())
	}
	return errs.Join(failures...)
}

// Run runs the connectors until ctx ends or the daemon has finished. It returns the first error of a connector from
// a file.
func (d *Daemon) Run(ctx context.Context) error {
	leaveCluster := d.joinCluster(ctx)
	defer leaveCluster()
	return d.reconciler.run(ctx, d.isFinished)
}

// joinCluster makes the worker a member of its cluster, if it has one, until leave is called.
func (d *Daemon) joinCluster(ctx context.Context) (leave func()) {
	if d.reconciler.cluster == nil {
		return func() {}
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var goroutines sync.WaitGroup
	goroutines.Go(func() { d.reconciler.cluster.Run(ctx, func() { _ = d.reconciler.trigger.requestAndWait(ctx) }) })
	goroutines.Go(func() { d.Statuses.publishStatuses(ctx) })
	return func() {
		cancel()
		goroutines.Wait()
	}
}
