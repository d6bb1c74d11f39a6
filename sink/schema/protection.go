package schema

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/sink/driver"
)

var excludedProtection = envelope.NewProtection(envelope.Excluded, 0)

// protectionState tracks whether a target column holds values that its current rule does not allow.
type protectionState struct {
	// Protection is the rule under which the column was last written.
	Protection envelope.Protection `json:"protection,omitempty"`
	// PendingSince is the position from which the rule forbids values that are still stored, or zero.
	PendingSince envelope.Position `json:"erasure_pending_since,omitzero"`
	// ErasedAt is the position of the snapshot that last erased the column. If that snapshot is delivered again,
	// the unprotected rows before it may have been too.
	ErasedAt envelope.Position `json:"erased_at,omitzero"`
	// IsErasing is true while a snapshot erases the column in a shared table.
	IsErasing bool `json:"erasing,omitempty"`
}

// applyRule records that rows are written under protection from position on.
func (s *protectionState) applyRule(protection envelope.Protection, position envelope.Position) {
	if !s.Protection.Satisfies(protection) {
		s.PendingSince = position
	}
	s.Protection = protection
}

func (s *protectionState) needsErasure(required envelope.Protection, snapshot envelope.Position) bool {
	isUnfinished := !s.PendingSince.IsZero() || s.IsErasing || s.ErasedAt == snapshot
	return required != 0 && (isUnfinished || !s.Protection.Satisfies(required))
}

// getProtection falls back to Debezium's schema parameters, which are all that earlier releases' records have.
func getProtection(schema *envelope.Schema) envelope.Protection {
	length, err := strconv.Atoi(schema.Parameter("truncateLength"))
	switch {
	case schema.Protection != 0:
		return schema.Protection
	case schema.Parameter("masked") == "true":
		return envelope.NewProtection(envelope.MaskedOrHashed, 0)
	case err == nil && length >= 0:
		return envelope.NewProtection(envelope.Truncated, length)
	}
	return 0
}

// ruleResolver finds the rule that a snapshot applies to each column that a table mapping has written.
type ruleResolver struct {
	mapping *columnMapping
	// begin is the control event that begins the snapshot.
	begin *Row
}

// getAttnum returns 0 for a column whose attnum is that of an earlier table of the same name.
func (r ruleResolver) getAttnum(mapped mappedColumn) int16 {
	if r.mapping.OID != r.begin.Schema.Source.OID {
		return 0
	}
	return mapped.Attnum
}

// existsAtSource reports whether the source table still has the column that mapped was written from.
func (r ruleResolver) existsAtSource(mapped mappedColumn) bool {
	return slices.Contains(r.begin.Control.Attnums, r.getAttnum(mapped))
}

// resolveRule returns the protection that mapped requires, and whether it is a key column of the snapshot's rows.
func (r ruleResolver) resolveRule(mapped mappedColumn) (protection envelope.Protection, isKey bool) {
	columns := r.begin.Schema.Columns
	if r.existsAtSource(mapped) {
		index := slices.IndexFunc(columns, func(c driver.Column) bool { return c.Attnum == mapped.Attnum })
		if index < 0 { // a transform such as Flatten loses the attnum
			index = slices.IndexFunc(columns, func(c driver.Column) bool {
				return c.Attnum == 0 && c.Name == mapped.Field
			})
		}
		if index < 0 {
			return excludedProtection, false
		}
		return getProtection(columns[index].Schema), columns[index].IsKey
	}
	// A rule for a name also covers the dropped columns that had it.
	index := slices.IndexFunc(columns, func(c driver.Column) bool { return c.Name == mapped.Field })
	switch {
	case index >= 0:
		return getProtection(columns[index].Schema), columns[index].IsKey && !mapped.IsDropped
	case r.hasSourceField(mapped.Field):
		return excludedProtection, false
	case mapped.Attnum == 0 && !mapped.IsOrphaned:
		return r.resolveDerivedRule(mapped), false
	}
	return 0, false
}

func (r ruleResolver) hasSourceField(field string) bool {
	return slices.Contains(r.begin.Control.ColumnNames, field) ||
		slices.ContainsFunc(r.mapping.Columns, func(c mappedColumn) bool {
			return c.Field == field && r.existsAtSource(c)
		})
}

// flattenedField matches a field of a flattened envelope, and captures the column's name.
var flattenedField = regexp.MustCompile(`^(?:before|after)[^A-Za-z0-9]+(.+)$`)

// resolveDerivedRule handles a column that a transform derived and that the snapshot lacks, such as created_local or
// after_ssn. It is excluded, unless the source has dropped the column that it was derived from.
func (r ruleResolver) resolveDerivedRule(mapped mappedColumn) envelope.Protection {
	field := mapped.Field
	if groups := flattenedField.FindStringSubmatch(field); groups != nil {
		field = groups[1]
	}
	candidates := slices.Clone(r.begin.Control.ColumnNames)
	for _, other := range r.mapping.Columns {
		if other.Attnum != 0 || other.IsOrphaned {
			candidates = append(candidates, other.Field)
		}
	}
	isConverted := mapped.TimeZone != "" && mapped.TimeZone != unconvertedZone
	origin := ""
	for _, name := range candidates {
		if len(name) > len(origin) && (name == field || isConverted && strings.HasPrefix(field, name)) {
			origin = name
		}
	}
	// A mapping that has not been written since its origin was renamed still has the derived column's former name.
	for _, other := range r.mapping.Columns {
		if other.Field == origin && r.existsAtSource(other) {
			if renamed, ok := r.findRenamedDerived(other, strings.TrimPrefix(field, origin)); ok {
				return getProtection(renamed.Schema)
			}
		}
	}
	if origin != "" && r.hasSourceField(origin) {
		return excludedProtection
	}
	return 0
}

func (r ruleResolver) findRenamedDerived(origin mappedColumn, suffix string) (driver.Column, bool) {
	columns := r.begin.Schema.Columns
	originIndex := slices.IndexFunc(columns, func(c driver.Column) bool { return c.Attnum == origin.Attnum })
	index := slices.IndexFunc(columns, func(c driver.Column) bool {
		return originIndex >= 0 && c.Attnum == 0 && c.Name == columns[originIndex].Name+suffix
	})
	if index < 0 {
		return driver.Column{}, false
	}
	return columns[index], true
}
