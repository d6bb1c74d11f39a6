package transform

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
)

// RuleKind is the action of a [FieldRule] on the fields that it matches. Its values are stored.
type RuleKind string

// The kinds of rule.
const (
	MaskRule     RuleKind = "mask"
	ExcludeRule  RuleKind = "exclude"
	IncludeRule  RuleKind = "include"
	RenameRule   RuleKind = "rename"
	ConvertRule  RuleKind = "convert"
	TimezoneRule RuleKind = "timezone"
)

// IsProtective reports whether a field that the rule misses is a leak.
func (k RuleKind) IsProtective() bool { return k == MaskRule || k == ExcludeRule }

// noEntry is the entry index of a field that no entry matches.
const noEntry = -1

// FieldRule is a list of field names. An entry that has matched a column keeps matching it after a rename.
type FieldRule struct {
	tracker *Tracker
	key     string
	kind    RuleKind
	entries []*ruleEntry
	// isCaseSensitive is false if an entry also matches in another letter case, where no field has its exact name.
	isCaseSensitive bool
}

// IsProtective reports whether the rule masks or excludes the fields that it matches.
func (r *FieldRule) IsProtective() bool { return r.kind.IsProtective() }

// IsEmpty reports whether the list has no entry.
func (r *FieldRule) IsEmpty() bool { return len(r.entries) == 0 }

// FieldMatches holds, for each field of a struct, the index of the entry that matches it, or noEntry.
type FieldMatches []int

func (m FieldMatches) Has(fieldIndex int) bool { return m[fieldIndex] != noEntry }

// ListDerivedNames returns the names of the columns that a timezone converter has derived from the matched fields.
func (m FieldMatches) ListDerivedNames(fields []envelope.Field) []string {
	var matchedNames []string
	for index, field := range fields {
		if m.Has(index) {
			matchedNames = append(matchedNames, field.Name)
		}
	}
	if matchedNames == nil {
		return nil
	}
	return ListDerivedColumns(&envelope.Schema{Fields: fields}, matchedNames)
}

// Match resolves the rule for fields, which are those of a struct in recordSchema, and records the result in the
// tracker. isActive is true if any entry applies to recordSchema's topic.
func (r *FieldRule) Match(
	recordSchema *envelope.RecordSchema, fields []envelope.Field,
) (_ FieldMatches, isActive bool, _ error) {
	matches := FieldMatches(slices.Repeat([]int{noEntry}, len(fields)))
	if r.IsEmpty() {
		return matches, false, nil
	}
	r.tracker.mutex.Lock()
	defer r.tracker.mutex.Unlock()
	if err := r.checkTopicEntries(recordSchema); err != nil {
		return matches, false, err
	}
	active := r.selectEntries(recordSchema, fields)
	if len(active) == 0 {
		return matches, false, nil
	}
	history := r.tracker.tables.getHistory(recordSchema)
	for _, entryIndex := range active {
		entry := r.entries[entryIndex]
		fieldIndexes := r.findByName(entry, fields)
		// A rename or a conversion is for the column that has the name now, if there is one.
		if fieldIndexes == nil || r.kind.IsProtective() || r.kind == TimezoneRule || entry.pattern != nil {
			fieldIndexes = append(fieldIndexes, r.findByFormerName(entry, history, fields)...)
		}
		r.tracker.recordAttempt(entry, recordSchema, fields, fieldIndexes != nil)
		for _, fieldIndex := range fieldIndexes {
			if !matches.Has(fieldIndex) || entry.name == fields[fieldIndex].Name {
				matches[fieldIndex] = entryIndex
			}
		}
	}
	isChanged, err := r.updateHistory(history, recordSchema, fields, matches)
	if isChanged {
		r.tracker.tables.markDirty(history, recordSchema)
	}
	return matches, true, err
}

// RecordPaths tracks a rule whose entries name the paths of added, in order.
func (r *FieldRule) RecordPaths(recordSchema *envelope.RecordSchema, added []EnvelopeField) {
	r.tracker.mutex.Lock()
	defer r.tracker.mutex.Unlock()
	for index, entry := range r.entries {
		path, _ := FindPath(recordSchema.Value, added[index].Path...)
		_, block := FindPath(recordSchema.Value, added[index].Path[:len(added[index].Path)-1]...)
		siblings := cmp.Or(block.Schema, recordSchema.Value).Fields
		r.tracker.recordAttempt(entry, recordSchema, siblings, path != nil)
	}
}

