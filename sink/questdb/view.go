package questdb

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/relational"
)

const viewSuffix = "_current"

// sinceTruncateQuery selects the changes that follow the last truncate. Offsets order nothing across partitions, so
// there an external producer's truncate is ordered by time. Rows that predate the system columns have no position.
const sinceTruncateQuery = `SELECT h.* FROM %[1]s h CROSS JOIN (
 SELECT max(_lsn) l, max(_seq) s, max(_marked_at) t, first(_source::varchar) o FROM
  (SELECT _lsn, _seq, m.%[2]s _marked_at, _source FROM %[1]s m WHERE _truncate ORDER BY _lsn DESC, _seq DESC LIMIT 1)) x
WHERE NOT h._truncate AND (x.l IS NULL OR h._lsn > x.l OR (h._lsn = x.l AND
 CASE WHEN x.l = 0 AND h._source::varchar <> x.o THEN h.%[2]s > x.t ELSE h._seq > x.s END))`

// currentByKeyQuery selects each key's last change by position. The designated timestamp need not be monotonic.
const currentByKeyQuery = `SELECT %[1]s FROM (
SELECT *, row_number() OVER (PARTITION BY %[2]s ORDER BY _lsn DESC, _seq DESC) %[4]srank FROM (%[3]s) r
) r WHERE %[4]srank = 1 AND NOT _deleted`

// currentByCountQuery is for keyless tables: a row exists as many times as it was written and not deleted.
const currentByCountQuery = `SELECT %[1]s FROM (
SELECT *, row_number() OVER (PARTITION BY %[2]s ORDER BY _deleted) %[4]srank,
 sum(%[4]ssign) OVER (PARTITION BY %[2]s) %[4]scopies
FROM (SELECT *, CASE WHEN _deleted THEN -1 ELSE 1 END %[4]ssign FROM (%[3]s)) r
) r WHERE %[4]srank <= %[4]scopies AND NOT _deleted`

// currentView defines the view of a table's current rows.
type currentView struct {
	table, designated string
	columns           []string
	// identity holds the key's columns, or if isKeyless all the columns that the source has.
	identity  []string
	isKeyless bool
}

func (v *currentView) buildQuery() string {
	template := currentByKeyQuery
	if v.isKeyless {
		template = currentByCountQuery
	}
	changes := fmt.Sprintf(sinceTruncateQuery, quoteIdentifier(v.table), quoteIdentifier(v.designated))
	selected := relational.JoinList(v.columns, buildSelectItem)
	identity := relational.JoinList(v.identity, qualifyColumn)
	return fmt.Sprintf(template, selected, identity, changes, chooseAliasPrefix(v.columns))
}

// viewManager creates and replaces the views of current rows.
type viewManager struct {
	client *client
	// queriesByTable holds the query that this session has given each view, by table name.
	queriesByTable map[string]string
}

func (v *viewManager) replaceView(ctx context.Context, name, query string) error {
	return v.client.execDDL(ctx, "CREATE OR REPLACE VIEW "+quoteIdentifier(name)+" AS ("+query+")")
}

func listKeyColumns(binding *driver.Binding) []driver.BoundColumn {
	return slices.DeleteFunc(slices.Clone(binding.Columns), func(c driver.BoundColumn) bool { return !c.IsKey })
}

// defineView updates the view of current rows to the table's columns and the row schema's key.
func (v *viewManager) defineView(ctx context.Context, binding *driver.Binding) error {
	t := binding.Table.TimeSeries
	keys := listKeyColumns(binding)
	view := currentView{table: t.Name, designated: t.DesignatedTimestamp, isKeyless: len(keys) == 0}
	if view.isKeyless {
		keys = binding.Columns
	}
	for _, key := range keys {
		view.identity = append(view.identity, key.Target.Name)
	}
	view.columns = listColumnNames(binding.Table)
	sql := view.buildQuery()
	if len(keys) == 0 || binding.IsOutdated || v.queriesByTable[t.Name] == sql {
		return nil
	}
	name := t.Name + viewSuffix
	existingObjects, err := v.client.query(ctx,
		fmt.Sprintf(`SELECT view_sql::varchar FROM views() WHERE lower(view_name) = lower(%s)
		UNION ALL SELECT ''::varchar FROM tables() WHERE table_type <> 'V' AND lower(table_name) = lower(%[1]s)`,
			quoteLiteral(name)))
	if err != nil {
		return err
	}
	if len(existingObjects) > 0 && !strings.Contains(existingObjects[0][0].text, "h."+truncateColumn) {
		return errs.QuestDBViewNameConflict.Errorf(
			"the name %s, which the view of current rows needs, is already used in QuestDB", name).
			WithRemedy("rename that table or view, or write to a table of another name")
	}
	v.queriesByTable[t.Name] = sql
	return v.replaceView(ctx, name, sql)
}
