package transform

import (
	"slices"
	"strings"

	"github.com/walclock/walclock/envelope"
)

// TableRule is the tracked name of a table or a topic in a timezone rule. It keeps matching a table after a rename.
type TableRule struct {
	tracker *Tracker
	entry   *ruleEntry
	spec    TableRuleSpec
	// Column tracks [TableRuleSpec.Column]. It is nil if that is empty.
	Column *FieldRule
}

// TableRuleSpec is the parsed form of a [TableRule].
type TableRuleSpec struct {
	// Text is the list item as the config has it, and Name is the part of it that names the table or topic.
	Text, Name string
	// IsLiteral is true if * in Name is not a wildcard.
	IsLiteral bool
	// MatchesTopic and MatchesTable select the names that Name is compared with.
	MatchesTopic, MatchesTable bool
	// Column is empty if the rule names no column.
	Column string
}

// listNames returns the names in scope that the rule can refer to.
func (r *TableRule) listNames(scope tableScope) (names []string) {
	if r.spec.MatchesTopic {
		names = append(names, scope.Topic)
	}
	if r.spec.MatchesTable && scope.Table != "" {
		names = append(names, scope.Table, scope.Schema+"."+scope.Table)
	}
	return names
}

// Matches reports whether the rule names recordSchema's topic or table, or did so before a rename.
func (r *TableRule) Matches(recordSchema *envelope.RecordSchema) bool {
	r.tracker.mutex.Lock()
	defer r.tracker.mutex.Unlock()
	isSelected := r.tracker.followScope(r.entry.key, recordSchema, func(scope tableScope) bool {
		return slices.ContainsFunc(r.listNames(scope), r.entry.matchesName)
	})
	var candidates []envelope.Field
	for _, name := range r.listNames(newTableScope(recordSchema)) {
		candidates = append(candidates, envelope.Field{Name: name})
	}
	r.tracker.recordAttempt(r.entry, recordSchema, candidates, isSelected)
	if !r.spec.MatchesTable {
		r.entry.isInconclusive = false // a topic's name does not depend on its records
	}
	return isSelected
}

// MatchesIgnoringCase reports whether an unquoted name equals that of recordSchema's topic or table in any letter case.
func (r *TableRule) MatchesIgnoringCase(recordSchema *envelope.RecordSchema) bool {
	isEqual := func(name string) bool { return strings.EqualFold(name, r.spec.Name) }
	return !r.spec.IsLiteral && slices.ContainsFunc(r.listNames(newTableScope(recordSchema)), isEqual)
}

// HasMatchedColumn reports whether recordSchema's table has ever had the rule's column.
func (r *TableRule) HasMatchedColumn(recordSchema *envelope.RecordSchema) bool {
	r.tracker.mutex.Lock()
	defer r.tracker.mutex.Unlock()
	for _, names := range r.tracker.tables.getHistory(recordSchema).Columns[TimezoneRule] {
		if slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, r.spec.Column) }) {
			return true
		}
	}
	return false
}
