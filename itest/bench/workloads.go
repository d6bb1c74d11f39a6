package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/walclock/walclock/itest/orders"
	"github.com/walclock/walclock/itest/servers"
)

// newComparison returns a workload whose goal is twice Debezium's rate. Schemas are off unless overrides enable them.
func newComparison(workload string, overrides ...settings) func(backlog) error {
	return func(l backlog) error {
		walclockResult, baseline, err := l.compareWithDebezium(workload, withoutSchemas,
			servers.MergeSettings(overrides...))
		if err == nil && l.bench.hasPeers {
			l.bench.scoreboard.add(score{
				workload: workload, unit: "times Debezium's rate", actual: walclockResult.rate / baseline.rate, goal: 2,
			})
		}
		return err
	}
}

// newStandaloneMeasurement returns a workload that measures only walclock.
func newStandaloneMeasurement(workload string, overrides ...settings) func(backlog) error {
	return func(l backlog) error {
		r, err := l.runTrial(trial.measureWalclock, append(overrides, withoutSchemas)...)
		if err == nil {
			r.printRow(workload, "walclock")
		}
		return err
	}
}

func runLargeTransactionSuite(b *bench) error {
	rowCount := 5 * b.rowCount
	return withBacklog(newStreamBacklog(b, rowCount, rowCount))(newStandaloneMeasurement(
		fmt.Sprintf("one transaction of %d rows", rowCount), timezoneSettings))
}

func runWideRowSuite(b *bench) error {
	kinds := [][2]string{
		{"bigint", "n * %d"}, {"text", "'value ' || n + %d"}, {"numeric(12,2)", "(n + %d) / 100.0"},
		{"timestamptz", "to_timestamp(1767225600.5 + n * %d)"}, {"boolean", "n > %d"},
	}
	columns := []string{"id bigint PRIMARY KEY"}
	values := []string{"n"}
	for i := 1; i < 100; i++ {
		kind := kinds[i%len(kinds)]
		columns = append(columns, fmt.Sprintf("c%d %s", i, kind[0]))
		values = append(values, fmt.Sprintf(kind[1], i))
	}
	rowCount := b.rowCount / 8
	insert := "INSERT INTO wide SELECT " + strings.Join(values, ", ") + " FROM generate_series(low::bigint, high) n"
	return withBacklog(newBacklog(b, rowCount, "CREATE TABLE wide ("+strings.Join(columns, ", ")+")",
		orders.BuildBatchedSQL(insert, rowCount, rowsPerTransaction)))(
		newComparison("100 columns", timezoneSettings))
}

func runLargeValueSuite(b *bench) error {
	rowCount := b.rowCount / 200
	// Each value is a different substring of one long text, which compresses as poorly as hexadecimal digests do.
	const setupSQL = `CREATE TABLE documents (id bigint PRIMARY KEY, body text);
		ALTER TABLE documents ALTER body SET STORAGE EXTERNAL;
		CREATE SCHEMA stock; CREATE UNLOGGED TABLE stock.text (body bytea);
		ALTER TABLE stock.text ALTER body SET STORAGE EXTERNAL;
		INSERT INTO stock.text SELECT convert_to(string_agg(md5(n::text), ''), 'UTF8')
		FROM generate_series(1, 250000) n`
	const insert = `INSERT INTO documents
		SELECT n, convert_from(substr(body, n % 79 * 100000 + n % 1000 + 1, 100000), 'UTF8')
		FROM stock.text, generate_series(low, high::int) n`
	// Without a limit in bytes, the tuned queue of 32,768 such rows would not fit Debezium's heap.
	return withBacklog(newBacklog(b, rowCount, setupSQL, orders.BuildBatchedSQL(insert, rowCount, 10)))(
		newComparison("100 kB values", settings{"max.queue.size.in.bytes": "268435456"}))
}

func runFullIdentitySuite(b *bench) error {
	rowCount := b.rowCount / 2
	setupSQL := orders.BuildCreateSQL(ordersTable) + "; ALTER TABLE orders REPLICA IDENTITY FULL;" +
		orders.BuildInsertSQL(ordersTable, 1, rowCount)
	return withBacklog(newBacklog(b, rowCount, setupSQL,
		orders.BuildBatchedSQL(buildUpdateSQL(ordersTable), rowCount, rowsPerTransaction)))(
		newComparison("updates under replica identity FULL", timezoneSettings))
}

func buildUpdateSQL(table string) string {
	return "UPDATE " + table + " SET status = 'shipped', amount = amount + 1 WHERE id BETWEEN low AND high"
}

