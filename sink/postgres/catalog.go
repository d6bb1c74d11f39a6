package postgres

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/relational"
)

// findTableQuery prefers the exact name, and then the schemas in the order of the search path.
const findTableQuery = `SELECT c.oid, nspname, relname, relkind IN ('r', 'p') AND NOT relrowsecurity AND NOT relhasrules
	FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
	WHERE relkind IN ('r', 'p', 'v', 'f') AND %s AND %s
	ORDER BY relname <> %s, nspname <> %s, array_position(current_schemas(false), nspname), relname LIMIT 1`

const columnsQuery = `SELECT attname, atttypid, atttypmod, attnotnull, attgenerated <> '', attidentity = 'a',
		(SELECT NOT collisdeterministic FROM pg_collation WHERE oid = attcollation),
		col_description(attrelid, attnum), (SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = attrelid)
	FROM pg_attribute WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped ORDER BY attnum`

const uniqueIndexesQuery = `SELECT
		CASE WHEN indisunique AND indimmediate AND indisvalid AND indpred IS NULL AND indexprs IS NULL THEN
			(SELECT json_agg(attname) FROM pg_attribute
			WHERE attrelid = indrelid AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1]))
		END,
		indexrelid::regclass, indisprimary
	FROM pg_index WHERE indrelid = %s AND (indisunique OR indisexclusion)`

// dependenciesQuery selects an enabled trigger, whether foreign keys reference the table, whether one of them has a
// referential action, and the number of tables that the table references transitively, itself included.
const dependenciesQuery = `WITH RECURSIVE referenced(oid) AS (
		SELECT %[1]s::oid
		UNION SELECT confrelid FROM pg_constraint JOIN referenced ON conrelid = referenced.oid WHERE contype = 'f')
	SELECT (SELECT min(tgname) FROM pg_trigger WHERE tgrelid = %[1]s AND tgenabled = 'O' AND NOT tgisinternal),
		count(*) > 0, bool_or(confdeltype IN ('c', 'n', 'd')), (SELECT count(*) FROM referenced)
	FROM pg_constraint WHERE contype = 'f' AND confrelid = %[1]s`

// hasMetadataTablesQuery reads pg_class, because a cached lookup may miss a table that another process has just
// created.
const hasMetadataTablesQuery = `SELECT EXISTS (
		SELECT FROM pg_class WHERE relname = 'walclock_version' AND relnamespace = n.oid)
	FROM pg_namespace n WHERE nspname = %s`

const findSchemaQuery = "SELECT nspname FROM pg_namespace WHERE lower(nspname) = lower(%s) ORDER BY nspname <> %[1]s"

// catalog implements [relational.Catalog].
type catalog struct {
	executor *executor
	server   serverInfo
	types    *typeMapper
}

func (c *catalog) HasMetadataTables(ctx context.Context) (bool, error) {
	if c.server.defaultSchema == "" {
		return false, errs.SQLTargetSchemaMissing.
			Errorf("none of the schemas on the target's search path exists for the sink's user").
			WithRemedy("create the schema and GRANT USAGE, CREATE on it, or name another with currentSchema in the URL")
	}
	rows, err := c.executor.Query(ctx, fmt.Sprintf(hasMetadataTablesQuery, quoteLiteral(c.server.defaultSchema)))
	return len(rows) > 0 && rows[0][0] == "t", err
}

func (c *catalog) ListInternalTables(ctx context.Context) ([][]string, error) {
	return c.executor.Query(ctx, `SELECT tablename FROM pg_tables WHERE tablename LIKE 'walclock\_%' AND schemaname = `+
		quoteLiteral(c.server.defaultSchema)+" ORDER BY 1")
}

// findTable returns the table's row of findTableQuery, or nil.
func (c *catalog) findTable(ctx context.Context, name driver.TableName) ([]string, error) {
	table := quoteLiteral(name.Name)
	schema := quoteLiteral(cmp.Or(name.Schema, c.server.defaultSchema))
	schemaCondition := "lower(nspname) = lower(" + schema + ")"
	if name.Schema == "" {
		schemaCondition = "nspname = ANY (current_schemas(false))"
	}
	exactName := "relname = " + table + " AND (nspname = " + schema + ")"
	caseInsensitiveName := "lower(relname) = lower(" + table + ")"
	for _, nameCondition := range []string{exactName, caseInsensitiveName} {
		rows, err := c.executor.Query(ctx, fmt.Sprintf(findTableQuery, schemaCondition, nameCondition, table, schema))
		if err != nil {
			return nil, err
		}
		if len(rows) > 0 {
			return rows[0], nil
		}
	}
	return nil, nil
}

