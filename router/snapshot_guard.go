package router

import (
	"slices"
	"strings"

	"github.com/rs/zerolog"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/transform"
)

// GuardedTimestampRouter is a TimestampRouter that applies AutomaticSnapshot to the tables whose time is not in the
// row.
type GuardedTimestampRouter struct {
	*TimestampRouter
	AutomaticSnapshot SnapshotPolicy
}

// Plan implements [transform.Step].
func (g GuardedTimestampRouter) Plan(run *transform.Run, in *envelope.RecordSchema) (transform.Plan, error) {
	plan, err := g.TimestampRouter.Plan(run, in)
	if g.routesByChangeTime(in) {
		plan.Admit = g.guardSnapshots(run, in, g.AutomaticSnapshot)
	}
	return plan, err
}

// routesByChangeTime reports whether a row of in that is sent again may go to another topic than before.
func (g GuardedTimestampRouter) routesByChangeTime(in *envelope.RecordSchema) bool {
	if g.Field == "" {
		return strings.Contains(g.TopicFormat, TimestampPlaceholder)
	}
	row := in.Value
	if _, afterIndex, isEnvelope := in.FindImageIndexes(); isEnvelope {
		row = in.Value.Fields[afterIndex].Schema
	}
	index := transform.FindField(row, g.Field)
	return index >= 0 && !isSourceValue(row, row.Fields[index])
}

// SnapshotPolicy is how a router that routes by commit time handles an automatic snapshot, whose rows all have the
// snapshot's time.
type SnapshotPolicy string

// The values of a router's automatic.snapshot.
const (
	// SnapshotFail fails the connector before the snapshot's first record.
	SnapshotFail SnapshotPolicy = "fail"
	// SnapshotAppend passes the rows, and drops the events that would remove rows from earlier topics' tables.
	SnapshotAppend SnapshotPolicy = "append"
	// SnapshotSkip drops the whole snapshot.
	SnapshotSkip SnapshotPolicy = "skip"
	// SnapshotMove passes the whole snapshot, as for a requested one.
	SnapshotMove SnapshotPolicy = "move"
)

// snapshotGuard applies a SnapshotPolicy to the records of one table.
type snapshotGuard struct {
	log    *zerolog.Logger
	router string
	policy SnapshotPolicy
	entry  *transform.CheckpointEntry
	// warnedLSN is the position of the last snapshot that was logged.
	warnedLSN envelope.LSN
}

func (g *snapshotGuard) admitRecord(r *envelope.Record) (bool, error) {
	if !g.isUnrequestedRepeat(r) {
		if g.entry.CompleteLSN == 0 && !r.IsDuringSnapshot && !r.Position.IsZero() {
			g.entry.CompleteLSN = r.Position.LSN
			g.entry.MarkDirty()
		}
		return true, nil
	}
	if g.policy != SnapshotAppend && g.policy != SnapshotSkip {
		return false, errs.RouterAutomaticSnapshot.Errorf("the table needs a new snapshot, and transform %s routes "+
			"it by a time that is not in the row, so the rows of earlier topics would be moved to, or repeated in, "+
			"the present one",
			g.router).
			WithRemedy("set transforms.%s.automatic.snapshot and start again: append sends the snapshot to the "+
				"present topic and keeps the earlier tables; skip keeps them and drops the snapshot, "+
				"with the changes that only it holds; move sends it to the present topic and empties the "+
				"earlier tables", g.router)
	}
	if g.warnedLSN != r.Position.LSN {
		g.warnedLSN = r.Position.LSN
		g.log.Warn().Stringer("table", r.Schema.Table).Str("transform", g.router).
			Str("automatic.snapshot", string(g.policy)).
			Msg("an automatic snapshot leaves the rows of earlier topics unchanged")
	}
	return g.policy == SnapshotAppend && r.Op == envelope.OpRead, nil
}

// isUnrequestedRepeat reports whether r is part of an unrequested snapshot of a table that has been routed before. The
// source reports a snapshot as initial if its checkpoint lacks the table, as after a change of its table list.
func (g *snapshotGuard) isUnrequestedRepeat(r *envelope.Record) bool {
	return r.SnapshotCause == envelope.SnapshotAutomatic ||
		r.SnapshotCause == envelope.SnapshotInitial && g.entry.CompleteLSN != 0 && r.Position.LSN > g.entry.CompleteLSN
}

// isSourceValue reports whether field holds a value of the source's row, and not one that a transform has taken from
// the change or the Kafka record.
func isSourceValue(row *envelope.Schema, field envelope.Field) bool {
	isColumn := func(f envelope.Field) bool { return f.Attnum != 0 || f.Schema.Origin.Type != "" }
	isOriginal := func(f envelope.Field) bool { return isColumn(f) && strings.HasPrefix(field.Name, f.Name) }
	return isColumn(field) || transform.IsDerivedColumn(row, field) && slices.ContainsFunc(row.Fields, isOriginal)
}
