package connectors

import (
	"maps"
	"slices"
	"strings"

	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/router"
	"github.com/walclock/walclock/transform"
)

// ConnectorType is source or sink: the type of the connector that a chain belongs to.
type ConnectorType uint8

// The connector types.
const (
	SourceConnector ConnectorType = iota
	SinkConnector
)

const (
	kafkaTransforms    = "org.apache.kafka.connect.transforms."
	debeziumTransforms = "io.debezium.transforms."
)

// stepKeys reads the keys of one transform.
type stepKeys struct {
	config.Keys
	alias         string
	connectorType ConnectorType
	// tracker holds the name-based rules of the transform's connector.
	tracker *transform.Tracker
}

// stepReaders has a reader for each transform's class.
var stepReaders = withFieldReaders(map[string]func(stepKeys) transform.Step{
	debeziumTransforms + "TimezoneConverter":                readTimezoneConverter,
	debeziumTransforms + "ExtractNewRecordState":            readExtractNewRecordState,
	debeziumTransforms + "UnwrapFromEnvelope":               readExtractNewRecordState,
	kafkaTransforms + "TimestampRouter":                     readTimestampRouter,
	"name.kel.code.kafka.connect.smt.TimestampRouterWithTz": readTimestampRouter,
	kafkaTransforms + "RegexRouter":                         readRegexRouter,
	kafkaTransforms + "Filter":                              readFilter,
	kafkaTransforms + "ValueToKey":                          readValueToKey,
	debeziumTransforms + "ByLogicalTableRouter":             readByLogicalTableRouter,
	debeziumTransforms + "ToLogicalTopicRouter":             readByLogicalTableRouter,
	debeziumTransforms + "outbox.EventRouter":               readEventRouter,
})

// ListTransformClasses returns the class of every transform.
func ListTransformClasses() []string { return slices.Sorted(maps.Keys(stepReaders)) }

// FindTransformClass returns a transform's whole class name, or "" if there is no such class.
func FindTransformClass(given string) string { return findClass(given, ListTransformClasses()) }

// NewTracker returns the state for the name-based rules of a connector of this type.
func (t ConnectorType) NewTracker() *transform.Tracker { return transform.NewTracker(t.String()) }

// String returns the type's name, which is a part of the names of checkpoint entries.
func (t ConnectorType) String() string {
	return [...]string{SourceConnector: "source", SinkConnector: "sink"}[t]
}

// ParseChain is [ParseTrackedChain] for a chain that has no checkpoint.
func ParseChain(k config.Keys, connectorType ConnectorType) transform.Chain {
	return ParseTrackedChain(k, connectorType, connectorType.NewTracker())
}

// ParseTrackedChain reads a connector's transforms and predicates, and registers their name-based rules with tracker.
func ParseTrackedChain(k config.Keys, connectorType ConnectorType, tracker *transform.Tracker) transform.Chain {
	predicates := map[string]transform.Predicate{}
	for _, alias := range readAliases(k, "predicates", "The names of the predicates that transforms may refer to.") {
		predicates[alias] = readPredicate(k.WithPrefix("predicates." + alias + "."))
	}
	var chain transform.Chain
	for _, alias := range readAliases(k, "transforms",
		"The names of the transforms, in the order in which they apply.") {
		own := stepKeys{
			Keys:          k.WithPrefix("transforms." + alias + "."),
			alias:         alias,
			connectorType: connectorType,
			tracker:       tracker,
		}
		if class := readClass(own.Keys, "transform", ListTransformClasses()); class != "" {
			chain = append(chain, readConditional(own, stepReaders[class](own), predicates))
		}
	}
	if chain != nil && connectorType == SourceConnector {
		chain = append(chain, router.TopicValidator{})
	}
	return chain
}

// readAliases reads a list of names, and rejects the settings of a name that it leaves out.
func readAliases(k config.Keys, key, doc string) []string {
	var listed []string
	all := k.List(key, "", doc)
	if len(all) > config.MaxKeys {
		k.Reject(key, "lists more than %d names", config.MaxKeys)
		return nil
	}
	for _, alias := range all {
		if slices.Contains(listed, alias) {
			k.Reject(key, "lists %s twice", alias)
		} else {
			listed = append(listed, alias)
		}
	}
	for _, given := range k.ListMatching(key + ".*.type") {
		alias := strings.TrimSuffix(strings.TrimPrefix(given, key+"."), ".type")
		if !strings.Contains(alias, ".") && !slices.Contains(listed, alias) {
			k.Reject(given, "would have no effect, since %s does not list %s: list it, or remove its keys",
				k.FullName(key), alias)
			k.WithPrefix(key + "." + alias + ".").Ignore("*")
		}
	}
	return listed
}

