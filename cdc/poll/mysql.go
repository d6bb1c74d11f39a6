package poll

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
)

type mysqlConn interface {
	driver.Conn
	driver.ConnPrepareContext
	driver.ExecerContext
}

// mysqlSession uses the driver without database/sql, which would copy every value, and reconnect silently.
type mysqlSession struct {
	conn            mysqlConn
	database        string
	zeroDatesAsNull bool
}

func connectMySQL(ctx context.Context, cfg *Config) (session, error) {
	settings, err := cfg.GetMySQLConfig()
	if err != nil {
		return nil, err
	}
	// TINYINT(1) holds more than two values.
	if err := settings.Apply(mysql.TinyInt1IsBool(false)); err != nil {
		return nil, err
	}
	connector, err := mysql.NewConnector(settings)
	if err != nil {
		return nil, err
	}
	conn, err := connector.Connect(ctx)
	if err != nil {
		return nil, classifyMySQLError("connect to MySQL", err)
	}
	s := &mysqlSession{conn: conn.(mysqlConn), database: settings.DBName, zeroDatesAsNull: cfg.ZeroDatesAsNull}
	transaction := "SET SESSION TRANSACTION READ ONLY"
	if cfg.Isolation != "" {
		transaction += ", ISOLATION LEVEL " + cfg.Isolation
	}
	// The server must wait while a slow broker blocks a result, and keep the connection between infrequent polls.
	for _, statement := range []string{transaction, `SET NAMES utf8mb4, time_zone = '+00:00', autocommit = 1,
		sql_select_limit = 18446744073709551615, net_write_timeout = 3600, wait_timeout = 2147483`} {
		if _, err := s.conn.ExecContext(ctx, statement, nil); err != nil {
			s.close()
			return nil, classifyMySQLError("apply the session settings", err)
		}
	}
	return s, nil
}

// classifyMySQLError returns a fatal error if err is permanent, and otherwise wraps err with operation.
func classifyMySQLError(operation string, err error) error {
	retryable := fmt.Errorf("%s: %w", operation, err)
	serverErr, ok := errors.AsType[*mysql.MySQLError](err)
	if !ok {
		return retryable
	}
	state := string(serverErr.SQLState[:])
	switch serverErr.Number {
	case 1203, 1226, 1461: // transient limits on connections and statements
		return retryable
	case 1038:
		return errs.PollSortMemory.Errorf("the database has too little memory to sort the rows").
			WithRemedy("index the mode's columns, or raise sort_buffer_size")
	case 1044, 1049, 1130, 1820, 1862, 3118, 3159: // the database, the host or the account
		state = "28000"
	case 1052, 1111, 1267, 1271, 1295, 1356, 1449: // the query or a view
		state = "42000"
	case 1525:
		state = "22000"
	}
	if fatal := classifySQLState(state, serverErr.Message); fatal != nil {
		return fatal
	}
	return retryable
}

func (s *mysqlSession) close() { _ = s.conn.Close() }

func (s *mysqlSession) quoteIdentifier(identifier string) string {
	return "`" + strings.ReplaceAll(identifier, "`", "``") + "`"
}

// scanRows prepares the query, because only then does the server send a FLOAT unrounded.
func (s *mysqlSession) scanRows(
	ctx context.Context, query string, onColumns func(driver.Rows) error, row func([]driver.Value) error,
) error {
	statement, err := s.conn.PrepareContext(ctx, query)
	if err != nil {
		return classifyMySQLError("prepare the query", err)
	}
	defer statement.Close()
	if statement.NumInput() > 0 {
		return errs.PollQueryNotSelect.Errorf("the query has parameters").WithRemedy("use a plain SELECT")
	}
	rows, err := statement.(driver.StmtQueryContext).QueryContext(ctx, nil)
	if err != nil {
		return classifyMySQLError("run the query", err)
	}
	defer rows.Close()
	values := make([]driver.Value, len(rows.Columns()))
	for err = onColumns(rows); err == nil; err = row(values) {
		if err := rows.Next(values); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return classifyMySQLError("read a row", err)
		}
	}
	s.close() // or closing the rows would read all that remain
	return err
}

// queryStrings returns a result that has only strings.
func (s *mysqlSession) queryStrings(ctx context.Context, query string) (rows [][]string, err error) {
	err = s.scanRows(ctx, query, func(driver.Rows) error { return nil }, func(values []driver.Value) error {
		row := make([]string, len(values))
		for i, value := range values {
			text, _ := value.([]byte)
			row[i] = string(text)
		}
		rows = append(rows, row)
		return nil
	})
	return rows, err
}

func (s *mysqlSession) readClockMicros(ctx context.Context) (micros int64, err error) {
	err = s.scanRows(ctx, `SELECT TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))`,
		func(driver.Rows) error { return nil },
		func(values []driver.Value) error {
			micros = values[0].(int64)
			return nil
		})
	return micros, err
}

func (s *mysqlSession) listRelations(ctx context.Context) ([]relation, error) {
	rows, err := s.queryStrings(ctx, `
		SELECT table_schema, table_name, IF(table_type = 'VIEW', 'VIEW', 'TABLE') FROM information_schema.tables
		WHERE table_type IN ('BASE TABLE', 'SYSTEM VERSIONED', 'VIEW')
			AND table_schema NOT IN ('mysql', 'sys', 'performance_schema', 'information_schema')
		ORDER BY 1, 2`)
	var all []relation
	for _, row := range rows {
		all = append(all, relation{
			catalog: row[0], schema: row[0], name: row[1], kind: row[2],
			isInOtherDatabase: s.database != "" && !strings.EqualFold(row[0], s.database),
		})
	}
	return all, err
}

func (s *mysqlSession) streamQuery(
	ctx context.Context, query string, table *relation, handler resultHandler,
) (err error) {
	// The driver reports neither a BIT's width nor AUTO_INCREMENT.
	var declared [][]string
	if table != nil {
		declared, err = s.queryStrings(ctx, "SHOW COLUMNS FROM "+table.quoteName(s))
		if err != nil {
			return err
		}
	}
	var (
		columns []column
		readers []mysqlReader
		values  []envelope.Value
		arena   envelope.Arena
	)
	onColumns := func(rows driver.Rows) error {
		for i, name := range rows.Columns() {
			var declaredType, extra string
			if index := slices.IndexFunc(declared, func(row []string) bool { return row[0] == name }); index >= 0 {
				declaredType = declared[index][1]
				extra = declared[index][5]
			}
			c, reader := s.describeColumn(rows.(mysqlRows), i, declaredType)
			c.name = name
			c.isAutoIncrement = strings.Contains(extra, "auto_increment")
			columns = append(columns, c)
			readers = append(readers, reader)
		}
		if len(columns) == 0 {
			return errs.PollQueryNotSelect.Errorf("the query returns no columns").WithRemedy("use a plain SELECT")
		}
		values = make([]envelope.Value, len(columns))
		return handler.onColumns(columns)
	}
	return s.scanRows(ctx, query, onColumns, func(row []driver.Value) (err error) {
		arena.Reset()
		for i, value := range row {
			if value == nil {
				values[i] = envelope.Null()
				continue
			}
			values[i], err = readers[i](value, &arena)
			if err != nil {
				return withColumn(err, columns[i].name)
			}
		}
		return handler.onRow(values)
	})
}
