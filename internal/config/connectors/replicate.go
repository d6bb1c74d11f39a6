package connectors

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/internal/errs"
)

// ReplicateOptions is the command line of `walclock replicate`, which is only a short way to write connector configs.
type ReplicateOptions struct {
	Source    string
	Targets   []string
	Timezone  string
	Tables    []string
	Kafka     string
	Name      string
	Overrides []string // KEY=VALUE
}

// maxNameLength is PostgreSQL's limit for a slot name, less the length of a target's suffix.
const maxNameLength = 44

// BuildSections returns the worker's keys, then the sources', then the sinks'.
func (r ReplicateOptions) BuildSections() ([]config.Section, error) {
	sections, err := r.convertToSections()
	if err != nil {
		return nil, errs.ConfigInvalidArgument.Errorf("%w", err)
	}
	return sections, nil
}

func (r ReplicateOptions) convertToSections() ([]config.Section, error) {
	if r.Name != "" && (!hasOnlySlotCharacters(r.Name) || len(r.Name) > maxNameLength) {
		return nil, fmt.Errorf("--name %q cannot name a slot: use up to %d lower-case letters, digits and underscores",
			r.Name, maxNameLength)
	}
	source, err := parseSourceEndpoint(r.Source)
	if err != nil {
		return nil, err
	}
	targets, err := parseTargetEndpoints(r.Targets, source)
	if err != nil {
		return nil, err
	}

	worker := map[string]string{
		"listeners":                      "",
		"key.converter":                  "org.apache.kafka.connect.json.JsonConverter",
		"key.converter.schemas.enable":   "false",
		"value.converter":                "org.apache.kafka.connect.json.JsonConverter",
		"value.converter.schemas.enable": "false",
	}
	var sources, sinks []map[string]string
	if r.Kafka != "" {
		worker["bootstrap.servers"] = r.Kafka
		name := cmp.Or(r.Name, deriveName(source, targets...))
		sources = append(sources, r.buildSourceKeys(source, name))
		for _, target := range targets {
			sinks = append(sinks, target.buildSinkKeys(name+target.getSuffix(), "walclock.log", name))
		}
	} else {
		// Each target has its own slot, so that one that is down does not block the others.
		for _, target := range targets {
			name := cmp.Or(r.Name, deriveName(source, target))
			if r.Name != "" && len(targets) > 1 {
				name += target.getSuffix()
			}
			sources = append(sources, r.buildSourceKeys(source, name))
			sinks = append(sinks, target.buildSinkKeys(name+"_"+target.kind, directKey, name))
		}
	}
	if err := applySetFlags(r.Overrides, worker, sources, sinks); err != nil {
		return nil, err
	}

	sections := []config.Section{{Values: worker}}
	for _, keys := range slices.Concat(sources, sinks) {
		sections = append(sections, config.Section{Values: keys})
	}
	return sections, nil
}

func (r ReplicateOptions) buildSourceKeys(source endpoint, name string) map[string]string {
	keys := maps.Clone(source.keys)
	for _, key := range []string{"name", "topic.prefix", "slot.name", "publication.name"} {
		keys[key] = name
	}
	if r.Kafka == "" {
		keys["extended.headers.enabled"] = "false" // nobody reads them
	}
	var patterns []string
	for _, table := range r.QualifiedTables() {
		patterns = append(patterns, strings.ReplaceAll(regexp.QuoteMeta(table), ",", `\,`))
	}
	if patterns != nil {
		keys["table.include.list"] = strings.Join(patterns, ",")
	}
	if r.Timezone != "" {
		keys["transforms"] = "timezone" // first, so that transforms added with --set see local time
		keys["transforms.timezone.type"] = "io.debezium.transforms.TimezoneConverter"
		keys["transforms.timezone.converted.timezone"] = r.Timezone
	}
	return keys
}

// Inside SQL's quotes, a comma ends no name and a dot ends no schema.
var (
	listedTable = regexp.MustCompile(`(?:"[^"]*"|[^,])+`)
	hasSchema   = regexp.MustCompile(`^(?:"[^"]*"|[^".])+\.`).MatchString
)

