package cdc

import (
	"context"

	"github.com/walclock/walclock/envelope"
)

// Hooks connects a source to the rest of its pipeline. Each function may be nil.
type Hooks struct {
	// ValidateSchema may reject a table. It is called for every table before anything is created on the source.
	ValidateSchema func(*envelope.RecordSchema) error
	// OnDeliveredLSN receives the LSN below which every change has been delivered or needs no delivery.
	OnDeliveredLSN func(lsn envelope.LSN)
	// DescribeOutput describes what the transforms make of a table's records. A table whose description changes
	// needs a new snapshot.
	DescribeOutput func(*envelope.RecordSchema, envelope.Source) string
	// GetTopics returns the topics to which the transforms send a table's records.
	GetTopics func(*envelope.RecordSchema) envelope.TableTopics
	// DebeziumFinishedSnapshot is called when the slot exists and there is no checkpoint.
	DebeziumFinishedSnapshot func(context.Context) (bool, error)
}
