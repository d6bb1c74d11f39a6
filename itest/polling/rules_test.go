package polling

import (
	"strings"
	"testing"

	"github.com/walclock/walclock/itest/servers"
)

func TestMaskField_RenamedPolledColumn(t *testing.T) {
	t.Parallel()
	db := database{servers.NewMySQLDatabase(t)}
	db.Exec(t, `CREATE TABLE t (id INT PRIMARY KEY, ssn VARCHAR(20))`)
	db.Exec(t, `INSERT INTO t VALUES (1, 'secret')`)
	fixture := newConnectorFixture(t, db, "mode=incrementing", "incrementing.column.name=id",
		"transforms=m", "transforms.m.type=MaskField$Value", "transforms.m.fields=ssn")
	process := fixture.start(t)
	assertEqual(t, fixture.waitForRecords(t, "t", 1), []string{`{"id":1,"ssn":""}`})
	db.Exec(t, `ALTER TABLE t RENAME COLUMN ssn TO tax_id`)
	db.Exec(t, `INSERT INTO t VALUES (2, 'secret')`)
	for _, isRestart := range []bool{false, true} {
		if isRestart {
			process = fixture.start(t)
		}
		if process.Wait() != 1 || !strings.Contains(process.Output(), "may have been renamed to tax_id") {
			t.Fatal("expected status 1, and the new name")
		}
	}
	assertEqual(t, fixture.waitForRecords(t, "t", 1), []string{`{"id":1,"ssn":""}`})
}
