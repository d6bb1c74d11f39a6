package errs

// The codes of the record model: limits, values and keys.
var (
	RecordNestingTooDeep = define("RECORD_NESTING_TOO_DEEP",
		"A key, value or schema exceeds the limit on nesting depth.",
		"Flatten the record, or send the inner part as a string.")
	RecordTooManyFields = define("RECORD_TOO_MANY_FIELDS",
		"A schema exceeds the limit on fields, which counts all of its structs together.",
		"Send data that has variable member names as a string or a map.")
	RecordSchemaTooLarge = define("RECORD_SCHEMA_TOO_LARGE",
		"The text of an Avro schema, or of the schema in a JSON record, exceeds the size limit.",
		"Split the record, or shorten the names, docs and defaults in the schema.")
	RecordValueTooLarge = define("RECORD_VALUE_TOO_LARGE",
		"A key or value has too many items, or would expand to hundreds of times its encoded size.",
		"Split its arrays over several records.")
	ValueMalformed = define("VALUE_MALFORMED",
		"A value cannot be parsed as the type of its column or field.",
		"Correct the value at its source, or exclude the column.")
	ValueNotUTF8 = define("VALUE_NOT_UTF8",
		"A text value from PostgreSQL is not valid UTF-8.",
		"Correct the value, or exclude the column.")
	KeyColumnMasked = define("KEY_COLUMN_MASKED",
		"A rule masks a key column with a constant, so different rows would have the same key.",
		"Hash the column instead, or choose other key columns with `message.key.columns`.")
	KeyColumnExposed = define("KEY_COLUMN_EXPOSED",
		"A rule masks or omits a column in the value, but the key would still contain it in clear text.",
		"Hash the column on the source, or choose other key columns with `message.key.columns`.")
	ConnectTypeUnsupported = define("CONNECT_TYPE_UNSUPPORTED",
		"A field's logical type cannot be represented in the Kafka Connect type that its schema declares.",
		"Correct the schema in the producer, or the transform that changes the field's type.")
	ZoneRulesUnverified = define("ZONE_RULES_UNVERIFIED",
		"A timestamp is in a year for which this worker's time zone rules may differ from those of the source or of "+
			"another worker.",
		"Convert in the source connector, give every worker the same tzdata, or set `walclock.zone.rules=worker`.")
)

// The codes of converters and record headers.
var (
	RecordMalformed = define("RECORD_MALFORMED",
		"A Kafka record's key or value is not valid for the configured converter, or does not match its schema.",
		"Set the converter that the producer uses, or skip such records with `errors.tolerance=all`.")
	RecordHeaderInvalid = define("RECORD_HEADER_INVALID",
		"A `walclock.shape` or `walclock.event` header cannot be parsed, because another program has written it.",
		"Remove the header in that program, or skip the record.")
	ConverterSchemasMismatch = define("CONVERTER_SCHEMAS_MISMATCH",
		"The converter's `schemas.enable` does not match whether the JSON has a schema.",
		"Set `schemas.enable` to the value that the producer uses.")
	ConverterTypeUnsupported = define("CONVERTER_TYPE_UNSUPPORTED",
		"ByteArrayConverter requires bytes, or a record name strategy requires a struct, and the schema is not one.",
		"Use another converter or subject name strategy, or change the type with a transform.")
	AvroSchemaUnsupported = define("AVRO_SCHEMA_UNSUPPORTED",
		"A record's registered schema is malformed, recursive, incomplete or not Avro.",
		"Correct the schema in the producer, or skip such records with `errors.tolerance=all`.")
	AvroValueUnrepresentable = define("AVRO_VALUE_UNREPRESENTABLE",
		"A required Avro field has a NULL, or a value that its type cannot represent, such as a NaN decimal.",
		"Choose a handling mode that represents the value, make the column nullable, or use JsonConverter.")
	AvroFieldNameInvalid = define("AVRO_FIELD_NAME_INVALID",
		"A field's name has a character that Avro does not allow.",
		"Set `field.name.adjustment.mode=avro` on the connector, or `scrub.invalid.names=true` on the converter.")
)

// The codes of the schema registry client.
var (
	RegistryURLInvalid = define("REGISTRY_URL_INVALID",
		"The converter has no `schema.registry.url`, or the URL has the wrong scheme.",
		"Correct `schema.registry.url`.")
	RegistryCertificateUntrusted = define("REGISTRY_CERTIFICATE_UNTRUSTED",
		"The schema registry's TLS certificate cannot be verified.",
		"Add its certificate authority to the converter's `schema.registry.ssl.truststore.location`.")
	RegistryAuthFailed = define("REGISTRY_AUTH_FAILED",
		"The schema registry rejects the credentials, or denies the operation.",
		"Check the converter's `basic.auth.user.info`, and that user's permissions.")
	RegistryRequestRejected = define("REGISTRY_REQUEST_REJECTED",
		"The schema registry responds with a client error that a retry cannot fix.",
		"Check the converter's `schema.registry.url`, and the response in the message.")
	RegistrySchemaIncompatible = define("REGISTRY_SCHEMA_INCOMPATIBLE",
		"A new schema is incompatible with an earlier version of its subject.",
		"Change the subject's compatibility level, or delete its earlier versions.")
	RegistrySchemaNotRegistered = define("REGISTRY_SCHEMA_NOT_REGISTERED",
		"The subject does not have the schema, and `auto.register.schemas` is false.",
		"Register the schema that the message gives, or set `auto.register.schemas=true`.")
	RegistrySchemaNotFound = define("REGISTRY_SCHEMA_NOT_FOUND",
		"The schema registry has no schema with the ID in a record.",
		"Set `schema.registry.url` to the registry that the producer uses.")
)
