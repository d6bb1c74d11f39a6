// Package watch tests the monitoring interfaces of a running daemon: health, metrics, status and the web page.
package watch

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/walclock/walclock/internal/admin"
	"github.com/walclock/walclock/internal/progress"
	"github.com/walclock/walclock/itest/servers"
)

func TestMain(m *testing.M) { servers.Main(m) }

// shortStallTimeout is the query string that reports a connector as stalled after 2 seconds.
const shortStallTimeout = "?stuck_after=2s"

// daemon is a walclock process with a listener.
type daemon struct {
	*servers.Process
	t   *testing.T
	url string
	// arguments are the command-line arguments after the subcommand.
	arguments []string
}

func reserveURL(t *testing.T) string {
	address, err := servers.ReserveAddr()
	servers.Must(t, err)
	return "http://" + address
}

func startReplicate(t *testing.T, arguments ...string) *daemon {
	d := &daemon{t: t, url: reserveURL(t)}
	d.arguments = append(arguments, "--set", "listeners="+d.url)
	d.Process = servers.RunWalclock(t, append([]string{"replicate"}, d.arguments...)...)
	return d
}

func startWorker(t *testing.T, worker map[string]string, connectors ...map[string]string) *daemon {
	d := &daemon{t: t, url: reserveURL(t)}
	d.arguments = []string{servers.WriteTempProperties(t, worker, map[string]string{"listeners": d.url})}
	for _, connector := range connectors {
		d.arguments = append(d.arguments, servers.WriteTempProperties(t, connector))
	}
	d.Process = servers.RunWalclock(t, append([]string{"run"}, d.arguments...)...)
	return d
}

func newSinkConfig(name string, target *servers.Database, topics string) map[string]string {
	return map[string]string{
		"name": name, "connector.class": "io.debezium.connector.jdbc.JdbcSinkConnector", "topics.regex": topics,
		"connection.url": target.JDBC, "connection.username": target.User, "connection.password": target.Password,
		"schema.evolution": "basic", "table.name.format": "${source.table}",
	}
}

func (d *daemon) get(path string) (code int, body string, err error) {
	response, err := http.Get(d.url + path)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}

func (d *daemon) waitUntilHTTPStatus(path string, expected int) {
	d.t.Helper()
	servers.WaitUntil(d.t, func() error {
		code, body, err := d.get(path)
		if err == nil && code != expected {
			err = fmt.Errorf("%s returned %d, expected %d: %s", path, code, expected, body)
		}
		return err
	})
}

// waitUntilView waits until a connector with destinationKind satisfies predicate, and returns its view. description is
// used in the failure message.
func (d *daemon) waitUntilView(
	destinationKind, description string, predicate func(v progress.View) bool,
) (view progress.View) {
	d.t.Helper()
	servers.WaitUntil(d.t, func() error {
		_, body, err := d.get("/status" + shortStallTimeout)
		if err != nil {
			return err
		}
		var overview admin.Overview
		if err := json.Unmarshal([]byte(body), &overview); err != nil {
			return err
		}
		i := slices.IndexFunc(overview.Connectors, func(v progress.View) bool {
			return v.Destination.Kind == destinationKind && predicate(v)
		})
		if i < 0 {
			return fmt.Errorf("no connector to %s is %s: %s", destinationKind, description, body)
		}
		view = overview.Connectors[i]
		return nil
	})
	return view
}

func (d *daemon) waitUntilIdle(destinationKind string, rowCount int64) progress.View {
	d.t.Helper()
	return d.waitUntilView(destinationKind, fmt.Sprintf("idle after %d rows", rowCount), func(v progress.View) bool {
		return v.Phase == progress.Idle && v.RowCount == rowCount && v.LagSeconds != nil && *v.LagSeconds == 0 &&
			v.LagBytes != nil && *v.LagBytes == 0
	})
}

// waitUntilStalled waits until a connector is stalled, lags in both seconds and bytes, and reports remedy.
func (d *daemon) waitUntilStalled(destinationKind, remedy string) progress.View {
	d.t.Helper()
	return d.waitUntilView(destinationKind, "stalled with the remedy "+remedy, func(v progress.View) bool {
		return v.Phase == progress.Stalled && isLagging(v) && v.LagBytes != nil && *v.LagBytes > 0 &&
			hasRemedy(v, remedy)
	})
}

func isLagging(v progress.View) bool { return v.LagSeconds != nil && *v.LagSeconds >= 2 }

func hasRemedy(v progress.View, remedy string) bool {
	return slices.ContainsFunc(v.Problems, func(problem progress.Problem) bool {
		return strings.Contains(problem.Remedy, remedy)
	})
}

// getMetrics parses /metrics with the Prometheus parser, and returns the sum of each metric's series.
func (d *daemon) getMetrics() map[string]float64 {
	d.t.Helper()
	_, body, err := d.get("/metrics")
	servers.Must(d.t, err)
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(body))
	servers.Must(d.t, err)
	sums := map[string]float64{}
	for name, family := range families {
		for _, m := range family.GetMetric() {
			sums[name] += m.GetGauge().GetValue() + m.GetCounter().GetValue()
		}
	}
	return sums
}

// lockTable holds an ACCESS EXCLUSIVE lock on table until release is called.
func lockTable(t *testing.T, db *servers.Database, table string) (release func()) {
	tx, err := db.Pool.Begin(t.Context())
	servers.Must(t, err)
	release = func() { _ = tx.Rollback(context.Background()) }
	t.Cleanup(release)
	_, err = tx.Exec(t.Context(), "LOCK TABLE "+table)
	servers.Must(t, err)
	return release
}

func assertContains(t *testing.T, text string, substrings ...string) {
	t.Helper()
	for _, substring := range substrings {
		if !strings.Contains(text, substring) {
			t.Errorf("the output does not contain %q:\n%s", substring, text)
		}
	}
}
