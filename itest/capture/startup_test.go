package capture

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/itest/servers"
)

func TestStartup_FatalErrorsCreateNoResources(t *testing.T) {
	const role = `CREATE ROLE $NAME LOGIN REPLICATION PASSWORD '` + servers.Password +
		`'; GRANT CREATE ON DATABASE $NAME TO $NAME;`
	for name, c := range map[string]struct {
		statements string
		settings   properties
		asRole     bool
		code       errs.Code
		substring  string
	}{
		"password": {settings: properties{"database.password": "wrong"}, code: errs.SourceAuthenticationFailed,
			substring: "check the user and the password"},
		"database": {settings: properties{"database.dbname": "nonexistent"}, code: errs.SourceDatabaseUnknown,
			substring: "name of the database"},
		"no TLS": {settings: properties{"database.sslmode": "require"}, code: errs.SourceTLSUnsupported},
		"table": {
			settings:  properties{"table.include.list": "public.items,public.itmes"},
			code:      errs.TableListUnmatched,
			substring: "public.itmes",
		},
		"nothing to capture": {
			settings: properties{"schema.include.list": "nonexistent"}, code: errs.TableListUnmatched,
			substring: "no table to capture",
		},
		"no identity": {
			statements: "CREATE TABLE log (v text)", code: errs.ReplicaIdentityMissing,
			substring: `ALTER TABLE "public"."log" REPLICA IDENTITY FULL`,
		},
		"uncaptured table without identity": {statements: "CREATE TABLE log (v text)",
			settings:  properties{"table.include.list": "public.items", "publication.autocreate.mode": "all_tables"},
			code:      errs.ReplicaIdentityMissing,
			substring: "public.log"},
		"partition without identity": {
			statements: partitionedTable + "ALTER TABLE parts_2 REPLICA IDENTITY NOTHING",
			code:       errs.ReplicaIdentityMissing,
			substring:  `"parts_2" REPLICA IDENTITY FULL`,
		},
		"replica identity omits the primary key": {
			statements: "ALTER TABLE items ALTER v SET NOT NULL, ADD UNIQUE (v); ALTER TABLE items REPLICA IDENTITY " +
				"USING INDEX items_v_key",
			code:      errs.KeyOutsideReplicaIdentity,
			substring: "column id",
		},
		"custom key outside the replica identity": {
			settings:  properties{"message.key.columns": "public.items:v"},
			code:      errs.KeyOutsideReplicaIdentity,
			substring: "column v",
		},
		"unknown key column": {
			settings: properties{"message.key.columns": "public.items:nonexistent"}, code: errs.KeyColumnNotPublished,
			substring: "nonexistent",
		},
		"mask on a number": {statements: "ALTER TABLE items ADD n int",
			settings: properties{"column.mask.with.3.chars": "public.items.n"},
			code:     errs.MaskTypeUnsupported},
		"hash of a numeric key": {settings: properties{hashKey: "public.items.id"}, code: errs.PrivacyRuleOnKey,
			substring: "message.key.columns"},
		"no publication": {
			settings: properties{"publication.autocreate.mode": "disabled"}, code: errs.PublicationMissing,
			substring: "CREATE PUBLICATION",
		},
		"bad query": {settings: properties{"snapshot.select.statement.overrides": "public.items",
			"snapshot.select.statement.overrides.public.items": "SELECT id FROM items"},
			code: errs.SnapshotOverrideIncomplete},
		"no replication": {
			statements: role + "ALTER ROLE $NAME NOREPLICATION", asRole: true, code: errs.SourcePrivilegeMissing,
			substring: "REPLICATION attribute",
		},
		"not the owner": {
			statements: role + "GRANT SELECT ON items TO $NAME", asRole: true, code: errs.SourcePrivilegeMissing,
			substring: "only its owner",
		},
		"hidden rows": {
			statements: role + "ALTER TABLE items OWNER TO $NAME, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
			asRole:     true, code: errs.SourcePrivilegeMissing,
			substring: "BYPASSRLS",
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, itemsTable+c.statements, c.settings)
			if c.asRole {
				f.properties["database.user"] = f.db.Name
			}
			assertEqual(t, errs.IsFatal(f.checkPreflight()), true)
			f.assertFatalError(string(c.code), c.substring)
			f.assertNoSlotOrPublication()
		})
	}
}

func TestStartup_WALLevelReplicaIsFatal(t *testing.T) {
	_, f := newPrivateServerFixture(t, itemsTable, properties{"wal_level": "replica"})
	f.assertFatalError(string(errs.SourceWALLevel), "-c wal_level=logical")
}

func TestStartup_FailedFirstStartDropsResources(t *testing.T) {
	f := newFixture(t, itemsTable)
	servers.Must(t, f.checkPreflight())
	f.assertNoSlotOrPublication()

	f.hooks.ValidateSchema = func(*envelope.RecordSchema) error { return errs.Code("TEST").Errorf("no such rule") }
	f.assertFatalError("no such rule")
	f.assertNoSlotOrPublication()

	f.hooks.ValidateSchema = nil
	f.destination.setBeforeCommit(func(*envelope.Batch, []record) error {
		return errs.Code("TEST").Errorf("the target rejects the batch")
	})
	f.assertFatalError("the target rejects the batch")
	f.assertNoSlotOrPublication()
}

