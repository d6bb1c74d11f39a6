package errs

// The codes of the sink that do not depend on the target's database product.
var (
	SinkFenced = define("SINK_FENCED",
		"Another process has claimed the sink's checkpoint in the target.",
		"Run each connector in one process, or give the two connectors different names.")
	SinkRunning = define("SINK_RUNNING",
		"A command would remove the metadata of a sink that is running.",
		"Stop the sink, and run the command again.")
	SinkNeverStarted = define("SINK_NEVER_STARTED",
		"A command needs the sink's metadata tables, and the target has none.",
		"Start the pipeline with the same arguments.")
	SinkTableNameInvalid = define("SINK_TABLE_NAME_INVALID",
		"The table name format expands to an empty name, or has a source placeholder and the record names no "+
			"source table.",
		"Change the format, for example to `${topic}`.")
	SinkValueNotStruct = define("SINK_VALUE_NOT_STRUCT",
		"A record's value is not a struct, so it has no column names.",
		"Check `value.converter`, or wrap the value with the HoistField transform.")
	SinkNoFields = define("SINK_NO_FIELDS",
		"A record has no field to write.",
		"Check the sink's field include and exclude lists.")
	SinkColumnNameInvalid = define("SINK_COLUMN_NAME_INVALID",
		"A field has no name, or two fields have the same column name in the target.",
		"Rename the field with the ReplaceField transform.")
	SinkEpochInvalid = define("SINK_EPOCH_INVALID",
		"A field in `timestamp.fields.list` has a value that is not an integer Unix time.",
		"Remove the field from the list.")
	SinkKeyRequired = define("SINK_KEY_REQUIRED",
		"The write mode or `walclock.mode` needs a key, and the records have none.",
		"Give the source table a key, take one from the value with `pk.mode=record_value`, or use a mode that "+
			"needs none.")
	SinkKeyFieldsInvalid = define("SINK_KEY_FIELDS_INVALID",
		"The configured key fields do not match the record's key or value.",
		"Correct `pk.fields` or `primary.key.fields`.")
	SinkKeyValueMissing = define("SINK_KEY_VALUE_MISSING",
		"A key column is NULL in a record, or was not sent.",
		"Key the rows by columns that are never NULL and are in the source table's replica identity.")
	SinkKeyConverted = define("SINK_KEY_CONVERTED",
		"A key column is converted to a time zone with repeated hours, in which two keys would be equal.",
		"Take the key from the record's key, or set `converted.suffix`.")
	SinkOldRowMissing = define("SINK_OLD_ROW_MISSING",
		"A delete or update has neither a key nor the whole old row.",
		"Set `pk.mode`, or set REPLICA IDENTITY FULL on the source table. To log the records instead, set "+
			"`insert.mode=insert` and `delete.enabled=false`.")
	SinkOldRowTimeZone = define("SINK_OLD_ROW_TIME_ZONE",
		"The old and new rows of a table without a key are converted to different time zones.",
		"Apply the timezone rule to both `before` and `after`.")
	SinkNewRowMissing = define("SINK_NEW_ROW_MISSING",
		"An envelope that is not a delete has a null `after` field.",
		"Send only row changes to the sink.")
	SinkInsertIncomplete = define("SINK_INSERT_INCOMPLETE",
		"An update omits an unchanged TOAST value, and the sink writes it as an insert.",
		"Upsert by key, or set REPLICA IDENTITY FULL on the source table.")
	SinkBaseRowMissing = define("SINK_BASE_ROW_MISSING",
		"An update omits an unchanged TOAST value, and the target has no row with that key to take it from.",
		"Run `walclock snapshot` for the table. If updates are routed to other tables than their inserts, set "+
			"REPLICA IDENTITY FULL on the source table.")
	SinkTableMissing = define("SINK_TABLE_MISSING",
		"The target has no table for a record, and the sink may not create tables.",
		"Create the table, or set `auto.create=true` or `schema.evolution=basic`.")
	SinkTableNotVisible = define("SINK_TABLE_NOT_VISIBLE",
		"The sink's user cannot see a table that it has just created or altered.",
		"Grant the user its privileges on the table.")
	SinkTableNameConflict = define("SINK_TABLE_NAME_CONFLICT",
		"The target does not distinguish two table names, for example because it ignores case.",
		"Rename one of the tables with the table name format or a router.")
	SinkTableInUse = define("SINK_TABLE_IN_USE",
		"A source table would be written to a table that has the rows of another source table.",
		"Separate them with the table name format, drop the table, or set `walclock.merge.tables=true`.")
	SinkTableDropped = define("SINK_TABLE_DROPPED",
		"The target table of a captured table has been dropped or replaced, so it may lack earlier rows.",
		"Run `walclock snapshot` for the table, and restart the sink.")
	SinkTableDroppedNoSnapshot = define("SINK_TABLE_DROPPED_NO_SNAPSHOT",
		"The target table of polled rows or of another producer's records has been dropped or replaced, so it may "+
			"lack earlier rows.",
		"In PostgreSQL or MySQL, restore the table or create it empty, and restart the sink. In any target, reset the "+
			"connector's offsets or rename it, which writes all of its tables again from what the source still has.")
	SinkKeyColumnMissing = define("SINK_KEY_COLUMN_MISSING",
		"A key column is missing from the target table, or is generated there.",
		"Give the table an ordinary column of that name.")
	SinkEvolutionDisabled = define("SINK_EVOLUTION_DISABLED",
		"The source has added or renamed a column, and the sink may not alter tables.",
		"Make the same change in the target, or set `auto.evolve=true` or `schema.evolution=basic`.")
	SinkModeChanged = define("SINK_MODE_CHANGED",
		"A table was created with another `walclock.mode`.",
		"Restore the mode, or drop or rename the table and run `walclock snapshot`.")
	SinkTimeZoneChanged = define("SINK_TIME_ZONE_CHANGED",
		"A column holds values in one time zone, and the records have another.",
		"Restore the timezone rule, or run `walclock snapshot` for the table.")
	SinkSharedTableTruncate = define("SINK_SHARED_TABLE_TRUNCATE",
		"A source table was truncated, and its target table also has rows of other source tables.",
		"Delete its rows in the target manually, and set `truncate.enabled=false`.")
	SinkSharedTableErasure = define("SINK_SHARED_TABLE_ERASURE",
		"A column is newly protected, and its values cannot be erased in a table that several source tables "+
			"share.",
		"Drop the target table, and run `walclock snapshot` for every source table that shares it.")
)
