// Package transform applies a chain of steps to the records between a source and a destination, as Kafka Connect
// applies single message transforms. It does no I/O.
//
// A [Step] compiles each record schema into a [Plan], so a row needs no lookup by name. Every step preserves a record's
// operation, position, time and table; absent and unchanged values; and the accuracy of a field's kind, origin and
// column number, from which sinks create columns.
package transform

import (
	"context"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
)

// Step is one configured transform. It is immutable: its mutable state belongs to the [Run] or to its plans.
type Step interface {
	Plan(run *Run, in *envelope.RecordSchema) (Plan, error)
}

// EmitFunc passes a record to the next step, or to the destination.
type EmitFunc = func(*envelope.Record) error

// RowFunc changes a record, and emits it, several records or none.
type RowFunc = func(r *envelope.Record, emit EmitFunc) error

// AdmitFunc reports whether a record or control event is kept.
type AdmitFunc = func(*envelope.Record) (bool, error)

// Plan is a step compiled for one input schema.
type Plan struct {
	// Schema is assigned to each record before Row is called. It is nil if the output is not a table, and the table's
	// control events are then dropped.
	Schema *envelope.RecordSchema
	// Row is nil if only the schema changes. It is never called for a control event.
	Row RowFunc
	// ControlSchema, unless nil, returns a control event's schema, and overrides Schema.
	ControlSchema func(*envelope.Record) *envelope.RecordSchema
	// Admit, unless nil, is called first for each record and control event, and may drop it.
	Admit AdmitFunc
}

func (p *Plan) apply(r *envelope.Record, emit EmitFunc) error {
	if p.Admit != nil {
		isAdmitted, err := p.Admit(r)
		if !isAdmitted {
			return err
		}
	}
	if p.Schema != nil {
		r.Schema = p.Schema
	}
	isControl := r.Op.IsControl()
	switch {
	case p.Row != nil && !isControl:
		return p.Row(r, emit)
	case p.Schema == nil:
		return nil
	case p.ControlSchema != nil && isControl:
		r.Schema = p.ControlSchema(r)
	}
	return emit(r)
}

// Chain is a list of steps, in the order in which they apply. It is itself a step.
type Chain []Step

// Apply returns a source of the transformed records. Each start of that source compiles new plans.
func (c Chain) Apply(source envelope.Source) envelope.Source { return c.apply(source, nil) }

// ApplyWithZonePolicy is [Chain.Apply] for a connector whose output is stored. The returned source fails at its start
// if a zone's rules have changed in the years that it has converted.
func (c Chain) ApplyWithZonePolicy(source envelope.Source, policy ZonePolicy) envelope.Source {
	return c.apply(source, &policy)
}

func (c Chain) apply(source envelope.Source, zonePolicy *ZonePolicy) envelope.Source {
	if len(c) == 0 {
		return source
	}
	return func(ctx context.Context, from envelope.Checkpoint, deliver envelope.DeliverFunc) error {
		run := newRun(ctx)
		from, err := run.entries.load(from)
		if err != nil {
			return err
		}
		if zonePolicy != nil {
			if err := run.Zones.loadHistory(*zonePolicy, from); err != nil {
				return err
			}
		}
		p := &chainExecutor{ctx: ctx, run: run}
		p.firstStep = c.linkSteps(run, p.emitOutput)
		return source(ctx, from, func(batch *envelope.Batch) error {
			transformed := *batch
			transformed.ForEach = func(yield EmitFunc) error {
				p.batch = batch
				p.yield = yield
				return batch.ForEach(p.applyRecord)
			}
			if run.Zones.history != nil && !batch.IsMidTransaction {
				run.Zones.history.attach(&transformed)
			}
			err := deliver(&transformed)
			if err != nil || batch.IsMidTransaction {
				return err
			}
			return run.entries.deliverDirty(deliver)
		})
	}
}

// chainExecutor passes the records of one run through a chain.
type chainExecutor struct {
	ctx              context.Context
	run              *Run
	firstStep, yield EmitFunc
	batch            *envelope.Batch
	hasYieldFailed   bool
}

func (p *chainExecutor) applyRecord(r *envelope.Record) error {
	p.run.Arena.Reset()
	p.run.OldRow = OldRow{}
	err := p.firstStep(r)
	if err == nil || p.hasYieldFailed {
		return err
	}
	err = r.WithRecordContext(err)
	if p.batch.DeadLetter != nil && errs.IsFatal(err) && !r.Op.IsControl() {
		return p.batch.DeadLetter(p.ctx, r.Coordinates, envelope.StageTransformation, err)
	}
	return err
}

func (p *chainExecutor) emitOutput(r *envelope.Record) error {
	err := p.yield(r)
	p.hasYieldFailed = err != nil
	return err
}

// linkSteps returns the function that passes a record through every step, and then to last.
func (c Chain) linkSteps(run *Run, last EmitFunc) EmitFunc {
	if len(c) == 0 {
		return last
	}
	next := c[1:].linkSteps(run, last)
	plans := envelope.NewPlanCache(func(in *envelope.RecordSchema) (*Plan, error) {
		plan, err := c[0].Plan(run, in)
		return &plan, err
	})
	return func(r *envelope.Record) error {
		plan, err := plans.Get(r.Schema)
		if err != nil {
			return err
		}
		return plan.apply(r, next)
	}
}

// Plan implements [Step].
func (c Chain) Plan(run *Run, in *envelope.RecordSchema) (Plan, error) {
	out := in
	for i := 0; i < len(c) && out != nil; i++ {
		plan, err := c[i].Plan(run, out)
		if err != nil {
			return Plan{}, err
		}
		out = plan.Schema
	}
	var last EmitFunc
	first := c.linkSteps(run, func(r *envelope.Record) error { return last(r) })
	return Plan{Schema: out, Row: func(r *envelope.Record, emit EmitFunc) error {
		r.Schema = in
		last = emit
		return first(r)
	}}, nil
}

// Check returns the error that any record of recordSchema would cause, whatever its values.
func (c Chain) Check(recordSchema *envelope.RecordSchema) error {
	_, err := c.Plan(newRun(context.Background()), recordSchema)
	return (&envelope.Record{Schema: recordSchema}).WithRecordContext(err)
}
