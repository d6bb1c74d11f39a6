package poll

import (
	"errors"
	"iter"
	"regexp"
	"slices"
	"strings"
)

// A token is a quoted string or name, a comment, a word or one other character. A dollar quote or a block comment is
// matched by its opening alone. An unclosed quote is left for the server to reject.
var (
	postgresToken = regexp.MustCompile(`^(?s:--[^\n\r]*|/\*|[eE]'(?:[^'\\]|\\.|'')*'|'[^']*'|"[^"]*"|` +
		`\$(?:[\pL_][\pL\pN_]*)?\$|[\pL\pN_][\pL\pN_$]*|.)`)
	mysqlToken = regexp.MustCompile(`^(?s:--(?:[ \t\r][^\n]*|\n|$)|#[^\n]*|/\*|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|` +
		"`[^`]*`" + `|[\pL\pN_$]+|.)`)
)

// scanTokens yields each token's byte offset and text, skipping whitespace and comments.
func scanTokens(sql string, isMySQL bool) iter.Seq2[int, string] {
	pattern := postgresToken
	if isMySQL {
		pattern = mysqlToken
	}
	return func(yield func(int, string) bool) {
		for offset := 0; offset < len(sql); {
			rest := sql[offset:]
			token := pattern.FindString(rest)
			if token == "/*" {
				token = rest[:measureComment(rest, !isMySQL)]
			} else if !isMySQL && len(token) > 1 && token[0] == '$' {
				_, after, _ := strings.Cut(rest[len(token):], token)
				token = rest[:len(rest)-len(after)]
			}
			isComment := strings.HasPrefix(token, "--") || strings.HasPrefix(token, "/*") || isMySQL && token[0] == '#'
			if !isComment && strings.TrimSpace(token) != "" && !yield(offset, token) {
				return
			}
			offset += len(token)
		}
	}
}

func measureComment(sql string, isNestable bool) int {
	for offset, depth := 2, 1; offset+1 < len(sql); offset++ {
		if pair := sql[offset : offset+2]; pair == "/*" && isNestable {
			offset++
			depth++
		} else if pair == "*/" {
			offset++
			depth--
			if depth == 0 {
				return offset + 1
			}
		}
	}
	return len(sql)
}

// TrimStatement returns one SQL statement without its closing semicolons and the comments after it, so that more can
// follow it. The error continues a sentence that starts with the statement.
func TrimStatement(sql string, isMySQL bool) (string, error) {
	end := 0
	isTerminated := false
	for offset, token := range scanTokens(sql, isMySQL) {
		switch {
		case token == ";":
			isTerminated = true
		case isTerminated:
			return "", errors.New("holds more than one statement: keep one SELECT")
		default:
			end = offset + len(token)
		}
	}
	return sql[:end], nil
}

// HasKeyword reports whether SQL holds one of the words, which are in upper case, outside quotes and comments.
func HasKeyword(sql string, isMySQL bool, words ...string) bool {
	for _, token := range scanTokens(sql, isMySQL) {
		if slices.Contains(words, strings.ToUpper(token)) {
			return true
		}
	}
	return false
}

// mayAddNulls reports whether a PostgreSQL query may give NULL for a column that is NOT NULL in its table.
func mayAddNulls(query string) bool {
	return HasKeyword(query, false, "LEFT", "RIGHT", "FULL", "ROLLUP", "CUBE", "GROUPING")
}

// isSelect reports whether a statement can be a subquery, which SHOW and CALL cannot.
func isSelect(statement string, isMySQL bool) bool {
	for _, first := range scanTokens(statement, isMySQL) {
		return !slices.Contains([]string{"SHOW", "CALL"}, strings.ToUpper(first))
	}
	return false
}
