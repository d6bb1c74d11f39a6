package transform

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/tz"
)

// AcceptedZoneRulesKey is the config key of [ZonePolicy.AcceptedRules].
const AcceptedZoneRulesKey = "walclock.zone.rules.accept"

const (
	// zoneHistoryPrefix, followed by [ZonePolicy.ConnectorType], is the stored name of the checkpoint entry.
	zoneHistoryPrefix  = "rules.zone_history."
	zoneHistoryVersion = 1
	// maxConvertedTables bounds the table names that are stored for the error message.
	maxConvertedTables = 100
)

// ZonePolicy configures the check that a zone's rules have not changed in the years that a connector has converted.
type ZonePolicy struct {
	// ConnectorType is "source" or "sink". It distinguishes the entries of two connectors with the same destination.
	ConnectorType string
	// ConfiguredZones are the zones that the config names. If HasRowZones is true, rows may name any other.
	ConfiguredZones []*tz.Zone
	HasRowZones     bool
	// AcceptedRules holds ZONE:FINGERPRINT for each changed zone that the operator has accepted.
	AcceptedRules []string
	// AcceptsAll accepts every change.
	AcceptsAll bool
}

func (p *ZonePolicy) usesZone(name string) bool {
	return p.HasRowZones || slices.ContainsFunc(p.ConfiguredZones, func(zone *tz.Zone) bool {
		return zone.Name() == name
	})
}

func (p *ZonePolicy) accepts(zone *tz.Zone) bool {
	return p.AcceptsAll || slices.Contains(p.AcceptedRules, formatZoneRules(zone))
}

func formatZoneRules(zone *tz.Zone) string { return zone.Name() + ":" + zone.Fingerprint() }

// zoneHistoryEntry is the stored form of a [zoneHistory].
type zoneHistoryEntry struct {
	Version int                       `json:"version"`
	Zones   map[string]convertedYears `json:"zones"`
	// Tables lists the tables, or else the topics, whose values have been converted or routed in any zone.
	Tables []string `json:"tables,omitempty"`
}

// convertedYears is the range of years in which values have been converted in one zone.
type convertedYears struct {
	FirstYear int `json:"first_year"`
	LastYear  int `json:"last_year"`
	// Digests is the result of [tz.Zone.DigestYearRange] for the rules that converted them.
	Digests []byte `json:"digests"`
}

// zoneHistory records, for one run, the years in which each zone's rules have been applied. Its checkpoint entry is
// committed with the records that extend a range, so no committed value lies outside of it.
type zoneHistory struct {
	policy ZonePolicy
	entry  zoneHistoryEntry
	// observed holds the zones that the run has resolved, by name.
	observed map[string]*observedZone
	isDirty  bool
}

type observedZone struct {
	zone  *tz.Zone
	years tz.YearRange
}

func newZoneHistory(policy ZonePolicy) *zoneHistory {
	return &zoneHistory{
		policy:   policy,
		entry:    zoneHistoryEntry{Version: zoneHistoryVersion, Zones: map[string]convertedYears{}},
		observed: map[string]*observedZone{},
	}
}

func (h *zoneHistory) getEntryName() string { return zoneHistoryPrefix + h.policy.ConnectorType }

// load reads the history's entry and removes it from checkpoint. It drops the zones that are no longer in use.
func (h *zoneHistory) load(checkpoint envelope.Checkpoint) error {
	name := h.getEntryName()
	stored, exists := checkpoint[name]
	if !exists {
		return nil
	}
	delete(checkpoint, name)
	err := envelope.UnmarshalVersioned([]byte(stored), "checkpoint entry "+name, zoneHistoryVersion, &h.entry)
	maps.DeleteFunc(h.entry.Zones, func(zoneName string, _ convertedYears) bool { return !h.policy.usesZone(zoneName) })
	return err
}

