package event

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/walclock/walclock/cdc/catalog"
	"github.com/walclock/walclock/cdc/privacy"
	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/cdc/state"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/pgtext"
	"github.com/walclock/walclock/internal/errs"
)

const moneyOID = 790

// Compiler compiles plans against one catalog.
type Compiler struct {
	Config  *settings.Config
	Catalog *catalog.Catalog
	Lineage *privacy.Lineage
	Tables  *state.Registry
}

// CompileRelation compiles the plan for r as c.Catalog shows it.
func (c Compiler) CompileRelation(r *catalog.Relation) (*Plan, error) {
	return c.Compile(r.Name, new(c.Catalog.GetTableSchema(r)))
}

// Compile compiles the plan for a schema whose attnums come from a catalog.
func (c Compiler) Compile(name catalog.TableName, schema *catalog.TableSchema) (*Plan, error) {
	return c.CompileWithRules(name, schema, c.Lineage.ResolveRules(name, schema))
}

// CompileWithRules compiles the plan for a schema, given the privacy rule of each column.
func (c Compiler) CompileWithRules(
	name catalog.TableName, schema *catalog.TableSchema, rules []privacy.Rule,
) (*Plan, error) {
	key, err := c.Config.ResolveKeyColumns(name, schema)
	if err != nil {
		return nil, err
	}
	if err := privacy.CheckKeyRules(name, schema, key, rules, c.Catalog.Types); err != nil {
		return nil, err
	}
	p := &Plan{
		Name:            name,
		TableSchema:     schema,
		NeedsInspection: schema.HasRowFilter || schema.IsKeyDeferrable || c.Config.IsSignalTable(name),
		columns:         make([]columnPlan, len(schema.Columns)),
		rules:           rules,
		isRowWholeTuple: true,
		source:          newSourceBlock(c.Config, name),
	}
	topic := c.Config.GetTopic(name)
	row := c.newStructSchema(topic + ".Value")
	row.Optional = true
	fields := make([]envelope.Field, len(schema.Columns))
	for i, column := range schema.Columns {
		fields[i], err = c.compileColumn(p, i, slices.Contains(key, column.Name), row)
		if err != nil {
			return nil, err
		}
	}
	p.RecordSchema = &envelope.RecordSchema{
		Topic:           topic,
		Value:           envelope.NewEnvelopeSchema(topic, row),
		IdentityColumns: c.listIdentityAttnums(schema),
		Table: &envelope.Table{
			Source: c.Config.Events.Prefix, Database: c.Config.Connection.Database,
			Schema: name.Schema, Name: name.Name, OID: schema.OID, DetachedFrom: c.Tables.FindFormerParent(schema),
		},
	}
	p.RecordSchema.Value.Name = c.Config.Events.AdjustSchemaName(p.RecordSchema.Value.Name)
	if key != nil {
		p.RecordSchema.Key = c.newStructSchema(topic + ".Key")
	}
	for _, column := range key {
		index := catalog.IndexByName(schema.Columns, column)
		if index < 0 {
			return nil, name.Errorf(errs.KeyColumnNotPublished, "the stream does not have this column of the key").
				WithColumn(column).WithRemedy("choose another key with message.key.columns")
		}
		p.keyIndexes = append(p.keyIndexes, index)
		p.RecordSchema.Key.Fields = append(p.RecordSchema.Key.Fields, fields[index])
	}
	return p, nil
}

func (c Compiler) newStructSchema(name string) *envelope.Schema {
	return &envelope.Schema{
		Kind: envelope.Struct, Type: envelope.TypeStruct, Name: c.Config.Events.AdjustSchemaName(name),
	}
}

// compileColumn sets p.columns[index], and returns the column's field. It adds that to row unless a rule removes it.
func (c Compiler) compileColumn(p *Plan, index int, isInKey bool, row *envelope.Schema) (envelope.Field, error) {
	column := p.TableSchema.Columns[index]
	rule := p.rules[index]
	if !rule.IsNone() {
		column.Default = "" // it is a value of the column
	}
	field := envelope.Field{
		Name:   c.Config.Events.AdjustFieldName(column.Name),
		Schema: c.newColumnSchema(p.Name, column),
		Attnum: column.Attnum,
	}
	compiled := &p.columns[index]
	compiled.isInIdentity = column.IsInIdentity || p.TableSchema.HasFullIdentity
	if !rule.RemovesColumn() || c.Config.IsSignalTable(p.Name) {
		if err := c.checkMoneyScale(p.Name, column); err != nil {
			return field, err
		}
		compiled.parse = pgtext.NewParser(field.Schema)
		compiled.isRequired = column.IsNotNull
	}
	if isInKey && rule.IsHash() {
		widenForKeyHash(field.Schema)
	}
	if rule.RemovesColumn() {
		p.isRowWholeTuple = false
		return field, nil
	}
	if row.FieldIndex(field.Name) >= 0 {
		const cause = "field.name.adjustment.mode gives two columns the name %s"
		return field, p.Name.Errorf(errs.SourceFieldNameConflict, cause, field.Name).
			WithColumn(column.Name).WithRemedy("use avro_unicode")
	}
	if mask := rule.GetMask(); mask != nil {
		if !supportsMask(field.Schema, mask) {
			const cause = "only text columns can be masked, hashed or truncated"
			return field, p.Name.Errorf(errs.MaskTypeUnsupported, cause).WithColumn(column.Name).
				WithRemedy("omit the column with column.exclude.list, or narrow the mask's pattern")
		}
		field.Schema = field.Schema.Clone()
		field.Schema.Parameters = slices.Clone(field.Schema.Parameters)
		compiled.mask = compileMask(field.Schema, mask)
		p.isRowWholeTuple = false
	}
	row.Fields = append(row.Fields, field)
	p.rowIndexes = append(p.rowIndexes, index)
	return field, nil
}

