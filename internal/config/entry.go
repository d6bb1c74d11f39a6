package config

import (
	"slices"
	"strings"

	"github.com/walclock/walclock/internal/secret"
)

// Entry is one key of a section. It gives the key's raw value, and the access to config providers and files that the
// key's origin allows.
type Entry struct {
	keys Keys
	key  string
}

func (e Entry) getFullName() string { return e.keys.FullName(e.key) }

// GetRawValue returns the value with its provider references unresolved, or "" if the key is not set.
func (e Entry) GetRawValue() string { return e.keys.values[e.getFullName()] }

// GetProvidedValue returns the resolved value of a key that has been read, if a config provider contributed to it.
func (e Entry) GetProvidedValue() (value string, isProvided bool) {
	value, isProvided = e.keys.state.providedValues[e.getFullName()]
	return value, isProvided
}

// IsRemote reports whether the key came over the network, and not from the worker's file.
func (e Entry) IsRemote() bool {
	_, isRemote := e.keys.state.remoteValues[e.getFullName()]
	return isRemote
}

// Remove removes the key from its section.
func (e Entry) Remove() { delete(e.keys.values, e.getFullName()) }

// ResolveSalt returns the salt that text, the end of a hash rule's key, gives literally or through config providers.
func (e Entry) ResolveSalt(text string) string {
	salt, err := e.resolveText(text)()
	hasUnknownProvider := slices.ContainsFunc(referencePattern.FindAllStringSubmatch(text, -1),
		func(match []string) bool {
			_, isKnown := LoadHostAccess(e.keys).providers[strings.ToLower(match[1])]
			return !isKnown
		})
	switch {
	case err != nil:
		e.keys.Reject(e.key, "%v", err)
	case hasUnknownProvider || anyPlaceholder.MatchString(text) && !isReference(text):
		e.keys.Reject(e.key, "has a salt that names no config provider: write ${env:NAME}, ${file:PATH:KEY} or "+
			"${directory:DIRECTORY:FILE}, or declare the provider in config.providers")
	case strings.TrimSpace(salt) == "":
		e.keys.Reject(e.key, "has an empty salt: give the variable or file a value")
	case strings.HasPrefix(text, secret.Redacted):
		e.keys.Reject(e.key, "has %s in place of its salt: write the salt, or a reference such as ${env:SALT}",
			secret.Redacted)
	}
	secret.Register(salt)
	return salt
}
