package admin

import (
	"net/http"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/walclock/walclock/internal/progress"
)

// newMetricsHandler creates its collectors at the first scrape, so that they cost no memory until then.
func newMetricsHandler(listTrackers func() []*progress.Tracker) http.Handler {
	handler := sync.OnceValue(func() http.Handler {
		registry := prometheus.NewRegistry()
		registry.MustRegister(collectors.NewGoCollector(),
			collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), collector(listTrackers))
		// One invalid label value must not fail the whole scrape.
		return promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handler().ServeHTTP(w, r) })
}

// collector reads the trackers at each scrape. It is unchecked, since connectors are added and removed.
type collector func() []*progress.Tracker

func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	for _, tracker := range c() {
		v := tracker.GetView(progress.DefaultStallTimeout)
		w := metricWriter{out, v.Name}
		w.sendConnectorMetrics(&v)
		w.sendSlotMetrics(&v)
		w.sendTableMetrics(&v)
	}
}

func newDesc(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("walclock_"+name, help, append([]string{"connector"}, labels...), nil)
}

var (
	stateDesc   = newDesc("state", "1 for the connector's phase, and 0 for the other phases.", "state")
	healthyDesc = newDesc("healthy", "0 while the connector is stuck, retrying or failed.")
	rowsDesc    = newDesc("rows_total", "Rows that the destination has committed.")
	errorsDesc  = newDesc("errors_total", "Runs that ended in a retryable or fatal error.")
	nulledDesc  = newDesc("nulled_values_total", "Values stored as NULL because the target cannot hold them.")
	removedDesc = newDesc("removed_rows_total",
		"Rows that were archived or marked deleted because a snapshot did not find them in the source.")

	lagSecondsDesc = newDesc("lag_seconds", "Age of the oldest pending change, or 0 if there is none.")
	lagBytesDesc   = newDesc("lag_bytes", "Size of the pending WAL or Kafka records.")
	stalledDesc    = newDesc("stalled_seconds", "How long changes have been pending with no progress.")

	retainedDesc = newDesc("slot_retained_bytes", "WAL that the source keeps for the slot.", "slot")
	headroomDesc = newDesc("slot_headroom_bytes",
		"WAL that may still be written before the slot is lost. Absent without a limit.", "slot")
	activeDesc    = newDesc("slot_active", "1 while a client reads the slot.", "slot")
	lostDesc      = newDesc("slot_lost", "1 once the server has invalidated the slot.", "slot")
	protectedDesc = newDesc("slot_failover_protected",
		"1 when the slot is marked for failover and waits for standbys.", "slot")

	tableRowsDesc  = newDesc("table_rows_total", "Rows of a table that the destination has committed.", "table")
	tablesLeftDesc = newDesc("copy_tables_left", "Tables whose snapshot is in progress.")
	rowsLeftDesc   = newDesc("copy_rows_left", "Estimate of the rows that snapshots have yet to read.")
)

// metricWriter sends one connector's metrics.
type metricWriter struct {
	out  chan<- prometheus.Metric
	name string
}

func (w metricWriter) sendMetric(desc *prometheus.Desc, kind prometheus.ValueType, value float64, labels []string) {
	metric, err := prometheus.NewConstMetric(desc, kind, value, append([]string{w.name}, labels...)...)
	if err != nil {
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	w.out <- metric
}

func (w metricWriter) sendGauge(desc *prometheus.Desc, value float64, labels ...string) {
	w.sendMetric(desc, prometheus.GaugeValue, value, labels)
}

func (w metricWriter) sendCounter(desc *prometheus.Desc, value int64, labels ...string) {
	w.sendMetric(desc, prometheus.CounterValue, float64(value), labels)
}

func (w metricWriter) sendBool(desc *prometheus.Desc, isSet bool, labels ...string) {
	value := 0.0
	if isSet {
		value = 1
	}
	w.sendGauge(desc, value, labels...)
}

func (w metricWriter) sendConnectorMetrics(v *progress.View) {
	for _, phase := range progress.Phases {
		w.sendBool(stateDesc, phase == v.Phase, string(phase))
	}
	w.sendBool(healthyDesc, v.IsHealthy())
	w.sendCounter(rowsDesc, v.RowCount)
	w.sendCounter(errorsDesc, v.ErrorCount)
	w.sendCounter(nulledDesc, v.NulledCount)
	w.sendCounter(removedDesc, v.RemovedRows)
	w.sendGauge(stalledDesc, v.StalledSeconds)
	if v.LagSeconds != nil {
		w.sendGauge(lagSecondsDesc, *v.LagSeconds)
	}
	if v.LagBytes != nil {
		w.sendGauge(lagBytesDesc, float64(*v.LagBytes))
	}
}

func (w metricWriter) sendSlotMetrics(v *progress.View) {
	slot := v.Slot
	if slot == nil || !slot.Exists {
		return
	}
	w.sendGauge(retainedDesc, float64(slot.RetainedBytes), slot.Name)
	if slot.HeadroomBytes != nil {
		w.sendGauge(headroomDesc, float64(*slot.HeadroomBytes), slot.Name)
	}
	w.sendBool(activeDesc, slot.Active, slot.Name)
	w.sendBool(lostDesc, slot.WALStatus == "lost", slot.Name)
	w.sendBool(protectedDesc, slot.IsFailoverSafe, slot.Name)
}

func (w metricWriter) sendTableMetrics(v *progress.View) {
	var remainingRows int64
	if v.Snapshot != nil {
		remainingRows = max(0, v.Snapshot.TotalRowCount-v.Snapshot.RowCount)
	}
	w.sendGauge(rowsLeftDesc, float64(remainingRows))
	w.sendGauge(tablesLeftDesc, float64(v.RemainingTableCount))
	for _, table := range v.Tables {
		w.sendCounter(tableRowsDesc, table.RowCount, table.Name)
	}
}
