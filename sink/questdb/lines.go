package questdb

import (
	"context"
	"fmt"
	"strconv"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/sink/driver"
)

// lineWriter implements [driver.PreparedWrite].
type lineWriter struct {
	table     *driver.TimeSeriesTable
	rowSchema *driver.RowSchema
	fields    []boundField
	// designated is the column that the table has as its designated timestamp, if there is one.
	designated *driver.BoundColumn

	// prefix is the cached start of the lines for prefixPartition and prefixSource.
	prefix          []byte
	prefixPartition envelope.Coordinates
	prefixSource    *envelope.Table
}

// GetWriteOrder implements [driver.PreparedWrite]. QuestDB has no foreign keys.
func (*lineWriter) GetWriteOrder() int { return 0 }

type boundField struct {
	*driver.BoundColumn
	label  string // a comma, the name and an equals sign
	encode encoder
	// isRequired is true if the column's type has no NULL, so that omitting the field stores false or 0.
	isRequired bool
}

func (rw *rowWriter) Bind(ctx context.Context, binding *driver.Binding) error {
	t := binding.Table.TimeSeries
	rowSchema := binding.RowSchema
	binding.Prepared = rw.newLineWriter(binding)
	if err := rw.addSystemColumns(ctx, t, rowSchema); err != nil || !isHistory(rowSchema) {
		return err
	}
	return rw.views.defineView(ctx, binding)
}

func (rw *rowWriter) newLineWriter(binding *driver.Binding) *lineWriter {
	w := &lineWriter{table: binding.Table.TimeSeries, rowSchema: binding.RowSchema}
	for i := range binding.Columns {
		column := &binding.Columns[i]
		if column.Target.Name == w.table.DesignatedTimestamp {
			w.designated = column
			continue
		}
		sqlType := column.Target.Type
		f := boundField{
			BoundColumn: column,
			label:       "," + escapeLineName(column.Target.Name) + "=",
			encode:      newEncoder(column.Schema, sqlType),
			isRequired: (sqlType == "BOOLEAN" || sqlType == "BYTE" || sqlType == "SHORT") &&
				(isHistory(w.rowSchema) || !w.rowSchema.IsSchemaless),
		}
		w.fields = append(w.fields, f)
		if rw.nullUnrepresentable { // otherwise encoding finds the value, at no extra cost
			var scratch []byte
			column.Check = func(v envelope.Value) *errs.FatalError {
				var ok bool
				scratch, ok = f.encode(scratch[:0], v)
				if !ok {
					return f.newUnrepresentableError()
				}
				return nil
			}
		}
	}
	return w
}

func (f *boundField) newUnrepresentableError() *errs.FatalError {
	return errs.QuestDBValueUnrepresentable.Errorf("QuestDB's %s cannot hold the value", f.Target.Type).
		WithColumn(f.Name).
		WithRemedy("give the column a type that holds it, such as VARCHAR, or set walclock.unrepresentable=null to " +
			"store NULL instead")
}

// getRowOrder returns a row's _lsn and _seq. An external producer's rows precede walclock's, in offset order.
func getRowOrder(row *driver.Row) (lsn, seq int64) {
	lsn = int64(row.Position.LSN)
	seq = int64(row.Position.Seq)
	if row.Position.IsZero() {
		seq = int64((row.Coordinates.Offset + 1) * envelope.SeqStep)
	}
	if row.IsDelete && row.Op == envelope.OpUpdate {
		seq-- // the old row of a table without a key
	}
	return lsn, seq
}

func formatSource(source *envelope.Table) string { return source.Source + "." + source.String() }

func getRowSource(row *driver.Row) string {
	switch source := row.Source; {
	case row.Position.IsZero() && row.Coordinates.Topic != "":
		return row.Coordinates.Topic + "/" + strconv.Itoa(int(row.Coordinates.Partition))
	case source != nil && !row.Op.IsControl(): // a marker is for every source table
		return formatSource(source)
	}
	return "walclock"
}

