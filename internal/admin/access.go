package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/internal/config/connectors"
)

// checkAccess rejects cross-origin changes, unknown host names and missing credentials, and passes on the rest.
func checkAccess(admin connectors.Admin, next http.Handler) http.Handler {
	origins := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("X-Frame-Options", "DENY")
		header.Set("Content-Security-Policy", "frame-ancestors 'none'")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cache-Control", "no-store")

		isPublic := admin.Password == "" || r.URL.Path == "/healthz" || r.URL.Path == "/readyz"
		switch {
		case origins.Check(r) != nil:
			writeError(w, http.StatusForbidden, "A page of another site may not change anything here")
		case isPublic && isAllowedHost(admin, r.Host) || hasCredentials(admin, r):
			r.Body = http.MaxBytesReader(w, r.Body, config.MaxFileBytes)
			next.ServeHTTP(w, r)
		case admin.Password == "":
			writeError(w, http.StatusForbidden,
				"This worker is not known by that host name: add the name to walclock.admin.hosts")
		default:
			header.Set("WWW-Authenticate", `Basic realm="walclock", charset="UTF-8"`)
			writeError(w, http.StatusUnauthorized,
				"Give walclock.admin.user and walclock.admin.password by basic authentication")
		}
	})
}

// isAllowedHost prevents DNS rebinding: it accepts only the configured names and IP addresses.
func isAllowedHost(admin connectors.Admin, host string) bool {
	name := strings.TrimSuffix(strings.ToLower((&url.URL{Host: host}).Hostname()), ".")
	_, err := netip.ParseAddr(name)
	return err == nil || name == "" || slices.Contains(admin.Hosts, name)
}

// hasCredentials compares digests, so that its timing reveals neither the password nor its length.
func hasCredentials(admin connectors.Admin, r *http.Request) bool {
	user, password, _ := r.BasicAuth()
	actual := sha256.Sum256([]byte(user + ":" + password))
	expected := sha256.Sum256([]byte(admin.User + ":" + admin.Password))
	return admin.Password != "" && subtle.ConstantTimeCompare(actual[:], expected[:]) == 1
}
