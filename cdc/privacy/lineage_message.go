package privacy

import (
	"slices"

	"github.com/walclock/walclock/cdc/catalog"
	"github.com/walclock/walclock/envelope"
)

// A Relation message names its columns and does not number them, and no catalog read may have seen those names.
// The functions in this file find every attnum that a position in the message can have. Columns are sent in attnum
// order, a new column gets the highest attnum, and a column whose pg_attribute row is unchanged has kept its name.

// anchor pairs a position in a Relation message with the index of the only candidate that it can be.
type anchor struct{ position, candidate int }

// ResolveMessageRules returns the rule of each column of a schema that was sent in the transaction that committed at
// commitLSN. The lineage must have observed a later catalog. A position that may be a protected column is protected,
// and isOverprotected is true if it may also be an existing column with a weaker rule.
func (l *Lineage) ResolveMessageRules(
	table catalog.TableName, schema *catalog.TableSchema, commitLSN envelope.LSN,
) (rules []Rule, isOverprotected bool) {
	record := l.relations[schema.OID]
	if record == nil || len(record.Columns) == 0 {
		return l.ResolveRules(table, schema), false
	}
	rules = make([]Rule, len(schema.Columns))
	for position, candidates := range record.findCandidates(schema.Columns, commitLSN) {
		name := schema.Columns[position].Name
		// The replica identity shows that this is the key's column, which only a hash can protect.
		sameName := slices.IndexFunc(candidates, func(c *columnLineage) bool { return c.Name == name })
		if sameName >= 0 && slices.Contains(schema.Key, name) {
			candidates = candidates[sameName : sameName+1]
		}
		rule := l.resolveRule(record, columnLineage{}, table, name)
		for _, candidate := range candidates {
			rule = selectStricter(rule, l.resolveRule(record, *candidate, table, name))
		}
		supportsMask := len(candidates) <= 1
		for _, candidate := range candidates {
			if rule.HasSameEffect(l.resolveRule(record, *candidate, table, name)) {
				supportsMask = supportsMask || candidate.Type == schema.Columns[position].Type
			} else {
				isOverprotected = isOverprotected || candidate.DroppedLSN == 0
			}
		}
		if rule.kind == ruleMask && !supportsMask {
			rule.kind = ruleExclude
			rule.mask = nil
		}
		rules[position] = rule
	}
	return rules, isOverprotected
}

// ObserveMessage records the names in a Relation message that a rule matches, and reports whether any was new.
func (l *Lineage) ObserveMessage(
	table catalog.TableName, sent []catalog.Column, oid uint32, commitLSN envelope.LSN,
) (isChanged bool) {
	record := l.relations[oid]
	if record == nil || len(record.Columns) == 0 {
		return false
	}
	for position, candidates := range record.findCandidates(sent, commitLSN) {
		for _, tableAlias := range append(record.listNames(), table) {
			name := qualifyColumn(tableAlias, sent[position].Name)
			isMatched := l.matcher.matchColumn(name).kind != ruleNone
			if isMatched && len(candidates) == 1 && !slices.Contains(candidates[0].Aliases, name) {
				candidates[0].Aliases = append(candidates[0].Aliases, name)
				isChanged = true
			}
		}
	}
	if isChanged {
		l.store.update(l)
	}
	return isChanged
}

// findCandidates returns, for each sent column, the columns of r that it can be.
func (r *relationLineage) findCandidates(sent []catalog.Column, commitLSN envelope.LSN) [][]*columnLineage {
	var candidates []*columnLineage
	for i := range r.Columns {
		if c := &r.Columns[i]; c.DroppedLSN == 0 || c.DroppedLSN > commitLSN {
			candidates = append(candidates, c)
		}
	}
	// No catalog shows the last changes to a dropped table: it may have gained and lost any number of columns.
	isDropped := r.DroppedLSN != 0
	for i := 0; isDropped && i < len(sent); i++ {
		candidates = append(candidates, &columnLineage{DroppedLSN: r.DroppedLSN})
	}
	result := make([][]*columnLineage, 0, len(sent))
	last := anchor{-1, -1}
	for _, next := range append(findAnchors(sent, candidates, commitLSN), anchor{len(sent), len(candidates)}) {
		gap := candidates[last.candidate+1 : next.candidate]
		sentCount := next.position - last.position - 1
		for offset := range sentCount {
			var feasible []*columnLineage
			if !isDropped {
				feasible = filterFeasible(gap, offset, sentCount, commitLSN)
			}
			if feasible == nil && len(gap) >= sentCount {
				feasible = gap[offset : offset+len(gap)-sentCount+1]
			} else if feasible == nil {
				feasible = gap
			}
			result = append(result, feasible)
		}
		if next.position < len(sent) {
			result = append(result, candidates[next.candidate:next.candidate+1])
		}
		last = next
	}
	return result
}

// findAnchors identifies by name the columns that have not changed since commitLSN. If the message contradicts those
// names, only the columns before the first difference are identified.
func findAnchors(sent []catalog.Column, candidates []*columnLineage, commitLSN envelope.LSN) (anchors []anchor) {
	last := anchor{-1, -1}
	isConsistent := true
	for index, c := range candidates {
		if c.DroppedLSN != 0 || c.ChangedLSN > commitLSN {
			continue
		}
		position := catalog.IndexByName(sent, c.Name)
		if position < 0 {
			isConsistent = isConsistent && (c.Unpublished || c.AddedLSN > commitLSN)
			continue
		}
		isConsistent = isConsistent && position > last.position && position-last.position <= index-last.candidate
		last = anchor{position, index}
		anchors = append(anchors, last)
	}
	if isConsistent && len(sent)-last.position <= len(candidates)-last.candidate {
		return anchors
	}
	prefixLength := 0
	for prefixLength < len(anchors) && anchors[prefixLength] == (anchor{prefixLength, prefixLength}) {
		prefixLength++
	}
	return anchors[:prefixLength]
}

// filterFeasible returns the columns of gap that can be at offset, when sentCount of them were sent.
func filterFeasible(gap []*columnLineage, offset, sentCount int, commitLSN envelope.LSN) (feasible []*columnLineage) {
	// A column that still exists was present whenever one with a higher attnum was.
	exists := func(c *columnLineage) bool { return c.DroppedLSN == 0 && !c.Unpublished }
	wasSent := func(c *columnLineage) bool { return exists(c) && c.AddedLSN <= commitLSN }
	minBefore := 0
	minAfter := 0
	sentAfter := sentCount - 1 - offset
	for _, c := range gap {
		if wasSent(c) {
			minAfter++
		}
	}
	for index, c := range gap {
		if wasSent(c) {
			minAfter--
		}
		if minBefore <= offset && offset <= index && minAfter <= sentAfter && sentAfter <= len(gap)-1-index {
			feasible = append(feasible, c)
		}
		if exists(c) {
			minBefore++
		}
	}
	return feasible
}
