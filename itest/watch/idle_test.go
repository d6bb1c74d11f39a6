//go:build long

package watch

import (
	"testing"
	"time"

	"github.com/walclock/walclock/internal/progress"
	"github.com/walclock/walclock/itest/servers"
)

func TestDaemon_IdleResourceUsage(t *testing.T) {
	for _, transport := range []string{"direct", "kafka"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			source := servers.NewPostgresDatabase(t)
			target := servers.NewTargetPostgresDatabase(t)
			source.Exec(t, oneRowTableSQL)
			arguments := []string{source.URL, target.URL}
			if transport == "kafka" {
				kafka := servers.NewKafkaBroker(t)
				arguments = append(arguments, "--kafka", kafka.Addr, "--name", kafka.Prefix)
			}
			d := startReplicate(t, arguments...)
			d.waitUntilView(postgres, "idle", func(v progress.View) bool {
				return v.Phase == progress.Idle && v.RowCount == 1
			})
			const period = time.Minute
			before := d.getMetrics()
			time.Sleep(period)
			after := d.getMetrics()
			cpuFraction := (after["process_cpu_seconds_total"] - before["process_cpu_seconds_total"]) / period.Seconds()
			megabytes := after["process_resident_memory_bytes"] / 1e6
			t.Logf("%.2f%% of a core, %.1f MB", 100*cpuFraction, megabytes)
			if cpuFraction > 0.01 || megabytes > 40 {
				t.Error("expected at most 1% of a core and 40 MB")
			}
		})
	}
}
