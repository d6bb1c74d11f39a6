package servers

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/walclock/walclock/internal/certs/certstest"
)

// SecuredKafka is a broker with ACLs. On its plain listener, Addr, anything is allowed.
type SecuredKafka struct {
	*KafkaServer
	// SASLAddr takes SCRAM, unsigned OAUTHBEARER tokens, and PLAIN for the user "plain". MutualAddr takes certificates.
	SASLAddr, MutualAddr string
}

// StartSecuredKafka starts a broker whose certificate, like those of the servers below, is for 127.0.0.1 alone.
func StartSecuredKafka(authority certstest.Identity) (s SecuredKafka, err error) {
	s.KafkaServer = &KafkaServer{}
	s.server, err = newServer("kafka", &s.Addr, &s.controllerAddr, &s.SASLAddr, &s.MutualAddr)
	if err != nil {
		return s, err
	}
	const modules = "org.apache.kafka.common.security."
	s.options.Settings = map[string]string{
		"listeners": fmt.Sprintf("PLAINTEXT://%s,CONTROLLER://%s,SASL_SSL://%s,SSL://%s", s.Addr, s.controllerAddr,
			s.SASLAddr, s.MutualAddr),

		"listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL",

		"authorizer.class.name":             "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users":                       "User:ANONYMOUS",
		"auto.create.topics.enable":         "false",
		"ssl.keystore.type":                 "PKCS12",
		"ssl.keystore.location":             s.path("broker.p12"),
		"ssl.keystore.password":             Password,
		"ssl.truststore.type":               "PEM",
		"ssl.truststore.location":           s.path("ca.pem"),
		"listener.name.ssl.ssl.client.auth": "required",
		"sasl.enabled.mechanisms":           "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",

		"listener.name.sasl_ssl.plain.sasl.jaas.config": modules +
			`plain.PlainLoginModule required user_plain="` + Password + `";`,
		"listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": modules + "scram.ScramLoginModule required;",
		"listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": modules + "scram.ScramLoginModule required;",
		"listener.name.sasl_ssl.oauthbearer.sasl.jaas.config": modules +
			`oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";`,
	}
	err = errors.Join(os.WriteFile(s.path("broker.p12"), authority.Issue("broker", loopback).KeyStore(Password), 0o600),
		os.WriteFile(s.path("ca.pem"), authority.CertificatePEM(), 0o600))
	if err == nil {
		err = s.create()
	}
	return closeOnError(s, err)
}

// writeServerFiles writes ca.pem, server.pem and server.key.
func writeServerFiles(dir string, authority certstest.Identity, owner int) (err error) {
	identity := authority.Issue("server", loopback)
	for name, data := range map[string][]byte{
		"ca.pem":     authority.CertificatePEM(),
		"server.pem": identity.CertificatePEM(),
		"server.key": identity.KeyPEM(""),
	} {
		path := filepath.Join(dir, name)
		if err = errors.Join(err, os.WriteFile(path, data, 0o600)); os.Geteuid() == 0 {
			err = errors.Join(err, os.Chown(path, owner, owner))
		}
	}
	return err
}

// StartSecuredPostgres starts a cluster on which each role but the superuser needs a password and a certificate in its
// name.
func StartSecuredPostgres(authority certstest.Identity) (*PostgresServer, error) {
	s, err := newPostgres(Options{
		Settings: map[string]string{
			"ssl": "on", "ssl_ca_file": "ca.pem", "ssl_cert_file": "server.pem", "ssl_key_file": "server.key",
		},
	})
	if err != nil {
		return nil, err
	}
	rules := []string{
		"host all " + postgresUser + " all scram-sha-256", "hostssl all all all scram-sha-256 clientcert=verify-full",
		"",
	}
	return closeOnError(s, s.create(func() error {
		if err := s.initdb(); err != nil {
			return err
		}
		return errors.Join(writeServerFiles(s.DataDir(), authority, nobody),
			os.WriteFile(filepath.Join(s.DataDir(), "pg_hba.conf"), []byte(strings.Join(rules, "\n")), 0o600))
	}))
}

// StartSecuredMySQL starts a server that uses the certificates which the authority signed.
func StartSecuredMySQL(authority certstest.Identity) (s *MySQLServer, err error) {
	s = &MySQLServer{}
	s.server, err = newServer("mysql", &s.Addr)
	if err != nil {
		return nil, err
	}
	if err = writeServerFiles(s.Dir, authority, 0); err == nil {
		err = s.create(Options{
			Settings: map[string]string{
				"ssl-ca": s.path("ca.pem"), "ssl-cert": s.path("server.pem"), "ssl-key": s.path("server.key"),
			},
		})
	}
	return closeOnError(s, err)
}
