package capture

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/itest/servers"
)

// writeSelfSignedCertificate writes server.crt and server.key to directory, with the directory's owner, and returns the
// certificate's path.
func writeSelfSignedCertificate(t *testing.T, directory string) string {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	servers.Must(t, err)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	servers.Must(t, err)
	privateKey, err := x509.MarshalPKCS8PrivateKey(key)
	servers.Must(t, err)
	info, err := os.Stat(directory)
	servers.Must(t, err)
	for name, block := range map[string]*pem.Block{
		"server.crt": {Type: "CERTIFICATE", Bytes: certificate}, "server.key": {Type: "PRIVATE KEY", Bytes: privateKey},
	} {
		path := filepath.Join(directory, name)
		servers.Must(t,
			errors.Join(os.WriteFile(path, pem.EncodeToMemory(block), 0o600),
				os.Chown(path, int(info.Sys().(*syscall.Stat_t).Uid), -1)))
	}
	return filepath.Join(directory, "server.crt")
}

func TestConnect_VerifiesServerCertificate(t *testing.T) {
	server, f := newPrivateServerFixture(t, itemsTable+"INSERT INTO items VALUES (0, 'a')", nil)
	trusted := writeSelfSignedCertificate(t, server.DataDir())
	server.Settings["ssl"] = "on"
	servers.Must(t, server.Restart())

	for _, mode := range []string{"verify-ca", "verify-full"} {
		f.properties["database.sslmode"] = mode
		f.properties["database.sslrootcert"] = writeSelfSignedCertificate(t, t.TempDir())
		f.assertFatalError(string(errs.SourceCertificateUntrusted))
	}
	f.properties["database.sslrootcert"] = trusted
	f.runOnce()
	f.exec("INSERT INTO items SELECT i, repeat('x', 500) FROM generate_series(1, 20000) i")
	f.runOnce()
	f.waitUntilTableMatches("items")
}
