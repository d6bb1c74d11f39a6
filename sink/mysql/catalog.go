package mysql

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/relational"
)

const (
	findTableQuery = `SELECT table_schema, table_name, engine,
			(SELECT transactions FROM information_schema.engines e WHERE e.engine = t.engine)
		FROM information_schema.tables t WHERE %s`
	columnsQuery = `SELECT table_name, column_name, column_type, collation_name, is_nullable, generation_expression,
			column_comment, COALESCE(column_default, 'NULL') = 'NULL' AND extra = ''
		FROM information_schema.columns WHERE %s ORDER BY ordinal_position`
	uniqueIndexesQuery = `SELECT table_name, index_name, column_name, sub_part FROM information_schema.statistics
		WHERE %s AND non_unique = 0 ORDER BY index_name, seq_in_index`
)

// catalog implements [relational.Catalog].
type catalog struct {
	executor *executor
	server   serverInfo
}

func (c *catalog) HasMetadataTables(ctx context.Context) (bool, error) {
	rows, err := c.executor.Query(ctx,
		"SELECT 1 FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = 'walclock_version'")
	return len(rows) > 0, err
}

func (c *catalog) ListInternalTables(ctx context.Context) ([][]string, error) {
	return c.executor.Query(ctx, `SELECT table_name FROM information_schema.tables
		WHERE table_schema = DATABASE() AND LEFT(table_name, 9) = 'walclock_' ORDER BY 1`)
}

func buildNameCondition(name driver.TableName) string {
	return fmt.Sprintf("table_schema = %s AND table_name = %s", quoteLiteral(name.Schema), quoteLiteral(name.Name))
}

// findTable returns the table's row of findTableQuery, or nil.
func (c *catalog) findTable(ctx context.Context, name driver.TableName) ([]string, error) {
	schemaCondition := "LOWER(table_schema) = LOWER(" + quoteLiteral(name.Schema) + ")"
	if name.Schema == c.server.defaultDatabase {
		schemaCondition = "table_schema = " + quoteLiteral(name.Schema)
	}
	caseInsensitiveCondition := schemaCondition + " AND LOWER(table_name) = LOWER(" + quoteLiteral(name.Name) + ")"
	isExactMatch := func(row []string) bool { return row[0] == name.Schema && row[1] == name.Name }
	isCaseInsensitiveMatch := func(row []string) bool {
		return strings.EqualFold(row[0], name.Schema) && strings.EqualFold(row[1], name.Name)
	}
	for _, condition := range []string{buildNameCondition(name), caseInsensitiveCondition} {
		rows, err := c.executor.Query(ctx, fmt.Sprintf(findTableQuery, condition))
		if err != nil {
			return nil, err
		}
		// The collation of information_schema may also ignore accents.
		for _, isMatch := range []func([]string) bool{isExactMatch, isCaseInsensitiveMatch} {
			if index := slices.IndexFunc(rows, isMatch); index >= 0 {
				return rows[index], nil
			}
		}
	}
	return nil, nil
}

// queryTableRows runs query, whose first column is table_name, for exactly the table name, and omits that column.
func (c *catalog) queryTableRows(
	ctx context.Context, query string, name driver.TableName,
) (result [][]string, err error) {
	rows, err := c.executor.Query(ctx, fmt.Sprintf(query, buildNameCondition(name)))
	for _, row := range rows {
		if row[0] == name.Name {
			result = append(result, row[1:])
		}
	}
	return result, err
}

func (c *catalog) DescribeTable(ctx context.Context, name driver.TableName) (*driver.Table, error) {
	name.Schema = cmp.Or(name.Schema, c.server.defaultDatabase)
	found, err := c.findTable(ctx, name)
	if found == nil {
		return nil, err
	}
	name = driver.TableName{Schema: found[0], Name: found[1]}
	engine := found[2] // empty for a view
	if found[3] == "NO" {
		return nil, errs.SQLTargetEngineUnsupported.
			Errorf("the table %s has the engine %s, which has no transactions", name, engine).
			WithRemedy("ALTER TABLE %s ENGINE = InnoDB", dialect.TableSQL(name))
	}
	columns, err := c.listColumns(ctx, name)
	if err != nil {
		return nil, err
	}
	indexes, err := c.listUniqueIndexes(ctx, name)
	properties := &driver.TableProperties{IsOrdinary: engine != "", UniqueIndexes: indexes}
	return &driver.Table{Name: name, Columns: columns, Properties: properties}, err
}

