package certs

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"testing"
)

func TestVerificationCause_WrappedAndUnwrapped(t *testing.T) {
	for _, cause := range []error{
		x509.UnknownAuthorityError{},
		x509.CertificateInvalidError{Reason: x509.Expired},
		x509.HostnameError{Certificate: &x509.Certificate{}, Host: "db"},
	} {
		for _, err := range []error{cause, &tls.CertificateVerificationError{Err: cause}} {
			if actual := VerificationCause(fmt.Errorf("connect: %w", err)); !errors.Is(actual, cause) {
				t.Errorf("cause is %v, expected %v", actual, cause)
			}
		}
	}
}

func TestVerificationCause_OtherErrors(t *testing.T) {
	for _, err := range []error{nil, io.EOF} {
		if cause := VerificationCause(err); cause != nil {
			t.Errorf("%v: cause is %v, expected nil", err, cause)
		}
	}
}
