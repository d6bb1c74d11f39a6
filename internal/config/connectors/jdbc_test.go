package connectors

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/walclock/walclock/envelope"
	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/sink"
	"github.com/walclock/walclock/sink/mapping"
	"github.com/walclock/walclock/sink/mysql"
)

func newJDBCKeys(lines ...string) config.Keys {
	values := map[string]string{"connection.url": "jdbc:postgresql://db/reports"}
	for _, line := range lines {
		key, value, _ := strings.Cut(line, "=")
		values[key] = value
	}
	return config.NewKeys(values)
}

func TestParseJDBCSink_AliasesAreEquivalent(t *testing.T) {
	expected := sink.Config{
		TableFormat: "dw.${topic}",
		WriteMode:   mapping.WriteUpsert,
		KeyMode:     mapping.KeyRecordValue,
		KeyFields:   []string{"a", "b"},
		AutoCreate:  true, AutoEvolve: true, ValueColumn: "record_value", EpochsPerSecond: 1e6,
	}
	for _, k := range []config.Keys{
		newJDBCKeys("table.name.format=dw.${topic}", "insert.mode=UPSERT ", "pk.mode=record_value", "pk.fields=a, b",
			"auto.create=true",
			"auto.evolve=True", "fields.whitelist=c", "batch.size=3000", "connection.user=u", "db.timezone=UTC"),
		newJDBCKeys("collection.name.format='dw.${topic}'", "insert.mode=upsert", "primary.key.mode=record_value",
			"primary.key.fields=a,b",
			"schema.evolution=basic", "field.include.list=c", "use.time.zone=Asia/Tokyo", "connection.username=u"),
	} {
		actual, db := ParseJDBCSink(k, DebeziumJDBCSinkClass)
		isIncluded, _, err := actual.Fields.Select(&envelope.RecordSchema{}, []envelope.Field{{Name: "c"}, {Name: "d"}})
		if err != nil || !cmp.Equal(isIncluded, []bool{true, false}) {
			t.Errorf("the include list selects %v: %v", isIncluded, err)
		}
		actual.Fields = nil
		if diff := cmp.Diff(expected, actual); diff != "" || k.Err() != nil || db == nil {
			t.Errorf("%v\n%s", k.Err(), diff)
		}
	}
	insertConfig, _ := ParseJDBCSink(newJDBCKeys("insert.mode=insert"), confluentJDBCSinkClass)
	if insertConfig.TopicDots != mapping.DotsQualify || !insertConfig.IgnoreDeletes || !insertConfig.IgnoreTruncates {
		t.Errorf("Confluent's plain inserts give %+v", insertConfig)
	}
}

func TestParseJDBCSink_ErrorsOmitPassword(t *testing.T) {
	for expected, lines := range map[string][]string{
		"placeholder ${table}":         {"table.name.format=${table}"},
		"needs a key to delete by":     {"pk.mode=none", "delete.enabled=true"},
		"needs a key to find rows by":  {"pk.mode=none", "insert.mode=upsert"},
		"walclock.mode needs":          {"walclock.mode=history", "insert.mode=insert"},
		"three names":                  {"pk.mode=kafka", "pk.fields=a"},
		"db.timezone":                  {"db.timezone=Mars/Olympus"},
		"runs no Java":                 {"column.naming.strategy=com.example.Shouting"},
		"is for another database":      {"connection.url=jdbc:sqlserver://db/x?password=hush"},
		"is not a URL":                 {"connection.url=postgres://u:hush/hush@db/x"},
		"the nearest is currentSchema": {"connection.url=jdbc:postgresql://db/x?password=hush&currentScheme=a"},
		"sslmode is invalid":           {"connection.url=postgres://u:hush@db/x?sslmode=maybe"},
		"cannot be used":               {"connection.url=postgres://u:hush@db:port/x"},
		"one host and a database":      {"connection.url=mysql://u:hush@db"},
	} {
		k := newJDBCKeys(lines...)
		ParseJDBCSink(k, DebeziumJDBCSinkClass)
		if err := k.Err(); err == nil || !strings.Contains(err.Error(), expected) ||
			strings.Contains(err.Error(), "hush") {
			t.Errorf("%q returned %v, expected %q", lines, err, expected)
		}
	}
}

func TestParseJDBCURL_Forms(t *testing.T) {
	k := newJDBCKeys("connection.url=JDBC:postgresql://a:1,"+
		"b:2/my%20db?currentSchema=dw&sslmode=DISABLE&reWriteBatchedInserts=true&ApplicationName=a+b",
		"connection.user=u@x", "connection.password=p/@ '")
	pg, err := readJDBCConnection(k).postgres()
	if err != nil || k.Err() != nil {
		t.Fatal(err, k.Err())
	}
	actual := []string{
		pg.Host, pg.Fallbacks[0].Host, pg.Database, pg.User, pg.Password, pg.RuntimeParams["search_path"],
		pg.RuntimeParams["application_name"],
	}
	if diff := cmp.Diff([]string{"a", "b", "my db", "u@x", "p/@ '", "dw", "a b"}, actual); diff != "" {
		t.Error(diff)
	}

	for url, expected := range map[string]mysql.Config{
		"mysql://u:p%2F@db/x": {Addr: "db:3306", User: "u", Password: "p/", Database: "x"},
		"jdbc:mysql://db:1/x?user=u&password=p&useSSL=false&serverTimezone=UTC": {
			Addr: "db:1", User: "u", Password: "p", Database: "x", TLS: mysql.TLSDisabled,
		},
		"jdbc:mariadb://[::1]/x?sslMode=verify-ca": {
			Addr: "[::1]:3306", Database: "x", TLS: mysql.TLSVerifyCA,
		},
	} {
		k := newJDBCKeys("connection.url=" + url)
		actual := *readJDBCConnection(k).mysql
		login, err := actual.NewDriverConfig()
		if err != nil {
			t.Fatal(err)
		}
		actual.Password = login.Passwd
		actual.RefreshCredentials = nil
		if diff := cmp.Diff(expected, actual); diff != "" || k.Err() != nil {
			t.Errorf("%s: %v\n%s", url, k.Err(), diff)
		}
	}
}

func FuzzJDBCURL(f *testing.F) {
	for _, seed := range []string{"jdbc:postgresql://a,b/x?ssl", "mysql://u:p@h:1/d?tls=true", "postgres://@/", "://"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, url string) {
		k := newJDBCKeys("connection.url="+url, "connection.password=hush4hush")
		if db := readJDBCDatabase(k); db == nil && k.Err() == nil {
			t.Error("neither a database nor a config error")
		}
		if err := k.Err(); err != nil && strings.Contains(err.Error(), "hush4hush") &&
			!strings.Contains(url, "hush4hush") {
			t.Errorf("the message holds the password: %v", err)
		}
	})
}
