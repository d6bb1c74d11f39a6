package stored

import (
	"fmt"
	"slices"
	"testing"

	"github.com/walclock/walclock/itest/servers"
)

// releasedCommits lists the commits whose binaries users have run.
var releasedCommits = []string{"eb7847c"}

// upgradeFixture is a pipeline in history mode into all three targets, where a repeated snapshot would show as a
// repeated version of a row.
type upgradeFixture struct {
	t        *testing.T
	source   *servers.Database
	targets  map[string]*servers.Database
	table    string
	args     []string
	lastStep int
}

func newUpgradeFixture(t *testing.T, throughKafka bool) *upgradeFixture {
	kafka := servers.NewKafkaBroker(t)
	f := &upgradeFixture{t: t, source: servers.NewPostgresDatabase(t)}
	f.targets = map[string]*servers.Database{
		"postgres": servers.NewTargetPostgresDatabase(t),
		"mysql":    servers.NewMySQLDatabase(t),
		"questdb":  servers.NewQuestDBDatabase(t),
	}
	f.table = f.targets["questdb"].Prefix + "orders"
	f.args = []string{
		"replicate", f.source.URL, f.targets["postgres"].URL, f.targets["mysql"].URL, f.targets["questdb"].URL,
		"--name", kafka.Prefix, "--timezone", "America/Denver", "--set", "walclock.mode=history",
		"--set", "column.exclude.list=public." + f.table + ".ssn",
		"--set", "column.mask.hash.v2.SHA-256.with.salt.pepper=public." + f.table + ".email",
	}
	if throughKafka {
		f.args = append(f.args, "--kafka", kafka.Addr)
	}
	f.source.Exec(t, fmt.Sprintf(`
		CREATE TABLE %[1]s (id int PRIMARY KEY, step int, price numeric(6,2), at timestamp, email text, ssn text);
		INSERT INTO %[1]s VALUES (1, 0, 1.5, '2026-11-01 08:30', 'a@example.com', '078-05-1120');
		CREATE TABLE %[1]s_parts (step int PRIMARY KEY) PARTITION BY RANGE (step);
		CREATE TABLE %[1]s_parts_low PARTITION OF %[1]s_parts FOR VALUES FROM (0) TO (2);
		CREATE TABLE %[1]s_parts_rest PARTITION OF %[1]s_parts DEFAULT;
		INSERT INTO %[1]s_parts VALUES (0)`, f.table))
	return f
}

// commitStep commits one change to each table.
func (f *upgradeFixture) commitStep() {
	f.lastStep++
	f.source.Exec(f.t, fmt.Sprintf(`UPDATE %[1]s SET step = %[2]d; INSERT INTO %[1]s_parts VALUES (%[2]d)`,
		f.table, f.lastStep))
}

// waitUntilEachStepIsStoredOnce waits until each target has exactly one row version for each step.
func (f *upgradeFixture) waitUntilEachStepIsStoredOnce() {
	f.t.Helper()
	var expected [][]string
	for step := range f.lastStep + 1 {
		expected = append(expected, []string{fmt.Sprint(step)})
	}
	for product, target := range f.targets {
		for _, table := range []string{f.table, f.table + "_parts"} {
			servers.WaitUntil(f.t, func() error {
				actual, err := target.Query("SELECT step FROM " + table + " ORDER BY step")
				if err == nil && !slices.EqualFunc(actual, expected, slices.Equal) {
					return fmt.Errorf("%s table %s has the steps %v, expected %v", product, table, actual, expected)
				}
				return err
			})
		}
	}
}

func TestUpgrade_RunningPipelineContinuesWithoutSnapshot(t *testing.T) {
	for _, commit := range releasedCommits {
		for _, throughKafka := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/kafka=%t", commit, throughKafka), func(t *testing.T) {
				t.Parallel()
				f := newUpgradeFixture(t, throughKafka)
				released := servers.StartRelease(t, commit, f.args...)
				f.waitUntilEachStepIsStoredOnce()
				f.commitStep()
				f.waitUntilEachStepIsStoredOnce()
				f.commitStep()
				released.Kill()
				f.commitStep()

				upgraded := servers.RunWalclock(t, f.args...)
				f.commitStep()
				f.waitUntilEachStepIsStoredOnce()
				upgraded.Stop()

				f.commitStep()
				restarted := servers.RunWalclock(t, append(f.args, "--once")...)
				if status := restarted.Wait(); status != 0 {
					t.Fatalf("the second start after the upgrade exited with status %d", status)
				}
				f.waitUntilEachStepIsStoredOnce()
			})
		}
	}
}
