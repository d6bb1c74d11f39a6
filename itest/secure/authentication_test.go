package secure

import (
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/walclock/walclock/itest/servers"
)

// serveTLS starts an HTTPS server for handler that requires a client certificate.
func serveTLS(t *testing.T, handler http.Handler) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.TLS = trustedCA.Issue("server", "127.0.0.1").NewServerConfig(trustedCA)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server
}

func newUnsignedToken(subject string) string {
	encode := base64.RawURLEncoding.EncodeToString
	return encode([]byte(`{"alg":"none"}`)) + "." +
		encode(fmt.Appendf(nil, `{"sub":%q,"iat":%d,"exp":%d}`, subject, time.Now().Unix()-60,
			time.Now().Unix()+3600)) + "."
}

func newOAuthWorkerConfig(t *testing.T, b broker, secret string) settings {
	endpoint := serveTLS(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if id, clientSecret, _ := r.BasicAuth(); clientSecret != secretPrefix+"oauth" ||
			r.FormValue("grant_type") != "client_credentials" || r.FormValue("scope") != "kafka" {
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprintf(w, `{"error":"invalid_client","error_description":"%s is wrong"}`, clientSecret)
		} else {
			fmt.Fprintf(w, `{"access_token":%q,"expires_in":3600}`, newUnsignedToken(id))
		}
	}))
	jaas := fmt.Sprintf(`org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required clientId='app' `+
		`clientSecret='%s' scope='kafka' `+
		`extension_logicalCluster='lkc-1' ssl.truststore.location="%s" ssl.keystore.location="%s";`,
		secret, writeTempFile(t, "ca.pem", trustedCA.CertificatePEM()),
		writeTempFile(t, "app.p12", trustedCA.Issue("app").KeyStore("")))
	return servers.MergeSettings(b.newWorkerConfig(t, "OAUTHBEARER", jaas), settings{
		"sasl.oauthbearer.token.endpoint.url": endpoint.URL,
		"sasl.login.callback.handler.class": "org.apache.kafka.common.security.oauthbearer." +
			"OAuthBearerLoginCallbackHandler",
	})
}

func TestKafka_OAuthAndMutualTLS(t *testing.T) {
	b := newBroker(t)
	client := trustedCA.Issue("mutual")
	for user, worker := range map[string]settings{
		"app": newOAuthWorkerConfig(t, b, secretPrefix+"oauth"),
		"file": servers.MergeSettings(b.newWorkerConfig(t, "OAUTHBEARER", ""), settings{
			"sasl.oauthbearer.token.endpoint.url": "file:" +
				writeTempFile(t, "token", []byte(newUnsignedToken("file")+"\n")),
		}),
		"CN=mutual": {
			"listeners":                      "",
			"bootstrap.servers":              b.MutualAddr,
			"security.protocol":              "SSL",
			"ssl.keystore.type":              "PEM",
			"ssl.key.password":               secretPrefix + "key",
			"ssl.truststore.certificates":    joinLines(trustedCA.CertificatePEM()),
			"ssl.keystore.key":               joinLines(client.KeyPEM(secretPrefix + "key")),
			"ssl.keystore.certificate.chain": joinLines(client.CertificatePEM()),
		},
	} {
		t.Run(user, func(t *testing.T) {
			source, sourceConfig := newSource(t)
			b.allowSource(t, user, source.Name)
			runConfigs(t, nil, worker, sourceConfig)
			b.WaitForRecords(t, 2, source.Name+".public.orders")
		})
	}
}

