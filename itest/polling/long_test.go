//go:build long

package polling

import (
	"fmt"
	"strings"
	"testing"

	"github.com/walclock/walclock/cdc/poll"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/itest/servers"
)

func TestPoll_UnresponsiveServerIsRetryable(t *testing.T) {
	runOnEachDatabase(t, func(t *testing.T, db database) {
		db.exec(t, `CREATE TABLE t (id int)`)
		proxy := servers.NewProxy(t, db.Addr)
		proxyURL := strings.Replace(db.JDBC, db.Addr, proxy.Addr, 1)
		cfg := db.parseConfig(t, withSettings(bulkMode, "connection.url="+proxyURL)...)
		err := poll.NewSource(cfg, nil)(t.Context(), nil, func(*envelope.Batch) error {
			proxy.Stall()
			return nil
		})
		if errs.IsFatal(err) || !strings.Contains(fmt.Sprint(err), "has not responded") {
			t.Errorf("error is %v, expected a retryable timeout", err)
		}
	})
}
