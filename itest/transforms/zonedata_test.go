package transforms

import (
	"bytes"
	"encoding/binary"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/walclock/walclock/internal/tz"
	"github.com/walclock/walclock/itest/servers"
)

var (
	firstInstant = time.Date(1970, 1, 1, 0, 0, 0, 0, time.UTC)
	lastInstant  = time.Date(2041, 1, 1, 0, 0, 0, 0, time.UTC)
)

// sharedZone is a zone that both walclock and PostgreSQL know, with the rules of each. They may be from different
// releases of the tz database, so the tests read PostgreSQL's own files to distinguish a data difference from a bug.
type sharedZone struct {
	name                     string
	workerRules, serverRules *time.Location
}

func listSharedZones(t *testing.T, db *servers.Database) (zones []sharedZone) {
	directory := filepath.Join(db.QueryValue(t, "SELECT setting FROM pg_config WHERE name = 'SHAREDIR'"), "timezone")
	configure := db.QueryValue(t, "SELECT setting FROM pg_config WHERE name = 'CONFIGURE'")
	if system := regexp.MustCompile(`--with-system-tzdata=([^']+)`).FindStringSubmatch(configure); system != nil {
		directory = system[1]
	}
	for _, row := range db.QueryRows(t, "SELECT name FROM pg_timezone_names WHERE name = ANY($1) ORDER BY name",
		tz.ListZoneNames()) {
		walclock, err := tz.LoadZone(row[0])
		servers.Must(t, err)
		data, err := os.ReadFile(filepath.Join(directory, row[0]))
		servers.Must(t, err)
		zones = append(zones, sharedZone{row[0], walclock.Location(), loadZoneLikePostgres(t, data)})
	}
	if len(zones) < 400 {
		t.Fatalf("only %d zones are known to both", len(zones))
	}
	return zones
}

// loadZoneLikePostgres loads a zone file with a PostgreSQL bug. A last transition that changes nothing marks the start
// of the zone's recurring rule. PostgreSQL ignores it, and starts the rule at its first change after the previous
// transition: with "slim" files it gives Vilnius daylight saving time in 2000 to 2002, when it had none.
func loadZoneLikePostgres(t *testing.T, file []byte) *time.Location {
	const headerSize, countAt = 44, 32
	block := file[bytes.LastIndex(file, []byte("TZif")):] // the second has 64-bit times
	count := int(binary.BigEndian.Uint32(block[countAt:]))
	times := block[headerSize:]
	types := block[headerSize+8*count:]
	getTransitionTime := func(i int) time.Time { return time.Unix(int64(binary.BigEndian.Uint64(times[8*i:])), 0) }
	load := func() *time.Location {
		location, err := time.LoadLocationFromTZData("", file)
		servers.Must(t, err)
		return location
	}
	if count < 2 || types[count-1] != types[count-2] {
		return load()
	}
	startRuleAt := func(at time.Time) *time.Location {
		binary.BigEndian.PutUint64(times[8*(count-1):], uint64(at.Unix()))
		return load()
	}
	lastTransition := getTransitionTime(count - 1)
	from := getTransitionTime(count - 2).Add(time.Second)
	rule := startRuleAt(from)
	for at := from; at.Before(lastTransition); at = at.Add(24 * time.Hour) {
		if getOffset(at, rule) != getOffset(from, rule) {
			change, _ := at.In(rule).ZoneBounds()
			return startRuleAt(change)
		}
	}
	return startRuleAt(lastTransition)
}

func getOffset(at time.Time, location *time.Location) int {
	_, offset := at.In(location).Zone()
	return offset
}

// getOffsetDifference returns the worker's UTC offset minus the server's, in seconds.
func (z sharedZone) getOffsetDifference(at time.Time) int {
	return getOffset(at, z.workerRules) - getOffset(at, z.serverRules)
}

// listTransitions returns the instants at which either set of rules changes the offset.
func (z sharedZone) listTransitions() (instants []time.Time) {
	found := map[int64]bool{}
	for _, location := range []*time.Location{z.workerRules, z.serverRules} {
		const week = 7 * 24 * time.Hour
		for at := firstInstant; at.Before(lastInstant); at = at.Add(week) {
			if getOffset(at, location) != getOffset(at.Add(week), location) {
				_, end := at.In(location).ZoneBounds()
				found[end.Unix()] = true
			}
		}
	}
	for _, unix := range slices.Sorted(maps.Keys(found)) {
		instants = append(instants, time.Unix(unix, 0).UTC())
	}
	return instants
}

func generateInstants(random *rand.Rand, n int) (instants []time.Time) {
	for range n {
		instants = append(instants, time.UnixMicro(random.Int64N(lastInstant.UnixMicro())).UTC())
	}
	return instants
}
