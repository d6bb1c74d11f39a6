package sinks

import (
	"encoding/hex"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/walclock/walclock/itest/servers"
)

const zone = "America/Denver"

// pipeline is `walclock replicate` from a real source into real targets.
type pipeline struct {
	t       *testing.T
	source  *servers.Database
	targets map[string]*servers.Database
	// prefix starts each table's name, which isolates it in the shared QuestDB.
	prefix  string
	args    []string
	process *servers.Process
}

func newPipeline(t *testing.T, usesKafka bool, withQuestDB bool) *pipeline {
	p := &pipeline{
		t:      t,
		source: servers.NewPostgresDatabase(t),
		targets: map[string]*servers.Database{
			"postgres": servers.NewTargetPostgresDatabase(t), "mysql": servers.NewMySQLDatabase(t),
		},
	}
	if withQuestDB {
		p.targets["questdb"] = servers.NewQuestDBDatabase(t)
		p.prefix = p.targets["questdb"].Prefix + "_"
	}
	p.args = []string{"replicate", p.source.URL, "--timezone", zone}
	for _, target := range p.targets {
		p.args = append(p.args, target.URL)
	}
	if usesKafka {
		kafka := servers.NewKafkaBroker(t)
		p.args = append(p.args, "--kafka", kafka.Addr, "--name", kafka.Prefix)
	}
	return p
}

func (p *pipeline) addSettings(settings ...string) {
	for _, setting := range settings {
		p.args = append(p.args, "--set", setting)
	}
}

// routeByDay routes each table's rows to one topic for each value of the column "day".
func (p *pipeline) routeByDay() {
	p.addSettings("transforms=day", "transforms.day.type=TimestampRouter", "transforms.day.timestamp.field=day")
}

func (p *pipeline) startProcess() { p.process = servers.RunWalclock(p.t, p.args...) }

// waitUntilTableMatches waits until table has the same rows in each target as in the source.
func (p *pipeline) waitUntilTableMatches(t *testing.T, table string) {
	t.Helper()
	columns := p.source.QueryRows(t,
		`SELECT quote_ident(attname), attname, typname FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
		WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum`, table)
	var converted []string
	for _, column := range columns {
		converted = append(converted, column[0]+map[string]string{
			"timestamptz": " AT TIME ZONE '" + zone + "'",
			"timestamp":   " AT TIME ZONE 'UTC' AT TIME ZONE '" + zone + "'",
		}[column[2]])
	}
	expected := normalizeRows(p.source.QueryRows(t, "SELECT "+strings.Join(converted, ", ")+" FROM "+table), columns,
		"postgres")
	for kind, target := range p.targets {
		quote := map[bool]string{false: `"`, true: "`"}[kind == "mysql"]
		from := table + map[string]string{"questdb": "_current"}[kind]
		var names []string
		for _, column := range columns {
			names = append(names, quote+column[1]+quote)
		}
		servers.WaitUntil(t, func() error {
			if !p.process.IsRunning() || strings.Contains(p.process.Output(), "Remedy") {
				t.Fatalf("walclock has stopped:\n%s", p.process.Output())
			}
			rows, err := target.Query("SELECT " + strings.Join(names, ", ") + " FROM " + from)
			if diff := cmp.Diff(expected, normalizeRows(rows, columns, kind)); diff != "" || err != nil {
				//nolint:errorlint // err may be nil
				return fmt.Errorf("%s in %s: %v (-source +target):\n%.2000s", table, kind, err, diff)
			}
			return nil
		})
	}
}

// normalizeRows converts the values of each source type to one text form, independent of the database.
func normalizeRows(rows, columns [][]string, database string) []string {
	for _, row := range rows {
		for i, text := range row {
			if text != null {
				row[i] = strconv.Quote(normalizeValue(text, columns[i][2], database))
			}
		}
	}
	return formatRows(rows)
}

func normalizeValue(text, sourceType, database string) string {
	switch sourceType {
	case "bool":
		if parsed, err := strconv.ParseBool(text); err == nil {
			return fmt.Sprint(parsed)
		}
	case "numeric":
		if number, ok := new(big.Rat).SetString(text); ok {
			return number.RatString()
		}
	case "float8":
		if number, err := strconv.ParseFloat(text, 64); err == nil {
			return fmt.Sprint(number)
		}
	case "bytea":
		if database == "mysql" {
			return `\x` + hex.EncodeToString([]byte(text))
		}
	case "date":
		return text[:len("2026-01-01")]
	case "time", "timestamp", "timestamptz":
		if strings.Contains(text, ".") {
			return strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
		}
	}
	return text
}

func forEachTransport(t *testing.T, test func(t *testing.T, usesKafka bool)) {
	t.Run("direct", func(t *testing.T) { test(t, false) })
	t.Run("kafka", func(t *testing.T) { test(t, true) })
}

func (p *pipeline) assertCurrentRows(columns, table, condition, isCurrent string, expected ...string) {
	p.t.Helper()
	for product, target := range p.targets {
		from := table + " WHERE " + condition + " AND " + isCurrent
		if product == "questdb" {
			from = table + "_current WHERE " + condition
		}
		if diff := cmp.Diff(expected, formatRows(target.QueryRows(p.t, "SELECT "+columns+" FROM "+from))); diff != "" {
			p.t.Errorf("%s in %s (-expected +actual):\n%s", table, product, diff)
		}
	}
}

// runOnce runs the pipeline with --once, and returns its output.
func (p *pipeline) runOnce(expectedStatus int) string {
	p.t.Helper()
	process := servers.RunWalclock(p.t, append(slices.Clone(p.args), "--once")...)
	if status := process.Wait(); status != expectedStatus {
		p.t.Fatalf("exit status %d, expected %d", status, expectedStatus)
	}
	return process.Output()
}

func (p *pipeline) requestSnapshot() {
	p.t.Helper()
	if snapshot := servers.RunWalclock(p.t, append([]string{"snapshot"}, p.args[1:]...)...); snapshot.Wait() != 0 {
		p.t.Fatal(snapshot.Output())
	}
}

func (p *pipeline) waitUntilOutputContains(substrings string, times int) {
	p.t.Helper()
	servers.WaitUntil(p.t, func() error {
		if output := p.process.Output(); strings.Count(output, substrings) < times {
			return errors.New(output)
		}
		return nil
	})
}

func (p *pipeline) waitUntilRowsMatch(target *servers.Database, query string, expected ...string) {
	p.t.Helper()
	servers.WaitUntil(p.t, func() error {
		rows, err := target.Query(query)
		if !slices.Equal(formatRows(rows), expected) {
			return errors.Join(err,
				fmt.Errorf("%s returns %q, expected %q\n%s", query, formatRows(rows), expected, p.process.Output()))
		}
		return nil
	})
}
