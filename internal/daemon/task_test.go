package daemon

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/walclock/walclock/internal/pipeline"
)

func TestTask_Transitions(t *testing.T) {
	errExit := errors.New("exit")
	for _, c := range []struct {
		name             string
		events           []string
		expectedState    taskState
		expectedErr      error
		expectedRunCount int
	}{
		{"idle ignores other events", []string{"suspend", "wait", "observe", "reset"}, taskIdle, nil, 0},
		{"starts once", []string{"start", "start", "observe", "reset"}, taskRunning, nil, 1},
		{"stop requested", []string{"start", "suspend", "observe", "start"}, taskStopping, nil, 1},
		{"first cause wins", []string{"start", "suspend", "stop", "wait"}, taskIdle, pipeline.ErrSuspended, 1},
		{"permanent stop", []string{"start", "stop", "wait"}, taskIdle, context.Canceled, 1},
		{"resumes", []string{"start", "suspend", "wait", "reset", "start"}, taskRunning, nil, 2},
		{"exit is final", []string{"start", "exit", "observe", "start", "stop", "wait"}, taskExited, errExit, 1},
		{"restarts after reset", []string{"start", "exit", "observe", "reset", "start"}, taskRunning, nil, 2},
		{"exit before stop", []string{"start", "exit", "stop", "wait"}, taskIdle, errExit, 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				exits := make(chan error)
				runCount := 0
				run := func(ctx context.Context) error {
					runCount++
					select {
					case <-ctx.Done():
						return context.Cause(ctx)
					case err := <-exits:
						return err
					}
				}
				subject := newTask([]string{"orders"}, nil)
				defer subject.requestStop(nil)
				actions := map[string]func(){
					"start":   func() { subject.start(t.Context(), run, func() {}) },
					"suspend": func() { subject.requestStop(pipeline.ErrSuspended) },
					"stop":    func() { subject.requestStop(nil) },
					"exit":    func() { exits <- errExit },
					"wait":    subject.waitForStop,
					"observe": subject.observeExit,
					"reset":   subject.reset,
				}
				for _, event := range c.events {
					actions[event]()
					synctest.Wait()
				}
				if subject.state != c.expectedState || !errors.Is(subject.err, c.expectedErr) ||
					runCount != c.expectedRunCount {
					t.Errorf("state %s, error %v and %d runs, expected %+v", subject.state, subject.err, runCount, c)
				}
			})
		})
	}
}
