package connectors

import (
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/router/publisher"
)

// readTopicCreation reads Connect's rules for new topics.
func readTopicCreation(k config.Keys) publisher.TopicCreation {
	admin := readAdminClient(k)
	k = k.WithPrefix("topic.creation.")
	creation := publisher.TopicCreation{
		Admin:    admin,
		Disabled: !k.Bool("enable", true, "Whether missing topics are created."),
		Default:  readTopicRule(k.WithPrefix("default."), publisher.TopicRule{Partitions: -1, ReplicationFactor: -1}),
	}
	for _, name := range k.List("groups", "",
		"Names of groups of topics that are created with settings of their own.") {
		if name == "default" {
			continue
		}
		group := k.WithPrefix(name + ".")
		include := readTopicPatterns(group, "include", "Patterns of the group's topics.")
		exclude := readTopicPatterns(group, "exclude", "Patterns of topics that are not the group's.")
		creation.Groups = append(creation.Groups, publisher.TopicGroup{
			Matches: func(topic string) bool { return include(topic) && !exclude(topic) },
			Rule:    readTopicRule(group, creation.Default),
		})
	}
	return creation
}

func readTopicPatterns(k config.Keys, key, doc string) func(topic string) bool {
	var tests []func(string) bool
	for _, pattern := range k.List(key, "", doc) {
		tests = append(tests, compileMatcher(k, key, pattern))
	}
	return func(topic string) bool {
		return slices.ContainsFunc(tests, func(matches func(string) bool) bool { return matches(topic) })
	}
}

// readTopicRule reads one group's settings. Every other key of the group is a topic setting, which the broker checks.
func readTopicRule(k config.Keys, base publisher.TopicRule) publisher.TopicRule {
	rule := publisher.TopicRule{
		Partitions: int32(k.Int("partitions", int(base.Partitions), -1, math.MaxInt32,
			"Partitions of a new topic; -1 for the broker's default.")),
		ReplicationFactor: int16(k.Int("replication.factor", int(base.ReplicationFactor), -1, math.MaxInt16,
			"Replicas of a new topic; -1 for the broker's default.")),
		Configs: map[string]string{},
	}
	maps.Copy(rule.Configs, base.Configs)
	// Every topic setting of Kafka's has a dot in its name but preallocate, so a misspelt "partitions" is still
	// rejected.
	for _, key := range append(k.ListMatching("*.*"), k.ListMatching("preallocate")...) {
		if !strings.EqualFold(key, "replication.factor") {
			rule.Configs[key] = k.String(key, "", "A setting of new topics.")
		}
	}
	return rule
}
