package verify

import (
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/transform"
)

// flattenChain returns the steps of chain, with each nested chain replaced by its steps.
func flattenChain(chain transform.Chain) (steps transform.Chain) {
	for _, step := range chain {
		if nested, ok := step.(transform.Chain); ok {
			steps = append(steps, flattenChain(nested)...)
		} else {
			steps = append(steps, step)
		}
	}
	return steps
}

// copyKeyStep copies each record's key to destination, before a transform can change it.
type copyKeyStep struct{ destination *envelope.Value }

// Plan implements [transform.Step].
func (s copyKeyStep) Plan(_ *transform.Run, in *envelope.RecordSchema) (transform.Plan, error) {
	var arena envelope.Arena
	return transform.Plan{Schema: in, Row: func(r *envelope.Record, emit transform.EmitFunc) error {
		arena.Reset()
		*s.destination = arena.Clone(r.Key)
		return emit(r)
	}}, nil
}

// brokerStep simulates Kafka: it passes the records of subscribed topics, and gives them synthetic coordinates.
type brokerStep struct{ isSubscribed func(topic string) bool }

// Plan implements [transform.Step].
func (s brokerStep) Plan(_ *transform.Run, in *envelope.RecordSchema) (transform.Plan, error) {
	isSubscribed := s.isSubscribed(in.Topic)
	if !isSubscribed && !in.IsRouted {
		return transform.Plan{}, nil
	}
	return transform.Plan{Schema: in, Row: func(r *envelope.Record, emit transform.EmitFunc) error {
		if !isSubscribed {
			return nil
		}
		r.Coordinates = envelope.Coordinates{
			Topic:           in.Topic,
			Partition:       int32(r.Position.LSN),
			Offset:          envelope.KafkaOffset(r.Position.LSN),
			TimestampMillis: r.TimeMicros / 1e3,
		}
		return emit(r)
	}}, nil
}