func (c *catalog) DescribeTable(ctx context.Context, name driver.TableName) (*driver.Table, error) {
	found, err := c.findTable(ctx, name)
	if found == nil {
		return nil, err
	}
	oid := found[0]
	table := &driver.Table{
		Name:       driver.TableName{Schema: found[1], Name: found[2]},
		Properties: &driver.TableProperties{IsOrdinary: found[3] == "t"},
	}
	table.Columns, err = c.listColumns(ctx, oid)
	if err != nil {
		return nil, err
	}
	table.Properties.UniqueIndexes, err = c.listUniqueIndexes(ctx, oid)
	if err != nil || c.server.isReplicaRole {
		return table, err
	}
	return table, c.readDependencies(ctx, oid, table.Properties)
}

func (c *catalog) listColumns(ctx context.Context, tableOID string) (columns []driver.TableColumn, err error) {
	rows, err := c.executor.Query(ctx, fmt.Sprintf(columnsQuery, tableOID))
	if err != nil {
		return nil, err
	}
	for _, row := range rows {
		cached, err := c.types.describeType(ctx, typeKey{oid: parseOID(row[1]), modifier: parseInt(row[2])})
		if err != nil {
			return nil, err
		}
		dataType := *cached
		dataType.IsImmutable = row[5] == "t"
		dataType.HasInexactCollation = dataType.HasInexactCollation || row[6] == "t"
		columns = append(columns, driver.TableColumn{
			Name:          row[0],
			Type:          dataType.SQL,
			DataType:      &dataType,
			NotNull:       row[3] == "t",
			IsGenerated:   row[4] == "t",
			IsZoneAware:   dataType.Class == driver.ClassInstant,
			Comment:       row[7],
			IsCommentable: row[8] == "t",
		})
	}
	return columns, nil
}

func (c *catalog) listUniqueIndexes(ctx context.Context, tableOID string) ([]driver.UniqueIndex, error) {
	rows, err := c.executor.Query(ctx, fmt.Sprintf(uniqueIndexesQuery, tableOID))
	if err != nil {
		return nil, err
	}
	indexes := make([]driver.UniqueIndex, len(rows))
	for i, row := range rows {
		indexes[i] = driver.UniqueIndex{Name: row[1], IsPrimary: row[2] == "t"}
		if err := json.Unmarshal([]byte(cmp.Or(row[0], "null")), &indexes[i].Columns); err != nil {
			return nil, fmt.Errorf("parse the columns of index %s: %w", row[1], err)
		}
	}
	return indexes, nil
}

// readDependencies sets the properties that describe the table's triggers and foreign keys.
func (c *catalog) readDependencies(ctx context.Context, tableOID string, properties *driver.TableProperties) error {
	rows, err := c.executor.Query(ctx, fmt.Sprintf(dependenciesQuery, tableOID))
	if err != nil {
		return err
	}
	properties.ActiveTrigger = rows[0][0]
	properties.IsReferenced = rows[0][1] == "t"
	properties.HasCascades = rows[0][2] == "t"
	properties.DependencyDepth = parseInt(rows[0][3])
	return nil
}

func (c *catalog) CreateTable(
	ctx context.Context, name driver.TableName, columns []driver.TypedColumn, key []string,
) error {
	name.Schema = cmp.Or(name.Schema, c.server.defaultSchema)
	schemas, err := c.executor.Query(ctx, fmt.Sprintf(findSchemaQuery, quoteLiteral(name.Schema)))
	if err != nil {
		return err
	}
	var statements string
	if !c.executor.isInTransaction() && !c.executor.isDryRun() {
		// The lock serializes connectors that start at the same time.
		statements = fmt.Sprintf("SELECT pg_advisory_xact_lock(hashtext('walclock'), hashtext(%s)); ",
			quoteLiteral(strings.ToLower(name.Schema)))
	}
	if len(schemas) == 0 {
		statements += "CREATE SCHEMA IF NOT EXISTS " + quoteIdentifier(name.Schema) + "; "
	} else {
		name.Schema = schemas[0][0]
	}
	table := dialect.TableSQL(name)
	definitions := relational.JoinList(columns, buildColumnDefinition)
	if len(key) > 0 {
		definitions += ", PRIMARY KEY (" + relational.JoinList(key, quoteIdentifier) + ")"
	}
	statements += fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (%s); ", table, definitions)
	return c.executor.Exec(ctx, statements+buildZoneCommentsSQL(table, columns))
}

