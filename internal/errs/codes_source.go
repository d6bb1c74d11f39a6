package errs

// The codes of the WAL source.
var (
	SourceVersionUnsupported = define("SOURCE_VERSION_UNSUPPORTED",
		"The source's PostgreSQL version is too old for walclock, or for slot.failover.",
		"Upgrade the source, or remove the key that the message names.")
	SourceConfigSQLFailed = define("SOURCE_CONFIG_SQL_FAILED",
		"The source rejected SQL from the config: an initial statement, a heartbeat query or a snapshot override.",
		"Correct the key that the message names.")
	SourceCertificateUntrusted = define("SOURCE_CERTIFICATE_UNTRUSTED",
		"The source's TLS certificate failed verification.",
		"Check database.sslrootcert and database.hostname.")
	SourceTLSUnsupported = define("SOURCE_TLS_UNSUPPORTED",
		"The config requires TLS, and the source does not offer it.",
		"Set ssl = on at the source, or lower database.sslmode.")
	SourceAuthenticationFailed = define("SOURCE_AUTHENTICATION_FAILED",
		"The source rejected the user or the password.",
		"Check the credentials and pg_hba.conf.")
	SourceDatabaseUnknown = define("SOURCE_DATABASE_UNKNOWN",
		"The source has no database with the configured name.",
		"Correct database.dbname.")
	SourcePrivilegeMissing = define("SOURCE_PRIVILEGE_MISSING",
		"The source user lacks a privilege to replicate, to publish or to read a table.",
		"Run the statement in the message, or have the tables' owner create the publication.")
	SourceEncodingInvalid = define("SOURCE_ENCODING_INVALID",
		"A value is not valid in the source's encoding, or has no form in UTF-8.",
		"Correct the row. If the change is already in the WAL, drop the slot and start with "+
			"snapshot.mode=when_needed.")
	SourceStatementRejected = define("SOURCE_STATEMENT_REJECTED",
		"The source rejected a statement with an error that a retry does not fix.",
		"See the server's log.")
	SourceWALLevel = define("SOURCE_WAL_LEVEL",
		"The source's wal_level is not logical.",
		"Change the setting as the message specifies, and restart the server.")
	SourceIsStandby = define("SOURCE_IS_STANDBY",
		"A first start connected to a standby.",
		"Connect to the primary, or list both hosts in database.hostname.")
	SourceHistoryMismatch = define("SOURCE_HISTORY_MISMATCH",
		"The checkpoint refers to WAL that this server has not written, as after a restore or the promotion of a "+
			"lagging standby.",
		"Connect to the right server, or start again with a new connector name and slot.name.")
	SourceConfigChanged = define("SOURCE_CONFIG_CHANGED",
		"The source's config now gives a table's rows other columns, values, keys or destinations than its "+
			"earlier rows got.",
		"Restore the config, run `walclock snapshot` for the tables, or start once with snapshot.mode=no_data.")
	SourceFieldNameConflict = define("SOURCE_FIELD_NAME_CONFLICT",
		"field.name.adjustment.mode gives two columns the same name.",
		"Use avro_unicode.")
	WALSenderLimitReached = define("WAL_SENDER_LIMIT_REACHED",
		"The source has no free WAL sender.",
		"Raise max_wal_senders.")
	ReplicationThroughPooler = define("REPLICATION_THROUGH_POOLER",
		"A connection pooler or proxy does not forward replication connections.",
		"Connect to the PostgreSQL server directly.")
	ReplicationProtocolViolation = define("REPLICATION_PROTOCOL_VIOLATION",
		"The replication stream has a malformed or unexpected message.",
		"Connect directly to a supported PostgreSQL version.")
	SlotLimitReached = define("SLOT_LIMIT_REACHED",
		"The source has no free replication slot.",
		"Raise max_replication_slots, or drop an unused slot.")
	SlotInUse = define("SLOT_IN_USE",
		"A process is reading the replication slot.",
		"Stop that process.")
	SlotIncompatible = define("SLOT_INCOMPATIBLE",
		"A slot with the configured name has another plugin or database.",
		"Choose another slot.name.")
	SlotMissing = define("SLOT_MISSING",
		"The replication slot does not exist, so changes may have been missed.",
		"Start once with snapshot.mode=when_needed.")
	SlotInvalidated = define("SLOT_INVALIDATED",
		"The server has invalidated the slot, usually because of max_slot_wal_keep_size.",
		"Start once with snapshot.mode=when_needed.")
	SlotAheadOfCheckpoint = define("SLOT_AHEAD_OF_CHECKPOINT",
		"The slot's confirmed_flush_lsn is ahead of the checkpoint: it was recreated, or advanced by another "+
			"client.",
		"Start once with snapshot.mode=when_needed.")
	SlotUnreadable = define("SLOT_UNREADABLE",
		"The server cannot decode the slot, because WAL is missing or the publication is newer than the slot.",
		"Drop the slot, and start once with snapshot.mode=when_needed.")
	PublicationMissing = define("PUBLICATION_MISSING",
		"The publication does not exist, and publication.autocreate.mode is disabled.",
		"Create the publication.")
	PublicationDropped = define("PUBLICATION_DROPPED",
		"The slot exists and its publication does not, so changes may have been missed.",
		"Start once with snapshot.mode=when_needed.")
	PublicationOmitsOperation = define("PUBLICATION_OMITS_OPERATION",
		"The publication does not publish an operation that the config does not skip.",
		"Publish the operation, or add it to skipped.operations.")
	TableNotPublished = define("TABLE_NOT_PUBLISHED",
		"The publication does not publish a selected table under its own name.",
		"Add the table to the publication, or change the table list.")
	TableRemovedFromPublication = define("TABLE_REMOVED_FROM_PUBLICATION",
		"A captured table was removed from the publication, so changes have been missed.",
		"Add it to the publication again, or exclude it.")
	TableListUnmatched = define("TABLE_LIST_UNMATCHED",
		"An entry of the table list matches no table, or there is no table to capture.",
		"Write each entry as schema.table, and check the database name.")
	TableKindUnsupported = define("TABLE_KIND_UNSUPPORTED",
		"The WAL has none or only some of a table's rows: it is a hypertable, a distributed table, or has foreign "+
			"children.",
		"Exclude the table, or detach its foreign children.")
	ChildTableNotCaptured = define("CHILD_TABLE_NOT_CAPTURED",
		"A captured table has inheriting children that are not captured.",
		"Capture each child, or exclude the parent.")
	PartitionUnlogged = define("PARTITION_UNLOGGED",
		"A captured table has an unlogged partition.",
		"Run ALTER TABLE ... SET LOGGED on the partition.")
	ReplicaIdentityMissing = define("REPLICA_IDENTITY_MISSING",
		"A table has neither a key nor REPLICA IDENTITY FULL.",
		"Add a primary key, or set REPLICA IDENTITY FULL on the table and each partition.")
	ReplicaIdentityGenerated = define("REPLICA_IDENTITY_GENERATED",
		"A table's replica identity has a generated column that is not published.",
		"Use another replica identity, or set publish_generated_columns = stored.")
	ReplicaIdentityIndexMissing = define("REPLICA_IDENTITY_INDEX_MISSING",
		"replica.identity.autoset.values names no unique index over NOT NULL columns.",
		"Correct that key.")
	KeyColumnNotPublished = define("KEY_COLUMN_NOT_PUBLISHED",
		"A column of the record key does not exist or is not published.",
		"Publish the column, or choose another key with message.key.columns.")
	KeyOutsideReplicaIdentity = define("KEY_OUTSIDE_REPLICA_IDENTITY",
		"The replica identity omits a column of the record key.",
		"Set REPLICA IDENTITY FULL.")
	KeyNotLogged = define("KEY_NOT_LOGGED",
		"A change in the slot lacks a column of the record key.",
		"Set REPLICA IDENTITY FULL, drop the slot, and start once with snapshot.mode=when_needed.")
	MoneyScaleUnsupported = define("MONEY_SCALE_UNSUPPORTED",
		"The source's lc_monetary gives money other than two decimals.",
		"Change the column to numeric, or exclude it.")
	MaskTypeUnsupported = define("MASK_TYPE_UNSUPPORTED",
		"A mask, hash or truncation matches a column that is not text.",
		"Exclude the column, or narrow the pattern.")
	PrivacyRuleUnmatched = define("PRIVACY_RULE_UNMATCHED",
		"A literal entry of an exclude list or a mask matches nothing, so the intended data is not protected.",
		"Correct the entry. For a name that does not exist yet, write a pattern.")
	PrivacyRuleOnPartition = define("PRIVACY_RULE_ON_PARTITION",
		"table.exclude.list names a partition whose rows are captured as those of its parent.",
		"Exclude the parent, or detach the partition.")
	PrivacyRuleOnKey = define("PRIVACY_RULE_ON_KEY",
		"An exclusion or a mask other than a hash of text matches a column of the record key.",
		"Hash the column, or choose another key with message.key.columns.")
	SnapshotOverrideIncomplete = define("SNAPSHOT_OVERRIDE_INCOMPLETE",
		"A query in snapshot.select.statement.overrides does not return a captured column.",
		"Add the column to the query, or exclude it.")
	ResnapshotRequired = define("RESNAPSHOT_REQUIRED",
		"A table's values have changed without row events, and walclock.recopy is stop.",
		"Run `walclock snapshot` for the table, or set walclock.recopy=auto.")
	RequestTableUnknown = define("REQUEST_TABLE_UNKNOWN",
		"A snapshot request names a table that the connector does not capture.",
		"Write the name as schema.table.")
	RequestKeyMissing = define("REQUEST_KEY_MISSING",
		"The destination has no checkpoint, and so no key to sign a snapshot request with.",
		"Give the same arguments as the running job has.")
)
