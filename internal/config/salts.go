package config

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/walclock/walclock/internal/secret"
)

var (
	// saltedKey splits a hash rule's key before its salt. It also matches misspelled keys, which errors quote.
	saltedKey = regexp.MustCompile(
		`(?is)^(.*?with[._-]*salt[._-]*|.*?mask\.hash\.(?:v\d\.)?[^.]*\.(?:with\.)?)(.*)$`)
	// quotedSalt finds a salt in a parser's message.
	quotedSalt = regexp.MustCompile(`(?i)(with\.salt\.)(?:\\.|[^\s"])+`)
	// anyPlaceholder matches a salt that is meant as a reference, whether or not it names a provider.
	anyPlaceholder = regexp.MustCompile(`^\$\{[^}]*\}?$`)
)

// documentedSalt is the salt in the definition of the hash rule's key.
const documentedSalt = "ALGORITHM.with.salt.SALT"

// MaskKey returns key with any literal salt masked. A provider reference is not a secret.
func MaskKey(key string) string {
	parts := saltedKey.FindStringSubmatch(key)
	isAlias := strings.HasPrefix(key, "transforms.") || strings.HasPrefix(key, "predicates.")
	if parts == nil || parts[2] == "" || isReference(parts[2]) || isAlias || strings.HasSuffix(key, documentedSalt) {
		return key
	}
	return parts[1] + secret.Redacted
}

// MaskKeys maps each key of a config to the name under which it is shown. Keys that differ only in their salts are
// numbered, so that no rule is omitted from the output.
func MaskKeys(values map[string]string) map[string]string {
	keys := slices.SortedFunc(maps.Keys(values), func(a, b string) int {
		return cmp.Or(strings.Compare(values[a], values[b]), strings.Compare(a, b))
	})
	names := make(map[string]string, len(keys))
	counts := map[string]int{}
	for _, key := range keys {
		name := MaskKey(key)
		counts[name]++
		if counts[name] > 1 {
			name += strconv.Itoa(counts[name])
		}
		names[key] = name
	}
	return names
}

// RestoreSalts returns sent with the stored key instead of each key that MaskKeys returned for stored.
func RestoreSalts(sent, stored map[string]string) map[string]string {
	values := maps.Clone(sent)
	for key, name := range MaskKeys(stored) {
		value, isSent := sent[name]
		if name == key || !isSent {
			continue
		}
		delete(values, name)
		if _, isExplicit := sent[key]; !isExplicit {
			values[key] = value
		}
	}
	return values
}

// maskSalts removes the salts from a message that may quote a key.
func maskSalts(message string) string {
	return quotedSalt.ReplaceAllString(message, "${1}"+secret.Redacted)
}
