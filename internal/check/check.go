// Package check inspects the servers of connectors for setup errors, for `walclock check` and before each start.
// The packages preview and teardown use its findings and its checks.
//
// It changes nothing on any server, and a server that fails does not prevent the checks of the others.
package check

import (
	"context"
	"sync"

	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/internal/zonedata"
)

// Run returns the findings of all connectors of plan.
func Run(ctx context.Context, plan connectors.Plan) []Finding {
	var collectors []*Collector
	var checks sync.WaitGroup
	start := func(connector string, zoneData zonedata.Config, checkServers func(*Collector)) {
		issues := NewCollector(connector)
		collectors = append(collectors, issues)
		checks.Go(func() {
			checkServers(issues)
			compareZones(ctx, issues, zoneData)
		})
	}
	for _, c := range plan.Sources {
		start(c.Name, c.GetZoneData(), func(issues *Collector) { checkPublisher(ctx, issues, c) })
	}
	for _, c := range plan.Sinks {
		start(c.Name, c.GetZoneData(), func(issues *Collector) { checkSink(ctx, issues, c) })
	}
	checks.Wait()
	return MergeFindings(collectors)
}

// PreflightPublisher returns the errors that prevent the start of a source which publishes to Kafka. If there are
// none, it logs the warnings.
func PreflightPublisher(ctx context.Context, c *connectors.Source) error {
	issues := NewCollector(c.Name)
	checkPublisher(ctx, issues, c)
	return issues.reportAtStart(ctx)
}

// PreflightSink is [PreflightPublisher] for a sink, with the source that delivers to it directly.
func PreflightSink(ctx context.Context, c *connectors.Sink) error {
	issues := NewCollector(c.Name)
	checkSink(ctx, issues, c)
	return issues.reportAtStart(ctx)
}

// compareZones compares this host's rules for the configured zones with the source server's.
func compareZones(ctx context.Context, issues *Collector, zoneData zonedata.Config) {
	if issues.HasBlocking(Source) {
		return // an unreachable source is reported once
	}
	differences, err := zonedata.Compare(ctx, zoneData)
	issues.AddMessages(Source, Advisory, differences...)
	issues.Add(Source, Warning, err)
}
