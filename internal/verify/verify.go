// Package verify compares the targets of a plan with their sources, value by value, while writes continue.
//
// Both sides are read once, in any order, into a [spool]. A key whose digests differ is only a mismatch candidate,
// since a change may be in flight. It is rechecked until it is equal, or until the target has passed the LSN at which
// the source was read and still differs from an unchanged source row. Nothing is written to a target.
package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/walclock/walclock/envelope/wire"
	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/internal/zonedata"
)

// Options selects what is compared, and how differences are handled.
type Options struct {
	// Tables, unless empty, names the only source tables to compare, as schema.table.
	Tables []string
	Repair bool
	// ShowValues adds row values to the differences: keyless rows, masked or transformed keys, and differing columns.
	ShowValues bool
	// Timeout bounds the wait for a lagging pipeline, and for a row that keeps changing.
	Timeout time.Duration
}

// ErrNoSuchTable is wrapped by the error for an entry of Options.Tables that no sink applies.
var ErrNoSuchTable = errors.New("is not a table that these connectors capture and apply")

// Run compares every sink's target with its sources, and calls onResult as soon as each result is known.
func Run(ctx context.Context, plan connectors.Plan, options Options, onResult func(*Table)) (Report, error) {
	report := Report{Equal: true, Tables: []*Table{}}
	for _, sink := range plan.Sinks {
		addResult := func(result *Table) {
			if len(plan.Sinks) > 1 || len(result.Sources) == 0 {
				result.Sink = sink.Name
			}
			report.Equal = report.Equal && result.Status == Equal
			report.Tables = append(report.Tables, result)
			onResult(result)
		}
		previousCount := len(report.Tables)
		for _, source := range listSources(plan, sink) {
			var err error
			if source.Capture != nil {
				err = compareConnectors(ctx, source, sink, options, addResult)
				if ctx.Err() != nil {
					return report, errors.New("stopped before everything had been compared")
				}
			} else if len(options.Tables) == 0 {
				err = fmt.Errorf("the source %s polls, so there is no position in a WAL to compare at", source.Name)
			}
			if err != nil {
				addResult(newTable().markNotCompared(err))
			}
		}
		if len(report.Tables) == previousCount && len(options.Tables) == 0 {
			err := errors.New("the sink reads no table that a WAL source among the given connectors captures")
			addResult(newTable().markNotCompared(err))
		}
	}
	for _, name := range options.Tables {
		mayCoverName := func(t *Table) bool { return len(t.Sources) == 0 || containsName(t.Sources, name) }
		if !slices.ContainsFunc(report.Tables, mayCoverName) {
			return report, fmt.Errorf("%s %w: write it as schema.table", name, ErrNoSuchTable)
		}
	}
	return report, nil
}

func containsName(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

// listSources returns the sources that sink may read.
func listSources(plan connectors.Plan, sink *connectors.Sink) []*connectors.Source {
	sources := slices.Clone(plan.Sources)
	if sink.Source != nil {
		sources = []*connectors.Source{sink.Source}
	}
	return slices.DeleteFunc(sources, func(source *connectors.Source) bool {
		return sink.Reader.CommitLogTopic != "" && sink.Reader.CommitLogTopic != wire.CommitLogTopic(source.Name)
	})
}

func compareConnectors(
	ctx context.Context, source *connectors.Source, sink *connectors.Sink, options Options, onResult func(*Table),
) error {
	zoneData := sink.GetZoneData()
	zoneData.Login = source.GetZoneData().Login
	ctx = zonedata.NewCatalog(zoneData).Attach(ctx) // for routers and db.timezone
	s := &session{source: source, sink: sink, options: options}
	defer s.close()
	if err := s.open(ctx); err != nil {
		return err
	}
	groups, err := findTableGroups(ctx, s)
	if err != nil {
		return err
	}
	for _, group := range groups {
		result, err := newComparer(s, group).verifyGroup(ctx)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if !options.ShowValues {
			hideValues(result, group)
		}
		if err == nil {
			onResult(result)
			continue
		}
		onResult(result.markNotCompared(err))
		if err := s.reopen(ctx); err != nil { // a canceled query closes its connection
			return err
		}
	}
	return nil
}
