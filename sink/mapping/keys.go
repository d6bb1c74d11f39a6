package mapping

import (
	"slices"
	"strings"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/sink/driver"
)

var (
	textSchema  = &envelope.Schema{Kind: envelope.Text, Type: envelope.TypeString}
	int32Schema = &envelope.Schema{Kind: envelope.Int, Type: envelope.TypeInt32}
	int64Schema = &envelope.Schema{Kind: envelope.Int, Type: envelope.TypeInt64}
)

// listKeyFields returns the fields that identify a row. isChangeEvent is true if the records are changes to rows.
func listKeyFields(cfg *Config, key *envelope.Schema, values []field, isChangeEvent bool) ([]field, error) {
	switch cfg.KeyMode {
	case KeyNone:
		return nil, nil
	case KeyKafka:
		return listCoordinateFields(cfg.KeyFields), nil
	case KeyRecordHeader:
		return listHeaderFields(cfg.KeyFields), nil
	case KeyRecordValue:
		if values != nil {
			return chooseKeyFields(values, cfg.KeyFields, "value")
		}
	case KeyAuto:
		isInserted := cfg.WriteMode == WriteInsert || cfg.WriteMode == WriteAuto && !isChangeEvent
		if cfg.Mode == driver.ModeMirror && isInserted {
			return nil, nil
		}
	case KeyRecordKey:
	}
	return listRecordKeyFields(cfg, key, isChangeEvent)
}

func listRecordKeyFields(cfg *Config, key *envelope.Schema, isChangeEvent bool) ([]field, error) {
	switch {
	case key == nil && isChangeEvent:
		return nil, nil
	case key == nil:
		return nil, errs.SinkKeyRequired.Errorf("the record has no key").
			WithRemedy("take the key from the value with pk.mode=record_value and pk.fields")
	case key.Kind == envelope.Struct:
		return chooseKeyFields(listStructFields(key, partKeyField), cfg.KeyFields, "key")
	case len(cfg.KeyFields) == 1:
		return []field{newField(cfg.KeyFields[0], key, partWholeKey)}, nil
	case cfg.Traits.AppendOnly:
		return nil, nil
	}
	return nil, errs.SinkKeyFieldsInvalid.
		Errorf("the record's key is a single %s: expected 1 column name, actual %d", key.Type, len(cfg.KeyFields)).
		WithRemedy("give exactly one name in pk.fields or primary.key.fields")
}

func listCoordinateFields(names []string) []field {
	if len(names) == 0 {
		names = []string{"__connect_topic", "__connect_partition", "__connect_offset"}
	}
	return []field{
		newField(names[0], textSchema, partTopic),
		newField(names[1], int32Schema, partPartition),
		newField(names[2], int64Schema, partOffset),
	}
}

func listHeaderFields(names []string) (fields []field) {
	for _, name := range names {
		header := newField(name, textSchema, partHeader)
		header.extractor.headerName = name
		fields = append(fields, header)
	}
	return fields
}

// chooseKeyFields returns the named fields, or all fields if names is empty. partName is used in the error.
func chooseKeyFields(fields []field, names []string, partName string) ([]field, error) {
	if len(names) == 0 {
		return fields, nil
	}
	var chosen []field
	for _, name := range names {
		index := findField(fields, name)
		if index < 0 {
			index = slices.IndexFunc(fields, func(f field) bool { return strings.EqualFold(f.column.Name, name) })
		}
		if index < 0 {
			return nil, errs.SinkKeyFieldsInvalid.Errorf("the record's %s has no such field", partName).
				WithColumn(name).WithRemedy("check pk.fields or primary.key.fields")
		}
		chosen = append(chosen, fields[index])
	}
	return chosen, nil
}

// checkKeyFields returns an error if one of keys would store a protected value in clear, or is masked.
func checkKeyFields(schema *envelope.RecordSchema, keys []field) error {
	for _, key := range keys {
		keyField := envelope.Field{Name: key.column.Name, Schema: key.column.Schema}
		if key.extractor.part == partKeyField {
			keyField = schema.Key.Fields[key.extractor.fieldIndex]
		}
		if err := keyField.CheckAsKey(); err != nil {
			return err
		}
	}
	return nil
}
