package main

import (
	"errors"

	"github.com/walclock/walclock/itest/orders"
)

const (
	ordersTable        = "orders"
	rowsPerTransaction = 100
)

var (
	timezoneSettings = settings{
		"transforms":                       "tz",
		"transforms.tz.type":               "io.debezium.transforms.TimezoneConverter",
		"transforms.tz.converted.timezone": orders.Zone,
	}
	withSchemas, withoutSchemas = newJSONSettings("true"), newJSONSettings("false")
)

func newJSONSettings(schemas string) settings {
	const class = "org.apache.kafka.connect.json.JsonConverter"
	return settings{
		"key.converter": class, "key.converter.schemas.enable": schemas,
		"value.converter": class, "value.converter.schemas.enable": schemas,
	}
}

// newStreamBacklog returns a backlog of inserts.
func newStreamBacklog(b *bench, rowCount, perTransaction int) (backlog, error) {
	return newBacklog(b, rowCount, orders.BuildCreateSQL(ordersTable),
		orders.BuildBatchedSQL(orders.BuildInsertSQL(ordersTable, "low", "high"), rowCount, perTransaction))
}

// withBacklog takes the results of a backlog's constructor, and returns a function that runs a workload on it and then
// drops it.
func withBacklog(l backlog, err error) func(workload func(backlog) error) error {
	return func(workload func(backlog) error) error {
		if err != nil {
			return err
		}
		return errors.Join(workload(l), l.db.Close())
	}
}

func runStreamSuite(b *bench) error {
	return withBacklog(newStreamBacklog(b, b.rowCount, rowsPerTransaction))(func(l backlog) (err error) {
		b.scoreboard.debeziumRate, err = l.scoreAgainstDebezium(4, "stream", withoutSchemas)
		if err == nil {
			_, err = l.scoreAgainstDebezium(5, "stream, with schemas", withSchemas)
		}
		return err
	})
}

func runSingleRowSuite(b *bench) error {
	return withBacklog(newStreamBacklog(b, b.rowCount, 1))(func(l backlog) error {
		_, err := l.scoreAgainstDebezium(3, "one row a transaction", withoutSchemas)
		return err
	})
}

// newSnapshotBacklog returns a backlog whose rows precede the slot.
func newSnapshotBacklog(b *bench, rowCount int) (backlog, error) {
	return newBacklog(b, rowCount,
		orders.BuildCreateSQL(ordersTable)+";"+orders.BuildInsertSQL(ordersTable, 1, rowCount))
}

func runSnapshotSuite(b *bench) error {
	return withBacklog(newSnapshotBacklog(b, b.rowCount))(func(l backlog) error {
		initial := settings{"snapshot.mode": "initial"}
		_, err := l.scoreAgainstDebezium(6, "snapshot", initial, withoutSchemas)
		if err == nil {
			_, err = l.scoreAgainstDebezium(5, "snapshot, with schemas", initial, withSchemas)
		}
		return err
	})
}
