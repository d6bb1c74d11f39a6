package admin

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/walclock/walclock/internal/config/connectors"
)

// The variables that hold a daemon's credentials.
const (
	UserVariable     = "WALCLOCK_ADMIN_USER"
	PasswordVariable = "WALCLOCK_ADMIN_PASSWORD"
)

const (
	fetchTimeout     = 10 * time.Second
	maxResponseBytes = 64 << 20
)

// ErrUnreachable is wrapped by the error of a request that got no response.
var ErrUnreachable = errors.New("no daemon responds")

// ParseURL parses a daemon's address, with or without its scheme. Its error does not quote the text.
func ParseURL(text string) (*url.URL, error) {
	text = strings.TrimSpace(text)
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	server, err := url.Parse(text)
	if err != nil || server.Scheme != "http" && server.Scheme != "https" || server.Hostname() == "" {
		return nil, errors.New("--url must look like " + connectors.DefaultListener +
			" or https://USER:PASSWORD@HOST:PORT, with special characters in the password percent-encoded")
	}
	return server, nil
}

// ListenerURL returns the URL of a worker on this host, or nil if it does not listen.
func ListenerURL(worker connectors.Worker) *url.URL {
	if len(worker.Listeners) == 0 {
		return nil
	}
	host, port, _ := net.SplitHostPort(worker.Listeners[0])
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "localhost"
	}
	server := &url.URL{Scheme: "http", Host: net.JoinHostPort(host, port)}
	if worker.Admin.TLS[worker.Listeners[0]] != nil {
		server.Scheme = "https"
	}
	if worker.Admin.Password != "" {
		server.User = url.UserPassword(worker.Admin.User, worker.Admin.Password)
	}
	return server
}

// FetchOverview returns a daemon's overview.
func FetchOverview(ctx context.Context, server *url.URL) (overview Overview, err error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, server.JoinPath("status").String(), nil)
	if err != nil {
		return overview, fmt.Errorf("build the status request: %w", err)
	}
	if password := os.Getenv(PasswordVariable); server.User == nil && password != "" {
		request.SetBasicAuth(cmp.Or(os.Getenv(UserVariable), "admin"), password)
	}
	response, err := http.DefaultClient.Do(request)
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return overview, fmt.Errorf("%s: %w. Remedy: give --url with a name that is on the certificate, "+
			"and its authority's file in SSL_CERT_FILE",
			server.Host, errors.Unwrap(err))
	} else if err != nil {
		return overview, fmt.Errorf("%w at %s: %w", ErrUnreachable, server.Host, errors.Unwrap(err)) // without the URL
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusUnauthorized {
		return overview, fmt.Errorf("the daemon at %s requires a valid user and password. Remedy: set %s and %s",
			server.Host, UserVariable, PasswordVariable)
	}
	err = json.NewDecoder(io.LimitReader(response.Body, maxResponseBytes)).Decode(&overview)
	if response.StatusCode != http.StatusOK || err != nil || overview.Time.IsZero() {
		return overview, fmt.Errorf("%s responds with HTTP status %d and no status of walclock's. Remedy: "+
			"give --url as the worker's listeners key has it",
			server.Host, response.StatusCode)
	}
	return overview, nil
}
