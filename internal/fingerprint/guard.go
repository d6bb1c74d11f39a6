package fingerprint

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/sink"
)

// A sink that reads Kafka has its own rules, which the source cannot fingerprint. So it stores a checkpoint entry for
// each captured table, with digests of an input schema and of its output. The snapshot that recovers from a config
// change is later in the log, so the changes from before the sink's start are applied on the way to it.

const (
	entryPrefix  = "outcome."
	entryVersion = 1
)

// tableFingerprint is the stored value of a table's checkpoint entry.
type tableFingerprint struct {
	Version int    `json:"version"`
	Input   string `json:"in"`
	Output  string `json:"out"`
	// Topic is the topic of a routed table for which the digests were computed. Its later topics are compared under it.
	Topic   string             `json:"topic,omitempty"`
	Columns columnFingerprints `json:"columns,omitempty"`
	// HasMixedRows is true if the table has received rows under two configs, and no snapshot since.
	HasMixedRows bool `json:"mixed,omitempty"`
}

// guard checks one run of a sink's source.
type guard struct {
	ctx             context.Context
	sink            *connectors.Sink
	startedAtMicros int64
	stored          map[string]*tableFingerprint
	pendingEntries  envelope.Checkpoint
	warned          map[string]bool
}

// GuardSink fails a sink whose changed config would leave a table with rows from two configs.
func GuardSink(c *connectors.Sink, source envelope.Source) envelope.Source {
	return func(ctx context.Context, from envelope.Checkpoint, deliver envelope.DeliverFunc) error {
		g := &guard{
			ctx: ctx, sink: c, startedAtMicros: time.Now().UnixMicro(),
			stored: map[string]*tableFingerprint{}, pendingEntries: envelope.Checkpoint{}, warned: map[string]bool{},
		}
		sourceEntries := maps.Clone(from)
		for name, value := range from {
			if table, ok := strings.CutPrefix(name, entryPrefix); ok {
				delete(sourceEntries, name)
				g.stored[table] = &tableFingerprint{}
				if err := envelope.UnmarshalVersioned([]byte(value), "checkpoint entry "+name, entryVersion,
					g.stored[table]); err != nil {
					return err
				}
			}
		}
		if err := source(ctx, sourceEntries, g.wrapDeliver(deliver)); err != nil {
			return err
		}
		return g.rejectMixedRows()
	}
}

func (g *guard) wrapDeliver(deliver envelope.DeliverFunc) envelope.DeliverFunc {
	fingerprints := envelope.NewPlanCache(g.updateFingerprint)
	checkRecords := func(yield envelope.YieldFunc) envelope.YieldFunc {
		return func(r *envelope.Record) error {
			if r.Position.IsZero() {
				return yield(r)
			}
			fingerprint, _ := fingerprints.Get(r.Schema)
			switch {
			case fingerprint == nil || !fingerprint.HasMixedRows:
			case r.Op == envelope.ControlSnapshotBegin:
				fingerprint.HasMixedRows = false
				g.addPendingEntry(formatTableKey(r.Schema), fingerprint)
			case !r.IsDuringSnapshot && r.TimeMicros > g.startedAtMicros:
				return g.rejectMixedRows()
			}
			return yield(r)
		}
	}
	return func(batch *envelope.Batch) error {
		err := deliver(batch.Intercept(checkRecords, nil))
		if err != nil || batch.IsMidTransaction || len(g.pendingEntries) == 0 {
			return err
		}
		entries := g.pendingEntries
		g.pendingEntries = envelope.Checkpoint{}
		return deliver(envelope.NewCheckpointOnlyBatch(entries))
	}
}

// formatTableKey returns the stored name of a table's checkpoint entry, without entryPrefix.
func formatTableKey(schema *envelope.RecordSchema) string {
	return schema.Table.String() + " of " + schema.Table.Source
}

// updateFingerprint returns the fingerprint of the table of schema, or nil if it has no table. It never fails.
func (g *guard) updateFingerprint(schema *envelope.RecordSchema) (fingerprint *tableFingerprint, _ error) {
	if schema.Table == nil || schema.Value == nil {
		return fingerprint, nil
	}
	table := formatTableKey(schema)
	if g.stored[table] == nil {
		g.stored[table] = &tableFingerprint{}
	}
	fingerprint = g.stored[table]
	previous := *fingerprint
	*fingerprint = g.computeFingerprint(schema)
	candidate := *fingerprint
	if schema.IsRouted && previous.Topic != "" && previous.Topic != schema.Topic {
		onEarlierTopic := schema.Clone()
		onEarlierTopic.Topic = previous.Topic
		candidate = g.computeFingerprint(onEarlierTopic)
	}
	fingerprint.HasMixedRows = previous.HasMixedRows || candidate.differsFrom(&previous)
	if fingerprint.HasMixedRows && !g.warned[table] {
		g.warned[table] = true
		zerolog.Ctx(g.ctx).Warn().Str("table", table).Msg(changedConfigMessage + ": the table needs a new snapshot")
	}
	fingerprint.HasMixedRows = fingerprint.HasMixedRows && !g.sink.AllowsMixedRows
	if !reflect.DeepEqual(*fingerprint, previous) {
		g.addPendingEntry(table, fingerprint)
	}
	return fingerprint, nil
}

func (g *guard) computeFingerprint(schema *envelope.RecordSchema) tableFingerprint {
	fingerprint := tableFingerprint{
		Version: entryVersion, Input: computeDigest(schema.Topic, describeRow(schema)), Output: computeDigest(),
	}
	if schema.IsRouted {
		fingerprint.Topic = schema.Topic
	}
	ctx := zerolog.Nop().WithContext(g.ctx)
	output, _ := schema.DryRunStage(ctx, g.sink.Chain.Apply, 0)
	if output != nil {
		fingerprint.Output = computeDigest(sink.DescribeTarget(ctx, g.sink.Writer, g.sink.Database, output),
			describeRow(output))
		fingerprint.Columns = fingerprintColumns(ctx, g.sink, schema, output)
	}
	return fingerprint
}

// differsFrom reports whether the same input produced a different output in earlier.
func (fingerprint *tableFingerprint) differsFrom(earlier *tableFingerprint) bool {
	return fingerprint.Input == earlier.Input && fingerprint.Output != earlier.Output ||
		fingerprint.Columns.differFrom(earlier.Columns)
}

const changedConfigMessage = "the sink's config now gives the rows other columns, values, keys or tables than the " +
	"earlier rows got"

func (g *guard) addPendingEntry(table string, fingerprint *tableFingerprint) {
	data, _ := json.Marshal(fingerprint) // it holds only numbers and strings
	g.pendingEntries[entryPrefix+table] = string(data)
}

func (g *guard) rejectMixedRows() error {
	var tables []string
	for table, fingerprint := range g.stored {
		if fingerprint.HasMixedRows {
			tables = append(tables, table[:strings.LastIndex(table, " of ")])
		}
	}
	if tables == nil || g.sink.AllowsMixedRows {
		return nil
	}
	slices.Sort(tables)
	return errs.SinkConfigChanged.Errorf("%s, so these tables need a new snapshot: %s", changedConfigMessage,
		strings.Join(tables, ", ")).
		WithRemedy("run `walclock snapshot` with the source's arguments and --table %s, and start the sink again; "+
			"or set walclock.changed.config=keep to leave the earlier rows as they are",
			strings.Join(tables, " --table "))
}

func computeDigest(texts ...string) string {
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(strings.Join(texts, "\n"))))
}
