// Package privacy plants secrets in protected columns, applies random DDL, restarts and config typos, and searches
// everything that walclock wrote or printed for the secrets.
package privacy

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/walclock/walclock/itest/servers"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seedCount = flag.Uint64("seeds", 2, "how many seeds to run; odd seeds go through Kafka")
	stepCount = flag.Int("steps", 24, "how many random steps each seed takes")
)

func TestMain(m *testing.M) { servers.Main(m) }

// fixture runs walclock from a model's source into one target of each kind.
type fixture struct {
	*model
	kafka                    *servers.Broker
	postgres, mysql, questdb *servers.Database
	usesKafka                bool
	running                  *servers.Process
	// commands holds the command of every process that has been started.
	commands map[*servers.Process]string
}

func TestPrivacy_RandomChangesLeakNoSecret(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			f := &fixture{
				model: newModel(t, seed), kafka: servers.NewKafkaBroker(t), usesKafka: seed%2 == 1,
				postgres: servers.NewTargetPostgresDatabase(t),
				mysql:    servers.NewMySQLDatabase(t),
				questdb:  servers.NewQuestDBDatabase(t),
				commands: map[*servers.Process]string{},
			}
			defer f.assertNoSecret()
			f.runWithTypo()
			f.replicateOnce()
			if f.usesKafka {
				f.produceDeadLetter()
			}
			for range *stepCount {
				f.takeRandomStep()
			}
			f.killRunning()
			f.runCommands()
			f.assertTargetsReceiveRows()
			f.runCommands()
		})
	}
}

func (f *fixture) startCommand(command string, settings []setting, flags ...string) *servers.Process {
	arguments := []string{command, f.source.URL, f.postgres.URL, f.mysql.URL, f.questdb.URL, "--name", f.kafka.Prefix}
	settings = append(slices.Clip(settings), setting{"transforms", []string{"mask", "replace"}},
		setting{"transforms.mask.type", []string{"MaskField$Value"}},
		setting{"transforms.replace.type", []string{"ReplaceField$Value"}},
		setting{"table", []string{f.questdb.Prefix + "_${source.table}"}},
		setting{"walclock.catalog.poll.ms", []string{"50"}})
	if f.usesKafka {
		arguments = append(arguments, "--kafka", f.kafka.Addr)
		settings = append(settings, setting{"value.converter.schemas.enable", []string{"true"}},
			setting{"sink:errors.tolerance", []string{"all"}},
			setting{"sink:errors.deadletterqueue.topic.name", []string{f.getDeadLetterTopic()}})
	}
	for _, s := range settings {
		arguments = append(arguments, "--set", s.key+"="+strings.Join(s.entries, ","))
	}
	f.t.Log("walclock", command, flags)
	process := servers.RunWalclock(f.t, append(arguments, flags...)...)
	f.commands[process] = command
	return process
}

func (f *fixture) getDeadLetterTopic() string { return f.kafka.Prefix + "-dead-letters" }

func (f *fixture) assertExitStatus(process *servers.Process, expected int) {
	f.t.Helper()
	status := process.Wait()
	if status != expected {
		f.t.Fatalf("exit status %d, expected %d", status, expected)
	}
}

func (f *fixture) replicateOnce() {
	f.t.Helper()
	f.assertExitStatus(f.startCommand("replicate", listRuleSettings(), "--once"), 0)
}

// produceDeadLetter has the PostgreSQL target reject one row.
func (f *fixture) produceDeadLetter() {
	id := f.insertRow(f.tables[0])
	f.postgres.Exec(f.t, fmt.Sprintf("ALTER TABLE people ADD CHECK (id <> %d)", id))
	f.replicateOnce()
	f.kafka.WaitForRecords(f.t, 1, f.getDeadLetterTopic())
}

// runWithTypo expects walclock to reject a mistyped rule.
func (f *fixture) runWithTypo() {
	f.killRunning()
	settings := f.addTypo(listRuleSettings())
	f.t.Log(settings)
	f.assertExitStatus(f.startCommand("replicate", settings, "--once"), 1)
	f.assertExitStatus(f.startCommand("preview", settings), 1)
}

func (f *fixture) killRunning() {
	if f.running == nil {
		return
	}
	if !f.running.IsRunning() {
		f.t.Fatal("walclock has exited by itself")
	}
	f.t.Log("kill walclock")
	f.running.Kill()
	f.running = nil
}

