package questdb

import (
	"context"
	"regexp"
	"strings"

	"github.com/walclock/walclock/sink/driver"
)

// unqualifiedView matches the definitions of the first release, whose unqualified column names QuestDB may resolve to
// functions. Its groups are the columns, the row's identity, the ordering column, the table and its designated
// timestamp.
var unqualifiedView = regexp.MustCompile(`(?s)^\W*SELECT ("[^\n]*") FROM \(\s*` +
	`SELECT \*, row_number\(\) OVER \(PARTITION BY ("[^()]*") ORDER BY (_lsn|_deleted)\b` +
	`.*SELECT h\.\* FROM "([^"]*)" h CROSS JOIN .* max\("([^"]*)"\) t,`)

// upgradeViews redefines the connector's views that match unqualifiedView, without waiting for a row of their tables.
func (v *viewManager) upgradeViews(ctx context.Context, metadata []driver.TableMetadata) error {
	if len(metadata) == 0 {
		return nil
	}
	isOwnTable := map[string]bool{}
	for _, entry := range metadata {
		isOwnTable[sanitizeTableName(entry.Target)] = true
	}
	definitions, err := v.client.query(ctx,
		`SELECT view_name, view_sql FROM views() WHERE view_sql LIKE '%PARTITION BY "%'`)
	if err != nil {
		return err
	}
	for _, definition := range definitions {
		name := definition[0].text
		view := parseUnqualifiedView(definition[1].text)
		if view == nil || !isOwnTable[view.table] || name != view.table+viewSuffix {
			continue
		}
		if err := v.replaceView(ctx, name, view.buildQuery()); err != nil {
			return err
		}
	}
	return nil
}

// parseUnqualifiedView returns nil if query does not match unqualifiedView.
func parseUnqualifiedView(query string) *currentView {
	groups := unqualifiedView.FindStringSubmatch(query)
	if groups == nil {
		return nil
	}
	splitNames := func(list string) []string { return strings.Split(strings.Trim(list, `"`), `", "`) }
	return &currentView{
		columns: splitNames(groups[1]), identity: splitNames(groups[2]), isKeyless: groups[3] == deletedColumn,
		table: groups[4], designated: groups[5],
	}
}
