package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/walclock/walclock/itest/orders"
	"github.com/walclock/walclock/itest/servers"
)

// bulkLoader is a database's fastest load path, for rows that are already in its native format.
type bulkLoader struct {
	createSQL string // of a table named %s, keyed or deduplicated as a sink's is
	exportSQL string // SQL that gives the orders of table %[2]s in that format, for a table named %[1]s
	load      func(target *servers.Database, table string, data []byte) error
}

const exportTextSQL = `SELECT id, customer_id, status, amount, weight, paid::int, ref, note, created_at::timestamp, ` +
	`shipped_at FROM %[2]s`

var bulkLoaders = map[string]bulkLoader{
	"PostgreSQL": {orders.BuildCreateSQL("%s"), exportTextSQL, copyIntoPostgres},
	"MySQL": {
		`CREATE TABLE %s (id BIGINT PRIMARY KEY, customer_id INT NOT NULL, status LONGTEXT NOT NULL,
		amount DECIMAL(12,2) NOT NULL, weight DOUBLE, paid BOOLEAN NOT NULL, ref CHAR(36) NOT NULL, note LONGTEXT,
		 created_at DATETIME(6) NOT NULL, shipped_at DATETIME(6))`,
		exportTextSQL, loadIntoMySQL,
	},
	"QuestDB": {
		`CREATE TABLE %s (ts TIMESTAMP, id LONG, customer_id INT, status VARCHAR, amount DECIMAL(12,2),
		weight DOUBLE, paid BOOLEAN, ref UUID, note VARCHAR, created_at TIMESTAMP, shipped_at TIMESTAMP)
		TIMESTAMP(ts) PARTITION BY MONTH WAL DEDUP UPSERT KEYS(ts, id)`,
		`SELECT concat('%[1]s id=', id, 'i,customer_id=', customer_id, 'i,status="', status,
			'",amount=', amount, 'd,weight=', weight, ',paid=', paid, ',ref="', ref, '",note="', note,
			'",created_at=', (extract(epoch FROM created_at) * 1e6)::bigint,
			't,shipped_at=', (extract(epoch FROM shipped_at) * 1e6)::bigint,
			't ', 1767225600000000000 + id * 1000) FROM %[2]s`,
		postIntoQuestDB,
	},
}

func listPublishedTables(db *servers.Database) (names []string, err error) {
	rows, err := db.Query("SELECT tablename FROM pg_publication_tables")
	for _, row := range rows {
		names = append(names, row[0])
	}
	return names, err
}

// measureBulkLoad times the load of a source's tables into new ones. Exporting and creating are not timed.
func measureBulkLoad(source *servers.Database, target orders.Replica) (r result, err error) {
	tables, err := listPublishedTables(source)
	if err != nil {
		return r, err
	}
	conn, err := source.Pool.Acquire(context.Background())
	if err != nil {
		return r, err
	}
	defer conn.Release()
	loader := bulkLoaders[target.Name]
	var elapsed time.Duration
	for _, table := range tables {
		name := target.Prefix + "bulk_" + table
		var data bytes.Buffer
		exported, err := conn.Conn().PgConn().
			CopyTo(context.Background(), &data, "COPY ("+fmt.Sprintf(loader.exportSQL, name, table)+") TO STDOUT")
		if err == nil {
			err = target.Run(fmt.Sprintf(loader.createSQL, name))
		}
		start := time.Now()
		if err == nil {
			err = loader.load(target.Database, name, data.Bytes())
		}
		elapsed += time.Since(start)
		if err == nil {
			err = target.Run("DROP TABLE " + name) // QuestDB would keep its files open
		}
		if err != nil {
			return r, err
		}
		r.rowCount += int(exported.RowsAffected())
	}
	r.rate = float64(r.rowCount) / elapsed.Seconds()
	return r, nil
}

func copyIntoPostgres(target *servers.Database, table string, data []byte) error {
	conn, err := target.Pool.Acquire(context.Background())
	if err != nil {
		return err
	}
	defer conn.Release()
	_, err = conn.Conn().PgConn().CopyFrom(context.Background(), bytes.NewReader(data), "COPY "+table+" FROM STDIN")
	return err
}

// loadIntoMySQL enables local_infile, which walclock does not need, for the duration of the load.
func loadIntoMySQL(target *servers.Database, table string, data []byte) error {
	mysql.RegisterReaderHandler(table, func() io.Reader { return bytes.NewReader(data) })
	defer mysql.DeregisterReaderHandler(table)
	for _, statement := range []string{
		"SET GLOBAL local_infile = ON", "LOAD DATA LOCAL INFILE 'Reader::" + table + "' INTO TABLE " + table,
		"SET GLOBAL local_infile = OFF",
	} {
		if err := target.Run(statement); err != nil {
			return err
		}
	}
	return nil
}

// postIntoQuestDB returns when the rows are visible.
func postIntoQuestDB(target *servers.Database, table string, data []byte) error {
	response, err := http.Post("http://"+target.Addr+"/write", "text/plain", bytes.NewReader(data))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if reply, _ := io.ReadAll(response.Body); response.StatusCode != http.StatusNoContent {
		return fmt.Errorf("%s: %s", response.Status, strings.TrimSpace(string(reply)))
	}
	_, err = target.Query("SELECT wait_wal_table('" + table + "')")
	return err
}
