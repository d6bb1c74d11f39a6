package config

import (
	"fmt"
	"slices"
	"strings"
)

// ListSeparatorFinder returns the item separator of each list key that a section with these values has.
type ListSeparatorFinder func(values map[string]string) map[string]byte

// Assignment is one KEY=VALUE of a file or of --set.
type Assignment struct{ Key, Value string }

// JoinLists concatenates lists, omitting each one that an adjacent list already contains.
func JoinLists(lists []string, separator byte) string {
	joined := ""
	for _, list := range lists {
		list = Unquote(list)
		switch {
		case containsAllItems(list, joined, separator):
			joined = list
		case containsAllItems(joined, list, separator):
		case separator == ';' && strings.HasSuffix(joined, ";"):
			joined += " ; " + list // ;; is an escaped semicolon in database.initial.statements
		default:
			joined += string(separator) + list
		}
	}
	return joined
}

func containsAllItems(list, subset string, separator byte) bool {
	items := map[string]bool{}
	for _, item := range SplitPatterns(Unquote(list), separator) {
		items[item] = true
	}
	return !slices.ContainsFunc(SplitPatterns(Unquote(subset), separator), func(item string) bool {
		return !items[item]
	})
}

// collectAssignments returns the last value of each key of a file, as Kafka Connect does. It rejects a connector's
// list key whose last value omits an item of an earlier one, because that item may be an exclusion, mask or table.
func collectAssignments(assignments []Assignment, findSeparators ListSeparatorFinder) (map[string]string, error) {
	values := map[string]string{}
	var overridden []Assignment
	for _, a := range assignments {
		key := Unquote(a.Key)
		if previous, exists := values[key]; exists {
			overridden = append(overridden, Assignment{key, previous})
		}
		values[key] = a.Value
	}
	if len(values) > MaxKeys {
		return nil, errTooManyKeys
	}
	if len(overridden) == 0 || (Section{Values: values}).IsWorker() {
		return values, nil
	}
	if len(overridden) > MaxKeys {
		return nil, errTooManyKeys
	}
	separators := findSeparators(values)
	for _, earlier := range overridden {
		separator, isList := separators[earlier.Key]
		if isList && !isClientKey(earlier.Key) && !containsAllItems(values[earlier.Key], earlier.Value, separator) {
			return nil, fmt.Errorf("%s is given more than once, and its last value omits items of an earlier one: "+
				"give the key once, with all items separated by %q", MaskKey(earlier.Key), string(separator))
		}
	}
	return values, nil
}

// isClientKey reports whether a key configures a Kafka or registry client, and so selects no data.
func isClientKey(key string) bool {
	return strings.Contains(key, ".override.") || strings.Contains(key, "schema.registry.")
}

// SplitPatterns splits a list at each separator that is neither escaped nor inside brackets.
func SplitPatterns(list string, separator byte) []string {
	var items []string
	start := 0
	depth := 0
	for i := 0; i < len(list); i++ {
		switch c := list[i]; {
		case c == '\\':
			i++
		case c == '(' || c == '[' || c == '{':
			depth++
		case c == ')' || c == ']' || c == '}':
			depth--
		case c == separator && depth <= 0:
			items = append(items, Unquote(list[start:i]))
			start = i + 1
		}
	}
	return slices.DeleteFunc(append(items, Unquote(list[start:])), func(item string) bool { return item == "" })
}
