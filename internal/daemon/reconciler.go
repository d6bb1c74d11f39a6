package daemon

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/walclock/walclock/internal/check"
	"github.com/walclock/walclock/internal/cluster"
	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/pipeline"
	"github.com/walclock/walclock/internal/progress"
)

// fencedRestartDelay is the time that a worker which has lost a partition gets to detect that.
const fencedRestartDelay = 3 * time.Second

// reconciler starts and stops tasks to match the registry. Its methods run on one goroutine.
type reconciler struct {
	worker  connectors.Worker
	options pipeline.Options
	// cluster is nil for a standalone worker.
	cluster  *cluster.Cluster
	registry *Registry
	statuses *StatusService
	trigger  *reconcileTrigger
	tasks    *taskList
}

func (r *reconciler) run(ctx context.Context, isFinished func() bool) error {
	defer close(r.trigger.stopped)
	r.reconcile(ctx)
	for ctx.Err() == nil && !isFinished() {
		select {
		case <-ctx.Done():
		case <-r.trigger.requests:
			r.reconcile(ctx)
		case reconciled := <-r.trigger.waiters:
			r.reconcile(ctx)
			close(reconciled)
		}
	}
	return r.stopAllTasks()
}

// stopAllTasks returns the first error of a connector from a file.
func (r *reconciler) stopAllTasks() (err error) {
	for _, t := range r.tasks.list() {
		if r.cluster != nil && !t.isFromFile {
			t.requestStop(pipeline.ErrSuspended) // another worker resumes it
		} else {
			t.requestStop(nil)
		}
	}
	for _, t := range r.tasks.list() {
		t.waitForStop()
		if t.isFromFile {
			err = cmp.Or(err, t.err)
		}
	}
	return err
}

func (r *reconciler) reconcile(ctx context.Context) {
	byName := r.registry.getConnectors()
	assigned := groupConnectors(byName)
	maps.DeleteFunc(assigned, func(_ string, group connectorGroup) bool {
		return group[0].Section.IsRemote && r.cluster != nil && !r.cluster.OwnsPartition(group[0].partition)
	})
	// Tasks stop before any starts, since a slot or a name may pass from one to another.
	deletedNames := r.stopOutdatedTasks(byName, assigned)

	tasks := slices.DeleteFunc(slices.Clone(r.tasks.list()), func(t *task) bool { return assigned[t.getName()] == nil })
	for _, name := range slices.Sorted(maps.Keys(assigned)) {
		group := assigned[name]
		index := slices.IndexFunc(tasks, func(t *task) bool { return t.getName() == name })
		if index < 0 {
			tasks = append(tasks, r.buildTask(group, nil))
		} else if tasks[index].version != group.getVersion() {
			tasks[index] = r.buildTask(group, tasks[index])
		}
	}
	r.tasks.replace(tasks)
	r.statuses.deleteStatuses(deletedNames)
	for _, t := range tasks {
		r.applyTargetState(ctx, t, assigned[t.getName()])
	}
}

// stopOutdatedTasks stops the tasks that are deleted, unassigned, paused, stopped or changed. It returns the connector
// names of the deleted ones.
func (r *reconciler) stopOutdatedTasks(
	byName map[string]Connector, assigned map[string]connectorGroup,
) (deletedNames []string) {
	var outdated []*task
	for _, t := range r.tasks.list() {
		t.observeExit()
		r.scheduleRestartIfFenced(t)
		_, exists := byName[t.getName()]
		group, isAssigned := assigned[t.getName()]
		switch {
		case !exists:
			t.requestStop(nil)
			deletedNames = append(deletedNames, t.connectorNames...)
		case !isAssigned || group.getTargetState() != "" || group.getVersion() != t.version:
			t.requestStop(pipeline.ErrSuspended)
		default:
			continue
		}
		outdated = append(outdated, t)
	}
	for _, t := range outdated {
		t.waitForStop()
		t.reset()
	}
	return deletedNames
}

// scheduleRestartIfFenced handles a task that was fenced by a worker which had not yet detected the loss of its
// partition. After fencedRestartDelay it invalidates the task's version, so that the task is rebuilt.
func (r *reconciler) scheduleRestartIfFenced(t *task) {
	if r.cluster == nil || t.isFromFile || t.state != taskExited || !errs.IsFenced(t.pipeline.Tracker.GetStatus().Err) {
		return
	}
	if remaining := fencedRestartDelay - time.Since(t.exitedAt); remaining > 0 {
		time.AfterFunc(remaining, r.trigger.request)
	} else {
		t.version = ""
	}
}

// buildTask returns an idle task with a new pipeline. A group from files always has a previous task.
func (r *reconciler) buildTask(group connectorGroup, previous *task) *task {
	first := group[0]
	var t *task
	if first.Section.IsRemote {
		t = r.parseStoredTask(group)
	} else {
		t = new(*previous)
	}
	t.pipeline = t.buildPipeline()
	t.version = group.getVersion()
	t.partition = first.partition
	if first.Section.IsRemote && len(group) == 1 {
		t.pipeline.AddCheck(func(ctx context.Context) error { return rejectLoops(ctx, r.worker, r.registry, first) })
	}
	return t
}

// parseStoredTask returns a task that fails at its start if the config, which another worker may have accepted, is
// invalid on this one.
func (r *reconciler) parseStoredTask(group connectorGroup) *task {
	plan, err := r.worker.ParseConnectors(group.listSections())
	if err == nil {
		return newTasks(plan, r.options)[0]
	}
	return newTask(group.listNames(), func() *pipeline.Pipeline {
		return pipeline.NewFailing(group[0].Name, errs.StoredConfigInvalid.Errorf("%w", err))
	})
}

func (r *reconciler) applyTargetState(ctx context.Context, t *task, group connectorGroup) {
	tracker := t.pipeline.Tracker
	if t.resetTopicsToken != group[0].resetTopicsToken {
		t.resetTopicsToken = group[0].resetTopicsToken
		tracker.ResetTopics()
	}
	targetState := group.getTargetState()
	switch {
	case targetState != "" && tracker.GetStatus().State != targetState:
		tracker.SetState(targetState)
		zerolog.Ctx(ctx).Info().Str("connector", t.getName()).Msg(string(targetState))
	case targetState == "" && t.state == taskIdle:
		tracker.SetState(progress.Starting)
		t.start(ctx, t.pipeline.Supervise, r.trigger.request)
	}
}

// rejectLoops checks the stored connector c, which is parsed alone, against each connector of the opposite type. Of a
// sink and a source that would form a loop, the one that starts later is rejected.
func rejectLoops(ctx context.Context, worker connectors.Worker, registry *Registry, c Connector) error {
	for _, group := range groupConnectors(registry.getConnectors()) {
		if len(group) > 1 || group[0].IsSource == c.IsSource {
			continue
		}
		plan, err := worker.ParseConnectors(connectorGroup{c, group[0]}.listSections())
		if err != nil {
			continue // each connector reports its own config errors
		}
		if err := check.RejectLoops(ctx, plan); err != nil {
			return err
		}
	}
	return nil
}
