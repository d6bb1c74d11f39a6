package privacy

import (
	"slices"
	"strings"

	"github.com/walclock/walclock/cdc/catalog"
	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/envelope"
)

// Lineage records the former names of tables (by OID) and columns (by attnum) that a privacy rule matches, so that
// the rule applies after a rename or a DETACH PARTITION. It holds names and no rules: a name protects nothing once
// the config has no entry that matches it.
type Lineage struct {
	matcher   *ruleMatcher
	relations map[uint32]*relationLineage
	// formerRoots maps each partition in a stored table schema to its root table, until the catalog is first observed.
	formerRoots map[uint32]uint32
	// newestOID is the highest table OID that an earlier run has seen, or 0 on a first run.
	newestOID   uint32
	hasObserved bool
	store       lineageStore
}

// relationLineage is the lineage of one table or partition. Only protected ones are stored.
type relationLineage struct {
	Version int               `json:"version"`
	OID     uint32            `json:"oid"`
	Name    catalog.TableName `json:"name"`
	// Aliases holds the former names, and the names of present and former ancestors, that a rule matches.
	Aliases []catalog.TableName `json:"aliases,omitempty"`
	// CapturedAs is the last name under which the table was not excluded. A rename back to it ends the exclusion.
	CapturedAs  catalog.TableName `json:"capturedAs,omitzero"`
	Partitioned bool              `json:"partitioned,omitempty"`
	// FormerSchemas holds the former names of the schema with the OID Namespace, which its new tables inherit.
	Namespace     uint32   `json:"namespace,omitempty"`
	FormerSchemas []string `json:"formerSchemas,omitempty"`
	// Columns is indexed by attnum - 1, and includes dropped columns.
	Columns []columnLineage `json:"columns,omitempty"`
	// DroppedLSN is the LSN of the first catalog without the table, or 0.
	DroppedLSN envelope.LSN `json:"droppedLSN,omitempty"`
}

// columnLineage is the lineage of one attnum. Each LSN is that of the first catalog that showed the event.
type columnLineage struct {
	Name string       `json:"name,omitempty"`
	Type uint32       `json:"type,omitempty"`
	Xmin sourcedb.XID `json:"xmin,omitempty"`
	// Aliases holds the qualified names, present and former, that an exclusion or a mask matches.
	Aliases []string `json:"aliases,omitempty"`
	// OmittedAs is the last qualified name that column.include.list did not match, and IncludedAs the last one under
	// which the column was captured.
	OmittedAs   string `json:"omittedAs,omitempty"`
	IncludedAs  string `json:"includedAs,omitempty"`
	Unpublished bool   `json:"unpublished,omitempty"`

	AddedLSN   envelope.LSN `json:"addedLSN,omitempty"`
	ChangedLSN envelope.LSN `json:"changedLSN,omitempty"`
	DroppedLSN envelope.LSN `json:"droppedLSN,omitempty"`
}

// NewLineage returns a lineage that has observed no catalog.
func NewLineage(config *settings.Config) *Lineage {
	return &Lineage{
		matcher: newRuleMatcher(config), relations: map[uint32]*relationLineage{}, formerRoots: map[uint32]uint32{},
	}
}