// checkMoneyScale rejects amounts that would be misread: money is stored as a count of the smallest currency unit,
// and is read with two decimals.
func (c Compiler) checkMoneyScale(name catalog.TableName, column catalog.Column) error {
	if c.Catalog.MoneyScale == 2 || !c.Catalog.Types.Contains(column.Type, moneyOID) {
		return nil
	}
	const cause = "the source's lc_monetary gives money %d decimals, expected 2"
	return name.Errorf(errs.MoneyScaleUnsupported, cause, c.Catalog.MoneyScale).WithColumn(column.Name).
		WithRemedy("change the column to numeric, or omit it with column.exclude.list")
}

func (c Compiler) listIdentityAttnums(schema *catalog.TableSchema) (attnums []int16) {
	if schema.HasFullIdentity || c.Config.SkipsUpdatesAndDeletes() {
		return nil
	}
	for _, column := range schema.Columns {
		if column.IsInIdentity {
			attnums = append(attnums, column.Attnum)
		}
	}
	return attnums
}

var serialTypeNames = map[string]string{"int2": "smallserial", "int4": "serial", "int8": "bigserial"}

// newColumnSchema returns a column's schema, with the parameters for its source type if the config requests them.
func (c Compiler) newColumnSchema(table catalog.TableName, column catalog.Column) *envelope.Schema {
	events := &c.Config.Events
	schema := c.Catalog.Types.NewColumnSchema(column, events.Modes)
	typeName := c.Catalog.Types[column.Type].UnqualifiedName
	if strings.HasPrefix(column.Default, "nextval(") && serialTypeNames[typeName] != "" {
		typeName = serialTypeNames[typeName]
	}
	prefix := table.String() + "."
	if !events.TypedColumns.Match(prefix+column.Name) && !events.TypedTypes.Match(prefix+typeName) {
		return schema
	}
	addParameter := func(name, value string) {
		parameter := envelope.Parameter{Name: "__debezium.source.column." + name, Value: value}
		schema.Parameters = append(slices.Clip(schema.Parameters), parameter)
	}
	declared := schema.Origin
	if schema.Kind == envelope.Array {
		declared = schema.Elem.Origin
	}
	length, scale := getJDBCSize(declared)
	addParameter("type", strings.ToUpper(typeName))
	addParameter("length", strconv.Itoa(length))
	addParameter("scale", strconv.Itoa(scale))
	addParameter("name", column.Name)
	if column.Comment != "" {
		addParameter("comment", column.Comment)
	}
	return schema
}

var (
	fixedJDBCSizes = map[string]struct{ length, scale int }{
		"bool": {1, 0}, "int2": {5, 0}, "int4": {10, 0}, "int8": {19, 0}, "oid": {10, 0},
		"float4": {8, 8}, "float8": {17, 17}, "date": {13, 0},
	}
	// temporalJDBCLengths excludes the fractional seconds.
	temporalJDBCLengths = map[string]int{"time": 8, "timetz": 14, "timestamp": 22, "timestamptz": 28, "interval": 42}
)

// getJDBCSize returns the length and scale that the JDBC driver reports for a type.
func getJDBCSize(origin envelope.Origin) (length, scale int) {
	if size, ok := fixedJDBCSizes[origin.Type]; ok {
		return size.length, size.scale
	}
	if length, ok := temporalJDBCLengths[origin.Type]; ok {
		digits := origin.Size
		if digits == envelope.Unsized {
			digits = 6
		}
		return length + min(digits, 1) + digits, digits
	}
	switch {
	case origin.Size != envelope.Unsized:
		return origin.Size, origin.Scale
	case origin.Type == "numeric":
		return 0, 0
	}
	return math.MaxInt32, 0
}
