package smt

import (
	"cmp"
	"slices"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/transform"
)

// RecordPart selects the key or the value for a field transform, like the $Key and $Value suffixes of its class.
//
// The transform applies to the top-level fields of that part. If the part is an envelope, and the transform names none
// of the envelope's own fields, it applies to before and after.
type RecordPart struct {
	IsKey bool
	// FillsDefaults replaces each NULL field by its default first.
	FillsDefaults bool
}

// editFunc changes a value that has data. It may overwrite the value's items.
type editFunc = func(r *envelope.Record, v envelope.Value) (envelope.Value, error)

// edit is a field transform compiled for one schema.
type edit struct {
	schema *envelope.Schema
	apply  editFunc // nil when only the schema changes
	// isRequired is true if Kafka Connect's transform makes an optional struct required.
	isRequired bool
	// protectedFields are the fields that the edit masks or omits.
	protectedFields []envelope.Field
}

type compileFunc = func(*envelope.Schema) (edit, error)

// plan compiles a field transform for a schema. rules hold the fields that the transform names.
func (p RecordPart) plan(
	run *transform.Run, in *envelope.RecordSchema, rules []*transform.FieldRule, compile compileFunc,
) (transform.Plan, error) {
	s := in.Value
	if p.IsKey {
		s = in.Key
	}
	if s == nil {
		return transform.Plan{Schema: in}, nil
	}
	if p.FillsDefaults {
		compile = withDefaults(run, compile)
	}
	var protectedFields []envelope.Field
	compile = collectProtectedFields(compile, &protectedFields)
	rules = slices.DeleteFunc(slices.Clone(rules), (*transform.FieldRule).IsEmpty)
	if before, after, ok := in.FindImageIndexes(); ok && !p.IsKey && len(rules) > 0 {
		namesEnvelope, err := namesEnvelopeFields(in, rules)
		if err != nil {
			return transform.Plan{}, err
		}
		if !namesEnvelope {
			compile = forImages(compile, before, after)
		}
	}
	e, err := compile(s)
	if err != nil || e.schema == s && e.apply == nil {
		return transform.Plan{Schema: in}, err
	}
	protectsKey := slices.ContainsFunc(protectedFields, func(field envelope.Field) bool {
		return transform.IsInKey(in, field) || getKeyState(run).wasInReplacedKey(in, field)
	})
	if !p.IsKey {
		in, err = markExposedKeyFields(in, protectedFields)
		if err != nil {
			return transform.Plan{}, err
		}
	}
	// A null value gets the new fields too, or a sink would restore the old columns for a delete.
	out := p.withSchema(in, e.schema)
	nullSchema := out
	if e.isRequired && e.schema.Optional {
		required := e.schema.Clone()
		required.Optional = false
		out = p.withSchema(in, required)
	}
	return transform.Plan{Schema: out, Row: func(r *envelope.Record, emit transform.EmitFunc) error {
		v := &r.Value
		if p.IsKey {
			v = &r.Key
		}
		if protectsKey {
			dropKeyHeaders(r)
		}
		if !v.HasData() {
			r.Schema = nullSchema
		} else if e.apply != nil {
			r.Schema = in // so that an error can identify the row by its key
			edited, err := e.apply(r, *v)
			if err != nil {
				return err
			}
			r.Schema = out
			*v = edited
		}
		return emit(r)
	}}, nil
}

func (p RecordPart) withSchema(in *envelope.RecordSchema, s *envelope.Schema) *envelope.RecordSchema {
	if !p.IsKey {
		return transform.WithValueSchema(in, s)
	}
	out := in.Clone()
	out.Key = s
	return out
}

func collectProtectedFields(compile compileFunc, fields *[]envelope.Field) compileFunc {
	return func(s *envelope.Schema) (edit, error) {
		e, err := compile(s)
		*fields = append(*fields, e.protectedFields...)
		return e, err
	}
}

// namesEnvelopeFields reports whether rules apply to the fields of the envelope in, and not to its columns.
// It fails if they also name a column, which would stay unchanged.
func namesEnvelopeFields(in *envelope.RecordSchema, rules []*transform.FieldRule) (bool, error) {
	isOwn := func(entry string) bool { return in.Value.FieldIndex(entry) >= 0 }
	ownName := ""
	columnName := ""
	row := cmp.Or(transform.FindRowSchema(in), &envelope.Schema{})
	for _, rule := range rules {
		ownName = cmp.Or(ownName, rule.FindNamedField(in.Value.Fields, isOwn))
		columnName = cmp.Or(columnName, rule.FindNamedField(row.Fields, func(entry string) bool {
			return !isOwn(entry) || rule.IsProtective()
		}))
	}
	if ownName == "" || columnName == "" {
		return ownName != "", nil
	}
	remedy := "give the columns a transform of their own, or put ExtractNewRecordState first"
	if ownName == columnName {
		remedy = "for the column, write the pattern " + columnName + "* or put ExtractNewRecordState first; " +
			"to drop the envelope's field, list the others in ReplaceField's include"
	}
	return false, errs.RuleEnvelopeFieldConflict.Errorf(
		"a transform names both a column and the envelope's own field %s, and would leave the column as it is",
		ownName).
		WithColumn(columnName).WithRemedy("%s", remedy)
}

