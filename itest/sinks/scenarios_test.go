package sinks

import (
	"strings"
	"testing"
)

// toastedText is a value that PostgreSQL stores in TOAST, and so omits from an update that does not change it.
const toastedText = "(SELECT string_agg(md5(i::text), '') FROM generate_series(1, 400) i)"

// scenario is a table named @, and the statements that change it. The targets must equal the source after each step.
type scenario struct {
	name, create string
	steps        []string
}

var scenarios = []scenario{{
	name: "changes",
	create: "CREATE TABLE @ (id int PRIMARY KEY, v text); INSERT INTO @ SELECT i, " +
		"'copied' FROM generate_series(1, 200) i",
	steps: []string{
		"INSERT INTO @ VALUES (201, 'new'); UPDATE @ SET v = NULL WHERE id < 50; DELETE FROM @ WHERE id % 3 = 0; " +
			"INSERT INTO @ VALUES (3, '')",
		"UPDATE @ SET id = id + 1000 WHERE id > 100; UPDATE @ SET id = 101 WHERE id = 1",
	},
}, {
	name: "types",
	create: `CREATE TYPE @_mood AS ENUM ('ok', 'sad');
		CREATE TABLE @ (id int PRIMARY KEY, b bool, s int2, l int8, f float8, money numeric(12,2), wide numeric, t text,
			c char(3), u uuid, raw bytea,
			j json, jb jsonb, d date, tm time, ts timestamp, tz timestamptz, span interval, ip inet, list int[],
				mood @_mood);
		INSERT INTO @ VALUES (1, false, -32768, 9223372036854775807, 0.1, -0.01, 123456789012345678901234567890123.5,
			E'😀 \\ " '' \n,=', 'a',
			'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '\x00ff', '{"a":  1}', '{"n": 12345678901234567890123}',
				'1969-12-31', '23:59:59.999999',
			'2026-01-01 06:59:59.999999', '2025-11-02 08:30:00Z', '1 mon -2 days', '10.0.0.1/8', '{{1,NULL},{3,4}}',
				'sad');
		INSERT INTO @ (id) VALUES (2)`,
	steps: []string{"UPDATE @ SET id = id + 10", "UPDATE @ SET b = NOT b, tz = '2025-11-02 07:30:00Z', t = ''"},
}, {
	name: "large_values",
	create: "CREATE TABLE @ (id int PRIMARY KEY, n int, doc text); INSERT INTO @ SELECT i, 0, i || " + toastedText +
		" FROM generate_series(1, 3) i",
	steps: []string{
		"UPDATE @ SET n = 1",
		"UPDATE @ SET id = 9 WHERE id = 1; UPDATE @ SET id = 1 WHERE id = 2; UPDATE @ SET id = 2, n = 2 WHERE id = 9",
		"INSERT INTO @ VALUES (4, 0, " + toastedText + "); UPDATE @ SET n = 3",
	},
}, {
	name: "similar_keys",
	create: `CREATE TABLE @ (word text, n int, "Mixed Case" text, PRIMARY KEY (word, n));
		INSERT INTO @ SELECT w, 1, w FROM unnest(ARRAY['a', 'A', 'á', 'a ', '']) w`,
	steps: []string{`DELETE FROM @ WHERE word = 'A'; UPDATE @ SET "Mixed Case" = 'spaced' WHERE word = 'a '`},
}, {
	name: "overlapping_keys",
	create: `CREATE TABLE @ (id int PRIMARY KEY DEFERRABLE, v text); ALTER TABLE @ REPLICA IDENTITY FULL;
		INSERT INTO @ VALUES (1, 'a'), (2, 'b'), (3, 'b')`,
	steps: []string{"UPDATE @ SET id = id + 1"},
}, {
	name:   "truncate",
	create: "CREATE TABLE @ (id int PRIMARY KEY); INSERT INTO @ VALUES (1), (2)",
	steps:  []string{"INSERT INTO @ VALUES (3); TRUNCATE @; INSERT INTO @ VALUES (2), (4)", "TRUNCATE @"},
}, {
	name: "keyless",
	create: `CREATE TABLE @ (who text, n int, at timestamptz); ALTER TABLE @ REPLICA IDENTITY FULL;
		INSERT INTO @ SELECT 'ann', NULL, '2026-01-01Z' FROM generate_series(1, 4)`,
	steps: []string{
		"DELETE FROM @ WHERE ctid = (SELECT min(ctid) FROM @); UPDATE @ SET n = 1 WHERE ctid = (SELECT " +
			"min(ctid) FROM @)",
		"INSERT INTO @ VALUES (NULL, NULL, NULL), (NULL, NULL, NULL); UPDATE @ SET who = 'Ann' WHERE n IS NULL",
		"INSERT INTO @ VALUES ('bob'); ALTER TABLE @ ADD tag int; INSERT INTO @ (who, tag) VALUES ('bob', 1), " +
			"('bob', 2); DELETE FROM @ WHERE tag = 1",
	},
}, {
	name: "columns",
	create: "CREATE TABLE @ (id int PRIMARY KEY, a text, n int, gone text NOT NULL); " +
		"INSERT INTO @ VALUES (1, 'a', 1, 'x')",
	steps: []string{
		"ALTER TABLE @ ADD extra text; INSERT INTO @ VALUES (2, 'b', 2, 'x', 'extra')",
		"ALTER TABLE @ RENAME a TO renamed; ALTER TABLE @ DROP gone; INSERT INTO @ VALUES (3, 'c', 3, NULL)",
		"ALTER TABLE @ ALTER n TYPE bigint; INSERT INTO @ VALUES (4, 'd', 5000000000, NULL)",
		"ALTER TABLE @ ADD filled int DEFAULT 7; DELETE FROM @ WHERE id = 2",
		"ALTER TABLE @ ADD quiet text DEFAULT 'no row follows'",
		"ALTER TABLE @ ADD twice bigint GENERATED ALWAYS AS IDENTITY",
	},
}}

func TestReplicate_Scenarios(t *testing.T) {
	forEachTransport(t, func(t *testing.T, usesKafka bool) {
		p := newPipeline(t, usesKafka, true)
		if usesKafka {
			p.addSettings("topic.creation.default.partitions=3", "topic.creation.default.replication.factor=1")
		}
		for _, s := range scenarios {
			p.source.Exec(t, strings.ReplaceAll(s.create, "@", p.prefix+s.name))
		}
		p.startProcess()
		for _, s := range scenarios {
			t.Run(s.name, func(t *testing.T) {
				table := p.prefix + s.name
				p.waitUntilTableMatches(t, table)
				for _, step := range s.steps {
					p.source.Exec(t, strings.ReplaceAll(step, "@", table))
					p.waitUntilTableMatches(t, table)
				}
			})
		}
	})
}
