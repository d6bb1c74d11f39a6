package transforms

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/walclock/walclock/itest/servers"
)

const localTimeLayout = "2006-01-02 15:04:05.000000"

// insertInstants inserts, for every zone, the last microsecond before and the first after each transition, and random
// instants. It returns the expected local time of each row, by id.
func insertInstants(t *testing.T, db *servers.Database, table string) (localTimes []string) {
	random := rand.New(rand.NewPCG(3, 4))
	var rows [][]any
	for _, zone := range listSharedZones(t, db) {
		instants := generateInstants(random, 10)
		for _, at := range zone.listTransitions() {
			instants = append(instants, at.Add(-time.Microsecond), at)
		}
		for _, at := range instants {
			rows = append(rows, []any{len(rows), zone.name, at, at})
		}
	}
	db.Exec(t, "CREATE TABLE "+table+" (id int PRIMARY KEY, zone text, zoned timestamptz, plain timestamp)")
	_, err := db.Pool.CopyFrom(t.Context(), pgx.Identifier{table}, []string{"id", "zone", "zoned", "plain"},
		pgx.CopyFromRows(rows))
	servers.Must(t, err)
	for _, row := range db.QueryRows(t,
		"SELECT to_char(zoned AT TIME ZONE zone, 'YYYY-MM-DD HH24:MI:SS.US') FROM "+table+" ORDER BY id") {
		localTimes = append(localTimes, row[0])
	}
	return localTimes
}

func TestTimezoneConverter_EveryZoneMatchesPostgres(t *testing.T) {
	broker := servers.NewKafkaBroker(t)
	source := servers.NewPostgresDatabase(t)
	postgres := servers.NewTargetPostgresDatabase(t)
	mysql := servers.NewMySQLDatabase(t)
	questdb := servers.NewQuestDBDatabase(t)
	table := questdb.Prefix + "instants"
	expected := insertInstants(t, source, table)
	assertSucceeds(t, runReplicate(t, []step{{"TimezoneConverter", "timezone.field=zone"}},
		source.URL, postgres.URL, mysql.URL, questdb.URL, "--kafka", broker.Addr, "--name", broker.Prefix))

	assertLocalTimes := func(destination string, rows [][]string) {
		if len(rows) != len(expected) {
			t.Fatalf("%s has %d rows of %d", destination, len(rows), len(expected))
		}
		for _, row := range rows {
			if id, _ := strconv.Atoi(row[0]); row[2] != expected[id] || row[3] != expected[id] {
				t.Fatalf("%s has %v, expected %s", destination, row, expected[id])
			}
		}
	}
	assertLocalTimes("Kafka", readPublishedLocalTimes(t, broker, broker.Prefix+".public."+table))
	read := func(db *servers.Database, localTime, table string) [][]string {
		return db.QueryRows(t,
			fmt.Sprintf("SELECT id, \"zone\", %s a, %s b FROM %s", fmt.Sprintf(localTime, "zoned"),
				fmt.Sprintf(localTime, "plain"), table))
	}
	assertLocalTimes("PostgreSQL", read(postgres, "to_char(%s, 'YYYY-MM-DD HH24:MI:SS.US')", table))
	assertLocalTimes("MySQL", read(mysql, "date_format(%s, '%%Y-%%m-%%d %%H:%%i:%%s.%%f')", table))
	assertLocalTimes("QuestDB", read(questdb, "to_str(%s, 'yyyy-MM-dd HH:mm:ss.SSSUUU')", table+"_current"))
}

// readPublishedLocalTimes reads a topic as any consumer would.
func readPublishedLocalTimes(t *testing.T, broker *servers.Broker, topic string) (rows [][]string) {
	for _, record := range broker.Read(t, topic) {
		var value struct {
			After struct {
				ID          int
				Zone, Zoned string
				Plain       int64
			}
		}
		servers.Must(t, json.Unmarshal(record.Value, &value))
		row := value.After
		zoned, err := time.Parse("2006-01-02T15:04:05.999999Z07:00", row.Zoned)
		if err != nil {
			zoned, err = time.Parse("2006-01-02T15:04:05.999999Z07:00:00", row.Zoned)
		}
		servers.Must(t, err)
		rows = append(rows, []string{
			strconv.Itoa(row.ID), row.Zone, zoned.Format(localTimeLayout),
			time.UnixMicro(row.Plain).UTC().Format(localTimeLayout),
		})
	}
	return rows
}
