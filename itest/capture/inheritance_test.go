package capture

import (
	"testing"

	"github.com/walclock/walclock/internal/errs"
)

func TestInheritance_ChildAppearsWhileStreaming(t *testing.T) {
	f := newFixture(t, itemsTable+"CREATE TABLE old (id int PRIMARY KEY, v text)", properties{
		"table.include.list": "public.items",
	})
	f.start()
	f.exec("ALTER TABLE old INHERIT items")
	f.assertFatalError("public.items", string(errs.ChildTableNotCaptured), "public.old")

	f.properties["table.include.list"] = "public.items,public.old,public.new.*"
	f.start()
	f.exec("CREATE TABLE new1 (PRIMARY KEY (id)) INHERITS (items); INSERT INTO new1 VALUES (1, 'a')")
	f.waitUntilTableMatches("new1")
	f.exec("CREATE TABLE new2 () INHERITS (old); INSERT INTO new2 VALUES (2, 'b')")
	f.assertFatalError("public.old", "public.new2", "primary key")
	f.exec("ALTER TABLE new2 ADD PRIMARY KEY (id)")
	f.runOnce()
	f.waitUntilTableMatches("new2")
}

func TestInheritance_ForeignPartition(t *testing.T) {
	f := newFixture(t, `CREATE FOREIGN DATA WRAPPER stub; CREATE SERVER remote FOREIGN DATA WRAPPER stub;
		CREATE TABLE parts (id int) PARTITION BY LIST (id);
		CREATE FOREIGN TABLE far PARTITION OF parts DEFAULT SERVER remote`)
	f.assertFatalError("public.parts", string(errs.TableKindUnsupported), "foreign", "public.far")
	f.assertNoSlotOrPublication()
	f.exec("ALTER TABLE parts DETACH PARTITION far")
	f.runOnce()
}

// The extensions' catalogs are mocked with the columns that walclock reads.
func TestInheritance_ExtensionTables(t *testing.T) {
	f := newFixture(t, itemsTable+`CREATE TABLE metrics (id int PRIMARY KEY); CREATE TABLE tenants (id int PRIMARY KEY);
		CREATE SCHEMA _timescaledb_catalog;
		CREATE TABLE _timescaledb_catalog.hypertable AS SELECT 'public'::name schema_name, 'metrics'::name table_name;
		CREATE TABLE pg_dist_partition AS SELECT 'tenants'::regclass logicalrelid;
		ALTER TABLE pg_dist_partition SET SCHEMA pg_catalog`, properties{"table.include.list": "public.*"})
	f.assertFatalError("public.metrics", "TimescaleDB hypertable, which is unsupported",
		"public.tenants", "Citus distributed table, which is unsupported")
	f.assertNoSlotOrPublication()
	f.properties["table.include.list"] = "public.items"
	f.runOnce()
}
