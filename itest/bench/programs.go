package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/walclock/walclock/itest/orders"
	"github.com/walclock/walclock/itest/servers"
)

// startWalclock runs connectors with default settings. It returns the admin server's address.
func (b *bench) startWalclock(connectors ...settings) (*servers.Process, string, error) {
	adminAddr, err := servers.ReserveAddr()
	if err != nil {
		return nil, "", err
	}
	arguments := []string{"run"}
	for _, keys := range append(connectors, settings{
		"bootstrap.servers": b.env.Kafka.Addr, "listeners": "http://" + adminAddr,
	}) {
		file := filepath.Join(b.directory, b.newConnectorName()+".properties")
		if err := servers.WriteProperties(file, keys); err != nil {
			return nil, "", err
		}
		arguments = append(arguments, file)
	}
	command := exec.Command(b.binary, arguments...)
	command.Env = append(os.Environ(), "STATE_DIRECTORY="+b.directory)
	p, err := servers.StartProcess(command)
	return p, adminAddr, err
}

// tuning holds Debezium's settings. The zero value is its defaults.
type tuning struct{ worker, connector settings }

var (
	throughputTuning = tuning{
		worker: settings{
			"producer.linger.ms": "20", "producer.batch.size": "524288",
			"producer.compression.type": "lz4", "producer.buffer.memory": "134217728",
		},
		connector: settings{
			"max.batch.size": "8192", "max.queue.size": "32768", "poll.interval.ms": "5",
			"snapshot.max.threads": "2", "snapshot.fetch.size": "20000",
		},
	}
	latencyTuning = tuning{worker: settings{"producer.linger.ms": "0"}, connector: settings{"poll.interval.ms": "1"}}
)

func (b *bench) startDebezium(connector settings, t tuning) (*servers.ConnectWorker, error) {
	worker, err := servers.StartConnect(b.env.Kafka.Addr, servers.Options{
		JVMFlags: []string{"-Xmx2g", "-XX:+UseParallelGC"}, Settings: t.worker,
	})
	if err != nil {
		return nil, err
	}
	if err := worker.PutConnector(servers.MergeSettings(connector, t.connector)); err != nil {
		worker.Close()
		return nil, err
	}
	return worker, nil
}

func (b *bench) runPgbench(db *servers.Database, arguments ...string) error {
	output, err := exec.Command(filepath.Join(b.env.Source.BinDirectory, "pgbench"), append(arguments, db.URL)...).
		CombinedOutput()
	if err != nil {
		return fmt.Errorf("pgbench: %w: %s", err, output)
	}
	return nil
}

// measureConnector measures connector until its destination has committed the number of changes. others run in the same
// process.
func (b *bench) measureConnector(connector settings, changes int, others ...settings) (result, error) {
	p, adminAddr, err := b.startWalclock(append(others, connector)...)
	if err != nil {
		return result{}, err
	}
	defer p.Kill()
	rate, err := measureRate(changes, 20*time.Millisecond, p, func() (int64, error) {
		return getCommittedRowCount(adminAddr, connector["name"])
	})
	if err != nil {
		return result{}, err
	}
	p.Stop()
	return result{changes, rate, p.Usage()}, nil
}

// withTargets runs workload with three empty databases, and then drops them.
func (b *bench) withTargets(workload func([]orders.Replica) error) error {
	targets, err := b.env.NewTargets(ordersTable)
	if err != nil {
		return err
	}
	err = workload(targets)
	for _, target := range targets {
		err = errors.Join(err, target.Close())
	}
	return err
}
