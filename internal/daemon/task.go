package daemon

import (
	"context"
	"sync"
	"time"

	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/internal/pipeline"
)

// taskState is the state of a task's goroutine. A transition method does nothing in any state that is not listed.
//
//	start        taskIdle     -> taskRunning
//	requestStop  taskRunning  -> taskStopping
//	waitForStop  taskStopping -> taskIdle
//	observeExit  taskRunning  -> taskExited, if the pipeline has returned
//	reset        taskExited   -> taskIdle
type taskState string

const (
	taskIdle     taskState = "idle"     // new, paused or stopped
	taskRunning  taskState = "running"  // includes retrying
	taskStopping taskState = "stopping" // its context is canceled
	taskExited   taskState = "exited"   // has finished or failed without a stop request
)

// task runs the pipeline of one connector group.
type task struct {
	// The fields down to partition do not change once the task is in the taskList, so any goroutine may read them.
	// connectorNames starts with the pipeline's name.
	connectorNames []string
	isPublisher    bool
	isFromFile     bool
	buildPipeline  func() *pipeline.Pipeline
	pipeline       *pipeline.Pipeline
	partition      int

	// Only the reconciler's goroutine uses the fields below.
	// version is the connectorGroup's version for which pipeline was built.
	version string
	// resetTopicsToken is that of the last request that has been applied.
	resetTopicsToken string
	state            taskState
	// cancel and done are valid in taskRunning and taskStopping.
	cancel context.CancelCauseFunc
	done   chan error
	// err is the result of the last run. exitedAt is valid in taskExited.
	err      error
	exitedAt time.Time
}

// newTasks returns the tasks of plan, with no pipelines yet.
func newTasks(plan connectors.Plan, options pipeline.Options) (tasks []*task) {
	for _, source := range plan.Sources {
		t := newTask([]string{source.Name}, func() *pipeline.Pipeline { return pipeline.NewPublisher(source, options) })
		t.isPublisher = true
		tasks = append(tasks, t)
	}
	for _, sink := range plan.Sinks {
		names := []string{sink.Name}
		if sink.Source != nil {
			names = append(names, sink.Source.Name)
		}
		tasks = append(tasks, newTask(names, func() *pipeline.Pipeline { return pipeline.NewSink(sink, options) }))
	}
	return tasks
}

func newTask(connectorNames []string, buildPipeline func() *pipeline.Pipeline) *task {
	return &task{connectorNames: connectorNames, buildPipeline: buildPipeline, state: taskIdle}
}

func (t *task) getName() string { return t.connectorNames[0] }

// start calls run on a new goroutine, and onExit when run has returned.
func (t *task) start(ctx context.Context, run func(context.Context) error, onExit func()) {
	if t.state != taskIdle {
		return
	}
	// Only requestStop cancels the pipeline, so that it always receives the cause.
	ctx, t.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	done := make(chan error, 1)
	t.done = done
	t.state = taskRunning
	go func() {
		done <- run(ctx)
		onExit()
	}()
}

// requestStop cancels the pipeline. cause is pipeline.ErrSuspended, or nil for a permanent stop.
func (t *task) requestStop(cause error) {
	if t.state == taskRunning {
		t.cancel(cause)
		t.state = taskStopping
	}
}

func (t *task) waitForStop() {
	if t.state == taskStopping {
		t.err = <-t.done
		t.state = taskIdle
	}
}

func (t *task) observeExit() {
	if t.state == taskRunning && len(t.done) > 0 {
		t.cancel(nil)
		t.err = <-t.done
		t.exitedAt = time.Now()
		t.state = taskExited
	}
}

// reset discards the result of the last run, so that the task may start again.
func (t *task) reset() {
	if t.state == taskExited || t.state == taskIdle {
		t.err = nil
		t.state = taskIdle
	}
}

// taskList holds the tasks of this process. Only the reconciler replaces them. It is safe for concurrent use.
type taskList struct {
	mu    sync.Mutex
	tasks []*task
}

// list returns a slice that the caller must not modify.
func (l *taskList) list() []*task {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.tasks
}

func (l *taskList) replace(tasks []*task) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tasks = tasks
}