func TestKafka_TopicCreationUsesAdminCredentials(t *testing.T) {
	b := newBroker(t)
	source, sourceConfig := newSource(t)
	b.setSCRAM(t, kadm.ScramSha512, "creator", secretPrefix+"creator")
	newTopicACLs := func() *kadm.ACLBuilder {
		return kadm.NewACLs().Topics(source.Name, "__walclock-log."+source.Name, "__walclock-checkpoint."+source.Name)
	}
	b.createACLs(t, "creator", kadm.ACLPatternPrefixed, newTopicACLs(), kadm.OpCreate, kadm.OpDescribeConfigs,
		kadm.OpAlterConfigs,
		kadm.OpDescribe)
	b.createACLs(t, "plain", kadm.ACLPatternPrefixed,
		newTopicACLs().TransactionalIDs("__walclock-checkpoint."+source.Name),
		kadm.OpWrite, kadm.OpRead)
	runConfigs(t, nil, b.newWorkerConfig(t, "PLAIN", formatJAASConfig("plain.Plain", "plain", servers.Password)),
		servers.MergeSettings(sourceConfig, settings{
			"admin.override.sasl.mechanism":   "SCRAM-SHA-512",
			"admin.override.sasl.jaas.config": formatJAASConfig("scram.Scram", "creator", secretPrefix+"creator"),
		}))
	b.WaitForRecords(t, 2, source.Name+".public.orders")
}

func joinLines(pem []byte) string { return strings.ReplaceAll(string(pem), "\n", " ") }

func TestKafka_ConfluentCloudConfigWithSchemaRegistry(t *testing.T) {
	b := newBroker(t)
	source, sourceConfig := newSource(t)
	b.allowSource(t, "plain", source.Name)
	registry := serveTLS(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "KEY" || password != secretPrefix+"registry" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, `{"id":7}`)
	}))
	worker := settings{
		"listeners":          "",
		"bootstrap.servers":  "SASL_SSL://" + b.SASLAddr,
		"client.dns.lookup":  "use_all_dns_ips",
		"session.timeout.ms": "45000",
		"acks":               "all",
		"value.converter":    "io.confluent.connect.avro.AvroConverter", "schema.registry.url": registry.URL,
		"basic.auth.credentials.source": "USER_INFO", "basic.auth.user.info": "KEY:" + secretPrefix + "registry",
		"schema.registry.ssl.keystore.location": writeTempFile(t, "registry.p12",
			trustedCA.Issue("client").KeyStore("")),
	}
	for _, prefix := range []string{
		"", "producer.", "consumer.", "admin.", "producer.confluent.monitoring.interceptor.",
	} {
		for key, value := range (settings{
			"security.protocol":                     "SASL_SSL",
			"sasl.mechanism":                        "PLAIN",
			"sasl.jaas.config":                      formatJAASConfig("plain.Plain", "plain", servers.Password),
			"ssl.endpoint.identification.algorithm": "https", "request.timeout.ms": "20000", "retry.backoff.ms": "500",
		}) {
			worker[prefix+key] = value
		}
	}
	// The config sets no trust store, so the CA must be among the system roots.
	roots := writeTempFile(t, "ca.pem", trustedCA.CertificatePEM())
	runConfigs(t, []string{"SSL_CERT_FILE=" + roots}, worker, sourceConfig)
	if value := b.WaitForRecords(t, 2, source.Name+".public.orders")[0].Value; !strings.HasPrefix(string(value),
		"\x00\x00\x00\x00\x07") {
		t.Errorf("%q does not start with the schema ID 7", value)
	}
}

func TestPollingSource_MySQLToQuestDBOverTLS(t *testing.T) {
	source, mysqlConfig := newMySQLTarget(t)
	source.Exec(t,
		"REVOKE INSERT, UPDATE, DELETE, CREATE, ALTER, DROP, CREATE TEMPORARY TABLES ON "+source.Name+".* FROM "+
			source.Name)
	source.Exec(t, "CREATE TABLE readings (id int PRIMARY KEY)")
	source.Exec(t, "INSERT INTO readings VALUES (1), (2)")
	questDB := servers.NewQuestDBDatabase(t)
	tlsProxy := serveTLS(t, httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: questDB.Addr}))
	process := runConfigs(t, nil, settings{"listeners": ""}, settings{
		"name":                     "poll",
		"connector.class":          "JdbcSourceConnector",
		"mode":                     "incrementing",
		"incrementing.column.name": "id",
		"topic.prefix":             questDB.Prefix,
		"connection.url":           mysqlConfig["connection.url"],
		"connection.user":          source.Name,
		"connection.password":      secretPrefix + "target",
	}, settings{
		"name": questDB.Prefix, "connector.class": "QuestDBSinkConnector", "walclock.source": "poll",
		"client.conf.string": fmt.Sprintf(
			"https::addr=%s;username=%s;password=%s;tls_roots=%s;tls_keystore=%s;tls_keystore_password=%sp12;",
			tlsProxy.Listener.Addr(), questDB.User, questDB.Password,
			writeTempFile(t, "ca.pem", trustedCA.CertificatePEM()),
			writeTempFile(t, "client.p12", trustedCA.Issue("client").KeyStore(secretPrefix+"p12")), secretPrefix),
	})
	waitUntilQueryReturns(t, process, questDB, "SELECT id FROM "+questDB.Prefix+"readings ORDER BY id", "[[1] [2]]")
}

