package connectors

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/walclock/walclock/internal/certs/certstest"
	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/internal/secret"
	"github.com/walclock/walclock/sink/questdb"
)

func parseAssignments(lines ...string) map[string]string {
	values := map[string]string{}
	for _, line := range lines {
		key, value, _ := strings.Cut(line, "=")
		values[key] = value
	}
	return values
}

var (
	aSource = []string{
		"name=a", "connector.class=PostgresConnector", "database.hostname=db", "database.user=u", "database.dbname=d",
		"topic.prefix=p",
	}
	aSink  = []string{"name=a", "connector.class=JdbcSinkConnector", "topics=t", "connection.url=postgres://u@db/d"}
	aQuest = []string{"name=a", "connector.class=QuestDBSinkConnector", "topics=t"}
)

// readConnectorKeys reads a connector, made of base and more, under a worker.
func readConnectorKeys(t *testing.T, remote bool, worker, base []string, more ...string) (config.Keys, *Source) {
	t.Helper()
	workerKeys := config.NewKeys(parseAssignments(worker...))
	w := Worker{inherited: readInherited(workerKeys)}
	if err := workerKeys.Err(); err != nil {
		t.Fatal(err)
	}
	values := parseAssignments(base...)
	maps.Copy(values, parseAssignments(more...))
	k := w.newConnectorKeys(config.Section{Values: values, IsRemote: remote})
	source, _ := readConnector(k)
	return k, source
}

func assertConfigError(t *testing.T, k config.Keys, expected string) {
	t.Helper()
	if err := k.Err(); expected == "" && err != nil ||
		expected != "" && (err == nil || !strings.Contains(err.Error(), expected)) {
		t.Errorf("got %v, expected %q", err, expected)
	}
}

func TestProviders_ResolveReferences(t *testing.T) {
	t.Setenv("APP_PASSWORD", "from env ${env:HOME}")
	path := writeFile(t, "db.properties", "\ufeffpassword = from file \r\n")
	dir := filepath.Dir(writeFile(t, "password", "from directory\n"))
	worker := []string{
		"config.providers=vault",
		"config.providers.vault.class=org.apache.kafka.common.config.provider.FileConfigProvider",
	}
	for value, expected := range map[string]string{
		"${env:APP_PASSWORD}":               "from env ${env:HOME}",
		`"${ENV: APP_PASSWORD }"`:           "from env ${env:HOME}",
		"a${other:b}":                       "a${other:b}",
		"${file:" + path + ":password}":     "from file",
		"<${vault:" + path + ":password}>":  "<from file>",
		"${directory:" + dir + ":password}": "from directory",
	} {
		k, source := readConnectorKeys(t, false, worker, aSource, "database.password="+value)
		assertConfigError(t, k, "")
		if source.Capture.Connection.Password != expected {
			t.Errorf("%s returned %q", value, source.Capture.Connection.Password)
		}
	}
	for value, expected := range map[string]string{
		"${env:APP_UNSET}":                        "is not set",
		"${file:" + path + "}":                    "${file:PATH:KEY}",
		"${file:" + path + ":other}":              "no such key",
		"${file:" + dir + ":key}":                 "not a plain file",
		"${directory:" + dir + ":../x}":           "no slash",
		strings.Repeat("${env:APP_PASSWORD}", 99): "more than 32",
	} {
		k, _ := readConnectorKeys(t, false, nil, aSource, "database.password="+value)
		assertConfigError(t, k, expected)
	}
	k, _ := readConnectorKeys(t, false, []string{"config.providers.env.param.allowlist.pattern=APP"}, aSource,
		"database.password=${env:APP_PASSWORD}")
	assertConfigError(t, k, "allowlist.pattern")
}

