package converter

import (
	"encoding/binary"
	"math"
	"unicode/utf8"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/connect"
	"github.com/walclock/walclock/envelope/internal/bincodec"
	"github.com/walclock/walclock/internal/errs"
)

// avroType writes and reads the values of one Avro schema, in Connect's representation. It is hand-written because
// libraries decode into Go values, which allocates for each row: see TestRoundTrip_NoAllocations in package wire.
type avroType struct {
	schema *envelope.Schema
	kind   avroKind
	// inUnion is true if a branch index precedes the value. nullBranch is then the index of null, or -1.
	inUnion    bool
	nullBranch int64
	// fields are a record's, a union's other branches, an array's element, or a map's key and value.
	fields  []*avroType
	symbols []string // of an enum
	size    uint64   // of a fixed

	branchName         string // names it as a branch of a union
	isMapEntry         bool
	expandedFieldCount int // with every named type expanded
}

type avroKind uint8

const (
	avroNull avroKind = iota
	avroBool
	avroInt
	avroFloat
	avroDouble
	avroString
	avroBytes
	avroRecord
	avroArray
	avroMap

	// The forms that only external producers write.
	avroFixed
	avroEnum
	avroUnion
)

// clone returns a copy whose schema may be changed.
func (t *avroType) clone() *avroType {
	clone := *t
	schema := *t.schema
	clone.schema = &schema
	return &clone
}

func (t *avroType) addField(name string, field *avroType) {
	t.fields = append(t.fields, field)
	t.expandedFieldCount = t.expandedFieldCount + field.expandedFieldCount + 1
	t.schema.Fields = append(t.schema.Fields, envelope.Field{Name: name, Schema: field.schema})
}

func (t *avroType) append(dst []byte, w envelope.Value) ([]byte, error) {
	switch {
	case !w.IsNull() && t.inUnion:
		dst = append(dst, byte(1-t.nullBranch)<<1)
	case t.inUnion:
		return append(dst, byte(t.nullBranch)<<1), nil
	case w.IsNull():
		return nil, errs.AvroValueUnrepresentable.Errorf("a required Avro field cannot contain a NULL, " +
			"or a value that the field's type cannot represent, such as NaN").
			WithRemedy("choose a handling mode that represents it (decimal.handling.mode=string), " +
				"make the column nullable, or use JsonConverter")
	}
	switch t.kind {
	case avroBool:
		return append(dst, byte(w.Int())), nil
	case avroInt:
		return binary.AppendVarint(dst, w.Int()), nil
	case avroFloat:
		return binary.LittleEndian.AppendUint32(dst, math.Float32bits(float32(w.Float()))), nil
	case avroDouble:
		return binary.LittleEndian.AppendUint64(dst, math.Float64bits(w.Float())), nil
	case avroString, avroBytes:
		return append(binary.AppendVarint(dst, int64(len(w.Bytes()))), w.Bytes()...), nil
	case avroRecord:
		return t.appendRecord(dst, w.Items())
	default:
		return t.appendCollection(dst, w.Items())
	}
}

func (t *avroType) appendRecord(dst []byte, items []envelope.Value) (_ []byte, err error) {
	for i, field := range t.fields {
		dst, err = field.append(dst, items[i])
		if err != nil {
			return nil, connect.WithFieldColumn(t.schema, i, err)
		}
	}
	return dst, nil
}

// appendCollection writes one block.
func (t *avroType) appendCollection(dst []byte, items []envelope.Value) (_ []byte, err error) {
	if len(items) > 0 {
		dst = binary.AppendVarint(dst, int64(len(items)/len(t.fields)))
	}
	for i, item := range items {
		dst, err = t.fields[i%len(t.fields)].append(dst, item)
		if err != nil {
			return nil, err
		}
	}
	return append(dst, 0), nil
}

// avroReader reads one datum. Strings and bytes borrow from the data.
type avroReader struct {
	bincodec.Reader
	arena *envelope.Arena
	// remainingItems limits further allocations. Some types take no bytes, so the data's length does not bound them.
	remainingItems int64
}

