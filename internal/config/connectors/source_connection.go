package connectors

import (
	"strconv"
	"strings"
	"time"

	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/internal/config"
)

func readSourceConnection(k config.Keys, c *settings.Config) {
	c.ReloadConnection = readSourceLogin(k).buildConnConfig
	var err error
	c.Connection, err = c.ReloadConnection()
	k.AddError(err)

	statements := k.ListText("database.initial.statements", ';',
		"SQL to run on each new connection, separated by semicolons. Write ;; for a semicolon itself.")
	for statement := range strings.SplitSeq(strings.ReplaceAll(statements, ";;", "\x00"), ";") {
		statement = strings.TrimSpace(statement)
		if statement != "" {
			c.InitialStatements = append(c.InitialStatements, strings.ReplaceAll(statement, "\x00", ";"))
		}
	}
	const hour = 3600 * 1000
	c.Timeout = time.Millisecond * time.Duration(k.Int("walclock.source.timeout.ms", 60000, 1000, hour,
		"How long the server may be unresponsive before walclock reconnects."))
	c.CatalogPollInterval = time.Millisecond * time.Duration(k.Int("walclock.catalog.poll.ms", 1000, 10, hour,
		"How often the catalog is polled for new tables and for "+
			"changes that have no row event."))
}

func readSourceLogin(k config.Keys) postgresLogin {
	port := strconv.Itoa(k.Int("database.port", 5432, 1, 65535, "The default port of the hosts."))
	hosts := k.Required("database.hostname",
		"The server, or several as host:port separated by commas, of which the primary is used.")
	if strings.Contains(hosts, "://") || strings.Contains(hosts, "@") {
		k.Reject("database.hostname", "is a URL: give only the host, and the rest under the other database.* keys")
		hosts = ""
	}
	settings := map[string]string{
		"user":   k.Required("database.user", "The role to connect as. It needs the REPLICATION attribute."),
		"dbname": k.Required("database.dbname", "The database to capture."),
		"sslmode": k.Choice("database.sslmode", "",
			"Whether and how TLS is used. By default `PGSSLMODE`, or else `prefer`.",
			"disable", "allow", "prefer", "require", "verify-ca", "verify-full"),
		"sslrootcert": k.String("database.sslrootcert", "",
			"A PEM file of the CAs that may sign the server's certificate, "+
				"or `system`."),
		"sslcert": k.String("database.sslcert", "", "A PEM or DER file of the client's certificate."),
		"sslkey": k.String("database.sslkey", "",
			"The client's key, as PEM, as DER (.pk8), or with its certificate as PKCS12."),
	}
	settings["host"], settings["port"] = splitHosts(hosts, port)
	if strings.Contains(settings["host"], ",") {
		settings["target_session_attrs"] = "primary"
	}
	getKey := func(setting string) string { return "database." + strings.Replace(setting, "host", "hostname", 1) }
	return newPostgresLogin(k, settings, getKey,
		k.Credential("database.password",
			"The role's password. By default `PGPASSWORD`, or the one in `PGPASSFILE` or `~/.pgpass`."),
		k.Credential("database.sslpassword", "The password of the client's key."))
}
