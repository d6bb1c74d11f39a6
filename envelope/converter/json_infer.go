package converter

import (
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/pgtext"
)

// inferredType is the type of a JSON value that has no schema.
type inferredType struct {
	kind         jsonKind
	exceedsFloat bool // an integer that a float64 would round
	elem         *inferredType
	names        []string
	fields       map[string]*inferredType
	fieldCount   int // at all depths
}

// inferType reads one value for its type.
func inferType(s *jsonScanner, depth int) *inferredType {
	switch c := s.peek(); {
	case depth > envelope.MaxDepth:
		s.fail(envelope.NewDepthError())
	case c == '{':
		t := &inferredType{kind: jsonStruct, fields: map[string]*inferredType{}}
		for i := 0; s.nextItem(i, '{', '}'); i++ {
			t.mergeField(string(s.scanName()), inferType(s, depth+1))
			if t.fieldCount > envelope.MaxFields {
				s.fail(envelope.NewFieldCountError())
			}
		}
		return t
	case c == '[':
		t := &inferredType{kind: jsonArray, elem: &inferredType{kind: jsonUntyped}}
		for i := 0; s.nextItem(i, '[', ']'); i++ {
			t.elem = t.elem.merge(inferType(s, depth+1))
			t.fieldCount = t.elem.fieldCount
			if t.fieldCount > envelope.MaxFields {
				s.fail(envelope.NewFieldCountError())
			}
		}
		return t
	case c == '"':
		s.scanString()
		return &inferredType{kind: jsonString}
	case c == 't' || c == 'f':
		s.scanBool()
		return &inferredType{kind: jsonBool}
	case c == '-' || pgtext.IsDigit(c):
		return inferNumber(s.scanNumber())
	case !s.acceptText("null"):
		s.failExpecting("a value")
	}
	return &inferredType{kind: jsonUntyped}
}

func inferNumber(text []byte, isInteger bool) *inferredType {
	f, ok := pgtext.ParseFloat(text, 64)
	isExact := ok && isExactFloat(text, f)
	if _, length := pgtext.ScanInt(text); isInteger && length > 0 {
		return &inferredType{kind: jsonInt, exceedsFloat: !isExact}
	}
	if isExact && !isInteger {
		return &inferredType{kind: jsonFloat}
	}
	return &inferredType{kind: jsonDigits}
}

func (t *inferredType) isNumber() bool {
	return t.kind == jsonInt || t.kind == jsonFloat || t.kind == jsonDigits
}

func (t *inferredType) mergeField(name string, field *inferredType) {
	if known := t.fields[name]; known != nil {
		t.fieldCount -= 1 + known.fieldCount
		field = known.merge(field)
	} else {
		t.names = append(t.names, name)
	}
	t.fields[name] = field
	t.fieldCount += 1 + field.fieldCount
}

// merge returns a type that represents the values of t and u. It may modify both.
func (t *inferredType) merge(u *inferredType) *inferredType {
	switch {
	case t.kind == jsonUntyped:
		return u
	case u.kind == jsonUntyped:
	case t.kind == u.kind:
		t.exceedsFloat = t.exceedsFloat || u.exceedsFloat
		if t.kind == jsonArray {
			t.elem = t.elem.merge(u.elem)
			t.fieldCount = t.elem.fieldCount
		}
		for _, name := range u.names {
			t.mergeField(name, u.fields[name])
		}
	case !t.isNumber() || !u.isNumber():
		return &inferredType{kind: jsonRaw}
	case t.exceedsFloat || u.exceedsFloat || t.kind == jsonDigits || u.kind == jsonDigits:
		return &inferredType{kind: jsonDigits}
	default:
		return &inferredType{kind: jsonFloat}
	}
	return t
}

// mergePrevious returns t with the previous record's types for its nulls, its wider numeric kinds, and its order if the
// fields are the same. A topic's schema therefore changes only when the structure of its records does.
func (t *inferredType) mergePrevious(previousType *inferredType) *inferredType {
	switch {
	case previousType == nil:
	case t.kind == jsonUntyped:
		return previousType
	case t.isNumber() && previousType.isNumber() && t.kind != previousType.kind:
		return t.merge(&inferredType{kind: previousType.kind})
	case t.kind == jsonArray && previousType.kind == jsonArray:
		t.elem = t.elem.mergePrevious(previousType.elem)
	case t.kind == jsonStruct && previousType.kind == jsonStruct:
		shared := 0
		for name, field := range t.fields {
			if known := previousType.fields[name]; known != nil {
				t.fields[name] = field.mergePrevious(known)
				shared++
			}
		}
		if shared == len(t.names) && shared == len(previousType.names) {
			t.names = previousType.names
		}
	}
	return t
}

// mergePreviousRecord is mergePrevious for a whole record. It gives both images of a Debezium envelope the same type.
func (t *inferredType) mergePreviousRecord(previousType *inferredType) *inferredType {
	before := t.fields["before"]
	after := t.fields["after"]
	if before == nil || after == nil || t.fields["op"] == nil {
		return t.mergePrevious(previousType)
	}
	t.fields["after"] = after.merge(before)
	t.fields["before"] = &inferredType{kind: jsonUntyped}
	t = t.mergePrevious(previousType)
	if t.fields["after"].kind == jsonUntyped {
		t.fields["after"] = &inferredType{kind: jsonStruct}
	}
	t.fields["before"] = t.fields["after"]
	return t
}

var inferredTypes = map[jsonKind]envelope.Schema{
	jsonBool:    {Kind: envelope.Bool, Type: envelope.TypeBoolean},
	jsonInt:     {Kind: envelope.Int, Type: envelope.TypeInt64},
	jsonFloat:   {Kind: envelope.Float, Type: envelope.TypeFloat64},
	jsonDigits:  {Kind: envelope.Decimal, Type: envelope.TypeString},
	jsonString:  {Kind: envelope.Text, Type: envelope.TypeString},
	jsonRaw:     {Kind: envelope.Text, Type: envelope.TypeString, Name: envelope.NameJSON, Version: 1},
	jsonUntyped: {Kind: envelope.Text, Type: envelope.TypeString, IsUntyped: true},
	jsonArray:   {Kind: envelope.Array, Type: envelope.TypeArray},
	jsonStruct:  {Kind: envelope.Struct, Type: envelope.TypeStruct},
}

// compile returns the reader of such values, with their schema.
func (t *inferredType) compile() *jsonType {
	s := inferredTypes[t.kind]
	s.Optional = true
	compiled := &jsonType{schema: &s, kind: t.kind, bitSize: 64}
	if t.kind == jsonArray {
		compiled.elem = t.elem.compile()
		s.Elem = compiled.elem.schema
	}
	for _, name := range t.names {
		field := t.fields[name].compile()
		compiled.addField(name, field)
		s.Fields = append(s.Fields, envelope.Field{Name: name, Schema: field.schema})
	}
	return compiled
}
