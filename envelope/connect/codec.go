package connect

import (
	"cmp"
	"slices"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/pgtext"
	"github.com/walclock/walclock/internal/errs"
)

// Codec converts a schema's values to and from Kafka Connect's representation, in which a timestamp is a count and a
// decimal is its unscaled bytes. Every converter writes and reads that representation. A Codec is immutable.
type Codec struct {
	// Schema is Connect's schema of the values: each Kind in it is the native kind of its Type.
	Schema *envelope.Schema

	ModelSchema   *envelope.Schema
	scalarMapping          // of a scalar; zero if the two representations are identical
	Items         []*Codec // a struct's fields, an array's element, or a map's key and value
	IsIdentity    bool     // true if the two representations are identical at every depth
	// HasCollections is true if the schema has an array or a map at any depth.
	HasCollections bool

	Fallback, Placeholder envelope.Value // on the wire, for an absent and an unchanged value
}

// scalarMapping converts one scalar that has data.
type scalarMapping struct {
	// toConnect returns Connect's representation, or NULL if there is none, and whether fromConnect would return value.
	// A Timestamp's offset is ignored, since Connect's representation never has it.
	toConnect   func(value envelope.Value, a *envelope.Arena) (connectValue envelope.Value, isExact bool)
	fromConnect func(connectValue envelope.Value, a *envelope.Arena) (value envelope.Value, ok bool)
}

// newRoundTripMapping returns a mapping that determines whether a conversion is exact by converting the result back.
func newRoundTripMapping(
	toConnect func(envelope.Value, *envelope.Arena) envelope.Value,
	fromConnect func(envelope.Value, *envelope.Arena) (envelope.Value, bool),
) scalarMapping {
	return scalarMapping{
		fromConnect: fromConnect, toConnect: func(value envelope.Value, a *envelope.Arena) (envelope.Value, bool) {
			connectValue := toConnect(value, a)
			if connectValue.IsNull() {
				return connectValue, false
			}
			decoded, ok := fromConnect(connectValue, a)
			return connectValue, ok && decoded.Equal(value)
		},
	}
}

// NewCodec compiles the conversion of the values of s.
func NewCodec(s *envelope.Schema) (*Codec, error) {
	return NewCodecWithPlaceholder(s, DefaultPlaceholder)
}

// NewCodecWithPlaceholder is [NewCodec] with another placeholder for the schemas that specify none.
func NewCodecWithPlaceholder(s *envelope.Schema, placeholderText string) (*Codec, error) {
	planner := codecPlanner{placeholder: placeholderText}
	return planner.plan(s, 0)
}

type codecPlanner struct {
	placeholder string // for schemas that have none of their own
	fieldCount  int
	scratch     envelope.Arena
}

func (p *codecPlanner) plan(s *envelope.Schema, depth int) (*Codec, error) {
	p.fieldCount += len(s.Fields)
	if p.fieldCount > envelope.MaxFields {
		return nil, envelope.NewFieldCountError()
	}
	if depth > envelope.MaxDepth {
		return nil, envelope.NewDepthError()
	}
	connectSchema := *s
	connectSchema.Kind = s.Type.Kind()
	connectSchema.Fields = nil
	connectSchema.Elem = nil
	connectSchema.Keys = nil
	connectSchema.Default = envelope.Null()
	codec := &Codec{Schema: &connectSchema, ModelSchema: s, IsIdentity: true}
	if connectSchema.Kind != s.Kind ||
		s.Kind == envelope.Text &&
			(s.Name == envelope.NameInterval || s.Encoding != "" ||
				s.Name == envelope.NameJSON && s.Origin.BaseName() == "hstore") {
		codec.scalarMapping = newScalarMapping(s, &connectSchema)
		codec.IsIdentity = false
		if codec.toConnect == nil {
			return nil, errs.ConnectTypeUnsupported.Errorf("a value of %s cannot be represented as Connect type %s",
				cmp.Or(s.Origin.Type, s.Name, "this kind"), s.Type)
		}
	} else if err := p.planItems(codec, depth); err != nil {
		return nil, err
	}
	codec.HasCollections = connectSchema.Kind == envelope.Array || connectSchema.Kind == envelope.Map ||
		slices.ContainsFunc(codec.Items, func(item *Codec) bool { return item.HasCollections })
	if s.Default.HasData() {
		connectValue, _ := codec.ToConnect(s.Default, &p.scratch)
		connectSchema.Default = envelope.CloneToHeap(connectValue)
	}
	codec.Fallback = envelope.CloneToHeap(computeFallback(codec, &p.scratch))
	codec.Placeholder = newPlaceholder(codec, cmp.Or(s.Placeholder, p.placeholder))
	return codec, nil
}

func (p *codecPlanner) planItems(codec *Codec, depth int) error {
	for _, child := range codec.ModelSchema.Children() {
		item, err := p.plan(child, depth+1)
		if err != nil {
			return err
		}
		codec.Items = append(codec.Items, item)
		codec.IsIdentity = codec.IsIdentity && item.IsIdentity
	}
	switch codec.ModelSchema.Kind {
	case envelope.Struct:
		codec.Schema.Fields = slices.Clone(codec.ModelSchema.Fields)
		for i, item := range codec.Items {
			codec.Schema.Fields[i].Schema = item.Schema
		}
	case envelope.Array:
		codec.Schema.Elem = codec.Items[0].Schema
	case envelope.Map:
		codec.Schema.Keys = codec.Items[0].Schema
		codec.Schema.Elem = codec.Items[1].Schema
	}
	return nil
}

