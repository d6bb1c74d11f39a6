package daemon

import (
	"context"
	"slices"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/pipeline"
	"github.com/walclock/walclock/internal/progress"
	"github.com/walclock/walclock/sink/reader"
)

// OffsetService reads and changes the checkpoints of connectors, as the offsets of Kafka Connect's REST API.
type OffsetService struct {
	worker   connectors.Worker
	registry *Registry
	statuses *StatusService
}

// GetOffsets returns the offsets in the connector's destination.
func (s *OffsetService) GetOffsets(ctx context.Context, c Connector) ([]Offset, error) {
	checkpoints, err := s.findCheckpointStore(c.Name)
	if err != nil {
		return nil, err
	}
	checkpoint, err := checkpoints.Read(ctx)
	switch {
	case err != nil:
		return nil, err
	case checkpoints.Source == nil:
		return formatKafkaOffsets(checkpoint)
	case checkpoints.Source.Poll != nil:
		return formatPollingOffsets(checkpoint), nil
	}
	return formatWALOffsets(checkpoint, checkpoints.Source.Capture.Events.Prefix)
}

// ResetOffsets deletes the checkpoint of a stopped connector, which then starts like a new one of that name.
func (s *OffsetService) ResetOffsets(ctx context.Context, c Connector) error {
	return s.modifyOffsets(ctx, c, func(checkpoints pipeline.CheckpointStore) error {
		if err := s.preventConnectTakeover(ctx, checkpoints); err != nil {
			return err
		}
		return checkpoints.Update(ctx, func(current envelope.Checkpoint) (envelope.Checkpoint, error) {
			deletions := envelope.Checkpoint{}
			for name := range current {
				deletions[name] = ""
			}
			return deletions, nil
		})
	})
}

// preventConnectTakeover ensures that a connector without a checkpoint does not resume from Kafka Connect's offsets.
func (s *OffsetService) preventConnectTakeover(ctx context.Context, checkpoints pipeline.CheckpointStore) error {
	if checkpoints.Source == nil {
		return reader.DeleteConnectGroup(ctx, checkpoints.Sink.Reader)
	}
	topic := s.worker.OffsetTopic
	if checkpoints.Sink != nil || checkpoints.Source.Capture == nil || topic == "" {
		return nil
	}
	isFinished, err := pipeline.HasDebeziumFinishedSnapshot(ctx, checkpoints.Source, topic)
	if isFinished {
		return rejectf("Topic %s holds Debezium's offset for this connector, so a reset would start no snapshot: "+
			"use walclock snapshot", topic)
	}
	return err
}

// AlterOffsets sets a stopped sink's offsets in the partitions of external producers.
func (s *OffsetService) AlterOffsets(ctx context.Context, c Connector, offsets []Offset) error {
	return s.modifyOffsets(ctx, c, func(checkpoints pipeline.CheckpointStore) error {
		if checkpoints.Source != nil {
			return rejectf("A source's offsets cannot be altered, as changes would be lost or repeated: reset them, " +
				"or use walclock snapshot")
		}
		requested, err := parseKafkaOffsets(offsets)
		if err != nil {
			return err
		}
		return checkpoints.Update(ctx, func(current envelope.Checkpoint) (envelope.Checkpoint, error) {
			return reader.AlterOffsets(ctx, checkpoints.Sink.Reader, current, requested)
		})
	})
}

func (s *OffsetService) modifyOffsets(
	ctx context.Context, c Connector, modify func(pipeline.CheckpointStore) error,
) error {
	if c.TargetState != progress.Stopped || s.statuses.GetStatus(c.Name).State != progress.Stopped {
		return rejectf("Connectors must be in the STOPPED state before their offsets can be modified: "+
			"PUT /connectors/%s/stop", c.Name)
	}
	checkpoints, err := s.findCheckpointStore(c.Name)
	if err != nil {
		return err
	}
	// The change fences the stopped pipeline, so the one that resumes must be new.
	if err := s.registry.Restart(ctx, c.Name); err != nil {
		return err
	}
	err = modify(checkpoints)
	if errs.IsFatal(err) {
		return rejectf("%v", err)
	}
	return err
}

func (s *OffsetService) findCheckpointStore(name string) (pipeline.CheckpointStore, error) {
	var sections []config.Section
	for _, group := range groupConnectors(s.registry.getConnectors()) {
		if slices.Contains(group.listNames(), name) {
			sections = group.listSections()
		}
	}
	plan, err := s.worker.ParseConnectors(sections)
	switch {
	case err != nil:
		return pipeline.CheckpointStore{}, rejectf("%v", err)
	case len(plan.Sinks) > 0:
		return pipeline.CheckpointStore{Source: plan.Sinks[0].Source, Sink: plan.Sinks[0]}, nil
	case len(plan.Sources) > 0:
		return pipeline.CheckpointStore{Source: plan.Sources[0]}, nil
	}
	return pipeline.CheckpointStore{}, newNotFoundError(name)
}
