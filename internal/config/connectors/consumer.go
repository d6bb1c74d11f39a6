package connectors

import (
	"slices"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/wire"
	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/sink/reader"
)

// readConsumer reads what a sink subscribes to, and what it does with a bad record.
// The caller sets Name, Kafka, Formats and Until.
func readConsumer(k config.Keys) reader.Config {
	cfg := readSubscription(k)
	cfg.ByKey = k.Choice("walclock.consistency", "transaction",
		"`transaction` follows the source's commit log in one process, so a SQL "+
			"target shows only whole source transactions. `key` shares the partitions among all processes "+
			"that run the connector, and keeps only each key's changes in order.", "transaction", "key") == "key"
	if cfg.ByKey && cfg.CommitLogTopic != "" {
		k.Reject("walclock.log",
			"cannot be shared among processes: use topics or topics.regex with walclock.consistency=key")
	}
	cfg.DeadLetters = readDeadLetters(k)
	if slices.Contains(cfg.Topics, cfg.DeadLetters.Topic) {
		k.Reject("errors.deadletterqueue.topic.name",
			"is among the topics, so a bad record would be read again indefinitely: name another")
	}
	return cfg
}

func readSubscription(k config.Keys) (cfg reader.Config) {
	given := 0
	cfg.Topics = k.List("topics", "", "The topics to read, separated by commas. They need not exist yet.")
	if len(cfg.Topics) > 0 {
		given++
	}
	for _, topic := range cfg.Topics {
		if !envelope.IsValidTopicName(topic) {
			k.Reject("topics", "holds %q, which cannot be a topic's name: separate names by commas, "+
				"or give a pattern as topics.regex", topic)
		}
	}
	pattern := k.String("topics.regex", "",
		"A Java regular expression for the whole names of the topics to read, now and later.")
	if pattern != "" {
		given++
		cfg.Pattern = compileMatcher(k, "topics.regex", pattern)
		cfg.PatternText = pattern
	}
	source := k.String("walclock.log", "",
		"The name of a walclock source connector. The sink reads all of its rows, "+
			"on whatever topics they are.")
	if source != "" {
		given++
		cfg.CommitLogTopic = wire.CommitLogTopic(source)
	}
	switch {
	case given == 0:
		k.Reject("topics", "is missing: specify what to read with topics, topics.regex or walclock.log")
	case given > 1:
		k.Reject("topics", "and topics.regex and walclock.log exclude each other: keep one")
	}
	return cfg
}

func readDeadLetters(k config.Keys) reader.DeadLetterConfig {
	const name, factor = "errors.deadletterqueue.topic.name", "errors.deadletterqueue.topic.replication.factor"
	tolerance := k.Choice("errors.tolerance", "none",
		"`none` makes a bad record a fatal error. `all` copies it to "+
			"the dead-letter topic and continues.", "none", "all")
	deadLetters := reader.DeadLetterConfig{
		Topic: k.String(name, "",
			"The topic for bad records under `errors.tolerance=all`. It is created for the first bad record."),
		ReplicationFactor: k.Int(factor, -1, -1, 1<<15-1,
			"The replication factor of a new dead-letter topic; -1 takes the broker's default."),
		ContextHeaders: k.Bool("errors.deadletterqueue.context.headers.enable", true,
			"Whether a dead letter has its origin and cause in "+
				"`__connect.errors.*` headers."),
	}
	// Retryable errors are retried indefinitely, and every bad record is logged, without its contents.
	k.Ignore("errors.retry.timeout", "errors.retry.delay.max.ms", "errors.log.enable", "errors.log.include.messages")
	switch {
	case deadLetters.ReplicationFactor == 0:
		k.Reject(factor, "is 0: use 1 or more, or -1 for the broker's default")
	case deadLetters.Topic != "" && !envelope.IsValidTopicName(deadLetters.Topic):
		k.Reject(name, "is %q, which cannot be a topic's name: use letters, digits, dots, hyphens and underscores",
			deadLetters.Topic)
	case tolerance == "all" && deadLetters.Topic == "":
		k.Reject("errors.tolerance", "is all, which would silently drop bad records: set %s too", name)
	}
	if tolerance == "none" {
		return reader.DeadLetterConfig{}
	}
	return deadLetters
}
