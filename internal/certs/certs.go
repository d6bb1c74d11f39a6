// Package certs builds TLS configs from certificates and keys, and classifies verification errors.
//
// Every [Source] is read again for each handshake, so rotated certificates take effect without a restart.
package certs

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
)

// Source is a file or an inline value.
type Source struct {
	// Name is the config key that specifies the source, for error messages.
	Name string
	Read func() (Contents, error)
}

// Verify is the level of verification of a server's certificate.
type Verify uint8

// The verification levels: chain and host name, chain only, and none.
const (
	VerifyHost Verify = iota
	VerifyCA
	VerifyNone
)

// TLS holds the settings of a client or a server. If Roots is empty, the system's certificate authorities are trusted.
type TLS struct {
	Roots []Source
	// Identity holds the local private key and its certificates, in one source or several.
	Identity               []Source
	Verify                 Verify
	MinVersion, MaxVersion uint16
}

// Check reads and validates Roots and Identity.
func (t TLS) Check() error {
	_, rootsErr := t.loadRoots()
	_, identityErr := t.loadIdentity()
	return errors.Join(rootsErr, identityErr)
}

func (t TLS) loadRoots() (pool *x509.CertPool, err error) {
	for _, source := range t.Roots {
		contents, err := source.Read()
		if err != nil {
			return nil, fmt.Errorf("%s %w", source.Name, err)
		}
		if len(contents.Certificates) == 0 {
			return nil, fmt.Errorf("%s contains no certificate", source.Name)
		}
		if pool == nil {
			pool = x509.NewCertPool()
		}
		for _, certificate := range contents.Certificates {
			pool.AddCert(certificate)
		}
	}
	return pool, nil
}

func (t TLS) loadIdentity() (*tls.Certificate, error) {
	if len(t.Identity) == 0 {
		return &tls.Certificate{}, nil
	}
	var merged Contents
	for _, source := range t.Identity {
		contents, err := source.Read()
		if err != nil {
			return nil, fmt.Errorf("%s %w", source.Name, err)
		}
		merged.Certificates = append(merged.Certificates, contents.Certificates...)
		if merged.Key == nil {
			merged.Key = contents.Key
		}
	}
	pair, err := merged.buildKeyPair()
	if err != nil {
		return nil, fmt.Errorf("%s %w", t.Identity[0].Name, err)
	}
	return pair, nil
}

func (t TLS) newBaseConfig() *tls.Config {
	return &tls.Config{MinVersion: max(t.MinVersion, tls.VersionTLS12), MaxVersion: t.MaxVersion}
}

// NewClientConfig returns the config for a server whose certificate must match one of hosts.
func (t TLS) NewClientConfig(hosts ...string) *tls.Config {
	config := t.newBaseConfig()
	if len(hosts) == 1 {
		config.ServerName = hosts[0]
	}
	// The built-in verification would cache the roots, so VerifyConnection replaces it.
	config.InsecureSkipVerify = true
	config.VerifyConnection = func(state tls.ConnectionState) error { return t.verifyConnection(state, hosts) }
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		return t.loadIdentity()
	}
	return config
}

func (t TLS) verifyConnection(state tls.ConnectionState, hosts []string) error {
	if t.Verify == VerifyNone {
		return nil
	}
	roots, err := t.loadRoots()
	if err != nil {
		return err
	}
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, certificate := range state.PeerCertificates[1:] {
		options.Intermediates.AddCert(certificate)
	}
	leaf := state.PeerCertificates[0]
	_, err = leaf.Verify(options)
	if err == nil && t.Verify == VerifyHost {
		err = verifyHost(leaf, state.ServerName, hosts)
	}
	if err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
	}
	return nil
}

// verifyHost matches leaf against serverName, the SNI value. SNI is empty for an IP address, which is taken from hosts.
func verifyHost(leaf *x509.Certificate, serverName string, hosts []string) error {
	if serverName != "" {
		return leaf.VerifyHostname(serverName)
	}
	err := errors.New("the server's name is not known")
	for _, host := range hosts {
		if len(hosts) == 1 || net.ParseIP(host) != nil {
			if err = leaf.VerifyHostname(host); err == nil {
				break
			}
		}
	}
	return err
}

// NewServerConfig returns the config for a listener. Client certificates must be signed by Roots.
func (t TLS) NewServerConfig(clientAuth tls.ClientAuthType) *tls.Config {
	config := t.newBaseConfig()
	config.ClientAuth = clientAuth
	config.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return t.loadIdentity() }
	base := config.Clone()
	config.GetConfigForClient = func(*tls.ClientHelloInfo) (current *tls.Config, err error) {
		current = base.Clone()
		current.ClientCAs, err = t.loadRoots()
		return current, err
	}
	return config
}
