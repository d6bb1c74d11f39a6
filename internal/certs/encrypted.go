package certs

import (
	"crypto/cipher"
	"crypto/des"
	"crypto/md5"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"

	"github.com/youmark/pkcs8"
)

var (
	oidPBES2  = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 5, 13}
	oidScrypt = asn1.ObjectIdentifier{1, 3, 6, 1, 4, 1, 11591, 4, 11}
	oidMD5DES = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 5, 3}
)

const maxIterations = 1 << 22

// decryptKey reads an encrypted PKCS #8 key.
func decryptKey(der []byte, password string) (key any, err error) {
	var info struct {
		Algorithm pkix.AlgorithmIdentifier
		Data      []byte
	}
	if _, err := asn1.Unmarshal(der, &info); err != nil {
		return nil, errors.New("contains a corrupt key, or a key of an unsupported type")
	}
	defer func() {
		if recover() != nil { // the ciphers panic on lengths that only a corrupt file has
			key = nil
			err = errors.New("contains a corrupt key")
		}
	}()
	switch {
	case info.Algorithm.Algorithm.Equal(oidPBES2):
		if isTooExpensive(info.Algorithm.Parameters.FullBytes) {
			return nil, errCipher
		}
		key, _, err = pkcs8.ParsePrivateKey(der, []byte(password))
	case info.Algorithm.Algorithm.Equal(oidMD5DES):
		key, err = decryptMD5DES(info.Algorithm.Parameters.FullBytes, info.Data, password)
	default:
		return nil, errCipher
	}
	if err != nil {
		return nil, errPassword
	}
	return key, nil
}

// isTooExpensive reports whether deriving a PBES2 key would take more than about a second, or much memory.
func isTooExpensive(parameters []byte) bool {
	var scheme struct {
		Derivation struct {
			ID   asn1.ObjectIdentifier
			Cost struct {
				Salt []byte
				// Count is PBKDF2's iterations or scrypt's N. The others are scrypt's.
				Count                  int
				BlockSize, Parallelism int `asn1:"optional"`
			}
		}
	}
	if _, err := asn1.Unmarshal(parameters, &scheme); err != nil {
		return true
	}
	cost := scheme.Derivation.Cost
	if scheme.Derivation.ID.Equal(oidScrypt) {
		return float64(cost.Count)*float64(cost.BlockSize)*float64(cost.Parallelism) > 1<<20
	}
	return cost.Count > maxIterations
}

// decryptMD5DES is PBES1 of RFC 8018, which the manual of PostgreSQL's JDBC driver recommends.
func decryptMD5DES(parameters, data []byte, password string) (any, error) {
	var p struct {
		Salt       []byte
		Iterations int
	}
	if _, err := asn1.Unmarshal(parameters, &p); err != nil || p.Iterations > maxIterations {
		return nil, errCipher
	}
	derived := md5.Sum(append([]byte(password), p.Salt...))
	for range p.Iterations - 1 {
		derived = md5.Sum(derived[:])
	}
	block, err := des.NewCipher(derived[:8])
	if err != nil {
		return nil, err
	}
	plain := make([]byte, len(data))
	cipher.NewCBCDecrypter(block, derived[8:]).CryptBlocks(plain, data)
	return x509.ParsePKCS8PrivateKey(plain) // which stops before the padding
}