func TestPollingSource_PostgresOverTLS(t *testing.T) {
	source, sourceConfig := newSource(t)
	source.Exec(t, "ALTER ROLE "+source.Name+" NOREPLICATION")
	target, sink := newPostgresTarget(t)
	process := runConfigs(t, nil, settings{"listeners": ""}, settings{
		"name":                     "poll",
		"connector.class":          "JdbcSourceConnector",
		"mode":                     "incrementing",
		"incrementing.column.name": "id",
		"connection.user":          source.Name, "connection.password": sourceConfig["database.password"],
		"connection.url": fmt.Sprintf("%s?sslmode=verify-full&sslrootcert=%s&sslkey=%s&sslpassword=%s",
			getBaseURL(source), sourceConfig["database.sslrootcert"], sourceConfig["database.sslkey"],
			sourceConfig["database.sslpassword"]),
	}, servers.MergeSettings(sink, settings{"walclock.source": "poll", "collection.name.format": "polled"}))
	waitUntilQueryReturns(t, process, target, "SELECT id FROM polled ORDER BY id", "[[1] [2]]")
}

func TestReplicate_LibpqEnvironmentAndPasswordFile(t *testing.T) {
	source, sourceConfig := newSource(t)
	target, sink := newPostgresTarget(t)
	passwords := writeTempFile(t, "pgpass",
		fmt.Appendf(nil, "*:*:*:%s:%ssource\n*:*:*:%s:%[2]starget\n", source.Name, secretPrefix, target.Name))
	args := []string{
		"replicate",
		fmt.Sprintf("postgres://%s@%s/%[1]s?sslkey=%[3]s", source.Name, source.Addr, sourceConfig["database.sslkey"]),
		strings.Replace(sink["connection.url"], "jdbc:postgresql://", "postgres://"+target.Name+"@", 1),
		"--name", source.Name, "--set", "publication.autocreate.mode=disabled",
	}
	env := []string{"PGPASSFILE=" + passwords, "PGSSLMODE=verify-full", "PGSSLPASSWORD=" + secretPrefix + "p12"}
	waitUntilOutputContains(t,
		runWalclock(t, append(env, "PGSSLROOTCERT="+writeTempFile(t, "ca.pem", untrustedCA.CertificatePEM())), args...),
		"unknown authority")
	waitUntilQueryReturns(t,
		runWalclock(t, append(env, "PGSSLROOTCERT="+sourceConfig["database.sslrootcert"]), args...), target,
		"SELECT count(*) FROM orders", "[[2]]")
}