func TestRemoteConfig_EnforcesAllowlists(t *testing.T) {
	t.Setenv("APP_PASSWORD", "x")
	t.Setenv("PRIVATE", "x")
	t.Setenv("QDB_CLIENT_CONF", "http::addr=q;")
	ca := string(certstest.NewAuthority("ca").CertificatePEM())
	open := writeFile(t, "ca.pem", ca)
	private := writeFile(t, "ca.pem", ca)
	dir := filepath.Dir(open)
	if err := os.Symlink(filepath.Dir(private), dir+"/link"); err != nil {
		t.Fatal(err)
	}
	worker := []string{
		"config.providers.env.param.allowlist.pattern=APP_.*", "config.providers.directory.param.allowed.paths=" + dir,
		config.AllowedPathsKey + "=" + dir,
	}
	oauth := []string{"producer.override.security.protocol=SASL_SSL", "producer.override.sasl.mechanism=OAUTHBEARER"}
	for _, c := range []struct{ base, more []string }{
		{aSource, []string{"database.password=${env:VARIABLE}"}},
		{aSource, []string{"database.password=${directory:DIR:ca.pem}"}},
		{aSource, []string{"database.sslrootcert=DIR/ca.pem"}},
		{aSource, []string{"database.hostname=DIR"}},
		{
			aSource,
			[]string{"producer.override.security.protocol=SSL", "producer.override.ssl.truststore.location=DIR/ca.pem"},
		},
		{aSource, append(oauth, "producer.override."+tokenEndpointKey+"=file:DIR/ca.pem")},
		{aSource, append(oauth, "producer.override."+tokenEndpointKey+"=https://idp",
			`producer.override.sasl.jaas.config=M required clientId=a clientSecret=b `+
				`ssl.truststore.location="DIR/ca.pem";`)},
		{
			aSource,
			[]string{
				"value.converter=AvroConverter", "value.converter.schema.registry.url=https://r",
				"value.converter.schema.registry.ssl.truststore.location=DIR/ca.pem",
			},
		},
		{aSink, []string{"connection.url=postgres://u@db/d?passfile=DIR/ca.pem"}},
		{aSink, []string{"connection.url=postgres://u@db/d?sslrootcert=DIR/ca.pem"}},
		{aSink, []string{"connection.url=mysql://u@db/d?sslCa=DIR/ca.pem"}},
		{aQuest, []string{"client.conf.string=https::addr=q;tls_roots=DIR/ca.pem;"}},
		{aQuest, []string{"client.conf.string=http::addr=q;token=${VARIABLE};"}},
	} {
		read := func(remote bool, worker []string, dir, variable string) config.Keys {
			text := strings.NewReplacer("DIR", dir, "VARIABLE", variable).Replace(strings.Join(c.more, "\n"))
			k, _ := readConnectorKeys(t, remote, worker, c.base, strings.Split(text, "\n")...)
			return k
		}
		t.Run(c.more[len(c.more)-1], func(t *testing.T) {
			assertConfigError(t, read(false, nil, dir, "PRIVATE"), "")
			assertConfigError(t, read(true, worker, dir, "APP_PASSWORD"), "")
			assertConfigError(t, read(true, nil, dir, "APP_PASSWORD"), "the worker's file")
			for _, outside := range []string{
				filepath.Dir(private), dir + "/link", dir + "/../" + filepath.Base(filepath.Dir(private)), dir + "x",
			} {
				assertConfigError(t, read(true, worker, outside, "PRIVATE"), "the worker's file")
			}
		})
	}
	for line, expected := range map[string]string{
		"config.providers.env.param.allowlist.pattern=.*":    "cannot be sent over REST",
		config.AllowedPathsKey + "=/":                        "cannot be sent over REST",
		"connection.url=postgres://u@db/d?service=x":         "not known",
		"connection.url=postgres://u@:5432/d":                "must name a host",
		"connection.url=postgres://u@%2Fnowhere/d":           "the worker's file",
		"connection.url=postgres://u@db/d?sslkey=" + private: "the worker's file",
	} {
		k, _ := readConnectorKeys(t, true, worker, aSink, line)
		assertConfigError(t, k, expected)
	}
	k, _ := readConnectorKeys(t, true, worker, aQuest)
	assertConfigError(t, k, "is missing")
}

