package connectors

import (
	"slices"

	"github.com/walclock/walclock/internal/config"
)

// The classes of the connectors. The two JDBC sinks have the same short name.
const (
	postgresSourceClass    = "io.debezium.connector.postgresql.PostgresConnector"
	pollingSourceClass     = "io.confluent.connect.jdbc.JdbcSourceConnector"
	DebeziumJDBCSinkClass  = "io.debezium.connector.jdbc.JdbcSinkConnector"
	confluentJDBCSinkClass = "io.confluent.connect.jdbc.JdbcSinkConnector"
	questDBSinkClass       = "io.questdb.kafka.QuestDBSinkConnector"
)

// connectorClasses puts Debezium's JDBC sink before Confluent's, so that their common short name means the one
// whose default table names suit the topics of a WAL source.
var connectorClasses = []string{
	postgresSourceClass, pollingSourceClass, DebeziumJDBCSinkClass, confluentJDBCSinkClass, questDBSinkClass,
}

// ListClasses returns the upstream classes that walclock implements.
func ListClasses() []string { return slices.Clone(connectorClasses) }

// FindClass returns a connector's whole class name, or "" if there is no such class.
func FindClass(given string) string { return findClass(config.Unquote(given), connectorClasses) }

// IsSourceClass reports whether a class, named in any way, reads a database.
func IsSourceClass(given string) bool {
	class := FindClass(given)
	return class == postgresSourceClass || class == pollingSourceClass
}

// findClass returns the first of the classes that was named, or "".
func findClass(given string, classes []string) string {
	if i := config.FindClassIndex(given, classes); i >= 0 {
		return classes[i]
	}
	return ""
}
