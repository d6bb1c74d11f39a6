package connectors

import (
	"maps"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/walclock/walclock/internal/config"
)

func parseWorker(values map[string]string) (Worker, error) {
	plan, err := Parse([]config.Section{{Values: values}})
	return plan.Worker, err
}

func TestReadAdmin_NonLoopbackRequiresPassword(t *testing.T) {
	for listeners, isAllowed := range map[string]bool{
		"http://127.0.0.1:1": true, "HTTP://LocalHost:1": true, "http://[::1]:1": true, "": true,
		"http://:1": false, "http://0.0.0.0:1": false, "http://[::]:1": false, "http://192.0.2.1:1": false,
		"http://localhost.example:1": false, "http://localhost:1, http://worker:2": false,
	} {
		if _, err := parseWorker(map[string]string{"listeners": listeners}); isAllowed != (err == nil) ||
			!isAllowed && !strings.Contains(err.Error(), "walclock.admin.password") {
			t.Errorf("%s with no password returned %v", listeners, err)
		}
		if _, err := parseWorker(map[string]string{
			"listeners": listeners, "walclock.admin.password": "open-sesame",
		}); err != nil {
			t.Errorf("%s with a password returned %v", listeners, err)
		}
	}
}

func TestRestoreSecrets_RoundTrip(t *testing.T) {
	keys := rapid.SampledFrom([]string{"database.password", "connection.url", "client.conf.string", "topics"})
	values := rapid.StringMatching(
		`(postgres://u:|http::addr=q;password=|jdbc:mysql://h/d\?password=)?[a-z*@;&/]{0,12}(@h/d)?`)
	rapid.Check(t, func(t *rapid.T) {
		stored := rapid.MapOf(keys, values).Draw(t, "stored")
		if actual, err := RestoreSecrets(config.MaskValues(stored), stored); err != nil || !maps.Equal(actual, stored) {
			t.Fatalf("got %v, %v", actual, err)
		}
	})
}

func TestRestoreSecrets_RejectsChangedAddress(t *testing.T) {
	stored := map[string]string{
		"database.password": "open-sesame", "database.hostname": "db", "database.sslmode": "verify-full",
	}
	for key, changesAddress := range map[string]bool{
		"database.hostname":                   true,
		"database.port":                       true,
		"database.sslmode":                    true,
		"database.sslrootcert":                true,
		"connection.url":                      true,
		"host":                                true,
		"tls":                                 true,
		"client.conf.string":                  true,
		"connector.class":                     true,
		"producer.override.bootstrap.servers": true,
		"consumer.override.security.protocol": true, "admin.override.sasl.oauthbearer.token.endpoint.url": true,
		"producer.override.sasl.jaas.config":  true,
		"value.converter.schema.registry.url": true,
		"Database.Hostname":                   true,
		"table.include.list":                  false,
		"transforms.host.type":                false,
		"database.sslpassword":                false,
		"snapshot.mode":                       false,
	} {
		sent := config.MaskValues(stored)
		sent[key] = "other"
		actual, err := RestoreSecrets(sent, stored)
		if changesAddress && (actual != nil || !strings.Contains(err.Error(), "give database.password again")) ||
			!changesAddress && actual["database.password"] != "open-sesame" {
			t.Errorf("changing %s returned %v, %v", key, actual, err)
		}
		sent["database.password"] = "given-again"
		if _, err := RestoreSecrets(sent, stored); err != nil {
			t.Errorf("changing %s and the password returned %v", key, err)
		}
	}
	sent := config.MaskValues(stored)
	delete(sent, "database.sslmode")
	if _, err := RestoreSecrets(sent, stored); err == nil {
		t.Error("the password is kept though the server is no longer verified")
	}
}
