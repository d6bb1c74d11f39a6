package transform

import (
	"fmt"
	"maps"
	"slices"

	"github.com/walclock/walclock/envelope"
)

// tableHistory is what the rules have matched in one table. It is stored as one checkpoint entry.
type tableHistory struct {
	Version int `json:"version"`
	// Names holds the table's qualified names, by which a table that replaces it finds this history.
	Names []string `json:"names,omitempty"`
	// Ancestors holds the IDs of the histories that have been merged into this one.
	Ancestors []string `json:"ancestors,omitempty"`
	// Columns holds, for each kind of rule, every name of each column number that such a rule has matched.
	Columns map[RuleKind]map[int16][]string `json:"columns,omitempty"`
	// Omitted holds, by config key, the name under which an include list omitted each column number.
	Omitted map[string]map[int16]string `json:"omitted,omitempty"`
	// Scopes holds, by config key, the names under which a predicate or an entry selected the table.
	Scopes map[string][]tableScope `json:"scopes,omitempty"`
	// Rows holds, by config key, the fields that a mask or an exclusion has seen.
	Rows map[string]*rowHistory `json:"rows,omitempty"`
	// Numbers holds, for each kind of rule, the column numbers of the last row in which it matched a column.
	Numbers map[RuleKind][]int16 `json:"numbers,omitempty"`
	// Selections holds, by config key, whether a rule selected a table that has no OID.
	Selections map[string]selection `json:"selections,omitempty"`

	id string
	// isStored is true once the history has been read from a checkpoint, or added to a batch.
	isStored bool
}

// tableScope is a table's name, and its topic at one step of the chain.
type tableScope struct {
	Topic  string `json:"topic"`
	Schema string `json:"schema"`
	Table  string `json:"table"`
}

// rowHistory detects a rename of a field that has no column number.
type rowHistory struct {
	// Protected maps the name of each field that the rule protects to the text of the entry that matched it.
	Protected map[string]string `json:"protected"`
	// Known holds every field name that the rule has seen.
	Known []string `json:"known"`
	// IsInherited is true until the rule has seen a row of a detached partition itself.
	IsInherited bool `json:"inherited,omitempty"`
}

func newTableHistory(id string) *tableHistory {
	return &tableHistory{
		Version: trackerVersion, id: id,
		Columns: map[RuleKind]map[int16][]string{}, Omitted: map[string]map[int16]string{},
		Scopes: map[string][]tableScope{}, Rows: map[string]*rowHistory{}, Numbers: map[RuleKind][]int16{},
		Selections: map[string]selection{},
	}
}

// addColumnNames reports whether any of names is new for the column.
func (h *tableHistory) addColumnNames(kind RuleKind, number int16, names ...string) (isChanged bool) {
	if h.Columns[kind] == nil {
		h.Columns[kind] = map[int16][]string{}
	}
	for _, name := range names {
		if !slices.Contains(h.Columns[kind][number], name) {
			h.Columns[kind][number] = append(h.Columns[kind][number], name)
			isChanged = true
		}
	}
	return isChanged
}

// setNumbers reports whether recordSchema's column numbers differ from the stored ones.
func (h *tableHistory) setNumbers(kind RuleKind, recordSchema *envelope.RecordSchema) (isChanged bool) {
	row := FindRowSchema(recordSchema)
	if row == nil {
		return false
	}
	numbers := listColumnNumbers(row.Fields)
	isChanged = !slices.Equal(h.Numbers[kind], numbers)
	h.Numbers[kind] = numbers
	return isChanged
}

// inherit merges the history of a former parent table, or of a table that had this one's name. columns are this
// table's. Column numbers count only if ancestor is the former parent and has the same set of them.
func (h *tableHistory) inherit(ancestor *tableHistory, columns []envelope.Field, isParent bool) {
	h.Ancestors = append(h.Ancestors, ancestor.id)
	numbers := listColumnNumbers(columns)
	for kind, namesByNumber := range ancestor.Columns {
		hasSameNumbers := isParent && slices.Equal(ancestor.Numbers[kind], numbers)
		for number, names := range namesByNumber {
			for _, column := range columns {
				isSameColumn := slices.Contains(names, column.Name) || hasSameNumbers && column.Attnum == number
				if isSameColumn && column.Attnum != 0 {
					h.addColumnNames(kind, column.Attnum, names...)
				}
			}
		}
	}
	for key, scopes := range ancestor.Scopes {
		for _, scope := range scopes {
			if !slices.Contains(h.Scopes[key], scope) {
				h.Scopes[key] = append(h.Scopes[key], scope)
			}
		}
	}
	for key, row := range ancestor.Rows {
		if isParent && h.Rows[key] == nil {
			h.Rows[key] = &rowHistory{
				Protected: maps.Clone(row.Protected), Known: slices.Clone(row.Known), IsInherited: true,
			}
		}
	}
}

