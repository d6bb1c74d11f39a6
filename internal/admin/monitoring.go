package admin

import (
	"net/http"
	"time"

	"github.com/walclock/walclock/internal/progress"
)

// registerMonitoring adds the read-only endpoints that report progress.
func registerMonitoring(mux *http.ServeMux, listTrackers func() []*progress.Tracker) {
	api := monitoringAPI{listTrackers}
	mux.Handle("GET /healthz", withThresholds(api.serveHealth))
	mux.Handle("GET /readyz", withThresholds(api.serveReadiness))
	mux.Handle("GET /status", withThresholds(api.serveOverview))
	mux.Handle("GET /metrics", newMetricsHandler(listTrackers))
	mux.Handle("GET /ui/", newPageHandler())
}

// thresholds holds the query parameters stuck_after and max_lag.
type thresholds struct {
	stallTimeout time.Duration
	maxLag       time.Duration // 0 for no limit
}

// withThresholds parses the thresholds for serve, and responds with status 400 if one is invalid.
func withThresholds(serve func(http.ResponseWriter, thresholds)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		limits := thresholds{stallTimeout: progress.DefaultStallTimeout}
		query := r.URL.Query()
		parameters := map[string]*time.Duration{"stuck_after": &limits.stallTimeout, "max_lag": &limits.maxLag}
		for name, limit := range parameters {
			if !query.Has(name) {
				continue
			}
			value, err := time.ParseDuration(query.Get(name))
			if err != nil || value <= 0 {
				http.Error(w, name+" must be a duration above zero, such as 45s or 5m", http.StatusBadRequest)
				return
			}
			*limit = value
		}
		serve(w, limits)
	}
}

type monitoringAPI struct{ listTrackers func() []*progress.Tracker }

// healthSummary is served without authentication, so it has no error message and no server or table name.
type healthSummary struct {
	State       progress.State `json:"state"`
	Phase       progress.Phase `json:"phase"`
	RowCount    int64          `json:"rows"`
	NulledCount int64          `json:"nulled,omitempty"`
	RemovedRows int64          `json:"removed_rows,omitempty"`
}

// serveProbe sets the JSON member resultName to whether every connector passes. If one fails, the status is 503.
func (a monitoringAPI) serveProbe(
	w http.ResponseWriter, resultName string, stallTimeout time.Duration, passes func(*progress.View) bool,
) {
	status := http.StatusOK
	summaries := map[string]healthSummary{}
	for _, tracker := range a.listTrackers() {
		view := tracker.GetSummary(stallTimeout)
		if !passes(&view) {
			status = http.StatusServiceUnavailable
		}
		summaries[view.Name] = healthSummary{view.State, view.Phase, view.RowCount, view.NulledCount, view.RemovedRows}
	}
	writeJSON(w, status, map[string]any{resultName: status == http.StatusOK, "connectors": summaries})
}

func (a monitoringAPI) serveHealth(w http.ResponseWriter, limits thresholds) {
	a.serveProbe(w, "healthy", limits.stallTimeout, (*progress.View).IsHealthy)
}

// serveReadiness requires that each connector is healthy, has started, has no snapshot in progress, and is within
// limits.maxLag if it is running.
func (a monitoringAPI) serveReadiness(w http.ResponseWriter, limits thresholds) {
	a.serveProbe(w, "ready", limits.stallTimeout, func(view *progress.View) bool {
		hasLagLimit := view.State == progress.Running && limits.maxLag > 0
		if hasLagLimit && (view.LagSeconds == nil || *view.LagSeconds > limits.maxLag.Seconds()) {
			return false
		}
		return view.IsHealthy() && view.State != progress.Starting && view.Phase != progress.Snapshotting
	})
}

// Overview is the response of /status.
type Overview struct {
	Time       time.Time       `json:"time"`
	Healthy    bool            `json:"healthy"`
	Connectors []progress.View `json:"connectors"`
}

func (a monitoringAPI) serveOverview(w http.ResponseWriter, limits thresholds) {
	overview := Overview{Time: time.Now(), Healthy: true, Connectors: []progress.View{}}
	for _, tracker := range a.listTrackers() {
		view := tracker.GetView(limits.stallTimeout)
		overview.Healthy = overview.Healthy && view.IsHealthy()
		overview.Connectors = append(overview.Connectors, view)
	}
	writeJSON(w, http.StatusOK, overview)
}
