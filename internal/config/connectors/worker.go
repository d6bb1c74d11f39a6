package connectors

import (
	"cmp"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/internal/cluster"
	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/internal/store"
)

// Worker holds the settings that all connectors share.
type Worker struct {
	// Listeners are the admin server's addresses, as host:port.
	Listeners []string
	Admin     Admin
	// OffsetTopic is where Kafka Connect kept its sources' offsets, if it did so in Kafka.
	OffsetTopic string
	// Kafka holds the client options for the worker's own brokers.
	Kafka []kgo.Opt
	// Cluster, or else StateDirectories, stores the connectors that are created over REST.
	Cluster          *cluster.Config
	StateDirectories StateDirectories
	// inherited holds the keys that a connector takes from the worker unless it gives its own.
	inherited map[string]string
}

func readWorker(k config.Keys) Worker {
	w := Worker{
		OffsetTopic: k.String("offset.storage.topic", "",
			"Kafka Connect's offset topic. It is only read, to determine whether Debezium had finished its snapshot."),
		inherited: readInherited(k),
		Kafka:     readClient(k),
	}
	w.Listeners, w.Admin = readAdmin(k)
	w.Cluster = readCluster(k, w.Kafka)
	w.StateDirectories = readStateDirectories(k, w.Listeners)

	k.Ignore("plugin.path", "plugin.discovery", "offset.storage.*", "offset.flush.*", "config.storage.*",
		"status.storage.*",
		"rest.advertised.*", "connector.client.config.override.policy", "exactly.once.source.support",
		"task.shutdown.graceful.timeout.ms", "scheduled.rebalance.max.delay.ms", "rebalance.timeout.ms", "worker.*.ms",
		"topic.tracking.*", "internal.key.converter*", "internal.value.converter*")
	return w
}

func readCluster(k config.Keys, kafka []kgo.Opt) *cluster.Config {
	topic := func(prefix, doc string) store.TopicConfig {
		return store.TopicConfig{
			Name: k.String(prefix+".storage.topic", "", doc), Partitions: 1,
			Replicas: k.Int(prefix+".storage.replication.factor", -1, -1, 1<<15-1,
				"Replicas of that topic, if walclock creates it. -1 is the broker's default."),
		}
	}
	group := k.String("group.id", "",
		"Workers with the same group ID share the connectors of "+
			"config.storage.topic. Default: that topic's name.")
	c := &cluster.Config{
		Kafka: kafka,
		Configs: topic("config", "The topic that stores the connectors created over REST, for "+
			"all workers of the group."),
		Statuses: topic("status", "The topic on which workers publish their connectors' status. "+
			"Default: the config topic's name with -status."),
	}
	c.Statuses.Partitions = k.Int("status.storage.partitions", 5, -1, 10_000,
		"Its partition count, if walclock creates it, and so the "+
			"maximum number of active workers.")
	c.SessionTimeout = k.Millis("session.timeout.ms", 6*time.Second,
		"How long a worker may miss heartbeats before the others take "+
			"over its connectors.")
	c.HeartbeatInterval = k.Millis("heartbeat.interval.ms", time.Second,
		"How often a worker sends a heartbeat to Kafka.")
	if c.Configs.Name == "" {
		return nil
	}
	// Kafka Connect's workers, which may still be running, use the bare name, and a group takes one kind of member.
	c.Group = "walclock-" + cmp.Or(group, c.Configs.Name)
	c.Statuses.Name = cmp.Or(c.Statuses.Name, c.Configs.Name+"-status")
	if c.Statuses.Name == c.Configs.Name {
		k.Reject("status.storage.topic", "is also config.storage.topic: give each its own topic")
	}
	if c.HeartbeatInterval == 0 || c.HeartbeatInterval >= c.SessionTimeout {
		k.Reject("heartbeat.interval.ms", "must be above 0 and below session.timeout.ms")
	}
	return c
}
