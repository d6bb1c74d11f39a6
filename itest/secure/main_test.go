// Package secure runs walclock against servers that require TLS and credentials, and grant only the privileges that
// docs/security.md lists.
package secure

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/walclock/walclock/internal/certs/certstest"
	"github.com/walclock/walclock/itest/servers"
)

func TestMain(m *testing.M) { servers.Main(m) }

type settings = map[string]string

// secretPrefix is the prefix of every secret in these tests, so that one substring search detects any leak.
const secretPrefix = "Sentinel-"

var (
	trustedCA   = certstest.NewAuthority("trusted")
	untrustedCA = certstest.NewAuthority("untrusted")

	getKafkaServer = sync.OnceValues(func() (servers.SecuredKafka, error) {
		return servers.CloseAtExit(servers.StartSecuredKafka(trustedCA))
	})
	getPostgresServer = sync.OnceValues(func() (*servers.PostgresServer, error) {
		return servers.CloseAtExit(servers.StartSecuredPostgres(trustedCA))
	})
	getMySQLServer = sync.OnceValues(func() (*servers.MySQLServer, error) {
		return servers.CloseAtExit(servers.StartSecuredMySQL(trustedCA))
	})
)

func writeTempFile(t *testing.T, name string, content []byte) string {
	path := filepath.Join(t.TempDir(), name)
	servers.Must(t, os.WriteFile(path, content, 0o600))
	return path
}

func newDatabase[S interface {
	NewDatabase() (*servers.Database, error)
}](t *testing.T, start func() (S, error)) *servers.Database {
	server, err := start()
	servers.Must(t, err)
	db, err := server.NewDatabase()
	servers.Must(t, err)
	return db
}

// runWalclock starts walclock, and fails the test at cleanup if its output contains a secret.
func runWalclock(t *testing.T, env []string, args ...string) *servers.Process {
	process := servers.RunWalclockWithEnv(t, env, args...)
	t.Cleanup(func() {
		if output := process.Output() + process.Stdout(); strings.Contains(output, secretPrefix) ||
			strings.Contains(output, servers.Password) {
			t.Error("a secret was printed")
		}
	})
	return process
}

func runConfigs(t *testing.T, env []string, configs ...settings) *servers.Process {
	args := []string{"run"}
	for _, config := range configs {
		args = append(args, servers.WriteTempProperties(t, config))
	}
	return runWalclock(t, env, args...)
}

func waitUntilOutputContains(t *testing.T, process *servers.Process, expected ...string) {
	t.Helper()
	servers.WaitUntil(t, func() error {
		hasExited := !process.IsRunning()
		for _, text := range expected {
			if !strings.Contains(process.Output(), text) {
				if hasExited {
					t.Fatalf("walclock exited without printing %q", text)
				}
				return fmt.Errorf("the output does not contain %q", text)
			}
		}
		return nil
	})
}

func waitUntilQueryReturns(t *testing.T, process *servers.Process, db *servers.Database, query, expected string) {
	t.Helper()
	servers.WaitUntil(t, func() error {
		if !process.IsRunning() {
			t.Fatal("walclock has exited")
		}
		if rows, err := db.Query(query); err != nil || fmt.Sprint(rows) != expected {
			return fmt.Errorf("%s returned %v (%w), expected %s", query, rows, err, expected)
		}
		return nil
	})
}

// newSource creates a table with two rows, and a role with only SELECT and REPLICATION privileges. The role and the
// publication have the database's name.
func newSource(t *testing.T) (*servers.Database, settings) {
	db := newDatabase(t, getPostgresServer)
	db.Exec(t,
		strings.ReplaceAll(`CREATE TABLE orders (id int PRIMARY KEY,
			at timestamptz NOT NULL DEFAULT '2024-07-01 12:00Z');
		INSERT INTO orders VALUES (1), (2);
		REVOKE ALL ON DATABASE NAME FROM PUBLIC; REVOKE ALL ON SCHEMA public FROM PUBLIC;
		CREATE ROLE NAME LOGIN REPLICATION PASSWORD '`+secretPrefix+`source';
		GRANT CONNECT ON DATABASE NAME TO NAME; GRANT USAGE ON SCHEMA public TO NAME; GRANT SELECT ON orders TO NAME;
		CREATE PUBLICATION NAME FOR TABLE orders`, "NAME", db.Name))
	return db, settings{
		"name": db.Name, "connector.class": "PostgresConnector", "topic.prefix": db.Name, "slot.name": db.Name,
		"publication.name": db.Name, "publication.autocreate.mode": "disabled",
		"database.hostname": db.Host, "database.port": db.Port, "database.dbname": db.Name,
		"database.user": db.Name, "database.password": secretPrefix + "source",
		"database.sslmode":     "verify-full",
		"database.sslrootcert": writeTempFile(t, "ca.pem", trustedCA.CertificatePEM()),
		"database.sslkey":      writeTempFile(t, "client.p12", trustedCA.Issue(db.Name).KeyStore(secretPrefix+"p12")),
		"database.sslpassword": secretPrefix + "p12",
	}
}

func newSinkConfig(db *servers.Database, url string) settings {
	return settings{
		"name":                   db.Name,
		"connector.class":        "JdbcSinkConnector",
		"collection.name.format": "${source.table}",
		"schema.evolution":       "basic",
		"connection.url":         url, "connection.username": db.Name, "connection.password": secretPrefix + "target",
	}
}

