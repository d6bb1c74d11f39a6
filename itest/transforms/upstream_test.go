package transforms

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/envelope/converter"
	"github.com/walclock/walclock/envelope/wire"
	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/internal/config/connectors"
	"github.com/walclock/walclock/itest/servers"
)

// buildChainSettings returns one chain for all cases, in which predicates limit each transform to its case's table.
func buildChainSettings(prefix string) map[string]string {
	settings := map[string]string{
		"predicates":                "tombstone,bare,marked",
		"predicates.tombstone.type": kafkaTransformPrefix + "predicates.RecordIsTombstone",
		"predicates.bare.type":      kafkaTransformPrefix + "predicates.TopicNameMatches",
		"predicates.bare.pattern":   "[^.]*",
		"predicates.marked.type":    kafkaTransformPrefix + "predicates.HasHeaderKey", "predicates.marked.name": "mark",
	}
	for _, c := range upstreamCases {
		settings["predicates"] += "," + c.table
		settings["predicates."+c.table+".type"] = kafkaTransformPrefix + "predicates.TopicNameMatches"
		settings["predicates."+c.table+".pattern"] = `[^.]+\.public\.` + c.table + `(\..*)?`
		for i, s := range c.steps {
			s = append(step{s[0], "predicate=" + c.table}, s[1:]...)
			for f := range s {
				s[f] = strings.NewReplacer("TABLE_", c.table, "PREFIX", prefix).Replace(s[f])
			}
			addStep(settings, c.table+strconv.Itoa(i), s)
		}
	}
	return settings
}

// Three connectors read the same changes: Debezium with the transforms, walclock with them, and Debezium without,
// whose records then go through walclock's transforms as they would on a sink.
func TestTransforms_MatchUpstreamRecords(t *testing.T) {
	broker := servers.NewKafkaBroker(t)
	db := servers.NewPostgresDatabase(t)
	upstream := broker.Prefix + "t"
	untransformed := broker.Prefix + "p"
	walclock := broker.Prefix + "w"
	end := writeCases(t, db, upstream, untransformed, walclock)
	source := func(prefix string) map[string]string {
		return servers.MergeSettings(db.SourceConfig(prefix), map[string]string{
			"snapshot.mode":                             "no_data",
			"publication.name":                          "everything",
			"extended.headers.enabled":                  "false",
			"status.update.interval.ms":                 "500",
			"key.converter":                             "org.apache.kafka.connect.json.JsonConverter",
			"key.converter.replace.null.with.default":   "false",
			"value.converter":                           "org.apache.kafka.connect.json.JsonConverter",
			"value.converter.replace.null.with.default": "false",
		})
	}
	// An upstream transform that fails causes a missing record, and the other cases continue.
	servers.RunDebezium(t,
		servers.MergeSettings(source(upstream), buildChainSettings(upstream), map[string]string{
			"errors.tolerance": "all", "errors.log.enable": "true",
		}))
	servers.RunDebezium(t, source(untransformed))
	servers.RunWalclock(t, "run",
		servers.WriteTempProperties(t, map[string]string{"bootstrap.servers": broker.Addr, "listeners": ""}),
		servers.WriteTempProperties(t, source(walclock), buildChainSettings(walclock)))

	readAll := func(t *testing.T, prefix string) []*kgo.Record {
		servers.WaitUntil(t, func() error {
			if db.QueryValue(t, "SELECT count(*) FROM pg_replication_slots WHERE slot_name = $1 AND "+
				"confirmed_flush_lsn >= $2::text::pg_lsn", prefix, end) != "1" {
				return fmt.Errorf("%s has not sent every change", prefix)
			}
			return nil
		})
		return broker.Read(t, broker.Topics(t, prefix+".public.")...)
	}
	expected := readAll(t, upstream)
	t.Run("on a source", func(t *testing.T) {
		assertSameRecords(t, groupByCase(upstream, expected), groupByCase(walclock, readAll(t, walclock)))
	})
	t.Run("on a sink", func(t *testing.T) {
		assertSameRecords(t, groupByCase(upstream, expected),
			groupByCase(untransformed, transformAll(t, buildChainSettings(untransformed), readAll(t, untransformed))))
	})
}