func appendUnique[T comparable](list []T, items ...T) []T {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

func (r *relationLineage) clone() *relationLineage {
	clone := *r
	clone.Aliases = slices.Clone(r.Aliases)
	clone.Columns = slices.Clone(r.Columns)
	for i := range clone.Columns {
		clone.Columns[i].Aliases = slices.Clone(clone.Columns[i].Aliases)
	}
	return &clone
}

func (r *relationLineage) listNames() []catalog.TableName {
	return append([]catalog.TableName{r.Name}, r.Aliases...)
}

// findColumn returns the existing column of that name, or nil.
func (r *relationLineage) findColumn(name string) *columnLineage {
	index := slices.IndexFunc(r.Columns, func(c columnLineage) bool { return c.Name == name && c.DroppedLSN == 0 })
	if index < 0 {
		return nil
	}
	return &r.Columns[index]
}

func (c columnLineage) isProtected() bool { return len(c.Aliases) > 0 || c.OmittedAs != "" }

func (r *relationLineage) hasProtectedColumn() bool {
	return r != nil && slices.ContainsFunc(r.Columns, columnLineage.isProtected)
}

func (l *Lineage) isProtected(r *relationLineage) bool {
	return r.hasProtectedColumn() || slices.ContainsFunc(r.listNames(), l.matcher.excludesTable)
}

// HasProtectedColumn reports whether a rule matches any column, existing or dropped, of the table with this OID.
func (l *Lineage) HasProtectedColumn(oid uint32) bool { return l.relations[oid].hasProtectedColumn() }

// MayReferenceProtectedColumn reports whether SQL conditions on the table with this OID contain the name of a
// protected column.
func (l *Lineage) MayReferenceProtectedColumn(oid uint32, conditions []string) bool {
	record := l.relations[oid]
	text := strings.ReplaceAll(strings.Join(conditions, " "), `""`, `"`)
	isReferenced := func(c columnLineage) bool { return c.isProtected() && strings.Contains(text, c.Name) }
	return record != nil && slices.ContainsFunc(record.Columns, isReferenced)
}

// Observe updates the lineage from cat, and discards that of tables dropped before oldestLSN.
// It removes the values of protected columns from cat.
func (l *Lineage) Observe(cat *catalog.Catalog, oldestLSN envelope.LSN) {
	if !l.matcher.config.HasPrivacyRules() {
		return
	}
	previous := map[uint32]*relationLineage{}
	previousByName := map[catalog.TableName]*relationLineage{}
	for oid, record := range l.relations {
		if l.isProtected(record) {
			previous[oid] = record.clone()
			if record.DroppedLSN == 0 || previousByName[record.Name] == nil {
				previousByName[record.Name] = previous[oid]
			}
		}
	}
	var maybeDetached []*relationLineage
	for _, r := range cat.Relations {
		isCandidate := mayBeNewlyDetached(l, r)
		record := l.observeRelation(cat, r)
		if predecessor := previousByName[r.Name]; predecessor != nil && predecessor.OID != r.OID {
			record.inheritByName(predecessor)
		}
		if isCandidate {
			maybeDetached = append(maybeDetached, record)
		}
	}
	for oid, record := range l.relations {
		if cat.ByOID[oid] != nil {
			continue
		}
		if record.DroppedLSN == 0 {
			record.DroppedLSN = cat.LSN
		} else if record.DroppedLSN < oldestLSN {
			delete(l.relations, oid)
		}
	}
	l.propagateThroughSchemas(cat)
	propagateThroughPartitions(l, cat)
	for _, r := range cat.Relations {
		propagateToInheritors(l, cat, r)
	}
	inheritAfterDetach(l, cat, maybeDetached, previous)
	for _, record := range l.relations {
		l.recordAliases(record)
		l.pruneAliases(record)
	}
	l.hasObserved = true
	l.store.update(l)
	removeProtectedValues(l, cat)
}

func (l *Lineage) observeRelation(cat *catalog.Catalog, r *catalog.Relation) *relationLineage {
	schema := catalog.TableSchema{OID: r.OID, LastAttnum: r.LastAttnum, IsPartitioned: r.IsPartitioned}
	for _, c := range r.Columns {
		schema.Columns = append(schema.Columns, c.Column)
	}
	if known := l.relations[r.OID]; known != nil && known.Namespace != r.NamespaceOID {
		known.FormerSchemas = nil
	} else if known != nil && known.Name.Schema != r.Name.Schema {
		known.FormerSchemas = appendUnique(known.FormerSchemas, known.Name.Schema)
	}
	record := l.observeSchema(r.Name, &schema, cat.LSN)
	record.Namespace = r.NamespaceOID
	for _, c := range r.Columns {
		record.Columns[c.Attnum-1].Unpublished = !cat.Publication.PublishesColumn(r, c)
	}
	config := l.matcher.config
	isSelected := func(r *catalog.Relation) bool { return config.SelectsTable(r.Name) }
	arrivesUnderOwnName := !r.IsPartitioned
	if cat.Publication.IsViaRoot {
		arrivesUnderOwnName = !r.HasAncestor(isSelected)
	}
	if isSelected(r) && arrivesUnderOwnName {
		l.recordOmissions(record)
	}
	return record
}

// propagateThroughSchemas gives every table of a renamed schema its name under each former name of that schema.
func (l *Lineage) propagateThroughSchemas(cat *catalog.Catalog) {
	formerSchemas := map[uint32][]string{}
	for _, record := range l.relations {
		formerSchemas[record.Namespace] = appendUnique(formerSchemas[record.Namespace], record.FormerSchemas...)
	}
	for _, r := range cat.Relations {
		record := l.relations[r.OID]
		for _, schema := range formerSchemas[r.NamespaceOID] {
			record.Aliases = appendUnique(record.Aliases, catalog.TableName{Schema: schema, Name: r.Name.Name})
			record.FormerSchemas = appendUnique(record.FormerSchemas, schema)
			l.recordAliases(record)
		}
	}
}

// observeSchema records the name and the columns that a table had at lsn.
func (l *Lineage) observeSchema(
	name catalog.TableName, schema *catalog.TableSchema, lsn envelope.LSN,
) *relationLineage {
	record, isKnown := l.relations[schema.OID]
	if !isKnown {
		record = &relationLineage{Version: lineageVersion, OID: schema.OID, Name: name}
		l.relations[schema.OID] = record
	}
	if record.Name != name {
		if l.matcher.config.SelectsTable(record.Name) && !l.ExcludesTable(record.OID, record.Name) {
			record.CapturedAs = record.Name
		}
		record.Aliases = appendUnique(record.Aliases, record.Name)
	}
	record.Name = name
	record.Partitioned = schema.IsPartitioned
	record.DroppedLSN = 0
	// The catalog has no columns for a table that neither a column rule nor a list needs.
	if len(schema.Columns)+len(record.Columns) > 0 {
		l.recordAliases(record)
		record.observeColumns(schema, lsn, isKnown)
		l.recordAliases(record)
	}
	return record
}

func (r *relationLineage) observeColumns(schema *catalog.TableSchema, lsn envelope.LSN, isKnown bool) {
	before := slices.Clone(r.Columns)
	for len(r.Columns) < int(schema.LastAttnum) {
		r.Columns = append(r.Columns, columnLineage{AddedLSN: lsn})
	}
	present := map[int]catalog.Column{}
	for _, c := range schema.Columns {
		present[int(c.Attnum)-1] = c
	}
	for i := range r.Columns {
		record := &r.Columns[i]
		c, exists := present[i]
		if !exists {
			if record.DroppedLSN == 0 {
				record.DroppedLSN = max(lsn, 1)
			}
			continue
		}
		if isKnown && (record.Name != c.Name || record.Xmin != c.Xmin) {
			record.ChangedLSN = lsn
		}
		// A column that replaces a protected one under its name holds the same data.
		for j, predecessor := range before {
			if j != i && predecessor.Name == c.Name && record.Name != c.Name {
				record.Aliases = appendUnique(record.Aliases, predecessor.Aliases...)
			}
		}
		record.Name = c.Name
		record.Type = c.Type
		record.Xmin = c.Xmin
		record.DroppedLSN = 0
	}
}

// inheritByName gives r the aliases of the table that had r's name before, as when a table is rebuilt and swapped in.
func (r *relationLineage) inheritByName(predecessor *relationLineage) {
	r.Aliases = appendUnique(r.Aliases, predecessor.Aliases...)
	if r.CapturedAs == (catalog.TableName{}) {
		r.CapturedAs = predecessor.CapturedAs
	}
	for _, from := range predecessor.Columns {
		if to := r.findColumn(from.Name); to != nil && from.DroppedLSN == 0 {
			to.Aliases = appendUnique(to.Aliases, from.Aliases...)
			if to.OmittedAs == "" && from.OmittedAs != "" {
				to.OmittedAs = from.OmittedAs
				to.IncludedAs = from.IncludedAs
			}
		}
	}
}

// recordAliases matches each column under every name of its table.
func (l *Lineage) recordAliases(record *relationLineage) {
	for _, table := range record.listNames() {
		for i := range record.Columns {
			c := &record.Columns[i]
			name := qualifyColumn(table, c.Name)
			if c.Name != "" && l.matcher.matchColumn(name).kind != ruleNone {
				c.Aliases = appendUnique(c.Aliases, name)
			}
		}
	}
}

// recordOmissions applies column.include.list to a captured table.
func (l *Lineage) recordOmissions(record *relationLineage) {
	if len(l.matcher.config.Columns.Include) == 0 || l.matcher.config.IsSignalTable(record.Name) {
		return
	}
	for i := range record.Columns {
		c := &record.Columns[i]
		name := qualifyColumn(record.Name, c.Name)
		switch {
		case c.DroppedLSN != 0:
		case !l.matcher.includesColumn(name):
			c.OmittedAs = name
		case !l.staysOmitted(*c, name):
			c.OmittedAs = ""
			c.IncludedAs = name
		}
	}
}

// staysOmitted reports whether a column that column.include.list omitted under a former name is omitted under name.
func (l *Lineage) staysOmitted(c columnLineage, name string) bool {
	return c.OmittedAs != "" && name != c.IncludedAs && !l.matcher.includesColumn(c.OmittedAs)
}

// pruneAliases removes the names that no rule matches.
func (l *Lineage) pruneAliases(record *relationLineage) {
	var columnAliases []string
	for i := range record.Columns {
		c := &record.Columns[i]
		c.Aliases = slices.DeleteFunc(c.Aliases, func(name string) bool {
			return l.matcher.matchColumn(name).kind == ruleNone
		})
		columnAliases = append(columnAliases, c.Aliases...)
		if l.matcher.includesColumn(c.OmittedAs) {
			c.OmittedAs = ""
		}
	}
	record.Aliases = slices.DeleteFunc(record.Aliases, func(alias catalog.TableName) bool {
		qualifiesColumn := func(name string) bool { return strings.HasPrefix(name, qualifyColumn(alias, "")) }
		return !l.matcher.excludesTable(alias) && !slices.ContainsFunc(columnAliases, qualifiesColumn)
	})
	record.FormerSchemas = slices.DeleteFunc(record.FormerSchemas, func(schema string) bool {
		return !slices.ContainsFunc(record.Aliases, func(alias catalog.TableName) bool {
			return alias.Schema == schema
		})
	})
	if record.CapturedAs != (catalog.TableName{}) && l.matcher.excludesTable(record.CapturedAs) {
		record.CapturedAs = catalog.TableName{}
	}
}

// listProtectedColumnNames returns every qualified name, present or former, that an exclusion or a mask matches.
func (l *Lineage) listProtectedColumnNames() (names []string) {
	for _, record := range l.relations {
		for _, c := range record.Columns {
			names = append(names, c.Aliases...)
		}
	}
	return names
}

// findExcludedAlias returns the former or inherited name by which the table with this OID is excluded under name.
func (l *Lineage) findExcludedAlias(oid uint32, name catalog.TableName) (alias catalog.TableName, isExcluded bool) {
	record := l.relations[oid]
	if record == nil || record.CapturedAs == name || l.matcher.config.IsSignalTable(name) {
		return catalog.TableName{}, false
	}
	names := record.listNames()
	index := slices.IndexFunc(names, l.matcher.excludesTable)
	if index < 0 {
		return catalog.TableName{}, false
	}
	return names[index], true
}

// ExcludesTable reports whether an exclude list matches a present, former or inherited name of the table.
func (l *Lineage) ExcludesTable(oid uint32, name catalog.TableName) bool {
	_, isExcluded := l.findExcludedAlias(oid, name)
	return isExcluded
}

// ResolveRules returns the rule of each column of a schema whose attnums come from the catalog.
func (l *Lineage) ResolveRules(table catalog.TableName, schema *catalog.TableSchema) []Rule {
	record := l.relations[schema.OID]
	rules := make([]Rule, len(schema.Columns))
	for i, c := range schema.Columns {
		var history columnLineage
		if record != nil && c.Attnum > 0 && int(c.Attnum) <= len(record.Columns) {
			history = record.Columns[c.Attnum-1]
		}
		rules[i] = l.resolveRule(record, history, table, c.Name)
	}
	return rules
}

// resolveRule returns the strictest rule among those of a column's name and of its history. record may be nil.
func (l *Lineage) resolveRule(
	record *relationLineage, history columnLineage, table catalog.TableName, column string,
) Rule {
	name := qualifyColumn(table, column)
	names := []string{name}
	if record != nil {
		for _, alias := range record.listNames() {
			names = append(names, qualifyColumn(alias, column))
		}
	}
	rule := l.matcher.matchStrictest(append(names, history.Aliases...))
	switch {
	case l.matcher.config.IsSignalTable(table):
		return rule
	case !l.matcher.includesColumn(name):
		return Rule{kind: ruleNotIncluded, matchedName: name}
	case l.staysOmitted(history, name):
		return Rule{kind: ruleNotIncluded, matchedName: history.OmittedAs}
	}
	return rule
}
