package connectors

import (
	"cmp"
	"crypto/tls"
	"net"
	"net/netip"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/walclock/walclock/internal/config"
)

// DefaultListener is the default address of the admin server.
const DefaultListener = "http://127.0.0.1:8083"

// Admin holds the access settings of the admin server.
type Admin struct {
	// ID names the worker in statuses.
	ID string
	// User and Password are required of every request, unless they are empty.
	User, Password string
	// Hosts are the lower-case host names that a request without credentials may use.
	Hosts []string
	// TLS holds the settings of each listener that is https.
	TLS map[string]*tls.Config
}

func readAdmin(k config.Keys) (listeners []string, a Admin) {
	a.User = k.String("walclock.admin.user", "admin",
		"The user that the admin server requires if a password is set.")
	a.Password = k.Verbatim("walclock.admin.password", "",
		"The password that the admin server requires. A listener on a "+
			"non-loopback address needs one.")
	if a.Password == "" && k.Has("walclock.admin.user") {
		k.Reject("walclock.admin.user", "has no effect alone: set walclock.admin.password too")
	} else if a.User == "" || strings.Contains(a.User, ":") {
		k.Reject("walclock.admin.user", "must be a name with no colon in it")
	}
	a.Hosts = append(k.List("walclock.admin.hosts", "",
		"Host names that a request without credentials may use, "+
			"besides localhost, IP addresses and the server's own names."), "localhost")

	a.TLS = map[string]*tls.Config{}
	for _, address := range readListeners(k) {
		listeners = append(listeners, address.Host)
		a.Hosts = append(a.Hosts, address.Hostname())
		if address.Scheme == "https" {
			a.TLS[address.Host] = readServerTLS(k.WithPrefix("listeners.https."))
		}
		if a.Password == "" && !isLoopback(address.Hostname()) {
			k.Reject("listeners", "holds %s, which other machines can reach: set walclock.admin.password, "+
				"or listen on %s://127.0.0.1:%s",
				address, address.Scheme, address.Port())
		}
	}
	if len(a.TLS) == 0 {
		k.Ignore("listeners.https.*")
	}

	host, port, _ := net.SplitHostPort(append(listeners, "")[0])
	if ip, err := netip.ParseAddr(host); host == "" || err == nil && ip.IsUnspecified() {
		host, _ = os.Hostname()
	}
	host = cmp.Or(k.String("rest.advertised.host.name", "",
		"The worker's host in statuses. Default: that of its first listener."), host)
	port = cmp.Or(k.String("rest.advertised.port", "",
		"The worker's port in statuses. Default: that of its first listener."), port)
	a.ID = net.JoinHostPort(host, port)
	a.Hosts = append(a.Hosts, host)
	for i, name := range a.Hosts {
		a.Hosts[i] = strings.ToLower((&url.URL{Host: name}).Hostname())
	}
	return listeners, a
}

func readListeners(k config.Keys) (addresses []*url.URL) {
	fallback := DefaultListener
	if k.Has("rest.port") || k.Has("rest.host.name") {
		fallback = "http://" + net.JoinHostPort(
			cmp.Or(k.String("rest.host.name", "127.0.0.1", "The admin server's host, instead of listeners."),
				"127.0.0.1"),
			strconv.Itoa(k.Int("rest.port", 8083, 0, 65535, "The admin server's port, instead of listeners.")))
	}
	for _, listener := range k.List("listeners", fallback,
		"The admin server's addresses, as http://HOST:PORT or "+
			"https://HOST:PORT. Empty disables it.") {
		switch address, err := url.Parse(listener); {
		case strings.Contains(listener, "@"):
			k.Reject("listeners", "holds a user: give credentials as walclock.admin.user and walclock.admin.password")
		case err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Port() == "":
			k.Reject("listeners", "holds %q: write it like %s", listener, DefaultListener)
		default:
			addresses = append(addresses, address)
		}
	}
	return addresses
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback() || strings.EqualFold(host, "localhost")
}
