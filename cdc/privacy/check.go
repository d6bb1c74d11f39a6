package privacy

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/walclock/walclock/cdc/catalog"
	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/envelope/connect"
	"github.com/walclock/walclock/internal/errs"
)

// ruleEntry is one entry of an exclude list or of a mask's column list.
type ruleEntry struct {
	settings.Pattern
	namespace string
	configKey string
}

func (e ruleEntry) getID() entryID { return makeEntryID(e.namespace, e.Pattern) }

func listRuleEntries(config *settings.Config) (entries []ruleEntry) {
	add := func(namespace, configKey string, patterns settings.Patterns) {
		for _, pattern := range patterns {
			entries = append(entries, ruleEntry{pattern, namespace, configKey})
		}
	}
	add(schemaEntry, "schema.exclude.list", config.Schemas.Exclude)
	add(tableEntry, "table.exclude.list", config.Tables.Exclude)
	add(columnEntry, "column.exclude.list", config.Columns.Exclude)
	for i, mask := range config.Events.Masks {
		add(columnEntry, Rule{kind: ruleMask, mask: &config.Events.Masks[i]}.getConfigKey(), mask.Columns)
	}
	return entries
}

var (
	// literalSyntax matches the syntax that leaves a pattern a literal name: anchors, quotes and escaped separators.
	literalSyntax = regexp.MustCompile(`^\(\?i\)\^?|^\^|\$$|\\[QE]|"|\\([. $-])`)
	// alternation matches a pattern whose only group is a list of alternatives.
	alternation = regexp.MustCompile(`^([^()|]*)\((?:\?:)?([^()]*\|[^()]*)\)([^()|]*)$`)
	// bracketedList matches a list of qualified names in square brackets. As a character class it matches no name.
	bracketedList = regexp.MustCompile(`^\[([^\[\]]*\.[^\[\]]*)\]$`)
	// nameSeparators matches what is typed by mistake in place of the comma between two names.
	nameSeparators = regexp.MustCompile(`[\s;:,]+`)
)

