package transform

import "regexp"

// maxCandidateCount bounds the names that an unmatched entry is compared with, since schemaless records can have
// any number of field names.
const maxCandidateCount = 1 << 14

// RuleOrigin is the config key that holds a list of entries.
type RuleOrigin struct {
	Key string
	// Predicate is the text of the transform's predicate, or empty. An entry is new under a changed predicate.
	Predicate string
}

// ruleEntry is one item of a list of names. In its name, * matches any characters. Its mutable members require the
// tracker's mutex.
type ruleEntry struct {
	id, key string
	// text is the item as the config has it, and name is the part of it that names a field, a table or a topic.
	text, name string
	// topic is the prefix of a sink's topic:field item, or empty.
	topic string
	// pattern is nil if the name is literal.
	pattern *regexp.Regexp
	// namesTable is true if name is that of a table or a topic.
	namesTable bool
	// isSecondary is true for the column of a timezone rule, which a plan checks unless the records have no schema.
	isSecondary bool

	// candidates holds the names that the entry was compared with, until it matches.
	candidates map[string]bool
	// isInconclusive is true if the entry applies to a topic whose fields are not all known.
	isInconclusive bool
}

// matchesName compares a literal name exactly.
func (e *ruleEntry) matchesName(name string) bool {
	return name == e.name || e.pattern != nil && e.pattern.MatchString(name)
}

func (e *ruleEntry) addCandidate(name string) {
	if len(e.candidates) < maxCandidateCount {
		e.candidates[name] = true
	}
}
