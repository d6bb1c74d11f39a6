package rest

import (
	"crypto/tls"
	"encoding/base64"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/walclock/walclock/internal/certs/certstest"
	"github.com/walclock/walclock/itest/servers"
)

func newBasicAuthHeader(credentials string) settings {
	return settings{"Authorization": "Basic " + base64.StdEncoding.EncodeToString([]byte(credentials))}
}

func writeFile(t *testing.T, name string, contents []byte) string {
	path := filepath.Join(t.TempDir(), name)
	servers.Must(t, os.WriteFile(path, contents, 0o600))
	return path
}

func TestAuth_RequiredExceptForHealth(t *testing.T) {
	f := newFixture(t)
	w := newWorker(t,
		servers.MergeSettings(f.newStandaloneConfig(), settings{
			"walclock.admin.user": "ops", "walclock.admin.password": "${env:ADMIN}",
		}))
	w.env = []string{"ADMIN=admin-password"}
	w.start().assertResponse(200, "GET", "/healthz", nil)
	for _, path := range []string{
		"/", "/connectors", "/metrics", "/status", "/ui/", "/healthz/../connectors", "/nonexistent",
	} {
		for _, c := range []client{
			w.client, w.withHeaders(newBasicAuthHeader("ops:")),
			w.withHeaders(newBasicAuthHeader("admin:admin-password")),
			w.withHeaders(newBasicAuthHeader("ops:admin-password!")),
		} {
			if actual := c.assertResponse(401, "GET", path, nil, `"error_code":401`); actual.header.Get(
				"WWW-Authenticate") == "" {
				t.Errorf("the response for %s has no WWW-Authenticate header", path)
			}
		}
	}
	customHostClient := w.withHeaders(settings{"Host": "walclock.example"})
	customHostClient.assertResponse(401, "GET", "/healthz", nil)
	customHostClient.withHeaders(newBasicAuthHeader("ops:admin-password")).
		assertResponse(200, "GET", "/connectors", nil)
}

func TestHTTPS_RequiresClientCertificate(t *testing.T) {
	f := newFixture(t)
	authority := certstest.NewAuthority("authority")
	w := newWorker(t, servers.MergeSettings(f.newStandaloneConfig(), settings{
		"listeners": "HTTPS://ADDR", "listeners.https.ssl.client.auth": "required",
		"listeners.https.ssl.keystore.location": writeFile(t, "worker.p12",
			authority.Issue("worker", "127.0.0.1").KeyStore("keystore-password")),
		"listeners.https.ssl.keystore.password":   "keystore-password",
		"listeners.https.ssl.truststore.location": writeFile(t, "ca.pem", authority.CertificatePEM()),
	}))
	plaintextClient := w.client
	operatorTLS := authority.Issue("operator").NewServerConfig(authority)
	w.url = "https://" + w.addr
	w.http = &http.Client{
		Transport: &http.Transport{
			TLSClientConfig: &tls.Config{RootCAs: operatorTLS.ClientCAs, Certificates: operatorTLS.Certificates},
		},
	}
	w.start().assertResponse(200, "GET", "/connectors", nil, "[]")
	noCertificateClient := w.client
	noCertificateClient.http = &http.Client{
		Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: operatorTLS.ClientCAs}},
	}
	for _, c := range []client{plaintextClient, noCertificateClient} {
		if actual, _ := c.sendRequest("GET", "/connectors", nil); actual.statusCode == http.StatusOK {
			t.Errorf("%s accepted a request without a client certificate: %s", c.url, actual.body)
		}
	}
}

