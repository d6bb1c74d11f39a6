package admin

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/internal/daemon"
	"github.com/walclock/walclock/internal/progress"
)

// configAPI serves the endpoints that list, create, change and delete connectors.
type configAPI struct {
	registry *daemon.Registry
	statuses *daemon.StatusService
}

type connectorInfo struct {
	Name   string            `json:"name"`
	Config map[string]string `json:"config"`
	Tasks  []taskID          `json:"tasks"`
	Type   string            `json:"type"`
}

type taskID struct {
	Connector string `json:"connector"`
	Task      int    `json:"task"`
}

type taskInfo struct {
	Config map[string]string `json:"config"`
	ID     taskID            `json:"id"`
}

// expandedConnector has the members that the query parameter expand selects.
type expandedConnector struct {
	Info   *connectorInfo   `json:"info,omitempty"`
	Status *connectorStatus `json:"status,omitempty"`
}

func newConnectorInfo(c daemon.Connector) connectorInfo {
	info := connectorInfo{
		Name: c.Name, Config: config.MaskValues(c.Section.Values), Tasks: []taskID{}, Type: getTypeName(c.IsSource),
	}
	if c.TargetState != progress.Stopped {
		info.Tasks = []taskID{{Connector: c.Name}}
	}
	return info
}

func getTypeName(isSource bool) string {
	if isSource {
		return "source"
	}
	return "sink"
}

func (a configAPI) listConnectors(r *http.Request) (int, any, error) {
	all, err := a.registry.ListConnectors(r.Context())
	expand := r.URL.Query()["expand"]
	names := []string{}
	expandedByName := map[string]expandedConnector{}
	for _, c := range all {
		names = append(names, c.Name)
		var expanded expandedConnector
		if slices.Contains(expand, "status") {
			expanded.Status = new(newConnectorStatus(c, a.statuses.GetStatus(c.Name)))
		}
		if slices.Contains(expand, "info") {
			expanded.Info = new(newConnectorInfo(c))
		}
		expandedByName[c.Name] = expanded
	}
	if expand == nil {
		return http.StatusOK, names, err
	}
	return http.StatusOK, expandedByName, err
}

func getConnector(_ *http.Request, c daemon.Connector) (int, any, error) {
	return http.StatusOK, newConnectorInfo(c), nil
}

func getConfig(_ *http.Request, c daemon.Connector) (int, any, error) {
	return http.StatusOK, newConnectorInfo(c).Config, nil
}

func listTasks(_ *http.Request, c daemon.Connector) (int, any, error) {
	info := newConnectorInfo(c)
	tasks := []taskInfo{}
	for _, id := range info.Tasks {
		tasks = append(tasks, taskInfo{ID: id, Config: info.Config})
	}
	return http.StatusOK, tasks, nil
}

var initialStates = map[string]progress.State{
	"": "", "RUNNING": "", "PAUSED": progress.Paused, "STOPPED": progress.Stopped,
}

func (a configAPI) createConnector(r *http.Request) (int, any, error) {
	var request struct {
		Name         string          `json:"name"`
		Config       json.RawMessage `json:"config"`
		InitialState string          `json:"initial_state"`
	}
	body, err := readBody(r)
	if err != nil {
		return 0, nil, err
	}
	err = json.Unmarshal(body, &request)
	if err != nil || request.Config == nil {
		return 0, nil, newHTTPError(http.StatusBadRequest, `Send a JSON object with a "name" and a "config"`)
	}
	targetState, isValid := initialStates[strings.ToUpper(strings.TrimSpace(request.InitialState))]
	if !isValid {
		return 0, nil, newHTTPError(http.StatusBadRequest,
			"initial_state is %q: use RUNNING, PAUSED or STOPPED", request.InitialState)
	}
	name := strings.TrimSpace(request.Name)
	values, err := parseConfig(request.Config, name)
	if err != nil {
		return 0, nil, err
	}
	c, err := a.registry.Create(r.Context(), name, values, targetState)
	return http.StatusCreated, newConnectorInfo(c), err
}

// parseConfig returns the config in body, with the key "name" set to name.
func parseConfig(body []byte, name string) (map[string]string, error) {
	values, err := connectors.ParseRequest(body)
	if err != nil {
		return nil, newHTTPError(http.StatusBadRequest, "%v", err)
	}
	if nameInConfig, hasName := values["name"]; hasName && nameInConfig != name {
		return nil, newHTTPError(http.StatusBadRequest,
			"Connector name configuration (%s) doesn't match the connector's name (%s)", nameInConfig, name)
	}
	values["name"] = name
	return values, nil
}

func (a configAPI) replaceConfig(r *http.Request) (int, any, error) {
	body, err := readBody(r)
	if err != nil {
		return 0, nil, err
	}
	values, err := parseConfig(body, r.PathValue("name"))
	if err != nil {
		return 0, nil, err
	}
	c, isCreated, err := a.registry.Replace(r.Context(), r.PathValue("name"), values)
	if isCreated {
		return http.StatusCreated, newConnectorInfo(c), err
	}
	return http.StatusOK, newConnectorInfo(c), err
}

// patchConfig removes the keys whose value is null, and sets the others.
func (a configAPI) patchConfig(r *http.Request) (int, any, error) {
	body, err := readBody(r)
	if err != nil {
		return 0, nil, err
	}
	values, err := parseConfig(body, r.PathValue("name"))
	if err != nil {
		return 0, nil, err
	}
	var members map[string]*json.RawMessage
	_ = json.Unmarshal(body, &members) // parseConfig has validated body
	var removedKeys []string
	for key, value := range members {
		if value == nil {
			removedKeys = append(removedKeys, key)
		}
	}
	c, err := a.registry.Patch(r.Context(), r.PathValue("name"), values, removedKeys)
	return http.StatusOK, newConnectorInfo(c), err
}

func (a configAPI) deleteConnector(r *http.Request) (int, any, error) {
	return http.StatusNoContent, nil, a.registry.Delete(r.Context(), r.PathValue("name"))
}