func (c *catalog) listColumns(ctx context.Context, name driver.TableName) (columns []driver.TableColumn, err error) {
	rows, err := c.queryTableRows(ctx, columnsQuery, name)
	for _, row := range rows {
		dataType := parseType(row[1], row[2])
		columns = append(columns, driver.TableColumn{
			Name:        row[0],
			Type:        dataType.SQL,
			DataType:    dataType,
			NotNull:     row[3] == "NO",
			IsGenerated: row[4] != "",
			IsZoneAware: dataType.Class == driver.ClassInstant,
			Comment:     row[5],
			// Setting a comment redefines the column, which would lose its default and other attributes.
			IsCommentable: row[6] == "1",
		})
	}
	return columns, err
}

func (c *catalog) listUniqueIndexes(
	ctx context.Context, name driver.TableName,
) (indexes []driver.UniqueIndex, err error) {
	rows, err := c.queryTableRows(ctx, uniqueIndexesQuery, name)
	for i, row := range rows {
		if i == 0 || rows[i-1][0] != row[0] {
			indexes = append(indexes, driver.UniqueIndex{Name: row[0], IsPrimary: row[0] == "PRIMARY"})
		}
		index := &indexes[len(indexes)-1]
		index.Columns = append(index.Columns, row[1])
		if row[2] != "" {
			index.PrefixColumn = row[1]
		}
	}
	return indexes, err
}

func (c *catalog) CreateTable(
	ctx context.Context, name driver.TableName, columns []driver.TypedColumn, key []string,
) error {
	definitions := relational.JoinList(columns, buildColumnDefinition)
	if len(key) > 0 {
		definitions += ", PRIMARY KEY (" + relational.JoinList(key, quoteIdentifier) + ")"
	}
	statement := fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (%s) ENGINE = InnoDB ROW_FORMAT = DYNAMIC COLLATE %s",
		dialect.TableSQL(name), definitions, c.server.exactCollation)
	return c.executor.Exec(ctx, statement)
}

// AlterTable applies alteration in one atomic statement.
func (c *catalog) AlterTable(ctx context.Context, table *driver.Table, alteration driver.TableAlteration) error {
	var clauses []string
	for _, column := range table.Columns {
		if clause := buildChangeClause(column, alteration); clause != "" {
			clauses = append(clauses, clause)
		}
	}
	for _, column := range alteration.Add {
		clauses = append(clauses, "ADD "+buildColumnDefinition(column))
	}
	return c.executor.Exec(ctx, "ALTER TABLE "+dialect.TableSQL(table.Name)+" "+strings.Join(clauses, ", "))
}

// buildChangeClause returns the clause that applies alteration to the column existing, or "" if that is unaffected.
func buildChangeClause(existing driver.TableColumn, alteration driver.TableAlteration) string {
	name := existing.Name
	sqlType := existing.Type
	comment := existing.Comment
	for _, rename := range alteration.Rename {
		if rename.From == existing.Name {
			name = rename.To
		}
	}
	for _, column := range alteration.ChangeType {
		if column.Name == name {
			sqlType = column.Type
			comment = cmp.Or(driver.BuildComment(column.Schema), comment)
		}
	}
	for _, column := range alteration.Comment {
		if column.Name == name {
			comment = driver.BuildComment(column.Schema)
		}
	}
	dropsNotNull := slices.Contains(alteration.DropNotNull, name)
	nullability := "NULL"
	if existing.NotNull && !dropsNotNull {
		nullability = "NOT NULL"
	}
	oldName := quoteIdentifier(existing.Name)
	switch {
	case sqlType != existing.Type || dropsNotNull || comment != existing.Comment:
		return appendComment(fmt.Sprintf("CHANGE %s %s %s %s", oldName, quoteIdentifier(name), sqlType, nullability),
			comment)
	case name != existing.Name:
		return fmt.Sprintf("RENAME COLUMN %s TO %s", oldName, quoteIdentifier(name))
	}
	return ""
}

func buildColumnDefinition(column driver.TypedColumn) string {
	return appendComment(quoteIdentifier(column.Name)+" "+column.Type, driver.BuildComment(column.Schema))
}

func appendComment(definition, comment string) string {
	if comment == "" {
		return definition
	}
	return definition + " COMMENT " + quoteLiteral(comment)
}
