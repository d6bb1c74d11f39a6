package transform

import (
	"regexp"
	"strings"
)

// addEntry registers an entry. It is called while the config is read.
func (t *Tracker) addEntry(origin RuleOrigin, text, name string) *ruleEntry {
	id := strings.TrimSpace(origin.Key + "=" + text + " " + origin.Predicate)
	entry := &ruleEntry{id: id, key: origin.Key, text: text, name: name, candidates: map[string]bool{}}
	if strings.Contains(name, "*") {
		entry.pattern = regexp.MustCompile("(?is)^" + strings.ReplaceAll(regexp.QuoteMeta(name), `\*`, ".*") + "$")
	}
	t.entries = append(t.entries, entry)
	return entry
}

// NewFieldLists returns the lists that the config keys includeKey and excludeKey hold.
func (t *Tracker) NewFieldLists(includeKey string, include []string, excludeKey string, exclude []string) *FieldLists {
	return &FieldLists{
		include: t.newSinkRule(includeKey, IncludeRule, include),
		exclude: t.newSinkRule(excludeKey, ExcludeRule, exclude),
	}
}

func (t *Tracker) newSinkRule(key string, kind RuleKind, items []string) *FieldRule {
	rule := &FieldRule{tracker: t, key: key, kind: kind, isCaseSensitive: true}
	for _, item := range items {
		topic, name, hasTopic := strings.Cut(item, ":")
		if !hasTopic {
			topic = ""
			name = item
		}
		entry := t.addEntry(RuleOrigin{Key: key}, item, name)
		entry.topic = topic
		t.recordRuleKind(kind)
		rule.entries = append(rule.entries, entry)
	}
	return rule
}

// NewFieldRule returns the rule of a transform's list of names.
func (t *Tracker) NewFieldRule(origin RuleOrigin, kind RuleKind, names []string) *FieldRule {
	rule := &FieldRule{tracker: t, key: origin.Key, kind: kind}
	for _, name := range names {
		rule.entries = append(rule.entries, t.addEntry(origin, name, name))
		t.recordRuleKind(kind)
	}
	return rule
}

// TrackScope returns the state of the predicate that the config key names.
func (t *Tracker) TrackScope(key string) *TrackedScope {
	t.hasScopes = true
	return &TrackedScope{tracker: t, key: key}
}

// NewTableRule registers a rule that names a table or a topic.
func (t *Tracker) NewTableRule(origin RuleOrigin, spec TableRuleSpec) *TableRule {
	rule := &TableRule{tracker: t, entry: t.addEntry(origin, spec.Text, spec.Name), spec: spec}
	rule.entry.namesTable = true
	if spec.IsLiteral {
		rule.entry.pattern = nil
	}
	if spec.Column != "" {
		rule.Column = t.NewFieldRule(origin, TimezoneRule, []string{spec.Column})
		rule.Column.entries[0].id = rule.entry.id + " column"
		rule.Column.entries[0].isSecondary = true
	}
	return rule
}

// recordRuleKind is called for each entry of a [FieldRule] while the config is read.
func (t *Tracker) recordRuleKind(kind RuleKind) {
	t.hasProtectiveRules = t.hasProtectiveRules || kind.IsProtective() || kind == IncludeRule
}
