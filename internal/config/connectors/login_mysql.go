package connectors

import (
	"cmp"
	"net"
	"strings"

	driver "github.com/go-sql-driver/mysql"

	"github.com/walclock/walclock/internal/certs"
	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/sink/mysql"
)

// mysqlTLSParameters are those of MySQL's and MariaDB's JDBC drivers.
var mysqlTLSParameters = strings.Fields(`sslMode ssl-mode tls useSSL requireSSL verifyServerCertificate
	sslCa serverSslCert sslCert sslKey sslPassword trustCertificateKeyStoreUrl
	trustCertificateKeyStorePassword trustCertificateKeyStoreType trustStore trustStorePassword
	trustStoreType clientCertificateKeyStoreUrl clientCertificateKeyStorePassword
	clientCertificateKeyStoreType keyStore keyStorePassword keyStoreType`)

// readMySQLStores reads the stores that a URL's parameters name.
func readMySQLStores(k config.Keys, given map[string]string) (t certs.TLS) {
	source := func(passwordNames []string, names ...string) (sources []certs.Source) {
		passwords := []secretFunc{newStaticSecret("")}
		for _, name := range passwordNames {
			if given[name] != "" {
				passwords = []secretFunc{newStaticSecret(given[name])}
			}
		}
		for _, name := range names {
			path := strings.TrimPrefix(strings.TrimPrefix(given[strings.ToLower(name)], "file://"), "file:")
			sources = append(sources,
				newFileStore(k, jdbcURLKey, k.FullName(jdbcURLKey)+" ("+name+")", path, passwords...)...)
		}
		return sources
	}
	t.Roots = source([]string{"trustcertificatekeystorepassword", "truststorepassword"}, "sslCa", "serverSslCert",
		"trustCertificateKeyStoreUrl", "trustStore")
	t.Identity = source([]string{"sslpassword", "clientcertificatekeystorepassword", "keystorepassword"}, "sslKey",
		"sslCert", "clientCertificateKeyStoreUrl", "keyStore")
	return t
}

func readMySQLTLSMode(k config.Keys, given map[string]string, hasRoots bool) mysql.TLSMode {
	is := func(name, value string) bool { return strings.EqualFold(given[name], value) }
	switch name := cmp.Or(given["sslmode"], given["ssl-mode"], given["tls"]); {
	case name != "":
		mode, ok := mysqlTLSModes[strings.ReplaceAll(strings.ToLower(name), "-", "_")]
		if !ok {
			k.Reject(jdbcURLKey, "has the sslMode %q: use DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY",
				name)
		}
		return mode
	case is("usessl", "false"):
		return mysql.TLSDisabled
	case is("verifyservercertificate", "true") || hasRoots:
		return mysql.TLSVerifyCA
	case is("usessl", "true") || is("requiressl", "true"):
		return mysql.TLSRequired
	}
	return mysql.TLSPreferred
}

var mysqlTLSModes = map[string]mysql.TLSMode{
	"preferred":       mysql.TLSPreferred,
	"disabled":        mysql.TLSDisabled,
	"disable":         mysql.TLSDisabled,
	"false":           mysql.TLSDisabled,
	"required":        mysql.TLSRequired,
	"trust":           mysql.TLSRequired,
	"skip_verify":     mysql.TLSRequired,
	"verify_ca":       mysql.TLSVerifyCA,
	"verify_identity": mysql.TLSVerifyIdentity, "verify_full": mysql.TLSVerifyIdentity, "true": mysql.TLSVerifyIdentity,
}

func (u jdbcURL) buildMySQLConfig(k config.Keys, current secretFunc) mysql.Config {
	given := u.checkParameters(k, mysqlTLSParameters, ignoredMySQLParameters)
	stores := readMySQLStores(k, given)
	cfg := mysql.Config{
		Addr: u.hosts, User: u.user, Database: u.database, TLS: readMySQLTLSMode(k, given, stores.Roots != nil),
	}
	if _, _, err := net.SplitHostPort(cfg.Addr); err != nil {
		cfg.Addr += ":3306"
	}
	if u.database == "" || strings.Contains(u.hosts, ",") {
		k.Reject(jdbcURLKey, "must name one host and a database, as in jdbc:mysql://HOST:3306/DATABASE")
	}
	switch cfg.TLS {
	case mysql.TLSDisabled:
		stores = certs.TLS{}
	case mysql.TLSPreferred, mysql.TLSRequired:
		stores.Verify = certs.VerifyNone
	case mysql.TLSVerifyCA:
		stores.Verify = certs.VerifyCA
	}
	k.AddError(stores.Check())
	host, _, _ := net.SplitHostPort(cfg.Addr)
	cfg.RefreshCredentials = func(settings *driver.Config) (err error) {
		if cfg.TLS != mysql.TLSDisabled {
			settings.TLS = stores.NewClientConfig(host)
		}
		settings.Passwd, err = current()
		return err
	}
	return cfg
}