func TestRemoteConfig_LacksHostPostgresCredentials(t *testing.T) {
	home := t.TempDir()
	own := certstest.NewAuthority("own")
	t.Setenv("HOME", home)
	t.Setenv("PGOPTIONS", "-c a=b")
	t.Setenv("PGSSLMODE", "require")
	t.Setenv("PGSSLROOTCERT", writeFile(t, "ca.pem", string(own.CertificatePEM())))
	if err := os.WriteFile(home+"/.pgpass", []byte("*:*:*:*:in the file"), 0o600); err != nil {
		t.Fatal(err)
	}
	for variable, local := range map[string]string{"": "in the file", "in the variable": "in the variable"} {
		t.Setenv("PGPASSWORD", variable)
		for remote, expected := range map[bool]string{false: local + "|-c a=b|true|0", true: "||false|1"} {
			_, source := readConnectorKeys(t, remote, nil, aSource)
			c := source.Capture.Connection
			if actual := fmt.Sprintf("%s|%s|%t|%d", c.Password, c.RuntimeParams["options"], c.TLSConfig.RootCAs != nil,
				len(c.Fallbacks)); actual != expected {
				t.Errorf("remote %t: got %s, expected %s", remote, actual, expected)
			}
		}
	}
}

func TestRemoteConfig_CannotRedirectWorkerCredentials(t *testing.T) {
	t.Setenv("KAFKA_PASSWORD", "x")
	store := writeFile(t, "own.p12", string(certstest.NewAuthority("own").KeyStore("")))
	worker := []string{
		"bootstrap.servers=k:1", "security.protocol=SASL_SSL", "sasl.mechanism=SCRAM-SHA-512",
		"ssl.keystore.location=" + store,
		`sasl.jaas.config=M required username=u password="${env:KAFKA_PASSWORD}";`,
		"value.converter=AvroConverter", "schema.registry.url=https://r", "basic.auth.user.info=u:p",
	}
	const producer = "producer.override."
	for line, expected := range map[string]string{
		"tasks.max=1": "true true true", producer + "bootstrap.servers=k:1": "true true true",
		producer + "bootstrap.servers=other:1":                    "false false true",
		producer + "sasl.mechanism=PLAIN":                         "false false true",
		producer + "security.protocol=SASL_PLAINTEXT":             "false false true",
		producer + "ssl.endpoint.identification.algorithm=":       "false false true",
		producer + tokenEndpointKey + "=https://other":            "false false true",
		producer + jaasKey + "=M required username=a password=b;": "true true true",
		"value.converter.schema.registry.url=https://other":       "true true false",
	} {
		k, source := readConnectorKeys(t, true, worker, aSource, line)
		actual := fmt.Sprint(k.Has(producer+jaasKey), k.Has(producer+"ssl.keystore.location"),
			source.Publisher.Formats.Value.Registry.Password != "")
		if actual != expected || strings.HasPrefix(expected, "true") != (k.Err() == nil) {
			t.Errorf("%s: got %s, expected %s; %v", line, actual, expected, k.Err())
		}
	}
}

func TestRemoteConfig_CannotRedirectWorkerTokenFile(t *testing.T) {
	worker := []string{
		"security.protocol=SASL_SSL", "sasl.mechanism=OAUTHBEARER",
		tokenEndpointKey + "=file:" + writeFile(t, "token", "t"),
	}
	for line, expected := range map[string]string{
		"tasks.max=1": "", "producer.override.bootstrap.servers=other:1": "not given the worker's credentials",
	} {
		k, _ := readConnectorKeys(t, true, worker, aSource, line)
		assertConfigError(t, k, expected)
	}
}

func TestCredentials_RegistryAndQuestDBRotate(t *testing.T) {
	path := writeFile(t, "password", "first")
	reference := "${directory:" + filepath.Dir(path) + ":password}"
	_, source := readConnectorKeys(t, false, nil, aSource, "value.converter=AvroConverter",
		"value.converter.schema.registry.url=http://r", "value.converter.basic.auth.user.info=u:"+reference)
	var quest questdb.Database
	readQuestDBConnection(config.NewKeys(parseAssignments("client.conf.string=http::addr=q;token="+reference+";")),
		&quest)
	if err := os.WriteFile(path, []byte("second"), 0o600); err != nil {
		t.Fatal(err)
	}
	_, token := quest.GetCredentials()
	if user, password, _, err := source.Publisher.Formats.Value.Registry.GetCredentials(); user != "u" ||
		password != "second" || token != "second" || err != nil {
		t.Error(user, password, token, err)
	}
}