func TestCrossOrigin_RequestsAreRejected(t *testing.T) {
	f := newFixture(t)
	w := newWorker(t,
		servers.MergeSettings(f.newStandaloneConfig(), settings{"walclock.admin.hosts": "Ops.Example:443"})).start()
	request := jsonObject{"name": f.sourceConfig["name"], "config": f.sourceConfig}
	for _, path := range []string{"/connectors", "/status", "/healthz", "/ui/"} {
		w.withHeaders(settings{"Host": "other.example:8083"}).
			assertResponse(403, "GET", path, nil, "walclock.admin.hosts")
	}
	w.withHeaders(settings{"Sec-Fetch-Site": "cross-site"}).assertResponse(403, "POST", "/connectors", request)
	w.withHeaders(settings{"Sec-Fetch-Site": "same-site"}).assertResponse(403, "POST", "/connectors", request)
	w.withHeaders(settings{"Origin": "http://other.example"}).assertResponse(403, "POST", "/connectors", request)
	w.withHeaders(settings{"Content-Type": "text/plain"}).assertResponse(415, "POST", "/connectors", request)
	for _, host := range []string{"localhost:1", "[::1]:1", "ops.example"} {
		actual := w.withHeaders(settings{"Host": host, "Origin": "http://other.example"}).
			assertResponse(200, "GET", "/connectors", nil, "[]")
		if actual.header.Get("Access-Control-Allow-Origin") != "" || actual.header.Get("X-Frame-Options") != "DENY" {
			t.Errorf("unexpected CORS or frame headers: %v", actual.header)
		}
	}
	w.withHeaders(settings{"Sec-Fetch-Site": "same-origin", "Origin": w.url}).
		assertResponse(201, "POST", "/connectors", request)
}

func TestRequests_InvalidInputIsRejectedWithCause(t *testing.T) {
	f := newFixture(t)
	w := newWorker(t, f.newStandaloneConfig()).start()
	w.assertResponse(413, "POST", "/connectors", strings.Repeat(" ", 1<<20+1), "larger than")
	w.assertResponse(400, "POST", "/connectors", f.sourceConfig, "config")
	w.assertResponse(400, "POST", "/connectors", jsonObject{"name": "a", "config": settings{}, "initial_state": "idle"},
		"PAUSED")
	w.assertResponse(400, "PUT", "/connectors/a/config", `{"a": `, "not valid JSON")
	w.assertResponse(400, "PUT", "/connectors/a/config", strings.Repeat("[", 100_000), "JSON")
	w.assertResponse(400, "PUT", "/connectors/a/config", "null", "connector.class is missing")
	w.assertResponse(404, "PATCH", "/connectors/a/config", settings{}, "not found")
	delete(f.sourceConfig, "name")
	w.assertResponse(400, "POST", "/connectors", jsonObject{"config": f.sourceConfig}, "name is missing")
	w.assertResponse(400, "PUT", "/connectors/a/config",
		servers.MergeSettings(f.sourceConfig, settings{"snapshot.mod": "never"}),
		"the nearest is snapshot.mode")
	for _, name := range []string{"a%0Ab", "%22a%22", "%20a", strings.Repeat("a", 201)} {
		w.assertResponse(400, "PUT", "/connectors/"+name+"/config", f.sourceConfig, "name")
	}
	w.assertResponse(200, "GET", "/connectors", nil, "[]")
	created := w.assertResponse(201, "POST", "/connectors", jsonObject{
		"name": " a/b é ", "config": f.sourceConfig, "initial_state": "paused",
	})
	w.assertResponse(200, "GET", created.header.Get("Location")+"/status/", nil, `"a/b é"`, "PAUSED")
}

func TestConfig_RoundTripPreservesSecrets(t *testing.T) {
	f := newFixture(t)
	w := newWorker(t, f.newStandaloneConfig()).start()
	delete(f.sinkConfig, "connection.password")
	f.sinkConfig["connection.url"] += "?password=" + f.targetDB.Password
	for _, config := range []settings{f.sourceConfig, f.sinkConfig} {
		path := "/connectors/" + config["name"]
		w.assertResponse(201, "POST", "/connectors", jsonObject{
			"name": config["name"], "config": config, "initial_state": "PAUSED",
		})
		w.assertResponse(200, "PUT", path+"/config", w.assertResponse(200, "GET", path+"/config", nil, "********").body)
		w.assertResponse(200, "PATCH", path+"/config", settings{"tasks.max": "1"})
		w.assertResponse(200, "GET", path+"/tasks", nil)
		w.assertResponse(202, "PUT", path+"/resume", nil)
	}
	f.waitUntilTableMatches()
	w.assertResponse(200, "GET", "/connectors?expand=info&expand=status", nil)
	w.assertResponse(200, "PUT", "/connector-plugins/PostgresConnector/config/validate", f.sourceConfig, "********")
	w.assertResponse(400, "PATCH", "/connectors/"+f.sinkConfig["name"]+"/config",
		settings{"connection.url": f.targetDB.JDBC + "2?password=********"}, "give the secret itself")
	w.assertResponse(400, "PATCH", "/connectors/"+f.sourceConfig["name"]+"/config",
		settings{"database.hostname": "localhost"},
		"give database.password again")
	if strings.Contains(w.Output(), servers.Password) {
		t.Error("the log contains a password")
	}
}

