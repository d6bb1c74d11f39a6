package polling

import (
	"testing"

	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/itest/servers"
)

func TestPoll_QueryRowWithNullPosition(t *testing.T) {
	runOnEachDatabase(t, func(t *testing.T, db database) {
		db.exec(t, `CREATE TABLE t (id int NOT NULL, at timestamp); INSERT INTO t VALUES (1, NULL), (2, '2020-01-01')`)
		err := new(recordCollector).
			runSource(t, db.parseConfig(t, withSettings(timestampMode, "query=SELECT * FROM t")...),
				func() bool { return false })
		assertFatal(t, err, errs.PollCursorColumnNullable, "IS NULL", "COALESCE")
		const corrected = "query=SELECT id, COALESCE(at, TIMESTAMP '2000-01-01 00:00:00') AS at FROM t"
		assertEqual(t,
			extractField(t, "id",
				new(recordCollector).waitForRecords(t, db.parseConfig(t, withSettings(timestampMode, corrected)...),
					2)),
			[]string{"1", "2"})
	})
}

func TestPoll_MistypedExclusion(t *testing.T) {
	t.Parallel()
	db := database{servers.NewPostgresDatabase(t)}
	db.exec(t, `CREATE TABLE users (id int); CREATE TABLE orders (id int)`)
	for key, entry := range map[string]string{"table.exclude.list": "users", "table.blacklist": "usres"} {
		assertFatal(t, checkConfig(t, db.parseConfig(t, "mode=bulk", key+"="+entry)), errs.PollExclusionUnmatched,
			"write public.users")
		servers.Must(t, checkConfig(t, db.parseConfig(t, "mode=bulk", key+"=public.users")))
	}
}
