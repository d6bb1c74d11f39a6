package connectors

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/sink/driver"
	"github.com/walclock/walclock/sink/mysql"
	"github.com/walclock/walclock/sink/postgres"
)

const jdbcURLKey = "connection.url"

// jdbcURL is a connection's URL with its login. No message about it quotes it, as it may hold the password.
type jdbcURL struct {
	scheme, hosts, database, user, password string
	parameters                              map[string]string
}

// jdbcTarget is a database as connection.url and the login name it. At most one of postgres and mysql is set.
type jdbcTarget struct {
	postgres func() (*pgconn.Config, error)
	mysql    *mysql.Config
	// parameters are the URL's, as given.
	parameters map[string]string
}

func readJDBCConnection(k config.Keys) jdbcTarget {
	k.Ignore("dialect.name", "connection.attempts", "connection.backoff.ms")
	k.RejectUnsupported("jdbc.credentials.provider.*",
		"give connection.user and connection.password, which may come from a config provider")
	u, current := readJDBCURL(k)
	target := jdbcTarget{parameters: u.parameters}
	switch u.scheme {
	case "":
	case "postgres", "postgresql":
		target.postgres = u.buildPostgresLogin(k, current).buildPgconnConfig
		_, err := target.postgres()
		k.AddError(err)
	case "mysql", "mariadb":
		target.mysql = new(u.buildMySQLConfig(k, current))
	default:
		k.Reject(jdbcURLKey,
			"is for another database: walclock supports jdbc:postgresql://, jdbc:mysql:// and jdbc:mariadb://")
	}
	return target
}

func readJDBCDatabase(k config.Keys) driver.Database {
	target := readJDBCConnection(k)
	switch {
	case target.postgres != nil:
		return postgres.New(target.postgres)
	case target.mysql != nil:
		return mysql.New(*target.mysql)
	}
	return nil
}

// readJDBCURL returns a URL with no scheme if it has been rejected, and the password.
func readJDBCURL(k config.Keys) (jdbcURL, secretFunc) {
	text := k.Required(jdbcURLKey, "The database, as a JDBC URL or as `postgres://` or `mysql://`.")
	user := k.String(k.ResolveAlias("connection.username", "connection.user"), "",
		"The user, also as `connection.user`, unless the URL names one.")
	getPassword := k.Credential("connection.password", "The password, unless the URL holds one.")
	getURL := k.GetEntry(jdbcURLKey).NewResolver()
	u, ok := parseJDBCURL(text)
	if !ok && text != "" {
		k.Reject(jdbcURLKey, "is not a URL such as jdbc:postgresql://HOST:PORT/DATABASE: in a password, "+
			"write / ? # %% as %%2F %%3F %%23 %%25")
	}
	u.user = cmp.Or(u.user, user)
	return u, func() (string, error) {
		text, err := getURL()
		if now, _ := parseJDBCURL(config.Unquote(text)); now.password != "" || err != nil {
			return now.password, err
		}
		return getPassword()
	}
}

func parseJDBCURL(text string) (u jdbcURL, ok bool) {
	if len(text) > 5 && strings.EqualFold(text[:5], "jdbc:") {
		text = text[5:]
	}
	// url.Parse rejects a list of hosts, so it is removed first.
	scheme, rest, _ := strings.Cut(text, "://")
	end := strings.IndexAny(rest+"/", "/?")
	start := strings.LastIndexByte(rest[:end], '@') + 1
	parsed, err := url.Parse(scheme + "://" + rest[:start] + "host" + rest[end:])
	var query url.Values
	if err == nil {
		query, err = url.ParseQuery(parsed.RawQuery)
	}
	if err != nil || start == end || parsed.Host != "host" || parsed.Fragment != "" ||
		strings.Contains(parsed.Path, "@") {
		return u, false
	}
	u = jdbcURL{
		scheme:     parsed.Scheme,
		hosts:      rest[start:end],
		database:   strings.TrimPrefix(parsed.Path, "/"),
		parameters: map[string]string{},
	}
	inURL, _ := parsed.User.Password()
	u.user = cmp.Or(query.Get("user"), parsed.User.Username())
	u.password = cmp.Or(query.Get("password"), inURL)
	for name := range query {
		if name != "user" && name != "password" {
			u.parameters[name] = strings.TrimSpace(query.Get(name))
		}
	}
	return u, true
}

