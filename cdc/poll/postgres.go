package poll

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/connect"
	"github.com/walclock/walclock/envelope/pgtext"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/pgclient"
)

type postgresSession struct {
	conn *pgconn.PgConn
	// moneyScale is the scale of money under the database's own lc_monetary.
	moneyScale string
	// standbySnapshots are the snapshots that still have open transactions, oldest first.
	standbySnapshots []standbySnapshot
}

const postgresSettings = pgtext.SessionSettings + `
	SET standard_conforming_strings = on; SET statement_timeout = 0; SET default_transaction_read_only = on;`

func connectPostgres(ctx context.Context, cfg *Config) (session, error) {
	conn, err := pgclient.Connect(ctx, cfg.GetPostgresConfig)
	if err != nil {
		return nil, classifyPostgresError("connect to PostgreSQL", err)
	}
	s := &postgresSession{conn: conn}
	if err := s.applySettings(ctx, cfg.Isolation); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *postgresSession) applySettings(ctx context.Context, isolation string) error {
	rows, err := s.queryStrings(ctx, "SELECT scale(1::money::numeric)")
	if err != nil {
		return err
	}
	settings := postgresSettings
	// Money is stored as a count of the smallest unit, so a query's casts are right only with the database's own scale.
	s.moneyScale = string(rows[0][0])
	if s.moneyScale != "2" {
		settings += "RESET lc_monetary;"
	}
	if isolation != "" {
		settings += "SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL " + isolation
	}
	return classifyPostgresError("apply the session settings", pgclient.Exec(ctx, s.conn, settings))
}

// classifyPostgresError returns a fatal error if err is permanent, and otherwise wraps a non-nil err with operation.
func classifyPostgresError(operation string, err error) error {
	if err == nil {
		return nil
	}
	if serverErr, ok := pgclient.AsServerError(err); ok {
		if fatal := classifySQLState(serverErr.Code, serverErr.Message); fatal != nil {
			return fatal
		}
	}
	return fmt.Errorf("%s: %w", operation, err)
}

func (s *postgresSession) close() { pgclient.Close(s.conn) }

func (s *postgresSession) quoteIdentifier(identifier string) string {
	return pgx.Identifier{identifier}.Sanitize()
}

func (s *postgresSession) queryStrings(ctx context.Context, query string, arguments ...[]byte) ([][][]byte, error) {
	result := s.conn.ExecParams(ctx, query, arguments, nil, nil, nil).Read()
	return result.Rows, classifyPostgresError("query the server's metadata", result.Err)
}

func (s *postgresSession) readClockMicros(ctx context.Context) (int64, error) {
	rows, err := s.queryStrings(ctx, `SELECT (extract(epoch FROM now()) * 1000000)::int8`)
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(string(rows[0][0]), 10, 64)
}

func (s *postgresSession) listRelations(ctx context.Context) ([]relation, error) {
	rows, err := s.queryStrings(ctx, `
		SELECT current_database(), nspname, relname,
			CASE relkind WHEN 'r' THEN 'TABLE' WHEN 'p' THEN 'PARTITIONED TABLE'
			WHEN 'v' THEN 'VIEW' WHEN 'm' THEN 'MATERIALIZED VIEW' ELSE 'FOREIGN TABLE' END
		FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
		WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname !~ '^pg_' AND nspname <> 'information_schema'
		ORDER BY 2, 3`)
	var all []relation
	for _, row := range rows {
		all = append(all, relation{
			catalog: string(row[0]), schema: string(row[1]), name: string(row[2]), kind: string(row[3]),
		})
	}
	return all, err
}

