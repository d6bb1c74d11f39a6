package connectors

import (
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/router/publisher"
)

// clientRoles are the prefixes under which Connect takes the settings of its Kafka clients.
var clientRoles = []string{"producer", "consumer", "admin"}

var codecs = map[string]kgo.CompressionCodec{
	"none":   kgo.NoCompression(),
	"gzip":   kgo.GzipCompression(),
	"snappy": kgo.SnappyCompression(),
	"lz4":    kgo.Lz4Compression(),
	"zstd":   kgo.ZstdCompression(),
}

// readClients validates a connector's keys for every client role, and returns the options of ownRole.
func readClients(k config.Keys, ownRole string) []kgo.Opt {
	for _, role := range clientRoles {
		if role != ownRole {
			readClientKeys(k.WithPrefix(role + ".override."))
		}
	}
	return readClient(k.WithPrefix(ownRole + ".override."))
}

// readAdminClient returns the admin role's options if it authenticates to the producer's brokers as another principal.
func readAdminClient(k config.Keys) []kgo.Opt {
	admin := k.WithPrefix("admin.override.")
	producer := k.WithPrefix("producer.override.")
	differs := func(key string) bool {
		return admin.GetEntry(key).GetRawValue() != producer.GetEntry(key).GetRawValue()
	}
	logins := []string{
		jaasKey, "sasl.username", "sasl.oauthbearer.client.credentials.client.id", "ssl.keystore.location",
		"ssl.keystore.key",
	}
	if differs("bootstrap.servers") ||
		!slices.ContainsFunc(logins, func(key string) bool { return admin.Has(key) && differs(key) }) {
		return nil
	}
	return readClient(admin)
}

// readClient reads a Kafka client's keys.
func readClient(k config.Keys) []kgo.Opt {
	options, security := readClientKeys(k)
	for _, broker := range k.List("bootstrap.servers", "", "") {
		if protocol, _, ok := strings.Cut(broker, "://"); ok && !strings.EqualFold(protocol, "PLAINTEXT") &&
			!k.Has(protocolKey) {
			k.Reject("bootstrap.servers", "names a listener of the kind %s: set %s too", protocol, protocolKey)
		}
	}
	return append(options, security.buildOptions(k)...)
}

// readClientKeys checks each key by itself, as the rest of a client's keys may be given elsewhere.
func readClientKeys(k config.Keys) ([]kgo.Opt, clientSecurity) {
	var brokers []string
	for _, broker := range k.List("bootstrap.servers", "localhost:9092", "Kafka brokers, as HOST:PORT.") {
		if _, address, hasProtocol := strings.Cut(broker, "://"); hasProtocol {
			broker = address
		}
		_, port, _ := net.SplitHostPort(broker)
		if _, err := strconv.ParseUint(port, 10, 16); err != nil {
			k.Reject("bootstrap.servers", "holds %q: write each broker as HOST:PORT", broker)
		}
		brokers = append(brokers, broker)
	}
	if brokers == nil {
		k.Reject("bootstrap.servers", "is empty: name a broker as HOST:PORT")
	}
	codec := k.Choice("compression.type", "lz4", "How published records are compressed.", "none", "gzip", "snappy",
		"lz4", "zstd")

	k.RejectUnsupported("partitioner.class", "records go to the partition that Kafka's own partitioner chooses")
	for _, class := range k.List("interceptor.classes", "",
		"Only Confluent's monitoring interceptors, which have no effect.") {
		if !strings.HasPrefix(class, "io.confluent.monitoring.") {
			k.Reject("interceptor.classes", "is not supported: walclock runs no Java classes")
		}
	}
	// Delivery is always transactional and acknowledged by all replicas, and batches size themselves.
	k.Ignore("acks", "enable.idempotence", "retries", "isolation.level", "enable.auto.commit", "batch.size",
		"buffer.memory",
		"max.request.size", "max.in.flight.requests.per.connection", "max.poll.records", "max.partition.fetch.bytes",
		"fetch.min.bytes", "fetch.max.bytes", "send.buffer.bytes", "receive.buffer.bytes", "linger.ms", "max.block.ms",
		"delivery.timeout.ms", "request.timeout.ms", "transaction.timeout.ms", "session.timeout.ms",
		"heartbeat.interval.ms",
		"max.poll.interval.ms", "fetch.max.wait.ms", "metadata.max.age.ms", "connections.max.idle.ms",
		"retry.backoff.ms",
		"retry.backoff.max.ms", "reconnect.backoff.ms", "reconnect.backoff.max.ms", "client.dns.lookup",
		"metric.reporters",
		"metrics.*", "partition.assignment.strategy", "confluent.monitoring.*")
	k.Choice("auto.offset.reset", "earliest", "Where a new sink starts. Any other value would skip records.",
		"earliest")

	return []kgo.Opt{
		kgo.SeedBrokers(brokers...),
		kgo.ClientID(k.String("client.id", "walclock", "The client ID, which brokers use in logs and quotas.")),
		publisher.NewCompressionOption(codecs[codec]),
		kgo.MetadataMinAge(50 * time.Millisecond), // a newly created topic is used immediately
		kgo.DisableClientMetrics(),
	}, readSecurity(k)
}
