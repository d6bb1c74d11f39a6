package converter

import (
	"strconv"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/connect"
	"github.com/walclock/walclock/envelope/internal/jsonstring"
	"github.com/walclock/walclock/envelope/pgtext"
)

// appendJSONSchema writes a schema in Connect's representation as JsonConverter does, without its closing brace.
func appendJSONSchema(dst []byte, s *envelope.Schema, numericDecimals bool) []byte {
	nested := func(dst []byte, prefix string, s *envelope.Schema) []byte {
		return appendJSONSchema(append(dst, prefix...), s, numericDecimals)
	}
	dst = appendMember(dst, `{"type":`, string(s.Type))
	switch s.Kind {
	case envelope.Array:
		dst = append(nested(dst, `,"items":`, s.Elem), '}')
	case envelope.Map:
		dst = append(nested(nested(dst, `,"keys":`, s.Keys), `},"values":`, s.Elem), '}')
	case envelope.Struct:
		dst = append(dst, `,"fields":[`...)
		for i, field := range s.Fields {
			dst = nested(pgtext.AppendSeparator(dst, i, ','), "", field.Schema)
			dst = append(jsonstring.AppendQuoted(append(dst, `,"field":`...), []byte(field.Name)), '}')
		}
		dst = append(dst, ']')
	}
	dst = strconv.AppendBool(append(dst, `,"optional":`...), s.Optional)
	dst = appendMember(dst, `,"name":`, s.Name)
	if s.Version != 0 {
		dst = strconv.AppendInt(append(dst, `,"version":`...), int64(s.Version), 10)
	}
	dst = appendParameters(appendMember(dst, `,"doc":`, s.Doc), `,"parameters":`, s.Parameters)
	if s.Default.HasData() {
		dst = newJSONType(s, numericDecimals).append(append(dst, `,"default":`...), s.Default)
	}
	return dst
}

// appendMember writes nothing for an empty value.
func appendMember(dst []byte, prefix, value string) []byte {
	if value == "" {
		return dst
	}
	return jsonstring.AppendQuoted(append(dst, prefix...), []byte(value))
}

func appendParameters(dst []byte, prefix string, parameters []envelope.Parameter) []byte {
	if len(parameters) == 0 {
		return dst
	}
	dst = append(append(dst, prefix...), '{')
	for i, p := range parameters {
		dst = jsonstring.AppendQuoted(pgtext.AppendSeparator(dst, i, ','), []byte(p.Name))
		dst = jsonstring.AppendQuoted(append(dst, ':'), []byte(p.Value))
	}
	return append(dst, '}')
}

func readParameters(s *jsonScanner) (parameters []envelope.Parameter) {
	for i := 0; s.nextItem(i, '{', '}'); i++ {
		parameters = append(parameters, envelope.Parameter{Name: string(s.scanName()), Value: string(s.scanString())})
	}
	return parameters
}

// readSchema reads a schema in Connect's representation, and the name of the field that has it. It is nil after a parse
// error.
func (r *jsonReader) readSchema(depth int) (field envelope.Field) {
	if depth > envelope.MaxDepth {
		r.scanner.fail(envelope.NewDepthError())
	}
	s := &envelope.Schema{}
	var defaultValue []byte
	for i := 0; r.scanner.nextItem(i, '{', '}'); i++ {
		name := string(r.scanner.scanName())
		if r.scanner.peek() == 'n' && r.scanner.acceptText("null") {
			continue
		}
		switch name {
		case "field":
			field.Name = string(r.scanner.scanString())
		case "default":
			defaultValue = r.scanner.skipValue(0)
		default:
			r.readSchemaMember(s, name, depth)
		}
	}
	s.Kind = s.Type.Kind()
	if !s.IsComplete() {
		r.scanner.failExpecting("a schema of one of Connect's types")
	}
	if r.scanner.firstErr != nil {
		return envelope.Field{}
	}
	if defaultValue != nil {
		inner := newJSONReader(defaultValue, r.scanner.arena)
		s.Default = envelope.CloneToHeap(inner.readValue(newJSONType(s, false)))
		if inner.scanner.firstErr != nil {
			r.scanner.failExpecting("a default of the schema's type")
		}
		r.countItems(inner.itemCount)
	}
	field.Schema = s
	return field
}

func (r *jsonReader) readSchemaMember(s *envelope.Schema, name string, depth int) {
	switch name {
	case "type":
		s.Type = envelope.Type(r.scanner.scanString())
	case "items", "values":
		s.Elem = r.readSchema(depth + 1).Schema
	case "keys":
		s.Keys = r.readSchema(depth + 1).Schema
	case "fields":
		for i := 0; r.scanner.nextItem(i, '[', ']'); i++ {
			s.Fields = append(s.Fields, r.readSchema(depth+1))
		}
	case "optional":
		s.Optional = r.scanner.scanBool()
	case "name":
		s.Name = string(r.scanner.scanString())
	case "version":
		s.Version = int(r.readValue(newJSONType(envelope.NewSchema(envelope.TypeInt32, ""), false)).Int())
	case "doc":
		s.Doc = string(r.scanner.scanString())
	case "parameters":
		s.Parameters = readParameters(&r.scanner)
	default:
		r.scanner.skipValue(0)
	}
}

// withLogicalKinds returns the schema that holds an external producer's values, given Connect's representation of it.
func withLogicalKinds(connectSchema *envelope.Schema, a *envelope.Arena) (*envelope.Schema, error) {
	s := connectSchema.Clone()
	var err error
	inner := func(connectSchema *envelope.Schema) (s *envelope.Schema) {
		if connectSchema != nil && err == nil {
			s, err = withLogicalKinds(connectSchema, a)
		}
		return s
	}
	if logical := envelope.LogicalTypes[s.Name]; logical.ConnectType == s.Type &&
		(s.Type != envelope.TypeStruct || s.Name == envelope.NameVariableDecimal && hasDecimalFields(s) ||
			connect.HasStructuredFields(s)) {
		s.Kind = logical.Kind
		s.Fields = nil
	}
	s.Elem = inner(s.Elem)
	s.Keys = inner(s.Keys)
	for i, field := range s.Fields {
		s.Fields[i].Schema = inner(field.Schema)
	}
	if err != nil || !s.Default.HasData() {
		return s, err
	}
	s.Default = envelope.Null()
	codec, err := connect.NewCodec(s)
	if err != nil {
		return nil, err
	}
	defaultValue, err := codec.FromConnect(a.Clone(connectSchema.Default), a)
	s.Default = envelope.CloneToHeap(defaultValue)
	return s, err
}

func hasDecimalFields(s *envelope.Schema) bool {
	return len(s.Fields) == 2 && s.Fields[0].Schema.Kind == envelope.Int && s.Fields[1].Schema.Kind == envelope.Bytes &&
		s.Fields[1].Schema.Name == ""
}
