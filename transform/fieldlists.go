package transform

import (
	"slices"

	"github.com/walclock/walclock/envelope"
)

// FieldLists is a sink's include list and exclude list. An entry is "field" or "topic:field".
type FieldLists struct{ include, exclude *FieldRule }

// Select reports, for each of fields, whether the lists include it and whether they exclude it. fields are those that a
// sink extracts from the records of recordSchema.
func (l *FieldLists) Select(
	recordSchema *envelope.RecordSchema, fields []envelope.Field,
) (isIncluded, isExcluded []bool, _ error) {
	included, isLimited, err := l.include.Match(recordSchema, fields)
	if err != nil {
		return nil, nil, err
	}
	excluded, _, err := l.exclude.Match(recordSchema, fields)
	if err != nil {
		return nil, nil, err
	}
	derivedNames := excluded.ListDerivedNames(fields)
	for index, field := range fields {
		isDerived := slices.Contains(derivedNames, field.Name) && !included.Has(index)
		isIncluded = append(isIncluded, !isLimited || included.Has(index))
		isExcluded = append(isExcluded, excluded.Has(index) || isDerived)
	}
	return isIncluded, isExcluded, nil
}
