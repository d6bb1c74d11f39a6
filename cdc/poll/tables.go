package poll

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/walclock/walclock/internal/errs"
)

// relation is a table or a view. In MySQL, both its catalog and its schema are its database.
type relation struct {
	catalog, schema, name string
	kind                  string // as JDBC names it
	// isInOtherDatabase is true if the relation is not in the connection's database.
	isInOtherDatabase bool
}

func (r relation) String() string { return r.schema + "." + r.name }

func (r relation) quoteName(s session) string {
	return s.quoteIdentifier(r.schema) + "." + s.quoteIdentifier(r.name)
}

// matches tests the relation's name with its schema, and with its catalog as well.
func (r relation) matches(test func(string) bool) bool {
	return test(r.String()) || test(r.catalog+"."+r.String())
}

var stripQuotes = strings.NewReplacer(`"`, "", "`", "").Replace

// findByName returns the relations that match name exactly or, if there are none, case-insensitively.
func findByName(all []relation, name string) (found []relation) {
	for _, equal := range []func(a, b string) bool{func(a, b string) bool { return a == b }, strings.EqualFold} {
		isMatch := func(candidate string) bool { return equal(candidate, name) || equal(candidate, stripQuotes(name)) }
		for _, r := range all {
			if r.matches(isMatch) || isMatch(r.name) && !r.isInOtherDatabase {
				found = append(found, r)
			}
		}
		if found != nil {
			break
		}
	}
	return found
}

// compileLikePattern compiles a LIKE pattern. An empty one matches everything.
func compileLikePattern(pattern string) func(string) bool {
	wildcards := strings.NewReplacer(`\\%`, "%", `\\_`, "_", "%", ".*", "_", ".")
	return regexp.MustCompile("^(?s:" + wildcards.Replace(regexp.QuoteMeta(cmp.Or(pattern, "%"))) + ")$").MatchString
}

// filterByPatterns returns the relations that the patterns allow. A pattern lets the selection reach other databases.
func (s TableSelection) filterByPatterns(all []relation) (allowed []relation) {
	inCatalog := compileLikePattern(s.Catalog)
	inSchema := compileLikePattern(s.Schema)
	for _, r := range all {
		if inCatalog(r.catalog) && inSchema(r.schema) {
			r.isInOtherDatabase = r.isInOtherDatabase && s.Catalog == "" && s.Schema == ""
			allowed = append(allowed, r)
		}
	}
	return allowed
}

// selectRelations returns the selected relations. If isStrict, a list entry that matches nothing is a fatal error.
func (s TableSelection) selectRelations(all []relation, isStrict bool) ([]relation, error) {
	existing := all
	all = s.filterByPatterns(all)
	isOtherKind := func(r relation) bool { return !slices.Contains(s.Types, r.kind) }
	var selected []relation
	for _, name := range s.IncludedNames {
		found := findByName(all, name)
		if isStrict && len(found) == 0 {
			return nil, errs.PollTableNotFound.Errorf(
				"table.whitelist names %s, which does not exist or cannot be seen", name).
				WithRemedy("correct the name, or create the table and grant SELECT on it to connection.user")
		} else if isStrict && !slices.ContainsFunc(found, func(r relation) bool { return !isOtherKind(r) }) {
			return nil, errs.PollTableTypeExcluded.Errorf("table.whitelist names %s, which is a %s", name,
				found[0].kind).
				WithRemedy("add %s to table.types", found[0].kind)
		}
		selected = append(selected, found...)
	}
	if len(s.IncludedNames) == 0 {
		selected = slices.DeleteFunc(slices.Clone(all), func(r relation) bool {
			return r.isInOtherDatabase || strings.HasPrefix(r.name, "walclock_") // a sink's metadata tables
		})
	}
	var excluded []relation
	for _, name := range s.ExcludedNames {
		excluded = append(excluded, findByName(all, name)...)
	}
	selected = slices.DeleteFunc(selected, func(r relation) bool {
		return isOtherKind(r) || slices.Contains(excluded, r) ||
			s.Include != nil && !r.matches(s.Include) || s.isExcluded(r)
	})
	if isStrict && len(selected) == 0 {
		return nil, errs.PollNoTables.Errorf("no table is selected").
			WithRemedy("check the table lists, table.types, schema.pattern and " +
				"catalog.pattern; the patterns of table.include.list match whole names, such as shop.orders")
	}
	if isStrict {
		if err := s.checkExclusions(existing, selected); err != nil {
			return nil, err
		}
	}
	return requireDistinctTopics(selected)
}

func requireDistinctTopics(selected []relation) ([]relation, error) {
	var distinct []relation
	byName := map[string]relation{}
	for _, r := range selected {
		if other, isDuplicate := byName[r.name]; !isDuplicate {
			byName[r.name] = r
			distinct = append(distinct, r)
		} else if other != r {
			return nil, errs.PollTopicConflict.Errorf("tables %s and %s would share a topic", other, r).
				WithRemedy("choose one with schema.pattern or a qualified name, and read the other with a " +
					"connector of its own")
		}
	}
	return distinct, nil
}
