// Package preview shows sample rows before and after the transforms, with their topics and the targets' DDL.
//
// It changes nothing on any server, and never shows a value that a rule masks or excludes.
package preview

import (
	"context"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/walclock/walclock/cdc/snapshot"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/check"
	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/internal/fingerprint"
	"github.com/walclock/walclock/internal/rulecheck"
	"github.com/walclock/walclock/internal/zonedata"
)

const checkpointTimeout = 5 * time.Second

// Run previews up to rowLimit rows of each table. It connects to Kafka only to read the checkpoint of a source that
// has name-based rules. The findings are the errors that prevented a complete preview.
func Run(ctx context.Context, plan connectors.Plan, rowLimit int) ([]Table, []check.Finding) {
	ctx = zerolog.Nop().WithContext(ctx)
	var collectors []*check.Collector
	var kafkaSinks []sinkPreviewer
	var sources []*sourcePreviewer
	for _, c := range plan.Sinks {
		issues := check.NewCollector(c.Name)
		collectors = append(collectors, issues)
		dryRun := check.OpenTarget(ctx, issues, c)
		if dryRun != nil {
			defer dryRun.Close()
			issues.Add(check.Target, check.Blocking, rulecheck.LoadSink(c, dryRun.Checkpoint))
		}
		if c.Source == nil {
			kafkaSinks = append(kafkaSinks, sinkPreviewer{c, dryRun})
		} else {
			sources = append(sources, &sourcePreviewer{source: c.Source, sinks: []sinkPreviewer{{c, dryRun}}})
		}
	}
	for _, c := range plan.Sources {
		sources = append(sources, &sourcePreviewer{source: c, usesKafka: true, sinks: kafkaSinks})
	}
	tables := []Table{}
	for _, p := range sources {
		p.issues = check.NewCollector(p.source.Name)
		collectors = append(collectors, p.issues)
		tables = append(tables, p.previewTables(ctx, rowLimit)...)
	}
	return tables, check.MergeFindings(collectors)
}

// sourcePreviewer previews one source connector. Unless usesKafka, sinks holds only the sink that it delivers to
// directly.
type sourcePreviewer struct {
	source    *connectors.Source
	usesKafka bool
	sinks     []sinkPreviewer
	issues    *check.Collector
}

func (p *sourcePreviewer) previewTables(ctx context.Context, rowLimit int) (tables []Table) {
	if p.source.Capture == nil {
		p.issues.AddMessages(check.Source, check.Warning, "a polling source has no preview")
		return nil
	}
	if err := check.RejectSourcePooler(ctx, p.source.Capture); err != nil {
		p.issues.Add(check.Source, check.Blocking, err)
		return nil
	}
	hasCheckpoint := p.loadSourceRules(ctx)
	ctx = zonedata.NewCatalog(p.source.GetZoneData()).Attach(ctx)
	samples, err := snapshot.ReadSamples(ctx, *p.source.Capture, p.source.CheckpointReader, rowLimit)
	p.issues.Add(check.Source, check.Blocking, err)
	var schemas []*envelope.RecordSchema
	for _, sample := range samples {
		if !hasCheckpoint && sample.MayHaveCheckpoint && p.hasProtectiveRules() {
			p.issues.AddMessages(check.Source, check.Warning,
				"no rows are shown: the checkpoint, which holds the former names of protected columns, cannot be read")
			sample.Records = func(context.Context, envelope.Checkpoint, envelope.DeliverFunc) error { return nil }
		}
		table, err := p.previewTable(ctx, sample.Schema, sample.Records)
		p.issues.Add(check.Source, check.Blocking, err)
		tables = append(tables, table)
		schemas = append(schemas, sample.Schema)
	}
	if schemas == nil {
		return tables
	}
	wasBlocked := p.issues.HasBlocking(check.Source)
	check.ValidateSourceRules(ctx, p.issues, p.source, schemas, hasCheckpoint)
	if !wasBlocked && p.issues.HasBlocking(check.Source) {
		tables = nil // a mistyped rule leaves its column unmasked
	}
	p.validateSinkRules(ctx, check.TransformSchemas(ctx, p.source.Chain.Apply, schemas))
	return tables
}

// hasProtectiveRules reports whether a transform or a field list masks or omits fields before they leave the process.
func (p *sourcePreviewer) hasProtectiveRules() bool {
	return p.source.Rules.HasProtectiveRules() || !p.usesKafka && p.sinks[0].config.Rules.HasProtectiveRules()
}

// loadSourceRules reports whether the source's checkpoint could be read.
func (p *sourcePreviewer) loadSourceRules(ctx context.Context) bool {
	if !p.usesKafka {
		return p.sinks[0].dryRun != nil
	}
	ctx, cancel := context.WithTimeout(ctx, checkpointTimeout)
	defer cancel()
	err := rulecheck.LoadPublisher(ctx, p.source)
	if err != nil {
		p.issues.AddMessages(check.Broker, check.Warning,
			"the checkpoint cannot be read, so the preview does not apply rules to renamed columns")
	}
	return err == nil
}

// validateSinkRules checks the rules of each sink against those of schemas that it reads.
func (p *sourcePreviewer) validateSinkRules(ctx context.Context, schemas []*envelope.RecordSchema) {
	for _, s := range p.sinks {
		readSchemas := slices.DeleteFunc(slices.Clone(schemas), func(schema *envelope.RecordSchema) bool {
			return !s.readsSchema(p.source.Name, schema)
		})
		if s.dryRun == nil || len(readSchemas) == 0 {
			continue
		}
		checker := rulecheck.NewForSink(s.config)
		checker.Add(ctx, readSchemas...)
		check.ValidateRules(p.issues, check.Target, checker, check.CoversSubscription(s.config, readSchemas))
	}
}

func (p *sourcePreviewer) previewTable(
	ctx context.Context, input *envelope.RecordSchema, records envelope.Source,
) (Table, error) {
	table := Table{Connector: p.source.Name, Table: input.Table.String(), Rows: []Row{}, Targets: []Target{}}
	output, err := input.DryRunStage(ctx, p.source.Chain.Apply, time.Now().UnixMicro())
	if err != nil {
		return table, err
	}
	if output != nil && !output.IsRouted {
		table.Topic = p.getTopic(output)
	}
	hiddenColumns := listHiddenColumns(input, output)
	if output == nil && p.hasProtectiveRules() { // no output shows which columns the rules protect
		hiddenColumns = listUnwrittenColumns(input, nil)
	}
	formatRow := fingerprint.FormatRow
	if !p.usesKafka { // otherwise the topic has the values that a sink omits
		formatRow = newSinkRowFormatter(ctx, p.sinks[0].config, output)
	}
	observed := filterRecords(records, func(r *envelope.Record) bool {
		table.Rows = append(table.Rows, Row{Before: hideCells(formatRow(r), hiddenColumns), After: []Record{}})
		return true
	})
	err = envelope.ForEachRecord(ctx, p.source.Chain.Apply(observed), func(r *envelope.Record) error {
		row := &table.Rows[len(table.Rows)-1]
		row.After = append(row.After, Record{Topic: p.getTopic(r.Schema), Row: formatRow(r)})
		return nil
	})
	if err != nil {
		return table, err
	}
	for _, s := range p.sinks {
		targets, err := s.previewTargets(ctx, p.source.Name, output, p.source.Chain.Apply(records))
		p.issues.Add(check.Target, check.Blocking, err)
		table.Targets = append(table.Targets, targets...)
	}
	return table, nil
}

func (p *sourcePreviewer) getTopic(schema *envelope.RecordSchema) string {
	if p.usesKafka {
		return schema.Topic
	}
	return ""
}
