//go:build long

package watch

import (
	"math"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/walclock/walclock/itest/servers"
)

// This test also generates the screenshot in the docs: go test -tags long ./itest/watch -run Busy -screenshots
// "$PWD/docs/images".
func TestPage_BusyPipeline(t *testing.T) {
	kafka := servers.NewKafkaBroker(t)
	kafka.Prefix = "webshop"
	server, adminDB := servers.StartPrivatePostgres(t, servers.Options{
		Settings: map[string]string{"max_slot_wal_keep_size": "10GB"},
	})
	adminDB.Exec(t, "CREATE DATABASE webshop")
	source, err := server.Open("webshop")
	servers.Must(t, err)
	defer source.Close()
	source.Exec(t, `CREATE TABLE orders (id serial PRIMARY KEY, placed_at timestamptz DEFAULT now());
		CREATE TABLE payments (id serial PRIMARY KEY, paid_at timestamptz DEFAULT now());
		INSERT INTO orders SELECT FROM generate_series(1, 500);
			INSERT INTO payments SELECT FROM generate_series(1, 300)`)
	d := startWorker(t, map[string]string{"bootstrap.servers": kafka.Addr}, source.SourceConfig(kafka.Prefix),
		newSinkConfig("reporting", servers.NewMySQLDatabase(t), `webshop\..*`),
		newSinkConfig("finance", servers.NewTargetPostgresDatabase(t), `webshop\.public\.payments`))
	d.waitUntilIdle("MySQL", 800)
	b := openBrowser(t, d.url)
	for startTime := time.Now(); time.Since(startTime) < 29*time.Second; time.Sleep(50 * time.Millisecond) {
		rowCount := 70 + 25*math.Sin(time.Since(startTime).Seconds()/3)
		source.Exec(t, `WITH o AS (INSERT INTO orders SELECT FROM generate_series(1, $1::int) RETURNING id)
			INSERT INTO payments SELECT FROM o WHERE id % 5 < 3`, int(rowCount))
	}
	b.waitUntilText("#headline", "Rows are flowing")
	b.saveScreenshot("page")
	b.runActions(chromedp.EmulateViewport(768, 1024))
	b.waitUntilTrue(hasNoHorizontalOverflow)
}
