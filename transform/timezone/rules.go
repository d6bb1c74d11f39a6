package timezone

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/transform"
)

// Rule is one item of a timezone converter's include.list or exclude.list.
type Rule struct {
	text     string
	scope    string // source, topic, or empty for either
	name     string // of the table or topic
	isQuoted bool   // the name was quoted
	block    string // before, after, source, or empty for both images
	field    string // empty for the whole table

	table *transform.TableRule
}

// ParseRules reads the comma-separated list of timezone rules that origin holds.
func ParseRules(t *transform.Tracker, origin transform.RuleOrigin, list string) ([]Rule, error) {
	if strings.Count(list, `"`)%2 != 0 {
		return nil, errors.New("a double quote is not closed")
	}
	var rules []Rule
	scope := ""
	for _, text := range splitOutsideQuotes(list, ',') {
		if text == "" {
			continue
		}
		rule, err := parseRule(text, scope)
		if err != nil {
			return nil, err
		}
		rule.track(t, origin)
		rules = append(rules, rule)
		scope = rule.scope
	}
	return rules, nil
}

// parseRule reads one rule. Without a prefix it has the scope of the rule before it.
func parseRule(text, scope string) (Rule, error) {
	if inner := strings.Trim(text, `"'`); len(inner) == len(text)-2 && strings.Contains(inner, ":") &&
		!strings.Contains(inner, `"`) {
		text = inner
	}
	rule := Rule{text: text, scope: scope}
	parts := splitOutsideQuotes(text, ':')
	if prefix := strings.ToLower(parts[0]); len(parts) > 1 && (prefix == "source" || prefix == "topic") {
		rule.scope = prefix
		parts = parts[1:]
	}
	if len(parts) > 2 || slices.ContainsFunc(parts, func(part string) bool { return unquoteName(part) == "" }) {
		return rule, fmt.Errorf(
			"%s is not a rule: write source:TABLE or topic:TOPIC, with :COLUMN after it for one column", text)
	}
	rule.name = unquoteName(parts[0])
	rule.isQuoted = strings.Contains(parts[0], `"`)
	if len(parts) == 2 {
		block, field, _ := strings.Cut(parts[1], ".")
		block = strings.ToLower(block)
		if field != "" && (block == "before" || block == "after" || block == "source") {
			rule.block = block
			parts[1] = field
		}
		rule.field = unquoteName(parts[1])
	}
	return rule, nil
}

func splitOutsideQuotes(text string, separator byte) []string {
	var parts []string
	start := 0
	isQuoted := false
	for i := range len(text) {
		isQuoted = isQuoted != (text[i] == '"')
		if text[i] == separator && !isQuoted {
			parts = append(parts, strings.TrimSpace(text[start:i]))
			start = i + 1
		}
	}
	return append(parts, strings.TrimSpace(text[start:]))
}

// unquoteName removes SQL's double quotes, inside which a doubled quote is a literal one.
func unquoteName(text string) string {
	var name []byte
	isQuoted := false
	for i := 0; i < len(text); i++ {
		switch {
		case text[i] != '"':
			name = append(name, text[i])
		case isQuoted && strings.HasPrefix(text[i:], `""`):
			name = append(name, '"')
			i++
		default:
			isQuoted = !isQuoted
		}
	}
	return string(name)
}

func (r Rule) namesTable() bool { return r.field == "" }

// NamesColumn reports whether the rule names one column of a row.
func (r Rule) NamesColumn() bool { return r.field != "" && !r.NamesSourceField() }

// NamesSourceField reports whether the rule names a field of the envelope's source block.
func (r Rule) NamesSourceField() bool { return r.block == "source" }

func (r *Rule) track(tracker *transform.Tracker, origin transform.RuleOrigin) {
	spec := transform.TableRuleSpec{
		Text: r.text, Name: r.name, IsLiteral: r.isQuoted,
		MatchesTopic: r.scope != "source", MatchesTable: r.scope != "topic",
	}
	if r.NamesColumn() {
		spec.Column = r.field
	}
	r.table = tracker.NewTableRule(origin, spec)
}

// findMatchingRules returns the rules that apply to a schema.
func findMatchingRules(rules []Rule, in *envelope.RecordSchema) ([]Rule, error) {
	var matched []Rule
	for _, rule := range rules {
		if rule.table.Matches(in) {
			matched = append(matched, rule)
		} else if rule.table.MatchesIgnoringCase(in) {
			return nil, errs.TimezoneRuleInvalid.Errorf(
				"the timezone rule %s names this table or its topic in another letter case",
				rule.text).
				WithRemedy("spell the name as it is, or put it in double quotes if the rule means another table")
		}
	}
	wholeTable := slices.IndexFunc(matched, Rule.namesTable)
	if column := slices.IndexFunc(matched, Rule.NamesColumn); wholeTable >= 0 && column >= 0 {
		return nil, errs.TimezoneRuleInvalid.Errorf("the timezone rules %s and %s overlap", matched[wholeTable].text,
			matched[column].text).
			WithRemedy("keep the first for all of the table's columns, or the second for that one alone")
	}
	return matched, nil
}
