package mysql

import (
	"cmp"
	"context"
	"errors"
	"strings"

	gomysql "github.com/go-sql-driver/mysql"

	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/sink/driver"
)

// privilegeChecker implements [relational.PrivilegeChecker].
type privilegeChecker struct {
	executor *executor
	server   serverInfo
}

// CheckCreate also checks the privileges to write the table, which creating it does not grant.
func (c *privilegeChecker) CheckCreate(ctx context.Context, name driver.TableName) error {
	return c.checkPrivileges(ctx, name, "id", []string{"CREATE", "SELECT", "INSERT", "UPDATE", "DELETE"})
}

func (c *privilegeChecker) CheckTablePrivileges(ctx context.Context, table *driver.Table, privileges []string) error {
	return c.checkPrivileges(ctx, table.Name, table.Columns[0].Name, privileges)
}

// checkPrivileges prepares a statement for each of privileges and runs none, so that the server itself evaluates
// grants, wildcards and roles. column is any column of the table.
func (c *privilegeChecker) checkPrivileges(
	ctx context.Context, name driver.TableName, column string, privileges []string,
) error {
	table := dialect.TableSQL(name)
	database := cmp.Or(name.Schema, c.server.defaultDatabase)
	statements := map[string]string{
		"CREATE": "CREATE TABLE " + table + " (id INT PRIMARY KEY)",
		"SELECT": "SELECT 1 FROM " + table,
		"DELETE": "DELETE FROM " + table,
		"INSERT": "INSERT INTO " + table + " (" + quoteIdentifier(column) + ") VALUES (DEFAULT)",
		"UPDATE": "UPDATE " + table + " SET " + quoteIdentifier(column) + " = DEFAULT",
	}
	var missing []string
	for _, privilege := range privileges {
		prepared, err := c.executor.conn.PrepareContext(ctx, statements[privilege])
		serverErr, isServerError := errors.AsType[*gomysql.MySQLError](err)
		switch {
		case err == nil:
			_ = prepared.Close() // otherwise it is released with the connection
		case !isServerError:
			return err
		case serverErr.Number == erBadDB:
			return errs.SQLTargetDatabaseMissing.Errorf("the target has no database %s", database).
				WithRemedy("CREATE DATABASE %s; or change the table name format, in which a dot separates the "+
					"database from the table", quoteIdentifier(database))
		case serverErr.Number == erDBAccessDenied || serverErr.Number == erTableAccessDenied:
			missing = append(missing, privilege)
		}
	}
	if missing == nil {
		return nil
	}
	account, err := c.queryAccount(ctx)
	if err != nil {
		return err
	}
	return errs.SQLTargetPrivilegeMissing.
		Errorf("the sink's user lacks %s in the target's database %s", strings.Join(missing, ", "), database).
		WithRemedy("GRANT SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER, DROP, CREATE TEMPORARY TABLES ON %s.* TO %s;",
			quoteIdentifier(database), account)
}

// queryAccount returns the session's account as user@host, quoted for GRANT.
func (c *privilegeChecker) queryAccount(ctx context.Context) (string, error) {
	rows, err := c.executor.Query(ctx, "SELECT CURRENT_USER()")
	if err != nil {
		return "", err
	}
	user, host, _ := strings.CutLast(rows[0][0], "@")
	return quoteIdentifier(user) + "@" + quoteIdentifier(host), nil
}