func (t *avroType) read(data []byte, a *envelope.Arena) (envelope.Value, error) {
	if t.kind == avroBytes && !t.inUnion {
		return envelope.BytesValue(data), nil
	}
	r := avroReader{bincodec.Reader{Data: data}, a, int64(envelope.MaxItemCount(data))}
	w := r.readValue(t)
	if r.remainingItems < 0 {
		return envelope.Null(), envelope.NewValueSizeError()
	}
	if r.Failed || len(r.Data) > 0 {
		return envelope.Null(), errs.RecordMalformed.Errorf("the data does not match its Avro schema")
	}
	return w, nil
}

func (r *avroReader) readValue(t *avroType) envelope.Value {
	if t.inUnion {
		branch := r.ReadVarint()
		if branch == t.nullBranch && branch >= 0 {
			return envelope.Null()
		}
		if branch > t.nullBranch && t.nullBranch >= 0 {
			branch--
		}
		if t.kind == avroUnion {
			return r.readUnionBranch(t, branch)
		}
		r.require(branch == 0)
	}
	switch t.kind {
	case avroBool:
		return envelope.BoolValue(r.ReadUvarint() != 0)
	case avroInt:
		n := r.ReadVarint()
		unusedBits := 64 - t.schema.Type.IntBits()
		r.require(n<<unusedBits>>unusedBits == n)
		return envelope.IntValue(n)
	case avroString:
		text := r.ReadBytes(uint64(r.ReadVarint()))
		r.require(utf8.Valid(text))
		return envelope.BytesValue(text)
	case avroBytes:
		return envelope.BytesValue(r.ReadBytes(uint64(r.ReadVarint())))
	case avroRecord:
		items := r.allocateItems(int64(len(t.fields)))
		for i := range items {
			items[i] = r.readValue(t.fields[i])
		}
		return envelope.ItemsValue(items)
	case avroArray, avroMap:
		return r.readCollection(t)
	default:
		return r.readFixedSize(t)
	}
}

func (r *avroReader) require(condition bool) {
	if !condition {
		r.Fail()
	}
}

func (r *avroReader) allocateItems(count int64) []envelope.Value {
	r.remainingItems -= count
	if r.remainingItems < 0 || r.Failed {
		r.Fail()
		return nil
	}
	return r.arena.Values(int(count))
}

func (r *avroReader) readFixedSize(t *avroType) envelope.Value {
	switch t.kind {
	case avroFloat:
		if b := r.ReadBytes(4); !r.Failed {
			return envelope.FloatValue(float64(math.Float32frombits(binary.LittleEndian.Uint32(b))))
		}
	case avroDouble:
		if b := r.ReadBytes(8); !r.Failed {
			return envelope.FloatValue(math.Float64frombits(binary.LittleEndian.Uint64(b)))
		}
	case avroFixed:
		return envelope.BytesValue(r.ReadBytes(t.size))
	case avroEnum:
		if symbol := uint64(r.ReadVarint()); symbol < uint64(len(t.symbols)) {
			return envelope.StringValue(t.symbols[symbol])
		}
		r.Fail()
	}
	return envelope.Null()
}

func (r *avroReader) readUnionBranch(t *avroType, branch int64) envelope.Value {
	items := r.allocateItems(int64(len(t.fields)))
	r.require(branch >= 0 && branch < int64(len(items)))
	if !r.Failed {
		items[branch] = r.readValue(t.fields[branch])
	}
	return envelope.ItemsValue(items)
}

func (r *avroReader) readCollection(t *avroType) envelope.Value {
	var all []envelope.Value
	for count := r.ReadVarint(); count != 0; count = r.ReadVarint() {
		if count < 0 {
			count = -count
			r.ReadVarint() // the block's size in bytes
		}
		r.require(count > 0 && count <= int64(len(r.Data))+envelope.MaxFields)
		if r.Failed {
			break
		}
		block := r.allocateItems(count * int64(len(t.fields)))
		for i := range block {
			block[i] = r.readValue(t.fields[i%len(t.fields)])
		}
		if all == nil {
			all = block
		} else {
			all = append(all, block...)
		}
	}
	return envelope.ItemsValue(all)
}
