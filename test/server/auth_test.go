package server_test

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"math/big"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/gorilla/websocket"

	"github.com/sandhost/sandhost/test/harness"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newKey() (key *rsa.PrivateKey, publicPEM []byte) {
	key = must(rsa.GenerateKey(rand.Reader, 2048))
	return key, pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: must(x509.MarshalPKIXPublicKey(&key.PublicKey))})
}

func bearer(method jwt.SigningMethod, key any, claims jwt.MapClaims) string {
	return "Bearer " + must(jwt.NewWithClaims(method, claims).SignedString(key))
}

func TestJWT(t *testing.T) {
	t.Parallel()
	key, public := newKey()
	other, _ := newKey()
	s := harness.Start(t, harness.Options{
		Config: "auth.jwt_audience = \"sandhost\"", Args: []string{"--log-level", "debug"},
		Env: []string{"JWT_PUBLIC_KEY=" + base64.StdEncoding.EncodeToString(public)},
	})
	hour := time.Now().Add(time.Hour).Unix()
	claims := jwt.MapClaims{"sub": "agent-7", "aud": "sandhost", "exp": hour}
	good := bearer(jwt.SigningMethodRS256, key, claims)
	exec(t, s, "Authorization", good).OK()
	s.Do(t, "GET", "/auth", nil, "Authorization", good).Has("subject", "agent-7")

	for _, c := range [][2]string{
		{"missing or wrong", ""},
		{"missing or wrong", "Bearer "},
		{"expired", bearer(jwt.SigningMethodRS256, key, jwt.MapClaims{"aud": "sandhost", "exp": 1})},
		{"not valid yet", bearer(jwt.SigningMethodRS256, key, jwt.MapClaims{"aud": "sandhost", "nbf": hour})},
		{"audience", bearer(jwt.SigningMethodRS256, key, jwt.MapClaims{"aud": "another"})},
		{"signature", bearer(jwt.SigningMethodRS256, other, claims)},
		{"HS256", bearer(jwt.SigningMethodHS256, public, claims)},
		{"none", bearer(jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType, claims)},
	} {
		exec(t, s, "Authorization", c[1]).Fails(401, c[0])
	}
	s.Do(t, "GET", "/"+strings.TrimPrefix(good, "Bearer "), nil, "Authorization", good).Fails(404)
	if s.Stop(t); strings.Contains(s.Log(), "eyJ") {
		t.Errorf("a JWT is in the log:\n%s", s.Log())
	}
}

func TestTicketAdmitsOneRequest(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Token: token, Args: []string{"--log-level", "debug"}})
	var issued []string
	issue := func() string {
		r := s.Post(t, "/tickets", nil)
		if r.Int("expires_in") != 30 || r.Text("ticket") == "" {
			t.Fatalf("%s", r.Body)
		}
		issued = append(issued, r.Text("ticket"))
		return "?ticket=" + r.Text("ticket")
	}
	bare := func(method, path string, headers ...string) harness.Reply {
		return s.Do(t, method, path, nil, append(headers, "Authorization", "")...)
	}

	var admitted atomic.Int32
	var wg sync.WaitGroup
	for ticket, i := issue(), 0; i < 8; i++ {
		wg.Go(func() {
			if r := bare("GET", "/v1/bash/sessions"+ticket); r.Status == 200 {
				admitted.Add(1)
			} else {
				r.Fails(401, "used or expired")
			}
		})
	}
	if wg.Wait(); admitted.Load() != 1 {
		t.Errorf("one ticket admitted %d requests", admitted.Load())
	}
	bare("POST", "/tickets"+issue()).Fails(401)

	original := "/behind/a/proxy" + issue()
	bare("GET", "/auth", "X-Original-URI", original).Has("status", "ok")
	bare("GET", "/auth", "X-Original-URI", original).Fails(401)

	conn, response, err := websocket.DefaultDialer.Dial("ws"+strings.TrimPrefix(s.URL, "http")+"/v1/shell/ws"+issue(), nil)
	if err != nil {
		t.Fatal(err)
	}
	_, _ = response.Body.Close(), conn.Close()
	s.Stop(t)
	for _, ticket := range issued {
		if strings.Contains(s.Log(), ticket) {
			t.Error("a ticket is in the log")
		}
	}
}

func TestTicketExpires(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Token: token, Env: []string{"TICKET_TTL_SECONDS=1"}})
	r := s.Post(t, "/tickets", nil)
	time.Sleep(time.Duration(r.Int("expires_in"))*time.Second + 10*time.Millisecond) // asking would spend it
	s.Do(t, "GET", "/auth?ticket="+r.Text("ticket"), nil, "Authorization", "").Fails(401, "expired")
}

// writeCertificate writes a new self-signed one for loopback, and returns a client that trusts it alone.
func writeCertificate(t *testing.T, dir string) *http.Client {
	key, _ := newKey()
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	der := must(x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key))
	harness.WriteFile(t, dir+"/cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
	harness.WriteFile(t, dir+"/key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})))
	roots := x509.NewCertPool()
	roots.AddCert(must(x509.ParseCertificate(der)))
	return &http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots}}}
}

func TestTLSAndItsRenewalByReload(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	client := writeCertificate(t, dir)
	config := "[server]\ntls_cert = \"" + dir + "/cert.pem\"\ntls_key = \"" + dir + "/key.pem\""
	s := harness.Start(t, harness.Options{Config: config})
	works := func(client *http.Client) {
		t.Helper()
		response, err := client.Do(s.Request(t, "POST", "/v1/bash/exec", J{"command": "true"}))
		if err != nil || response.StatusCode != 200 || response.TLS == nil {
			t.Fatal(response, err)
		}
		_ = response.Body.Close()
	}
	works(client)

	harness.WriteFile(t, dir+"/cert.pem", "half written")
	if output, err := s.CLI(t, "reload"); err == nil || !strings.Contains(output, "sandbox.toml:2: server.tls_cert") {
		t.Errorf("%v: %s", err, output)
	}
	works(client)
	client = writeCertificate(t, dir)
	s.Reload(t, config)
	works(client)
}
