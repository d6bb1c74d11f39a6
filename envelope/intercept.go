package envelope

import "context"

// WrapDeliver returns a source that delivers the batches of s to wrap(deliver). wrap is called once for each run.
func (s Source) WrapDeliver(wrap func(deliver DeliverFunc) DeliverFunc) Source {
	return func(ctx context.Context, from Checkpoint, deliver DeliverFunc) error {
		return s(ctx, from, wrap(deliver))
	}
}

// YieldFunc takes one record of a batch.
type YieldFunc = func(*Record) error

// Intercept returns a copy of b whose ForEach passes each record to wrap(yield), and then calls onEnd unless it is
// nil. b is not modified.
func (b *Batch) Intercept(wrap func(yield YieldFunc) YieldFunc, onEnd func()) *Batch {
	intercepted := *b
	intercepted.ForEach = func(yield YieldFunc) error {
		if onEnd != nil {
			defer onEnd()
		}
		return b.ForEach(wrap(yield))
	}
	return &intercepted
}

// NewCheckpointOnlyBatch returns a batch that has no records and changes the given checkpoint entries.
func NewCheckpointOnlyBatch(changes Checkpoint) *Batch {
	return &Batch{Checkpoint: changes, ForEach: func(YieldFunc) error { return nil }}
}