// appendIdentity starts a line with the table name and the row's deduplication key.
func (rw *rowWriter) appendIdentity(dst []byte, w *lineWriter, row *driver.Row) []byte {
	var partition envelope.Coordinates
	lsn, seq := getRowOrder(row)
	if row.Position.IsZero() {
		partition.Topic = row.Coordinates.Topic
		partition.Partition = row.Coordinates.Partition
		if partition.Topic == "" {
			rw.serial++
			seq = rw.serial
		}
	}
	if w.prefix == nil || partition != w.prefixPartition || row.Source != w.prefixSource {
		w.prefixSource = row.Source
		w.prefixPartition = partition
		w.prefix = append(w.prefix[:0], escapeLineName(w.table.Name)...)
		if w.table.SystemColumns[seqColumn] {
			w.prefix = fmt.Append(w.prefix, ",", sourceColumn, "=", escapeLineName(getRowSource(row)))
		}
	}
	dst = append(dst, w.prefix...)
	if w.table.SystemColumns[seqColumn] {
		dst = appendInt(append(dst, ","+seqColumn+"="...), seq, 'i')
	}
	if w.table.SystemColumns[lsnColumn] {
		dst = appendInt(append(dst, ","+lsnColumn+"="...), lsn, 'i')
	}
	return dst
}

// appendRow appends a row's line. previous holds, by column index, the text of the values that the row left unchanged.
func (rw *rowWriter) appendRow(dst []byte, w *lineWriter, row *driver.Row, previous []cell) ([]byte, *errs.FatalError) {
	start := len(dst)
	dst = rw.appendIdentity(dst, w, row)
	isDeleted := row.IsDelete || row.Op == envelope.OpDelete
	if isDeleted && w.table.SystemColumns[deletedColumn] {
		dst = append(dst, ","+deletedColumn+"=t"...)
	}
	for i := range w.fields {
		f := &w.fields[i]
		switch v := row.Values[f.Index]; {
		case v.HasData():
			var ok bool
			dst, ok = f.encode(append(dst, f.label...), v)
			if !ok {
				return dst, f.newUnrepresentableError()
			}
		case previous != nil && v.IsUnknown() && !previous[f.Index].isNull:
			dst = appendString(append(dst, f.label...), []byte(previous[f.Index].text))
		case f.isRequired && !isDeleted:
			return dst, errs.QuestDBNullUnsupported.Errorf(
				"the value is NULL, which QuestDB's %s would read as false or 0", f.Target.Type).
				WithColumn(f.Name).
				WithRemedy("change the column's type to INT")
		}
	}
	timeMicros := row.TimeMicros
	if c := w.designated; c != nil && (!isDeleted || row.Values[c.Index].HasData()) {
		var fatal *errs.FatalError
		timeMicros, fatal = rw.timestamps.toDesignatedMicros(c.Schema.Kind, row.Values[c.Index])
		if fatal != nil {
			return dst, fatal.WithColumn(c.Name)
		}
	}
	return w.endLine(dst, start, timeMicros), nil
}

// endLine ends the line that begins at start. A line without fields is dropped, as there is nothing to store.
func (w *lineWriter) endLine(dst []byte, start int, timeMicros int64) []byte {
	first := start + len(w.prefix)
	if first == len(dst) {
		return dst[:start]
	}
	dst[first] = ' ' // replaces the first field's comma
	return appendInt(append(dst, ' '), max(0, timeMicros), '\n')
}

// addSystemColumns adds the system columns and deduplication to an existing table. Existing upsert keys are kept.
func (rw *rowWriter) addSystemColumns(
	ctx context.Context, t *driver.TimeSeriesTable, rowSchema *driver.RowSchema,
) error {
	if t.IsDeduplicated && !isHistory(rowSchema) {
		return nil
	}
	var clauses []string
	systemColumns := listSystemColumns(rowSchema)
	for _, c := range systemColumns {
		if !t.SystemColumns[c.name] {
			clauses = append(clauses, "ADD COLUMN IF NOT EXISTS "+c.name+" "+c.sqlType)
			t.SystemColumns[c.name] = true
		}
	}
	if !t.IsDeduplicated {
		clauses = append(clauses, "DEDUP ENABLE "+buildUpsertKeys(t.DesignatedTimestamp, systemColumns))
		t.IsDeduplicated = true
	}
	if clauses == nil {
		return nil
	}
	return rw.client.alterTable(ctx, t, clauses...)
}
