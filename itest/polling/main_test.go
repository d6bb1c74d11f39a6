// Package polling tests the polling source on PostgreSQL and MySQL.
package polling

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/cdc/poll"
	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/converter"
	"github.com/walclock/walclock/envelope/wire"
	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/itest/servers"
)

func TestMain(m *testing.M) { servers.Main(m) }

// database is a source database. Its statements are written for PostgreSQL, and translated for MySQL.
type database struct{ *servers.Database }

func (d database) isMySQL() bool { return d.DB != nil }

func (d database) exec(t *testing.T, format string, args ...any) {
	t.Helper()
	statement := fmt.Sprintf(format, args...)
	if d.isMySQL() {
		statement = strings.NewReplacer(`"`, "`", "timestamptz", "TIMESTAMP", "timestamp", "DATETIME",
			"serial", "INT AUTO_INCREMENT", "now()", "NOW(6)").Replace(statement)
	}
	d.Exec(t, statement)
}

// buildNumberSeries returns a FROM item whose column n counts from 1.
func buildNumberSeries(count int) string {
	digit := "(SELECT 0 AS d UNION ALL SELECT 1 UNION ALL SELECT 2 UNION ALL SELECT 3 UNION ALL SELECT 4 UNION " +
		"ALL SELECT 5 UNION ALL SELECT 6 UNION ALL SELECT 7 UNION ALL SELECT 8 UNION ALL SELECT 9)"
	return fmt.Sprintf("(SELECT n FROM (SELECT 1 + a.d + 10*b.d + 100*c.d + 1000*e.d AS n FROM %[1]s a, %[1]s b, "+
		"%[1]s c, %[1]s e) x WHERE n <= %d) numbers", digit, count)
}

func runOnEachDatabase(t *testing.T, test func(*testing.T, database)) {
	t.Parallel()
	for name, open := range map[string]func(testing.TB) *servers.Database{
		"postgres": servers.NewPostgresDatabase, "mysql": servers.NewMySQLDatabase,
	} {
		t.Run(name, func(t *testing.T) { test(t, database{open(t)}) })
	}
}

// parseSettings reads lines of the form key=value.
func parseSettings(lines []string) map[string]string {
	keys := map[string]string{}
	for _, line := range lines {
		key, value, _ := strings.Cut(line, "=")
		keys[key] = value
	}
	return keys
}

// buildSettings returns the connector's base settings, merged with lines.
func (d database) buildSettings(lines ...string) map[string]string {
	return servers.MergeSettings(map[string]string{
		"connection.url": d.JDBC, "connection.user": d.User, "connection.password": d.Password,
		"topic.prefix": "db-", "poll.interval.ms": "50", "timestamp.delay.interval.ms": "1",
	}, parseSettings(lines))
}

func (d database) parseConfig(t *testing.T, lines ...string) poll.Config {
	t.Helper()
	k := config.NewKeys(d.buildSettings(lines...))
	cfg := connectors.ParsePollingSource(k)
	servers.Must(t, k.Err())
	return cfg
}

func checkConfig(t *testing.T, cfg poll.Config) error { return poll.Check(t.Context(), cfg, nil) }

// recordCollector stores record values as JSON, and the checkpoint, as Kafka would.
type recordCollector struct {
	hasSchemas    bool
	values        []string
	checkpoint    envelope.Checkpoint
	maxBatchBytes int // of the values only
}

var errDone = errors.New("done")

// runSource runs the source until isDone, which is called after each batch, returns true, or until an error.
func (c *recordCollector) runSource(t *testing.T, cfg poll.Config, isDone func() bool) error {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), servers.DefaultTimeout)
	defer cancel()
	if c.checkpoint == nil {
		c.checkpoint = envelope.Checkpoint{}
	}
	encoder := wire.NewEncoder(converter.Formats{Value: converter.Format{SchemasEnabled: c.hasSchemas}}, "")
	err := poll.NewSource(cfg, nil)(ctx, maps.Clone(c.checkpoint), func(batch *envelope.Batch) error {
		size := 0
		err := batch.ForEach(func(r *envelope.Record) error {
			var out kgo.Record
			err := encoder.Encode(ctx, r, &out, new(envelope.Arena))
			c.values = append(c.values, string(out.Value))
			size += len(out.Value)
			return err
		})
		c.maxBatchBytes = max(c.maxBatchBytes, size)
		maps.Copy(c.checkpoint, batch.Checkpoint)
		if err == nil && isDone() {
			return errDone
		}
		return err
	})
	if errors.Is(err, errDone) {
		return nil
	}
	return err
}

// waitForRecords runs the source until c holds at least minCount records.
func (c *recordCollector) waitForRecords(t *testing.T, cfg poll.Config, minCount int) []string {
	t.Helper()
	servers.Must(t, c.runSource(t, cfg, func() bool { return len(c.values) >= minCount }))
	return c.values
}

// extractField returns one field of each JSON object.
func extractField(t *testing.T, name string, objects []string) (values []string) {
	t.Helper()
	for _, object := range objects {
		var fields map[string]json.RawMessage
		servers.Must(t, json.Unmarshal([]byte(object), &fields))
		values = append(values, strings.Trim(string(fields[name]), `"`))
	}
	return values
}

func listDistinct(values []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(values)))
}

func assertEqual[T any](t *testing.T, actual, expected T) {
	t.Helper()
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Fatalf("(-expected +actual)\n%.3000s", diff)
	}
}

// assertFatal checks that err has code, a remedy and each of parts.
func assertFatal(t *testing.T, err error, code errs.Code, parts ...string) {
	t.Helper()
	for _, part := range append(parts, "Remedy: ") {
		if !errs.HasCode(err, code) || !strings.Contains(err.Error(), part) {
			t.Errorf("error is %v, expected %s with %q", err, code, part)
		}
	}
}
