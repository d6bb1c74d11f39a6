package pgoutput

import (
	"encoding/binary"
)

// ColumnKind is the form of one column of a tuple.
type ColumnKind byte

// The column kinds. Any other value is a malformed column.
const (
	ColumnText           ColumnKind = 't'
	ColumnNull           ColumnKind = 'n'
	ColumnUnchangedToast ColumnKind = 'u'
)

const textHeaderBytes = 5 // the kind and the length

// CutOldTuple removes the marker of an old row or old key from the tuples of a change, if it has that marker.
func CutOldTuple(tuples []byte) (rest []byte, hasOldTuple bool) {
	if len(tuples) > 0 && (tuples[0] == 'K' || tuples[0] == 'O') {
		return tuples[1:], true
	}
	return tuples, false
}

// CutNewTuple removes the marker of a new row from the tuples of a change, if it has that marker.
func CutNewTuple(tuples []byte) (rest []byte, hasNewTuple bool) {
	if len(tuples) > 0 && tuples[0] == 'N' {
		return tuples[1:], true
	}
	return tuples, false
}

// CutTupleHeader returns the columns of a tuple. isValid is false unless the tuple has columnCount of them.
func CutTupleHeader(tuple []byte, columnCount int) (columns []byte, isValid bool) {
	if len(tuple) < 2 || int(bigEndian.Uint16(tuple)) != columnCount {
		return nil, false
	}
	return tuple[2:], true
}

// NextColumn splits off the first of a tuple's columns. It is small enough to be inlined.
func NextColumn(columns []byte) (kind ColumnKind, text, rest []byte) {
	if len(columns) >= textHeaderBytes && columns[0] == 't' {
		end := textHeaderBytes + int(binary.BigEndian.Uint32(columns[1:]))
		if end <= len(columns) {
			return ColumnText, columns[textHeaderBytes:end], columns[end:]
		}
	} else if len(columns) > 0 && columns[0] != 't' {
		return ColumnKind(columns[0]), nil, columns[1:]
	}
	return 0, nil, nil
}

// AppendTuple appends the row of a query in pgoutput's tuple format, so that snapshots and changes share a decoder.
// A nil field is NULL.
func AppendTuple(data []byte, fields [][]byte) []byte {
	data = bigEndian.AppendUint16(data, uint16(len(fields)))
	for _, field := range fields {
		if field == nil {
			data = append(data, byte(ColumnNull))
			continue
		}
		data = append(data, byte(ColumnText))
		data = bigEndian.AppendUint32(data, uint32(len(field)))
		data = append(data, field...)
	}
	return data
}
