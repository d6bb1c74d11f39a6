package preview

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/sink"
	"github.com/walclock/walclock/transform"
)

// sinkPreviewer previews one sink. dryRun is nil if its target cannot be used.
type sinkPreviewer struct {
	config *connectors.Sink
	dryRun *sink.DryRun
}

// readsSchema reports whether the sink receives the records of schema from the named source.
func (s sinkPreviewer) readsSchema(sourceName string, schema *envelope.RecordSchema) bool {
	return s.config.Source != nil || s.config.Reader.Reads(sourceName, schema.Topic)
}

// previewTargets returns the target tables of records. If there are no records it uses schema, which may be nil.
func (s sinkPreviewer) previewTargets(
	ctx context.Context, sourceName string, schema *envelope.RecordSchema, records envelope.Source,
) (targets []Target, err error) {
	if s.dryRun == nil {
		return nil, nil
	}
	c := s.config
	var failures []error
	addTarget := func(schema *envelope.RecordSchema) *Target {
		step, err := s.dryRun.CheckSchema(ctx, schema)
		failures = append(failures, err)
		index := slices.IndexFunc(targets, func(t Target) bool { return t.Table == step.Table.String() })
		if index < 0 {
			index = len(targets)
			targets = append(targets, Target{
				Connector: c.Name,
				Product:   c.Database.Traits().Product,
				Table:     step.Table.String(),
				DDL:       append([]string{}, step.DDL...),
			})
		}
		return &targets[index]
	}
	formatRow := newSinkRowFormatter(ctx, c, schema)
	received := filterRecords(records, func(r *envelope.Record) bool { return s.readsSchema(sourceName, r.Schema) })
	err = envelope.ForEachRecord(ctx, c.Chain.Apply(received), func(r *envelope.Record) error {
		target := addTarget(r.Schema)
		if len(c.Chain) > 0 {
			target.Rows = append(target.Rows, formatRow(r))
		}
		return nil
	})
	if targets == nil && err == nil && schema != nil && s.readsSchema(sourceName, schema) {
		schema, err = schema.DryRunStage(ctx, c.Chain.Apply, time.Now().UnixMicro())
		if schema != nil {
			addTarget(schema)
		}
	}
	targets = slices.DeleteFunc(targets, func(t Target) bool { return t.Table == "" })
	return targets, errors.Join(append(failures, err)...)
}

// filterRecords returns the records of source for which predicate is true.
func filterRecords(source envelope.Source, predicate filterStep) envelope.Source {
	return transform.Chain{predicate}.Apply(source)
}

type filterStep func(*envelope.Record) bool

// Plan implements [transform.Step].
func (f filterStep) Plan(_ *transform.Run, in *envelope.RecordSchema) (transform.Plan, error) {
	return transform.Plan{Schema: in, Row: func(r *envelope.Record, emit transform.EmitFunc) error {
		if !f(r) {
			return nil
		}
		return emit(r)
	}}, nil
}
