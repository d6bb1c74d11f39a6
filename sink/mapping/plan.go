package mapping

import (
	"cmp"
	"slices"
	"strings"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/tz"
	"github.com/walclock/walclock/sink/driver"
)

// plan is the compiled mapping from one record schema to rows.
type plan struct {
	schema *RowSchema
	// newExtractors and oldExtractors fill the schema's columns from the new row and from the old row.
	newExtractors, oldExtractors []extractor
	// isEnvelope is true for Debezium envelopes. Their fields have the three indexes.
	isEnvelope                       bool
	beforeIndex, afterIndex, opIndex int
}

// CompileRowSchema returns the schema of the rows that records of schema are mapped to.
func CompileRowSchema(cfg *Config, schema *envelope.RecordSchema) (*RowSchema, error) {
	compiled, err := compilePlan(cfg, schema)
	if err != nil {
		return nil, err
	}
	return compiled.schema, nil
}

func compilePlan(cfg *Config, recordSchema *envelope.RecordSchema) (*plan, error) {
	schema, err := newRowSchema(cfg, recordSchema)
	if err != nil {
		return nil, err
	}
	compiled := &plan{schema: schema}
	newRow := recordSchema.Value
	oldRow := recordSchema.Value
	compiled.beforeIndex, compiled.afterIndex, compiled.isEnvelope = recordSchema.FindImageIndexes()
	if compiled.isEnvelope {
		compiled.opIndex = recordSchema.Value.FieldIndex("op")
		oldRow = getStructOrNil(recordSchema.Value.Fields[compiled.beforeIndex].Schema)
		newRow = cmp.Or(getStructOrNil(recordSchema.Value.Fields[compiled.afterIndex].Schema), oldRow)
	}
	schema.IsKeyOnly = newRow == nil

	isKeyedTableRow := recordSchema.Table != nil && getStructOrNil(recordSchema.Key) != nil
	isChangeEvent := compiled.isEnvelope || schema.IsCaptured() || schema.IsKeyOnly || isKeyedTableRow
	values, err := listValueFields(cfg, newRow)
	if err != nil {
		return nil, err
	}
	keys, err := listKeyFields(cfg, recordSchema.Key, values, isChangeEvent)
	if err != nil {
		return nil, err
	}
	schema.Strategy, err = chooseStrategy(cfg, isChangeEvent, len(keys) > 0, schema.IsKeyOnly)
	if err != nil {
		return nil, err
	}
	fields, err := selectFields(cfg.Fields, recordSchema, keys, values)
	if err != nil {
		return nil, err
	}
	if err := checkKeyFields(recordSchema, keys); err != nil {
		return nil, err
	}
	if err := compiled.setColumns(cfg, fields, keys); err != nil {
		return nil, err
	}
	if schema.Strategy == driver.StrategyKeyless && !haveSameTimeZones(newRow, oldRow) {
		return nil, errs.SinkOldRowTimeZone.
			Errorf("the table has no key, and its old rows cannot be found because they have other time zones than " +
				"its new rows").
			WithRemedy("apply the timezone rule to both before and after")
	}
	compiled.oldExtractors = compileOldExtractors(compiled.newExtractors, newRow, oldRow, recordSchema.Key)
	schema.ColumnSignature = buildColumnSignature(&schema.RowSchema)
	return compiled, nil
}

// newRowSchema returns a schema that has names and no columns.
func newRowSchema(cfg *Config, recordSchema *envelope.RecordSchema) (*RowSchema, error) {
	name, err := formatTableName(cfg, recordSchema)
	if err != nil {
		return nil, err
	}
	rawName := formatRawName(cfg.TableFormat, recordSchema.Topic)
	return &RowSchema{
		RowSchema: driver.RowSchema{
			Name:         name,
			Source:       recordSchema.Table,
			IsSchemaless: recordSchema.IsSchemaless,
			IsRouted:     recordSchema.IsRouted && strings.Contains(cfg.TableFormat, TopicPlaceholder),
		},
		RawName:  rawName,
		SourceID: formatSourceID(recordSchema.Table, rawName),
	}, nil
}

func getStructOrNil(schema *envelope.Schema) *envelope.Schema {
	if schema == nil || schema.Kind != envelope.Struct || len(schema.Fields) == 0 {
		return nil
	}
	return schema
}

