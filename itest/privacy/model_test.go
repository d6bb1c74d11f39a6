package privacy

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/walclock/walclock/itest/servers"
)

// rule is a config key that protects columns.
type rule struct {
	// column is the initial name of the protected column in each table.
	column string
	key    string
	// qualifier is put before column in the key's value. %s is replaced by the table.
	qualifier string
	stage     stage
}

// stage is the part of the pipeline that applies a rule. Earlier stages hold the values in clear.
type stage int

const (
	sourceStage stage = iota
	transformStage
	jdbcSinkStage
	stageCount
)

const (
	hashKey         = "column.mask.hash.v2.SHA-256.with.salt.pepper"
	sourceQualifier = "public.%s."
	excludedTable   = "vault"
)

var rules = []*rule{
	{column: "excluded", key: "column.exclude.list", qualifier: sourceQualifier},
	{column: "masked", key: "column.mask.with.4.chars", qualifier: sourceQualifier},
	{column: "truncated", key: "column.truncate.to.2.chars", qualifier: sourceQualifier},
	{column: "hashed", key: hashKey, qualifier: sourceQualifier},
	{column: "mask_field", key: "transforms.mask.fields", stage: transformStage},
	{column: "replace_field", key: "transforms.replace.exclude", stage: transformStage},
	{column: "sink_excluded", key: "field.exclude.list", stage: jdbcSinkStage},
}

type column struct {
	name string
	rule *rule // nil for a column in clear
}

// table models one source table. Its first column is the integer id, which is not in columns and is never renamed.
type table struct {
	schema, name string
	columns      []column
	isExcluded   bool
	// partitions holds the names of the partitions of a partitioned table. The last one takes every new row.
	partitions []string
	minID      int
}

func (t *table) getQualifiedName() string { return t.schema + "." + t.name }

// model generates DDL and DML for the source, and tracks which columns a rule protects.
type model struct {
	t      *testing.T
	source *servers.Database
	random *rand.Rand
	// secrets holds, for each stage, a text that is in every value that the stage's rules protect.
	secrets [stageCount]string
	tables  []*table
	// counter numbers rows and new names.
	counter int
}

// partitionSize is the range of ids in one partition, which exceeds the rows that a seed inserts.
const partitionSize = 10000

func newModel(t *testing.T, seed uint64) *model {
	m := &model{t: t, source: servers.NewPostgresDatabase(t), random: rand.New(rand.NewPCG(seed, 0))}
	for index := range m.secrets {
		m.secrets[index] = fmt.Sprintf("SECRET%d%X", index, m.random.Uint32())
	}
	m.exec("CREATE SCHEMA other")
	for _, name := range []string{"people", "events", excludedTable} {
		created := &table{schema: "public", name: name, isExcluded: name == excludedTable}
		created.columns = []column{{name: "first"}, {name: "second"}}
		for _, r := range rules {
			created.columns = append(created.columns, column{r.column, r})
		}
		m.random.Shuffle(len(created.columns), func(i, f int) {
			created.columns[i], created.columns[f] = created.columns[f], created.columns[i]
		})
		definition := "id int PRIMARY KEY"
		for _, c := range created.columns {
			definition += fmt.Sprintf(", %s text", c.name)
			if c.rule == nil || c.rule.stage == sourceStage { // the source stores the other defaults in its checkpoint
				definition += fmt.Sprintf(" DEFAULT '%s'", m.generateValue(created, c))
			}
		}
		if name == "events" {
			m.exec("CREATE TABLE events (%s) PARTITION BY RANGE (id)", definition)
			m.createPartition(created)
		} else {
			m.exec("CREATE TABLE %s (%s)", name, definition)
		}
		m.tables = append(m.tables, created)
		m.insertRow(created)
	}
	m.exec("CREATE TABLE logins (login varchar(24) PRIMARY KEY); INSERT INTO logins VALUES ('%s')",
		m.secrets[sourceStage])
	return m
}

func (m *model) exec(format string, arguments ...any) {
	m.t.Helper()
	statement := fmt.Sprintf(format, arguments...)
	m.t.Log(statement)
	m.source.Exec(m.t, statement)
}

func (m *model) nextNumber() int {
	m.counter++
	return m.counter
}

func (m *model) generateName(prefix string) string { return fmt.Sprint(prefix, "_", m.nextNumber()) }

func (m *model) generateValue(t *table, c column) string {
	switch {
	case t.isExcluded:
		return m.generateName(m.secrets[sourceStage])
	case c.rule != nil:
		return m.generateName(m.secrets[c.rule.stage])
	}
	return m.generateName("clear")
}

// insertRow returns the id of the new row.
func (m *model) insertRow(t *table) int {
	id := t.minID + m.nextNumber()
	names := "id"
	values := fmt.Sprint(id)
	for _, c := range t.columns {
		names = names + ", " + c.name
		values = values + ", '" + m.generateValue(t, c) + "'"
	}
	m.exec("INSERT INTO %s (%s) VALUES (%s)", t.getQualifiedName(), names, values)
	return id
}

