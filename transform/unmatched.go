package transform

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
)

// MatchScope is what is known of the tables that a connector reads.
type MatchScope struct {
	// Schemas are the inputs of the connector's chain. The caller has planned each of them.
	Schemas []*envelope.RecordSchema
	// IsComplete is false if the connector may read a table that Schemas lacks.
	IsComplete bool
}

// recordAttempt records that entry was compared with fields. It requires the tracker's mutex.
func (t *Tracker) recordAttempt(
	entry *ruleEntry, recordSchema *envelope.RecordSchema, fields []envelope.Field, isMatched bool,
) {
	if isMatched {
		t.markMatched(entry)
	}
	if t.matchedIDs[entry.id] {
		return
	}
	entry.isInconclusive = entry.isInconclusive || isPartial(recordSchema)
	for _, field := range fields {
		entry.addCandidate(field.Name)
	}
}

// HasUnmatchedLiteral reports whether any entry that is no pattern has never matched.
func (t *Tracker) HasUnmatchedLiteral() bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return slices.ContainsFunc(t.entries, func(entry *ruleEntry) bool {
		return entry.pattern == nil && !t.matchedIDs[entry.id]
	})
}

// ResetInconclusive is called before the schemas of all topics are planned again.
func (t *Tracker) ResetInconclusive() {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	for _, entry := range t.entries {
		entry.isInconclusive = false
	}
}

// CheckUnmatched returns a fatal error for each literal entry that has never matched, and a warning for each such
// pattern. If scope cannot prove that a name does not exist, the entry is fatal only if a similar name exists.
func (t *Tracker) CheckUnmatched(scope MatchScope) (warnings []string, _ error) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	var failures []error
	for _, entry := range t.entries {
		if t.matchedIDs[entry.id] || entry.isSecondary && !entry.isInconclusive {
			continue
		}
		nearest := findNearest(entry, scope.Schemas)
		isConclusive := scope.IsComplete && !entry.isInconclusive
		if entry.pattern == nil && (isConclusive || nearest.isSimilar) {
			failures = append(failures, newUnmatchedError(entry, nearest))
		} else {
			warnings = append(warnings,
				fmt.Sprintf("%s: %q matches no %s yet", entry.key, entry.text, entry.describeTarget()))
		}
	}
	return warnings, errs.Join(failures...)
}

func (e *ruleEntry) describeTarget() string {
	if e.namesTable {
		return "table or topic"
	}
	return "field"
}

// nearestName is the best replacement for an unmatched entry.
type nearestName struct {
	name string
	// topic is set if the name is that of a field to which the entry's topic or predicate does not apply.
	topic     string
	isSimilar bool
}

// findNearest searches the names that entry was compared with. If its topic or predicate has selected nothing, it
// searches the fields of all schemas.
func findNearest(entry *ruleEntry, recordSchemas []*envelope.RecordSchema) (nearest nearestName) {
	var candidates []nearestName
	for _, name := range slices.Sorted(maps.Keys(entry.candidates)) {
		candidates = append(candidates, nearestName{name: name})
	}
	if candidates == nil && !entry.isInconclusive && !entry.namesTable {
		candidates = listFieldsByTopic(recordSchemas)
	}
	minDistance := 0
	for _, candidate := range candidates {
		distance := measureDistance(entry.name, candidate.name)
		candidate.isSimilar = distance <= maxSimilarDistance(min(len(entry.name), len(candidate.name)))
		distance = distance<<16 + levenshtein.ComputeDistance(entry.topic, candidate.topic)
		isNearer := candidate.isSimilar == nearest.isSimilar && distance < minDistance
		if nearest.name == "" || candidate.isSimilar && !nearest.isSimilar || isNearer {
			nearest = candidate
			minDistance = distance
		}
	}
	return nearest
}

// FindNearestField returns the name of the field of row that is most similar to name.
func FindNearestField(name string, row *envelope.Schema) string {
	entry := &ruleEntry{name: name, candidates: map[string]bool{}}
	for _, field := range row.Fields {
		entry.addCandidate(field.Name)
	}
	return findNearest(entry, nil).name
}

func listFieldsByTopic(recordSchemas []*envelope.RecordSchema) (fields []nearestName) {
	for _, recordSchema := range recordSchemas {
		row := FindRowSchema(recordSchema)
		if row == nil {
			continue
		}
		for _, field := range row.Fields {
			fields = append(fields, nearestName{name: field.Name, topic: recordSchema.Topic})
		}
	}
	return fields
}

// maxSimilarDistance returns the edit distance up to which one name counts as a typo of another.
func maxSimilarDistance(nameLength int) int { return min((nameLength+2)/4+nameLength/9, 3) }

// measureDistance returns the edit distance between an entry's name and candidate. Letter case and separators do
// not count, a permutation counts as 1, and a qualified name or a list counts as its nearest part.
func measureDistance(name, candidate string) int {
	const maxNameBytes = 256
	normalize := func(text string) string {
		return separatorRemover.Replace(strings.ToLower(text[:min(len(text), maxNameBytes)]))
	}
	parts := strings.FieldsFunc(name, func(c rune) bool { return strings.ContainsRune(".;: \t\n\"'", c) })
	candidate = normalize(candidate)
	minDistance := maxNameBytes
	for _, part := range append(parts, name) {
		part = normalize(part)
		distance := levenshtein.ComputeDistance(part, candidate)
		if distance > 1 && slices.Equal(sortRunes(part), sortRunes(candidate)) {
			distance = 1
		}
		minDistance = min(minDistance, distance)
	}
	return minDistance
}

func sortRunes(text string) []rune { return slices.Sorted(slices.Values([]rune(text))) }

var separatorRemover = strings.NewReplacer("_", "", "-", "")

func newUnmatchedError(entry *ruleEntry, nearest nearestName) error {
	cause := fmt.Sprintf("%s: %q matches no %s, and never has", entry.key, entry.text, entry.describeTarget())
	correction := "correct or remove the entry"
	switch {
	case nearest.topic != "":
		cause += fmt.Sprintf("; it applies to no topic, and the nearest field is %s in topic %s", nearest.name,
			nearest.topic)
		correction = "correct the entry's topic or the transform's predicate"
	case nearest.name != "":
		cause += "; the nearest is " + nearest.name
	}
	pattern := entry.text + "*"
	if index := strings.LastIndex(entry.text, entry.name+":"); entry.namesTable && index >= 0 {
		pattern = entry.text[:index] + entry.name + "*" + entry.text[index+len(entry.name):]
	}
	return errs.RuleUnmatched.Errorf("%s", cause).
		WithRemedy("%s; if the %s is yet to be created, write the pattern %q", correction, entry.describeTarget(),
			pattern)
}
