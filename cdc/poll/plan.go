package poll

import (
	"slices"
	"strconv"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
)

// plan converts the rows of one column list to records.
type plan struct {
	columns    []column
	converters []valueConverter
	schema     *envelope.RecordSchema
	// unsignedIndexes lists the columns whose integers may exceed int64. A row in which one does has decimalSchema, in
	// which all of them are decimals, so that no consumer reads a wrong number.
	unsignedIndexes []int
	decimalSchema   *envelope.RecordSchema
}

func compilePlan(cfg *Config, table *relation, columns []column) (*plan, error) {
	row := envelope.NewSchema(envelope.TypeStruct, "")
	p := &plan{columns: columns, schema: &envelope.RecordSchema{Topic: cfg.TopicPrefix, Value: row}}
	if table != nil {
		row.Name = table.name
		p.schema.Topic += table.name
		p.schema.Table = &envelope.Table{
			Source: cfg.TopicPrefix, Database: table.catalog, Schema: table.schema, Name: table.name,
		}
	}
	mapper := newTypeMapper(cfg)
	for i, c := range columns {
		if row.FieldIndex(c.name) >= 0 {
			return nil, errs.PollDuplicateColumn.Errorf("duplicate column name").WithColumn(c.name).
				WithRemedy("give one an alias in the query")
		}
		schema, convert := mapper.mapColumn(c)
		row.Fields = append(row.Fields, envelope.Field{Name: c.name, Schema: schema})
		p.converters = append(p.converters, convert)
		if c.integerType != "" && c.origin == unsigned64 {
			p.unsignedIndexes = append(p.unsignedIndexes, i)
		}
	}
	p.decimalSchema = p.schema.Clone()
	p.decimalSchema.Value = row.Clone()
	for _, i := range p.unsignedIndexes {
		p.decimalSchema.Value.Fields[i].Schema = newBaseSchema(column{
			origin: unsigned64, isNullable: columns[i].isNullable,
		})
	}
	return p, nil
}

// convertRow returns a record's schema and value, which borrows only from a.
func (p *plan) convertRow(
	row []envelope.Value, a *envelope.Arena,
) (_ *envelope.RecordSchema, _ envelope.Value, err error) {
	fields := a.Values(len(row))
	for i, v := range row {
		switch {
		case v.IsNull() && !p.columns[i].isNullable:
			err = errs.PollUnexpectedNull.Errorf(
				"a value is NULL, although the database described the column as NOT NULL").
				WithRemedy("start the connector again if the table has just been altered, " +
					"or else select NULLIF(column, NULL) in a query")
		case v.HasData() && p.converters[i] != nil:
			fields[i], err = p.converters[i](v, a)
		default:
			fields[i] = a.Clone(v)
		}
		if err != nil {
			return nil, v, withColumn(err, p.columns[i].name)
		}
	}
	if !slices.ContainsFunc(p.unsignedIndexes, func(i int) bool { return fields[i].Bytes() != nil }) {
		return p.schema, envelope.ItemsValue(fields), nil
	}
	for _, i := range p.unsignedIndexes {
		if v := fields[i]; v.HasData() && v.Bytes() == nil {
			fields[i] = envelope.BytesValue(strconv.AppendInt(a.Bytes(unsigned64.Size)[:0], v.Int(), 10))
		}
	}
	return p.decimalSchema, envelope.ItemsValue(fields), nil
}
