package mapping

import (
	"errors"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/sink/driver"
)

// Row is a row or control event with the fields that only the sink uses. S is the state that the consumer of the rows
// keeps for each row schema.
type Row[S any] struct {
	driver.Row
	Schema *RowSchema
	// State is shared by all rows that have the same Schema pointer, so that the consumer needs no lookup for a row.
	// It starts as the zero value, and this package never reads or writes it.
	State *S
	// Control is set if Op is a control event.
	Control *ControlEvent

	// IsJoined is true if the row is written together with the previous row, or not at all.
	IsJoined bool
	// IsCreated is true if the source did not have the key before this change.
	IsCreated bool
}

// ControlEvent holds the fields of a truncate, or of the beginning or end of a snapshot.
type ControlEvent struct {
	// Attnums, ColumnNames, Retained, Archive and IsUnsubscribed are those of the [envelope.Record].
	Attnums                 []int16
	ColumnNames             []string
	Retained                *envelope.Region
	Archive, IsUnsubscribed bool
	// IsReplaced is true in the truncate that precedes a tracked snapshot of a keyless table. ReplacesTruncate is true
	// in the beginning of that snapshot, which removes the rows instead.
	IsReplaced, ReplacesTruncate bool
}

// WithRecordContext adds the row's table and position to err, if that is a fatal error that has none.
func (r *Row[S]) WithRecordContext(err error) error {
	return WithRowContext(err, &r.Row, r.Schema.Name)
}

// WithRowContext is [Row.WithRecordContext] for a driver's row. table is used if row has no source table.
func WithRowContext(err error, row *driver.Row, table driver.TableName) error {
	record := envelope.Record{
		Position: row.Position, Coordinates: row.Coordinates, Schema: &envelope.RecordSchema{Table: row.Source},
	}
	err = record.WithRecordContext(err)
	if fatal, ok := errors.AsType[*errs.FatalError](err); ok && fatal.Table == "" {
		fatal.Table = table.String()
	}
	return err
}

// Buffer holds rows in source order, and owns their bytes.
type Buffer[S any] struct {
	Rows []*Row[S]

	slab  envelope.Slab[Row[S]]
	arena envelope.Arena
}

// GetByteCount returns the memory that the rows use.
func (b *Buffer[S]) GetByteCount() int { return b.arena.Size() + b.slab.Size() }

// Reset removes all rows, and keeps their memory for reuse.
func (b *Buffer[S]) Reset() {
	for _, row := range b.Rows {
		*row = Row[S]{} // otherwise a large value would remain reachable
	}
	b.slab.Reset()
	b.arena.Reset()
	b.Rows = b.Rows[:0]
}

// appendRow appends a row without values for record.
func (b *Buffer[S]) appendRow(record *envelope.Record, interned *internedSchema[S]) *Row[S] {
	row := &b.slab.Allocate(1)[0]
	*row = Row[S]{}
	row.Op = record.Op
	row.Position = record.Position
	row.TimeMicros = record.TimeMicros
	row.Coordinates = record.Coordinates
	row.IsDuringSnapshot = record.IsDuringSnapshot
	row.setSchema(interned)
	b.Rows = append(b.Rows, row)
	return row
}

func (r *Row[S]) setSchema(interned *internedSchema[S]) {
	r.Source = interned.schema.Source
	r.Schema = interned.schema
	r.State = &interned.state
}

// convertKeyOnlyRow converts a tombstone's delete to the schema of the rows around it, so that they are written
// together. It reports whether row has that schema afterwards.
func (b *Buffer[S]) convertKeyOnlyRow(row *Row[S], interned *internedSchema[S]) bool {
	from := row.Schema
	to := interned.schema
	if from == to || !from.IsKeyOnly || !from.isKeyOf(to) {
		return from == to
	}
	values := b.arena.Values(len(to.Columns))
	for index := range values {
		values[index] = envelope.Absent()
	}
	for keyIndex, columnIndex := range to.KeyIndexes {
		values[columnIndex] = row.Values[from.KeyIndexes[keyIndex]]
	}
	row.Values = values
	row.setSchema(interned)
	return true
}
