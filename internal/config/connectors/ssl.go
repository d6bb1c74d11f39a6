package connectors

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"

	"github.com/walclock/walclock/internal/certs"
	"github.com/walclock/walclock/internal/config"
)

// secretFunc returns the current value of a secret.
type secretFunc = func() (string, error)

func newStaticSecret(value string) secretFunc { return func() (string, error) { return value, nil } }

// readTLS reads Kafka's ssl.* keys under k's prefix, and checks the stores that they name.
func readTLS(k config.Keys) certs.TLS {
	t := readTLSKeys(k)
	k.AddError(t.Check())
	return t
}

// readServerTLS reads the ssl.* keys of a listener.
func readServerTLS(k config.Keys) *tls.Config {
	t := readTLS(k)
	if t.Identity == nil {
		k.Reject("ssl.keystore.location", "is missing: a listener needs a key and its certificate, as PEM or PKCS12")
	}
	clients := map[string]tls.ClientAuthType{
		"required": tls.RequireAndVerifyClientCert, "requested": tls.VerifyClientCertIfGiven,
	}[k.Choice(
		"ssl.client.auth", "none", "Whether clients must present a certificate that a CA in the "+
			"trust store has signed.", "none",
		"requested", "required")]
	if clients != tls.NoClientCert && t.Roots == nil {
		k.Reject("ssl.client.auth", "needs %s, or any public CA could sign a client's certificate",
			k.FullName("ssl.truststore.location"))
	}
	return t.NewServerConfig(clients)
}

func readTLSKeys(k config.Keys) (t certs.TLS) {
	k = k.WithPrefix("ssl.")
	k.Ignore("protocol", "provider", "cipher.suites", "keymanager.algorithm", "trustmanager.algorithm",
		"secure.random.implementation")
	for _, store := range []string{"truststore", "keystore"} {
		k.Choice(store+".type", "JKS",
			"Has no effect, since a store's content shows its format. A store that is JKS is rejected.", "JKS",
			"PKCS12",
			"PEM")
	}
	trustPassword := k.Credential("truststore.password", "The password of a PKCS12 trust store.")
	t.Roots = append(readInlineStore(k, "truststore.certificates", "The trusted CA certificates, as PEM text.",
		trustPassword),
		readFileStore(k, "truststore.location",
			"A PEM or PKCS12 file of the trusted CA certificates, instead "+
				"of the system's.", trustPassword)...)

	passwords := []secretFunc{
		k.Credential("keystore.password", "The password of a PKCS12 key store."),
		k.Credential("key.password", "The password of an encrypted PEM key."),
	}
	t.Identity = append(readInlineStore(k, "keystore.key", "The private key, as PEM text.", passwords...),
		readInlineStore(k, "keystore.certificate.chain", "That key's certificates, as PEM text.", passwords...)...)
	t.Identity = append(t.Identity,
		readFileStore(k, "keystore.location", "A PEM or PKCS12 file of the private key and its certificates.",
			passwords...)...)

	const identification = "endpoint.identification.algorithm"
	value := k.String(identification, "https",
		"Empty to disable host name verification.")
	switch strings.ToLower(value) {
	case "", "none":
		t.Verify = certs.VerifyCA
	case "https":
	default:
		k.Reject(identification, "is %q: use https, or leave it empty", value)
	}
	readTLSVersions(k, &t)
	return t
}

func readTLSVersions(k config.Keys, t *certs.TLS) {
	for _, name := range k.List("enabled.protocols", "TLSv1.2,TLSv1.3",
		"The versions of TLS. Older ones than these are never used.") {
		if version := map[string]uint16{
			"tlsv1.2": tls.VersionTLS12, "tlsv1.3": tls.VersionTLS13,
		}[strings.ToLower(name)]; version != 0 {
			t.MinVersion = min(cmp.Or(t.MinVersion, version), version)
			t.MaxVersion = max(t.MaxVersion, version)
		}
	}
	if t.MaxVersion == 0 {
		k.Reject("enabled.protocols", "must hold TLSv1.2 or TLSv1.3")
	}
}

func readInlineStore(k config.Keys, key, doc string, passwords ...secretFunc) []certs.Source {
	text := k.Credential(key, doc)
	if k.GetEntry(key).GetRawValue() == "" {
		return nil
	}
	return []certs.Source{{Name: k.FullName(key), Read: func() (certs.Contents, error) {
		pem, err := text()
		if err != nil {
			return certs.Contents{}, fmt.Errorf("cannot be resolved: %w", err)
		}
		return decodeStore([]byte(pem), passwords)
	}}}
}

func readFileStore(k config.Keys, key, doc string, passwords ...secretFunc) []certs.Source {
	return newFileStore(k, key, k.FullName(key), k.String(key, "", doc), passwords...)
}

// newFileStore returns nil for an empty path. path is part or all of key's value, and messages refer to it as name.
func newFileStore(k config.Keys, key, name, path string, passwords ...secretFunc) []certs.Source {
	if path == "" {
		return nil
	}
	read := k.GetEntry(key).NewFileReader()
	return []certs.Source{{Name: name, Read: func() (certs.Contents, error) {
		data, err := read(path)
		if err != nil {
			return certs.Contents{}, err
		}
		contents, err := decodeStore(data, passwords)
		if errors.Is(err, certs.ErrJKS) {
			isQuoted := strings.ReplaceAll(path, "'", `'\''`)
			err = fmt.Errorf("%w: convert it with keytool -importkeystore -srckeystore '%s' -destkeystore "+
				"'%[2]s.p12' -deststoretype PKCS12", err, isQuoted)
		}
		return contents, err
	}}}
}

// decodeStore tries each password, since the store's and the key's are set separately and only one is needed.
func decodeStore(data []byte, passwords []secretFunc) (contents certs.Contents, err error) {
	if passwords == nil {
		return certs.Decode(data, "")
	}
	for _, current := range passwords {
		text, cause := current()
		if cause != nil {
			return contents, fmt.Errorf("needs its password: %w", cause)
		}
		contents, err = certs.Decode(data, text)
		if err == nil {
			break
		}
	}
	return contents, err
}
