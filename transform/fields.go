package transform

import (
	"errors"
	"slices"
	"strings"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/pgtext"
	"github.com/walclock/walclock/internal/errs"
)

// FindField returns the index of the field called name, or else of the only field that has that name in another letter
// case. It returns -1 if there is none, or s is nil.
func FindField(s *envelope.Schema, name string) int {
	matchIndex := s.FieldIndex(name)
	if matchIndex >= 0 || s == nil {
		return matchIndex
	}
	for i, field := range s.Fields {
		if strings.EqualFold(field.Name, name) {
			if matchIndex >= 0 {
				return -1
			}
			matchIndex = i
		}
	}
	return matchIndex
}

// DescribeRow identifies r's row in a message. It includes only the key fields that are integers or UUIDs.
func DescribeRow(r *envelope.Record) string {
	key := r.Key.Items()
	if !IsStruct(r.Schema.Key) || len(key) != len(r.Schema.Key.Fields) {
		return "the row"
	}
	var parts []string
	for i, value := range key {
		field := r.Schema.Key.Fields[i]
		if value.HasData() && (field.Schema.Kind == envelope.Int || field.Schema.Name == envelope.NameUUID) {
			parts = append(parts, field.Name+"="+string(pgtext.NewFormatter(field.Schema)(nil, value)))
		}
	}
	if len(parts) == 0 {
		return "the row"
	}
	return "the row with " + strings.Join(parts, ", ")
}

// WithRowContext adds column to a fatal error that has none, and r's row unless r is nil. It returns err.
func WithRowContext(err error, r *envelope.Record, column string) error {
	if fatal, ok := errors.AsType[*errs.FatalError](err); ok && fatal.Column == "" {
		fatal.Column = column
		if r != nil {
			fatal.Cause = "in " + DescribeRow(r) + ", " + fatal.Cause
		}
	}
	return err
}

// IsStruct reports whether s, which may be nil, is a struct schema.
func IsStruct(s *envelope.Schema) bool { return s != nil && s.Kind == envelope.Struct }

// IsInKey reports whether a row's field is also in the record's key.
func IsInKey(in *envelope.RecordSchema, field envelope.Field) bool {
	if in.Key == nil {
		return false
	}
	if !IsStruct(in.Key) { // a key that has been reduced to its one column has lost that column's name
		return in.Key == field.Schema || slices.Equal(in.IdentityColumns, []int16{field.Attnum})
	}
	return slices.ContainsFunc(in.Key.Fields, func(f envelope.Field) bool {
		return f.Name == field.Name || f.Attnum != 0 && f.Attnum == field.Attnum
	})
}

// HasOldValue reports whether field is known to be unchanged in an update that has no old value for it.
func HasOldValue(in *envelope.RecordSchema, field envelope.Field) bool {
	return IsInKey(in, field) || slices.Contains(in.IdentityColumns, field.Attnum)
}

// WithValueSchema returns a copy of in that has the given value schema.
func WithValueSchema(in *envelope.RecordSchema, value *envelope.Schema) *envelope.RecordSchema {
	out := in.Clone()
	out.Value = value
	return out
}

// MakeOptional returns s, or a copy of it, that allows NULL.
func MakeOptional(s *envelope.Schema) *envelope.Schema {
	if s.Optional {
		return s
	}
	s = s.Clone()
	s.Optional = true
	return s
}

// NewOptionalStringSchema returns the schema of a nullable string.
func NewOptionalStringSchema() *envelope.Schema {
	return MakeOptional(envelope.NewSchema(envelope.TypeString, ""))
}

// AddField appends a field to a schema that is not yet shared.
func AddField(s *envelope.Schema, field envelope.Field) error {
	if s.FieldIndex(field.Name) >= 0 {
		return NewDuplicateFieldError(field.Name)
	}
	s.Fields = append(s.Fields, field)
	return nil
}

// NewDuplicateFieldError returns the error for a transform that would produce two fields called name.
func NewDuplicateFieldError(name string) error {
	return errs.TransformDuplicateField.Errorf("a transform would produce two fields of this name").WithColumn(name).
		WithRemedy("give one of them another name")
}

// WidenValue returns a copy of items that is padded with NULLs to width.
func WidenValue(run *Run, items []envelope.Value, width int) []envelope.Value {
	widened := run.Arena.Values(width)
	copy(widened, items)
	return widened
}

// FieldPath locates a field in nested structs. It holds the field index at each level.
type FieldPath []int

// FindPath returns the path of a nested field, and that field. The path is nil if there is no such field.
func FindPath(s *envelope.Schema, names ...string) (path FieldPath, field envelope.Field) {
	for _, name := range names {
		index := FindField(s, name)
		if index < 0 {
			return nil, envelope.Field{}
		}
		path = append(path, index)
		field = s.Fields[index]
		s = field.Schema
	}
	return path, field
}

// Get returns the field's value. If a struct on the path is NULL, absent or unchanged, it returns that value.
func (p FieldPath) Get(v envelope.Value) envelope.Value {
	for _, index := range p {
		if !v.HasItems() {
			break
		}
		v = v.Items()[index]
	}
	return v
}

// CopyItems returns a value that shares no items with v, for a step that uses v twice.
func CopyItems(run *Run, v envelope.Value) envelope.Value {
	if v.HasItems() {
		return run.Arena.Clone(v)
	}
	return v
}

// QuoteName quotes an SQL identifier for a message.
func QuoteName(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// RequireStruct returns a fatal error unless s is a struct schema.
func RequireStruct(s *envelope.Schema) error {
	if IsStruct(s) {
		return nil
	}
	return errs.TransformNotStruct.Errorf("a transform requires a struct, and the record's key or value " +
		"is not a struct").
		WithRemedy("check the converter and the order of the transforms, or limit the transform to other topics with " +
			"a predicate")
}

// EnvelopeField is a field of the envelope, or of a block in it, under a new name.
type EnvelopeField struct {
	Path []string
	Name string
}