func TestConnect_ReportsWrongCAHostOrPassword(t *testing.T) {
	b := newBroker(t)
	b.setSCRAM(t, kadm.ScramSha512, "known", secretPrefix+"known")
	_, sourceConfig := newSource(t)
	_, postgresSinkConfig := newPostgresTarget(t)
	_, mysqlSinkConfig := newMySQLTarget(t)
	otherCA := writeTempFile(t, "other.pem", untrustedCA.CertificatePEM())
	worker := b.newWorkerConfig(t, "SCRAM-SHA-512", formatJAASConfig("scram.Scram", "known", secretPrefix+"known"))
	useHostname := func(text string) string { return strings.Replace(text, "127.0.0.1", "localhost", 1) }
	merge := servers.MergeSettings
	newDirectConfigs := func(source, sink settings) []settings {
		return []settings{{"listeners": ""}, source, merge(sink, settings{"walclock.source": source["name"]})}
	}
	rewriteSinkURL := func(sink settings, change func(string) string) []settings {
		return newDirectConfigs(sourceConfig, merge(sink, settings{"connection.url": change(sink["connection.url"])}))
	}
	useUntrustedCA := func(url string) string {
		for _, parameter := range strings.Split(url, "&") {
			if name, _, _ := strings.Cut(parameter, "="); name == "sslrootcert" || name == "sslCa" {
				url = strings.Replace(url, parameter, name+"="+otherCA, 1)
			}
		}
		return url
	}
	const unknownAuthority, wrongHost = "unknown authority", "localhost"
	for name, testCase := range map[string]struct {
		configs  []settings
		expected []string
	}{
		"Kafka CA": {
			[]settings{merge(worker, settings{"ssl.truststore.location": otherCA}), sourceConfig},
			[]string{unknownAuthority, "ssl.truststore.location"},
		},
		"Kafka's host": {
			[]settings{merge(worker, settings{"bootstrap.servers": useHostname(b.SASLAddr)}), sourceConfig},
			[]string{"certificate", "match " + wrongHost},
		},
		"SCRAM's password": {
			[]settings{
				merge(worker, settings{
					"sasl.jaas.config": formatJAASConfig("scram.Scram", "known", secretPrefix+"no"),
				}), sourceConfig,
			},
			[]string{"SASL_AUTHENTICATION_FAILED", "sasl.jaas.config"},
		},
		"PLAIN's password": {
			[]settings{
				b.newWorkerConfig(t, "PLAIN", formatJAASConfig("plain.Plain", "plain", secretPrefix+"no")),
				sourceConfig,
			},
			[]string{"SASL_AUTHENTICATION_FAILED", "sasl.jaas.config"},
		},
		"OAuth's secret": {
			[]settings{newOAuthWorkerConfig(t, b, secretPrefix+"no"), sourceConfig}, []string{"401 invalid_client"},
		},
		"no ACL": {[]settings{worker, sourceConfig}, []string{"AUTHORIZATION_FAILED"}},
		"no TLS to Kafka": {
			[]settings{merge(worker, settings{"security.protocol": "SASL_PLAINTEXT"}), sourceConfig}, []string{"TLS"},
		},
		"source CA": {
			newDirectConfigs(merge(sourceConfig, settings{"database.sslrootcert": otherCA}), postgresSinkConfig),
			[]string{unknownAuthority, "sslrootcert"},
		},
		"source's host": {
			newDirectConfigs(merge(sourceConfig, settings{"database.hostname": "localhost"}), postgresSinkConfig),
			[]string{"certificate", "match " + wrongHost},
		},
		"source's password": {
			newDirectConfigs(merge(sourceConfig, settings{"database.password": secretPrefix + "no"}),
				postgresSinkConfig),
			[]string{"password"},
		},
		"PostgreSQL CA": {rewriteSinkURL(postgresSinkConfig, useUntrustedCA), []string{unknownAuthority}},
		"PostgreSQL verify-ca": {
			rewriteSinkURL(postgresSinkConfig, func(url string) string {
				return useUntrustedCA(strings.Replace(url, "verify-full", "verify-ca", 1))
			}),
			[]string{unknownAuthority, "sslrootcert"},
		},
		"PostgreSQL's host": {
			rewriteSinkURL(postgresSinkConfig, useHostname), []string{"certificate", "match " + wrongHost},
		},
		"PostgreSQL password": {
			newDirectConfigs(sourceConfig,
				merge(postgresSinkConfig, settings{"connection.password": secretPrefix + "no"})),
			[]string{"password"},
		},
		"MySQL CA":     {rewriteSinkURL(mysqlSinkConfig, useUntrustedCA), []string{unknownAuthority}},
		"MySQL's host": {rewriteSinkURL(mysqlSinkConfig, useHostname), []string{"certificate", "match " + wrongHost}},
		"MySQL's password": {
			newDirectConfigs(sourceConfig,
				merge(mysqlSinkConfig, settings{"connection.password": secretPrefix + "no"})),
			[]string{"password"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			waitUntilOutputContains(t, runConfigs(t, nil, testCase.configs...), testCase.expected...)
		})
	}
}