func TestMaskValues_HidesSecretsAndProvidedValues(t *testing.T) {
	t.Setenv("PROVIDED", "hush")
	for _, line := range []string{
		"database.port=${env:PROVIDED}", "snapshot.mode=${env:PROVIDED}",
		"producer.override.bootstrap.servers=a:1,${env:PROVIDED}",
		`username="a"password="hush";=`, "hush=", "database.hostname=u:hush@db",
	} {
		if k, _ := readConnectorKeys(t, false, nil, aSource, line); k.Err() == nil ||
			strings.Contains(k.Err().Error(), "hush") {
			t.Errorf("%s: %v", line, k.Err())
		}
	}
	values := parseAssignments("database.password=hush", "sasl.jaas.config=M required password=hush;",
		"ssl.keystore.key=hush",
		"a.basic.auth.user.info=u:hush",
		"a=jdbc:mysql://u:hush@db/d?keyStorePassword=hush&x=1", "b=http::addr=q; pass = hush;;hush;token_x=hush;",
		"c=postgres://u:hush/hush@db/d",
		"d=https://u:hush@r,https://u:hush@s", "e=postgres://u:hush?hush@db", "connection.password=${env:SHOWN}",
		tokenEndpointKey+"=https://shown", "f=postgres://shown:1/d?user=a@b")
	var printed bytes.Buffer
	if err := config.WriteYAML(&printed, []config.Section{{Values: values}}); err != nil ||
		strings.Contains(printed.String(), "hush") ||
		strings.Count(strings.ToLower(printed.String()), "shown") != 3 ||
		!strings.Contains(printed.String(), "shown:1/d?user=a@b") {
		t.Error(printed.String(), err)
	}
	readConnectorKeys(t, false, nil, aSink, `connection.url=mysql://u:Hu%22sh%3C1@db/d`)
	actual := secret.Mask(fmt.Sprintf(`%s %[1]q Hu%%22sh%%3C1 postgres`, `Hu"sh<1`))
	if actual != `******** "********" `+
		`******** postgres` {
		t.Error(actual)
	}
}

func TestReadSecurity_RejectsInvalidConfig(t *testing.T) {
	jks := writeFile(t, "trust.jks", "\xfe\xed\xfe\xed\x00")
	store := writeFile(t, "own.p12", string(certstest.NewAuthority("own").KeyStore("right")))
	for lines, expected := range map[string]string{
		"security.protocol=SSL\nssl.truststore.location=" + jks: "keytool -importkeystore " +
			"-srckeystore '" + jks + "'",
		"security.protocol=SSL\nssl.keystore.password=no\nssl.keystore.location=" + store: "password is wrong",
		"security.protocol='ssl'\nssl.keystore.type=JKS\nssl.keystore.password=right\nssl.keystore.location=" +
			store: "",
		"security.protocol=SASL_SSL":                                            "sasl.mechanism is missing",
		"security.protocol=SASL_SSL\nsasl.mechanism=GSSAPI":                     "use one of PLAIN",
		"security.protocol=SASL_SSL\nsasl.mechanism=plain":                      "must give a username",
		"security.protocol=SASL_SSL\nsasl.mechanism=OAUTHBEARER":                tokenEndpointKey,
		"sasl.jaas.config=M required username=a password=b;":                    "security.protocol is missing",
		"bootstrap.servers=SSL://k:1":                                           "set security.protocol",
		"security.protocol=SASL_SSL\nsasl.mechanisms=PLAIN\nsasl.jaas.config=a": "login module",
	} {
		k := config.NewKeys(parseAssignments(strings.Split(lines, "\n")...))
		readClient(k)
		assertConfigError(t, k, expected)
	}
}

func TestParseJAAS_PasswordRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		password := rapid.String().Draw(t, "password")
		quote := rapid.SampledFrom([]string{`"`, `'`}).Draw(t, "quote")
		escaped := strings.NewReplacer(`\`, `\\`, quote, `\`+quote).Replace(password)
		options, err := parseJAAS("a.Module required\n username = u password=" + quote + escaped + quote + " ;")
		if err != nil || options["password"] != password || options["username"] != "u" {
			t.Fatal(options, err)
		}
	})
}

func FuzzJAAS(f *testing.F) {
	f.Add(`a.Module required username="u" password='p' extension_a=b;`)
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := parseJAAS(text + ` password="hush`); err != nil && strings.Contains(err.Error(), "hush") {
			t.Error(err)
		}
	})
}