func TestPublication_UnprivilegedRoleIsNotOwner(t *testing.T) {
	f := newFixture(t,
		itemsTable+`CREATE TABLE other (v text); INSERT INTO items VALUES (1, 'secret');
			CREATE PUBLICATION $NAME FOR TABLE items;
		CREATE ROLE $NAME LOGIN REPLICATION PASSWORD '`+servers.Password+`'; GRANT SELECT (id) ON items TO $NAME`,
		properties{"column.exclude.list": "public.items.v"})
	f.properties["database.user"] = f.db.Name
	f.runOnce()
	f.exec("INSERT INTO items VALUES (2, 'secret')")
	f.requestSnapshot()
	f.runOnce()
	f.assertRecords("r items 1", "c items 2", "r items 1", "r items 2")
}

func TestPublication_DriftIsFatal(t *testing.T) {
	for breakingSQL, substring := range map[string]string{
		"DROP PUBLICATION $NAME":                           "when_needed",
		"ALTER PUBLICATION $NAME SET (publish = 'insert')": "omits every update",
		"ALTER PUBLICATION $NAME DROP TABLE items":         string(errs.TableRemovedFromPublication),
	} {
		t.Run(substring, func(t *testing.T) {
			f := newFixture(t, itemsTable)
			f.start()
			f.exec(breakingSQL)
			f.assertFatalError(substring)
			f.assertFatalError(substring)
		})
	}
}

func TestPublication_RepublishedTableTriggersResnapshot(t *testing.T) {
	f := newFixture(t, itemsTable)
	f.runOnce()
	f.exec("ALTER PUBLICATION $NAME DROP TABLE items", "INSERT INTO items VALUES (1, 'missed')",
		"ALTER PUBLICATION $NAME ADD TABLE items")
	f.runOnce()
	f.waitUntilTableMatches("items")
}

func TestPublication_NewerThanSlotIsFatal(t *testing.T) {
	f := newFixture(t, itemsTable, properties{"snapshot.mode": "no_data"})
	f.exec("SELECT pg_create_logical_replication_slot('$NAME', 'pgoutput')", "INSERT INTO items VALUES (1, 'a')",
		"CREATE PUBLICATION $NAME FOR TABLE items")
	f.assertFatalError(string(errs.SlotUnreadable), "must be older than its slot")
}

func TestStartup_ExistingSlotStreamsFromConfirmedLSN(t *testing.T) {
	for _, c := range []struct {
		mode     string
		finished bool
		expected []string
	}{
		{"no_data", false, []string{"c items 2|b"}},
		{"initial", true, []string{"c items 2|b"}},
		{"initial", false, []string{"c items 2|b", "r items 1|a", "r items 2|b"}},
	} {
		t.Run(fmt.Sprint(c.mode, c.finished), func(t *testing.T) {
			f := newFixture(t, itemsTable+"INSERT INTO items VALUES (1, 'a'); CREATE PUBLICATION $NAME FOR ALL TABLES",
				properties{"snapshot.mode": c.mode})
			f.hooks.DebeziumFinishedSnapshot = func(context.Context) (bool, error) { return c.finished, nil }
			f.exec("SELECT pg_create_logical_replication_slot('$NAME', 'pgoutput')",
				"INSERT INTO items VALUES (2, 'b')")
			f.runOnce()
			f.runOnce()
			f.assertRecords(c.expected...)
		})
	}
}

func TestStartup_UnreachableServerIsRetryable(t *testing.T) {
	f := newFixture(t, itemsTable)
	proxy := servers.NewProxy(t, f.db.Addr)
	proxy.Disconnect()
	f.properties["database.port"] = proxy.Port
	err := f.checkPreflight()
	assertEqual(t, err != nil && !errs.IsFatal(err) && !errors.Is(err, context.Canceled), true)
}

func TestStartup_FailedFirstStartKeepsSlotOfSuccessor(t *testing.T) {
	first := newFixture(t, buildDocsSQL(2000))
	isCommitting := make(chan struct{})
	isFenced := make(chan struct{})
	first.destination.setBeforeCommit(func(*envelope.Batch, []record) error {
		close(isCommitting)
		<-isFenced
		return errors.New("the producer's epoch is stale")
	})
	first.startAsync(false)
	<-isCommitting

	// The slow snapshot leaves the slot idle, so that nothing else prevents dropping it.
	successor := newDatabaseFixture(t, first.db, "SELECT", properties{"walclock.copy.rows.per.second": "400"})
	successor.start()
	close(isFenced)
	first.assertRetryableError()

	successor.exec("INSERT INTO docs VALUES (-1, 0, 'streamed')")
	successor.waitUntilTableMatches("docs")
}
