package connectors

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// endpoint is a database that was named by URL.
type endpoint struct {
	kind     string            // postgres, mysql or questdb
	identity string            // identifies the database, whatever the credentials; hashed by deriveName
	keys     map[string]string // the connector's connection keys
}

const (
	sourceURLFormat = "postgres://USER:PASSWORD@HOST:PORT/DATABASE"
	// A parser's own message would quote the URL, password and all.
	escapeRemedy = "percent-encode any of :/?#@% in the password"
)

// sourceParameters are the parameters of a source URL, with Debezium's keys for them.
var sourceParameters = map[string]string{
	"sslmode": "database.sslmode", "sslrootcert": "database.sslrootcert", "sslcert": "database.sslcert",
	"sslkey": "database.sslkey", "sslpassword": "database.sslpassword",
	"user": "database.user", "password": "database.password", "host": "database.hostname", "port": "database.port",
	"dbname": "database.dbname",
}

func isPostgresURL(text string) bool {
	return strings.HasPrefix(text, "postgres://") || strings.HasPrefix(text, "postgresql://")
}

// hasUnescapedPassword reports whether an unescaped /, ? or # in a password has ended a URL's authority early. Parts of
// the password would be parsed as a port and a database, and appear in messages.
var hasUnescapedPassword = regexp.MustCompile(`^\w+://[^/?#@:]*:[^/?#@]*(/[^?]*|\?[^=]*|#.*)@`).MatchString

var hasPassword = regexp.MustCompile(`^\w+://[^/?#@:]*:[^/?#]+@|[?&]password=`).MatchString

// parsePostgresURL parses a URL without opening its certificates, which the connector validates.
func parsePostgresURL(text string) (*pgconn.Config, error) {
	separator := "?"
	if strings.Contains(text, "?") {
		separator = "&"
	}
	return pgconn.ParseConfig(strings.TrimSuffix(text, "&") + separator + "sslcertmode=disable&sslrootcert=")
}

// parseSourceEndpoint takes what the URL leaves out from libpq's variables and password file.
func parseSourceEndpoint(text string) (endpoint, error) {
	if !isPostgresURL(text) {
		return endpoint{}, errors.New("the source must be a PostgreSQL URL: " + sourceURLFormat)
	}
	parsed, err := parsePostgresURL(text)
	if err != nil || hasUnescapedPassword(text) {
		return endpoint{}, fmt.Errorf("the source URL is malformed: write it as %s, and %s", sourceURLFormat,
			escapeRemedy)
	}
	hosts := []string{parsed.Host}
	port := strconv.Itoa(int(parsed.Port))
	if slices.ContainsFunc(parsed.Fallbacks, func(f *pgconn.FallbackConfig) bool {
		return f.Host != parsed.Host || f.Port != parsed.Port
	}) {
		hosts = []string{net.JoinHostPort(parsed.Host, port)}
		for _, fallback := range parsed.Fallbacks {
			hosts = append(hosts, net.JoinHostPort(fallback.Host, strconv.Itoa(int(fallback.Port))))
		}
	}
	database := cmp.Or(parsed.Database, parsed.User)
	e := endpoint{kind: "postgres", identity: formatPostgresIdentity(parsed), keys: map[string]string{
		"connector.class":   postgresSourceClass,
		"database.hostname": strings.Join(slices.Compact(hosts), ","),
		"database.port":     port,
		"database.user":     parsed.User,
		"database.dbname":   database,
	}}
	// A password from anywhere else is left there, to be read again for each connection.
	if hasPassword(text) {
		e.keys["database.password"] = parsed.Password
	}
	_, query, _ := strings.Cut(text, "?")
	parameters, _ := url.ParseQuery(query)
	for name := range parameters {
		key, known := sourceParameters[name]
		if !known {
			return endpoint{}, fmt.Errorf("the source URL's parameter %q is not one of %s",
				name, strings.Join(slices.Sorted(maps.Keys(sourceParameters)), ", "))
		}
		e.keys[key] = cmp.Or(e.keys[key], parameters.Get(name))
	}
	return e, nil
}

func parseTargetEndpoints(urls []string, source endpoint) ([]endpoint, error) {
	var targets []endpoint
	for i, text := range urls {
		target, err := parseTargetEndpoint(text)
		switch {
		case err != nil:
			return nil, fmt.Errorf("target %d %w", i+1, err)
		case target.identity == source.identity:
			return nil, fmt.Errorf("target %d is the source database itself: name another database", i+1)
		case slices.ContainsFunc(targets, func(e endpoint) bool { return e.identity == target.identity }):
			return nil, fmt.Errorf("target %d is given twice", i+1)
		}
		targets = append(targets, target)
	}
	return targets, nil
}

func parseTargetEndpoint(text string) (endpoint, error) {
	address, err := url.Parse(text)
	if err != nil || hasUnescapedPassword(text) {
		return endpoint{}, errors.New("is not a URL: " + escapeRemedy)
	}
	jdbc := func(kind, defaultPort, tableName string) endpoint {
		return endpoint{
			kind: kind,
			identity: formatIdentity(kind, address.Hostname(), cmp.Or(address.Port(), defaultPort),
				strings.TrimPrefix(address.Path, "/")),
			keys: map[string]string{
				"connector.class":        DebeziumJDBCSinkClass,
				"connection.url":         text,
				"collection.name.format": tableName,
				"schema.evolution":       "basic",
			},
		}
	}
	switch {
	case isPostgresURL(text):
		e := jdbc("postgres", "5432", "${source.schema}.${source.table}")
		// The query or libpq's variables may set the host, port or database. The sink reports an invalid URL.
		if parsed, err := parsePostgresURL(text); err == nil {
			e.identity = formatPostgresIdentity(parsed)
		}
		return e, nil
	case address.Scheme == "mysql":
		return jdbc("mysql", "3306", "${source.table}"), nil
	case address.Scheme == "questdb":
		return parseQuestDBEndpoint(address)
	}
	return endpoint{}, errors.New("must start with postgres://, mysql:// or questdb://")
}

func parseQuestDBEndpoint(address *url.URL) (endpoint, error) {
	if address.Hostname() == "" || strings.Trim(address.Path, "/") != "" || address.RawQuery != "" {
		return endpoint{}, errors.New(
			"must be written questdb://HOST:9000; give anything more in the key client.conf.string, with --set")
	}
	port := cmp.Or(address.Port(), "9000")
	conf := "http::addr=" + net.JoinHostPort(address.Hostname(), port) + ";"
	if password, ok := address.User.Password(); ok {
		escape := strings.NewReplacer(";", ";;", "$", "$$").Replace
		conf += "username=" + escape(address.User.Username()) + ";password=" + escape(password) + ";"
	}
	return endpoint{
		kind: "questdb", identity: formatIdentity("questdb", address.Hostname(), port, ""), keys: map[string]string{
			"connector.class":    questDBSinkClass,
			"client.conf.string": conf,
			"table":              "${source.table}",
		},
	}, nil
}

func formatPostgresIdentity(c *pgconn.Config) string {
	return formatIdentity("postgres", c.Host, strconv.Itoa(int(c.Port)), cmp.Or(c.Database, c.User))
}

func formatIdentity(kind, host, port, database string) string {
	if host == "127.0.0.1" || host == "::1" {
		host = "localhost"
	}
	return kind + "://" + net.JoinHostPort(strings.ToLower(host), port) + "/" + database
}