// FindNamedField returns the first of fields that an entry names and accept allows, or "". It has no side effect.
func (r *FieldRule) FindNamedField(fields []envelope.Field, accept func(entryName string) bool) string {
	for _, entry := range r.entries {
		if indexes := r.findByName(entry, fields); indexes != nil && accept(entry.name) {
			return fields[indexes[0]].Name
		}
	}
	return ""
}

// MatchNames returns the names of the fields of s that the rule matches, and the index of each one's entry.
func (r *FieldRule) MatchNames(
	recordSchema *envelope.RecordSchema, s *envelope.Schema,
) (names []string, entryIndexes []int, _ error) {
	if err := RequireStruct(s); err != nil {
		return nil, nil, err
	}
	matches, _, err := r.Match(recordSchema, s.Fields)
	for index, field := range s.Fields {
		if matches.Has(index) {
			names = append(names, field.Name)
			entryIndexes = append(entryIndexes, matches[index])
		}
	}
	return names, entryIndexes, err
}

// checkTopicEntries applies [tableHistories.checkTableWithoutOID] to the topics that the entries name.
func (r *FieldRule) checkTopicEntries(recordSchema *envelope.RecordSchema) error {
	if !slices.ContainsFunc(r.entries, func(entry *ruleEntry) bool { return entry.topic != "" }) {
		return nil
	}
	return r.tracker.tables.checkTableWithoutOID(r.key, recordSchema, func(topic string) bool {
		return slices.ContainsFunc(r.entries, func(entry *ruleEntry) bool { return entry.topic == topic })
	})
}

// selectEntries returns the indexes of the entries that apply to recordSchema's topic.
func (r *FieldRule) selectEntries(recordSchema *envelope.RecordSchema, fields []envelope.Field) (indexes []int) {
	for index, entry := range r.entries {
		selects := func(scope tableScope) bool { return scope.Topic == entry.topic }
		hasColonInName := slices.ContainsFunc(fields, func(field envelope.Field) bool {
			return field.Name == entry.text
		})
		if entry.topic == "" || hasColonInName || r.tracker.followScope(r.key, recordSchema, selects) {
			indexes = append(indexes, index)
		}
	}
	return indexes
}

// findByName returns the indexes of the fields that entry names. It has no side effect.
func (r *FieldRule) findByName(entry *ruleEntry, fields []envelope.Field) (indexes []int) {
	var otherCaseIndexes []int
	for index, field := range fields {
		if entry.matchesName(field.Name) || entry.topic != "" && field.Name == entry.text {
			indexes = append(indexes, index)
		} else if !r.isCaseSensitive && strings.EqualFold(entry.name, field.Name) {
			otherCaseIndexes = append(otherCaseIndexes, index)
		}
	}
	if indexes == nil && (len(otherCaseIndexes) == 1 || r.kind.IsProtective()) {
		return otherCaseIndexes
	}
	return indexes
}

func (r *FieldRule) findByFormerName(entry *ruleEntry, history *tableHistory, fields []envelope.Field) (indexes []int) {
	for index, field := range fields {
		isFormerName := func(name string) bool {
			return name != field.Name &&
				(entry.matchesName(name) || !r.isCaseSensitive && strings.EqualFold(entry.name, name))
		}
		if slices.ContainsFunc(history.Columns[r.kind][field.Attnum], isFormerName) {
			indexes = append(indexes, index)
		}
	}
	return indexes
}

