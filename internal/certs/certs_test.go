package certs

import (
	"bytes"
	"crypto"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/youmark/pkcs8"

	"github.com/walclock/walclock/internal/certs/certstest"
)

func newSources(data *[]byte) []Source {
	return []Source{{Name: "store", Read: func() (Contents, error) { return Decode(*data, "") }}}
}

func TestDecode_OpenSSLKeyFormats(t *testing.T) {
	identity := certstest.NewAuthority("own")
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "own.pem"), slices.Concat(identity.KeyPEM(""), identity.CertificatePEM()),
		0o600); err != nil {
		t.Fatal(err)
	}
	for _, arguments := range []string{
		"pkcs8 -topk8", "pkcs8 -topk8 -outform DER", "pkcs8 -topk8 -v2 des3", "pkcs8 -topk8 -scrypt", "ec -aes128",
		"pkcs12 -export", "pkcs12 -export -legacy",
		"pkcs8 -topk8 -outform DER -v1 PBE-MD5-DES -provider legacy -provider default",
	} {
		command := exec.Command("openssl", strings.Fields(arguments+" -in own.pem -passout pass:right")...)
		command.Dir = dir
		data, err := command.Output()
		if err != nil {
			t.Fatalf("openssl %s: %v", arguments, err)
		}
		if contents, err := Decode(data, "right"); err != nil || !identity.Key.Equal(contents.Key) {
			t.Errorf("%s: %v", arguments, err)
		}
		for _, password := range []string{"wrong", ""} {
			if _, err := Decode(data, password); !errors.Is(err, errPassword) {
				t.Errorf("%s, with password %q: %v", arguments, password, err)
			}
		}
	}
}

func TestDecode_RejectsExpensiveKeyDerivation(t *testing.T) {
	key, err := pkcs8.MarshalPrivateKey(certstest.NewAuthority("own").Key, []byte("p"), &pkcs8.Opts{
		Cipher:  pkcs8.AES128CBC,
		KDFOpts: pkcs8.PBKDF2Opts{SaltSize: 8, IterationCount: 0x012345, HMACHash: crypto.SHA256},
	})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := Decode(bytes.Replace(key, []byte("\x02\x03\x01\x23\x45"), []byte("\x02\x03\x7f\x23\x45"), 1),
		"p"); !errors.Is(err, errCipher) {
		t.Error(err)
	}
}

func TestDecode_PEMWithJoinedLines(t *testing.T) {
	identity := certstest.NewAuthority("own")
	for _, separator := range []string{"\n", "\r\n", " ", "", `\n`} {
		contents, err := Decode([]byte(strings.ReplaceAll(string(identity.CertificatePEM())+string(identity.KeyPEM("")),
			"\n",
			separator)), "")
		if err == nil {
			_, err = contents.buildKeyPair()
		}
		if err != nil {
			t.Errorf("%q: %v", separator, err)
		}
	}
}

// runHandshake returns the client's error, or else the server's.
func runHandshake(t *testing.T, client, server *tls.Config) error {
	listener, err := tls.Listen("tcp", "127.0.0.1:0", server)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	serverErr := make(chan error, 1)
	go func() {
		conn, err := listener.Accept()
		if err == nil {
			defer conn.Close()
			err = conn.(*tls.Conn).Handshake()
		}
		serverErr <- err
	}()
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if err := tls.Client(conn, client).Handshake(); err != nil {
		return err
	}
	return <-serverErr
}

func TestTLS_ReloadsCertificatesForEachHandshake(t *testing.T) {
	var roots, serverStore, clientStore []byte
	client := TLS{Roots: newSources(&roots), Identity: newSources(&clientStore)}.NewClientConfig("10.0.0.1")
	server := TLS{Roots: newSources(&roots), Identity: newSources(&serverStore)}.NewServerConfig(
		tls.RequireAndVerifyClientCert)
	for range 2 {
		authority := certstest.NewAuthority("ca")
		previousStore := clientStore
		roots = authority.TrustStore("")
		serverStore = authority.Issue("server", "10.0.0.1").KeyStore("")
		if previousStore != nil && runHandshake(t, client, server) == nil {
			t.Error("the server accepted a client certificate from the previous authority")
		}
		clientStore = authority.Issue("client").KeyStore("")
		if err := runHandshake(t, client, server); err != nil {
			t.Error(err)
		}
	}
}

func TestTLS_VerificationLevels(t *testing.T) {
	authority := certstest.NewAuthority("ca")
	trustedRoots := authority.CertificatePEM()
	untrustedRoots := certstest.NewAuthority("other").CertificatePEM()
	store := authority.Issue("server", "db", "10.0.0.1").KeyStore("")
	server := TLS{Identity: newSources(&store)}.NewServerConfig(tls.NoClientCert)
	for _, c := range []struct {
		roots    *[]byte
		verify   Verify
		hosts    []string
		accepted bool
	}{
		{&trustedRoots, VerifyHost, []string{"db"}, true},
		{&trustedRoots, VerifyHost, []string{"10.0.0.2", "10.0.0.1"}, true},
		{&trustedRoots, VerifyHost, []string{"another"}, false},
		{&trustedRoots, VerifyHost, []string{"10.0.0.2"}, false},
		{&trustedRoots, VerifyHost, nil, false},
		{&trustedRoots, VerifyHost, []string{"10.0.0.2", "db"}, false},
		{&untrustedRoots, VerifyHost, []string{"db"}, false},
		{&trustedRoots, VerifyCA, []string{"another"}, true},
		{&untrustedRoots, VerifyCA, []string{"db"}, false},
		{&untrustedRoots, VerifyNone, []string{"another"}, true},
	} {
		err := runHandshake(t, TLS{Roots: newSources(c.roots), Verify: c.verify}.NewClientConfig(c.hosts...), server)
		if _, isRejected := errors.AsType[*tls.CertificateVerificationError](err); isRejected == c.accepted ||
			c.accepted && err != nil {
			t.Errorf("level %d, hosts %v: %v", c.verify, c.hosts, err)
		}
	}
}

func FuzzDecode(f *testing.F) {
	identity := certstest.NewAuthority("own")
	f.Add(identity.CertificatePEM())
	f.Add(identity.KeyDER(""))
	f.Fuzz(func(t *testing.T, data []byte) {
		if contents, err := Decode(data, "p"); err == nil && contents.Key != nil && contents.Key.Public() == nil {
			t.Error("the key has no public key")
		}
	})
}