func (s *postgresSession) streamQuery(ctx context.Context, query string, table *relation, handler resultHandler) error {
	described, err := s.conn.Prepare(ctx, "", query, nil)
	if err != nil {
		return classifyPostgresError("prepare the query", err)
	}
	if len(described.ParamOIDs) > 0 || len(described.Fields) == 0 {
		return errs.PollQueryNotSelect.Errorf("the query has parameters or returns no columns").
			WithRemedy("use a plain SELECT")
	}
	columns, err := s.describeColumns(ctx, described.Fields, table == nil && mayAddNulls(query))
	if err != nil {
		return err
	}
	if err := handler.onColumns(columns); err != nil {
		return err
	}
	parsers := make([]func([]byte, *envelope.Arena) (envelope.Value, error), len(columns))
	for i, c := range columns {
		parsers[i] = pgtext.NewParser(newBaseSchema(c))
	}

	rows := s.conn.ExecParams(ctx, query, nil, nil, nil, nil)
	if fields := rows.FieldDescriptions(); fields != nil && !slices.Equal(fields, described.Fields) {
		return errColumnsChanged
	}
	var arena envelope.Arena
	values := make([]envelope.Value, len(columns))
	for rows.NextRow() {
		arena.Reset()
		for i, text := range rows.Values() {
			if text == nil {
				values[i] = envelope.Null()
				continue
			}
			values[i], err = parsers[i](text, &arena)
			if err != nil {
				return withColumn(err, columns[i].name)
			}
		}
		if err := handler.onRow(values); err != nil {
			return err
		}
	}
	_, err = rows.Close()
	return classifyPostgresError("run the query", err)
}

// describeColumns looks up a result's columns. A direct reference to a table column inherits its NOT NULL, unless
// addsNulls is true.
func (s *postgresSession) describeColumns(
	ctx context.Context, fields []pgconn.FieldDescription, addsNulls bool,
) ([]column, error) {
	var types, tables, numbers []string
	for _, field := range fields {
		types = append(types, fmt.Sprint(field.DataTypeOID))
		tables = append(tables, fmt.Sprint(field.TableOID))
		numbers = append(numbers, fmt.Sprint(int16(field.TableAttributeNumber)))
	}
	array := func(items []string) []byte { return []byte("{" + strings.Join(items, ",") + "}") }
	rows, err := s.queryStrings(ctx, `
		SELECT CASE nspname WHEN 'pg_catalog' THEN typname::text ELSE format('%I.%I', nspname, typname) END, attnotnull,
			attidentity <> '' OR pg_get_expr(adbin, adrelid) LIKE 'nextval(%',
			(SELECT min(seqrelid::regclass::text) FROM pg_sequence WHERE seqcache > 1 AND seqrelid IN (
				SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND refclassid = classid
					AND refobjid = f.rel AND refobjsubid = f.num AND deptype = 'i'
				UNION ALL
				SELECT refobjid FROM pg_depend WHERE classid = 'pg_attrdef'::regclass AND objid = pg_attrdef.oid))
		FROM unnest($1::oid[], $2::oid[], $3::int2[]) WITH ORDINALITY AS f (type, rel, num, ordinal)
			LEFT JOIN pg_type t ON t.oid = f.type
			LEFT JOIN pg_namespace n ON n.oid = typnamespace
			LEFT JOIN pg_attribute ON attrelid = f.rel AND attnum = f.num
			LEFT JOIN pg_attrdef ON adrelid = f.rel AND adnum = f.num
		ORDER BY ordinal`, array(types), array(tables), array(numbers))
	columns := make([]column, len(rows))
	for i, row := range rows {
		columns[i] = column{
			name:            fields[i].Name,
			origin:          connect.NewOrigin(string(row[0]), fields[i].TypeModifier),
			isNullable:      addsNulls || string(row[1]) != "t",
			isAutoIncrement: string(row[2]) == "t",

			cachedSequence: string(row[3]),
		}
		if columns[i].origin.Type == "money" && s.moneyScale != "2" {
			return nil, errs.PollMoneyScale.Errorf("the source's lc_monetary gives money a scale of %s, expected 2",
				s.moneyScale).
				WithColumn(fields[i].Name).WithRemedy("cast the column to numeric in a query or a view")
		}
		if columns[i].origin.Type == "interval" { // polled as text, which has no precision
			columns[i].origin.Size = envelope.Unsized
		}
	}
	return columns, err
}