func runDocumentSuite(b *bench) error {
	rowCount := b.rowCount / 2
	compare := func(workload, kind, value string) error {
		insert := "INSERT INTO documents SELECT n, " + value + " FROM generate_series(low, high) n"
		return withBacklog(newBacklog(b, rowCount, "CREATE TABLE documents (id bigint PRIMARY KEY, body "+kind+")",
			orders.BuildBatchedSQL(insert, rowCount, rowsPerTransaction)))(newComparison(workload))
	}
	return errors.Join(
		compare("jsonb", "jsonb",
			`jsonb_build_object('id', n, 'customer', jsonb_build_object('name', 'Customer ' || n, 'ref', md5(n::text)),
			'tags', ARRAY['new', 'web', 'gift'],
			'lines', jsonb_build_array(jsonb_build_object('sku', n % 977, 'price', n % 5000 / 100.0),
			jsonb_build_object('sku', n % 331, 'note', 'a "quoted" word')))`),
		compare("non-ASCII text", "text", `concat('Привет, ', n, ' — こんにちは世界 ', n % 977, `+
			`' مرحبا بالعالم 🕰 ', repeat('Größe é ', n::int % 20))`))
}

func runManyPartitionsSuite(b *bench) error {
	return withBacklog(newStreamBacklog(b, b.rowCount/2, rowsPerTransaction))(func(l backlog) error {
		l.partitionCount = 64
		return newComparison("64 partitions", timezoneSettings)(l)
	})
}

// runTopicCreationSuite lets each program create its topic, and enables schemas, as Kafka Connect does by default.
func runTopicCreationSuite(b *bench) error {
	return withBacklog(newStreamBacklog(b, b.rowCount/2, rowsPerTransaction))(func(l backlog) error {
		l.partitionCount = 0
		return newComparison("with schemas, to a topic not created in advance", timezoneSettings, withSchemas)(l)
	})
}

func runTransformChainSuite(b *bench) error {
	const connect = "org.apache.kafka.connect.transforms."
	return withBacklog(newStreamBacklog(b, b.rowCount/2, rowsPerTransaction))(newComparison("five transforms",
		timezoneSettings, settings{
			"transforms":                   "tz,unwrap,mask,rename,insert",
			"transforms.unwrap.type":       "io.debezium.transforms.ExtractNewRecordState",
			"transforms.unwrap.add.fields": "op,source.lsn",
			"transforms.mask.type":         connect + "MaskField$Value", "transforms.mask.fields": "note",
			"transforms.rename.type": connect + "ReplaceField$Value", "transforms.rename.renames": "ref:reference",
			"transforms.insert.type":         connect + "InsertField$Value",
			"transforms.insert.static.field": "shop",
			"transforms.insert.static.value": "north",
		}))
}

func runPollingSuite(b *bench) error {
	return withBacklog(newSnapshotBacklog(b, b.rowCount/2))(func(l backlog) error {
		tr, err := l.newTrial(settings{"snapshot.mode": "initial"})
		if err != nil {
			return err
		}
		tr.connector = servers.MergeSettings(withoutSchemas, settings{
			"name": tr.name, "connector.class": "io.confluent.connect.jdbc.JdbcSourceConnector",
			"connection.url": l.db.JDBC, "connection.user": l.db.User, "connection.password": l.db.Password,
			"table.whitelist":          ordersTable,
			"topic.prefix":             tr.name + ".public.",
			"mode":                     "incrementing",
			"incrementing.column.name": "id",
		})
		r, err := tr.measureWalclock()
		if err == nil {
			r.printRow("polling", "walclock")
		}
		return errors.Join(err, tr.deleteTopic())
	})
}

func runManyTablesSuite(b *bench) error {
	rowCount := b.rowCount / 2
	return errors.Join(
		withBacklog(newBacklog(b, rowCount, buildCreateTablesSQL(100), buildFillTablesSQL(100, rowCount)))(
			newStandaloneMeasurement("100 tables", timezoneSettings)),
		withBacklog(newBacklog(b, rowCount, buildCreateTablesSQL(1000), buildFillTablesSQL(1000, rowCount)))(
			newComparison("1,000 tables", timezoneSettings)))
}

func buildCreateTablesSQL(count int) string {
	var statements []string
	for i := range count {
		statements = append(statements, orders.BuildCreateSQL(fmt.Sprint(ordersTable, "_", i)))
	}
	return strings.Join(statements, ";")
}

// buildFillTablesSQL assigns the transactions to count tables in round-robin order.
func buildFillTablesSQL(count, rowCount int) string {
	insert := fmt.Sprintf("EXECUTE replace($insert$%s$insert$, 'NUMBER', (low / %d %% %d)::text) USING low, high",
		orders.BuildInsertSQL(ordersTable+"_NUMBER", "$1", "$2"), rowsPerTransaction, count)
	return orders.BuildBatchedSQL(insert, rowCount, rowsPerTransaction)
}
