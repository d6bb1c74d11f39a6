package privacy

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/walclock/walclock/cdc/catalog"
	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/envelope"
)

// Rule is the exclusion or mask that applies to one column. The zero rule leaves the values in clear.
type Rule struct {
	kind ruleKind
	mask *settings.Mask // of a ruleMask
	// matchedName is the name (schema.table.column) that selected the rule. It may be a former name of the column.
	matchedName string
}

type ruleKind uint8

const (
	ruleNone ruleKind = iota
	ruleMask
	ruleNotIncluded
	ruleExclude
)

// IsNone reports whether the column is sent in clear.
func (r Rule) IsNone() bool { return r.kind == ruleNone }

// GetMask returns the mask that applies to the column, or nil.
func (r Rule) GetMask() *settings.Mask { return r.mask }

// RemovesColumn reports whether records omit the column.
func (r Rule) RemovesColumn() bool { return r.kind == ruleExclude || r.kind == ruleNotIncluded }

// IsHash reports whether the column is hashed.
func (r Rule) IsHash() bool { return r.kind == ruleMask && r.mask.Hash != nil }

// HasSameEffect reports whether both rules give the same records.
func (r Rule) HasSameEffect(other Rule) bool {
	return r.mask == other.mask && r.RemovesColumn() == other.RemovesColumn()
}

// getStrictness orders rules by how little of a value they disclose.
func (r Rule) getStrictness() int {
	switch {
	case r.kind == ruleNone:
		return 0
	case r.RemovesColumn():
		return math.MaxInt
	case r.mask.Truncate:
		return math.MaxInt - 3 - r.mask.Length
	case r.IsHash():
		return math.MaxInt - 2
	}
	return math.MaxInt - 1
}

// selectStricter returns first unless second discloses less.
func selectStricter(first, second Rule) Rule {
	if second.getStrictness() > first.getStrictness() {
		return second
	}
	return first
}

// getConfigKey returns the rule's key in the config, without a hash's salt.
func (r Rule) getConfigKey() string {
	switch {
	case r.kind == ruleExclude:
		return "column.exclude.list"
	case r.kind == ruleNotIncluded:
		return "column.include.list"
	case r.IsHash():
		return "column.mask.hash"
	case r.mask.Truncate:
		return fmt.Sprintf("column.truncate.to.%d.chars", r.mask.Length)
	}
	return fmt.Sprintf("column.mask.with.%d.chars", r.mask.Length)
}

func qualifyColumn(table catalog.TableName, column string) string {
	return table.String() + "." + column
}

// The namespaces of config entries, which prefix an entryID.
const (
	columnEntry = "column"
	tableEntry  = "table"
	schemaEntry = "schema"
)

// entryID identifies an entry of a list in the config. It is stored in the checkpoint.
type entryID string

func makeEntryID(namespace string, entry settings.Pattern) entryID {
	return entryID(namespace + ":" + strings.ToLower(entry.Text))
}

// maxCachedRules bounds ruleMatcher.cache, which is cleared when it is full.
const maxCachedRules = 1 << 18

// ruleMatcher matches names against the exclusions and masks of a config, and records which entries have matched.
type ruleMatcher struct {
	config  *settings.Config
	matched map[entryID]bool
	cache   map[string]Rule
}

func newRuleMatcher(config *settings.Config) *ruleMatcher {
	return &ruleMatcher{config: config, matched: map[entryID]bool{}, cache: map[string]Rule{}}
}

// matchEntries tests every entry, so that each one that matches name is recorded.
func (m *ruleMatcher) matchEntries(namespace string, entries settings.Patterns, name string) (anyMatched bool) {
	for _, entry := range entries {
		if entry.Match(name) {
			m.matched[makeEntryID(namespace, entry)] = true
			anyMatched = true
		}
	}
	return anyMatched
}

// matchColumn returns the exclusion, or else the first mask, that matches a qualified column name.
func (m *ruleMatcher) matchColumn(name string) Rule {
	rule, isCached := m.cache[name]
	if isCached {
		return rule
	}
	masks := m.config.Events.Masks
	for i := range slices.Backward(masks) {
		isMasked := m.matchEntries(columnEntry, masks[i].Columns, name)
		if isMasked {
			rule = Rule{kind: ruleMask, mask: &masks[i], matchedName: name}
		}
	}
	isExcluded := m.matchEntries(columnEntry, m.config.Columns.Exclude, name)
	if isExcluded {
		rule = Rule{kind: ruleExclude, matchedName: name}
	}
	if len(m.cache) >= maxCachedRules {
		clear(m.cache)
	}
	m.cache[name] = rule
	return rule
}

// matchStrictest returns the strictest rule that matches any of the qualified column names.
func (m *ruleMatcher) matchStrictest(names []string) (rule Rule) {
	for _, name := range names {
		rule = selectStricter(rule, m.matchColumn(name))
	}
	return rule
}

// excludesTable reports whether table.exclude.list or schema.exclude.list matches name.
func (m *ruleMatcher) excludesTable(name catalog.TableName) bool {
	bySchema := m.matchEntries(schemaEntry, m.config.Schemas.Exclude, name.Schema)
	byTable := m.matchEntries(tableEntry, m.config.Tables.Exclude, name.String())
	return bySchema || byTable
}

// includesColumn reports whether column.include.list is empty or matches a qualified column name.
func (m *ruleMatcher) includesColumn(name string) bool {
	return len(m.config.Columns.Include) == 0 || m.config.Columns.Include.Match(name)
}

// IsTextSchema reports whether a column has a text type, which every mask supports.
func IsTextSchema(schema *envelope.Schema) bool {
	typeName := schema.Origin.Type
	return slices.Contains([]string{"text", "varchar", "bpchar", "name"}, typeName) ||
		strings.HasSuffix(typeName, ".citext")
}
