package errs

// The codes of the Kafka client.
var (
	KafkaConfigInvalid = define("KAFKA_CONFIG_INVALID",
		"A Kafka client setting is invalid.",
		"Correct the key that the message names.")
	KafkaAuthenticationFailed = define("KAFKA_AUTHENTICATION_FAILED",
		"The broker rejects the SASL mechanism or the credentials.",
		"Check security.protocol, sasl.mechanism and sasl.jaas.config.")
	KafkaAuthorizationFailed = define("KAFKA_AUTHORIZATION_FAILED",
		"The Kafka user lacks an ACL on a topic, group, transactional ID or the cluster.",
		"Grant the ACL for the operation that the message names.")
	KafkaAcknowledgedRecordsLost = define("KAFKA_ACKNOWLEDGED_RECORDS_LOST",
		"A broker has lost records that it had acknowledged to the source.",
		"Repair the broker, restart walclock, and run `walclock snapshot`.")
	KafkaRecordTooLarge = define("KAFKA_RECORD_TOO_LARGE",
		"A record or record batch exceeds the topic's max.message.bytes.",
		"Raise max.message.bytes, or exclude the column with column.exclude.list.")
	KafkaTransactionTimeoutRejected = define("KAFKA_TRANSACTION_TIMEOUT_REJECTED",
		"The brokers' transaction.max.timeout.ms is below walclock's transaction timeout.",
		"Raise transaction.max.timeout.ms to the value in the message.")
	KafkaVersionUnsupported = define("KAFKA_VERSION_UNSUPPORTED",
		"A broker or a topic's record format is too old for transactions.",
		"Upgrade the brokers, or copy the records to a new topic.")
	KafkaCompressionUnsupported = define("KAFKA_COMPRESSION_UNSUPPORTED",
		"The broker does not support the compression codec.",
		"Change compression.type.")
	KafkaTopicInvalid = define("KAFKA_TOPIC_INVALID",
		"A topic name is invalid, or is that of one of Kafka's internal topics.",
		"Change topic.prefix, the router or the configured topic name.")
	KafkaRecordRejected = define("KAFKA_RECORD_REJECTED",
		"The broker rejects a record or its timestamp.",
		"Check the topic's settings and the host's system time.")
)

// The codes of the publisher, and of the topics that store configs and statuses.
var (
	KafkaTopicMissing = define("KAFKA_TOPIC_MISSING",
		"A topic does not exist, and topic.creation.enable is false.",
		"Create the topic.")
	KafkaTopicCreationRejected = define("KAFKA_TOPIC_CREATION_REJECTED",
		"The broker rejects the name or the settings of a new topic.",
		"Correct the keys that the message names, or create the topic yourself.")
	KafkaInternalTopicMisconfigured = define("KAFKA_INTERNAL_TOPIC_MISCONFIGURED",
		"A checkpoint, commit log, config or status topic has a partition count or cleanup.policy that can lose data.",
		"Apply the settings in the message.")
	KafkaRecordKeyMissing = define("KAFKA_RECORD_KEY_MISSING",
		"A record without a key is routed to a compacted topic.",
		"Set message.key.columns, or set the topic's cleanup.policy to delete.")
	KafkaCheckpointDeleted = define("KAFKA_CHECKPOINT_DELETED",
		"The checkpoint topic was deleted while the source was running.",
		"Restart walclock. It resumes from the slot, and may publish some changes twice.")
	KafkaProducerFenced = define("KAFKA_PRODUCER_FENCED",
		"Another process has taken over the source connector.",
		"Run one process for each connector name.")
	KafkaConfigRecordsLost = define("KAFKA_CONFIG_RECORDS_LOST",
		"The config topic has lost records that this worker had read.",
		"Save the configs from GET /connectors?expand=info, restart the workers, and recreate the connectors.")
)

// The codes of a sink's Kafka reader.
var (
	KafkaCommitLogGap = define("KAFKA_COMMIT_LOG_GAP",
		"Commit log entries expired, were deleted, or precede the sink's subscription to a topic.",
		"Run `walclock snapshot` on the source, and restart the sink once the snapshot has begun.")
	KafkaCommitLogMissing = define("KAFKA_COMMIT_LOG_MISSING",
		"A topic holds walclock's records, but their commit log does not exist or is not readable.",
		"Grant Read on the commit log topic, or set walclock.consistency=key.")
	KafkaRecordsLost = define("KAFKA_RECORDS_LOST",
		"Records expired, or their topic was deleted, before the sink read them.",
		"Run `walclock snapshot` if a walclock source writes the topic. Otherwise rename the sink.")
	KafkaPartitionTruncated = define("KAFKA_PARTITION_TRUNCATED",
		"A partition ends below the offset that the sink has read.",
		"Rename the sink, which then starts at the oldest remaining records.")
	KafkaTombstonesMissed = define("KAFKA_TOMBSTONES_MISSED",
		"Compaction may have removed tombstones before the sink read them.",
		"Run `walclock snapshot` if a walclock source writes the topic. Otherwise reload the table with a new sink.")
	KafkaRecordBatchUnreadable = define("KAFKA_RECORD_BATCH_UNREADABLE",
		"A record batch cannot be decompressed, or exceeds a size or header limit.",
		"Fix the producer, and delete the records up to that offset.")
	KafkaOrderingUnsupported = define("KAFKA_ORDERING_UNSUPPORTED",
		"A change needs ordering across partitions, which walclock.consistency=key does not provide.",
		"Read the table with the default consistency.")
	KafkaDeadLetterRejected = define("KAFKA_DEAD_LETTER_REJECTED",
		"The dead-letter topic rejects a record.",
		"Raise its max.message.bytes, and set its cleanup.policy to delete.")
	KafkaOffsetInvalid = define("KAFKA_OFFSET_INVALID",
		"A request to alter a sink's offsets names a partition or offset that cannot be set.",
		"Name an existing offset in a partition of an external producer that the sink has read.")
	KafkaGroupNotEmpty = define("KAFKA_GROUP_NOT_EMPTY",
		"The Kafka Connect consumer group of the sink's name still has members.",
		"Stop the Kafka Connect sink first.")
	KafkaTakeoverDeletesUnset = define("KAFKA_TAKEOVER_DELETES_UNSET",
		"The sink would resume from Kafka Connect's offsets with other defaults for deletes and truncates.",
		"Set the keys that the message names.")
)
