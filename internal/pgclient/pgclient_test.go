package pgclient

import (
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
)

func newServerError(code, message string) error {
	return fmt.Errorf("query: %w", &pgconn.PgError{Code: code, Message: message})
}

func TestClassifyConnectError_Causes(t *testing.T) {
	tlsRefused := errors.New("tls error: server refused TLS connection")
	for _, test := range []struct {
		err      error
		expected ConnectFailure
	}{
		{nil, OtherFailure},
		{io.EOF, OtherFailure},
		{newServerError(TooManyConnections, ""), OtherFailure},
		{newServerError("28P01", ""), AuthenticationFailed},
		{newServerError(InvalidCatalogName, ""), UnknownDatabase},
		{fmt.Errorf("connect: %w", x509.UnknownAuthorityError{}), UntrustedCertificate},
		{tlsRefused, TLSUnsupported},
		{errors.Join(tlsRefused, io.EOF), OtherFailure},
	} {
		if actual := ClassifyConnectError(test.err); actual != test.expected {
			t.Errorf("%v: cause is %d, expected %d", test.err, actual, test.expected)
		}
	}
}

func TestHasCode_MatchesCodeOrClass(t *testing.T) {
	err := newServerError(UndefinedTable, "")
	if !HasCode(err, UniqueViolation, UndefinedTable) || !HasCode(err, ClassSyntaxErrorOrAccessRule) {
		t.Errorf("%v: expected a match by code and by class", err)
	}
	if HasCode(err, UndefinedColumn) || HasCode(io.EOF, UndefinedTable) || HasCode(nil, UndefinedTable) {
		t.Error("matched an error that does not have the code")
	}
}

func TestSafeMessage_OmitsRowValues(t *testing.T) {
	for _, code := range []string{InvalidTextRepresentation, UniqueViolation, "2F005", "38000", "39000", "P0001"} {
		message := SafeMessage(newServerError(code, "secret"))
		if strings.Contains(message, "secret") || !strings.Contains(message, code) {
			t.Errorf("message is %q, expected SQLSTATE %s and no value", message, code)
		}
	}
	const expected = "permission denied"
	if actual := SafeMessage(newServerError(InsufficientPrivilege, expected)); actual != expected {
		t.Errorf("message is %q, expected %q", actual, expected)
	}
}

func TestParseMajorVersion_Formats(t *testing.T) {
	for serverVersion, expected := range map[string]int{"17.2 (Debian 17.2-1)": 17, "18beta1": 18, "14": 14, "": 0} {
		if actual := parseMajorVersion(serverVersion); actual != expected {
			t.Errorf("%q: major version is %d, expected %d", serverVersion, actual, expected)
		}
	}
}
