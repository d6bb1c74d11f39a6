package smt

import (
	"cmp"
	"math/big"
	"strconv"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/connect"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/transform"
)

// MaskField replaces the values of fields with a zero value or a constant. NULL stays NULL.
type MaskField struct {
	RecordPart
	Fields *transform.FieldRule
	// Replacement, unless empty, is the constant.
	Replacement string
}

// Plan implements [transform.Step].
func (m *MaskField) Plan(run *transform.Run, in *envelope.RecordSchema) (transform.Plan, error) {
	return m.plan(run, in, []*transform.FieldRule{m.Fields}, func(s *envelope.Schema) (edit, error) {
		names, _, err := m.Fields.MatchNames(in, s)
		if err != nil {
			return edit{}, err
		}
		names = append(names, transform.ListDerivedColumns(s, names)...)
		masking, err := editFields(s, names, func(_ int, field *envelope.Schema) (edit, error) {
			schema, mask, ok := m.buildMask(field)
			if !ok {
				return edit{}, errs.TransformFieldType.Errorf(
					"MaskField has no mask for a field of Connect type %s, or its "+
						"replacement is not of that type", field.Type).
					WithRemedy("correct or remove the replacement, or drop the field with ReplaceField")
			}
			protection := envelope.NewProtection(envelope.Masked, envelope.FingerprintRule([]byte(m.Replacement)))
			return edit{schema: schema.WithProtection(protection), apply: newConstantEdit(mask)}, nil
		})
		for _, name := range names {
			masking.protectedFields = append(masking.protectedFields, s.Fields[s.FieldIndex(name)])
		}
		return masking, err
	})
}

// buildMask returns a masked field's schema and value. The field loses its logical type if the mask is not a value of
// that type: an empty string is not a UUID.
func (m *MaskField) buildMask(s *envelope.Schema) (_ *envelope.Schema, _ envelope.Value, ok bool) {
	plain := changeType(s, s.Type, "")
	usesZero := m.Replacement == ""
	switch {
	case s.Kind == envelope.Decimal:
		mask, ok := maskDecimal(s, cmp.Or(m.Replacement, "0"))
		return s, mask, ok
	case s.Kind == envelope.Array || s.Kind == envelope.Map:
		return s, envelope.ItemsValue([]envelope.Value{}), usesZero
	case s.Kind == envelope.Bytes:
		return s, envelope.StringValue(m.Replacement), true
	case plain.Kind == envelope.Text || plain.Kind == envelope.Bytes:
		if s.Kind == envelope.Text && s.Name == "" && canHoldText(s.Origin, m.Replacement) {
			plain = s
		}
		return plain, envelope.StringValue(m.Replacement), true
	case plain.Kind >= envelope.Array:
		return s, envelope.Null(), false
	case s.Kind == plain.Kind || usesZero && s.Kind != envelope.Text:
		plain = s
	}
	if usesZero {
		return plain, envelope.IntValue(0), true // which is also false, 0.0, midnight and 1970
	}
	mask, ok := castText([]byte(m.Replacement), plain)
	return plain, mask, ok
}

func canHoldText(origin envelope.Origin, text string) bool {
	switch origin.Type {
	case "", "text":
		return true
	case "varchar", "bpchar":
		return origin.Size == envelope.Unsized || len(text) <= origin.Size
	default:
		return false
	}
}

func maskDecimal(s *envelope.Schema, number string) (envelope.Value, bool) {
	digits, ok := connect.NormalizeDecimal([]byte(number), new(envelope.Arena))
	if !ok {
		return envelope.Null(), false
	}
	exact, ok := new(big.Rat).SetString(string(digits))
	if scale, err := strconv.Atoi(s.Parameter(envelope.ParameterScale)); ok && err == nil {
		return envelope.StringValue(exact.FloatString(scale)), true
	}
	return envelope.StringValue(string(digits)), ok
}

// IsProtective implements [transform.ProtectiveStep].
func (*MaskField) IsProtective() bool { return true }
