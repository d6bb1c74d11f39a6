package smt

import (
	"slices"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/transform"
)

// keyState is what the steps of one run know about keys at plan time.
type keyState struct {
	// replacedKeys holds the key that each table had before [ValueToKey].
	replacedKeys map[envelope.Table]*envelope.RecordSchema
	// constantSchemas holds the schemas of the added fields that have one value for all changes of a row.
	constantSchemas map[*envelope.Schema]bool
}

func getKeyState(run *transform.Run) *keyState {
	return transform.GetStepState(run, "", func() *keyState {
		return &keyState{
			replacedKeys: map[envelope.Table]*envelope.RecordSchema{}, constantSchemas: map[*envelope.Schema]bool{},
		}
	})
}

// recordReplacedKey is called by a step that replaces in's key. The headers of a key change still hold that key.
func (s *keyState) recordReplacedKey(in *envelope.RecordSchema) {
	if in.Table != nil {
		s.replacedKeys[*in.Table] = &envelope.RecordSchema{Key: in.Key, IdentityColumns: in.IdentityColumns}
	}
}

func (s *keyState) wasInReplacedKey(in *envelope.RecordSchema, field envelope.Field) bool {
	return in.Table != nil && s.replacedKeys[*in.Table] != nil && transform.IsInKey(s.replacedKeys[*in.Table], field)
}

// markExposedKeyFields returns a schema like in, whose key marks each of protectedFields that it holds in clear.
// A later step may replace the key, so the destination makes the decision: see [envelope.Field.CheckAsKey].
func markExposedKeyFields(in *envelope.RecordSchema, protectedFields []envelope.Field) (*envelope.RecordSchema, error) {
	out := in
	for _, field := range protectedFields {
		if !transform.IsInKey(in, field) {
			continue
		}
		if !transform.IsStruct(in.Key) {
			field.IsExposed = in.Key.Protection == 0
			if field.IsExposed {
				return nil, field.CheckAsKey()
			}
			continue
		}
		if out == in {
			out = in.Clone()
			out.Key = in.Key.Clone()
		}
		for index, keyField := range out.Key.Fields {
			isSameColumn := keyField.Name == field.Name || keyField.Attnum != 0 && keyField.Attnum == field.Attnum
			if isSameColumn && keyField.Schema.Protection == 0 {
				out.Key.Fields[index].IsExposed = true
			}
		}
	}
	return out, nil
}

// dropKeyHeaders removes the headers in which each half of a key change holds the other half's key.
func dropKeyHeaders(r *envelope.Record) {
	if len(r.Headers) == 0 || !slices.ContainsFunc(r.Headers, isKeyHeader) {
		return
	}
	r.Headers = slices.DeleteFunc(slices.Clone(r.Headers), isKeyHeader)
}

func isKeyHeader(header envelope.Header) bool {
	return header.Key == "__debezium.newkey" || header.Key == "__debezium.oldkey"
}