func TestConfig_ProvidersAreLimitedByWorkerAllowlist(t *testing.T) {
	f := newFixture(t)
	allowed := writeFile(t, "db.properties", []byte("user="+f.sourceDB.User))
	private := writeFile(t, "private.properties", []byte("key="+servers.Password))
	w := newWorker(t, servers.MergeSettings(f.newStandaloneConfig(), settings{
		"config.providers.env.param.allowlist.pattern": "SHOP_.*",
		"config.providers.file.param.allowed.paths":    filepath.Dir(allowed),
	}))
	w.env = []string{
		"SHOP_PASSWORD=" + servers.Password, "PRIVATE=" + servers.Password, "PGPASSWORD=" + servers.Password,
		"PGPASSFILE=" + writeFile(t, "pgpass", []byte("*:*:*:*:"+servers.Password)),
	}
	w.start()
	path := "/connectors/" + f.sourceConfig["name"]
	for text, change := range map[string]settings{
		"allowlist.pattern": {"database.password": "${env:PRIVATE}"},
		"allowed.paths":     {"database.password": "${file:" + private + ":key}"},
		"does not allow that path": {
			"database.password": "${file:" + filepath.Dir(allowed) + "/../" + filepath.Base(filepath.Dir(private)) +
				"/private.properties:key}",
		},
		"cannot be sent over REST":    {"config.providers.env.param.allowlist.pattern": ".*"},
		"walclock.rest.allowed.paths": {"database.sslmode": "verify-full", "database.sslrootcert": private},
	} {
		w.assertResponse(400, "PUT", path+"/config", servers.MergeSettings(f.sourceConfig, change), text)
		w.assertResponse(200, "PUT", "/connector-plugins/PostgresConnector/config/validate",
			servers.MergeSettings(f.sourceConfig, change), text)
	}

	delete(f.sourceConfig, "database.password")
	delete(f.sinkConfig, "connection.password")
	for _, config := range []settings{f.sourceConfig, f.sinkConfig} {
		w.createConnector(config)
		w.waitUntilContains("/connectors/"+config["name"]+"/status", "password authentication failed")
	}
	w.assertResponse(200, "PATCH", path+"/config",
		settings{"database.password": "${env:SHOP_PASSWORD}", "database.user": "${file:" + allowed + ":user}"},
		"${env:SHOP_PASSWORD}")
	f.kafka.WaitForRecords(t, 1, f.topic)
}

func TestReplicationLoop_LastStartedConnectorFails(t *testing.T) {
	f := newFixture(t)
	w := newWorker(t, f.newStandaloneConfig()).start()
	w.createConnector(f.sourceConfig)
	w.waitUntilState(f.sourceConfig["name"], "RUNNING")
	f.waitUntilSlotActive("true")
	w.createConnector(servers.MergeSettings(f.sinkConfig, settings{
		"connection.url":      f.sourceDB.JDBC,
		"connection.username": f.sourceDB.User,
		"connection.password": f.sourceDB.Password,
	}))
	const loopErrorCode = "[REPLICATION_LOOP]"
	w.waitUntilContains("/connectors/"+f.sinkConfig["name"]+"/status", "FAILED", loopErrorCode)
	w.assertResponse(204, "POST", "/connectors/"+f.sourceConfig["name"]+"/restart", nil)
	w.waitUntilContains("/connectors/"+f.sourceConfig["name"]+"/status", "FAILED", loopErrorCode)
}

func TestConfig_ConnectorClassFromProvider(t *testing.T) {
	f := newFixture(t)
	other := newFixture(t)
	w := newWorker(t,
		servers.MergeSettings(f.newStandaloneConfig(), settings{
			"config.providers.env.param.allowlist.pattern": "SHOP_.*",
		}))
	w.env = []string{"SHOP_CLASS=PostgresConnector"}
	w.start()
	w.createConnector(other.sourceConfig)
	w.createConnector(servers.MergeSettings(f.sourceConfig, settings{"connector.class": "${env:SHOP_CLASS}"}))
	f.kafka.WaitForRecords(t, 1, f.topic)
}