func (m *model) createPartition(t *table) {
	name := m.generateName("partition")
	t.minID = t.minID + partitionSize
	t.partitions = append(t.partitions, name)
	m.exec("CREATE TABLE %s PARTITION OF %s FOR VALUES FROM (%d) TO (%d)",
		name, t.getQualifiedName(), t.minID, t.minID+partitionSize)
}

// applyRandomChange changes the schema or the rows of one table, and then inserts a row into it.
func (m *model) applyRandomChange() {
	t := m.tables[m.random.IntN(len(m.tables))]
	changes := []func(*table){
		m.renameColumn, m.renameColumn, m.swapColumnNames, m.renameTable, m.moveTable, m.detachPartition,
		m.detachPartition,
		m.replaceClearColumn, m.updateAndDeleteRows,
	}
	changes[m.random.IntN(len(changes))](t)
	m.insertRow(t)
}

func (m *model) setColumnName(t *table, index int, name string) {
	m.exec("ALTER TABLE %s RENAME %s TO %s", t.getQualifiedName(), t.columns[index].name, name)
	t.columns[index].name = name
}

func (m *model) renameColumn(t *table) {
	m.setColumnName(t, m.random.IntN(len(t.columns)), m.generateName("column"))
}

func (m *model) swapColumnNames(t *table) {
	order := m.random.Perm(len(t.columns))
	first := t.columns[order[0]].name
	second := t.columns[order[1]].name
	m.setColumnName(t, order[0], m.generateName("swapping"))
	m.setColumnName(t, order[1], first)
	m.insertRow(t)
	m.setColumnName(t, order[0], second)
}

func (m *model) renameTable(t *table) {
	name := m.generateName("table")
	m.exec("ALTER TABLE %s RENAME TO %s", t.getQualifiedName(), name)
	t.name = name
}

// moveTable also renames the table, since MySQL and QuestDB targets have no schemas.
func (m *model) moveTable(t *table) {
	schema := map[string]string{"public": "other", "other": "public"}[t.schema]
	name := m.generateName("table")
	m.exec("ALTER TABLE %s RENAME TO %s; ALTER TABLE %s.%[2]s SET SCHEMA %[4]s", t.getQualifiedName(), name, t.schema,
		schema)
	t.schema = schema
	t.name = name
}

// detachPartition detaches a partition of the partitioned table, which may be one that it has just created.
func (m *model) detachPartition(*table) {
	parent := m.tables[slices.IndexFunc(m.tables, func(t *table) bool { return t.partitions != nil })]
	m.createPartition(parent)
	m.insertRow(parent)
	m.createPartition(parent)
	index := m.random.IntN(len(parent.partitions) - 1)
	name := parent.partitions[index]
	m.exec("ALTER TABLE %s DETACH PARTITION %s", parent.getQualifiedName(), name)
	parent.partitions = slices.Delete(parent.partitions, index, index+1)
	m.tables = append(m.tables, &table{schema: "public", name: name, columns: slices.Clone(parent.columns)})
}

// replaceClearColumn drops a column that no rule protects and adds one, which shifts the positions of the others.
func (m *model) replaceClearColumn(t *table) {
	index := slices.IndexFunc(t.columns, func(c column) bool { return c.rule == nil })
	added := column{name: m.generateName("column")}
	m.exec("ALTER TABLE %s DROP %s, ADD %s text", t.getQualifiedName(), t.columns[index].name, added.name)
	t.columns = append(slices.Delete(t.columns, index, index+1), added)
}

func (m *model) updateAndDeleteRows(t *table) {
	c := t.columns[m.random.IntN(len(t.columns))]
	m.exec("UPDATE %s SET %s = '%s'", t.getQualifiedName(), c.name, m.generateValue(t, c))
	m.exec("DELETE FROM %s WHERE id = %d", t.getQualifiedName(), m.insertRow(t))
	m.exec("UPDATE logins SET login = '%s'", m.generateName(m.secrets[sourceStage]))
}

// setting is one key of the config, with the entries of its list.
type setting struct {
	key     string
	entries []string
}

// listRuleSettings returns the config's rules, which name the tables and columns as they were created.
func listRuleSettings() []setting {
	settings := []setting{{"table.exclude.list", []string{"public." + excludedTable}}}
	for _, r := range rules {
		var entries []string
		for _, table := range []string{"people", "events"} {
			entries = append(entries, strings.ReplaceAll(r.qualifier, "%s", table)+r.column)
		}
		if r.key == hashKey {
			entries = append(entries, "public.logins.login")
		}
		settings = append(settings, setting{r.key, slices.Compact(entries)})
	}
	return settings
}

// addTypo returns the settings with one typing error in a column rule.
func (m *model) addTypo(settings []setting) []setting {
	settings = slices.Clone(settings)
	target := &settings[1+m.random.IntN(len(settings)-1)]
	entry := target.entries[0]
	typos := []string{entry[:len(entry)-1], entry + "s", "shop." + entry, entry + " " + entry, entry + ";" + entry}
	if _, unqualified, isQualified := strings.Cut(entry, "."); isQualified {
		typos = append(typos, unqualified)
	}
	target.entries = append([]string{typos[m.random.IntN(len(typos))]}, target.entries[1:]...)
	return settings
}
