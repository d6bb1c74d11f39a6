package envelope

import "context"

// ForEachRecord runs source from an empty checkpoint, and calls visit with each record.
func ForEachRecord(ctx context.Context, source Source, visit func(*Record) error) error {
	return source(ctx, Checkpoint{}, func(batch *Batch) error { return batch.ForEach(visit) })
}

// DryRunStage returns the schema that stage produces from s for a commit at time, in microseconds. It returns nil if
// the stage does not emit the table's control events.
func (s *RecordSchema) DryRunStage(
	ctx context.Context, stage func(Source) Source, time int64,
) (after *RecordSchema, err error) {
	source := func(_ context.Context, _ Checkpoint, deliver DeliverFunc) error {
		return deliver(&Batch{ForEach: func(yield func(*Record) error) error {
			return yield(&Record{Schema: s, Op: ControlSnapshotBegin, Key: Null(), Value: Null(), TimeMicros: time})
		}})
	}
	err = ForEachRecord(ctx, stage(source), func(r *Record) error { after = r.Schema; return nil })
	return after, err
}
