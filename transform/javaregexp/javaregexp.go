// Package javaregexp reads the regular expressions and replacements of Kafka Connect's configuration, which are Java's.
package javaregexp

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dlclark/regexp2/v2"
)

// matchTimeout stops catastrophic backtracking. Names are short, so no valid pattern approaches it.
const matchTimeout = 5 * time.Second

// Pattern is a compiled expression. It is safe for concurrent use.
type Pattern struct {
	source               string
	anchored, unanchored *regexp2.Regexp
	groupCount           int
	groupsByName         map[string]int
}

// Compile reads an expression.
func Compile(source string) (*Pattern, error) {
	p := &Pattern{source: source, groupsByName: map[string]int{}}
	translated, err := p.translate()
	if err != nil {
		return nil, err
	}
	// The RE2 option keeps \d, \s and \w to ASCII, as in Java.
	p.unanchored, err = regexp2.Compile(translated, regexp2.RE2)
	if err != nil {
		return nil, err
	}
	p.anchored, err = regexp2.Compile(`\A(?:`+translated+`)\z`, regexp2.RE2)
	if err != nil {
		return nil, err
	}
	p.unanchored.MatchTimeout = matchTimeout
	p.anchored.MatchTimeout = matchTimeout
	return p, nil
}

// Matches reports whether the whole of text matches.
func (p *Pattern) Matches(text string) (bool, error) {
	matches, err := p.anchored.MatchString(text)
	if err != nil {
		return false, p.newTimeoutError()
	}
	return matches, nil
}

func (p *Pattern) newTimeoutError() error {
	return fmt.Errorf("the pattern %s takes more than %v on one name", p.source, matchTimeout)
}

var (
	// tokenPattern matches the next token of an expression: quoted text, a class or reference by name, an escape, the
	// start of a group, a count, or one character.
	tokenPattern = regexp.MustCompile(
		`^(?s:\\Q.*?(?:\\E|$)|\\[pP]\{\w+\}|\\k<\w+>|\\.|\(\?<[A-Za-z]\w*>|\(\??|\{\d+,?\d*\}|&&|.)`)

	posixClasses = map[string]bool{
		"Lower": true, "Upper": true, "ASCII": true, "Alpha": true, "Digit": true, "Alnum": true, "Punct": true,
		"Graph": true, "Print": true, "Blank": true, "Cntrl": true, "XDigit": true, "Space": true,
	}
)

// translate rewrites the syntax that regexp2 interprets differently from Java. regexp2 numbers named groups after the
// others, so their names are removed here.
func (p *Pattern) translate() (string, error) {
	var out strings.Builder
	inClass := false
	for remainder := p.source; remainder != ""; {
		token := tokenPattern.FindString(remainder)
		remainder = remainder[len(token):]
		switch {
		case strings.HasPrefix(token, `\Q`):
			token = strings.ReplaceAll(regexp2.Escape(strings.TrimSuffix(token[2:], `\E`)), "-", `\-`)
		case len(token) > 4 && strings.EqualFold(token[:3], `\p{`) && posixClasses[token[3:len(token)-1]]:
			token = formatPOSIXClass(token[3:len(token)-1], token[1] == 'P', inClass)
		case inClass && (token == "[" || token == "&&"):
			return "", errors.New("a character class inside another is not supported: write it as one class")
		case inClass || token == "[":
			inClass = token != "]"
		case strings.HasPrefix(token, `\k<`):
			token = fmt.Sprintf(`\k<%d>`, p.groupsByName[token[3:len(token)-1]])
		case token == "(":
			p.groupCount++
		case strings.HasPrefix(token, "(?<"):
			p.groupCount++
			p.groupsByName[token[3:len(token)-1]] = p.groupCount
			token = "("
		}
		out.WriteString(token)
	}
	return out.String(), nil
}

func formatPOSIXClass(name string, negated, inClass bool) string {
	if negated {
		name = "^" + name
	}
	class := "[:" + strings.ToLower(name) + ":]"
	if inClass {
		return class
	}
	return "[" + class + "]"
}

// Rewrite is a pattern with its replacement.
type Rewrite struct {
	pattern *Pattern
	parts   []replacementPart
}

type replacementPart struct {
	text  string
	group int // -1 for text
}

var replacementToken = regexp.MustCompile(`^(?s:\\.|\$\{\w+\}|\$\d+|.)`)

// CompileReplacement reads a replacement, in which $1 and ${name} are groups and a backslash quotes the next character.
func (p *Pattern) CompileReplacement(replacement string) (*Rewrite, error) {
	r := &Rewrite{pattern: p}
	for remainder := replacement; remainder != ""; {
		token := replacementToken.FindString(remainder)
		part := replacementPart{text: strings.TrimPrefix(token, `\`), group: -1}
		switch {
		case token == "$" || token == `\`:
			return nil, fmt.Errorf(
				`%s is followed by no group: write $1 or ${name}, or \%[1]s for the character itself`, token)
		case strings.HasPrefix(token, "${"):
			part.group = p.groupsByName[token[2:len(token)-1]]
			if part.group == 0 {
				return nil, fmt.Errorf("the pattern has no group named %s", token[2:len(token)-1])
			}
		case token[0] == '$':
			token, part.group = p.parseGroupReference(token)
			if part.group > p.groupCount {
				return nil, fmt.Errorf("the pattern has no group %d", part.group)
			}
		}
		r.parts = append(r.parts, part)
		remainder = remainder[len(token):]
	}
	return r, nil
}

// parseGroupReference consumes the longest prefix of a reference such as $12 that names a group, and at least one
// digit.
func (p *Pattern) parseGroupReference(reference string) (string, int) {
	for {
		group, err := strconv.Atoi(reference[1:])
		if len(reference) == 2 || err == nil && group <= p.groupCount {
			return reference, group
		}
		reference = reference[:len(reference)-1]
	}
}

// Apply replaces the pattern's first match in text if the whole of text matches, and otherwise returns text.
func (r *Rewrite) Apply(text string) (result string, matched bool, err error) {
	matched, err = r.pattern.Matches(text)
	if !matched {
		return text, false, err
	}
	match, err := r.pattern.unanchored.FindStringMatch(text)
	if err != nil {
		return text, false, r.pattern.newTimeoutError()
	}
	runes := []rune(text)
	result = string(runes[:match.RuneIndex])
	for _, part := range r.parts {
		if part.group < 0 {
			result += part.text
		} else if group := match.GroupByNumber(part.group); group != nil {
			result += group.String()
		}
	}
	return result + string(runes[match.RuneIndex+match.RuneLength:]), true, nil
}
