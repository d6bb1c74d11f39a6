package transform

import (
	"slices"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
)

// scopeMatch is the result of testing a table against a predicate, or an entry's table or topic.
type scopeMatch struct {
	isSelected bool
	// formerName is set if only an earlier name of the table, or the name of its former parent, was selected.
	formerName string
}

func newTableScope(recordSchema *envelope.RecordSchema) tableScope {
	scope := tableScope{Topic: recordSchema.Topic}
	if recordSchema.Table != nil {
		scope.Schema = recordSchema.Table.Schema
		scope.Table = recordSchema.Table.Name
	}
	return scope
}

// matchScope tests recordSchema's current names, then those under which the config key selected the table earlier.
// It requires the tracker's mutex.
func (t *tableHistories) matchScope(
	key string, recordSchema *envelope.RecordSchema, selects func(tableScope) bool,
) scopeMatch {
	current := newTableScope(recordSchema)
	isSelected := selects(current)
	if !HasOID(recordSchema) {
		return scopeMatch{isSelected: isSelected}
	}
	history := t.getHistory(recordSchema)
	hasCurrentName := func(scope tableScope) bool {
		return scope.Schema == current.Schema && scope.Table == current.Table
	}
	if isSelected {
		isRecorded := slices.ContainsFunc(history.Scopes[key], func(scope tableScope) bool {
			return hasCurrentName(scope) && selects(scope)
		})
		if !isRecorded {
			history.Scopes[key] = append(history.Scopes[key], current)
			t.markDirty(history, recordSchema)
		}
		return scopeMatch{isSelected: true}
	}
	for _, former := range history.Scopes[key] {
		// A rule may be meant for only some of a routed table's topics.
		isOtherRoute := recordSchema.IsRouted && hasCurrentName(former)
		if !isOtherRoute && selects(former) {
			return scopeMatch{isSelected: true, formerName: former.Schema + "." + former.Table}
		}
	}
	return scopeMatch{}
}

// TrackedScope is the state of a topic predicate that keeps selecting a table after a rename.
type TrackedScope struct {
	tracker *Tracker
	key     string
}

// ProtectiveStep is a [Step] that may mask or exclude values.
type ProtectiveStep interface {
	// IsProtective reports whether the step does so with its settings.
	IsProtective() bool
}

func isProtective(step Step) bool {
	protective, ok := step.(ProtectiveStep)
	return ok && protective.IsProtective()
}

// selectsSchema reports whether c's step applies to schema. A [Filter] does not follow a rename, since it would drop
// the rows of a table that may be expected in the target: that is a fatal error.
func (s *TrackedScope) selectsSchema(
	c Conditional, recordSchema *envelope.RecordSchema, selectsTopic func(string) bool,
) (bool, error) {
	s.tracker.mutex.Lock()
	defer s.tracker.mutex.Unlock()
	selects := func(scope tableScope) bool { return selectsTopic(scope.Topic) }
	if isProtective(c.Step) && !c.Negate {
		if err := s.tracker.tables.checkTableWithoutOID(s.key, recordSchema, selectsTopic); err != nil {
			return false, err
		}
	}
	if _, isFilter := c.Step.(Filter); !isFilter {
		return s.tracker.followScope(s.key, recordSchema, selects), nil
	}
	match := s.tracker.tables.matchScope(s.key, recordSchema, selects)
	if match.formerName == "" {
		return match.isSelected, nil
	}
	return false, errs.RuleRenameAmbiguous.Errorf("%s filtered out this table as %s, and does not select its topic %s",
		s.key, match.formerName, recordSchema.Topic).
		WithRemedy("change the predicate's pattern to select that topic; " +
			"to send the table's rows, give the Filter another alias")
}
