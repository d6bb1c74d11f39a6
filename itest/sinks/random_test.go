package sinks

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

// randomSeeds is raised by the build tag long.
var randomSeeds = 4

// randomTypes gives each type an expression for a value that depends on the integer r.
var randomTypes = [][2]string{
	{"bool", "r % 2 = 0"}, {"int2", "r % 30000"}, {"int8", "r * -4294967291"}, {"float8", "r / 7e3::float8"},
	{"numeric(14,3)", "r / 1000.0"},
	{"numeric", "r * 1e20 + 0.25"},
	{"varchar(12)", "chr((128512 + r % 50)::int) || r % 9999 || ' '"},
	{"text", `repeat(E'\\''"\n', (r % 3)::int)`},
	{"text", "r || " + toastedText},
	{"uuid", "md5(r::text)::uuid"},
	{"bytea", "int8send(r)"},
	{"jsonb", "jsonb_build_object('r', r)"}, {"date", "date '1960-01-01' + (r % 40000)::int"},
	{"timestamp", "timestamp '1950-01-01' + r * interval '1.000001 s'"},
	{"timestamptz", "timestamptz '2025-11-02 07:00Z' + r % 7200 * interval '1.000001 s'"},
	{"interval", "r % 30 * interval '1 mon 1 s'"}, {"int8[]", "ARRAY[r, NULL]"},
}

// randomKeys are the columns of a key, and their values for the integer k.
var randomKeys = [][2][]string{
	{{"k1 int"}, {"k"}},
	{{"k1 text"}, {"(ARRAY['a', 'A', 'a '])[1 + k % 3] || repeat(' ', k / 3 * 2)"}},
	{{"k1 uuid", "k2 int8"}, {"md5((k % 4)::text)::uuid", "k / 4"}},
}

type randomTable struct {
	*rand.Rand
	name      string
	key       [2][]string
	isKeyless bool
	columns   [][2]string
}

func newRandomTable(random *rand.Rand, name string) *randomTable {
	table := &randomTable{
		Rand: random, name: name, key: randomKeys[random.IntN(len(randomKeys))], isKeyless: random.IntN(5) == 0,
	}
	for range 1 + random.IntN(6) {
		table.columns = append(table.columns, randomTypes[random.IntN(len(randomTypes))])
	}
	return table
}

func (t *randomTable) listKeyNames() string {
	return strings.Join([]string{"k1", "k2"}[:len(t.key[0])], ", ")
}

func (t *randomTable) buildCreate(fullIdentity bool) string {
	list := strings.Join(t.key[0], ", ") + ", day timestamptz NOT NULL"
	for i, column := range t.columns {
		list += fmt.Sprintf(", c%d %s", i, column[0])
	}
	if !t.isKeyless {
		list += ", PRIMARY KEY (" + t.listKeyNames() + ")"
	}
	identity := map[bool]string{true: "FULL", false: "DEFAULT"}[t.isKeyless || fullIdentity]
	return fmt.Sprintf("CREATE TABLE %s (%s); ALTER TABLE %[1]s REPLICA IDENTITY %[3]s", t.name, list, identity)
}

func (t *randomTable) buildKey() string {
	return fmt.Sprintf("(SELECT %s FROM (SELECT %d AS k) k)", strings.Join(t.key[1], ", "), t.IntN(24))
}

func (t *randomTable) buildValue(column int) string {
	if t.IntN(6) == 0 {
		return "NULL::" + t.columns[column][0]
	}
	return fmt.Sprintf("(SELECT %s FROM (SELECT %d::int8 AS r) r)", t.columns[column][1], t.Int32())
}

func (t *randomTable) buildStatement() string {
	day := fmt.Sprintf("timestamptz '2026-03-0%d 12:00Z'", 1+t.IntN(3))
	keyIs := func(key string) string { return "(" + t.listKeyNames() + ") = " + key }
	choice := t.IntN(60)
	column := t.IntN(len(t.columns))
	switch {
	case choice == 0:
		return "TRUNCATE " + t.name
	case choice == 1:
		t.columns = append(t.columns, randomTypes[t.IntN(len(randomTypes))])
		// A column reaches the targets with the next change to a row.
		return fmt.Sprintf("ALTER TABLE %s ADD c%d %s; UPDATE %[1]s SET day = day; %[4]s", t.name, len(t.columns)-1,
			t.columns[len(t.columns)-1][0], t.buildInsert(day))
	case choice < 8:
		return fmt.Sprintf("DELETE FROM %s WHERE %s", t.name, keyIs(t.buildKey()))
	case choice < 18:
		to := t.buildKey()
		return fmt.Sprintf("UPDATE %s SET (%s) = %s WHERE %s AND NOT EXISTS (SELECT FROM %[1]s WHERE %[5]s)", t.name,
			t.listKeyNames(), to, keyIs(t.buildKey()), keyIs(to))
	case choice < 21:
		return fmt.Sprintf("UPDATE %s SET c%d = %s", t.name, column, t.buildValue(column))
	case choice < 34:
		return fmt.Sprintf("UPDATE %s SET day = %s, c%d = %s WHERE %s", t.name, day, column, t.buildValue(column),
			keyIs(t.buildKey()))
	}
	return t.buildInsert(day)
}

func (t *randomTable) buildInsert(day string) string {
	values := day
	for i := range t.columns {
		values += ", " + t.buildValue(i)
	}
	return fmt.Sprintf("INSERT INTO %s SELECT k.*, %s FROM %s k ON CONFLICT DO NOTHING", t.name, values, t.buildKey())
}

// TestReplicate_RandomWorkloadsConverge lets the seed choose the tables, values and operations, the transport, the
// partitions, the routing, and where walclock is killed. Backlogs produce large batches, and waiting for the targets
// small ones.
func TestReplicate_RandomWorkloadsConverge(t *testing.T) {
	for seed := range randomSeeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(uint64(seed), 6))
			usesKafka := seed%4 != 0
			routed := seed%2 == 1
			p := newPipeline(t, usesKafka, true)
			if usesKafka {
				p.addSettings(fmt.Sprint("topic.creation.default.partitions=", 1+random.IntN(4)),
					"topic.creation.default.replication.factor=1")
			}
			if routed {
				p.routeByDay()
			}
			var tables []*randomTable
			for i := range 3 {
				tables = append(tables, newRandomTable(random, fmt.Sprint(p.prefix, "t", i)))
				p.source.Exec(t, tables[i].buildCreate(routed))
			}
			waitForRows := func() {
				for _, table := range tables {
					p.waitUntilTableMatches(t, table.name)
				}
			}
			for iteration := range 8 {
				for range 1 + random.IntN(30) {
					var transaction []string
					for range 1 + random.IntN(6) {
						transaction = append(transaction, tables[random.IntN(len(tables))].buildStatement())
					}
					p.source.Exec(t, strings.Join(transaction, "; "))
				}
				switch {
				case iteration == 0:
					p.startProcess()
				case random.IntN(2) == 0:
					p.process.Kill()
					p.startProcess()
				default:
					waitForRows()
				}
			}
			waitForRows()
		})
	}
}
