package connectors

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/walclock/walclock/internal/certs"
	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/internal/secret"
)

// postgresLogin holds the connection settings of a PostgreSQL server. Passwords and certificates are read at each call
// of buildConnConfig.
type postgresLogin struct {
	// settings uses libpq's names. Omitted ones come from libpq's variables and files, unless isIsolated is true.
	settings    map[string]string
	getPassword secretFunc
	// errorKey is the key that an error about conflicting settings names.
	errorKey string
	files    certs.TLS
	// isIsolated is true for a remote config, which must not use the host's own credentials.
	isIsolated bool
	// guards check a path that a setting gives.
	guards map[string]func(path string) error
}

// isolatedSettings override each of libpq's variables, and each file that it reads from the home directory.
var isolatedSettings = map[string]string{
	"host": "", "port": "", "dbname": "", "user": "", "password": "", "passfile": "", "connect_timeout": "0",
	"sslmode": "prefer", "sslrootcert": "", "sslcert": "", "sslkey": "", "sslpassword": "", "sslcertmode": "allow",
	"sslsni":               "1",
	"sslnegotiation":       "postgres",
	"target_session_attrs": "any",
	"channel_binding":      "prefer",
	"require_auth":         "",
}

// newPostgresLogin calls getKey to find the config key of a setting.
func newPostgresLogin(
	k config.Keys, settings map[string]string, getKey func(setting string) string, login, keyPassword secretFunc,
) postgresLogin {
	maps.DeleteFunc(settings, func(_, value string) bool { return value == "" })
	l := postgresLogin{
		errorKey:    k.FullName(getKey("*")),
		settings:    settings,
		getPassword: login,
		isIsolated:  k.IsRemoteConfig(),
		guards:      map[string]func(string) error{},
	}
	name := func(setting string) string {
		if key := k.FullName(getKey(setting)); !strings.HasSuffix(key, "url") {
			return key
		}
		return k.FullName(getKey(setting)) + " (" + setting + ")"
	}
	source := func(setting string, passwords ...secretFunc) []certs.Source {
		return newFileStore(k, getKey(setting), name(setting), settings[setting], passwords...)
	}
	if settings["sslmode"] == "disable" {
		settings["sslrootcert"] = ""
		settings["sslcert"] = ""
		settings["sslkey"] = ""
	}
	if settings["sslrootcert"] != "system" {
		l.files.Roots = source("sslrootcert")
	}
	if settings["sslkey"] != "" {
		keyPasswords := []secretFunc{keyPassword}
		if fromVariable := os.Getenv("PGSSLPASSWORD"); fromVariable != "" && !l.isIsolated {
			keyPasswords = append(keyPasswords, newStaticSecret(fromVariable))
		}
		l.files.Identity = append(source("sslkey", keyPasswords...), source("sslcert")...)
		settings["sslkey"] = ""
		settings["sslcert"] = ""
	}
	for _, setting := range []string{"host", "passfile"} {
		guard := k.GetEntry(getKey(setting)).NewPathGuard()
		name := name(setting)
		l.guards[setting] = func(path string) error {
			if err := guard(path); err != nil {
				return fmt.Errorf("%s %w", name, err)
			}
			return nil
		}
	}
	return l
}

func (l postgresLogin) buildConnConfig() (*pgx.ConnConfig, error) {
	settings := map[string]string{}
	if l.isIsolated {
		maps.Copy(settings, isolatedSettings)
	}
	maps.Copy(settings, l.settings)
	current, err := l.getPassword()
	if current != "" {
		settings["password"] = current
	}
	if err = cmp.Or(err, l.files.Check()); err == nil && settings["passfile"] != "" {
		err = l.guards["passfile"](settings["passfile"])
	}
	if err != nil {
		return nil, err
	}
	config, err := parsePostgresSettings(settings)
	if err != nil {
		return nil, fmt.Errorf("%s %w", l.errorKey, err)
	}
	secret.Register(config.Password)
	if l.isIsolated {
		maps.DeleteFunc(config.RuntimeParams, func(name, _ string) bool { return l.settings[name] == "" })
	}
	for _, server := range append([]*pgconn.FallbackConfig{{Host: config.Host, TLSConfig: config.TLSConfig}},
		config.Fallbacks...) {
		if network, _ := pgconn.NetworkAddress(server.Host, 0); network == "unix" {
			if err := l.guards["host"](server.Host); err != nil {
				return nil, err
			}
		}
		if server.TLSConfig != nil && l.files.Identity != nil {
			server.TLSConfig.GetClientCertificate = l.files.NewClientConfig().GetClientCertificate
		}
	}
	return config, nil
}

func parsePostgresSettings(settings map[string]string) (*pgx.ConnConfig, error) {
	var text strings.Builder
	quote := strings.NewReplacer(`\`, `\\`, `'`, `\'`)
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		text.WriteString(name + "='" + quote.Replace(settings[name]) + "' ")
	}
	config, err := pgx.ParseConfig(text.String())
	if err != nil { // it starts with the settings, passwords among them
		message := err.Error()
		return nil, errors.New("cannot be used" + message[strings.LastIndex(message, "`: ")+1:])
	}
	return config, nil
}

// buildPgconnConfig is buildConnConfig for a sink or a polling source.
func (l postgresLogin) buildPgconnConfig() (*pgconn.Config, error) {
	config, err := l.buildConnConfig()
	if err != nil {
		return nil, err
	}
	return &config.Config, nil
}

// splitHosts reads HOST:PORT,HOST:PORT as libpq's host and port settings.
func splitHosts(list, defaultPort string) (hosts, ports string) {
	var names, numbers []string
	for entry := range strings.SplitSeq(list, ",") {
		entry = config.Unquote(entry)
		if entry == "" {
			continue
		}
		host, port, err := net.SplitHostPort(entry)
		if err != nil {
			host = strings.Trim(entry, "[]")
			port = defaultPort
		}
		names = append(names, host)
		numbers = append(numbers, port)
	}
	ports = strings.Join(numbers, ",")
	if strings.Trim(ports, ",") == "" {
		ports = ""
	}
	return strings.Join(names, ","), ports
}
