package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/walclock/walclock/itest/orders"
	"github.com/walclock/walclock/itest/servers"
)

// newSinkSettings reads a source's topics into tables named as the source's, with a prefix.
func newSinkSettings(target orders.Replica, source, prefix string) settings {
	common := settings{"name": source + "-" + prefix + target.Name, "topics.regex": source + `\.public\..*`}
	if target.JDBC == "" {
		return servers.MergeSettings(common, withSchemas, settings{
			"connector.class":    "io.questdb.kafka.QuestDBSinkConnector",
			"client.conf.string": "http::addr=" + target.Addr + ";",
			"table":              target.Prefix + prefix + "${source.table}",
		})
	}
	return servers.MergeSettings(common, withSchemas, settings{
		"connector.class": "io.debezium.connector.jdbc.JdbcSinkConnector",
		"connection.url":  target.JDBC, "connection.username": target.User, "connection.password": target.Password,
		"collection.name.format": prefix + "${source.table}", "schema.evolution": "basic",
	})
}

// getCommittedRowCount returns the number of changes that connector's destination has committed.
func getCommittedRowCount(adminAddr, connector string) (int64, error) {
	response, err := http.Get("http://" + adminAddr + "/healthz")
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	var health struct {
		Connectors map[string]struct{ Rows int64 }
	}
	err = json.NewDecoder(response.Body).Decode(&health)
	return health.Connectors[connector].Rows, err
}

// verifyTotals compares the row count and the sum of amount in a source table and its replica.
func verifyTotals(source *servers.Database, target orders.Replica, table string) error {
	const totals = "SELECT count(*), sum(amount) FROM "
	expected, expectedErr := source.Query(totals + table)
	if target.JDBC == "" {
		table = target.Prefix + table + "_current"
	}
	actual, err := target.Query(totals + table)
	err = errors.Join(expectedErr, err)
	if err == nil && fmt.Sprint(actual) != fmt.Sprint(expected) {
		err = fmt.Errorf("%s has totals %v in %s, expected %v", target.Name, actual, table, expected)
	}
	return err
}

var sinkNames = []string{"PostgreSQL", "MySQL", "QuestDB"}

// sinkGoals are the rates from Kafka that each database should reach, in units of scoreboard.debeziumRate.
var sinkGoals = map[string]float64{"PostgreSQL": 3.5, "MySQL": 1.2, "QuestDB": 4}

// runSinksSuite times new rows from Kafka, as JSON envelopes with schemas, into each database.
func runSinksSuite(b *bench) error {
	return withBacklog(newStreamBacklog(b, b.rowCount, rowsPerTransaction))(func(l backlog) error {
		tr, err := l.newTrial(timezoneSettings, withSchemas)
		if err == nil {
			_, err = tr.measureWalclock()
		}
		unwrapped := settings{
			"transforms": "unwrap", "transforms.unwrap.type": "io.debezium.transforms.ExtractNewRecordState",
		}
		for i := 0; err == nil && i < len(sinkNames); i++ {
			name := sinkNames[i]
			var results []result
			results, err = measureMedians(b.runCount,
				func() (result, error) { return tr.measureSink(name, nil) },
				func() (result, error) { return tr.measureSink(name, unwrapped) })
			if err == nil {
				b.scoreboard.addRelativeRate("Kafka to "+name, results[0], sinkGoals[name])
				b.scoreboard.addRelativeRate("Kafka to "+name+", unwrapped", results[1], sinkGoals[name])
			}
		}
		return errors.Join(err, tr.deleteTopic())
	})
}

// measureSink applies the trial's topic to an empty database of the kind targetName, and verifies the totals.
func (tr trial) measureSink(targetName string, overrides settings) (r result, err error) {
	b := tr.backlog.bench
	err = b.withTargets(func(targets []orders.Replica) (err error) {
		target := targets[slices.Index(sinkNames, targetName)]
		connector := servers.MergeSettings(newSinkSettings(target, tr.name, ""), overrides)
		connector["name"] = b.newConnectorName()
		r, err = b.measureConnector(connector, b.rowCount)
		return cmp.Or(err, verifyTotals(tr.backlog.db, target, ordersTable))
	})
	return r, err
}

// runEndToEndSuite measures WAL to Kafka to PostgreSQL in one process, as JSON envelopes with schemas.
func runEndToEndSuite(b *bench) error {
	return withBacklog(newStreamBacklog(b, b.rowCount, rowsPerTransaction))(func(l backlog) error {
		results, err := measureMedians(b.runCount, func() (result, error) { return measureEndToEnd(l) })
		if err == nil {
			b.scoreboard.addRelativeRate("WAL through Kafka to PostgreSQL", results[0], 1.8)
		}
		return err
	})
}

func measureEndToEnd(l backlog) (result, error) {
	return l.runTrial(func(tr trial) (result, error) {
		return l.withPostgresTarget(func(target orders.Replica) (result, error) {
			return l.bench.measureConnector(newSinkSettings(target, tr.name, ""), l.rowCount, tr.connector)
		})
	}, timezoneSettings, withSchemas)
}

// withPostgresTarget runs program on an empty database, and then verifies its totals.
func (l backlog) withPostgresTarget(program func(orders.Replica) (result, error)) (result, error) {
	db, err := l.bench.env.Target.NewDatabase()
	if err != nil {
		return result{}, err
	}
	target := orders.Replica{Name: "PostgreSQL", Database: db}
	r, err := program(target)
	return r, errors.Join(cmp.Or(err, verifyTotals(l.db, target, ordersTable)), db.Close())
}
