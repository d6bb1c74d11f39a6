package questdb

import (
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/walclock/walclock/sink/driver"
)

func quoteLiteral(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// quoteIdentifier quotes a name, which in QuestDB never holds a quote.
func quoteIdentifier(name string) string { return `"` + name + `"` }

// qualifyColumn refers to a column of the relation with the alias r. QuestDB resolves an unqualified name such as
// "version" or "count" to the function of that name, even in quotes.
func qualifyColumn(name string) string { return "r." + quoteIdentifier(name) }

// wordOperators are the names that keep their quotes in a result's column name, unless the column has an alias.
var wordOperators = []string{"and", "between", "ilike", "in", "like", "not", "or", "within"}

// buildSelectItem selects a column of the relation r under its own name. It adds an alias only if one is required,
// because the statement must fit in a URL.
func buildSelectItem(name string) string {
	if slices.Contains(wordOperators, strings.ToLower(name)) {
		return qualifyColumn(name) + " " + quoteIdentifier(name)
	}
	return qualifyColumn(name)
}

// buildFromItem returns a table under the alias r, for a query whose WHERE clause names the filtered columns. QuestDB's
// optimiser mistakes a column named "and" or "in" for the operator, so a LIMIT then keeps the condition out of it.
func buildFromItem(table string, filtered ...driver.BoundColumn) string {
	for _, column := range filtered {
		if strings.EqualFold(column.Target.Name, "and") || strings.EqualFold(column.Target.Name, "in") {
			return fmt.Sprintf("(SELECT * FROM %s LIMIT %d) r", quoteIdentifier(table), int64(math.MaxInt64))
		}
	}
	return quoteIdentifier(table) + " r"
}

// chooseAliasPrefix returns underscores that none of columns starts with, for the aliases of a query on them.
func chooseAliasPrefix(columns []string) string {
	prefix := "_"
	for slices.ContainsFunc(columns, func(name string) bool { return strings.HasPrefix(name, prefix) }) {
		prefix += "_"
	}
	return prefix
}

func listColumnNames(table *driver.Table) []string {
	names := make([]string, len(table.Columns))
	for index, column := range table.Columns {
		names[index] = column.Name
	}
	return names
}

// illegalChars lists the characters that no name may contain, besides control characters.
const illegalChars = "?,'\"\\/:()+*%~\x7f\ufeff"

func replaceIllegal(name, extraChars string) string {
	return strings.Map(func(r rune) rune {
		if r < ' ' || strings.ContainsRune(illegalChars, r) || strings.ContainsRune(extraChars, r) {
			return '_'
		}
		return r
	}, name)
}

// sanitizeColumnName replaces the characters that a column name cannot contain.
func sanitizeColumnName(field string) string { return replaceIllegal(field, ".-") }

// sanitizeTableName returns name if it is valid. Otherwise it replaces characters and appends a checksum, so that
// distinct names stay distinct.
func sanitizeTableName(name string) string {
	if replaceIllegal(name, "") == name && strings.Trim(name, ". ") == name && !strings.Contains(name, "..") {
		return name
	}
	const maxPrefixBytes = maxNameBytes - len(viewSuffix) - len("_12345678")
	return fmt.Sprintf("%s_%08x", driver.TruncateName(replaceIllegal(name, ". "), maxPrefixBytes),
		crc32.ChecksumIEEE([]byte(name)))
}

var nameEscaper = strings.NewReplacer(" ", `\ `, ",", `\,`, "=", `\=`, `\`, `\\`, "\n", "\\\n", "\r", "\\\r")

// escapeLineName escapes a name or a symbol for the line protocol.
func escapeLineName(name string) string { return nameEscaper.Replace(name) }

var escapedInString = [256]bool{'"': true, '\\': true, '\n': true, '\r': true}

// appendString appends a string of the line protocol.
func appendString(dst, text []byte) []byte {
	dst = append(dst, '"')
	start := 0
	for i, b := range text {
		if escapedInString[b] {
			dst = append(append(dst, text[start:i]...), '\\')
			start = i
		}
	}
	return append(append(dst, text[start:]...), '"')
}

func appendInt(dst []byte, n int64, suffix byte) []byte {
	return append(strconv.AppendInt(dst, n, 10), suffix)
}

// lineField is an encoded name=value pair of the line protocol.
type lineField string

func newTextField(name, value string) lineField {
	return lineField(appendString([]byte(name+"="), []byte(value)))
}

func newIntField(name string, value int64) lineField {
	return lineField(appendInt([]byte(name+"="), value, 'i'))
}

// appendMetadataLine appends a line for a metadata table. Its timestamp is 0, so that it replaces the row with its
// upsert key.
func appendMetadataLine(dst []byte, table string, fields ...lineField) []byte {
	dst = append(dst, table...)
	separator := byte(' ')
	for _, field := range fields {
		dst = append(append(dst, separator), field...)
		separator = ','
	}
	return append(dst, " 0\n"...)
}