// parseLiteral returns the name that an entry spells, unless it is a regular expression. A dot is no wildcard.
func (e ruleEntry) parseLiteral() (name string, isLiteral bool) {
	name = literalSyntax.ReplaceAllString(e.Text, "$1")
	name = bracketedList.ReplaceAllString(name, "$1")
	return name, !strings.ContainsAny(name, `*+?[](){}|\`)
}

// findNearestName returns the qualified name that is the fewest edits from one of the names in text, and the number of
// edits. Missing qualifiers and a database name cost none.
func findNearestName(text string, candidates []string) (nearest string, distance int) {
	const maxNameLength = 256
	distance = math.MaxInt
	fullDistance := math.MaxInt
	text = strings.ToLower(text)
	for _, name := range appendUnique([]string{text}, nameSeparators.Split(text, -1)...) {
		name = name[:min(len(name), maxNameLength)]
		nameParts := strings.Split(name, ".")
		for _, candidate := range candidates {
			candidateParts := strings.Split(strings.ToLower(candidate), ".")
			partCount := min(len(nameParts), len(candidateParts))
			joinSuffix := func(parts []string) string { return strings.Join(parts[len(parts)-partCount:], ".") }
			full := levenshtein.ComputeDistance(name, strings.ToLower(candidate))
			edits := min(full, levenshtein.ComputeDistance(joinSuffix(nameParts), joinSuffix(candidateParts)))
			if cmp.Or(cmp.Compare(edits, distance), cmp.Compare(full, fullDistance)) < 0 {
				nearest = candidate
				distance = edits
				fullDistance = full
			}
		}
	}
	return nearest, distance
}

// ruleChecker finds the config entries that protect less than they appear to.
type ruleChecker struct {
	lineage      *Lineage
	catalog      *catalog.Catalog
	captured     []*catalog.Relation
	isFirstCheck bool
	warn         func(message string)
}

// CheckRules rejects the rules that match nothing in cat, and calls warn for unmatched patterns. lineage must have
// observed cat. isFirstCheck is false once the process has started with this config, or if the checkpoint is unknown.
func CheckRules(
	lineage *Lineage, cat *catalog.Catalog, captured []*catalog.Relation, isFirstCheck bool, warn func(message string),
) error {
	if !lineage.matcher.config.HasPrivacyRules() {
		return nil
	}
	checker := ruleChecker{lineage: lineage, catalog: cat, captured: captured, isFirstCheck: isFirstCheck, warn: warn}
	return checker.checkEntries()
}

func (c ruleChecker) checkEntries() error {
	var failures []error
	for _, entry := range listRuleEntries(c.lineage.matcher.config) {
		literal, isLiteral := entry.parseLiteral()
		switch {
		case c.lineage.matcher.matched[entry.getID()]:
			if isLiteral && entry.namespace == tableEntry {
				failures = append(failures, c.checkExcludedPartition(entry))
			} else if entry.namespace == columnEntry && c.isFirstCheck {
				c.warnOfUnmatchedAlternatives(entry)
			}
		case !isLiteral:
			c.warnUnmatched(entry)
		case entry.namespace == columnEntry:
			failures = append(failures, c.checkUnmatchedColumn(entry, literal))
		default:
			failures = append(failures, c.checkUnmatchedTable(entry, literal))
		}
	}
	c.warnOfInheritedRules()
	return errs.Join(failures...)
}

func (c ruleChecker) warnUnmatched(entry ruleEntry) {
	c.warn(fmt.Sprintf("%s: %q matches no %s", entry.configKey, entry.Text, entry.namespace))
}

// warnOfUnmatchedAlternatives finds the typing error in an entry such as public.users.(email|snn).
func (c ruleChecker) warnOfUnmatchedAlternatives(entry ruleEntry) {
	text := entry.Text
	if !strings.Contains(text, "(") {
		text = "(" + text + ")"
	}
	parts := alternation.FindStringSubmatch(text)
	if parts == nil {
		return
	}
	names := c.lineage.listProtectedColumnNames()
	for alternative := range strings.SplitSeq(parts[2], "|") {
		pattern, err := regexp.Compile("(?i)^" + parts[1] + alternative + parts[3] + "$")
		if err == nil && !slices.ContainsFunc(names, pattern.MatchString) {
			c.warn(fmt.Sprintf("%s: the alternative %q in %q matches no column", entry.configKey, alternative,
				entry.Text))
		}
	}
}

func (c ruleChecker) checkUnmatchedColumn(entry ruleEntry, literal string) error {
	if !c.isFirstCheck {
		c.warnUnmatched(entry)
		return nil
	}
	var candidates []string
	for _, r := range c.captured {
		for _, col := range r.Columns {
			candidates = append(candidates, qualifyColumn(r.Name, col.Name))
		}
	}
	cause := fmt.Sprintf("%s: %q matches no column", entry.configKey, entry.Text)
	if nearest, _ := findNearestName(literal, candidates); nearest != "" {
		cause += "; the nearest is " + nearest
	}
	return errs.PrivacyRuleUnmatched.Errorf("%s", cause).
		WithRemedy("write each column as schema.table.column, with commas between them. "+
			"For a column that does not exist yet, write a pattern: (%s)", entry.Text)
}

// checkUnmatchedTable rejects an entry of table.exclude.list or schema.exclude.list that nearly names a captured table.
func (c ruleChecker) checkUnmatchedTable(entry ruleEntry, literal string) error {
	if key := c.findIntendedKey(entry, literal); key != "" && c.isFirstCheck {
		return errs.PrivacyRuleUnmatched.Errorf("%s: %q matches no %s, and what it names is captured",
			entry.configKey, entry.Text, entry.namespace).
			WithRemedy("move the entry to %s. For a %s that does not exist yet, write a pattern: (%s)",
				key, entry.namespace, entry.Text)
	}
	var candidates []string
	for _, r := range c.captured {
		if entry.namespace == schemaEntry {
			candidates = appendUnique(candidates, r.Name.Schema)
		} else {
			candidates = append(candidates, r.Name.String())
		}
	}
	nearest, distance := findNearestName(literal, candidates)
	// A transposition is two edits. In a shorter name, two edits give an unrelated one.
	const minLengthForTwoEdits = 4
	maxDistance := 1
	if len(literal)-strings.LastIndexByte(literal, '.') > minLengthForTwoEdits {
		maxDistance = 2
	}
	if !c.isFirstCheck {
		maxDistance = 0 // a new table with a similar name is no evidence of a typing error
	}
	if distance > maxDistance {
		c.warnUnmatched(entry)
		return nil
	}
	return errs.PrivacyRuleUnmatched.Errorf("%s: %q matches no %s; the nearest is %s, which is captured",
		entry.configKey, entry.Text, entry.namespace, nearest).
		WithRemedy("write %s, with commas between entries. For a %s that does not exist yet, write a pattern: (%s)",
			nearest, entry.namespace, entry.Text)
}

// findIntendedKey returns the exclude list for the captured schema, table or column that literal names, if that is
// another list than entry's, and otherwise "".
func (c ruleChecker) findIntendedKey(entry ruleEntry, literal string) string {
	for _, r := range c.captured {
		isNamed := func(col catalog.Attribute) bool {
			return strings.EqualFold(literal, qualifyColumn(r.Name, col.Name))
		}
		switch {
		case entry.namespace == tableEntry && strings.EqualFold(literal, r.Name.Schema):
			return "schema.exclude.list"
		case entry.namespace == schemaEntry && strings.EqualFold(literal, r.Name.String()):
			return "table.exclude.list"
		case slices.ContainsFunc(r.Columns, isNamed):
			return "column.exclude.list"
		}
	}
	return ""
}

// checkExcludedPartition rejects the exclusion of a partition whose rows arrive under the name of its ancestor.
func (c ruleChecker) checkExcludedPartition(entry ruleEntry) error {
	for _, root := range c.captured {
		for _, partition := range root.ListTree()[1:] {
			if entry.Match(partition.Name.String()) {
				const cause = "table.exclude.list names this partition, but its rows are captured as rows of %s"
				return partition.Name.Errorf(errs.PrivacyRuleOnPartition, cause, root.Name).
					WithRemedy("exclude %s, or detach the partition. To exclude it only once it is detached, "+
						"write a pattern: (%s)",
						root.Name, entry.Text)
			}
		}
	}
	return nil
}

// warnOfInheritedRules names the tables and columns whose rule the config does not show under their present name.
func (c ruleChecker) warnOfInheritedRules() {
	config := c.lineage.matcher.config
	for _, r := range c.catalog.Relations {
		alias, isExcluded := c.lineage.findExcludedAlias(r.OID, r.Name)
		if isExcluded && config.SelectsTable(r.Name) {
			c.warn(fmt.Sprintf("table %s is not captured: it is or was named, or a partition of, "+
				"the excluded table %s. To capture it, start once without that exclusion", r.Name, alias))
		}
	}
	for _, r := range c.captured {
		schema := c.catalog.GetTableSchema(r)
		for i, rule := range c.lineage.ResolveRules(r.Name, &schema) {
			name := qualifyColumn(r.Name, schema.Columns[i].Name)
			switch {
			case rule.kind == ruleNone || rule.matchedName == name:
			case rule.kind == ruleNotIncluded:
				c.warn(fmt.Sprintf("column %s is not captured: column.include.list omitted it as %s. "+
					"To capture it, add that name to the list", name, rule.matchedName))
			default:
				c.warn(fmt.Sprintf(
					"column %s is protected by the entry of %s that matches %s, a former or inherited name",
					name, rule.getConfigKey(), rule.matchedName))
			}
		}
	}
}

// CheckKeyRules rejects every rule but a hash of text on a column of the record key: distinct rows need distinct keys.
func CheckKeyRules(
	table catalog.TableName, schema *catalog.TableSchema, key []string, rules []Rule, types catalog.Types,
) error {
	var failures []error
	for i, c := range schema.Columns {
		rule := rules[i]
		if rule.kind == ruleNone || !slices.Contains(key, c.Name) {
			continue
		}
		isText := IsTextSchema(types.NewColumnSchema(c, connect.Modes{}))
		if rule.IsHash() && isText {
			continue
		}
		cause := fmt.Sprintf("%s matches %s", rule.getConfigKey(), rule.matchedName)
		change := "move that entry to"
		unprotect := "remove the entry"
		if rule.kind == ruleNotIncluded {
			cause = "column.include.list omits " + rule.matchedName
			change = "add it to that list and to"
			unprotect = "add it to the list"
		}
		remedy := fmt.Sprintf("choose a unique key without this column in message.key.columns, after ALTER TABLE %s "+
			"REPLICA IDENTITY FULL; or, to send it in clear, %s", table.Quote(), unprotect)
		if isText {
			remedy = change + " column.mask.hash.v2.SHA-256.with.salt.SALT, which hashes the key too; or " + remedy
		}
		fatal := table.Errorf(errs.PrivacyRuleOnKey,
			"%s, but the column is in the record key, which only a hash of text can protect", cause)
		failures = append(failures, fatal.WithColumn(c.Name).WithRemedy("%s", remedy))
	}
	return errs.Join(failures...)
}
