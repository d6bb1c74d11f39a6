package postgres

import (
	"cmp"
	"context"
	"fmt"

	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/relational"
)

const createPrivilegesQuery = `SELECT current_user, current_database(),
		has_database_privilege(current_database(), 'CREATE'), nspname,
		has_schema_privilege(n.oid, 'CREATE') AND has_schema_privilege(n.oid, 'USAGE')
	FROM (SELECT) one LEFT JOIN pg_namespace n ON lower(nspname) = lower(%s) ORDER BY nspname <> %[1]s`

// tablePrivilegesQuery selects the user, whether it has USAGE on the schema, and the privileges that it lacks.
const tablePrivilegesQuery = `SELECT current_user, has_schema_privilege(n.oid, 'USAGE'),
		(SELECT string_agg(p, ', ') FROM unnest(ARRAY[%s]) p WHERE NOT
			CASE p WHEN 'DELETE' THEN has_table_privilege(c.oid, p) ELSE has_any_column_privilege(c.oid, p) END)
	FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = %s AND relname = %s`

// privilegeChecker implements [relational.PrivilegeChecker].
type privilegeChecker struct {
	executor *executor
	server   serverInfo
}

func (c *privilegeChecker) CheckCreate(ctx context.Context, name driver.TableName) error {
	schema := cmp.Or(name.Schema, c.server.defaultSchema)
	rows, err := c.executor.Query(ctx, fmt.Sprintf(createPrivilegesQuery, quoteLiteral(schema)))
	if err != nil {
		return err
	}
	user := quoteIdentifier(rows[0][0])
	database := rows[0][1]
	canCreateSchema := rows[0][2] == "t"
	existingSchema := rows[0][3]
	canCreateTable := rows[0][4] == "t"
	switch {
	case existingSchema == "" && !canCreateSchema:
		err = errs.SQLTargetPrivilegeMissing.Errorf("the sink's user may not create the schema %s in the target",
			schema).
			WithRemedy("GRANT CREATE ON DATABASE %s TO %s;", quoteIdentifier(database), user)
	case existingSchema != "" && !canCreateTable:
		err = errs.SQLTargetPrivilegeMissing.
			Errorf("the sink's user may not create tables in the target's schema %s", existingSchema).
			WithRemedy("GRANT USAGE, CREATE ON SCHEMA %s TO %s;", quoteIdentifier(existingSchema), user)
	}
	return errs.Join(err, c.checkWritable(ctx))
}

func (c *privilegeChecker) CheckTablePrivileges(ctx context.Context, table *driver.Table, privileges []string) error {
	name := table.Name
	rows, err := c.executor.Query(ctx, fmt.Sprintf(tablePrivilegesQuery,
		relational.JoinList(privileges, quoteLiteral), quoteLiteral(name.Schema), quoteLiteral(name.Name)))
	if len(rows) == 0 {
		return err
	}
	user := quoteIdentifier(rows[0][0])
	canUseSchema := rows[0][1] == "t"
	missing := rows[0][2]
	failures := []error{c.checkWritable(ctx)}
	if !canUseSchema {
		failures = append(failures, errs.SQLTargetPrivilegeMissing.
			Errorf("the sink's user may not use the target's schema %s", name.Schema).
			WithRemedy("GRANT USAGE ON SCHEMA %s TO %s;", quoteIdentifier(name.Schema), user))
	}
	if missing != "" {
		failures = append(failures, errs.SQLTargetPrivilegeMissing.
			Errorf("the sink's user lacks %s on %s in the target", missing, name).
			WithRemedy("GRANT %s ON %s TO %s;", missing, dialect.TableSQL(name), user))
	}
	return errs.Join(failures...)
}

// checkWritable returns a retryable error for a read-only server, since a standby may be about to be promoted.
func (c *privilegeChecker) checkWritable(ctx context.Context) error {
	rows, err := c.executor.Query(ctx,
		"SELECT pg_is_in_recovery(), current_setting('transaction_read_only'), current_user")
	switch {
	case err != nil:
		return err
	case rows[0][0] == "t":
		return fmt.Errorf("the target %s is a standby, which accepts no writes", c.executor.conn.Conn().RemoteAddr())
	case rows[0][1] == "on":
		return fmt.Errorf("the target is read-only for this user. "+
			"Remedy: ALTER ROLE %s SET default_transaction_read_only = off;", quoteIdentifier(rows[0][2]))
	}
	return nil
}
