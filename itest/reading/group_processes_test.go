package reading

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/walclock/walclock/itest/servers"
)

// runWorkload changes rows of the table a and appends to the keyless table events, until stop is closed.
// It returns what a holds in the end, and the number of events.
func runWorkload(f *readerFixture, stop <-chan struct{}) (rows map[string]string, events int, err error) {
	random := rand.New(rand.NewPCG(3, 4))
	rows = map[string]string{}
	f.getSchema("events").Key = nil
	err = f.runPublisher(func(commit func(...string) error) error {
		for {
			var batch []string
			for range 20 {
				id := fmt.Sprint(random.IntN(500))
				note := fmt.Sprint(events)
				if _, exists := rows[id]; exists && random.IntN(4) == 0 {
					delete(rows, id)
					batch = append(batch, "d a "+id, "tombstone a "+id)
				} else {
					rows[id] = note
					batch = append(batch, "c a "+id+" "+note)
				}
				batch = append(batch, "c events "+note)
				events++
			}
			if err := commit(batch...); err != nil {
				return err
			}
			select {
			case <-stop:
				return nil
			case <-time.After(20 * time.Millisecond):
			}
		}
	})
	return rows, events, err
}

// waitUntilAssigned waits until each process has an assignment, and the assignments cover all partitions.
func waitUntilAssigned(t *testing.T, partitions int, processes ...*servers.Process) {
	t.Helper()
	const field = `"partitions":`
	servers.WaitUntil(t, func() error {
		total := 0
		for _, p := range processes {
			output := p.Output()
			assignedCount := 0
			if at := strings.LastIndex(output, field); at >= 0 {
				_, _ = fmt.Sscanf(output[at:], field+"%d", &assignedCount)
			}
			total += assignedCount
			if assignedCount == 0 || !p.IsRunning() {
				return errors.New("a process has no assignment")
			}
		}
		if total != partitions {
			return fmt.Errorf("%d partitions are assigned", total)
		}
		return nil
	})
}

func TestConsumerGroup_ExactlyOnceWithKilledAndSuspendedMembers(t *testing.T) {
	f := newReaderFixture(t)
	db := servers.NewTargetPostgresDatabase(t)
	f.partitionCount = 12
	const partitions = 24
	connector := servers.WriteTempProperties(t, map[string]string{
		"name":                   f.config.Name,
		"connector.class":        "io.debezium.connector.jdbc.JdbcSinkConnector",
		"connection.url":         db.URL,
		"topics":                 f.getTopic("a") + "," + f.getTopic("events"),
		"collection.name.format": "${source.table}",
		"schema.evolution":       "basic",
		"walclock.consistency":   "key",
	})
	start := func() *servers.Process {
		addr, err := servers.ReserveAddr()
		servers.Must(t, err)
		return servers.RunWalclock(t, "run", connector, servers.WriteTempProperties(t, map[string]string{
			"bootstrap.servers": f.kafka.Addr, "listeners": "http://" + addr,
			"key.converter.schemas.enable": "false", "value.converter.schemas.enable": "false",
		}))
	}
	var rows map[string]string
	var events int
	stop := make(chan struct{})
	workloadResult := make(chan error, 1)
	go func() {
		var err error
		rows, events, err = runWorkload(f, stop)
		workloadResult <- err
	}()

	first := start()
	second := start()
	third := start()
	waitUntilAssigned(t, partitions, first, second, third)
	first.Kill()
	first = start()
	waitUntilAssigned(t, partitions, first, second, third)
	second.Signal(syscall.SIGSTOP)
	waitUntilAssigned(t, partitions, first, third)
	second.Signal(syscall.SIGCONT) // it resumes with buffered rows that other members have applied
	waitUntilAssigned(t, partitions, first, second, third)
	third.Kill()
	waitUntilAssigned(t, partitions, first, second)
	close(stop)
	servers.Must(t, <-workloadResult)

	servers.WaitUntil(t, func() error {
		targetRows, err := db.Query("SELECT id::text, note FROM a")
		counts, countErr := db.Query("SELECT count(*) || ' ' || count(DISTINCT id) FROM events")
		if err = errors.Join(err, countErr); err != nil {
			return err
		}
		got := map[string]string{}
		for _, row := range targetRows {
			got[row[0]] = row[1]
		}
		if diff := cmp.Diff(rows, got) + cmp.Diff(fmt.Sprint(events, events), counts[0][0]); diff != "" {
			return errors.New(diff)
		}
		return nil
	})
}