// QualifiedTables returns the tables as SCHEMA.NAME.
func (r ReplicateOptions) QualifiedTables() (names []string) {
	for _, list := range r.Tables {
		for _, name := range listedTable.FindAllString(list, -1) {
			name = strings.TrimSpace(name)
			if !hasSchema(name) {
				name = "public." + name
			}
			names = append(names, strings.ReplaceAll(name, `"`, ""))
		}
	}
	return names
}

func (e endpoint) buildSinkKeys(name, sourceKey, source string) map[string]string {
	keys := maps.Clone(e.keys)
	keys["name"] = name
	keys[sourceKey] = source
	return keys
}

var notInSlotName = regexp.MustCompile(`[^a-z0-9]+`)

// deriveName returns the same name for the same databases, in any order and with any credentials. Slots and metadata
// tables use it, so the derivation must never change.
func deriveName(source endpoint, targets ...endpoint) string {
	var identities []string
	for _, target := range targets {
		identities = append(identities, target.identity)
	}
	slices.Sort(identities)
	database := notInSlotName.ReplaceAllString(strings.ToLower(source.keys["database.dbname"]), "_")
	return fmt.Sprintf("walclock_%.24s_%s", database, formatDigest(source.identity+" "+strings.Join(identities, " ")))
}

func (e endpoint) getSuffix() string { return "_" + e.kind + "_" + formatDigest(e.identity) }

func formatDigest(text string) string { return fmt.Sprintf("%.4x", sha256.Sum256([]byte(text))) }

// applySetFlags gives each KEY=VALUE to the worker or to the connectors that findRecipients selects.
func applySetFlags(settings []string, worker map[string]string, sources, sinks []map[string]string) error {
	sections := slices.Concat([]map[string]string{worker}, sources, sinks)
	// Which keys a section reads can depend on the flags before them.
	drafts := make([]map[string]string, len(sections))
	for i, values := range sections {
		drafts[i] = maps.Clone(values)
	}
	assignments := make([][]config.Assignment, len(sections))
	for _, setting := range settings {
		key, value, ok := strings.Cut(setting, "=")
		key = strings.TrimSpace(key)
		value = strings.TrimSpace(value)
		if !ok || key == "" {
			return errors.New("--set takes KEY=VALUE, such as --set snapshot.mode=no_data")
		}
		// The two JDBC sinks' names for one setting, which replicate has already given under Debezium's.
		key = strings.Replace(key, "table.name.format", "collection.name.format", 1)
		key, recipients := findRecipients(key, value, drafts, len(sources))
		for _, i := range recipients {
			drafts[i][key] = value
			assignments[i] = append(assignments[i], config.Assignment{Key: key, Value: value})
		}
	}
	for i, values := range sections {
		appendAssignments(values, assignments[i])
	}
	return nil
}

// findRecipients returns a key without its prefix, and the indexes of the sections that it applies to: the worker if it
// defines the key, else the connectors that do, else the sources, which reject it by name. The prefix "sink:" or
// "source:" selects those connectors. sections holds the worker, then sourceCount sources, then the sinks.
func findRecipients(key, value string, sections []map[string]string, sourceCount int) (string, []int) {
	var connectors []int
	for i := 1; i < len(sections); i++ {
		connectors = append(connectors, i)
	}
	sources := connectors[:sourceCount]
	sinks := connectors[sourceCount:]
	switch connectorType, rest, _ := strings.Cut(key, ":"); {
	case connectorType == "source":
		return rest, sources
	case connectorType == "sink":
		return rest, sinks
	case strings.HasPrefix(key, "transforms") || strings.HasPrefix(key, "predicates"):
		return key, sources
	case isKnownKey(sections[0], key, value) && !strings.Contains(key, ".override."):
		return key, []int{0}
	}
	readers := slices.DeleteFunc(slices.Clone(connectors), func(i int) bool {
		return !isKnownKey(sections[i], key, value)
	})
	if len(readers) == 0 {
		return key, sources
	}
	return key, readers
}

// isKnownKey reports whether the worker or connector with these values would read key.
func isKnownKey(values map[string]string, key, value string) bool {
	k := config.NewKeys(values).WithOverrides(map[string]string{key: value})
	if k.Has("connector.class") {
		readConnector(k)
	} else {
		readWorker(k)
	}
	return k.GetUsage().KnownKeys[key]
}
