package event

import (
	"slices"
	"strings"

	"github.com/walclock/walclock/cdc/catalog"
	"github.com/walclock/walclock/cdc/sourcedb"
	"github.com/walclock/walclock/cdc/state"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/pgtext"
	"github.com/walclock/walclock/internal/errs"
)

// HasKey reports whether the records have a key.
func (p *Plan) HasKey() bool { return p.keyIndexes != nil }

// HasMaskedKey reports whether a column of the key is hashed.
func (p *Plan) HasMaskedKey() bool {
	return slices.ContainsFunc(p.keyIndexes, func(index int) bool { return p.columns[index].mask != nil })
}

// HasKeyChanged compares the key columns whose old value was logged. before may be nil.
func (p *Plan) HasKeyChanged(before, after []envelope.Value) bool {
	for _, index := range p.keyIndexes {
		if before != nil && !before[index].IsUnknown() && !before[index].Equal(after[index]) {
			return true
		}
	}
	return false
}

// CanDeleteByKey reports whether a delete can be built from a key alone. That requires that the table's own deletes
// carry no other column, since a router or a sink may depend on any that they carry.
func (p *Plan) CanDeleteByKey() bool {
	for i, column := range p.columns {
		if column.isInIdentity && !slices.Contains(p.keyIndexes, i) {
			return false
		}
	}
	return p.HasKey()
}

// AcceptsKeys reports whether a snapshot can be limited to keys, each of which holds the text of every key column.
func (p *Plan) AcceptsKeys(keys [][]string) bool {
	isInvalid := func(key []string) bool {
		return len(key) != len(p.keyIndexes) || strings.ContainsRune(strings.Join(key, ""), 0)
	}
	return p.HasKey() && !p.HasMaskedKey() && len(keys) > 0 && state.FitsKeyLimits(keys) &&
		!slices.ContainsFunc(keys, isInvalid)
}

// ListQuotedKeyColumns returns the key's columns as SQL identifiers.
func (p *Plan) ListQuotedKeyColumns() (names []string) {
	for _, index := range p.keyIndexes {
		names = append(names, sourcedb.QuoteIdentifier(p.TableSchema.Columns[index].Name))
	}
	return names
}

// FormatKeysCondition returns a SQL predicate for the rows that have one of keys.
func (p *Plan) FormatKeysCondition(keys [][]string) string {
	return "(" + strings.Join(p.ListQuotedKeyColumns(), ", ") + ") IN (" + FormatKeyRows(keys) + ")"
}

// FormatKeyRows returns keys as a list of SQL row constructors.
func FormatKeyRows(keys [][]string) string {
	rows := make([]string, len(keys))
	for i, key := range keys {
		literals := make([]string, len(key))
		for j, text := range key {
			literals[j] = sourcedb.QuoteLiteral(text)
		}
		rows[i] = "(" + strings.Join(literals, ", ") + ")"
	}
	return strings.Join(rows, ", ")
}

// FormatRowCondition returns a SQL predicate for the row that has the key of tuple.
func (p *Plan) FormatRowCondition(tuple []envelope.Value) string {
	conditions := []string{"true"}
	for i, index := range p.keyIndexes {
		if tuple[index].HasData() {
			column := sourcedb.QuoteIdentifier(p.TableSchema.Columns[index].Name)
			text := pgtext.NewFormatter(p.RecordSchema.Key.Fields[i].Schema)(nil, tuple[index])
			conditions = append(conditions, column+" = "+sourcedb.QuoteLiteral(string(text)))
		}
	}
	return strings.Join(conditions, " AND ")
}

// buildKey returns the record key of tuple, with which it shares no items.
func (p *Plan) buildKey(tuple []envelope.Value, arena *envelope.Arena) (envelope.Value, error) {
	if !p.HasKey() {
		return envelope.Null(), nil
	}
	key := arena.Values(len(p.keyIndexes))
	for i, index := range p.keyIndexes {
		key[i] = tuple[index]
		switch {
		case key[i].IsUnknown():
			err := errs.KeyNotLogged.Errorf("a change was logged without this column of the key").
				WithRemedy("give the table REPLICA IDENTITY FULL, drop the slot, and start once with " +
					"snapshot.mode=when_needed")
			return envelope.Null(), p.withColumn(index, err)
		case p.columns[index].mask != nil:
			key[i] = p.columns[index].mask(key[i], arena)
		case key[i].HasItems():
			key[i] = arena.Clone(key[i])
		}
	}
	return envelope.ItemsValue(key), nil
}

// newKeyPlan returns a plan that only decodes tuples of the key's columns.
func (p *Plan) newKeyPlan() *Plan {
	keyPlan := &Plan{Name: p.Name, TableSchema: &catalog.TableSchema{}}
	for _, index := range p.keyIndexes {
		keyPlan.columns = append(keyPlan.columns, columnPlan{parse: p.columns[index].parse})
		keyPlan.TableSchema.Columns = append(keyPlan.TableSchema.Columns, p.TableSchema.Columns[index])
	}
	return keyPlan
}
