package connectors

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/internal/secret"
)

// GetDirectSourceName returns the name of the source that delivers to a sink with no broker, if there is one.
func GetDirectSourceName(s config.Section) string { return config.Unquote(s.Values[directKey]) }

// ParseRequest reads a connector from the body of a request: a name and a config, or a bare config.
func ParseRequest(body []byte) (map[string]string, error) {
	parsed, err := config.ParseJSON(body, findListSeparators)
	if err != nil {
		return nil, err
	}
	return config.TrimValues(parsed[0]), nil
}

// PatchValues returns a stored config as it is shown, with the keys of set assigned and those of remove deleted. A key
// with a literal salt may be named as it is stored or as it is shown.
func PatchValues(stored, set map[string]string, remove []string) map[string]string {
	values := config.MaskValues(stored)
	names := config.MaskKeys(stored)
	for key, value := range set {
		values[cmp.Or(names[key], key)] = value
	}
	for _, key := range remove {
		delete(values, cmp.Or(names[key], key))
	}
	return values
}

// Validation is the result of reading one connector's keys.
type Validation struct {
	// Definitions are those of the keys that were read, which depend on the values.
	Definitions []config.Definition
	// Errors have no code. One that concerns a key starts with that key.
	Errors []string
}

// Validate reads a connector that is to run with others. It opens no connection.
func (w Worker) Validate(section config.Section, others []config.Section) Validation {
	var plan Plan
	k := w.newConnectorKeys(section)
	plan.addConnector(section, k)
	v := Validation{Definitions: k.GetUsage().Definitions}
	for _, keyError := range listSectionErrors(section, k) {
		v.Errors = append(v.Errors, keyError.Message)
	}
	for _, other := range others {
		pair := Plan{Sources: slices.Clone(plan.Sources)}
		k := w.newConnectorKeys(other)
		pair.addConnector(other, k)
		if len(v.Errors) == 0 && k.Err() == nil {
			if err := pair.checkConflicts(); err != nil {
				v.Errors = append(v.Errors, err.Error())
			} else if source := GetDirectSourceName(section); source != "" && source == GetDirectSourceName(other) {
				v.Errors = append(v.Errors,
					fmt.Sprintf("%s is %s, which delivers to another sink: give each sink a source of its own",
						directKey, source))
			}
		}
	}
	return v
}

// RestoreSecrets replaces the masks in sent, a config that was read and sent back, with the secrets of stored. It
// restores none if a connection key has changed, or a caller could redirect them to its own server.
func RestoreSecrets(sent, stored map[string]string) (map[string]string, error) {
	sent = config.RestoreSalts(sent, stored)
	values := maps.Clone(sent)
	var configErrors []error
	var restoredKeys []string
	for _, key := range slices.Sorted(maps.Keys(sent)) {
		if masked, _ := config.MaskValue(key, stored[key]); masked == sent[key] {
			values[key] = stored[key]
			if masked != stored[key] {
				restoredKeys = append(restoredKeys, key)
			}
		} else if strings.Contains(sent[key], secret.Redacted) {
			configErrors = append(configErrors,
				fmt.Errorf("%s holds %s in place of a secret, and is not as it was read: give the secret itself",
					config.MaskKey(key), secret.Redacted))
		}
	}
	if key := findChangedConnectionKey(stored, values); key != "" && restoredKeys != nil && configErrors == nil {
		return nil, fmt.Errorf("%s has changed, and a stored secret goes only where it went before: give %s again", key,
			strings.Join(restoredKeys, ", "))
	}
	return values, errors.Join(configErrors...)
}

var (
	// isConnectionKey matches each key that selects a server or how it is verified. False positives are safe.
	isConnectionKey = regexp.MustCompile(
		`(?i)host|port\W*$|url|server|conf\.string|ssl|tls|sasl|security|driver|` +
			`connector\.class|converter\W*$`).MatchString
	isRecordKey = regexp.MustCompile(`^(?:transforms|predicates|column|snapshot|topic)\.`).MatchString
)

// findChangedConnectionKey returns a changed key that may redirect a connector's secrets, or "".
func findChangedConnectionKey(before, after map[string]string) string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(keys)
	for _, key := range keys {
		old, existed := before[key]
		value, is := after[key] // an empty value differs from none, since it hides the worker's
		if (old != value || existed != is) && isConnectionKey(key) && !isRecordKey(key) &&
			!strings.HasSuffix(key, "password") {
			return key
		}
	}
	return ""
}