func haveSameTimeZones(newRow, oldRow *envelope.Schema) bool {
	hasSameZone := func(a, b envelope.Field) bool { return a.Schema.Zone == b.Schema.Zone }
	return newRow == oldRow || oldRow == nil || slices.EqualFunc(newRow.Fields, oldRow.Fields, hasSameZone)
}

func chooseStrategy(cfg *Config, isChangeEvent, hasKey, isKeyOnly bool) (driver.WriteStrategy, error) {
	isInsertedByDefault := cfg.WriteMode == WriteAuto && (!isChangeEvent || cfg.KeyMode == KeyNone)
	switch {
	case cfg.Traits.AppendOnly:
		return driver.StrategyAppend, nil
	case cfg.Mode != driver.ModeMirror && !hasKey && !isKeyOnly:
		return 0, errs.SinkKeyRequired.Errorf("the rows have no key, which walclock.mode needs to track row versions").
			WithRemedy("give the source table a primary key, name one in message.key.columns, " +
				"or send the table to a sink in mirror mode")
	case cfg.Mode == driver.ModeHistory:
		return driver.StrategyHistory, nil
	case cfg.Mode == driver.ModeSoftDelete:
		return driver.StrategyUpsert, nil
	case cfg.WriteMode == WriteInsert || isInsertedByDefault:
		return driver.StrategyInsert, nil
	case !hasKey && isChangeEvent:
		return driver.StrategyKeyless, nil
	case !hasKey:
		return 0, errs.SinkKeyRequired.Errorf("the record has no key to update a row by").
			WithRemedy("name the key's fields with pk.mode=record_value and pk.fields, or set insert.mode=insert")
	case cfg.WriteMode == WriteUpdate:
		return driver.StrategyUpdate, nil
	}
	return driver.StrategyUpsert, nil
}

// setColumns sets the schema's columns and p.newExtractors from fields, which include keys.
func (p *plan) setColumns(cfg *Config, fields, keys []field) error {
	schema := p.schema
	schema.RecordColumnCount = len(fields)
	fields = append(fields, listModeFields(cfg.Mode)...)
	for _, key := range keys {
		schema.KeyIndexes = append(schema.KeyIndexes, findField(fields, key.column.Name))
	}
	usedNames := map[string]bool{}
	usedAttnums := map[int16]bool{}
	for index, f := range fields {
		column := &f.column
		column.IsKey = slices.Contains(schema.KeyIndexes, index)
		if column.IsKey && schema.Strategy != driver.StrategyAppend && mayRepeatLocalTimes(column.Schema.Zone) {
			return errs.SinkKeyConverted.
				Errorf("the key column is converted to local time, so two keys of a repeated hour would be equal").
				WithColumn(column.Name).
				WithRemedy("take the key from the record's key, " +
					"or set converted.suffix, which keeps the original column")
		}
		f.compileConversion(cfg)
		column.Name = driver.TruncateName(column.Name, cfg.Traits.MaxNameBytes)
		if usedNames[column.Name] || column.Name == "" {
			return errs.SinkColumnNameInvalid.Errorf("the column name is empty, or is that of two fields").
				WithColumn(column.Name).WithRemedy("rename the field with the ReplaceField transform")
		}
		if usedAttnums[column.Attnum] {
			column.Attnum = 0 // derived from an earlier field
		}
		usedNames[column.Name] = true
		usedAttnums[column.Attnum] = true
		schema.Columns = append(schema.Columns, *column)
		p.newExtractors = append(p.newExtractors, f.extractor)
	}
	if schema.RecordColumnCount == 0 && !schema.IsKeyOnly {
		return errs.SinkNoFields.Errorf("the record has no field to write").
			WithRemedy("check the sink's field include and exclude lists")
	}
	return nil
}

func mayRepeatLocalTimes(zoneName string) bool {
	if zoneName == "" {
		return false
	}
	zone, err := tz.LoadZone(zoneName)
	return err != nil || zone.HasTransitionAfter(0)
}

func (p *plan) isKeyChanged(record *envelope.Record, before, after envelope.Value) bool {
	return slices.ContainsFunc(p.schema.KeyIndexes, func(index int) bool {
		oldValue := p.oldExtractors[index].extractValue(record, before)
		return oldValue.HasData() && !oldValue.Equal(p.newExtractors[index].extractValue(record, after))
	})
}
