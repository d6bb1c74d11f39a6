package certs

import (
	"bytes"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"software.sslmate.com/src/go-pkcs12"
)

// ErrJKS is the error for a keystore in Java's JKS or JCEKS format.
var ErrJKS = errors.New("is a JKS store")

var (
	errPassword = errors.New("cannot be decrypted: its password is wrong or missing")
	errCipher   = errors.New(
		"contains a key with an obsolete or too expensive cipher: convert it with openssl pkcs8 -topk8 -v2 aes256")
)

// pemBlock also matches a block whose lines a .properties file has joined, with or without spaces.
var pemBlock = regexp.MustCompile(`-----BEGIN ([A-Z0-9 ]+)-----([^-]*|[^-]*Proc-Type(?s:.*?))-----END [A-Z0-9 ]+-----`)

// Contents is the private key, if any, and the certificates of one [Source].
type Contents struct {
	Key          crypto.Signer
	Certificates []*x509.Certificate
}

// Decode parses PEM, DER or PKCS12. The caller prefixes the error message with the name of the source.
func Decode(data []byte, password string) (Contents, error) {
	if bytes.HasPrefix(data, []byte{0xfe, 0xed, 0xfe, 0xed}) || bytes.HasPrefix(data, []byte{0xce, 0xce, 0xce, 0xce}) {
		return Contents{}, ErrJKS
	}
	if blocks := pemBlock.FindAllSubmatch(data, -1); blocks != nil {
		return decodePEM(blocks, password)
	}
	if certificates, err := x509.ParseCertificates(data); err == nil && len(certificates) > 0 {
		return Contents{Certificates: certificates}, nil
	}
	if key, err := decodeKey(data, password); err == nil || errors.Is(err, errPassword) || errors.Is(err, errCipher) {
		return Contents{Key: key}, err
	}
	return decodePKCS12(data, password)
}

func decodePEM(blocks [][][]byte, password string) (c Contents, err error) {
	for _, match := range blocks {
		block, _ := pem.Decode(match[0])
		if block == nil {
			body := strings.Join(strings.Fields(strings.ReplaceAll(string(match[2]), `\n`, " ")), "")
			block, _ = pem.Decode(fmt.Appendf(nil, "-----BEGIN %s-----\n%s\n-----END %[1]s-----\n", match[1], body))
		}
		switch {
		case block == nil:
			return c, errors.New("contains a corrupt PEM block")
		case block.Type == "CERTIFICATE":
			certificate, err := x509.ParseCertificate(block.Bytes)
			if err != nil {
				return c, fmt.Errorf("contains a corrupt certificate: %w", err)
			}
			c.Certificates = append(c.Certificates, certificate)
		case strings.HasSuffix(block.Type, "PRIVATE KEY"):
			c.Key, err = decodePEMKey(block, password)
			if err != nil {
				return c, err
			}
		}
	}
	return c, nil
}

//nolint:staticcheck // OpenSSL's older encryption is weak, but libpq reads it and such keys are in use
func decodePEMKey(block *pem.Block, password string) (crypto.Signer, error) {
	if !x509.IsEncryptedPEMBlock(block) {
		return decodeKey(block.Bytes, password)
	}
	der, _ := x509.DecryptPEMBlock(block, []byte(password)) // a wrong password may yield garbage and no error
	key, err := decodeKey(der, "")
	if err != nil {
		return nil, errPassword
	}
	return key, nil
}

func decodeKey(der []byte, password string) (crypto.Signer, error) {
	if key, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		return key, nil
	}
	if key, err := x509.ParseECPrivateKey(der); err == nil {
		return key, nil
	}
	key, err := x509.ParsePKCS8PrivateKey(der)
	if err != nil {
		key, err = decryptKey(der, password)
	}
	if err != nil {
		return nil, err
	}
	if signer, ok := key.(crypto.Signer); ok {
		return signer, nil
	}
	return nil, errors.New("contains a key that cannot sign")
}

func decodePKCS12(data []byte, password string) (Contents, error) {
	key, leaf, chain, err := pkcs12.DecodeChain(data, password)
	if signer, ok := key.(crypto.Signer); ok && err == nil {
		return Contents{Key: signer, Certificates: append([]*x509.Certificate{leaf}, chain...)}, nil
	}
	if errors.Is(err, pkcs12.ErrIncorrectPassword) {
		return Contents{}, errPassword
	}
	certificates, trustErr := pkcs12.DecodeTrustStore(data, password)
	if trustErr != nil {
		return Contents{}, errors.New(
			"is not PEM, DER, or a PKCS12 store of one key or of trusted certificates as keytool makes them")
	}
	return Contents{Certificates: certificates}, nil
}

// buildKeyPair puts the certificate that matches c.Key first, as TLS requires.
func (c Contents) buildKeyPair() (*tls.Certificate, error) {
	if c.Key == nil {
		return nil, errors.New("contains no private key")
	}
	public, _ := c.Key.Public().(interface{ Equal(crypto.PublicKey) bool })
	leafIndex := slices.IndexFunc(c.Certificates, func(c *x509.Certificate) bool {
		return public != nil && public.Equal(c.PublicKey)
	})
	if leafIndex < 0 {
		return nil, errors.New("contains a key, but no certificate matches that key")
	}
	pair := &tls.Certificate{
		PrivateKey: c.Key, Leaf: c.Certificates[leafIndex], Certificate: [][]byte{c.Certificates[leafIndex].Raw},
	}
	for _, certificate := range c.Certificates {
		if !certificate.Equal(pair.Leaf) {
			pair.Certificate = append(pair.Certificate, certificate.Raw)
		}
	}
	return pair, nil
}
