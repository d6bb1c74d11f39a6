package servers

import (
	"context"
	"os/exec"
	"time"
)

const kafkaVersion = "4.4.0"

// KafkaServer is a single node or a member of a [KafkaCluster], with Kafka's default size limits.
type KafkaServer struct {
	server
	Addr string

	controllerAddr string
	options        Options
}

// StartKafka starts a new cluster.
func StartKafka(options Options) (s *KafkaServer, err error) {
	s = &KafkaServer{options: options}
	s.server, err = newServer("kafka", &s.Addr, &s.controllerAddr)
	if err != nil {
		return nil, err
	}
	return closeOnError(s, s.create())
}

// StartKafkaBehind starts a broker that listens at addr, and advertises advertisedAddr, which must forward to addr.
func StartKafkaBehind(advertisedAddr, addr string, options Options) (s *KafkaServer, err error) {
	options.Settings = MergeSettings(options.Settings, map[string]string{
		"advertised.listeners": "PLAINTEXT://" + advertisedAddr,
	})
	s = &KafkaServer{Addr: addr, options: options}
	s.server, err = newServer("kafka", &s.controllerAddr)
	if err != nil {
		return nil, err
	}
	return closeOnError(s, s.create())
}

func (s *KafkaServer) create() error {
	return s.createIn(newUniqueName(), s.settings(), "--standalone")
}

func (s *KafkaServer) createIn(cluster string, settings map[string]string, formatFlags ...string) error {
	config := s.path("server.properties")
	if err := WriteProperties(config, settings); err != nil {
		return err
	}
	args := []string{"kafka.tools.StorageTool", "format", "--cluster-id", cluster + "AAAAAAAAAAA", "--config", config}
	format, err := s.command(append(args, formatFlags...)...)
	if err != nil {
		return err
	}
	if err := run(format); err != nil {
		return err
	}
	return s.Start()
}

func (s *KafkaServer) settings() map[string]string {
	return MergeSettings(map[string]string{
		"process.roles":                            "broker,controller",
		"node.id":                                  "1",
		"listeners":                                "PLAINTEXT://" + s.Addr + ",CONTROLLER://" + s.controllerAddr,
		"controller.listener.names":                "CONTROLLER",
		"controller.quorum.bootstrap.servers":      s.controllerAddr,
		"log.dirs":                                 s.path("data"),
		"offsets.topic.replication.factor":         "1",
		"offsets.topic.num.partitions":             "1",
		"transaction.state.log.replication.factor": "1",
		"transaction.state.log.min.isr":            "1",
		"transaction.state.log.num.partitions":     "1",
		"group.initial.rebalance.delay.ms":         "0",
	}, s.options.unlessBenchmark(map[string]string{
		"log.cleaner.dedupe.buffer.size": "16777216",
		"log.cleaner.backoff.ms":         "1000",
	}), s.options.Settings)
}

func (s *KafkaServer) command(args ...string) (*exec.Cmd, error) {
	lib, err := installJars("kafka-"+kafkaVersion, []string{
		"org.apache.kafka:kafka_2.13:" + kafkaVersion, consoleLogger,
	})
	if err != nil {
		return nil, err
	}
	common := []string{"-Djava.io.tmpdir=" + s.Dir, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", lib + "/*"}
	return javaCommand(s.options, "768m", append(common, args...)...)
}

// Start starts the node again, on the same address, after Stop or Kill.
func (s *KafkaServer) Start() error {
	cmd, err := s.command("kafka.Kafka", s.path("server.properties"))
	if err != nil {
		return err
	}
	return s.launch(cmd, func() error {
		broker, err := s.NewBroker()
		if err != nil {
			return err
		}
		defer broker.Client.Close()
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		// The coordinators create their topics on first use. Doing it here keeps that delay out of the tests.
		if err := broker.Admin.FindTxnCoordinators(ctx, "launcher").Error(); err != nil {
			return err
		}
		return broker.Admin.FindGroupCoordinators(ctx, "launcher").Error()
	})
}
