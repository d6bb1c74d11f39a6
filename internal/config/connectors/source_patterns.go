package connectors

import (
	"regexp"
	"strings"

	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/internal/config"
)

// readNameFilter reads an include list and an exclude list, also under their names in Debezium 1.
func readNameFilter(k config.Keys, prefix, description string) settings.Filter {
	include := k.ResolveAlias(prefix+".include.list", prefix+".whitelist")
	exclude := k.ResolveAlias(prefix+".exclude.list", prefix+".blacklist")
	filter := settings.Filter{
		Include: readNamePatterns(k, include,
			"The "+description+" to capture, as regular expressions separated by commas."),
		Exclude: readNamePatterns(k, exclude,
			"The "+description+" to exclude, as regular expressions separated by commas."),
	}
	if len(filter.Include) > 0 && len(filter.Exclude) > 0 {
		k.Reject(exclude, "cannot be given together with %s", include)
	}
	return filter
}

func readNamePatterns(k config.Keys, key, doc string) settings.Patterns {
	return compilePatterns(k, key, k.ListText(key, ',', doc))
}

func compilePatterns(k config.Keys, key, list string) (patterns settings.Patterns) {
	for _, text := range config.SplitPatterns(list, ',') {
		patterns = append(patterns, compileNamePattern(k, key, text))
	}
	return patterns
}

// maxPatterns bounds the memory of one connector's patterns, each of which takes some kilobytes.
const maxPatterns = 30000

// compileNamePattern ignores letter case, and the quotes that SQL puts around a name.
func compileNamePattern(k config.Keys, key, text string) settings.Pattern {
	text = config.Unquote(text)
	k.GetUsage().PatternCount++
	if k.GetUsage().PatternCount > maxPatterns {
		if k.GetUsage().PatternCount == maxPatterns+1 {
			k.Reject(key, "brings the connector's patterns to more than %d: match many names with one", maxPatterns)
		}
		return settings.Pattern{Text: text, Match: func(string) bool { return false }}
	}
	match := compileMatcher(k, key, "(?i)"+text)
	unquoted := strings.ReplaceAll(text, `"`, "")
	// A thousand literal names must not cost a million regular expression matches.
	plain := strings.ReplaceAll(text, `\.`, ".")
	isPlain := plainName.MatchString(text)
	return settings.Pattern{Text: text, Match: func(name string) bool {
		return strings.EqualFold(name, unquoted) || (!isPlain || mayMatch(plain, name)) && match(name)
	}}
}

var plainName = regexp.MustCompile(`^(\w|\\?\.)*$`)

// mayMatch reports whether a name has the letters of a pattern in which only dots are special.
func mayMatch(pattern, name string) bool {
	for _, char := range name {
		if pattern == "" || pattern[0] != '.' && rune(pattern[0])|0x20 != char|0x20 {
			return false
		}
		pattern = pattern[1:]
	}
	return pattern == ""
}
