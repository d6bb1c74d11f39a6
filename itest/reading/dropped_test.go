package reading

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/walclock/walclock/itest/servers"
)

// waitUntilResponse waits until a GET of url has expectedStatus, and a body that contains each of expectedTexts.
func waitUntilResponse(t *testing.T, url string, expectedStatus int, expectedTexts ...string) {
	t.Helper()
	servers.WaitUntil(t, func() error {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
		servers.Must(t, err)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		for _, text := range expectedTexts {
			if response.StatusCode != expectedStatus || !strings.Contains(string(body), text) {
				return fmt.Errorf("status %d and body %s, expected %d and %q", response.StatusCode, body,
					expectedStatus, text)
			}
		}
		return err
	})
}

func TestSink_DroppedTableIsUnhealthyUntilSnapshot(t *testing.T) {
	f := newPipelineFixture(t)
	f.sourceDatabase.Exec(t, "CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items VALUES (1)")
	f.startSource()
	address, err := servers.ReserveAddr()
	servers.Must(t, err)
	url := "http://" + address
	topic := f.getTopic("public.items")
	sink := f.newSink("_sink", settings{"topics": topic})
	sink.workerFile = servers.WriteTempProperties(t, settings{"bootstrap.servers": f.kafka.Addr, "listeners": url})
	sink.start().waitUntilRows("SELECT id FROM items", "1")
	sink.process.Stop()
	sink.target.Exec(t, "DROP TABLE items")
	f.sourceDatabase.Exec(t, "INSERT INTO items VALUES (2)")
	f.kafka.WaitForRecords(t, 2, topic)

	sink.start()
	waitUntilResponse(t, url+"/healthz", http.StatusServiceUnavailable, "stuck")
	sink.waitUntilRows("SELECT count(*) FROM walclock_tables WHERE state LIKE '%lacking%'", "1")
	sink.process.Stop()
	sink.start() // no change is left to skip, so the cause comes from the stored state
	waitUntilResponse(t, url+"/healthz", http.StatusServiceUnavailable, "stuck")
	waitUntilResponse(t, url+"/status", http.StatusOK, "items has been dropped or replaced", snapshotCommand)

	f.requestSnapshot("items", 2)
	sink.waitUntilRows("SELECT id FROM items ORDER BY id", "1 2")
	waitUntilResponse(t, url+"/healthz", http.StatusOK, "healthy")
}
