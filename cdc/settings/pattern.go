package settings

import (
	"slices"
	"strings"
)

// Pattern is a regular expression over whole names.
type Pattern struct {
	Text  string
	Match func(name string) bool
}

// IsWildcard reports whether the pattern may match names that it does not spell out.
func (p Pattern) IsWildcard() bool { return strings.ContainsAny(p.Text, "*+?[") }

// Patterns is a list of alternatives.
type Patterns []Pattern

// Match reports whether any pattern matches name.
func (ps Patterns) Match(name string) bool {
	return slices.ContainsFunc(ps, func(p Pattern) bool { return p.Match(name) })
}

// MatchLiteral reports whether any pattern without a wildcard matches name.
func (ps Patterns) MatchLiteral(name string) bool {
	return slices.ContainsFunc(ps, func(p Pattern) bool { return !p.IsWildcard() && p.Match(name) })
}

// Filter is an include list or an exclude list. The zero Filter allows everything.
type Filter struct{ Include, Exclude Patterns }

// Allows reports whether name passes the filter.
func (f Filter) Allows(name string) bool {
	return (len(f.Include) == 0 || f.Include.Match(name)) && !f.Exclude.Match(name)
}
