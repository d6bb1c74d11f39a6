package main

import (
	"bytes"
	"errors"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/walclock/walclock/itest/orders"
	"github.com/walclock/walclock/itest/servers"
)

// roundTripDelay is the round-trip time that is added to each server's connections.
const roundTripDelay = 20 * time.Millisecond

// runNetworkDelaySuite measures streaming, and end-to-end delivery to PostgreSQL, with roundTripDelay to each server.
func runNetworkDelaySuite(b *bench) error {
	var listeners [3]net.Listener
	for i := range listeners {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		defer listener.Close()
		listeners[i] = listener
	}
	toKafka := listeners[0].Addr().String()
	toSource := listeners[1].Addr().(*net.TCPAddr)
	toTarget := listeners[2].Addr().String()
	go serveDelayed(listeners[1], b.env.Source.Addr)
	go serveDelayed(listeners[2], b.env.Target.Addr)

	// Clients connect to a broker's advertised address, so the delay requires a separate broker.
	broker, err := servers.ReserveAddr()
	if err != nil {
		return err
	}
	go serveDelayed(listeners[0], broker)
	kafka, err := servers.StartKafkaBehind(toKafka, broker, servers.Options{Benchmark: true})
	if err != nil {
		return err
	}
	defer kafka.Close()
	localEnv := b.env
	defer func() { b.env = localEnv }()
	b.env = &orders.Environment{Stack: &servers.Stack{Kafka: kafka}, Source: localEnv.Source, Target: localEnv.Target}
	b.env.Broker, err = kafka.NewBroker()
	if err != nil {
		return err
	}
	defer b.env.Broker.Close()

	delayedSource := settings{"database.port": strconv.Itoa(toSource.Port)}
	return withBacklog(newStreamBacklog(b, b.rowCount/2, rowsPerTransaction))(func(l backlog) error {
		r, err := l.runTrial(func(tr trial) (result, error) {
			return l.withPostgresTarget(func(target orders.Replica) (result, error) {
				sink := newSinkSettings(target, tr.name, "")
				sink["connection.url"] = strings.Replace(target.JDBC, target.Addr, toTarget, 1)
				return l.bench.measureConnector(sink, l.rowCount, tr.connector)
			})
		}, delayedSource, timezoneSettings, withSchemas)
		if err == nil {
			r.printRow("WAL through Kafka to PostgreSQL, 20 ms to each server", "walclock")
		}
		return errors.Join(err, newComparison("20 ms to each server", delayedSource, timezoneSettings)(l))
	})
}

func serveDelayed(listener net.Listener, target string) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		server, err := net.Dial("tcp", target)
		if err != nil {
			_ = client.Close()
			continue
		}
		go forwardDelayed(server, client)
		go forwardDelayed(client, server)
	}
}

// forwardDelayed delays each chunk by half of roundTripDelay, with many chunks in flight, like a high-latency link.
func forwardDelayed(to, from net.Conn) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	queue := make(chan chunk, 64)
	go func() {
		defer to.Close()
		for p := range queue {
			time.Sleep(time.Until(p.due))
			if _, err := to.Write(p.data); err != nil {
				_ = from.Close()
			}
		}
	}()
	defer close(queue)
	for buffer := make([]byte, 1<<20); ; time.Sleep(time.Millisecond) { // reading each packet alone would use a core
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		queue <- chunk{bytes.Clone(buffer[:n]), time.Now().Add(roundTripDelay / 2)}
	}
}