// check returns a fatal error if the rules of a stored zone differ in a converted year, unless the policy accepts them.
// It runs before the first record, since the earlier values are wrong whether or not another record arrives.
func (h *zoneHistory) check(resolve func(*tz.Zone) (*tz.Zone, error)) error {
	var changes, newRules []string
	for _, name := range slices.Sorted(maps.Keys(h.entry.Zones)) {
		zone, err := tz.LoadZone(name)
		if err != nil {
			continue // the zone's first row reports that this worker does not know it
		}
		zone, err = resolve(zone)
		if err != nil {
			return err
		}
		stored := h.entry.Zones[name]
		years := stored.toYearRange()
		changedYears := zone.ListChangedYears(&years, stored.Digests)
		switch {
		case changedYears == nil:
		case h.policy.accepts(zone):
			h.storeYears(zone, &years)
		default:
			changes = append(changes, name+" in "+formatYears(changedYears))
			newRules = append(newRules, formatZoneRules(zone))
		}
	}
	if changes == nil {
		return nil
	}
	return h.newChangedRulesError(changes, slices.Concat(h.policy.AcceptedRules, newRules))
}

func (h *zoneHistory) newChangedRulesError(changes, rulesToAccept []string) error {
	tables := strings.Join(h.entry.Tables, ", ")
	if len(h.entry.Tables) == maxConvertedTables {
		tables += " and possibly others"
	}
	return errs.TimezoneRulesChanged.Errorf("the time zone rules differ from those that converted earlier "+
		"values of %s, so those values may be wrong: %s", tables, strings.Join(changes, "; ")).
		WithRemedy("set %s=%s on the %s connector and start it again, which keeps the earlier values; "+
			"to convert them again, then run walclock snapshot with --table for each of those tables",
			AcceptedZoneRulesKey, strings.Join(rulesToAccept, ","), h.policy.ConnectorType)
}

// formatYears returns the only one of the sorted years, or their range.
func formatYears(years []int) string {
	if len(years) == 1 {
		return strconv.Itoa(years[0])
	}
	return fmt.Sprintf("%d to %d", years[0], years[len(years)-1])
}

func (c convertedYears) toYearRange() (years tz.YearRange) {
	if c.FirstYear != 0 {
		years.AddYear(c.FirstYear)
		years.AddYear(c.LastYear)
	}
	return years
}

// observe returns a copy of zone that records the years of the instants that it checks.
func (h *zoneHistory) observe(zone *tz.Zone) *tz.Zone {
	observed := &observedZone{zone: zone, years: h.entry.Zones[zone.Name()].toYearRange()}
	h.observed[zone.Name()] = observed
	return zone.WithYearRange(&observed.years)
}

func (h *zoneHistory) addTable(name string) {
	if len(h.entry.Tables) < maxConvertedTables && !slices.Contains(h.entry.Tables, name) {
		h.entry.Tables = append(h.entry.Tables, name)
		h.isDirty = true
	}
}

func (h *zoneHistory) storeYears(zone *tz.Zone, years *tz.YearRange) {
	firstYear, lastYear := years.GetYears()
	h.entry.Zones[zone.Name()] = convertedYears{
		FirstYear: firstYear, LastYear: lastYear, Digests: zone.DigestYearRange(years),
	}
	h.isDirty = true
}

// flush adds the history's entry to checkpoint if it has changed.
func (h *zoneHistory) flush(checkpoint envelope.Checkpoint) error {
	for name, observed := range h.observed {
		firstYear, lastYear := observed.years.GetYears()
		stored := h.entry.Zones[name]
		if firstYear != stored.FirstYear || lastYear != stored.LastYear {
			h.storeYears(observed.zone, &observed.years)
		}
	}
	if !h.isDirty || len(h.entry.Zones) == 0 {
		return nil
	}
	data, err := json.Marshal(h.entry)
	if err != nil {
		return fmt.Errorf("encode checkpoint entry %s: %w", h.getEntryName(), err)
	}
	checkpoint[h.getEntryName()] = string(data)
	h.isDirty = false
	return nil
}

// attach changes batch so that the history's entry is added to its checkpoint after its last record.
func (h *zoneHistory) attach(batch *envelope.Batch) {
	inner := *batch
	checkpoint := envelope.Checkpoint{}
	maps.Copy(checkpoint, inner.Checkpoint)
	batch.Checkpoint = checkpoint
	batch.ForEach = func(yield EmitFunc) error {
		if err := inner.ForEach(yield); err != nil {
			return err
		}
		maps.Copy(checkpoint, inner.Checkpoint) // an inner chain or tracker adds its entries during ForEach
		return h.flush(checkpoint)
	}
}