// newScalarMapping returns the zero mapping if the Kind and Type of s are incompatible. It sets the children of
// connectSchema if Connect's representation has items.
func newScalarMapping(s, connectSchema *envelope.Schema) scalarMapping {
	switch {
	case s.Kind == envelope.Decimal:
		return newDecimalMapping(s, connectSchema)
	case s.Type == envelope.TypeStruct && s.Kind == envelope.Text && s.Name == envelope.NameStructuredDuration:
		return newDurationMapping(s, connectSchema)
	case s.Type == envelope.TypeStruct && s.Kind >= envelope.Date && s.Kind <= envelope.Instant:
		return newStructuredMapping(s, connectSchema)
	case s.Kind >= envelope.Date && s.Kind <= envelope.Instant:
		return newTimeMapping(s)
	case s.Kind == envelope.Bytes ||
		s.Kind == envelope.Text && s.Name == "" && (s.Type == envelope.TypeBytes || s.Encoding != ""):
		return newBinaryMapping(s)
	case s.Kind == envelope.Text:
		return newTextMapping(s, connectSchema)
	default:
		return scalarMapping{}
	}
}

// getItemCodec returns the codec of the item at index.
func (codec *Codec) getItemCodec(index int) *Codec {
	if index < len(codec.Items) {
		return codec.Items[index]
	}
	return codec.Items[index&(len(codec.Items)-1)] // an array has one codec and a map two
}

// ToConnect returns Connect's representation of a value, and whether [Codec.FromConnect] would give the value back. It
// is NULL when Connect's type cannot hold the value at all. An absent or unchanged value becomes Debezium's fallback
// value. The result borrows from value and a.
func (codec *Codec) ToConnect(value envelope.Value, a *envelope.Arena) (connectValue envelope.Value, isExact bool) {
	m := Mapper{Arena: a, skipsOverrides: true}
	connectValue = m.ToConnect(codec, value, 0)
	return connectValue, !m.isInexact
}

// FromConnect converts connectValue from Connect's representation. It overwrites the items of connectValue.
func (codec *Codec) FromConnect(connectValue envelope.Value, a *envelope.Arena) (envelope.Value, error) {
	return codec.FromConnectWithLimit(connectValue, a, a.Size()+envelope.MaxExpandedBytes)
}

// FromConnectWithLimit is FromConnect that fails once the arena's size exceeds limit.
func (codec *Codec) FromConnectWithLimit(
	connectValue envelope.Value, a *envelope.Arena, limit int,
) (envelope.Value, error) {
	switch {
	case codec.IsIdentity || !connectValue.HasData():
		return connectValue, nil
	case codec.fromConnect != nil:
		value, ok := codec.fromConnect(connectValue, a)
		return pgtext.ValidateResult(value, ok, codec.ModelSchema)
	}
	items := connectValue.Items()
	for i := range items {
		if item := codec.getItemCodec(i); !item.IsIdentity {
			if a.Size() > limit {
				return envelope.Null(), envelope.NewValueSizeError()
			}
			var err error
			items[i], err = item.FromConnectWithLimit(items[i], a, limit)
			if err != nil {
				return envelope.Null(), WithFieldColumn(codec.ModelSchema, i, err)
			}
		}
	}
	return connectValue, nil
}

// WithFieldColumn sets the column of a fatal error that has none to the field of s at index, and returns err.
func WithFieldColumn(s *envelope.Schema, index int, err error) error {
	//nolint:errorlint // never wrapped here
	if fatal, ok := err.(*errs.FatalError); ok && fatal.Column == "" && s.Kind == envelope.Struct {
		fatal.Column = s.Fields[index].Name
	}
	return err
}

// FillDefaults replaces each NULL in Connect's representation by its schema's default.
func (codec *Codec) FillDefaults(connectValue envelope.Value, a *envelope.Arena) envelope.Value {
	if connectValue.IsNull() {
		return a.Clone(codec.Schema.Default)
	}
	if items := connectValue.Items(); codec.Items != nil {
		for i := range items {
			items[i] = codec.getItemCodec(i).FillDefaults(items[i], a)
		}
	}
	return connectValue
}

// SubtractSize subtracts the expanded size of connectValue, including field names, from remainingBytes. It stops once
// the result is negative.
func (codec *Codec) SubtractSize(remainingBytes int, connectValue envelope.Value, withDefaults bool) int {
	if connectValue.IsNull() && withDefaults {
		connectValue = codec.Schema.Default
	}
	if connectValue.State() == envelope.StateBytes {
		return remainingBytes - len(connectValue.Bytes())
	}
	if codec.Items == nil {
		return remainingBytes
	}
	for i, item := range connectValue.Items() {
		remainingBytes--
		if codec.Schema.Kind == envelope.Struct {
			remainingBytes -= len(codec.Schema.Fields[i].Name)
		}
		remainingBytes = codec.getItemCodec(i).SubtractSize(remainingBytes, item, withDefaults)
		if remainingBytes < 0 {
			break
		}
	}
	return remainingBytes
}

// LookupItem returns the codec of the item at an untrusted index. It returns nil if codec is nil or has no such item.
func (codec *Codec) LookupItem(index uint64) *Codec {
	if codec == nil || len(codec.Items) == 0 ||
		codec.ModelSchema.Kind == envelope.Struct && index >= uint64(len(codec.Items)) ||
		index >= 1<<31 {
		return nil
	}
	return codec.getItemCodec(int(index))
}
