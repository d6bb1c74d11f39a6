package transform

import (
	"slices"
	"strings"

	"github.com/walclock/walclock/envelope"
)

// ListDerivedColumns returns the columns that a timezone converter has added to row for the columns in names.
func ListDerivedColumns(row *envelope.Schema, names []string) (derivedNames []string) {
	for _, field := range row.Fields {
		originalName := ""
		for _, other := range row.Fields {
			if other.Name != field.Name && strings.HasPrefix(field.Name, other.Name) &&
				len(other.Name) > len(originalName) {
				originalName = other.Name
			}
		}
		if slices.Contains(names, originalName) && IsDerivedColumn(row, field) {
			derivedNames = append(derivedNames, field.Name)
		}
	}
	return derivedNames
}

// IsDerivedColumn reports whether an earlier converter added a field beside its original.
func IsDerivedColumn(row *envelope.Schema, field envelope.Field) bool {
	leaf := field.Schema
	for leaf.Elem != nil {
		leaf = leaf.Elem
	}
	return leaf.Zone != "" && field.Attnum == 0 && slices.ContainsFunc(row.Fields, func(f envelope.Field) bool {
		return f.Name != field.Name && strings.HasPrefix(field.Name, f.Name) && f.Schema.Zone == "" &&
			(f.Schema.Kind == field.Schema.Kind || f.Schema.Kind == envelope.Int && field.Schema.Origin.Type == "")
	})
}
