package verify

import (
	"context"
	"slices"
)

// repairRows requests the differing rows from the pipeline, waits for it, and compares again.
// Only the pipeline writes to the target, so a repair is never applied out of order with a change.
func (c *comparer) repairRows(ctx context.Context, result *Table) (*Table, error) {
	if c.group.isRoutedByCommitTime() {
		result.Repair = "repair: nothing was sent, since the rows would go to the table of the present time and " +
			"leave these as they are"
		return result, nil
	}
	s := c.session
	scope := formatRowCount(int64(len(result.Differences)))
	hasExtraRow := slices.ContainsFunc(result.Differences, func(d Difference) bool { return d.Kind == Extra })
	keys := listRepairKeys(c.group, result, hasExtraRow)
	for _, table := range c.group.sources {
		isWholeTable, err := s.sourceReader.RequestRows(ctx, s.requester, table.captured, keys, hasExtraRow)
		if err != nil {
			return result, err
		}
		if isWholeTable {
			scope = "the whole table"
		}
	}
	waiter := catchUpWaiter{session: s, group: c.group, extendsOnProgress: true}
	isCaughtUp, err := waiter.waitForTarget(ctx, nil)
	if err != nil || !isCaughtUp {
		result.Repair = "repair: requested " + scope + " again, which the pipeline sends when it catches up"
		result.Reason = s.blockedReason
		return result, err
	}
	if err := c.reader.refreshTargets(ctx); err != nil {
		return result, err
	}
	result, err = c.compareRows(ctx)
	result.Repair = "repair: the pipeline sent " + scope + " again, and the tables were then compared again"
	return result, err
}

// listRepairKeys returns nil if a snapshot of the whole table is required. Where rows are routed or merged, a key does
// not identify an extra row.
func listRepairKeys(group *tableGroup, result *Table, hasExtraRow bool) [][]string {
	isKeyAmbiguous := len(group.sources) > 1 || group.getRowSchema().IsRouted
	if result.HasMore || !group.preservesKeys() || hasExtraRow && isKeyAmbiguous {
		return nil
	}
	var keys [][]*string
	for _, d := range result.Differences {
		keys = append(keys, d.Key)
	}
	return listLookupKeys(group, keys)
}