func listColumnNumbers(fields []envelope.Field) (numbers []int16) {
	for _, field := range fields {
		if field.Attnum != 0 {
			numbers = append(numbers, field.Attnum)
		}
	}
	slices.Sort(numbers)
	return numbers
}

// tableHistories holds the history of each table that a rule has matched.
type tableHistories struct {
	byID map[string]*tableHistory
	// idsByName lists the tables that have had each qualified name.
	idsByName map[string][]string
	dirtyIDs  map[string]bool
}

func newTableHistories() *tableHistories {
	return &tableHistories{
		byID: map[string]*tableHistory{}, idsByName: map[string][]string{}, dirtyIDs: map[string]bool{},
	}
}

func (t *tableHistories) put(history *tableHistory) {
	t.byID[history.id] = history
	for _, name := range history.Names {
		if !slices.Contains(t.idsByName[name], history.id) {
			t.idsByName[name] = append(t.idsByName[name], history.id)
		}
	}
}

// markDirty stores history, which belongs to recordSchema's table, and has the next batch commit it.
func (t *tableHistories) markDirty(history *tableHistory, recordSchema *envelope.RecordSchema) {
	if HasOID(recordSchema) && !slices.Contains(history.Names, qualifyTable(recordSchema.Table)) {
		history.Names = append(history.Names, qualifyTable(recordSchema.Table))
	}
	t.put(history)
	t.dirtyIDs[history.id] = true
}

// getHistory returns the history of recordSchema's table, merged with those of its ancestors. A new one is not stored.
func (t *tableHistories) getHistory(recordSchema *envelope.RecordSchema) *tableHistory {
	id := formatHistoryID(recordSchema)
	history, exists := t.byID[id]
	if !exists {
		history = newTableHistory(id)
	}
	if !HasOID(recordSchema) {
		return history
	}
	name := qualifyTable(recordSchema.Table)
	if exists && !slices.Contains(history.Names, name) {
		t.markDirty(history, recordSchema)
	}
	columns := FindRowSchema(recordSchema)
	if columns == nil {
		return history
	}
	parentID := formatOID(recordSchema.Table, recordSchema.Table.DetachedFrom)
	for _, ancestorID := range append([]string{parentID}, t.idsByName[name]...) {
		ancestor := t.byID[ancestorID]
		if ancestor == nil || ancestorID == id || slices.Contains(history.Ancestors, ancestorID) {
			continue
		}
		history.inherit(ancestor, columns.Fields, ancestorID == parentID)
		t.markDirty(history, recordSchema)
		t.removeName(ancestor, name)
	}
	return history
}

// removeName limits the ancestors of a table that is recreated many times to the last one.
func (t *tableHistories) removeName(history *tableHistory, name string) {
	history.Names = slices.DeleteFunc(history.Names, func(other string) bool { return other == name })
	t.idsByName[name] = slices.DeleteFunc(t.idsByName[name], func(id string) bool { return id == history.id })
	t.dirtyIDs[history.id] = true
}

// HasOID reports whether recordSchema belongs to a table that the source identifies by OID.
func HasOID(recordSchema *envelope.RecordSchema) bool {
	return recordSchema.Table != nil && recordSchema.Table.OID != 0
}

func qualifyTable(table *envelope.Table) string {
	return fmt.Sprintf("%s:%s:%s", table.Source, table.Database, table)
}

func formatOID(table *envelope.Table, oid uint32) string {
	return fmt.Sprintf("%s:%s:%d", table.Source, table.Database, oid)
}

// formatHistoryID identifies a table by its OID, or else by its name. Other records have their topic and schema name.
func formatHistoryID(recordSchema *envelope.RecordSchema) string {
	switch {
	case HasOID(recordSchema):
		return formatOID(recordSchema.Table, recordSchema.Table.OID)
	case recordSchema.Table != nil:
		return qualifyTable(recordSchema.Table)
	case recordSchema.Value != nil:
		return fmt.Sprintf("%s/%.200s", recordSchema.Topic, recordSchema.Value.Name)
	}
	return recordSchema.Topic
}

// FindRowSchema returns the struct of an envelope's images, or a flat value's. It returns nil if there is none.
func FindRowSchema(recordSchema *envelope.RecordSchema) *envelope.Schema {
	candidates := []*envelope.Schema{recordSchema.Value}
	if before, after, isEnvelope := recordSchema.FindImageIndexes(); isEnvelope {
		candidates = []*envelope.Schema{
			recordSchema.Value.Fields[after].Schema, recordSchema.Value.Fields[before].Schema,
		}
	}
	if index := slices.IndexFunc(candidates, IsStruct); index >= 0 {
		return candidates[index]
	}
	return nil
}

// isPartial reports whether other records of recordSchema's topic may have fields that schema lacks. An envelope has
// every column of its table, even without a schema.
func isPartial(recordSchema *envelope.RecordSchema) bool {
	row := FindRowSchema(recordSchema)
	return recordSchema.IsSchemaless && (recordSchema.Table == nil || row == nil || len(row.Fields) == 0)
}
