package errs

// The codes of name-based rules: masks, exclusions, field lists, predicates and timezone rules.
var (
	RuleUnmatched = define("RULE_UNMATCHED",
		"An entry of a transform or a field list has never matched a field, table or topic.",
		"Correct or remove the entry. For a column that is yet to be created, write a pattern that ends in `*`.")
	RuleRenameAmbiguous = define("RULE_RENAME_AMBIGUOUS",
		"A column or table that a rule protects, omits or filters may have been renamed, and the rule cannot follow.",
		"Add the new name to the rule, or make the other change that the message gives.")
	RuleEnvelopeFieldConflict = define("RULE_ENVELOPE_FIELD_CONFLICT",
		"One transform names both a column and a field of the envelope.",
		"Use a separate transform for the columns, or put `ExtractNewRecordState` first.")
)

// The codes of single message transforms.
var (
	TransformFieldNotFound = define("TRANSFORM_FIELD_NOT_FOUND",
		"A transform or a router names a field that the record does not have.",
		"Correct the name, or limit the transform to the topics that have the field with a predicate.")
	TransformFieldType = define("TRANSFORM_FIELD_TYPE",
		"A transform or a router names a field whose type it does not support.",
		"Name another field, or set the key that the message gives.")
	TransformNotStruct = define("TRANSFORM_NOT_STRUCT",
		"A transform requires a struct, and the record's key or value is not one.",
		"Check the converter and the order of the transforms, or limit the transform with a predicate.")
	TransformDuplicateField = define("TRANSFORM_DUPLICATE_FIELD",
		"A transform would produce two fields with the same name.",
		"Rename one of them.")
	TransformValueInvalid = define("TRANSFORM_VALUE_INVALID",
		"A value cannot be parsed, or is out of range for the transform's target type.",
		"Change the transform's format, unit or target type.")
	TransformValueMissing = define("TRANSFORM_VALUE_MISSING",
		"A transform or a router requires a value that the change does not contain, such as a column's old value.",
		"Set the table's `REPLICA IDENTITY` to `FULL`, or use a key column.")
	TransformKeyNotUnique = define("TRANSFORM_KEY_NOT_UNIQUE",
		"A transform would give different rows the same key.",
		"Build the key from unconverted columns that are unique, for example with `message.key.columns`.")
	TransformRegexpTimeout = define("TRANSFORM_REGEXP_TIMEOUT",
		"A regular expression exceeded its timeout on one name.",
		"Rewrite it without nested quantifiers.")
)

// The codes of time zone conversion.
var (
	TimezoneRuleInvalid = define("TIMEZONE_RULE_INVALID",
		"An entry of a timezone converter's `include.list` or `exclude.list` cannot be applied to a table.",
		"Change the entry as the message specifies.")
	TimezoneRowZoneInvalid = define("TIMEZONE_ROW_ZONE_INVALID",
		"A row's `timezone.field` column is NULL or is not a time zone.",
		"Set `timezone.fallback`, and correct the row.")
	TimezoneRulesChanged = define("TIMEZONE_RULES_CHANGED",
		"A zone's rules have changed in a year in which the connector has already converted or routed values.",
		"Set `walclock.zone.rules.accept` as the message specifies. To convert the earlier values again, "+
			"then run `walclock snapshot` for the tables that it lists.")
	TimezoneAmbiguousTime = define("TIMEZONE_AMBIGUOUS_TIME",
		"A local time is repeated or skipped in its zone, and `ambiguous.time` is `fail`.",
		"Set `ambiguous.time` to `earlier` or `later`.")
)

// The codes of topic routers.
var (
	RouterTopicInvalid = define("ROUTER_TOPIC_INVALID",
		"A router produced no topic name, or one that Kafka rejects.",
		"Change the router's format or column, or add a `RegexRouter` after it.")
	RouterTopicCollision = define("ROUTER_TOPIC_COLLISION",
		"Two different routes produce one topic name, or names that Kafka treats as equal.",
		"Add a separator to `topic.format`, or rename one topic with a `RegexRouter`.")
	RouterTopicLimit = define("ROUTER_TOPIC_LIMIT",
		"A router needs more topics than `max.topics`.",
		"Raise `max.topics`, or route by a value with fewer distinct values.")
	RouterYearOutOfRange = define("ROUTER_YEAR_OUT_OF_RANGE",
		"The timestamp that selects a row's topic is outside the allowed years.",
		"Change `timestamp.min.year` or `timestamp.max.year`, then correct the row.")
	RouterAutomaticSnapshot = define("ROUTER_AUTOMATIC_SNAPSHOT",
		"A table that is routed by commit time needs a snapshot, which would move its rows to the current topic.",
		"Set the router's `automatic.snapshot` to `append`, `skip` or `move`.")
	RouterOutboxUpdate = define("ROUTER_OUTBOX_UPDATE",
		"A row of an outbox table was updated.",
		"Set `table.op.invalid.behavior` to `warn` to skip updates.")
)