func (c *catalog) AlterTable(ctx context.Context, table *driver.Table, alteration driver.TableAlteration) error {
	name := dialect.TableSQL(table.Name)
	err := c.executor.Exec(ctx, buildAlterSQL(name, alteration))
	for i := 0; i < len(alteration.ChangeType) && err == nil; i++ {
		err = c.changeColumnType(ctx, name, alteration.ChangeType[i])
	}
	if fatal, ok := errors.AsType[*errs.FatalError](err); ok {
		// A new error, because a value that fails to convert must not count as a RowError of the current write.
		return errs.SQLTargetAlterFailed.Errorf("cannot apply the source's schema change to %s: %s", table.Name,
			fatal.Cause).
			WithColumn(fatal.Column).
			WithRemedy("%s", fatal.Remedy)
	}
	return err
}

// changeColumnType converts column by an assignment cast, or else through text, or else changes it to text.
func (c *catalog) changeColumnType(ctx context.Context, table string, column driver.TypedColumn) (err error) {
	name := quoteIdentifier(column.Name)
	throughText := fmt.Sprintf("%s USING %s::text::%[1]s", column.Type, name)
	for _, typeClause := range []string{column.Type, throughText, "text"} {
		err = c.executor.Exec(ctx,
			fmt.Sprintf("SAVEPOINT retype; ALTER TABLE %s  ALTER %s TYPE %s; RELEASE retype", table, name, typeClause))
		if !errs.IsFatal(err) {
			return err
		}
		if err := c.executor.Exec(ctx, "ROLLBACK TO retype; RELEASE retype"); err != nil {
			return err
		}
	}
	return err
}

// buildAlterSQL returns the statements for all of alteration except the type changes. table is quoted.
func buildAlterSQL(table string, alteration driver.TableAlteration) (statements string) {
	prefix := "ALTER TABLE " + table + " "
	// Temporary names allow columns to swap names.
	for i, rename := range alteration.Rename {
		statements += fmt.Sprintf("%s RENAME %s TO walclock_renaming_%d; ", prefix, quoteIdentifier(rename.From), i)
	}
	for i, rename := range alteration.Rename {
		statements += fmt.Sprintf("%s RENAME walclock_renaming_%d TO %s; ", prefix, i, quoteIdentifier(rename.To))
	}
	for _, column := range alteration.Add {
		statements += prefix + "ADD " + buildColumnDefinition(column) + "; "
	}
	for _, name := range alteration.DropNotNull {
		statements += prefix + "ALTER " + quoteIdentifier(name) + " DROP NOT NULL; "
	}
	for _, column := range alteration.Comment { // an empty comment removes the existing one
		statements += buildCommentSQL(table, column)
	}
	return statements + buildZoneCommentsSQL(table, slices.Concat(alteration.Add, alteration.ChangeType))
}

// buildZoneCommentsSQL returns the statements that comment those of columns that hold converted times.
func buildZoneCommentsSQL(table string, columns []driver.TypedColumn) (statements string) {
	for _, column := range columns {
		if driver.BuildComment(column.Schema) != "" {
			statements += buildCommentSQL(table, column.Column)
		}
	}
	return statements
}

func buildCommentSQL(table string, column driver.Column) string {
	comment := quoteLiteral(driver.BuildComment(column.Schema))
	return fmt.Sprintf("COMMENT ON COLUMN %s.%s IS %s; ", table, quoteIdentifier(column.Name), comment)
}

func buildColumnDefinition(column driver.TypedColumn) string {
	return quoteIdentifier(column.Name) + " " + column.Type
}