// readClass returns the class that the key "type" names, or "" after rejecting it.
func readClass(k config.Keys, description string, classes []string) string {
	given := k.Required("type", "It names the "+description+"'s class, whole or short.")
	if class := findClass(given, classes); class != "" {
		return class
	}
	if given != "" {
		var short []string
		for _, class := range classes {
			short = append(short, config.ShortClassName(class))
		}
		k.Reject("type", "is %q, which is not a %s that walclock has: the nearest is %s",
			given, description, config.FindNearest(config.ShortClassName(given), short))
	}
	k.Ignore("*") // the class's own keys would only add noise
	return ""
}

func readPredicate(k config.Keys) transform.Predicate {
	const (
		topicNameMatches  = kafkaTransforms + "predicates.TopicNameMatches"
		hasHeaderKey      = kafkaTransforms + "predicates.HasHeaderKey"
		recordIsTombstone = kafkaTransforms + "predicates.RecordIsTombstone"
	)
	switch readClass(k, "predicate", []string{topicNameMatches, hasHeaderKey, recordIsTombstone}) {
	case topicNameMatches:
		return transform.Predicate{
			Topic: compilePattern(k, "pattern",
				k.Required("pattern", "A regular expression for the whole of the topic's name.")),
		}
	case hasHeaderKey:
		return transform.HasHeaderKey(k.Required("name", "The name of the header."))
	default:
		return transform.RecordIsTombstone()
	}
}

func readConditional(k stepKeys, step transform.Step, predicates map[string]transform.Predicate) transform.Step {
	alias := k.String("predicate", "",
		"The name of a predicate. The transform applies only to the records that it matches.")
	negate := k.Bool("negate", false, "Apply the transform to the records that the predicate does not match.")
	predicate, declared := predicates[alias]
	switch {
	case declared:
		return transform.Conditional{
			Step: step, Predicate: predicate, Negate: negate, Scope: k.trackScope(step, predicate),
		}
	case alias != "":
		k.Reject("predicate", "is %q, which the key predicates does not list", alias)
	case negate:
		k.Reject("negate", "has nothing to negate: set %s", k.FullName("predicate"))
	}
	return step
}

// trackScope returns nil unless predicate selects by topic, and step does more than choose a topic.
func (k stepKeys) trackScope(step transform.Step, predicate transform.Predicate) *transform.TrackedScope {
	switch step.(type) {
	case router.RegexRouter, *router.ByLogicalTableRouter, router.GuardedTimestampRouter:
		return nil
	}
	if predicate.Topic == nil {
		return nil
	}
	return k.tracker.TrackScope(k.FullName("predicate"))
}

// getOrigin identifies the list that key holds.
func (k stepKeys) getOrigin(key string) transform.RuleOrigin {
	origin := transform.RuleOrigin{Key: k.FullName(key)}
	if alias := k.Peek(k.FullName("predicate")); alias != "" {
		origin.Predicate = k.Peek("predicates." + alias + ".pattern")
	}
	return origin
}

// readFieldRule reads a list of field names.
func (k stepKeys) readFieldRule(key string, kind transform.RuleKind, doc string) *transform.FieldRule {
	return k.tracker.NewFieldRule(k.getOrigin(key), kind, k.List(key, "", doc))
}

func readFilter(k stepKeys) transform.Step {
	if !k.Has("predicate") {
		k.Reject("predicate", "is missing, so the filter would drop every record: name a predicate")
	}
	return transform.Filter{}
}

func readRegexRouter(k stepKeys) transform.Step {
	pattern := k.Required("regex", "A regular expression for the whole of the topic's name.")
	replacement := k.Required("replacement", "The new name, in which $1 and ${name} are the expression's groups.")
	return router.RegexRouter{Topic: compileRewrite(k.Keys, "regex", pattern, "replacement", replacement)}
}

// readRouting reads the keys common to the routers that create many topics.
func (k stepKeys) readRouting() router.Routing {
	return router.Routing{
		Name: k.alias,
		MaxTopics: k.Int("max.topics", 5000, 1, 100_000,
			"The maximum number of topics that the transform may use, over "+
				"all restarts. A record that needs another is a fatal error."),
		Tombstones: k.connectorType == SourceConnector && !strings.EqualFold(k.Peek("tombstones.on.delete"), "false"),
	}
}

func (k stepKeys) readFillsDefaults() bool {
	return k.Bool("replace.null.with.default", false, "Replace each NULL by its field's default.")
}
