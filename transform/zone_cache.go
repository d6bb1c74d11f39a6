package transform

import (
	"context"
	"slices"

	"github.com/rs/zerolog"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/cache"
	"github.com/walclock/walclock/internal/tz"
)

// These bound the cache of the zone names that rows contain.
const (
	maxRowZoneCount     = 1 << 13
	maxRowZoneNameBytes = 256
)

// ZoneCache holds the time zones that one run has resolved.
type ZoneCache struct {
	resolve func(*tz.Zone) (*tz.Zone, error)
	log     *zerolog.Logger
	entries checkpointEntries
	// history is nil in a dry run.
	history *zoneHistory
	byName  map[string]*tz.Zone
	// byRowText is keyed by the text of a row's zone column. The value is nil if the text is not a zone.
	byRowText cache.Map[string, *tz.Zone]
}

func newZoneCache(ctx context.Context, entries checkpointEntries) *ZoneCache {
	return &ZoneCache{
		resolve: func(zone *tz.Zone) (*tz.Zone, error) { return tz.ResolveZone(ctx, zone) },
		log:     zerolog.Ctx(ctx), entries: entries,
		byName: map[string]*tz.Zone{}, byRowText: cache.Map[string, *tz.Zone]{},
	}
}

// loadHistory removes the zone history from checkpoint, and checks it against the current rules.
func (c *ZoneCache) loadHistory(policy ZonePolicy, checkpoint envelope.Checkpoint) error {
	if len(policy.ConfiguredZones) == 0 && !policy.HasRowZones {
		delete(checkpoint, zoneHistoryPrefix+policy.ConnectorType)
		return nil
	}
	c.history = newZoneHistory(policy)
	if err := c.history.load(checkpoint); err != nil {
		return err
	}
	return c.history.check(c.resolve)
}

// RecordTable records that a step applies zone rules to the values of recordSchema.
func (c *ZoneCache) RecordTable(recordSchema *envelope.RecordSchema) {
	switch {
	case c.history == nil:
	case recordSchema.Table != nil:
		c.history.addTable(recordSchema.Table.String())
	default:
		c.history.addTable("topic " + recordSchema.Topic)
	}
}

// putRowText also caches a nil zone, since it is slow to find that text is not a zone.
func (c *ZoneCache) putRowText(text []byte, zone *tz.Zone) {
	if len(text) <= maxRowZoneNameBytes {
		c.byRowText.Put(string(text), zone, maxRowZoneCount)
	}
}

// ResolveStepZones replaces the configured zones in a copy of a step with the results of [ZoneCache.ResolveZone].
func (c *ZoneCache) ResolveStepZones(selector *ZoneSelector, reader *InstantReader) (err error) {
	selector.Zone, err = c.ResolveZone(selector.Zone)
	if err != nil {
		return err
	}
	reader.Zone, err = c.ResolveZone(reader.Zone)
	return err
}

// ResolveZone returns zone, which may be nil, under the rules that the run's context selects.
func (c *ZoneCache) ResolveZone(zone *tz.Zone) (*tz.Zone, error) {
	if zone == nil {
		return nil, nil
	}
	if cached := c.byName[zone.Name()]; cached != nil {
		return cached, nil
	}
	resolved, err := c.resolve(zone)
	if err != nil {
		return nil, err
	}
	resolved = c.recordZone(resolved)
	if c.history != nil && !resolved.IsFixed() {
		resolved = c.history.observe(resolved)
	}
	c.byName[zone.Name()] = resolved
	return resolved, nil
}

// recordZone compares a zone's rules with those in the checkpoint. A guarded zone, whose rules depend on the worker,
// is returned so that it rejects the years in which they differ. For any other, the checkpoint takes the new rules.
func (c *ZoneCache) recordZone(zone *tz.Zone) *tz.Zone {
	if zone.IsFixed() && !zone.IsGuarded() {
		return zone
	}
	entry := c.entries.get(zonesEntryName)
	name := zone.Name()
	fingerprint := zone.Fingerprint()
	storedFingerprint := entry.Zones[name]
	storedYears := entry.ZoneYears[name]
	if storedFingerprint == fingerprint && zone.IsGuarded() == (storedYears != nil) {
		return zone
	}
	isAccepted := c.history != nil && slices.Contains(c.history.policy.AcceptedRules, formatZoneRules(zone))
	if zone.IsGuarded() && storedYears != nil && !isAccepted {
		return zone.RejectChangedYears(storedYears)
	}
	if storedFingerprint != "" && storedFingerprint != fingerprint {
		c.log.Warn().Str("zone", name).Str("was", storedFingerprint).Str("now", fingerprint).
			Msg("this zone's rules have changed since the connector last ran: values that were converted " +
				"before keep the old rules until their tables are re-snapshotted with walclock snapshot")
	}
	entry.Zones[name] = fingerprint
	entry.MarkDirty()
	delete(entry.ZoneYears, name)
	if zone.IsGuarded() {
		if entry.ZoneYears == nil {
			entry.ZoneYears = map[string][]byte{}
		}
		entry.ZoneYears[name] = zone.DigestYears()
	}
	return zone
}