// updateHistory records matches, unless a rename has left a protected value outside of them.
func (r *FieldRule) updateHistory(
	history *tableHistory, recordSchema *envelope.RecordSchema, fields []envelope.Field, matches FieldMatches,
) (isChanged bool, err error) {
	switch {
	case r.kind.IsProtective() && !isPartial(recordSchema):
		isChanged, err = r.updateRow(history, fields, matches)
	case r.kind == IncludeRule && HasOID(recordSchema):
		isChanged, err = r.updateOmitted(history, fields, matches)
	}
	if err != nil || !HasOID(recordSchema) {
		return isChanged, err
	}
	for index, field := range fields {
		if !matches.Has(index) || field.Attnum == 0 {
			continue
		}
		isChanged = history.addColumnNames(r.kind, field.Attnum, field.Name) || isChanged
		isChanged = history.setNumbers(r.kind, recordSchema) || isChanged
		if entry := r.entries[matches[index]]; !entry.matchesName(field.Name) &&
			!strings.EqualFold(entry.name, field.Name) {
			r.tracker.addWarning(fmt.Sprintf("%s: %q still applies to the renamed column %s of table %s: "+
				"add the current name to the config", r.key, entry.text, field.Name, recordSchema.Table))
		}
	}
	return isChanged, nil
}

// updateRow fails if a protected field has disappeared and an unprotected one has appeared, and no column number shows
// whether they are the same.
func (r *FieldRule) updateRow(history *tableHistory, fields []envelope.Field, matches FieldMatches) (bool, error) {
	row := history.Rows[r.key]
	if row == nil {
		row = &rowHistory{}
	}
	updated := &rowHistory{Protected: map[string]string{}, Known: slices.Clone(row.Known)}
	missing := maps.Clone(row.Protected)
	maps.DeleteFunc(missing, func(_, text string) bool {
		return !slices.ContainsFunc(r.entries, func(entry *ruleEntry) bool { return entry.text == text })
	})
	var unprotectedNames []string
	newProtectedCount := 0
	for index, field := range fields {
		formerNames := history.Columns[r.kind][field.Attnum]
		maps.DeleteFunc(missing, func(name, _ string) bool {
			return name == field.Name || slices.Contains(formerNames, name)
		})
		if matches.Has(index) {
			updated.Protected[field.Name] = r.entries[matches[index]].text
		}
		if slices.Contains(row.Known, field.Name) {
			continue
		}
		updated.Known = append(updated.Known, field.Name)
		switch {
		case field.Attnum != 0 && !row.IsInherited:
		case !matches.Has(index):
			unprotectedNames = append(unprotectedNames, field.Name)
		case formerNames == nil:
			newProtectedCount++
		}
	}
	if len(missing) > newProtectedCount && unprotectedNames != nil {
		name := slices.Min(slices.Collect(maps.Keys(missing)))
		return false, errs.RuleRenameAmbiguous.Errorf(
			"%s: the protected field no longer exists, and may have been renamed to %s",
			r.key, strings.Join(unprotectedNames, " or ")).WithColumn(name).
			WithRemedy("add its new name to %s; if it was dropped, change the entry %q to %q",
				r.key, missing[name], missing[name]+"*")
	}
	isUnchanged := maps.Equal(row.Protected, updated.Protected) && len(row.Known) == len(updated.Known) &&
		!row.IsInherited
	if isUnchanged || len(row.Protected) == 0 && len(updated.Protected) == 0 {
		return false, nil
	}
	history.Rows[r.key] = updated
	return true, nil
}

// updateOmitted fails if a column that the include list omitted has been renamed to a name in the list.
func (r *FieldRule) updateOmitted(history *tableHistory, fields []envelope.Field, matches FieldMatches) (bool, error) {
	omitted := map[int16]string{}
	maps.Copy(omitted, history.Omitted[r.key])
	for index, field := range fields {
		formerName, wasOmitted := omitted[field.Attnum]
		listsFormerName := func(entry *ruleEntry) bool {
			return r.findByName(entry, []envelope.Field{{Name: formerName}}) != nil
		}
		switch {
		case field.Attnum == 0:
		case !matches.Has(index):
			omitted[field.Attnum] = field.Name
		case wasOmitted && formerName != field.Name && !slices.ContainsFunc(r.entries, listsFormerName):
			return false, errs.RuleRenameAmbiguous.Errorf(
				"%s omitted this column as %s, and now lists it after a rename", r.key,
				formerName).
				WithColumn(field.Name).
				WithRemedy("remove %q from %s; to send the column, add %q", r.entries[matches[index]].text, r.key,
					formerName+"*")
		default:
			delete(omitted, field.Attnum)
		}
	}
	if maps.Equal(omitted, history.Omitted[r.key]) {
		return false, nil
	}
	history.Omitted[r.key] = omitted
	return true, nil
}
