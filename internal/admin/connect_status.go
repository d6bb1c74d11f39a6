package admin

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/walclock/walclock/internal/daemon"
	"github.com/walclock/walclock/internal/progress"
)

// statusAPI serves the endpoints that report and change the state of a connector and its task.
type statusAPI struct {
	registry *daemon.Registry
	statuses *daemon.StatusService
}

type stateInfo struct {
	State   string `json:"state"`
	Worker  string `json:"worker_id"`
	Version string `json:"version"`
	Trace   string `json:"trace,omitempty"`
}

type taskState struct {
	ID int `json:"id"`
	stateInfo
}

type connectorStatus struct {
	Name      string      `json:"name"`
	Connector stateInfo   `json:"connector"`
	Tasks     []taskState `json:"tasks"`
	Type      string      `json:"type"`
}

type topicList struct {
	Topics []string `json:"topics"`
}

// stateNames omits the states that Connect calls RUNNING.
var stateNames = map[progress.State]string{
	"": "UNASSIGNED", progress.Paused: "PAUSED", progress.Stopped: "STOPPED", progress.Failed: "FAILED",
}

// newConnectorStatus gives c one task with the connector's state, or none if it is stopped.
func newConnectorStatus(c daemon.Connector, current daemon.Status) connectorStatus {
	state := stateInfo{
		State:   cmp.Or(stateNames[current.State], "RUNNING"),
		Worker:  current.Worker,
		Version: connectVersion,
		Trace:   current.Cause,
	}
	status := connectorStatus{Name: c.Name, Connector: state, Tasks: []taskState{}, Type: getTypeName(c.IsSource)}
	if current.State != progress.Stopped {
		status.Tasks = []taskState{{stateInfo: state}}
	}
	return status
}

func (a statusAPI) getStatus(_ *http.Request, c daemon.Connector) (int, any, error) {
	return http.StatusOK, newConnectorStatus(c, a.statuses.GetStatus(c.Name)), nil
}

func (a statusAPI) setTargetState(state progress.State, successStatus int) endpoint {
	return func(r *http.Request) (int, any, error) {
		return successStatus, nil, a.registry.SetTargetState(r.Context(), r.PathValue("name"), state)
	}
}

// restartConnector restarts the task even without includeTasks, since a connector consists only of its task.
func (a statusAPI) restartConnector(r *http.Request, c daemon.Connector) (_ int, _ any, err error) {
	onlyFailed := strings.EqualFold(r.URL.Query().Get("onlyFailed"), "true")
	includeTasks := strings.EqualFold(r.URL.Query().Get("includeTasks"), "true")
	status := newConnectorStatus(c, a.statuses.GetStatus(c.Name))
	if !onlyFailed || status.Connector.State == stateNames[progress.Failed] {
		err = a.registry.Restart(r.Context(), c.Name)
		status.Connector.State = "RESTARTING"
		status.Connector.Trace = ""
		for index := range status.Tasks {
			status.Tasks[index].stateInfo = status.Connector
		}
	}
	if !onlyFailed && !includeTasks {
		return http.StatusNoContent, nil, err
	}
	return http.StatusAccepted, status, err
}

func (a statusAPI) getTaskStatus(r *http.Request, c daemon.Connector) (int, any, error) {
	tasks := newConnectorStatus(c, a.statuses.GetStatus(c.Name)).Tasks
	if len(tasks) == 0 || r.PathValue("task") != "0" {
		return 0, nil, newHTTPError(http.StatusNotFound, "No status found for task %s-%s", c.Name, r.PathValue("task"))
	}
	return http.StatusOK, tasks[0], nil
}

func (a statusAPI) restartTask(r *http.Request, c daemon.Connector) (int, any, error) {
	if _, _, err := a.getTaskStatus(r, c); err != nil {
		return 0, nil, err
	}
	return http.StatusNoContent, nil, a.registry.Restart(r.Context(), c.Name)
}

func (a statusAPI) listTopics(_ *http.Request, c daemon.Connector) (int, any, error) {
	topics := append([]string{}, a.statuses.GetStatus(c.Name).Topics...)
	return http.StatusOK, map[string]topicList{c.Name: {topics}}, nil
}

func (a statusAPI) resetTopics(r *http.Request, c daemon.Connector) (int, any, error) {
	return http.StatusAccepted, nil, a.registry.ResetTopics(r.Context(), c.Name)
}
