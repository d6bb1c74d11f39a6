package envelopetest

import "github.com/walclock/walclock/envelope"

// NewUnsizedOrigin returns the origin of a type without a modifier.
func NewUnsizedOrigin(name string) envelope.Origin {
	return envelope.Origin{Type: name, Size: envelope.Unsized}
}

// NewStructSchema returns a required struct schema.
func NewStructSchema(name string, fields ...envelope.Field) *envelope.Schema {
	return &envelope.Schema{Kind: envelope.Struct, Type: envelope.TypeStruct, Name: name, Fields: fields}
}

// Arena is shared by the tests of a package, which therefore must not run in parallel.
var Arena envelope.Arena
