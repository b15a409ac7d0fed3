package config

import (
	"crypto/rsa"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"github.com/golang-jwt/jwt/v5"
)

const minKeyBits = 2048

// parseJWTKey takes a PEM, as it is or in base64 with any line breaks.
func parseJWTKey(text string) (*rsa.PublicKey, error) {
	pem := []byte(text)
	if !strings.Contains(text, "-----BEGIN") {
		var err error
		if pem, err = base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.Join(strings.Fields(text), ""), "=")); err != nil {
			return nil, errors.New("is neither a PEM nor the base64 of one")
		}
	}
	if strings.Contains(string(pem), "PRIVATE KEY") {
		return nil, errors.New("is a private key; give the public one, from: openssl rsa -pubout")
	}
	key, err := jwt.ParseRSAPublicKeyFromPEM(pem)
	if err != nil {
		return nil, fmt.Errorf("is not an RSA public key in PEM form: %w", err)
	}
	if key.N.BitLen() < minKeyBits {
		return nil, fmt.Errorf("has %d bits, and RS256 needs at least %d", key.N.BitLen(), minKeyBits)
	}
	return key, nil
}
