package transforms

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/itest/servers"
)

// listLocalTimes returns local times at both bounds of, and inside, each interval that the zone repeats or skips.
func (z sharedZone) listLocalTimes(random *rand.Rand) []time.Time {
	localTimes := generateInstants(random, 20)
	for _, at := range z.listTransitions() {
		before := at.Add(time.Duration(getOffset(at.Add(-time.Second), z.workerRules)) * time.Second)
		after := at.Add(time.Duration(getOffset(at, z.workerRules)) * time.Second)
		localTimes = append(localTimes, before.Add(-time.Microsecond), before, before.Add(after.Sub(before)/2),
			after.Add(-time.Microsecond), after)
	}
	return localTimes
}

func TestTimezoneConverter_SourceTimezoneMatchesPostgres(t *testing.T) {
	db := servers.NewPostgresDatabase(t)
	random := rand.New(rand.NewPCG(1, 2))
	comparedCount := 0
	ruleDifferenceCounts := map[string]int{}
	for _, zone := range listSharedZones(t, db) {
		localTimes := zone.listLocalTimes(random)
		var expected []time.Time
		servers.Must(t, db.Pool.QueryRow(t.Context(),
			"SELECT array_agg(clock AT TIME ZONE $2 ORDER BY n) FROM unnest($1::timestamp[]) WITH ORDINALITY "+
				"u(clock, n)", localTimes, zone.name).Scan(&expected))
		for i, actual := range convertLocalTimes(t, zone.name, localTimes) {
			comparedCount++
			switch {
			case actual.Equal(expected[i]):
			case zone.getOffsetDifference(actual) != 0 || zone.getOffsetDifference(expected[i]) != 0:
				ruleDifferenceCounts[zone.name]++
			default:
				t.Fatalf("%s in %s is %v, expected %v", localTimes[i].Format(time.DateTime), zone.name,
					actual.UTC(), expected[i].UTC())
			}
		}
	}
	t.Logf("%d times compared; differences caused by different rules: %v", comparedCount, ruleDifferenceCounts)
}

func convertLocalTimes(t *testing.T, zone string, localTimes []time.Time) (instants []time.Time) {
	settings := map[string]string{}
	addStep(settings, "zone", step{
		"TimezoneConverter", "converted.timezone=UTC", "source.timezone=" + zone, "ambiguous.time=later",
	})
	keys := config.NewKeys(settings)
	chain := connectors.ParseChain(keys, connectors.SinkConnector)
	servers.Must(t, keys.Err())
	row := envelope.NewSchema(envelope.TypeStruct, "")
	row.Fields = []envelope.Field{
		{Name: "at", Schema: envelope.NewSchema(envelope.TypeInt64, envelope.NameMicroTimestamp)},
	}
	recordSchema := &envelope.RecordSchema{Topic: "clocks", Value: row}
	var records []*envelope.Record
	for _, localTime := range localTimes {
		records = append(records,
			&envelope.Record{
				Schema: recordSchema,
				Value: envelope.ItemsValue([]envelope.Value{
					envelope.TimeValue(localTime.Unix(), int32(localTime.Nanosecond()), 0),
				}),
			})
	}
	applyChain(t, chain, records, func(r *envelope.Record) error {
		v := r.Value.Items()[0]
		instants = append(instants, time.Unix(v.LocalSeconds(), int64(v.Nanos())))
		return nil
	})
	if len(instants) != len(localTimes) {
		t.Fatalf("the chain emitted %d of %d records", len(instants), len(localTimes))
	}
	return instants
}
