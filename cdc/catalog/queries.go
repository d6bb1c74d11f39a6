package catalog

import (
	"github.com/walclock/walclock/cdc/sourcedb"
)

// None of these queries locks a user table, so a long ALTER TABLE does not block the stream.
const (
	// ATTACH PARTITION updates the pg_attribute rows of all columns, so a table with a column as old as ctid's has
	// not been attached. TRUNCATE assigns consecutive filenodes to the table and an index, while a rewrite uses OIDs in
	// between. Both attaching a table and changing its filenode update its row in pg_class.
	relationsQuery = `SELECT c.oid, c.relnamespace, c.relfilenode, n.nspname, c.relname,
		c.relkind = 'p', c.relpersistence = 'p', c.relreplident, c.relnatts,
		CASE WHEN c.relispartition THEN (SELECT inhparent FROM pg_inherits WHERE inhrelid = c.oid) ELSE 0 END,
		CASE WHEN c.relispartition
			THEN coalesce((SELECT xmin FROM pg_inherits WHERE inhrelid = c.oid AND NOT inhdetachpending), '0')
			ELSE '0' END,
		c.relispartition AND c.relfilenode IN (0, c.oid),
		NOT EXISTS (SELECT FROM pg_attribute a JOIN pg_attribute s ON s.attrelid = a.attrelid AND s.attnum = -1
			WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped AND a.xmin = s.xmin AND a.cmin = s.cmin),
		coalesce(has_table_privilege(c.oid, 'SELECT'), true),
		coalesce(has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT'), true),
		pg_has_role(c.relowner, 'USAGE'), c.relrowsecurity AND row_security_active(c.oid),
		coalesce((SELECT xmin FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid
			AND refclassid = 'pg_namespace'::regclass LIMIT 1), '0'),
		c.reltoastrelid,
		c.relfilenode <> c.oid AND EXISTS (SELECT FROM pg_index i JOIN pg_class x ON x.oid = i.indexrelid
			WHERE i.indrelid = c.oid AND x.relfilenode::int8 = c.relfilenode::int8 + 1),
		c.relispartition AND c.relfilenode NOT IN (0, c.oid)
			AND NOT EXISTS (SELECT FROM pg_inherits h WHERE inhrelid = c.oid AND h.xmin = c.xmin)
		FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE c.relkind IN ('r', 'p') AND c.relpersistence <> 't'
			AND n.nspname NOT IN ('pg_catalog', 'information_schema')
		ORDER BY n.nspname, c.relname`

	indexesQuery = `SELECT i.indrelid, x.relname, k.names, i.indisprimary, i.indisreplident, i.indimmediate, k.required
		FROM pg_index i JOIN pg_class x ON x.oid = i.indexrelid,
		LATERAL (SELECT array_agg(a.attname::text ORDER BY k.key_index), bool_and(a.attnotnull)
			FROM unnest(i.indkey::int2[]) WITH ORDINALITY k(num, key_index)
			JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = k.num
			WHERE k.key_index <= i.indnkeyatts) k(names, required)
		WHERE i.indisunique AND i.indisvalid AND i.indpred IS NULL AND i.indexprs IS NULL AND x.relkind IN ('i', 'I')
			AND i.indrelid >= 16384 AND x.relnamespace <> 'pg_toast'::regnamespace ORDER BY i.indexrelid`

	foreignKeysQuery = "SELECT conrelid, confrelid FROM pg_constraint WHERE contype = 'f' ORDER BY oid"

	columnsQuery = `SELECT a.attrelid, a.attnum, a.attname, a.atttypid, a.atttypmod, a.attnotnull, a.xmin,
		a.atthasmissing, a.attgenerated::text,
		coalesce(CASE WHEN a.attgenerated = '' THEN pg_get_expr(d.adbin, 0) END, ''),
		coalesce(CASE WHEN $2 THEN col_description(a.attrelid, a.attnum) END, '')
		FROM pg_attribute a LEFT JOIN pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum
		WHERE a.attrelid IN (SELECT unnest($1::oid[])) AND a.attnum > 0 AND NOT a.attisdropped
		ORDER BY a.attrelid, a.attnum`

	// A column that a later version has added is read through JSON, where a missing member is NULL.
	publicationQuery = `SELECT oid, xmin, coalesce(obj_description(oid, 'pg_publication') = $2, false),
		puballtables, pubviaroot, coalesce(to_jsonb(p)->>'pubgencols' = 's', false),
		concat(CASE WHEN pubinsert THEN 'c' END, CASE WHEN pubupdate THEN 'u' END,
			CASE WHEN pubdelete THEN 'd' END, CASE WHEN pubtruncate THEN 't' END)
		FROM pg_publication p WHERE pubname = $1`
	membersQuery14 = `SELECT prrelid, oid, false, NULL::int2[] FROM pg_publication_rel WHERE prpubid = $1`
	membersQuery   = `SELECT prrelid, oid, prqual IS NOT NULL, string_to_array(prattrs::text, ' ')::int2[]
		FROM pg_publication_rel WHERE prpubid = $1`
	schemaMembersQuery = `SELECT pnnspid, oid FROM pg_publication_namespace WHERE pnpubid = $1`

	// A key column is '' if it is an expression, or if its comparison cannot be reproduced outside the source.
	partitionBoundsQuery = `SELECT c.oid, coalesce(pg_get_expr(c.relpartbound, 0), ''), ARRAY(
			SELECT coalesce((SELECT attname::text FROM pg_attribute, pg_opclass o
				WHERE attrelid = c.oid AND attnum = k.key_attnum AND o.oid = k.opclass
				AND opcname ~ '^(int[248]|numeric|bool|date|timestamp|timestamptz|text|bpchar|uuid|enum)_ops$'
				AND NOT EXISTS (SELECT FROM pg_collation WHERE oid = k.collation_oid AND NOT collisdeterministic)), '')
			FROM pg_partitioned_table, unnest(partattrs::int2[], partclass::oid[], partcollation::oid[])
				WITH ORDINALITY k(key_attnum, opclass, collation_oid, key_index)
			WHERE partrelid = c.oid ORDER BY key_index)
		FROM pg_class c WHERE c.relkind = 'p' OR c.relkind = 'r' AND c.relispartition`

	inheritorsQuery = `SELECT i.inhparent, c.oid, n.nspname, c.relname, c.relkind = 'f'
		FROM pg_inherits i JOIN pg_class c ON c.oid = i.inhrelid JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE c.relpersistence <> 't' AND (c.relkind = 'f' OR c.relkind = 'r' AND NOT c.relispartition) ORDER BY 3, 4`

	readableTableQuery = `SELECT EXISTS (SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE n.nspname = $1 AND c.relname = $2
			AND has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT'))`

	typesQuery = `SELECT t.oid,
		CASE WHEN n.nspname = 'pg_catalog' THEN t.typname::text ELSE format('%I.%I', n.nspname, t.typname) END,
		t.typname, t.typbasetype, t.typtypmod,
		coalesce((SELECT e.oid FROM pg_type e WHERE e.oid = t.typelem AND e.typarray = t.oid AND e.typdelim = ','), 0),
		CASE WHEN t.typtype = 'e'
			THEN array(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder) END,
		array(SELECT oid FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder),
		array(SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped
			UNION SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid)),
		coalesce((SELECT string_agg(attnum::text, ',' ORDER BY attnum) FROM pg_attribute
			WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped), '')
		FROM pg_type t JOIN pg_namespace n ON n.oid = t.typnamespace WHERE t.oid = ANY($1)`
)

