package errs

// The codes of the polling source.
var (
	PollConnectionRejected = define("POLL_CONNECTION_REJECTED",
		"The polled database rejected the login, or the database in the URL does not exist.",
		"Check connection.url, connection.user and connection.password.")
	PollTableNotFound = define("POLL_TABLE_NOT_FOUND",
		"A polled table does not exist, or connection.user cannot see it.",
		"Correct the name, or create the table and grant SELECT on it.")
	PollTableTypeExcluded = define("POLL_TABLE_TYPE_EXCLUDED",
		"table.whitelist names a relation whose type is not in table.types.",
		"Add the type to table.types.")
	PollNoTables = define("POLL_NO_TABLES",
		"The table lists and patterns select no table.",
		"Check the table lists, table.types, schema.pattern and catalog.pattern.")
	PollExclusionUnmatched = define("POLL_EXCLUSION_UNMATCHED",
		"An entry of table.blacklist or table.exclude.list matches no table, and is similar to the name of a "+
			"table that would be read.",
		"Correct or remove the entry.")
	PollTopicConflict = define("POLL_TOPIC_CONFLICT",
		"Two selected tables have the same unqualified name, and so the same topic.",
		"Select one of them, and read the other with a second connector.")
	PollQueryRejected = define("POLL_QUERY_REJECTED",
		"The database rejected the polling query.",
		"Correct the query or the configured names, or grant SELECT to connection.user.")
	PollQueryNotSelect = define("POLL_QUERY_NOT_SELECT",
		"The query has parameters, returns no columns, or writes or locks rows.",
		"Use a plain SELECT.")
	PollQueryDataError = define("POLL_QUERY_DATA_ERROR",
		"The query raised an error on a row's value.",
		"Run the query in a SQL client to see the value, and correct the value or the query.")
	PollSortMemory = define("POLL_SORT_MEMORY",
		"MySQL has too little memory to sort the polled rows.",
		"Index the mode's columns, or raise sort_buffer_size.")
	PollDuplicateColumn = define("POLL_DUPLICATE_COLUMN",
		"The query returns two columns of the same name.",
		"Give one of them an alias.")
	PollCursorColumnNotFound = define("POLL_CURSOR_COLUMN_NOT_FOUND",
		"The timestamp or incrementing column is not in the result, or the table has no auto-increment column.",
		"Correct timestamp.column.name or incrementing.column.name, or select the column in the query.")
	PollCursorColumnType = define("POLL_CURSOR_COLUMN_TYPE",
		"The timestamp or incrementing column has an unsupported type, or the timestamp columns mix types with "+
			"and without a time zone.",
		"Name other columns, or cast them in a query.")
	PollCursorColumnNullable = define("POLL_CURSOR_COLUMN_NULLABLE",
		"The timestamp or incrementing column is or may be NULL, and such rows are never read.",
		"Make it NOT NULL, give it a value in the query, or set validate.non.null=false.")
	PollCursorMappingAmbiguous = define("POLL_CURSOR_MAPPING_AMBIGUOUS",
		"No pattern, or more than one, of a column mapping matches a table.",
		"Make exactly one pattern match.")
	PollCursorChanged = define("POLL_CURSOR_CHANGED",
		"The timestamp or incrementing columns differ from those of the checkpoint.",
		"Revert the change, or rename the connector to read every row again.")
	PollSequenceCached = define("POLL_SEQUENCE_CACHED",
		"The incrementing column's sequence has a CACHE above 1, so ids are not assigned in order.",
		"Run ALTER SEQUENCE ... CACHE 1.")
	PollUnexpectedNull = define("POLL_UNEXPECTED_NULL",
		"A column that the database described as NOT NULL returned NULL.",
		"Restart the connector after an ALTER TABLE, or select NULLIF(column, NULL) in a query.")
	PollInvalidDate = define("POLL_INVALID_DATE",
		"A MySQL value is a zero date or another invalid date.",
		"Correct the value, or add zeroDateTimeBehavior=convertToNull to connection.url.")
	PollTimeOutOfRange = define("POLL_TIME_OUT_OF_RANGE",
		"A MySQL TIME value is negative or above 24 hours.",
		"Convert the column in a query or view, with CAST(... AS CHAR) or TIME_TO_SEC.")
	PollTimestampOutOfRange = define("POLL_TIMESTAMP_OUT_OF_RANGE",
		"A timestamp is infinite or overflows the unit of timestamp.granularity.",
		"Set timestamp.granularity=connect_logical.")
	PollAmbiguousTime = define("POLL_AMBIGUOUS_TIME",
		"A timestamp is repeated or skipped in db.timezone, and walclock.ambiguous.time is fail.",
		"Set walclock.ambiguous.time to earlier or later.")
	PollNumericNotInteger = define("POLL_NUMERIC_NOT_INTEGER",
		"A numeric column that numeric.mapping maps to an integer holds NaN.",
		"Correct the value, or set numeric.mapping=none.")
	PollMoneyScale = define("POLL_MONEY_SCALE",
		"The polled database's lc_monetary gives money a scale other than 2.",
		"Cast the column to numeric in a query or view.")
)
