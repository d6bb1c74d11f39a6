package transform

import (
	"cmp"
	"slices"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/transform/javaregexp"
)

// Predicate is a condition on records. Exactly one of its members is set.
type Predicate struct {
	Topic  *javaregexp.Pattern
	Record func(*envelope.Record) bool
}

// HasHeaderKey matches the records that have a header called name.
func HasHeaderKey(name string) Predicate {
	return Predicate{Record: func(r *envelope.Record) bool {
		return slices.ContainsFunc(r.Headers, func(h envelope.Header) bool { return h.Key == name })
	}}
}

// RecordIsTombstone matches the records whose value is null, with or without a schema.
func RecordIsTombstone() Predicate {
	return Predicate{Record: func(r *envelope.Record) bool { return r.Value.IsNull() }}
}

// Conditional applies a step to the records that a predicate matches, or with Negate to the others.
type Conditional struct {
	Step
	Predicate
	Negate bool
	// Scope, unless nil, makes a topic predicate follow the tables that it has selected.
	Scope *TrackedScope
}

// Plan implements [Step].
func (c Conditional) Plan(run *Run, in *envelope.RecordSchema) (Plan, error) {
	if c.Topic == nil {
		return c.planByRecord(run, in)
	}
	isSelected, err := c.selectsTopic(in)
	if err != nil {
		return Plan{}, err
	}
	if !isSelected {
		return Plan{Schema: in}, nil
	}
	return c.Step.Plan(run, in)
}

func (c Conditional) selectsTopic(in *envelope.RecordSchema) (isSelected bool, err error) {
	var patternErr error
	selectsTopic := func(topic string) bool {
		matches, err := c.Topic.Matches(topic)
		patternErr = cmp.Or(patternErr, err)
		return err == nil && matches != c.Negate
	}
	if c.Scope == nil {
		isSelected = selectsTopic(in.Topic)
	} else {
		isSelected, err = c.Scope.selectsSchema(c, in, selectsTopic)
	}
	if patternErr != nil {
		return false, NewRegexpTimeoutError(patternErr)
	}
	return isSelected, err
}

func (c Conditional) planByRecord(run *Run, in *envelope.RecordSchema) (Plan, error) {
	// A plan error is fatal only for the records that the step applies to.
	inner, planErr := c.Step.Plan(run, in)
	plan := Plan{Schema: in, Row: func(r *envelope.Record, emit EmitFunc) error {
		r.Schema = in
		switch {
		case c.Record(r) == c.Negate:
			return emit(r)
		case planErr != nil:
			return planErr
		}
		return inner.apply(r, emit)
	}}
	// Control events are treated as rows without headers, but a filter that keeps any row keeps all control events.
	appliesToRows := in.Value != nil && c.Record(&envelope.Record{Value: envelope.BoolValue(true)}) != c.Negate
	if _, isFilter := c.Step.(Filter); appliesToRows && !isFilter {
		plan.Schema = inner.Schema
		plan.ControlSchema = inner.ControlSchema
		plan.Admit = inner.Admit
		return plan, planErr
	}
	return plan, nil
}

// Filter drops every record. It is for use in a [Conditional].
type Filter struct{}

// Plan implements [Step].
func (Filter) Plan(*Run, *envelope.RecordSchema) (Plan, error) { return Plan{}, nil }

// NewRegexpTimeoutError wraps the error of a [javaregexp.Pattern] that has timed out.
func NewRegexpTimeoutError(err error) error {
	return errs.TransformRegexpTimeout.Errorf("%w", err).WithRemedy("write it without nested quantifiers")
}
