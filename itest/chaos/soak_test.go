//go:build long

package chaos

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/walclock/walclock/itest/servers"
)

var soakDuration = flag.Duration("soak", 3*time.Minute, "the duration of the soak test")

// gauge is a measurement that must not grow: its late samples may exceed its early ones by a fifth plus tolerance.
type gauge struct {
	name      string
	tolerance float64
	read      func() float64
	samples   []float64
}

func TestSoak_ResourcesStayConstant(t *testing.T) {
	for _, route := range []string{"direct", "Kafka"} {
		t.Run(route, func(t *testing.T) {
			t.Parallel()
			runSoakTest(t, route == "Kafka")
		})
	}
}

func runSoakTest(t *testing.T, viaKafka bool) {
	questDB := servers.NewQuestDBDatabase(t)
	load := &workload{db: servers.NewPostgresDatabase(t), prefix: questDB.Prefix, hasFixedSchema: true}
	targets := []replica{
		{servers.NewTargetPostgresDatabase(t), postgres, load},
		{servers.NewMySQLDatabase(t), mysql, load},
		{questDB, questdb, load},
	}
	load.createTables(t)
	addr, err := servers.ReserveAddr()
	servers.Must(t, err)
	args := []string{
		"replicate", load.db.URL, targets[0].URL, targets[1].URL, questDB.URL, "--timezone", zone, "--set",
		"listeners=http://" + addr,
	}
	if viaKafka {
		broker := servers.NewKafkaBroker(t)
		args = append(args, "--kafka", broker.Addr, "--name", broker.Prefix)
	}
	process := servers.RunWalclock(t, args...)
	waitUntilTargetsMatch := func() {
		for _, target := range targets {
			servers.WaitUntil(t, target.checkMatchesSource)
		}
	}
	waitUntilTargetsMatch()
	load.start(t, 1, 100*time.Millisecond)

	gauges := newSoakGauges(t, addr, load.db, targets)
	const samples = 120
	for range samples {
		time.Sleep(*soakDuration / samples)
		for _, g := range gauges {
			g.samples = append(g.samples, g.read())
		}
	}
	servers.Must(t, load.stop())
	waitUntilTargetsMatch()
	t.Logf("%d transactions in %s. The median of each sixth, and the highest sample:", load.tick.Load(), *soakDuration)
	for _, g := range gauges {
		var medians []float64
		for sixth := range slices.Chunk(g.samples, samples/6) {
			medians = append(medians, slices.Sorted(slices.Values(sixth))[len(sixth)/2])
		}
		t.Logf("%-22s %6.1f %6.1f", g.name, medians, slices.Max(g.samples))
		// The first sixth is for warming up.
		early := max(medians[1], medians[2])
		late := medians[5]
		if late > 1.2*early+g.tolerance {
			t.Errorf("%s grew from %.1f to %.1f", g.name, early, late)
		}
	}
	if status := process.Stop(); status != 0 {
		t.Errorf("exit status %d after SIGTERM", status)
	}
}

func newSoakGauges(t *testing.T, addr string, db *servers.Database, targets []replica) []*gauge {
	metric := func(name string, unit float64) func() float64 {
		return func() float64 { return scrapeMetric(t, addr, name) / unit }
	}
	query := func(db *servers.Database, sql string) func() float64 {
		return func() float64 { return parseFloat(t, db.QueryValue(t, sql)) }
	}
	const sessions = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name " +
		"LIKE 'walclock%'"
	return []*gauge{
		{name: "resident MB", tolerance: 8, read: metric("process_resident_memory_bytes", 1<<20)},
		{name: "heap goal MB", tolerance: 4, read: metric("go_memstats_next_gc_bytes", 1<<20)},
		{name: "goroutines", tolerance: 2, read: metric("go_goroutines", 1)},
		{name: "sockets and files", read: metric("process_open_fds", 1)},
		{name: "source connections", read: query(db, sessions)},
		{name: "PostgreSQL connections", read: query(targets[0].Database, sessions)},
		// The server moves a slot's restart point only every 15 seconds or so.
		{name: "retained WAL MB", tolerance: 4, read: query(db,
			"SELECT max(pg_current_wal_lsn() - restart_lsn) / 1048576 FROM pg_replication_slots WHERE database = "+
				"current_database()")},
	}
}

func scrapeMetric(t *testing.T, addr, name string) float64 {
	response, err := http.Get(fmt.Sprintf("http://%s/metrics", addr))
	servers.Must(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	servers.Must(t, err)
	match := regexp.MustCompile(`(?m)^` + name + ` (\S+)$`).FindSubmatch(page)
	if match == nil {
		t.Fatalf("/metrics has no %s", name)
	}
	return parseFloat(t, string(match[1]))
}

func parseFloat(t *testing.T, text string) float64 {
	number, err := strconv.ParseFloat(text, 64)
	servers.Must(t, err)
	return number
}
