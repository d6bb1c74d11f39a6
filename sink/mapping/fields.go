package mapping

import (
	"cmp"
	"slices"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/sink/driver"
)

// field is a column with the extractor of its value.
type field struct {
	column    driver.Column
	extractor extractor
}

func newField(name string, schema *envelope.Schema, part recordPart) field {
	return field{column: driver.Column{Name: name, Schema: schema}, extractor: extractor{part: part}}
}

func findField(fields []field, name string) int {
	return slices.IndexFunc(fields, func(f field) bool { return f.column.Name == name })
}

func listStructFields(schema *envelope.Schema, part recordPart) []field {
	fields := make([]field, len(schema.Fields))
	for index, structField := range schema.Fields {
		fields[index] = newField(structField.Name, structField.Schema, part)
		fields[index].column.Attnum = structField.Attnum
		fields[index].extractor.fieldIndex = index
	}
	return fields
}

// listValueFields returns the fields of row, which is nil for records without a value.
func listValueFields(cfg *Config, row *envelope.Schema) ([]field, error) {
	switch {
	case row == nil:
		return nil, nil
	case row.Kind == envelope.Struct:
		return listStructFields(row, partRowField), nil
	case cfg.ValueColumn == "":
		return nil, errs.SinkValueNotStruct.Errorf("the record's value has type %s, expected a struct", row.Type).
			WithRemedy("check value.converter, or wrap the value with the HoistField transform")
	}
	return []field{newField(cfg.ValueColumn, row, partWholeRow)}, nil
}

var commitTimeSchema = &envelope.Schema{
	Kind: envelope.Instant, Origin: envelope.Origin{Type: "timestamptz", Size: envelope.Unsized},
}

// listModeFields returns the columns that mode adds.
func listModeFields(mode driver.Mode) []field {
	switch mode {
	case driver.ModeSoftDelete:
		return []field{newField(driver.DeletedAtColumn, commitTimeSchema, partNone)}
	case driver.ModeHistory:
		return []field{
			newField(driver.ValidFromColumn, commitTimeSchema, partNone),
			newField(driver.ValidToColumn, commitTimeSchema, partNone),
		}
	default:
		return nil
	}
}

// selectFields returns the key fields that the value lacks, followed by the value fields that selector keeps.
func selectFields(selector FieldSelector, schema *envelope.RecordSchema, keys, values []field) ([]field, error) {
	fields := mergeKeyFields(keys, values)
	if selector == nil {
		return fields, nil
	}
	candidates := make([]envelope.Field, len(fields))
	for index, f := range fields {
		candidates[index] = envelope.Field{Name: f.column.Name, Schema: f.column.Schema, Attnum: f.column.Attnum}
	}
	isIncluded, isExcluded, err := selector.Select(schema, candidates)
	if err != nil {
		return nil, err
	}
	var selected []field
	for index, f := range fields {
		isKey := findField(keys, f.column.Name) >= 0
		if isKey && isExcluded[index] {
			candidates[index].IsExposed = true
			return nil, candidates[index].CheckAsKey()
		}
		if isKey || isIncluded[index] && !isExcluded[index] {
			selected = append(selected, f)
		}
	}
	return selected, nil
}

func mergeKeyFields(keys, values []field) []field {
	isInValue := func(key field) bool { return findField(values, key.column.Name) >= 0 }
	fields := slices.DeleteFunc(slices.Clone(keys), isInValue)
	for _, value := range values {
		if index := findField(keys, value.column.Name); index >= 0 {
			attnum := cmp.Or(value.column.Attnum, keys[index].column.Attnum)
			value = keys[index]
			value.column.Attnum = attnum
		}
		fields = append(fields, value)
	}
	return fields
}
