package transform_test

import (
	"context"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/tz"
	"github.com/walclock/walclock/transform"
	"github.com/walclock/walclock/transform/transformtest"
)

// zoneFixture runs one chain repeatedly from its own checkpoint, under synthetic rules for America/Denver.
type zoneFixture struct {
	step       string
	policy     transform.ZonePolicy
	checkpoint envelope.Checkpoint
	isGuarded  bool
}

func newZoneFixture(t *testing.T, step string) *zoneFixture {
	denver, err := tz.LoadZone("America/Denver")
	if err != nil {
		t.Fatal(err)
	}
	policy := transform.ZonePolicy{ConnectorType: "source", HasRowZones: strings.Contains(step, "timezone.field")}
	if !policy.HasRowZones {
		policy.ConfiguredZones = []*tz.Zone{denver}
	}
	return &zoneFixture{step: step, policy: policy, checkpoint: envelope.Checkpoint{}}
}

// run converts one row for each of years. The zone has daylight saving time only in daylightYear.
func (f *zoneFixture) run(t *testing.T, daylightYear int, years ...string) error {
	findMonth := func(month time.Month) int64 { return time.Date(daylightYear, month, 1, 0, 0, 0, 0, time.UTC).Unix() }
	ctx := tz.WithZoneResolver(t.Context(), func(_ context.Context, zone *tz.Zone) (*tz.Zone, error) {
		zone = zone.WithTransitions([]tz.Transition{
			{At: tz.RulesStart, Offset: -7 * 3600},
			{At: findMonth(time.April), Offset: -6 * 3600},
			{At: findMonth(time.October), Offset: -7 * 3600},
		})
		if f.isGuarded {
			zone = zone.Guard(0)
		}
		return zone, nil
	})
	orders := transformtest.NewTable("public.orders", "id:int4* at:timestamp zone:text")
	var records []*envelope.Record
	for _, year := range years {
		records = append(records, orders.NewInsert("1|"+year+"-07-01 12:00:00|America/Denver"))
	}
	source := transformtest.MustParseChain(t, f.step).ApplyWithZonePolicy(transformtest.NewSource(records...), f.policy)
	_, err := transformtest.CollectRecords(ctx, source, f.checkpoint)
	return err
}

func assertNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestZoneHistory_ChangeInConvertedYears(t *testing.T) {
	for name, step := range map[string]string{
		"converted zone": transformtest.ConvertToDenverStep,
		"row zone":       "TimezoneConverter; timezone.field=zone",
		"source zone": "TimezoneConverter; converted.timezone=UTC; source.timezone=America/Denver; " +
			"ambiguous.time=later",
		"router":       transformtest.RouteByDayStep + "; tz=America/Denver",
		"worker rules": transformtest.ConvertToDenverStep,
	} {
		t.Run(name, func(t *testing.T) {
			f := newZoneFixture(t, step)
			f.isGuarded = name == "worker rules"
			assertNoError(t, f.run(t, 2030, "2020"))
			assertNoError(t, f.run(t, 2030, "2024"))
			assertNoError(t, f.run(t, 2025, "2021")) // no converted year differs
			assertNoError(t, f.run(t, 2019, "2021"))

			err := f.run(t, 2022)
			transformtest.AssertError(t, err, string(errs.TimezoneRulesChanged), "public.orders", "Denver in 2022")
			if t.Failed() {
				return
			}
			remedy := regexp.MustCompile(`walclock\.zone\.rules\.accept=(\S+)`).FindStringSubmatch(err.Error())
			f.policy.AcceptedRules = []string{remedy[1]}
			assertNoError(t, f.run(t, 2022, "2022"))
			transformtest.AssertError(t, f.run(t, 2023), string(errs.TimezoneRulesChanged), "in 2022 to 2023")
			f.policy.AcceptedRules = nil
			assertNoError(t, f.run(t, 2022, "2022"))
		})
	}
}

func TestZoneHistory_WorkerRulesRejectNewValueInChangedYear(t *testing.T) {
	f := newZoneFixture(t, transformtest.ConvertToDenverStep)
	f.isGuarded = true
	assertNoError(t, f.run(t, 2030, "2020"))
	transformtest.AssertError(t, f.run(t, 2025, "2025"), "walclock.zone.rules=worker")
}

func TestZoneHistory_CheckpointWithoutHistory(t *testing.T) {
	f := newZoneFixture(t, transformtest.ConvertToDenverStep)
	f.checkpoint["transform.zones"] = `{"version":1,"zones":{"America/Denver":"older"}}`
	assertNoError(t, f.run(t, 2020, "2020"))
	const expectedPrefix = `{"version":1,"zones":{"America/Denver":{"first_year":2020,"last_year":2020,"digests":"`
	actual := f.checkpoint["rules.zone_history.source"]
	if !strings.HasPrefix(actual, expectedPrefix) || !strings.HasSuffix(actual, `"tables":["public.orders"]}`) {
		t.Errorf("the checkpoint entry is %s", actual)
	}
}

func TestZoneHistory_ZoneNoLongerConfigured(t *testing.T) {
	f := newZoneFixture(t, transformtest.ConvertToDenverStep)
	assertNoError(t, f.run(t, 2030, "2020"))
	tokyo, err := tz.LoadZone("Asia/Tokyo")
	assertNoError(t, err)
	f.step = "TimezoneConverter; converted.timezone=Asia/Tokyo"
	f.policy.ConfiguredZones = []*tz.Zone{tokyo}
	assertNoError(t, f.run(t, 2020, "2020"))
}
