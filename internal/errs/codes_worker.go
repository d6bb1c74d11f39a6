package errs

// The codes of the worker and of the commands check and verify.
var (
	StoredConfigInvalid = define("STORED_CONFIG_INVALID",
		"A stored connector config, which another worker may have accepted, is invalid on this worker.",
		"Fix the keys that the message names with PUT /connectors/NAME/config, or give this worker the files and "+
			"variables that the config refers to and restart the connector.")
	ConnectionPooler = define("CONNECTION_POOLER",
		"The address of a PostgreSQL source or target is that of a pooler which shares sessions among clients.",
		"Give the address and port of the PostgreSQL server itself.")
	ReplicationLoop = define("REPLICATION_LOOP",
		"A sink would write to a table whose changes it reads, so each row would be captured and written again.",
		"Name another target database, or write to tables that the source's table lists exclude.")
	SinkConfigChanged = define("SINK_CONFIG_CHANGED",
		"A sink's changed config gives new rows other columns, values, keys or tables than the existing rows have.",
		"Run `walclock snapshot` for the tables that the message names and start the sink again, or set "+
			"walclock.changed.config=keep to leave the existing rows as they are.")
	VerifyZoneUnknown = define("VERIFY_ZONE_UNKNOWN",
		"The source server, which computes the expected values for `walclock verify`, lacks a time zone.",
		"Update the source server's time zone database.")
	VerifyTextTimestamp = define("VERIFY_TEXT_TIMESTAMP",
		"A timezone rule applies to a text column, for which `walclock verify` cannot compute the expected value.",
		"Select the other tables with --table.")
)
