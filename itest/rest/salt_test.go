package rest

import (
	"strings"
	"testing"

	"github.com/walclock/walclock/itest/servers"
)

func TestSalt_NeverInReplies(t *testing.T) {
	t.Parallel()
	const hashKey, salt = "column.mask.hash.v2.SHA-256.with.salt.", "pepper"
	f := newFixture(t)
	w := newWorker(t, f.newStandaloneConfig()).start()
	config := servers.MergeSettings(f.sourceConfig, settings{hashKey + salt: "public.items.note"})
	path := "/connectors/" + config["name"]
	validatePath := "/connector-plugins/PostgresConnector/config/validate"
	responses := []response{
		w.assertResponse(200, "PUT", validatePath, config, hashKey+"********"),
		w.assertResponse(201, "POST", "/connectors", jsonObject{
			"name": config["name"], "config": config, "initial_state": "STOPPED",
		}),
		w.assertResponse(200, "GET", "/connectors?expand=info&expand=status", nil, hashKey+"********"),
		w.assertResponse(200, "PUT", path+"/config", w.assertResponse(200, "GET", path+"/config", nil).body,
			hashKey+"********"),
		w.assertResponse(200, "PATCH", path+"/config", settings{hashKey + salt: "public.items.other"},
			"public.items.other"),
		w.assertResponse(400, "PATCH", path+"/config", settings{hashKey + "${env:HOME}": "public.items.note"},
			"allowlist.pattern"),
		w.assertResponse(400, "PATCH", path+"/config", settings{"x" + hashKey + salt: "public.items.note"},
			"not a known key"),
	}
	for _, actual := range responses {
		if strings.Contains(actual.body, salt) {
			t.Errorf("a response contains the salt: %s", actual.body)
		}
	}
	if strings.Contains(w.Output(), salt) {
		t.Error("the log contains the salt")
	}
}
