package poll

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/walclock/walclock/internal/errs"
)

// Pattern is one regular expression of a table list.
type Pattern struct {
	Text  string
	Match func(qualifiedName string) bool
}

func (s TableSelection) isExcluded(r relation) bool {
	return slices.ContainsFunc(s.Exclude, func(p Pattern) bool { return r.matches(p.Match) })
}

// checkExclusions rejects an exclusion that matches none of all and is similar to the name of one of selected.
func (s TableSelection) checkExclusions(all, selected []relation) error {
	for _, r := range selected {
		for _, name := range s.ExcludedNames {
			if isNearName(name, r.name) && findByName(all, name) == nil {
				return newMistypedExclusionError("table.blacklist", name, r)
			}
		}
		for _, p := range s.Exclude {
			isMatched := func(other relation) bool { return other.matches(p.Match) }
			if (isNearName(p.Text, r.name) || p.Match(r.name)) && !slices.ContainsFunc(all, isMatched) {
				return newMistypedExclusionError("table.exclude.list", p.Text, r)
			}
		}
	}
	return nil
}

func newMistypedExclusionError(key, entry string, nearest relation) error {
	return errs.PollExclusionUnmatched.Errorf("%s entry %s matches no table and is similar to %s, which would be read",
		key, entry,
		nearest).
		WithRemedy("write %s, or remove the entry", nearest)
}

// isNearName reports whether a word of entry, without its schema, is tableName or a typo away from it.
func isNearName(entry, tableName string) bool {
	const minLengthForTwoEdits = 5 // a transposition counts as two
	maxEdits := 0
	switch {
	case len(tableName) >= minLengthForTwoEdits:
		maxEdits = 2
	case len(tableName) > 2:
		maxEdits = 1
	}
	words := strings.FieldsFunc(strings.ToLower(stripQuotes(entry)), func(r rune) bool { return r == ' ' || r == ';' })
	return slices.ContainsFunc(words, func(word string) bool {
		bareName := word[strings.LastIndexByte(word, '.')+1:]
		return levenshtein.ComputeDistance(bareName, strings.ToLower(tableName)) <= maxEdits
	})
}
