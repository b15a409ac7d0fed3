package egress

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"errors"
	"net"
	"time"
)

// An authority signs the certificates that one sandbox is shown for the hosts
// of its secrets. Its keys are in the server's memory, and on disk only beside a sandbox's saved memory.
type authority struct {
	certificate  *x509.Certificate
	key, hostKey *ecdsa.PrivateKey
}

func newAuthority() (*authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	hostKey, hostErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err := errors.Join(err, hostErr); err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		// The name of the certificate's file in package trust is a hash of this.
		Subject:   pkix.Name{Organization: []string{"Sandhost"}, CommonName: "Sandbox CA"},
		NotBefore: time.Now().Add(-24 * time.Hour), NotAfter: time.Now().AddDate(10, 0, 0),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.ParseCertificate(der)
	return &authority{certificate, key, hostKey}, err
}

// issue returns a certificate for t's host. That costs less than the handshake does, so none is kept.
func (a *authority) issue(t target) (tls.Certificate, error) {
	template := &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"Sandhost"}},
		NotBefore: time.Now().Add(-24 * time.Hour), NotAfter: time.Now().AddDate(0, 0, 30),
		BasicConstraintsValid: true, KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if t.addr.IsValid() {
		template.IPAddresses = []net.IP{t.addr.AsSlice()}
	} else {
		template.DNSNames = []string{t.name}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.certificate, a.hostKey.Public(), a.key)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: a.hostKey}, err
}

// Authority returns the certificate that the sandbox's clients must trust for its
// secrets to work with TLS. It returns nil, and makes none, while there is no secret.
func (g *Gate) Authority() (*x509.Certificate, error) {
	if len(g.policy().Secrets) == 0 {
		return nil, nil //nolint:nilnil // none is needed
	}
	a, err := g.authority()
	if err != nil {
		return nil, err
	}
	return a.certificate, nil
}

// savedAuthority is an authority in DER.
type savedAuthority struct{ Certificate, Key, HostKey []byte }

// SaveAuthority returns the gate's authority with its keys, or nil while there is no secret.
func (g *Gate) SaveAuthority() ([]byte, error) {
	if len(g.policy().Secrets) == 0 {
		return nil, nil
	}
	a, err := g.authority()
	if err != nil {
		return nil, err
	}
	key, err := x509.MarshalECPrivateKey(a.key)
	hostKey, hostErr := x509.MarshalECPrivateKey(a.hostKey)
	if err := errors.Join(err, hostErr); err != nil {
		return nil, err
	}
	return json.Marshal(savedAuthority{a.certificate.Raw, key, hostKey})
}

// UseAuthority gives a gate that is not yet in use what [Gate.SaveAuthority] has returned.
// Processes that come from saved memory may have loaded that certificate, and trust no other.
func (g *Gate) UseAuthority(data []byte) error {
	var saved savedAuthority
	err := json.Unmarshal(data, &saved)
	certificate, badCertificate := x509.ParseCertificate(saved.Certificate)
	key, badKey := x509.ParseECPrivateKey(saved.Key)
	hostKey, badHostKey := x509.ParseECPrivateKey(saved.HostKey)
	if errors.Join(err, badCertificate, badKey, badHostKey) != nil {
		return errors.New("the certificate for its secrets is damaged")
	}
	g.authority = func() (*authority, error) { return &authority{certificate, key, hostKey}, nil }
	return nil
}
