package smt

import (
	"cmp"
	"slices"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/tz"
	"github.com/walclock/walclock/transform"
)

// ExtractField replaces a struct by one of its fields.
type ExtractField struct {
	RecordPart
	Path []string
}

// Plan implements [transform.Step].
func (x *ExtractField) Plan(run *transform.Run, in *envelope.RecordSchema) (transform.Plan, error) {
	return x.plan(run, in, nil, func(s *envelope.Schema) (edit, error) {
		if err := transform.RequireStruct(s); err != nil {
			return edit{}, err
		}
		name := x.Path[len(x.Path)-1]
		path, field := transform.FindPath(s, x.Path...)
		switch {
		case path == nil && in.IsSchemaless:
			return edit{schema: transform.NewOptionalStringSchema(), apply: newConstantEdit(envelope.Null())}, nil
		case path == nil:
			return edit{}, newMissingFieldError("ExtractField", name)
		case x.IsKey && field.CheckAsKey() != nil:
			return edit{}, field.CheckAsKey()
		case len(path) > 1 && !field.Schema.Optional && s.Fields[path[0]].Schema.Optional:
			field.Schema = transform.MakeOptional(field.Schema)
		}
		return edit{schema: field.Schema, apply: func(_ *envelope.Record, v envelope.Value) (envelope.Value, error) {
			v = path.Get(v)
			if v.IsUnknown() {
				return v, newUnknownValueError("ExtractField", name)
			}
			return v, nil
		}}, nil
	})
}

func newConstantEdit(v envelope.Value) editFunc {
	return func(*envelope.Record, envelope.Value) (envelope.Value, error) { return v, nil }
}

// ValueToKey replaces the key by a struct of some of the value's fields.
type ValueToKey struct {
	Fields        []string
	FillsDefaults bool
}

// Plan implements [transform.Step].
func (x *ValueToKey) Plan(run *transform.Run, in *envelope.RecordSchema) (transform.Plan, error) {
	source := in.Value
	if source == nil { // tombstones, which can only be keyed by what their key has
		source = in.Key
	}
	key, err := x.buildKeySchema(in, source)
	if err != nil {
		return transform.Plan{}, err
	}
	var valueIndexes, oldKeyIndexes []int
	for _, name := range x.Fields {
		valueIndexes = append(valueIndexes, transform.FindField(source, name))
		oldKeyIndexes = append(oldKeyIndexes, transform.FindField(in.Key, name))
	}
	out := in.Clone()
	out.Key = key
	getKeyState(run).recordReplacedKey(in)
	change, err := newKeyChange(run, in, out)
	if err != nil {
		return transform.Plan{}, err
	}
	return transform.Plan{Schema: out, Row: func(r *envelope.Record, emit transform.EmitFunc) error {
		from := r.Value.Items()
		indexes := valueIndexes
		if from == nil {
			from = r.Key.Items()
			indexes = oldKeyIndexes
			if from == nil || slices.Contains(indexes, -1) {
				return errs.TransformValueMissing.Errorf(
					"ValueToKey cannot key a delete or tombstone, which has no value, by fields that its key lacks").
					WithRemedy("set message.key.columns on the source instead, or have ExtractNewRecordState " +
						"rewrite deletes")
			}
		}
		items := run.Arena.Values(len(indexes))
		for i, index := range indexes {
			if index < 0 {
				continue
			}
			items[i] = transform.CopyItems(run, from[index])
			if items[i].IsUnknown() {
				return newUnknownValueError("ValueToKey", x.Fields[i])
			}
		}
		if x.FillsDefaults {
			fillDefaults(run, key, items)
		}
		r.Key = envelope.ItemsValue(items)
		if change != nil && r.Op == envelope.OpUpdate {
			return change.emitUpdate(r, emit)
		}
		return emit(r)
	}}, nil
}

func (x *ValueToKey) buildKeySchema(in *envelope.RecordSchema, source *envelope.Schema) (*envelope.Schema, error) {
	if err := transform.RequireStruct(source); err != nil {
		return nil, err
	}
	key := envelope.NewSchema(envelope.TypeStruct, "")
	for _, name := range x.Fields {
		field := envelope.Field{Name: name, Schema: transform.NewOptionalStringSchema()}
		if index := transform.FindField(source, name); index >= 0 {
			field = source.Fields[index]
		} else if !in.IsSchemaless {
			return nil, newMissingFieldError("ValueToKey", name)
		}
		if zone, _ := tz.LoadZone(field.Schema.Zone); field.Schema.Zone != "" && (zone == nil || !zone.IsFixed()) {
			return nil, errs.TransformKeyNotUnique.Errorf(
				"ValueToKey names a column that holds local time, in which two " +
					"instants can have the same key").
				WithColumn(name).WithRemedy(
				"put ValueToKey before the timezone converter, or set converted.suffix and name the original")
		}
		if err := transform.AddField(key, field); err != nil {
			return nil, err
		}
	}
	return key, nil
}