// extensionCatalogs lists, for each extension that stores a table's rows elsewhere, how to find those tables' OIDs.
var extensionCatalogs = []struct {
	tableKind string
	catalog   TableName
	query     string
}{
	{"TimescaleDB hypertable", TableName{"_timescaledb_catalog", "hypertable"},
		`SELECT c.oid FROM _timescaledb_catalog.hypertable h JOIN pg_namespace n ON n.nspname = h.schema_name
			JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = h.table_name`},
	{"Citus distributed table", TableName{"pg_catalog", "pg_dist_partition"},
		"SELECT logicalrelid::oid FROM pg_catalog.pg_dist_partition"},
}

// buildDigestQuery returns the query for [Catalog.Digest] and the WAL insert position.
func buildDigestQuery(serverVersion int) string {
	query := `WITH user_class AS (SELECT oid, xmin FROM pg_class
			WHERE oid >= 16384 AND relpersistence <> 't' AND relkind IN ('r', 'p', 'c'))
		SELECT concat_ws(' '`
	sources := []string{
		"user_class",
		"pg_attribute WHERE attrelid >= 16384 AND attnum > 0 AND attrelid IN (SELECT oid FROM user_class)",
		"pg_index WHERE indisunique AND indrelid IN (SELECT oid FROM user_class)",
		"pg_namespace WHERE nspname !~ '^pg_'", "pg_enum", "pg_publication", "pg_publication_rel", "pg_inherits",
		"pg_trigger WHERE tgisinternal AND tgconstraint = 0", // Citus adds one to a table that it distributes
	}
	if serverVersion >= 15 {
		sources = append(sources, "pg_publication_namespace")
	}
	for _, source := range sources {
		query += ", (SELECT concat(count(*), '/', sum(hashtext(xmin::text))) FROM " + source + ")"
	}
	return query + "), " + sourcedb.InsertLSNExpression
}
