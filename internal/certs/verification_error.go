package certs

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
)

// VerificationCause returns the reason why a peer's certificate failed verification, or nil if err is not such a
// failure. A retry does not fix it. The unwrapped x509 errors are what pgconn returns under sslmode=verify-ca.
func VerificationCause(err error) error {
	if verification, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return verification.Err
	}
	if unknownAuthority, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return unknownAuthority
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok {
		return invalid
	}
	if hostname, ok := errors.AsType[x509.HostnameError](err); ok {
		return hostname
	}
	return nil
}