// ReplaceField drops and renames fields.
type ReplaceField struct {
	RecordPart
	// Include, unless empty, lists the only fields that stay.
	Include, Exclude *transform.FieldRule
	// NewNames holds the new name for each entry of Renames.
	Renames  *transform.FieldRule
	NewNames []string
}

// Plan implements [transform.Step].
func (x *ReplaceField) Plan(run *transform.Run, in *envelope.RecordSchema) (transform.Plan, error) {
	return x.plan(run, in, []*transform.FieldRule{x.Include, x.Exclude, x.Renames}, func(
		s *envelope.Schema,
	) (edit, error) {
		if err := transform.RequireStruct(s); err != nil {
			return edit{}, err
		}
		return x.planStruct(run, in, s)
	})
}

func (x *ReplaceField) planStruct(run *transform.Run, in *envelope.RecordSchema, s *envelope.Schema) (edit, error) {
	included, isLimited, includeErr := x.Include.Match(in, s.Fields)
	excluded, _, excludeErr := x.Exclude.Match(in, s.Fields)
	renamed, _, renameErr := x.Renames.Match(in, s.Fields)
	if err := cmp.Or(includeErr, excludeErr, renameErr); err != nil {
		return edit{}, err
	}
	result := edit{schema: s.Clone(), isRequired: true}
	result.schema.Fields = nil
	var paths []transform.FieldPath
	derivedNames := excluded.ListDerivedNames(s.Fields)
	for index, field := range s.Fields {
		isOmitted := isLimited && !included.Has(index)
		isNamed := included.Has(index) || renamed.Has(index)
		isExcluded := excluded.Has(index) || slices.Contains(derivedNames, field.Name) && !isNamed
		if isExcluded || isOmitted && in.Table != nil {
			result.protectedFields = append(result.protectedFields, field)
		}
		if isExcluded || isOmitted {
			continue
		}
		if renamed.Has(index) {
			field.Name = x.NewNames[renamed[index]]
		}
		if err := transform.AddField(result.schema, field); err != nil {
			return edit{}, err
		}
		paths = append(paths, transform.FieldPath{index})
	}
	if x.IsKey && paths == nil && len(s.Fields) > 0 && in.Table != nil {
		return edit{}, errs.TransformKeyNotUnique.Errorf(
			"ReplaceField omits every column of the key, so all rows would get the same key").
			WithColumn(s.Fields[0].Name).WithRemedy("key the table by other columns with message.key.columns")
	}
	result.apply = newProjection(run, paths)
	return result, nil
}

// newProjection returns the edit that builds a new struct from the fields at paths.
func newProjection(run *transform.Run, paths []transform.FieldPath) editFunc {
	return func(_ *envelope.Record, v envelope.Value) (envelope.Value, error) {
		items := run.Arena.Values(len(paths))
		for i, path := range paths {
			items[i] = path.Get(v)
		}
		return envelope.ItemsValue(items), nil
	}
}

// Flatten moves the fields of nested structs to the top level, and joins their names with Delimiter.
type Flatten struct {
	RecordPart
	Delimiter string
}

// Plan implements [transform.Step].
func (x *Flatten) Plan(run *transform.Run, in *envelope.RecordSchema) (transform.Plan, error) {
	return x.plan(run, in, nil, func(s *envelope.Schema) (edit, error) {
		if err := transform.RequireStruct(s); err != nil {
			return edit{}, err
		}
		out := s.Clone()
		out.Fields = nil
		var paths []transform.FieldPath
		x.visitLeafFields(s, "", nil, s.Optional, func(field envelope.Field, path transform.FieldPath) {
			out.Fields = append(out.Fields, field)
			paths = append(paths, path)
		})
		seen := map[string]bool{}
		for _, field := range out.Fields {
			if seen[field.Name] {
				return edit{}, transform.NewDuplicateFieldError(field.Name)
			}
			seen[field.Name] = true
		}
		return edit{schema: out, apply: newProjection(run, paths), isRequired: true}, nil
	})
}

func (x *Flatten) visitLeafFields(
	s *envelope.Schema,
	prefix string,
	path transform.FieldPath,
	isNullable bool,
	visit func(envelope.Field, transform.FieldPath),
) {
	for index, field := range s.Fields {
		inner := append(slices.Clone(path), index)
		if transform.IsStruct(field.Schema) {
			x.visitLeafFields(field.Schema, prefix+field.Name+x.Delimiter, inner, isNullable || field.Schema.Optional,
				visit)
			continue
		}
		if isNullable {
			field.Schema = transform.MakeOptional(field.Schema)
		}
		if path != nil {
			field.Name = prefix + field.Name
			field.Attnum = 0
		}
		visit(field, inner)
	}
}

// IsProtective implements [transform.ProtectiveStep].
func (x *ReplaceField) IsProtective() bool { return !x.Include.IsEmpty() || !x.Exclude.IsEmpty() }
