package postgres

import (
	"io"

	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/relational"
)

const binaryCopyHeader = "PGCOPY\n\xff\r\n\x00\x00\x00\x00\x00\x00\x00\x00\x00"

// copyReader is the [io.Reader] of a COPY's data. It encodes rows on demand.
type copyReader struct {
	columns []*relational.Column
	// encodings has one element for each of columns, or is nil if any of them needs the text format.
	encodings []encoding
	// rows holds the rows that are not encoded yet.
	rows       []*driver.Row
	buffer     []byte
	readOffset int // in buffer
}

func newCopyReader(columns []*relational.Column, rows []*driver.Row, buffer []byte) *copyReader {
	reader := &copyReader{columns: columns, rows: rows, buffer: buffer}
	encodings := make([]encoding, len(columns))
	for i, column := range columns {
		encodings[i] = chooseEncoding(column)
		if !encodings[i].isNative {
			return reader
		}
	}
	reader.encodings = encodings
	reader.buffer = append(buffer, binaryCopyHeader...)
	return reader
}

// getFormat returns the value of COPY's FORMAT option.
func (r *copyReader) getFormat() string {
	if r.encodings == nil {
		return "text"
	}
	return "binary"
}

func (r *copyReader) Read(dst []byte) (int, error) {
	if r.readOffset == len(r.buffer) {
		r.buffer = r.buffer[:0]
		r.readOffset = 0
	}
	// Stopping short of len(dst) usually lets the last row fit.
	for r.readOffset == 0 && len(r.rows) > 0 && len(r.buffer) < len(dst)*7/8 {
		if r.encodings == nil {
			r.appendTextRow(r.rows[0])
		} else {
			r.appendBinaryRow(r.rows[0])
		}
		r.rows = r.rows[1:]
	}
	if len(r.buffer) == 0 {
		return 0, io.EOF
	}
	n := copy(dst, r.buffer[r.readOffset:])
	r.readOffset += n
	return n, nil
}

func (r *copyReader) appendBinaryRow(row *driver.Row) {
	out := bigEndian.AppendUint16(r.buffer, uint16(len(r.columns)))
	for i, column := range r.columns {
		out = r.encodings[i].appendField(out, column.Value(row.Values))
	}
	r.buffer = out
}

func (r *copyReader) appendTextRow(row *driver.Row) {
	out := r.buffer
	for _, column := range r.columns {
		value := column.Value(row.Values)
		if value.HasData() {
			out = escapeCopy(column.AppendText(out, value), len(out))
		} else {
			out = append(out, `\N`...)
		}
		out = append(out, '\t')
	}
	out[len(out)-1] = '\n'
	r.buffer = out
}
