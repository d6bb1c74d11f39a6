package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/postgres"
)

// RejectLoops returns a fatal error if a sink of plan would write to the tables whose changes it reads from Kafka.
func RejectLoops(ctx context.Context, plan connectors.Plan) error {
	for _, c := range plan.Sinks {
		for _, peer := range c.Peers {
			if err := rejectLoop(ctx, c, peer); err != nil {
				return err
			}
		}
	}
	return nil
}

// rejectLoop connects only if both databases have the same name, and leaves other errors to the sink's own checks.
func rejectLoop(ctx context.Context, c *connectors.Sink, source *connectors.Source) error {
	getTargetConfig := postgres.GetConnConfigFunc(c.Database)
	if getTargetConfig == nil || source.Capture == nil {
		return nil
	}
	config, err := getTargetConfig()
	if err != nil || cmp.Or(config.Database, config.User) != source.Capture.Connection.Database {
		return nil
	}
	// An unreachable server must not block a connector that does not use it.
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	target := OpenTarget(ctx, NewCollector(c.Name), c)
	if target == nil {
		return nil
	}
	defer target.Close()
	tableIssues := NewCollector(c.Name)
	checkTargetTables(ctx, tableIssues, c, target, source, listSubscribedSchemas(ctx, c, source))
	for _, issue := range tableIssues.issues {
		if issue.level == Blocking && errs.IsFatal(issue.err) {
			return fmt.Errorf("sink %s reads source %s: %w", c.Name, source.Name, issue.err)
		}
	}
	return nil
}

// rejectCapturedTargets returns a fatal error if the sink c reads the changes of one of writtenTables, whose rows
// would be captured, converted and applied endlessly. Other tables of the source's database are valid targets.
func rejectCapturedTargets(
	ctx context.Context, c *connectors.Sink, source *connectors.Source, writtenTables []driver.TableName,
) error {
	getTargetConfig := postgres.GetConnConfigFunc(c.Database)
	if getTargetConfig == nil || source.Capture == nil || len(writtenTables) == 0 {
		return nil
	}
	// The start time identifies the server, since its clones share its system identifier.
	const query = "SELECT to_char(pg_postmaster_start_time() AT TIME ZONE 'UTC', 'YYYYMMDDHH24MISSUS ') || " +
		"current_database(), current_schema()"
	sourceRow, sourceErr := queryOnNewConnection(ctx, getSourceConfigFunc(source.Capture), query)
	targetRow, targetErr := queryOnNewConnection(ctx, getTargetConfig, query)
	if err := errors.Join(sourceErr, targetErr); err != nil || sourceRow[0] != targetRow[0] {
		return err
	}
	for _, table := range writtenTables {
		topic, isCaptured := source.Capture.TopicFor(cmp.Or(table.Schema, targetRow[1]), table.Name)
		if table.Name != "" && isCaptured && (c.Source != nil || c.Reader.Reads(source.Name, topic)) {
			return errs.ReplicationLoop.Errorf("the target is the source database itself, and rows written to %s "+
				"would be captured and written again", table).
				WithRemedy("name another database, or write to tables that the source's table lists exclude")
		}
	}
	return nil
}
