// Package zonedata chooses the rules by which a pipeline converts in each time zone. They are those of its PostgreSQL
// source, so that every worker gives the result of that server's AT TIME ZONE, whatever zone files it has itself.
package zonedata

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/timeutil"
	"github.com/walclock/walclock/internal/tz"
)

const (
	// refreshInterval is how often a running pipeline compares its rules with the server's.
	refreshInterval = time.Hour
	// restartRefreshDelay is when a restarted pipeline first does, since the source may have failed over.
	restartRefreshDelay = 10 * time.Second
)

// Login returns the settings for one connection to a PostgreSQL server.
type Login = func() (*pgconn.Config, error)

// Config selects the origin of a pipeline's rules.
type Config struct {
	// Zones are those that the config names. Rows may name others.
	Zones []*tz.Zone
	// Login is nil if the pipeline has no PostgreSQL source.
	Login Login
	// UsesWorkerRules selects this host's zone data, with no check.
	UsesWorkerRules bool
}

// Origin identifies the zone data in use.
type Origin string

// The origins.
const (
	SourceServer Origin = "source"
	Worker       Origin = "worker"
)

// Usage describes the rules in use for one zone.
type Usage struct {
	Name        string `json:"name"`
	Origin      Origin `json:"rules"`
	Fingerprint string `json:"fingerprint"`
}

// Catalog caches one pipeline's rules. It is safe for concurrent use.
type Catalog struct {
	config  Config
	mutex   sync.Mutex
	entries map[string]entry // by zone name
}

type entry struct {
	zone   *tz.Zone
	origin Origin
}

// NewCatalog returns a catalog that has not connected yet.
func NewCatalog(config Config) *Catalog {
	return &Catalog{config: config, entries: map[string]entry{}}
}

// Attach returns a context in which [tz.ResolveZone] uses the catalog.
func (c *Catalog) Attach(ctx context.Context) context.Context {
	return tz.WithZoneResolver(ctx, c.resolve)
}

// isOffset reports whether a zone's name alone defines its rules.
func isOffset(name string) bool {
	return name == tz.UTC.Name() || strings.HasPrefix(name, "Etc/") || strings.ContainsAny(name[:1], "+-")
}

func (c *Catalog) resolve(ctx context.Context, zone *tz.Zone) (*tz.Zone, error) {
	if isOffset(zone.Name()) {
		return zone, nil
	}
	cached, isCached := c.getEntry(zone.Name())
	if isCached {
		return cached.zone, nil
	}
	loaded, err := c.load(ctx, zone)
	if err != nil {
		return nil, err
	}
	c.putEntry(loaded)
	return loaded.zone, nil
}

func (c *Catalog) getEntry(name string) (entry, bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	cached, isCached := c.entries[name]
	return cached, isCached
}

func (c *Catalog) putEntry(e entry) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.entries[e.zone.Name()] = e
}

// load returns the rules for a zone that has this host's.
func (c *Catalog) load(ctx context.Context, zone *tz.Zone) (entry, error) {
	if c.config.UsesWorkerRules {
		return entry{zone, Worker}, nil
	}
	if c.config.Login != nil {
		serverZone, err := readServerZone(ctx, c.config.Login, zone)
		if !errors.Is(err, errUnknownZone) {
			return entry{serverZone, SourceServer}, err
		}
	}
	return entry{zone.Guard(findBackzoneYear(zone.Name())), Worker}, nil
}

// ListUsage describes each zone that has been resolved, sorted by name.
func (c *Catalog) ListUsage() (usage []Usage) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, name := range slices.Sorted(maps.Keys(c.entries)) {
		e := c.entries[name]
		usage = append(usage, Usage{Name: name, Origin: e.origin, Fingerprint: e.zone.Fingerprint()})
	}
	return usage
}

// Run calls pipeline in an attached context. It ends it with a retryable error if the server's rules change.
func (c *Catalog) Run(ctx context.Context, pipeline func(context.Context) error) error {
	firstRefresh := refreshInterval
	if c.ListUsage() != nil {
		firstRefresh = restartRefreshDelay
	}
	for _, zone := range c.config.Zones {
		if _, err := c.resolve(ctx, zone); err != nil {
			return err
		}
	}
	if c.config.Login == nil || c.config.UsesWorkerRules {
		return pipeline(c.Attach(ctx))
	}
	runCtx, cancel := context.WithCancel(c.Attach(ctx))
	var watcher sync.WaitGroup
	var changed error
	watcher.Go(func() {
		for delay := firstRefresh; changed == nil && timeutil.Sleep(runCtx, delay) == nil; delay = refreshInterval {
			changed = c.refresh(runCtx)
		}
		cancel()
	})
	err := pipeline(runCtx)
	cancel()
	watcher.Wait()
	if changed != nil && ctx.Err() == nil && !errs.IsFatal(err) {
		return changed
	}
	return err
}

// refresh reads each cached zone again, and returns an error if the rules of any have changed.
func (c *Catalog) refresh(ctx context.Context) (changed error) {
	for _, usage := range c.ListUsage() {
		zone, _ := tz.LoadZone(usage.Name) // it has been loaded before
		current, err := c.load(ctx, zone)
		if err != nil {
			break // the pipeline reports a source that is unreachable
		}
		if current.zone.Fingerprint() != usage.Fingerprint {
			c.putEntry(current)
			changed = fmt.Errorf("the source server's rules for %s have changed, so the pipeline restarts", usage.Name)
		}
	}
	return changed
}

// Compare describes each configured zone whose rules on this host are not known to be the source server's.
func Compare(ctx context.Context, config Config) (differences []string, err error) {
	for _, zone := range config.Zones {
		if isOffset(zone.Name()) {
			continue
		}
		difference, err := describeDifference(ctx, config, zone)
		if err != nil {
			return differences, err
		}
		if difference != "" {
			differences = append(differences, "zone "+zone.Name()+": "+difference)
		}
	}
	return differences, nil
}

func describeDifference(ctx context.Context, config Config, zone *tz.Zone) (string, error) {
	if config.Login == nil {
		year := findBackzoneYear(zone.Name())
		if year == 0 || config.UsesWorkerRules {
			return "", nil
		}
		return fmt.Sprintf("builds of the tz database disagree before %d and there is no PostgreSQL source to query, "+
			"so an earlier timestamp will stop the connector", year), nil
	}
	serverZone, err := readServerZone(ctx, config.Login, zone)
	if errors.Is(err, errUnknownZone) {
		return "the source server does not know it, so this worker's rules are used", nil
	}
	if err != nil {
		return "", err
	}
	firstYear, lastYear, differs := zone.FindDifference(serverZone)
	if !differs {
		return "", nil
	}
	selection := "the source server's are used"
	if config.UsesWorkerRules {
		selection = "walclock.zone.rules=worker selects this worker's"
	}
	return fmt.Sprintf("this worker's rules differ from the source server's between %d and %d; %s",
		firstYear, lastYear, selection), nil
}