func newPostgresTarget(t *testing.T) (*servers.Database, settings) {
	db := newDatabase(t, getPostgresServer)
	db.Exec(t, strings.ReplaceAll(`REVOKE ALL ON DATABASE NAME FROM PUBLIC; REVOKE ALL ON SCHEMA public FROM PUBLIC;
		CREATE ROLE NAME LOGIN PASSWORD '`+secretPrefix+`target';
		GRANT CONNECT, TEMPORARY ON DATABASE NAME TO NAME; GRANT USAGE, CREATE ON SCHEMA public TO NAME`, "NAME",
		db.Name))
	client := trustedCA.Issue(db.Name)
	return db, newSinkConfig(db,
		fmt.Sprintf("%s?sslmode=verify-full&sslrootcert=%s&sslcert=%s&sslkey=%s&sslpassword=%spk8", getBaseURL(db),
			writeTempFile(t, "ca.pem", trustedCA.CertificatePEM()),
			writeTempFile(t, "client.pem", client.CertificatePEM()),
			writeTempFile(t, "client.pk8", client.KeyDER(secretPrefix+"pk8")),
			secretPrefix))
}

func newMySQLTarget(t *testing.T) (*servers.Database, settings) {
	db := newDatabase(t, getMySQLServer)
	db.Exec(t, "CREATE USER "+db.Name+" IDENTIFIED BY '"+secretPrefix+"target' REQUIRE X509")
	db.Exec(t,
		"GRANT SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER, DROP, CREATE TEMPORARY TABLES ON "+db.Name+".* TO "+
			db.Name)
	return db, newSinkConfig(db,
		fmt.Sprintf("%s?sslMode=VERIFY_IDENTITY&sslCa=%s&clientCertificateKeyStoreUrl=file:%s"+
			"&clientCertificateKeyStorePassword=%sp12",
			getBaseURL(db), writeTempFile(t, "ca.pem", trustedCA.CertificatePEM()),
			writeTempFile(t, "client.p12", trustedCA.Issue(db.Name).KeyStore(secretPrefix+"p12")), secretPrefix))
}

func getBaseURL(db *servers.Database) string {
	url, _, _ := strings.Cut(db.JDBC, "?")
	return url
}

type broker struct {
	servers.SecuredKafka
	*servers.Broker
}

func newBroker(t *testing.T) broker {
	server, err := getKafkaServer()
	servers.Must(t, err)
	connection, err := server.NewBroker()
	servers.Must(t, err)
	t.Cleanup(connection.Client.Close)
	return broker{server, connection}
}

// createACLs allows user the operations on the resources of acl, and waits until the broker lists the ACLs.
func (b broker) createACLs(
	t *testing.T, user string, pattern kadm.ACLPattern, acl *kadm.ACLBuilder, operations ...kadm.ACLOperation,
) {
	acl = acl.ResourcePatternType(pattern).Allow("User:" + user).AllowHosts("*").Operations(operations...)
	created, err := b.Admin.CreateACLs(context.Background(), acl)
	servers.Must(t, err)
	servers.WaitUntil(t, func() error {
		described, err := b.Admin.DescribeACLs(context.Background(), acl)
		for _, d := range described {
			if len(d.Described) == 0 {
				return fmt.Errorf("the broker does not list all ACLs of %v", created)
			}
		}
		return err
	})
}

func (b broker) allowSource(t *testing.T, user, name string) {
	b.createACLs(t, user, kadm.ACLPatternPrefixed, kadm.NewACLs().Topics(name+"."), kadm.OpCreate, kadm.OpWrite,
		kadm.OpDescribeConfigs)
	b.createACLs(t, user, kadm.ACLPatternLiteral,
		kadm.NewACLs().Topics("__walclock-log."+name, "__walclock-checkpoint."+name),
		kadm.OpCreate, kadm.OpWrite, kadm.OpRead, kadm.OpDescribeConfigs, kadm.OpAlterConfigs)
	b.createACLs(t, user, kadm.ACLPatternLiteral, kadm.NewACLs().TransactionalIDs("__walclock-checkpoint."+name),
		kadm.OpWrite)
}

func (b broker) allowSink(t *testing.T, user, source string, sinks ...string) {
	for _, sink := range sinks {
		b.createACLs(t, user, kadm.ACLPatternLiteral, kadm.NewACLs().Groups("connect-"+sink), kadm.OpDescribe)
	}
	b.createACLs(t, user, kadm.ACLPatternPrefixed, kadm.NewACLs().Topics(source+"."), kadm.OpRead)
	b.createACLs(t, user, kadm.ACLPatternLiteral, kadm.NewACLs().Topics("__walclock-log."+source), kadm.OpRead)
}

func (b broker) setSCRAM(t *testing.T, mechanism kadm.ScramMechanism, user, password string) {
	altered, err := b.Admin.AlterUserSCRAMs(context.Background(), nil, []kadm.UpsertSCRAM{
		{User: user, Mechanism: mechanism, Iterations: 4096, Password: password},
	})
	servers.Must(t, err)
	servers.Must(t, altered.Error())
	servers.WaitUntil(t, func() error {
		described, err := b.Admin.DescribeUserSCRAMs(context.Background(), user)
		if err != nil {
			return err
		}
		return described.Error()
	})
}

func (b broker) newWorkerConfig(t *testing.T, mechanism, jaas string) settings {
	return settings{
		"listeners":               "",
		"bootstrap.servers":       b.SASLAddr,
		"security.protocol":       "SASL_SSL",
		"sasl.mechanism":          mechanism,
		"sasl.jaas.config":        jaas,
		"ssl.truststore.location": writeTempFile(t, "trust.p12", trustedCA.TrustStore(secretPrefix+"trust")),
		"ssl.truststore.password": secretPrefix + "trust",
	}
}

func formatJAASConfig(module, user, password string) string {
	return fmt.Sprintf(`org.apache.kafka.common.security.%sLoginModule required username="%s" password="%s";`, module,
		user, password)
}
