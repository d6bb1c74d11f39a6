package errs

// The codes of config files, keys and command-line arguments.
var (
	ConfigFileUnreadable = define("CONFIG_FILE_UNREADABLE",
		"A config file cannot be opened, is empty, is too large or is not UTF-8 text.",
		"Check the path, the file's permissions and its encoding.")
	ConfigSyntax = define("CONFIG_SYNTAX",
		"A config file is not valid properties, JSON or YAML, has too many keys, or repeats a list key.",
		"Correct the line or key that the message gives.")
	ConfigUnknownKey = define("CONFIG_UNKNOWN_KEY",
		"A config has a key that walclock does not read.",
		"Correct or remove the key. The message gives the nearest known key.")
	ConfigInvalidValue = define("CONFIG_INVALID_VALUE",
		"A key is missing, has an invalid value, conflicts with another key, or names a file that cannot be read.",
		"Change the key as the message specifies.")
	ConfigUnsupportedKey = define("CONFIG_UNSUPPORTED_KEY",
		"A config has a key of Kafka Connect or Debezium whose feature walclock does not have.",
		"Remove the key, and use the alternative that the message gives.")
	ConfigConnectorConflict = define("CONFIG_CONNECTOR_CONFLICT",
		"The configs of one process do not fit together: two share a name or a slot, one lacks `connector.class`, "+
			"or `walclock.source` names no available source.",
		"Change the configs that the message names.")
	ConfigInvalidArgument = define("CONFIG_INVALID_ARGUMENT",
		"A URL, `--name` or `--set` argument is invalid.",
		"Write the argument as the message specifies.")
)

// The codes of the credentials that a config gives a Kafka client.
var (
	KafkaCertificateRejected = define("KAFKA_CERTIFICATE_REJECTED",
		"A broker's TLS certificate cannot be verified.",
		"Add its CA to `ssl.truststore.location`, and connect by a host name that the certificate contains.")
	KafkaTokenRejected = define("KAFKA_TOKEN_REJECTED",
		"The OAuth token endpoint rejected the client's credentials.",
		"Check `sasl.oauthbearer.token.endpoint.url`, and the client's ID, secret and scope.")
)