// writeCases creates the slots and then the changes, and returns the LSN that follows them.
func writeCases(t *testing.T, db *servers.Database, slots ...string) (end string) {
	var changes []string
	for _, c := range upstreamCases {
		for statement := range strings.SplitSeq(strings.ReplaceAll(cmp.Or(c.sql, defaultCaseSQL), "TABLE_", c.table),
			";") {
			statement = strings.TrimSpace(statement)
			if strings.HasPrefix(statement, "CREATE") || strings.HasPrefix(statement, "ALTER") {
				db.Exec(t, statement)
			} else {
				changes = append(changes, statement)
			}
		}
	}
	db.Exec(t, "CREATE TABLE last (id int PRIMARY KEY); CREATE PUBLICATION everything FOR ALL TABLES")
	for _, slot := range slots {
		db.Exec(t, "SELECT pg_create_logical_replication_slot($1, 'pgoutput')", slot)
	}
	db.Exec(t, strings.Join(changes, ";"))
	db.Exec(t, "INSERT INTO last VALUES (1)")
	end = db.QueryValue(t, "SELECT pg_current_wal_insert_lsn()::text")
	// Debezium confirms a transaction only when it sends a later one.
	db.Exec(t, "INSERT INTO last VALUES (2)")
	db.Exec(t, "INSERT INTO last VALUES (3)")
	return end
}

// transformAll passes an external producer's records through a chain, and encodes them again.
func transformAll(t *testing.T, settings map[string]string, records []*kgo.Record) (out []*kgo.Record) {
	keys := config.NewKeys(settings)
	chain := connectors.ParseChain(keys, connectors.SinkConnector)
	servers.Must(t, keys.Err())
	formats := converter.Formats{
		Key: converter.Format{SchemasEnabled: true}, Value: converter.Format{SchemasEnabled: true},
	}
	decoder := wire.NewDecoder(formats)
	encoder := wire.NewEncoder(formats, "")
	arena := new(envelope.Arena)
	decoded := make([]*envelope.Record, len(records))
	for i, in := range records {
		decoded[i] = new(envelope.Record)
		servers.Must(t, decoder.Decode(t.Context(), in, decoded[i], arena))
		// the upstream transforms ran before the records had a partition
		decoded[i].Coordinates = envelope.Coordinates{}
		decoded[i].Headers = slices.Clone(decoded[i].Headers)
	}
	applyChain(t, chain, decoded, func(r *envelope.Record) error {
		out = append(out, new(kgo.Record))
		return encoder.Encode(t.Context(), r, out[len(out)-1], arena)
	})
	return out
}

// nondeterministicFields matches the fields that may differ between two runs of one connector.
var nondeterministicFields = regexp.MustCompile(
	`"ts_ms":\d+,"ts_us":\d+,"ts_ns":\d+}|"(version|sequence)":"([^"\\]|\\.)*"|"snapshot":[^,]*|"lsn":\d+`)

// groupByCase returns each table's records as text, in the order of their topics.
func groupByCase(prefix string, records []*kgo.Record) map[string][]string {
	slices.SortStableFunc(records, func(a, b *kgo.Record) int { return cmp.Compare(a.Topic, b.Topic) })
	texts := map[string][]string{}
	for _, r := range records {
		text := fmt.Sprintf("topic %s\nkey %s\nvalue %s\n", r.Topic, r.Key, r.Value)
		for _, header := range r.Headers {
			if !strings.Contains(header.Key, "walclock") {
				text += fmt.Sprintf("header %s=%q %t\n", header.Key, header.Value, header.Value == nil)
			}
		}
		table := strings.Split(r.Topic, ".")[2]
		text = strings.NewReplacer(prefix, "PREFIX", strings.ReplaceAll(prefix, "_", "_u005f"), "PREFIX").Replace(text)
		texts[table] = append(texts[table], nondeterministicFields.ReplaceAllString(text, "..."))
	}
	return texts
}

func assertSameRecords(t *testing.T, upstream, walclock map[string][]string) {
	for _, c := range upstreamCases {
		expected := strings.Join(upstream[c.table], "\n")
		if expected == "" {
			t.Errorf("%s: the upstream transforms produced no record", c.table)
		}
		for pair := range slices.Chunk(c.differences, 2) {
			difference := regexp.MustCompile(pair[0])
			if !difference.MatchString(expected) {
				t.Errorf("%s: the upstream records no longer have %s", c.table, pair[0])
			}
			expected = difference.ReplaceAllString(expected, pair[1])
		}
		if actual := strings.Join(walclock[c.table], "\n"); actual != expected {
			at := 0
			for at < min(len(actual), len(expected)) && actual[at] == expected[at] {
				at++
			}
			getExcerpt := func(text string) string { return text[max(at-120, 0):min(at+240, len(text))] }
			t.Errorf("%s differs at byte %d:\nupstream: %#q\nwalclock: %#q", c.table, at, getExcerpt(expected),
				getExcerpt(actual))
		}
	}
}
