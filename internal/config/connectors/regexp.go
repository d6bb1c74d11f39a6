package connectors

import (
	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/transform/javaregexp"
)

// compileMatcher compiles a pattern that was given under key, and returns a test of whole names. Put (?i) before the
// pattern to ignore case. A pattern that is not valid is rejected, and matches nothing.
func compileMatcher(k config.Keys, key, pattern string) func(name string) bool {
	compiled := compilePattern(k, key, pattern)
	return func(name string) bool {
		if compiled == nil {
			return false
		}
		// A pattern times out only while it backtracks on a name that does not match.
		matches, _ := compiled.Matches(name)
		return matches
	}
}

// compilePattern returns nil for a pattern that it rejects.
func compilePattern(k config.Keys, key, pattern string) *javaregexp.Pattern {
	compiled, err := javaregexp.Compile(pattern)
	if err != nil {
		k.Reject(key, "is not a valid regular expression: %v", err)
	}
	return compiled
}

// compileRewrite returns nil for a pattern or replacement that it rejects.
func compileRewrite(k config.Keys, patternKey, pattern, replacementKey, replacement string) *javaregexp.Rewrite {
	compiled := compilePattern(k, patternKey, pattern)
	if compiled == nil {
		return nil
	}
	rewrite, err := compiled.CompileReplacement(replacement)
	if err != nil {
		k.Reject(replacementKey, "is not a valid replacement: %v", err)
	}
	return rewrite
}
