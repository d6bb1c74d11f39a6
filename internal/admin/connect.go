package admin

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/internal/daemon"
	"github.com/walclock/walclock/internal/progress"
)

// connectVersion is the Kafka Connect release whose API this is. Clients choose their calls by it.
const connectVersion = "4.3.1"

// connectorEndpoint is an endpoint that takes the connector which the path names.
type connectorEndpoint func(*http.Request, daemon.Connector) (status int, body any, err error)

// newConnectHandler returns the handler of Kafka Connect's REST API.
func newConnectHandler(worker connectors.Worker, d *daemon.Daemon) http.Handler {
	workerInfo := &workerAPI{kafkaOptions: worker.Kafka, registry: d.Registry}
	configs := configAPI{registry: d.Registry, statuses: d.Statuses}
	states := statusAPI{registry: d.Registry, statuses: d.Statuses}
	offsets := offsetAPI{offsets: d.Offsets}
	plugins := pluginAPI{worker: worker}
	withConnector := func(handle connectorEndpoint) endpoint {
		return func(r *http.Request) (int, any, error) {
			c, err := d.Registry.GetConnector(r.Context(), r.PathValue("name"))
			if err != nil {
				return 0, nil, err
			}
			return handle(r, c)
		}
	}
	routes := http.NewServeMux()
	for pattern, handler := range map[string]endpoint{
		"GET /health":                                    workerInfo.getHealth,
		"GET /connectors":                                configs.listConnectors,
		"POST /connectors":                               configs.createConnector,
		"GET /connectors/{name}":                         withConnector(getConnector),
		"DELETE /connectors/{name}":                      configs.deleteConnector,
		"GET /connectors/{name}/config":                  withConnector(getConfig),
		"PUT /connectors/{name}/config":                  configs.replaceConfig,
		"PATCH /connectors/{name}/config":                configs.patchConfig,
		"GET /connectors/{name}/status":                  withConnector(states.getStatus),
		"PUT /connectors/{name}/pause":                   states.setTargetState(progress.Paused, http.StatusAccepted),
		"PUT /connectors/{name}/resume":                  states.setTargetState("", http.StatusAccepted),
		"PUT /connectors/{name}/stop":                    states.setTargetState(progress.Stopped, http.StatusNoContent),
		"POST /connectors/{name}/restart":                withConnector(states.restartConnector),
		"GET /connectors/{name}/tasks":                   withConnector(listTasks),
		"GET /connectors/{name}/tasks/{task}/status":     withConnector(states.getTaskStatus),
		"POST /connectors/{name}/tasks/{task}/restart":   withConnector(states.restartTask),
		"GET /connectors/{name}/topics":                  withConnector(states.listTopics),
		"PUT /connectors/{name}/topics/reset":            withConnector(states.resetTopics),
		"GET /connectors/{name}/offsets":                 withConnector(offsets.getOffsets),
		"PATCH /connectors/{name}/offsets":               withConnector(offsets.alterOffsets),
		"DELETE /connectors/{name}/offsets":              withConnector(offsets.resetOffsets),
		"GET /connector-plugins":                         listPlugins,
		"GET /connector-plugins/{class}/config":          plugins.describePlugin,
		"PUT /connector-plugins/{class}/config/validate": plugins.validateConfig,
	} {
		routes.Handle(pattern, handler)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/" && r.Method == http.MethodGet {
			workerInfo.serveRoot(w, r)
			return
		}
		// Connect's clients end some paths with a slash.
		r.URL.Path = strings.TrimSuffix(r.URL.Path, "/")
		r.URL.RawPath = strings.TrimSuffix(r.URL.RawPath, "/")
		if _, pattern := routes.Handler(r); pattern == "" {
			w = noRouteWriter{w}
		}
		routes.ServeHTTP(w, r)
	})
}

// noRouteWriter replaces the body of ServeMux's 404 and 405 responses with Connect's error body.
type noRouteWriter struct{ http.ResponseWriter }

func (w noRouteWriter) WriteHeader(status int) {
	writeError(w.ResponseWriter, status, fmt.Sprintf("HTTP %d %s", status, http.StatusText(status)))
}

func (noRouteWriter) Write(body []byte) (int, error) { return len(body), nil }
