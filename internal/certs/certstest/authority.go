// Package certstest issues certificates for tests.
package certstest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"

	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"
)

// Identity is a key and its certificate.
type Identity struct {
	Key         *ecdsa.PrivateKey
	Certificate *x509.Certificate
}

// NewAuthority returns an identity that signs others.
func NewAuthority(name string) Identity {
	return Identity{}.sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
}

// Issue returns an identity for a client, or for a server on the hosts.
func (i Identity) Issue(name string, hosts ...string) Identity {
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, KeyUsage: x509.KeyUsageDigitalSignature}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return i.sign(template)
}

func (i Identity) sign(template *x509.Certificate) Identity {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template.NotBefore = time.Now().Add(-time.Hour)
	template.NotAfter = time.Now().Add(24 * time.Hour)
	if i.Key == nil {
		i = Identity{key, template}
	}
	return Identity{
		key,
		must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, template, i.Certificate, key.Public(),
			i.Key)))),
	}
}

// CertificatePEM returns the certificate as PEM, without the key.
func (i Identity) CertificatePEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: i.Certificate.Raw})
}

// KeyDER is the key as PKCS #8, encrypted unless the password is empty.
func (i Identity) KeyDER(password string) []byte {
	return must(pkcs8.MarshalPrivateKey(i.Key, []byte(password), nil))
}

// KeyPEM is KeyDER as text.
func (i Identity) KeyPEM(password string) []byte {
	kind := "PRIVATE KEY"
	if password != "" {
		kind = "ENCRYPTED " + kind
	}
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: i.KeyDER(password)})
}

// KeyStore is the key and the certificate as PKCS12.
func (i Identity) KeyStore(password string) []byte {
	return must(pkcs12.Modern.Encode(i.Key, i.Certificate, nil, password))
}

// TrustStore is the certificate as PKCS12.
func (i Identity) TrustStore(password string) []byte {
	return must(pkcs12.Modern.EncodeTrustStore([]*x509.Certificate{i.Certificate}, password))
}

// NewServerConfig returns a config that presents this identity, and requires a client certificate signed by authority.
func (i Identity) NewServerConfig(authority Identity) *tls.Config {
	clients := x509.NewCertPool()
	clients.AddCert(authority.Certificate)
	return &tls.Config{
		Certificates: []tls.Certificate{{PrivateKey: i.Key, Certificate: [][]byte{i.Certificate.Raw}}},
		ClientCAs:    clients, ClientAuth: tls.RequireAndVerifyClientCert,
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