func (f *fixture) takeRandomStep() {
	switch step := f.random.IntN(12); {
	case step == 0:
		f.runWithTypo()
	case step <= 2 && f.running != nil:
		f.killRunning()
	case step <= 2:
		f.running = f.startCommand("replicate", listRuleSettings())
		f.waitUntilRowArrives()
	default:
		f.applyRandomChange()
	}
}

// waitUntilRowArrives returns once the running process has applied a new row to the PostgreSQL target.
func (f *fixture) waitUntilRowArrives() {
	id := f.insertRow(f.tables[0])
	servers.WaitUntil(f.t, func() error {
		if !f.running.IsRunning() {
			f.t.Fatal("walclock has exited by itself")
		}
		return findRow(f.postgres, f.tables[0].getQualifiedName(), id)
	})
}

func findRow(target *servers.Database, table string, id int) error {
	rows, err := target.Query(fmt.Sprintf("SELECT id FROM %s WHERE id = %d", table, id))
	if err == nil && len(rows) == 0 {
		err = fmt.Errorf("table %s has no row with id %d", table, id)
	}
	return err
}

// runCommands runs the commands that read the source's rows. verify reports differences if the pipeline lags.
func (f *fixture) runCommands() {
	f.assertExitStatus(f.startCommand("preview", listRuleSettings(), "--rows", "100"), 0)
	f.assertExitStatus(f.startCommand("check", listRuleSettings()), 0)
	verify := f.startCommand("verify", listRuleSettings(), "--show-values", "--wait", "1s")
	status := verify.Wait()
	if status > 1 || !strings.Contains(verify.Output(), "logins") {
		f.t.Fatalf("verify compared nothing, and has exit status %d", status)
	}
}

// assertTargetsReceiveRows proves that the secrets are absent because of the rules, and not because no row is
// replicated.
func (f *fixture) assertTargetsReceiveRows() {
	lastIDs := map[*table]int{}
	for _, t := range f.tables {
		lastIDs[t] = f.insertRow(t)
	}
	f.replicateOnce()
	for t, id := range lastIDs {
		if !t.isExcluded {
			servers.Must(f.t, findRow(f.postgres, t.getQualifiedName(), id))
			servers.Must(f.t, findRow(f.mysql, t.name, id))
			servers.WaitUntil(f.t, func() error { return findRow(f.questdb, f.questdb.Prefix+"_"+t.name, id) })
		}
	}
}

func (f *fixture) assertNoSecret() {
	search := func(location, text string, lastStage stage) {
		for _, secret := range f.secrets[:lastStage+1] {
			if index := strings.Index(text, secret); index >= 0 {
				f.t.Errorf("%s holds a secret: %q", location, text[max(index-200, 0):min(index+100, len(text))])
			}
		}
	}
	for process, command := range f.commands {
		lastStage := jdbcSinkStage
		if command == "preview" || command == "verify" { // they show what the source connector gives the QuestDB sink
			lastStage = transformStage
		}
		search("the output of "+command, process.Output(), lastStage)
	}
	for _, record := range f.kafka.Read(f.t, f.kafka.Topics(f.t, f.kafka.Prefix)...) {
		search("topic "+record.Topic, fmt.Sprintf("%s %s %s", record.Key, record.Value, record.Headers), transformStage)
	}
	for target, listTables := range map[*servers.Database]string{
		f.postgres: "SELECT relid::regclass FROM pg_stat_user_tables",
		f.mysql:    "SHOW TABLES",
		f.questdb: "SELECT table_name FROM tables() WHERE table_name = 'walclock_bookmarks' OR table_name LIKE '%" +
			f.questdb.Prefix + "%'",
	} {
		lastStage := jdbcSinkStage
		if target == f.questdb { // its sink has no field.exclude.list
			lastStage = transformStage
		}
		for _, table := range target.QueryRows(f.t, listTables) {
			rows := target.QueryRows(f.t, "SELECT * FROM "+table[0])
			search("target table "+table[0], fmt.Sprint(rows), lastStage)
		}
	}
	for _, target := range []*servers.Database{f.postgres, f.mysql} {
		defaults := target.QueryRows(f.t,
			"SELECT column_default FROM information_schema.columns WHERE column_default IS NOT NULL")
		search("a column default of a target", fmt.Sprint(defaults), jdbcSinkStage)
	}
}
