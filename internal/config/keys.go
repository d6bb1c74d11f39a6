// Package config reads Kafka Connect's config files, keys and config providers. It has no connector logic.
//
// Every key is read through [Keys], in one call that also gives its default and its documentation. A key that no call
// has read is rejected, so none is silently ignored.
package config

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"

	"github.com/walclock/walclock/internal/tz"
)

// Definition documents one key.
type Definition struct {
	Key, Default, Doc string
}

// Keys reads the keys of one section, or those under one prefix. Config errors are collected, not returned: a read
// always yields a usable value, and [Keys.Err] reports all errors at the end.
type Keys struct {
	prefix string
	// values is keyed by full name. Its provider references are not resolved.
	values map[string]string
	state  *sectionState
}

// sectionState is shared by all readers of one section.
type sectionState struct {
	usage  Usage
	errors []*KeyError
	// remoteValues holds the keys that came over the network. It is nil for a config from a file.
	remoteValues map[string]string
	// providedValues holds the resolved values that contain the output of a config provider.
	providedValues map[string]string
	// host is nil until [LoadHostAccess] has been called.
	host *HostAccess
}

// Usage records what has been read from a section.
type Usage struct {
	Definitions []Definition
	// KnownKeys holds the full name of each key that has been read or ignored.
	KnownKeys map[string]bool
	// ListSeparators holds the item separator of each list key that has been read.
	ListSeparators map[string]byte
	// Zones holds the time zones that the keys name.
	Zones []*tz.Zone
	// PatternCount is the number of name patterns that have been compiled.
	PatternCount int
}

// NewKeys returns a reader of values that come from a file or from the command line.
func NewKeys(values map[string]string) Keys { return NewRemoteKeys(values, nil, nil) }

// NewRemoteKeys returns a reader of values, of which the keys in remoteValues came over the network.
// If host is nil, it is read from values.
func NewRemoteKeys(values, remoteValues map[string]string, host *HostAccess) Keys {
	return Keys{values: values, state: &sectionState{
		usage:          Usage{KnownKeys: map[string]bool{}, ListSeparators: map[string]byte{}},
		remoteValues:   remoteValues,
		providedValues: map[string]string{},
		host:           host,
	}}
}

// WithPrefix returns a reader of the keys that start with prefix.
func (k Keys) WithPrefix(prefix string) Keys {
	k.prefix += prefix
	return k
}

// WithOverrides returns a reader in which overrides, by full name, replace or extend k's values.
// It shares k's usage and errors.
func (k Keys) WithOverrides(overrides map[string]string) Keys {
	values := map[string]string{}
	maps.Copy(values, k.values)
	maps.Copy(values, overrides)
	k.values = values
	return k
}

// GetUsage returns the record of what has been read, which all readers of the section share.
func (k Keys) GetUsage() *Usage { return &k.state.usage }

// IsRemoteConfig reports whether the section came over the network.
func (k Keys) IsRemoteConfig() bool { return k.state.remoteValues != nil }

// GetEntry returns the entry of key, which need not be set. It does not count as reading the key.
func (k Keys) GetEntry(key string) Entry { return Entry{keys: k, key: key} }

// FullName returns a key's full name, for messages.
func (k Keys) FullName(key string) string { return k.prefix + key }

// Has reports whether the key is given.
func (k Keys) Has(key string) bool {
	_, ok := k.values[k.FullName(key)]
	return ok
}

// ResolveAlias returns the first of a key's names that is set, or else the first name. Two names with different values
// are a config error.
func (k Keys) ResolveAlias(names ...string) string {
	selected := names[max(0, slices.IndexFunc(names, k.Has))]
	for _, name := range names {
		k.state.usage.KnownKeys[k.FullName(name)] = true
		if k.Has(name) && k.values[k.FullName(name)] != k.values[k.FullName(selected)] {
			k.Reject(name, "means the same as %s: keep one of them", k.FullName(selected))
		}
	}
	return selected
}

// Verbatim reads a value whose quotes may be significant, such as a password or SQL.
func (k Keys) Verbatim(key, defaultValue, doc string) string {
	name := k.FullName(key)
	k.state.usage.KnownKeys[name] = true
	k.state.usage.Definitions = append(k.state.usage.Definitions, Definition{
		Key: name, Default: defaultValue, Doc: doc,
	})
	if !k.Has(key) {
		return defaultValue
	}
	value, err := k.GetEntry(key).NewResolver()()
	if err != nil {
		k.Reject(key, "%v", err)
		return k.values[name]
	}
	if value != k.values[name] {
		k.state.providedValues[name] = value
	}
	return value
}

// Peek returns the value of a key by its full name, without marking it as read or validating it.
func (k Keys) Peek(name string) string {
	k.prefix = ""
	value, _ := k.GetEntry(name).NewResolver()()
	return Unquote(value)
}

