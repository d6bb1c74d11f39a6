//go:build long

package chaos

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/walclock/walclock/itest/servers"
)

// The backlog is one transaction of twice the memory limit.
func TestBrokerOutage_ReportedWithBoundedMemory(t *testing.T) {
	f := newFixture(t, getSharedCluster(t), 6)
	addr, err := servers.ReserveAddr()
	servers.Must(t, err)
	f.walclock.writeConfig("--set", "listeners=http://"+addr)
	f.walclock.process = f.walclock.startProcess()
	f.walclock.waitUntil("rows", f.target.checkMatchesSource)

	f.proxies[kafka].Stall()
	const rowBytes = 32 * 4096
	servers.Must(t, f.workload.commit(transaction{statements: fmt.Sprintf(`INSERT INTO @bulk (body)
		SELECT repeat(md5(i::text), %d) FROM generate_series(1, %d) i; TRUNCATE @bulk;`, rowBytes/32,
		2*memoryLimit/rowBytes) + formatCreditUpdate(0, -1) + formatCreditUpdate(1, 1)}))
	f.walclock.waitUntil("health", func() error {
		response, err := http.Get("http://" + addr + "/healthz?stuck_after=5s")
		if err != nil {
			return err
		}
		_ = response.Body.Close()
		if response.StatusCode != http.StatusServiceUnavailable {
			return fmt.Errorf("the status is %s, with every broker stalled", response.Status)
		}
		return nil
	})
	f.walclock.terminate(kafka)
	f.walclock.restart()
	f.proxies[kafka].Resume()
	f.walclock.waitUntil("rows", f.target.checkMatchesSource)
	f.walclock.killAndAssertHealthy(f.walclock.process, "")
	t.Logf("walclock used at most %d MB during catch-up", f.walclock.process.Usage().PeakRSS>>20)
}
