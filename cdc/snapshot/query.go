package snapshot

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/walclock/walclock/cdc/catalog"
	"github.com/walclock/walclock/cdc/event"
	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/internal/errs"
)

const selectOverridesKey = "snapshot.select.statement.overrides"

// tableQuery builds the SQL that reads a table as the publication sends it. Snapshots, samples and the [TableReader]
// all read through it.
type tableQuery struct {
	relation *catalog.Relation
	schema   *catalog.TableSchema
	plan     *event.Plan
	// publicationFilter is the publication's row filter, or "".
	publicationFilter string
	// override is the user's own query, or "". overrideColumns holds the published columns that it returns.
	override        string
	overrideColumns []string
}

// newTableQuery returns the query for r as compiler.Catalog shows it, without its override and its row filter.
func newTableQuery(compiler event.Compiler, r *catalog.Relation) (*tableQuery, error) {
	plan, err := compiler.CompileRelation(r)
	if err != nil {
		return nil, err
	}
	return &tableQuery{relation: r, schema: plan.TableSchema, plan: plan}, nil
}

// formatTableName names the table without its inheriting children.
func (q *tableQuery) formatTableName() string {
	if q.relation.IsPartitioned {
		return q.relation.Name.Quote()
	}
	return "ONLY " + q.relation.Name.Quote()
}

// canReadSystemColumns is false for an override, and for a user who may read only some columns.
func (q *tableQuery) canReadSystemColumns() bool { return q.override == "" && q.relation.CanSelect }

// formatSelect returns the SELECT clause. It has NULL for each column that no record shows.
func (q *tableQuery) formatSelect() string {
	expressions := make([]string, len(q.schema.Columns))
	for i, column := range q.schema.Columns {
		expressions[i] = "NULL"
		if q.plan.ReadsColumn(i) || slices.Contains(q.overrideColumns, column.Name) {
			expressions[i] = sourcedb.QuoteIdentifier(column.Name)
		}
	}
	return "SELECT " + strings.Join(expressions, ", ")
}

// formatFrom returns the FROM and WHERE clauses for the published rows that satisfy all conditions.
func (q *tableQuery) formatFrom(conditions ...string) string {
	from := " FROM " + q.formatTableName()
	if q.override != "" {
		from = " FROM (" + q.override + "\n) q"
	}
	if q.publicationFilter != "" {
		conditions = append(slices.Clip(conditions), "("+q.publicationFilter+")")
	}
	if len(conditions) == 0 {
		return from
	}
	return from + " WHERE " + strings.Join(conditions, " AND ")
}

// formatMissingKeys returns the query for those of keys that no row has, or "" if they cannot become deletes.
func (q *tableQuery) formatMissingKeys(keys [][]string) string {
	if !q.plan.AcceptsKeys(keys) || !q.plan.CanDeleteByKey() || q.override != "" {
		return ""
	}
	keyColumns := q.plan.ListQuotedKeyColumns()
	var typedNulls, requestedColumns []string
	for i, column := range keyColumns {
		typedNulls = append(typedNulls, fmt.Sprintf("(SELECT %s FROM %s LIMIT 0)", column, q.formatTableName()))
		requestedColumns = append(requestedColumns, fmt.Sprint("requested.column", i+1))
	}
	isMatch := fmt.Sprintf("(%s) = (%s)", strings.Join(keyColumns, ", "), strings.Join(requestedColumns, ", "))
	if q.publicationFilter != "" {
		isMatch += " AND (" + q.publicationFilter + ")"
	}
	// The first row, of NULLs, gives the others their types.
	return fmt.Sprintf("SELECT DISTINCT * FROM (VALUES (%s), %s) requested WHERE column1 IS NOT NULL "+
		"AND NOT EXISTS (SELECT FROM %s stored WHERE %s)",
		strings.Join(typedNulls, ", "), event.FormatKeyRows(keys), q.formatTableName(), isMatch)
}

// loadQueryClauses sets the override and the publication's row filter of each query.
func loadQueryClauses(ctx context.Context, conn *sourcedb.Conn, compiler event.Compiler, queries ...*tableQuery) error {
	byMemberOID := map[uint32]*tableQuery{}
	for _, q := range queries {
		if q.schema.HasRowFilter {
			byMemberOID[q.schema.MemberOID] = q
		}
		q.override = getOverride(compiler.Config, q.relation.Name)
		if q.override == "" {
			continue
		}
		plan, err := compiler.Compile(q.relation.Name, q.schema)
		if err != nil {
			return err
		}
		q.overrideColumns, err = listOverrideColumns(ctx, conn, plan, q.override)
		if err != nil {
			return err
		}
	}
	if len(byMemberOID) == 0 {
		return nil
	}
	const query = "SELECT oid, pg_get_expr(prqual, prrelid) FROM pg_publication_rel WHERE oid = ANY($1)"
	var memberOID uint32
	var filter string
	args := []any{slices.Collect(maps.Keys(byMemberOID))}
	err := conn.ForEachRow(ctx, query, args, []any{&memberOID, &filter}, func() {
		byMemberOID[memberOID].publicationFilter = filter
	})
	if err != nil {
		return fmt.Errorf("read the publication's row filters: %w", err)
	}
	return nil
}

func getOverride(config *settings.Config, name catalog.TableName) string {
	return config.Snapshot.SelectOverrides[strings.ToLower(name.String())]
}

// CheckOverride rejects the user's own query for plan's table, if there is one, unless it returns every column that the
// records need.
func CheckOverride(ctx context.Context, conn *sourcedb.Conn, config *settings.Config, plan *event.Plan) error {
	override := getOverride(config, plan.Name)
	if override == "" {
		return nil
	}
	_, err := listOverrideColumns(ctx, conn, plan, override)
	return err
}

func listOverrideColumns(
	ctx context.Context, conn *sourcedb.Conn, plan *event.Plan, override string,
) (names []string, err error) {
	statement, err := conn.Describe(ctx, override)
	if err != nil {
		return nil, sourcedb.ClassifyConfigSQLError(selectOverridesKey, err)
	}
	for i, column := range plan.TableSchema.Columns {
		isColumn := func(field pgconn.FieldDescription) bool { return field.Name == column.Name }
		if slices.ContainsFunc(statement.Fields, isColumn) {
			names = append(names, column.Name)
		} else if plan.ReadsColumn(i) {
			const cause = "the query in " + selectOverridesKey + " does not return the column"
			return nil, plan.Name.Errorf(errs.SnapshotOverrideIncomplete, cause).WithColumn(column.Name).
				WithRemedy("add it to the query, or omit it from the changes too with column.exclude.list")
		}
	}
	return names, nil
}

// readRows runs sql without a timeout, and calls onRow with the text of each row, which is valid during that call.
// If onRow fails, the statement is canceled and its error is returned.
func readRows(ctx context.Context, conn *sourcedb.Conn, sql string, onRow func(fields [][]byte) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	result := conn.Raw.PgConn().ExecParams(ctx, sql, nil, nil, nil, nil)
	for result.NextRow() {
		if err := onRow(result.Values()); err != nil {
			cancel()
			_, _ = result.Close() // it reports the cancellation
			return err
		}
	}
	_, err := result.Close()
	return err
}