// Credential reads a secret. The returned function resolves it at each call, since a provider may have changed it.
func (k Keys) Credential(key, doc string) func() (string, error) {
	k.Verbatim(key, "", doc)
	resolve := k.GetEntry(key).NewResolver()
	return func() (string, error) {
		value, err := resolve()
		if err != nil {
			return "", fmt.Errorf("%s %w", k.FullName(key), err)
		}
		return value, nil
	}
}

// String reads a value, without its enclosing quotes.
func (k Keys) String(key, defaultValue, doc string) string {
	return Unquote(k.Verbatim(key, defaultValue, doc))
}

// Required reads a value that must be given.
func (k Keys) Required(key, doc string) string {
	value := k.String(key, "", doc)
	if value == "" {
		k.Reject(key, "is missing. %s", doc)
	}
	return value
}

// List reads comma-separated values.
func (k Keys) List(key, defaultValue, doc string) []string {
	k.state.usage.ListSeparators[k.FullName(key)] = ','
	var items []string
	for item := range strings.SplitSeq(k.String(key, defaultValue, doc), ",") {
		item = Unquote(item)
		if item != "" {
			items = append(items, item)
		}
	}
	return items
}

// ListText reads a list whose items the caller splits at separator, because an item may contain that character.
func (k Keys) ListText(key string, separator byte, doc string) string {
	k.state.usage.ListSeparators[k.FullName(key)] = separator
	return k.String(key, "", doc)
}

// Choice reads one of choices in any letter case, and returns it as choices spells it.
func (k Keys) Choice(key, defaultValue, doc string, choices ...string) string {
	oneOf := strings.Join(choices, ", ")
	value := k.String(key, defaultValue, doc+" One of: "+oneOf+".")
	if i := slices.IndexFunc(choices, func(c string) bool { return strings.EqualFold(c, value) }); i >= 0 {
		return choices[i]
	}
	if value != defaultValue {
		k.Reject(key, "is %q: use one of %s", value, oneOf)
	}
	return defaultValue
}

// Bool reads true or false.
func (k Keys) Bool(key string, defaultValue bool, doc string) bool {
	value := k.String(key, strconv.FormatBool(defaultValue), doc)
	if !strings.EqualFold(value, "true") && !strings.EqualFold(value, "false") {
		k.Reject(key, "is %q: use true or false", value)
		return defaultValue
	}
	return strings.EqualFold(value, "true")
}

// Int reads an integer from minValue to maxValue.
func (k Keys) Int(key string, defaultValue, minValue, maxValue int, doc string) int {
	value := k.String(key, strconv.Itoa(defaultValue), doc)
	n, err := strconv.Atoi(value)
	if err != nil || n < minValue || n > maxValue {
		k.Reject(key, "is %q: use a whole number from %d to %d", value, minValue, maxValue)
		return defaultValue
	}
	return n
}

// Millis reads a duration given in milliseconds.
func (k Keys) Millis(key string, defaultValue time.Duration, doc string) time.Duration {
	const year = 366 * 24 * 3600 * 1000
	return time.Duration(k.Int(key, int(defaultValue.Milliseconds()), 0, year, doc)) * time.Millisecond
}

// ListMatching returns, sorted and without the reader's prefix, the given keys that match a pattern in which * is any
// text. It does not count as reading them.
func (k Keys) ListMatching(pattern string) []string {
	var keys []string
	for name := range k.values {
		key, hasPrefix := strings.CutPrefix(name, k.prefix)
		// path.Match would stop a * at a slash.
		if match, _ := path.Match(pattern, strings.ReplaceAll(key, "/", "_")); hasPrefix && match {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// Ignore accepts keys that have no effect on data in walclock. In a pattern, * matches any text.
func (k Keys) Ignore(patterns ...string) {
	for _, pattern := range patterns {
		for _, key := range append(k.ListMatching(pattern), pattern) {
			k.state.usage.KnownKeys[k.FullName(key)] = true
		}
	}
}

// FindNearest returns the candidate with the smallest edit distance from word.
func FindNearest(word string, candidates []string) string {
	word = strings.ToLower(word[:min(len(word), 256)])
	nearest := ""
	minValue := -1
	for _, candidate := range candidates {
		if distance := levenshtein.ComputeDistance(word, strings.ToLower(candidate)); minValue < 0 ||
			distance < minValue {
			nearest = candidate
			minValue = distance
		}
	}
	return nearest
}

// Unquote drops the spaces around a value, and a pair of quotes that encloses the whole of it.
func Unquote(value string) string {
	value = strings.TrimSpace(value)
	for _, quote := range []string{`"`, `'`} {
		if len(value) >= 2 && strings.HasPrefix(value, quote) && strings.HasSuffix(value, quote) &&
			strings.Count(value, quote) == 2 {
			return strings.TrimSpace(value[1 : len(value)-1])
		}
	}
	return value
}

// TrimOuterQuotes is [Unquote] for SQL and JAAS, which may contain quotes but never start with one.
func TrimOuterQuotes(text string) string {
	text = strings.TrimSpace(text)
	if len(text) >= 2 && strings.ContainsAny(text[:1], `"'`) && text[0] == text[len(text)-1] {
		return text[1 : len(text)-1]
	}
	return text
}
