// Package teardown finds and removes the slots, publications, internal topics, consumer groups and metadata tables of
// connectors.
//
// Only [Resource.Remove] changes anything. Data topics and target tables are never removed.
package teardown

import (
	"context"
	"slices"
	"strings"

	"github.com/walclock/walclock/cdc/replication"
	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/internal/check"
	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/sink"
	"github.com/walclock/walclock/sink/driver"
)

// Resource is an object on a server that a connector has created or used.
type Resource struct {
	Server    check.Server `json:"server"`
	Connector string       `json:"connector"`
	Kind      string       `json:"kind"`
	Name      string       `json:"name"`
	Reason    string       `json:"note,omitempty"`
	// IsKept is true if Remove does nothing. Reason then explains why.
	IsKept    bool `json:"kept"`
	IsRemoved bool `json:"removed"`

	remove func(context.Context) error
}

// Remove removes the resource unless IsKept.
func (r *Resource) Remove(ctx context.Context) error {
	if r.IsKept {
		return nil
	}
	err := r.remove(ctx)
	r.IsRemoved = err == nil
	return err
}

// Inventory is the result of [FindResources]. Its slices are never nil.
type Inventory struct {
	// Resources are in the order of removal: a slot precedes the checkpoint that refers to it, so that a partly
	// removed job fails to start.
	Resources []Resource      `json:"leftovers"`
	Findings  []check.Finding `json:"findings"`
	// IsInUse is true if a connector is running.
	IsInUse bool `json:"-"`
}

// FindResources lists the resources of all connectors of plan.
func FindResources(ctx context.Context, plan connectors.Plan) Inventory {
	var finders []*finder
	addFinder := func(connector string) *finder {
		f := &finder{connector: connector, issues: check.NewCollector(connector)}
		finders = append(finders, f)
		return f
	}
	var planSlots []string
	for _, capture := range plan.ListCaptureConfigs() {
		planSlots = append(planSlots, capture.Slot)
	}
	for _, c := range plan.Sources {
		f := addFinder(c.Name)
		f.issues.Add(check.Source, check.Blocking, f.findInSource(ctx, c.Capture, planSlots))
		f.issues.Add(check.Broker, check.Blocking, f.findInternalTopics(ctx, c.Publisher.Kafka))
	}
	for _, c := range plan.Sinks {
		if c.Source != nil {
			f := addFinder(c.Source.Name)
			f.issues.Add(check.Source, check.Blocking, f.findInSource(ctx, c.Source.Capture, planSlots))
		}
		f := addFinder(c.Name)
		f.issues.Add(check.Target, check.Blocking, f.findInTarget(ctx, c))
		if c.Source == nil {
			f.issues.Add(check.Broker, check.Blocking, f.findConsumerGroup(ctx, c.Reader.Kafka))
		}
	}
	inventory := Inventory{Resources: []Resource{}}
	var collectors []*check.Collector
	for _, f := range finders {
		inventory.Resources = append(inventory.Resources, f.resources...)
		collectors = append(collectors, f.issues)
		if f.issues.HasError(driver.ErrRunning) || f.issues.HasError(replication.ErrSlotInUse) {
			inventory.IsInUse = true
		}
	}
	removalOrder := []check.Server{check.Source, check.Broker, check.Target}
	slices.SortStableFunc(inventory.Resources, func(a, b Resource) int {
		return slices.Index(removalOrder, a.Server) - slices.Index(removalOrder, b.Server)
	})
	inventory.Findings = check.MergeFindings(collectors)
	return inventory
}

// finder collects the resources of one connector.
type finder struct {
	connector string
	issues    *check.Collector
	resources []Resource
}

func (f *finder) addResource(resource Resource) {
	resource.Connector = f.connector
	f.resources = append(f.resources, resource)
}

// findInSource adds the slot and the publication. planSlots are the slots that the same teardown removes.
func (f *finder) findInSource(ctx context.Context, capture *settings.Config, planSlots []string) error {
	if capture == nil {
		return nil
	}
	if err := check.RejectSourcePooler(ctx, capture); err != nil {
		return err
	}
	found, err := replication.FindResources(ctx, *capture) // found is valid even with an error
	if found.HasSlot {
		f.addResource(Resource{
			Server: check.Source,
			Kind:   "replication slot",
			Name:   capture.Slot,
			Reason: "keeps " + found.RetainedWAL + " of WAL",
			remove: func(ctx context.Context) error { return replication.RemoveSlot(ctx, *capture) },
		})
	}
	if !found.HasPublication {
		return err
	}
	publication := Resource{
		Server: check.Source,
		Kind:   "publication",
		Name:   capture.Publication,
		remove: func(ctx context.Context) error { return replication.RemovePublication(ctx, *capture) },
	}
	otherSlots := slices.DeleteFunc(found.OtherSlots, func(slot string) bool {
		return slices.Contains(planSlots, slot)
	})
	if !found.OwnsPublication {
		publication.IsKept = true
		publication.Reason = "walclock did not make it"
	} else if len(otherSlots) > 0 {
		publication.IsKept = true
		publication.Reason = "it may be read through slot " + strings.Join(otherSlots, ", ")
	}
	f.addResource(publication)
	return err
}

func (f *finder) findInTarget(ctx context.Context, c *connectors.Sink) error {
	if err := check.RejectTargetPooler(ctx, c); err != nil {
		return err
	}
	found, err := sink.FindResources(ctx, c.Writer, c.Database)
	if err != nil || !found.HasMetadataRows && found.Tables == nil {
		return err
	}
	product := c.Database.Traits().Product
	reason := "its rows in walclock's tables in " + product + ", and those tables once no connector has rows there"
	if found.Tables != nil {
		reason = "in " + product + ", with the tables " + strings.Join(found.Tables, ", ")
	}
	f.addResource(Resource{
		Server: check.Target,
		Kind:   "bookkeeping of", // a released value of --json
		Name:   c.Name,
		Reason: reason,
		remove: func(ctx context.Context) error { return sink.RemoveResources(ctx, c.Writer, c.Database) },
	})
	return nil
}
