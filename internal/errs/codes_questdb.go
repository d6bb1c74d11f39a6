package errs

// The codes of the QuestDB sink.
var (
	QuestDBVersionUnsupported = define("QUESTDB_VERSION_UNSUPPORTED",
		"The QuestDB server has no views.",
		"Upgrade it to 9.3 or later.")
	QuestDBTLSFailed = define("QUESTDB_TLS_FAILED",
		"The TLS handshake with QuestDB failed, or its certificate is not trusted.",
		"Check that it serves HTTPS, and name its certificate authority in tls_roots.")
	QuestDBAccessDenied = define("QUESTDB_ACCESS_DENIED",
		"QuestDB rejected the credentials, or the user lacks a permission.",
		"Check the username and password or the token, and that the user may create and write tables.")
	QuestDBStatementTooLong = define("QUESTDB_STATEMENT_TOO_LONG",
		"A statement for a wide table or a long key exceeds QuestDB's request header buffer.",
		"Raise http.request.header.buffer.size as the message specifies, or exclude columns.")
	QuestDBDDLRejected = define("QUESTDB_DDL_REJECTED",
		"QuestDB rejected a statement that creates or alters a table or view.",
		"Change the table or the field names so that the statement can run.")
	QuestDBNotWALTable = define("QUESTDB_NOT_WAL_TABLE",
		"The target name belongs to a view or to a table without a write-ahead log.",
		"Write to another table, or run ALTER TABLE ... SET TYPE WAL.")
	QuestDBViewNameConflict = define("QUESTDB_VIEW_NAME_CONFLICT",
		"Another table or view has the name of the view of a table's current rows.",
		"Rename that object, or write to a table of another name.")
	QuestDBReservedColumn = define("QUESTDB_RESERVED_COLUMN",
		"A field has the name of a column that walclock adds to QuestDB tables.",
		"Rename the field with the ReplaceField transform.")
	QuestDBTableTemplateInvalid = define("QUESTDB_TABLE_TEMPLATE_INVALID",
		"The table name contains ${key} or ${partition}, and the records are change events.",
		"Name the table by ${topic} or ${source.table}.")
	QuestDBKeyExposed = define("QUESTDB_KEY_EXPOSED",
		"A field is masked or excluded in the record's value, but the key's columns would store it.",
		"Set include.key=false, or apply the transform's $Key class to the field too.")
	QuestDBColumnNotErasable = define("QUESTDB_COLUMN_NOT_ERASABLE",
		"A newly protected column fills the designated timestamp or is an upsert key.",
		"Drop the table, run `walclock snapshot` for its source table, and start again.")
	QuestDBValueUnrepresentable = define("QUESTDB_VALUE_UNREPRESENTABLE",
		"A QuestDB column's type cannot hold a value exactly.",
		"Give the column a type that holds it, or set walclock.unrepresentable=null.")
	QuestDBNullUnsupported = define("QUESTDB_NULL_UNSUPPORTED",
		"A value is NULL, and its column is BOOLEAN, BYTE or SHORT, which have no NULL.",
		"Change the column's type to INT.")
	QuestDBTimestampUnparsable = define("QUESTDB_TIMESTAMP_UNPARSABLE",
		"A field that is configured as a timestamp holds text in another format.",
		"Check timestamp.string.format.")
	QuestDBDesignatedTimestampInvalid = define("QUESTDB_DESIGNATED_TIMESTAMP_INVALID",
		"The field for the designated timestamp is missing, NULL, or outside the years 1970 to 9999.",
		"Check timestamp.field.name and timestamp.string.format, or name no field.")
	QuestDBValueRejected = define("QUESTDB_VALUE_REJECTED",
		"QuestDB rejected a value of a column.",
		"Give the column a type that holds the value.")
	QuestDBWriteRejected = define("QUESTDB_WRITE_REJECTED",
		"QuestDB rejected a write without naming a column.",
		"See QuestDB's log.")
)
