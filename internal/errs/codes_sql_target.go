package errs

// The codes of connections to a PostgreSQL or MySQL target.
var (
	SQLTargetCertificateUntrusted = define("SQL_TARGET_CERTIFICATE_UNTRUSTED",
		"The target's TLS certificate failed verification.",
		"Set sslrootcert (PostgreSQL) or sslCa (MySQL) to its authority, and connect by a host name in the "+
			"certificate.")
	SQLTargetTLSUnsupported = define("SQL_TARGET_TLS_UNSUPPORTED",
		"The URL requires TLS, and the target does not support it.",
		"Enable TLS on the target, or change sslmode (PostgreSQL) or sslMode (MySQL).")
	SQLTargetAuthFailed = define("SQL_TARGET_AUTH_FAILED",
		"The target rejected the sink's login.",
		"Check the user and the password, and pg_hba.conf (PostgreSQL) or the user's grants (MySQL).")
	SQLTargetAuthPluginUnsupported = define("SQL_TARGET_AUTH_PLUGIN_UNSUPPORTED",
		"The MySQL user has an authentication plugin that walclock does not support.",
		"Give the user caching_sha2_password or mysql_native_password.")
	SQLTargetConnectionRejected = define("SQL_TARGET_CONNECTION_REJECTED",
		"PostgreSQL rejected a connection parameter, or the user lacks the CONNECT privilege.",
		"Correct the URL's parameters, or grant CONNECT on the database.")
	SQLTargetDatabaseMissing = define("SQL_TARGET_DATABASE_MISSING",
		"The database in the URL, or in a qualified MySQL table name, does not exist.",
		"Create the database, or correct the URL or the table name format.")
	SQLTargetSchemaMissing = define("SQL_TARGET_SCHEMA_MISSING",
		"No schema on the search path exists and is usable by the sink's user.",
		"Create the schema and grant USAGE and CREATE on it, or set currentSchema in the URL.")
	SQLTargetVersionUnsupported = define("SQL_TARGET_VERSION_UNSUPPORTED",
		"The target is too old, or cannot parse the sink's statements.",
		"Use PostgreSQL 13, MySQL 8 or MariaDB 10.11, or later.")
	SQLTargetPrivilegeMissing = define("SQL_TARGET_PRIVILEGE_MISSING",
		"The sink's user lacks a privilege in the target.",
		"Grant the privilege that the message names.")
	SQLTargetBinlogFormat = define("SQL_TARGET_BINLOG_FORMAT",
		"MySQL has binlog_format=STATEMENT, which does not allow writes at READ COMMITTED.",
		"Set binlog_format to ROW or MIXED.")
	SQLTargetCorrupt = define("SQL_TARGET_CORRUPT",
		"PostgreSQL reports a corrupt table or index.",
		"See the target's log. Run REINDEX, or drop the table and run `walclock snapshot`.")
)

// The codes of table definitions in a PostgreSQL or MySQL target.
var (
	SQLTargetStatementRejected = define("SQL_TARGET_STATEMENT_REJECTED",
		"The target rejected a statement because of a table's definition.",
		"Alter the target table so that it accepts the source's rows.")
	SQLTargetAlterFailed = define("SQL_TARGET_ALTER_FAILED",
		"PostgreSQL rejected the ALTER TABLE that applies a source schema change.",
		"Remove the cause that the message names, such as a dependent view or missing ownership.")
	SQLTargetEngineUnsupported = define("SQL_TARGET_ENGINE_UNSUPPORTED",
		"The MySQL table has a storage engine without transactions.",
		"Convert it with ALTER TABLE ... ENGINE = InnoDB.")
	SQLTargetRowExceedsPage = define("SQL_TARGET_ROW_EXCEEDS_PAGE",
		"A table definition or a row exceeds InnoDB's row size limit.",
		"Grant SESSION_VARIABLES_ADMIN so that the sink can disable innodb_strict_mode, or exclude columns.")
	SQLTargetTriggerActive = define("SQL_TARGET_TRIGGER_ACTIVE",
		"A trigger on the target table would fire for replicated rows, and the sink's user cannot disable it.",
		"Disable it, mark it ENABLE ALWAYS, or grant SET ON PARAMETER session_replication_role.")
	SQLTargetCascadeActive = define("SQL_TARGET_CASCADE_ACTIVE",
		"A key has changed, and deleting the old key would cascade through a foreign key in the target.",
		"Grant SET ON PARAMETER session_replication_role, or drop the foreign key in the target.")
	SQLTargetKeyInexact = define("SQL_TARGET_KEY_INEXACT",
		"A key column has a prefix index or an inexact collation, so different source keys can collide.",
		"Index the whole column, and give it a binary or deterministic collation.")
	SQLTargetHistoryIndex = define("SQL_TARGET_HISTORY_INDEX",
		"In history mode, a unique index on the key allows only one version of a row.",
		"Add _valid_to to the index.")
	SQLTargetPrimaryKeyObsolete = define("SQL_TARGET_PRIMARY_KEY_OBSOLETE",
		"A column must become nullable, but is in the target table's primary key.",
		"Replace the primary key with one on the columns of the current record key.")
	SQLTargetErasureBlocked = define("SQL_TARGET_ERASURE_BLOCKED",
		"A newly protected column is NOT NULL, so its stored values cannot be erased.",
		"Make the column nullable, or set auto.evolve=true or schema.evolution=basic.")
	SQLTargetMoneyScale = define("SQL_TARGET_MONEY_SCALE",
		"The target's lc_monetary does not have 2 fractional digits, so a money column would show wrong amounts.",
		"Change the column to numeric(19,2), and run `walclock snapshot` if it has values.")
)

// The codes of single rows in a PostgreSQL or MySQL target.
var (
	SQLTargetValueUnrepresentable = define("SQL_TARGET_VALUE_UNREPRESENTABLE",
		"The target column's type cannot hold a value exactly.",
		"Change the column to a type that can.")
	SQLTargetRowRejected = define("SQL_TARGET_ROW_REJECTED",
		"A column type, constraint or trigger in the target rejected a row.",
		"Alter the target table, or the rows that conflict, so that it accepts the row.")
	SQLTargetPacketTooLarge = define("SQL_TARGET_PACKET_TOO_LARGE",
		"A row exceeds MySQL's max_allowed_packet.",
		"Raise it, also in any proxy, to more than twice the row's size.")
	SQLTargetWriteFailed = define("SQL_TARGET_WRITE_FAILED",
		"Writing one row repeatedly fails with an error that walclock does not classify.",
		"Find the error in the target's log and remove its cause.")
)