func withDefaults(run *transform.Run, compile compileFunc) compileFunc {
	return func(s *envelope.Schema) (edit, error) {
		e, err := compile(s)
		if apply := e.apply; apply != nil && transform.IsStruct(s) {
			e.apply = func(r *envelope.Record, v envelope.Value) (envelope.Value, error) {
				fillDefaults(run, s, v.Items())
				return apply(r, v)
			}
		}
		return e, err
	}
}

// forImages adapts a transform of rows to the before and after images of envelopes.
func forImages(compile compileFunc, before, after int) compileFunc {
	return func(s *envelope.Schema) (edit, error) {
		compiled := map[*envelope.Schema]edit{} // so that images with one schema still have one
		return editFields(s, []string{s.Fields[before].Name, s.Fields[after].Name}, func(
			_ int, row *envelope.Schema,
		) (e edit, err error) {
			e, ok := compiled[row]
			if !ok {
				e, err = compile(row)
				compiled[row] = e
			}
			return e, err
		})
	}
}

// editFields edits the named fields of s in place, and skips the names that s lacks. compile receives the index into
// names.
func editFields(
	s *envelope.Schema, names []string, compile func(name int, field *envelope.Schema) (edit, error),
) (edit, error) {
	if err := transform.RequireStruct(s); err != nil {
		return edit{}, err
	}
	type fieldEdit struct {
		at    int
		apply editFunc
	}
	var edits []fieldEdit
	out := s.Clone()
	for i, name := range names {
		index := transform.FindField(s, name)
		if index < 0 || s.Fields[index].Schema.IsUntyped ||
			slices.ContainsFunc(edits, func(e fieldEdit) bool { return e.at == index }) {
			continue
		}
		e, err := compile(i, s.Fields[index].Schema)
		if err != nil {
			return edit{}, transform.WithRowContext(err, nil, s.Fields[index].Name)
		}
		out.Fields[index].Schema = e.schema
		if e.apply != nil {
			edits = append(edits, fieldEdit{index, e.apply})
		}
	}
	if edits == nil && slices.Equal(out.Fields, s.Fields) {
		return edit{schema: s}, nil
	}
	return edit{schema: out, apply: func(r *envelope.Record, v envelope.Value) (envelope.Value, error) {
		items := v.Items()
		for _, e := range edits {
			if items[e.at].HasData() {
				edited, err := e.apply(r, items[e.at])
				if err != nil && s == r.Schema.Key { // a partly edited key cannot identify the row
					return v, transform.WithRowContext(err, nil, s.Fields[e.at].Name)
				} else if err != nil {
					return v, transform.WithRowContext(err, r, s.Fields[e.at].Name)
				}
				items[e.at] = edited
			}
		}
		return v, nil
	}}, nil
}

// changeType returns the schema of a field that has been converted to type t, and so has no origin.
func changeType(from *envelope.Schema, t envelope.Type, logicalName string) *envelope.Schema {
	s := envelope.NewSchema(t, logicalName)
	s.Optional = from.Optional
	s.Protection = from.Protection
	return s
}

func newMissingFieldError(transform, name string) error {
	return errs.TransformFieldNotFound.Errorf("%s names a field that does not exist", transform).WithColumn(name).
		WithRemedy("correct the name, put ExtractNewRecordState first if it is a column, " +
			"or limit the transform to other topics with a predicate")
}

func newUnknownValueError(transform, name string) error {
	return errs.TransformValueMissing.Errorf("%s needs a value that the source did not send", transform).
		WithColumn(name).
		WithRemedy("set the table's REPLICA IDENTITY to FULL for later changes, and use a column of the key to get " +
			"past this one")
}

// fillDefaults replaces the NULLs of a struct by their fields' defaults.
func fillDefaults(run *transform.Run, s *envelope.Schema, items []envelope.Value) {
	for i, item := range items {
		if item.IsNull() {
			items[i] = run.Arena.Clone(s.Fields[i].Schema.Default)
		}
	}
}
