package connectors

import (
	"maps"
	"strings"
	"testing"

	"github.com/walclock/walclock/cdc/settings"
	"github.com/walclock/walclock/internal/config"
)

func readPostgresSource(extra map[string]string) (settings.Config, error) {
	values := map[string]string{
		"database.hostname": "db", "database.user": "u", "database.dbname": "shop", "topic.prefix": "p",
	}
	maps.Copy(values, extra)
	k := config.NewKeys(values)
	return ParsePostgresSource(k), k.Err()
}

func TestParsePostgresSource_AcceptsValueVariants(t *testing.T) {
	c, err := readPostgresSource(map[string]string{
		"database.hostname":     " a:5433 , [::1] ",
		"database.password":     `it's \ "x"`,
		"database.sslmode":      "Disable",
		"slot.name":             `"Shop"`,
		"table.whitelist":       ` "public"."Order Lines" , 'public.t\d{1,2}', PUBLIC\.Items`,
		"max.batch.size":        "8192",
		"snapshot.locking.mode": "shared",
	})
	if err != nil {
		t.Fatal(err)
	}
	conn := c.Connection
	if conn.Host != "a" || conn.Port != 5433 || conn.Fallbacks[0].Host != "::1" || conn.Fallbacks[0].Port != 5432 ||
		conn.Password != `it's \ "x"` || c.Slot != "shop" {
		t.Errorf("got %s:%d, %+v, slot %s", conn.Host, conn.Port, conn.Fallbacks[0], c.Slot)
	}
	for i, name := range []string{"public.Order Lines", "public.t12", "public.items"} {
		if pattern := c.Tables.Include[i]; !pattern.Match(name) || pattern.Match(name+"3") {
			t.Errorf("%s should match %s and no more", pattern.Text, name)
		}
	}
}

func TestParsePostgresSource_RejectsInvalidConfig(t *testing.T) {
	for key, value := range map[string]string{
		"plugin.name":                            "decoderbufs",
		"slot.name":                              "my-slot",
		"offset.mismatch.strategy":               "trust_slot",
		"snapshot.mode":                          "custom",
		"event.processing.failure.handling.mode": "skip",
		"converters":                             "x",
		"signal.enabled.channels":                "kafka",
		"skipped.operations":                     "r",
		"replica.identity.autoset.values":        "public.t:NOTHING",
		"message.key.columns":                    "public.t",
		"table.include.list":                     "(",
		"snapshot.select.statement.overrides":    "public.t", "column.mask.with.N.chars": "x", "topic.prefix": "a b",
		"database.hostname":                         "postgres://u:hunter2@db",
		"database.sslcert":                          "/missing",
		"column.mask.hash.v2.CRC.with.salt.hunter2": "x",
	} {
		_, err := readPostgresSource(map[string]string{key: value, "database.password": "hunter2"})
		if err == nil || !strings.Contains(err.Error(), key[:min(len(key), 9)]) ||
			strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s=%s gives: %v", key, value, err)
		}
	}
}

func TestParsePostgresSource_RejectsEmptySnapshotOverride(t *testing.T) {
	const key = "snapshot.select.statement.overrides"
	_, err := readPostgresSource(map[string]string{key: "public.t", key + ".public.t": ";"})
	if err == nil || !strings.Contains(err.Error(), key+".public.t is missing") {
		t.Errorf("error is %v, expected that the query is missing", err)
	}
}
