package connectors

import (
	"fmt"
	"strings"
	"testing"

	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/sink/questdb"
)

func readQuestDB(values map[string]string) (*questdb.Database, error) {
	k := config.NewKeys(values)
	_, db := ParseQuestDBSink(k)
	return db.(*questdb.Database), k.Err()
}

func TestParseQuestDBSink_Addresses(t *testing.T) {
	t.Setenv("QUEST_PASSWORD", "hush")
	t.Setenv("QDB_CLIENT_CONF", "http::addr=from-env;")
	for _, test := range []struct{ key, value, expected string }{
		{"client.conf.string", "http::addr=q:9001;", "[q:9001] false  "},
		{
			"client.conf.string", ` "HTTPS::Addr = q ; username=ann;password=a;;b$$;auto_flush_rows=5" `,
			"[q:9000] true ann a;b$",
		},
		{
			"client.conf.string", "http::addr=[::1],b:1;addr=c;user=u;password=${QUEST_PASSWORD};",
			"[[::1]:9000 b:1 c:9000] false u hush",
		},
		{"client.conf.string", "tcp::addr=q:9009;", "[q:9000] false  "},
		{"host", "localhost:9009", "[localhost:9000] false  "},
		{"table", "t", "[from-env:9000] false  "},
	} {
		db, err := readQuestDB(map[string]string{test.key: test.value})
		if actual := fmt.Sprintf("%v %t %s %s", db.Addrs, db.TLS != nil, db.Username,
			db.Password); err != nil || actual != test.expected {
			t.Errorf("%s=%s: got %q, %v, expected %q", test.key, test.value, actual, err, test.expected)
		}
	}
}

func TestParseQuestDBSink_RejectsInvalidConfig(t *testing.T) {
	for _, test := range []struct{ key, value, expected string }{
		{"client.conf.string", "http://q:9000", "must start with http::"},
		{"client.conf.string", "http::addr=http://q:9000;", "HOST:PORT"},
		{"client.conf.string", "http::password=hush;", "has no addr"},
		{"client.conf.string", "http::addr=q;password=a;hush;", "number 3"},
		{"client.conf.string", "http::addr=q;password=a;hush=b;", "is not known"},
		{"client.conf.string", "http::addr=q;tls_verify=on;", "https::"},
		{"client.conf.string", "https::addr=q;tls_roots=missing.jks;", "cannot be read"},
		{"client.conf.string", "tcps::addr=q;token=hush;", "TCP port"},
		{"client.conf.string", "http::addr=${WALCLOCK_UNSET};", "not set"},
		{"host", "q", "cannot be given with host"},
		{"token", "hush", "TCP port"},
		{"table", "${offset}", "${offset}"},
		{"table", "${source.table}_${key}", "only ${topic}"},
		{"timestamp.string.format", "yyyy-QQ", `"QQ"`},
	} {
		values := map[string]string{"client.conf.string": "http::addr=q;"}
		values[test.key] = test.value
		if _, err := readQuestDB(values); err == nil || !strings.Contains(err.Error(), test.expected) ||
			strings.Contains(err.Error(), "hush") {
			t.Errorf("%s=%s: got %v, expected %q and no secret", test.key, test.value, err, test.expected)
		}
	}
}

func FuzzQuestDBPasswordRoundTrip(f *testing.F) {
	f.Add(";a=b;; ${c}")
	f.Fuzz(func(t *testing.T, password string) {
		var db questdb.Database
		_, err := parseQuestDBConf("http::addr=q;password="+strings.NewReplacer(";", ";;", "$", "$$").Replace(password)+
			";", nil, &db)
		if err != nil || db.Password != password {
			t.Fatalf("%q came out as %q, %v", password, db.Password, err)
		}
	})
}
