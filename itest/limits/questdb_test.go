//go:build long

package limits

import (
	"fmt"
	"strings"
	"testing"

	"github.com/walclock/walclock/itest/servers"
)

// Each table's view definition is close to the longest URL that QuestDB accepts by default.
func TestQuestDB_WidestTableOnDefaultHeaderBuffer(t *testing.T) {
	for name, c := range map[string]struct {
		key, columnFormat string
		columnCount       int
	}{
		"key and long names":     {"PRIMARY KEY", strings.Repeat("c", 59) + "%04d", 420},
		"no key and short names": {"", "c%04d", 660},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			source := servers.NewPostgresDatabase(t)
			target := servers.NewQuestDBDatabase(t)
			table := target.Prefix + "wide"
			source.Exec(t, fmt.Sprintf("CREATE TABLE %s (id int %s%s); ALTER TABLE %[1]s REPLICA IDENTITY FULL",
				table, c.key, repeatWithIndex(", "+c.columnFormat+" smallint", c.columnCount)))
			source.Exec(t, "INSERT INTO "+table+" VALUES (1), (2)")
			for _, arguments := range [][]string{
				{"replicate", source.URL, target.URL, "--once"},
				{"snapshot", source.URL, target.URL},
				{"replicate", source.URL, target.URL, "--once"},
			} {
				if status := servers.RunWalclock(t, arguments...).Wait(); status != 0 {
					t.Fatalf("%s: exit status %d, expected 0", arguments[0], status)
				}
			}
			actual := fmt.Sprint(target.QueryRows(t, "SELECT id FROM "+table+"_current ORDER BY id"))
			if actual != "[[1] [2]]" {
				t.Errorf("ids are %s, expected [[1] [2]]", actual)
			}
		})
	}
}