// checkParameters returns the URL's parameters by lower-case name, and rejects those that are neither supported nor
// ignored.
func (u jdbcURL) checkParameters(k config.Keys, supported []string, ignored string) map[string]string {
	all := slices.Concat(supported, strings.Fields(ignored))
	values := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(u.parameters)) {
		if !slices.ContainsFunc(all, func(known string) bool { return strings.EqualFold(known, name) }) {
			k.Reject(jdbcURLKey, "has the parameter %s, which is not known: the nearest is %s", name,
				config.FindNearest(name, all))
		}
		values[strings.ToLower(name)] = u.parameters[name]
	}
	return values
}

// postgresParameters gives libpq's name for each of its own parameters and of the JDBC driver's.
var postgresParameters = map[string]string{
	"sslmode":         "sslmode",
	"sslrootcert":     "sslrootcert",
	"sslcert":         "sslcert",
	"sslkey":          "sslkey",
	"sslpassword":     "sslpassword",
	"sslsni":          "sslsni",
	"sslnegotiation":  "sslnegotiation",
	"channel_binding": "channel_binding",
	"channelBinding":  "channel_binding",
	"options":         "options", "passfile": "passfile", "target_session_attrs": "target_session_attrs",
	"application_name": "application_name", "ApplicationName": "application_name",
	"connect_timeout": "connect_timeout",
	"connectTimeout":  "connect_timeout",
	"search_path":     "search_path",
	"currentSchema":   "search_path",
}

const ignoredPostgresParameters = `reWriteBatchedInserts stringtype prepareThreshold
	preparedStatementCacheQueries preparedStatementCacheSizeMiB preferQueryMode binaryTransfer
	defaultRowFetchSize tcpKeepAlive tcpNoDelay socketTimeout loginTimeout cancelSignalTimeout autosave
	loggerLevel logServerErrorDetail assumeMinServerVersion loadBalanceHosts hostRecheckSeconds
	targetServerType charSet characterEncoding useUnicode`

func (u jdbcURL) buildPostgresLogin(k config.Keys, current secretFunc) postgresLogin {
	given := u.checkParameters(k, append(slices.Sorted(maps.Keys(postgresParameters)), "ssl", "sslfactory"),
		ignoredPostgresParameters)
	settings := map[string]string{"user": u.user, "dbname": u.database}
	hosts, _ := url.PathUnescape(u.hosts)
	settings["host"], settings["port"] = splitHosts(hosts, "")
	if settings["host"] == "" {
		k.Reject(jdbcURLKey, "must name a host, as in jdbc:postgresql://HOST:5432/DATABASE")
	}
	if strings.Contains(u.hosts, ",") {
		settings["target_session_attrs"] = "read-write"
	}
	if ssl, ok := given["ssl"]; ok && !strings.EqualFold(ssl, "false") {
		settings["sslmode"] = "verify-full"
		if strings.HasSuffix(given["sslfactory"], "NonValidatingFactory") {
			settings["sslmode"] = "require"
		}
	}
	for name, libpq := range postgresParameters {
		if value, ok := given[strings.ToLower(name)]; ok {
			settings[libpq] = value
		}
	}
	settings["sslmode"] = strings.ToLower(settings["sslmode"])
	return newPostgresLogin(k, settings, func(string) string { return jdbcURLKey }, current,
		newStaticSecret(given["sslpassword"]))
}

// Zones and character sets are among these because the sink sets its own, and no value depends on them.
const ignoredMySQLParameters = `rewriteBatchedStatements useServerPrepStmts cachePrepStmts
	prepStmtCacheSize prepStmtCacheSqlLimit useCompression allowPublicKeyRetrieval allowMultiQueries
	allowLoadLocalInfile autoReconnect tcpKeepAlive connectTimeout socketTimeout maxAllowedPacket useUnicode
	characterEncoding characterSetResults connectionCollation charset parseTime loc serverTimezone
	connectionTimeZone forceConnectionTimeZoneToSession preserveInstants useLegacyDatetimeCode
	useJDBCCompliantTimezoneShift useTimezone zeroDateTimeBehavior tinyInt1isBit nullCatalogMeansCurrent
	nullDatabaseMeansCurrent useCursorFetch useBulkStmts useLocalSessionState permitMysqlScheme
	enabledTLSProtocols tlsVersions`
