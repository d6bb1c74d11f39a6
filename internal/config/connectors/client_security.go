package connectors

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walclock/walclock/internal/certs"
	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/internal/errs"
)

const protocolKey = "security.protocol"

// clientSecurity holds a Kafka client's TLS and SASL settings.
type clientSecurity struct {
	protocol string
	tls      certs.TLS
	sasl     saslKeys
}

func readSecurity(k config.Keys) clientSecurity {
	return clientSecurity{
		protocol: k.Choice(protocolKey, "PLAINTEXT", "The security protocol of Kafka connections.", "PLAINTEXT", "SSL",
			"SASL_PLAINTEXT",
			"SASL_SSL"),
		tls:  readTLSKeys(k),
		sasl: readSASLKeys(k),
	}
}

// buildOptions checks the keys against each other and the files that they name.
func (s clientSecurity) buildOptions(k config.Keys) (options []kgo.Opt) {
	if !k.Has(protocolKey) && (k.Has(jaasKey) || k.Has("sasl.password") || s.tls.Roots != nil) {
		k.Reject(protocolKey, "is missing, so the ssl.* and sasl.* keys would do nothing: set it to SSL, SASL_SSL, "+
			"SASL_PLAINTEXT or PLAINTEXT")
	}
	if strings.HasSuffix(s.protocol, "SSL") {
		k.AddError(s.tls.Check())
		options = append(options, kgo.Dialer(s.dial))
	}
	if strings.HasPrefix(s.protocol, "SASL") {
		if mechanism := s.sasl.buildMechanism(k); mechanism != nil {
			options = append(options, kgo.SASL(mechanism))
		}
	}
	return options
}

func (s clientSecurity) dial(ctx context.Context, network, address string) (net.Conn, error) {
	host, _, _ := net.SplitHostPort(address)
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: 15 * time.Second}, Config: s.tls.NewClientConfig(host)}
	conn, err := dialer.DialContext(ctx, network, address)
	if cause := certs.VerificationCause(err); cause != nil {
		return nil, errs.KafkaCertificateRejected.Errorf("the certificate of Kafka's broker %s is not accepted: %v",
			address, cause).
			WithRemedy(
				"add its CA to ssl.truststore.location, and connect by a host " +
					"name that the certificate contains")
	}
	if errors.Is(err, io.EOF) { // retryable, since a broker that is shutting down also causes it
		return nil, errors.New("the broker " + address +
			" closed the connection during the TLS handshake: if that " +
			"listener has no TLS, correct " + protocolKey)
	}
	return conn, err
}
