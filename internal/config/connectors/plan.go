package connectors

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/internal/errs"
)

// Plan is everything that one process runs.
type Plan struct {
	Worker Worker
	// Sources publish to Kafka. One that delivers to a sink directly is that sink's Source instead.
	Sources []*Source
	Sinks   []*Sink
	// Sections are the connectors' keys as they were given.
	Sections []config.Section
}

// ListCaptureConfigs returns the settings of every source that reads a WAL.
func (p Plan) ListCaptureConfigs() (captures []*settings.Config) {
	sources := slices.Clone(p.Sources)
	for _, sink := range p.Sinks {
		sources = append(sources, sink.Source)
	}
	for _, source := range sources {
		if source != nil && source.Capture != nil {
			captures = append(captures, source.Capture)
		}
	}
	return captures
}

// Parse reads a worker and its connectors, and reports each of their config errors once.
func Parse(sections []config.Section) (Plan, error) {
	var workers, connectors []config.Section
	for _, section := range sections {
		switch {
		case !section.IsWorker():
			connectors = append(connectors, section)
		case section.Values["name"] != "":
			return Plan{}, errs.ConfigConnectorConflict.Errorf("%s: a connector needs a connector.class",
				section.Origin)
		default:
			workers = append(workers, section)
		}
	}
	if len(workers) > 1 {
		return Plan{}, errs.ConfigConnectorConflict.Errorf(
			"neither %s nor %s has a connector.class: only the worker's file may lack one",
			workers[0].Origin, workers[1].Origin)
	}

	worker := append(workers, config.Section{})[0]
	k := config.NewKeys(worker.Values)
	w := readWorker(k)
	if keyErrors := listSectionErrors(worker, k); keyErrors != nil {
		return Plan{Worker: w}, joinKeyErrors(keyErrors) // every connector would inherit them
	}
	return w.ParseConnectors(connectors)
}

// ParseConnectors reads connectors that are to run on the worker.
func (w Worker) ParseConnectors(connectors []config.Section) (Plan, error) {
	plan := Plan{Worker: w, Sections: connectors}
	var configErrors []config.KeyError
	for _, section := range connectors {
		k := w.newConnectorKeys(section)
		plan.addConnector(section, k)
		for _, configError := range listSectionErrors(section, k) {
			if !slices.Contains(configErrors, configError) {
				configErrors = append(configErrors, configError)
			}
		}
	}
	if configErrors != nil {
		return plan, joinKeyErrors(configErrors)
	}
	if err := plan.checkConflicts(); err != nil {
		return plan, errs.ConfigConnectorConflict.Errorf("%w", err)
	}
	err := plan.joinDirectSinks()
	for _, sink := range plan.Sinks {
		sink.Peers = plan.Sources
	}
	return plan, err
}

func (p *Plan) addConnector(section config.Section, k config.Keys) {
	source, sink := readConnector(k)
	if source != nil {
		p.Sources = append(p.Sources, source)
		source.Section = section
	} else if sink != nil {
		p.Sinks = append(p.Sinks, sink)
		sink.Section = section
	}
}

// listSectionErrors returns each line of k's errors, prefixed with the section's origin.
func listSectionErrors(s config.Section, k config.Keys) (lines []config.KeyError) {
	for _, err := range errs.Split(k.Err()) {
		keyError, _ := errors.AsType[*config.KeyError](err) // Err joins no other type
		for line := range strings.SplitSeq(keyError.Message, "\n") {
			message := strings.TrimPrefix(s.Origin+": "+line, ": ")
			lines = append(lines, config.KeyError{Code: keyError.Code, Message: message})
		}
	}
	return lines
}

// joinKeyErrors returns a fatal error for each of keyErrors, one to a line.
func joinKeyErrors(keyErrors []config.KeyError) error {
	var all []error
	for _, keyError := range keyErrors {
		all = append(all, keyError.Code.Errorf("%s", keyError.Message))
	}
	return errors.Join(all...)
}

// checkConflicts rejects connectors that would fence each other.
func (p Plan) checkConflicts() error {
	var resources []string
	for _, source := range p.Sources {
		resources = append(resources, "the name "+source.Name)
		if c := source.Capture; c != nil {
			resources = append(resources,
				fmt.Sprintf("the slot.name %s on %s:%d", c.Slot, c.Connection.Host, c.Connection.Port))
		}
	}
	for _, sink := range p.Sinks {
		resources = append(resources, "the name "+sink.Name)
	}
	for i, resource := range resources {
		if slices.Contains(resources[:i], resource) {
			return fmt.Errorf("two connectors have %s: give each its own", resource)
		}
	}
	return nil
}

// joinDirectSinks assigns each sink the source that it names. A slot has one reader, so a source has one sink.
func (p *Plan) joinDirectSinks() error {
	for _, sink := range p.Sinks {
		if sink.sourceName == "" {
			continue
		}
		i := slices.IndexFunc(p.Sources, func(s *Source) bool { return s.Name == sink.sourceName })
		if i < 0 {
			return errs.ConfigConnectorConflict.Errorf(
				"sink %s has %s=%s: add a source connector of that name, which no other sink names",
				sink.Name, directKey, sink.sourceName)
		}
		sink.Source = p.Sources[i]
		sink.Source.CheckpointReader = sink.ReadCheckpoint
		p.Sources = slices.Delete(p.Sources, i, i+1)
	}
	for _, source := range p.Sources {
		source.CheckpointReader = source.ReadCheckpoint
	}
	return nil
}
