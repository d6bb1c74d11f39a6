package stored

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/itest/servers"
)

// worker keeps its connectors in a directory, or in a topic.
type worker struct {
	*testing.T
	kafka            *servers.Broker
	source           *servers.Database
	url, file, topic string
	settings         map[string]string
}

func newWorker(t *testing.T, inTopic bool) *worker {
	addr, err := servers.ReserveAddr()
	servers.Must(t, err)
	w := &worker{T: t, kafka: servers.NewKafkaBroker(t), source: servers.NewPostgresDatabase(t), url: "http://" + addr}
	w.settings = map[string]string{"bootstrap.servers": w.kafka.Addr, "listeners": w.url}
	if inTopic {
		w.topic = w.kafka.Prefix + "-configs"
		w.settings["group.id"] = w.kafka.Prefix
		w.settings["config.storage.topic"] = w.topic
		w.kafka.CreateTopic(t, w.topic, 1, "cleanup.policy=compact")
	} else {
		w.settings["walclock.state.dir"] = t.TempDir()
		w.file = filepath.Join(w.settings["walclock.state.dir"], "connectors.json")
	}
	w.source.Exec(t, "CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders VALUES (1)")
	return w
}

func (w *worker) start() *servers.Process {
	return servers.RunWalclock(w.T, "run", servers.WriteTempProperties(w.T, w.settings))
}

// waitForResponse repeats a request until it succeeds with a response body that contains expected.
func (w *worker) waitForResponse(method, path, body, expected string) {
	servers.WaitUntil(w.T, func() error {
		request, _ := http.NewRequest(method, w.url+path, strings.NewReader(body))
		request.Header.Set("Content-Type", "application/json")
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if text, _ := io.ReadAll(response.Body); response.StatusCode >= 300 ||
			!strings.Contains(string(text), expected) {
			return fmt.Errorf("%s: %s", response.Status, text)
		}
		return nil
	})
}

func (w *worker) saveConfigSample(file string) {
	w.start()
	body, _ := json.Marshal(map[string]any{
		"name": w.kafka.Prefix, "initial_state": "STOPPED", "config": w.source.SourceConfig(w.kafka.Prefix),
	})
	w.waitForResponse("POST", "/connectors", string(body), "")
	toPlaceholders := strings.NewReplacer(w.kafka.Prefix, "NAME", w.source.Name, "SOURCE", `"`+w.source.Port+`"`,
		`"PORT"`)
	sample := map[string]json.RawMessage{}
	if w.topic == "" {
		text, err := os.ReadFile(w.file)
		servers.Must(w.T, err)
		sample[filepath.Base(w.file)] = json.RawMessage(toPlaceholders.Replace(string(text)))
	} else {
		for _, r := range w.kafka.Read(w.T, w.topic) {
			if r.Value != nil {
				sample[toPlaceholders.Replace(string(r.Key))] = json.RawMessage(toPlaceholders.Replace(string(r.Value)))
			}
		}
	}
	saveSample(w.T, file, sample)
}

func (w *worker) restoreConfigSample(sample map[string]json.RawMessage, version string) {
	fromPlaceholders := strings.NewReplacer("NAME", w.kafka.Prefix, "SOURCE", w.source.Name, "PORT", w.source.Port,
		`"version": 1`, `"version": `+version)
	for key, stored := range sample {
		if text := []byte(fromPlaceholders.Replace(string(stored))); w.topic == "" {
			servers.Must(w.T, os.WriteFile(w.file, text, 0o600))
		} else {
			w.kafka.Produce(w.T, &kgo.Record{Topic: w.topic, Key: []byte(fromPlaceholders.Replace(key)), Value: text})
		}
	}
}

func TestStoredConfigs_ResumeFromEachRelease(t *testing.T) {
	for file, inTopic := range map[string]bool{"configs-directory.json": false, "configs-topic.json": true} {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			if *recordDirectory != "" {
				newWorker(t, inTopic).saveConfigSample(file)
				return
			}
			for _, sample := range loadSamples[map[string]json.RawMessage](t, file) {
				w := newWorker(t, inTopic)
				w.restoreConfigSample(sample, "1")
				process := w.start()
				connector := "/connectors/" + w.kafka.Prefix
				w.waitForResponse("GET", connector+"/status", "", "STOPPED")
				w.waitForResponse("PUT", connector+"/resume", "", "")
				w.kafka.WaitForRecords(t, 1, w.kafka.Prefix+".public.orders")
				process.Stop()

				w.restoreConfigSample(sample, "99")
				process = w.start()
				servers.WaitUntil(t, func() error {
					if !strings.Contains(process.Output(), "has format version 99") {
						return fmt.Errorf("a newer version gives: %s", process.Output())
					}
					return nil
				})
			}
		})
	}
}
