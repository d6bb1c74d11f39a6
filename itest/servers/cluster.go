package servers

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"golang.org/x/sync/errgroup"
)

// KafkaCluster is three nodes that keep three replicas of each partition, and acknowledge a write once two have it.
type KafkaCluster []*KafkaServer

// StartKafkaCluster starts a new cluster.
func StartKafkaCluster(options Options) (cluster KafkaCluster, err error) {
	var voters []string
	for id := range 3 {
		node := &KafkaServer{options: options}
		node.server, err = newServer("kafka", &node.Addr, &node.controllerAddr)
		if err != nil {
			return closeOnError(cluster, err)
		}
		cluster = append(cluster, node)
		voters = append(voters, fmt.Sprintf("%d@%s", id+1, node.controllerAddr))
	}
	name := newUniqueName()
	var group errgroup.Group
	for id, node := range cluster {
		settings := MergeSettings(node.settings(), map[string]string{
			"node.id": strconv.Itoa(id + 1), "controller.quorum.voters": strings.Join(voters, ","),
			"default.replication.factor": "3", "min.insync.replicas": "2", "offsets.topic.replication.factor": "3",
			"transaction.state.log.replication.factor": "3", "transaction.state.log.min.isr": "2",
			"transaction.state.log.num.partitions": "3",
		}, options.Settings)
		delete(settings, "controller.quorum.bootstrap.servers")
		group.Go(func() error { return node.createIn(name, settings) })
	}
	return closeOnError(cluster, group.Wait())
}

// WaitUntilInSync returns once every partition has all its replicas in sync, according to this node's metadata.
func (s *KafkaServer) WaitUntilInSync() error {
	broker, err := s.NewBroker()
	if err != nil {
		return err
	}
	defer broker.Client.Close()
	return Poll(func() error {
		topics, err := broker.Admin.ListTopicsWithInternal(context.Background())
		topics.EachPartition(func(p kadm.PartitionDetail) {
			if len(p.ISR) < len(p.Replicas) {
				err = fmt.Errorf("partition %d of %s is in sync on %v only", p.Partition, p.Topic, p.ISR)
			}
		})
		return err
	})
}

// Close stops the nodes and removes their data.
func (c KafkaCluster) Close() {
	for _, node := range c {
		node.Close()
	}
}
