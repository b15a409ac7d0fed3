package sandboxes_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sandhost/sandhost/test/harness"
)

// namedSite serves TLS on loopback for every name below sandhost.test. The names lead there through
// an upstream proxy, so no resolver need know them. It returns the server's environment for that.
func namedSite(t *testing.T, handler http.HandlerFunc) (env []string) {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	template := &x509.Certificate{DNSNames: []string{"*.sandhost.test"}, NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true}
	template.Subject.CommonName = "the operator's own"
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	bundle := filepath.Join(t.TempDir(), "ca.pem")
	harness.WriteFile(t, bundle, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
	site := httptest.NewUnstartedServer(handler)
	site.EnableHTTP2, site.TLS = true, &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}, NextProtos: []string{"h2", "http/1.1"}}
	site.StartTLS()
	t.Cleanup(site.Close)
	_, proxy := serve(t, false, func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect {
			handler(w, r)
			return
		}
		remote, err := net.Dial("tcp", site.Listener.Addr().String())
		if err != nil {
			return
		}
		defer remote.Close()
		conn, buffered, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\n")
		go func() {
			_, _ = buffered.WriteTo(remote)
			remote.Close()
		}()
		_, _ = remote.(*net.TCPConn).WriteTo(conn)
	})
	return []string{"SSL_CERT_FILE=" + bundle, "CURL_CA_BUNDLE=" + bundle, "HTTP_PROXY=" + proxy, "HTTPS_PROXY=" + proxy, "NO_PROXY=", "no_proxy="}
}

const (
	noProxy = "env -u http_proxy -u https_proxy -u HTTP_PROXY -u HTTPS_PROXY "
	apiKey  = "key-that-the-sandbox-never-sees"

	javaClient = `class Get { public static void main(String[] a) throws Exception { System.out.write(new java.net.URL(a[0]).openStream().readAllBytes()); System.out.flush(); } }`
	// Python 3.13 sets this flag by default.
	strictClient = `python3 -c 'import ssl, sys, urllib.request as u; c = ssl.create_default_context(); c.verify_flags |= ssl.VERIFY_X509_STRICT; print(u.urlopen(sys.argv[1], context=c).read().decode(), end="")' `
)

// showsKey says whether a request had the key. To git, that makes it an empty repository.
func showsKey(w http.ResponseWriter, r *http.Request) {
	has := r.Header.Get("X-Key") == apiKey
	if r.URL.Path == "/" {
		fmt.Fprint(w, has)
	} else if !has {
		w.WriteHeader(http.StatusForbidden)
	}
}

func TestSecretsOnHTTPS(t *testing.T) {
	t.Parallel()
	harness.Need(t, "curl")
	config := "[templates.virtual]\nisolation = \"virtual\"\n"
	if venv, err := filepath.EvalSymlinks(harness.Tools("venv")); err == nil {
		config = fmt.Sprintf("[sandbox]\nmounts = [%q]\n", venv) + config
	}
	s := start(t, harness.Options{Config: config, Env: namedSite(t, showsKey)})
	const api, other = "https://api.sandhost.test/", "https://other.sandhost.test/"
	network := J{"allow": []string{"other.sandhost.test"}, "secrets": []J{{"host": "api.sandhost.test", "header": "X-Key", "value": apiKey}}}
	b := create(t, s, J{"network": network, "files": J{"Get.java": javaClient}})

	for name, command := range map[string]string{
		"curl":    "curl -sS ",
		"python3": strictClient,
		"node":    `node -e 'fetch(process.argv[1]).then(r => r.text()).then(t => process.stdout.write(t))' `,
		"java":    "java -Xshare:auto -XX:TieredStopAtLevel=1 Get.java ",
	} {
		parallel(t, name, func(t *testing.T) {
			harness.Need(t, name)
			b.prints(t, "true", "%s%s%s", noProxy, command, api)
			if name != "java" {
				b.prints(t, "truefalse", "%s%s; %[1]s%[3]s", command, api, other)
			}
		})
	}
	parallel(t, "git", func(t *testing.T) {
		harness.Need(t, "git")
		b.runs(t, "git ls-remote %srepo && %sgit ls-remote %[1]srepo", api, noProxy)
	})
	parallel(t, "Python's libraries", func(t *testing.T) {
		python := harness.Tools("venv", "bin", "python")
		if _, err := os.Stat(python); err != nil {
			harness.Missing(t, `the Python packages that "make test" installs`)
		}
		python, _ = filepath.EvalSymlinks(filepath.Dir(python))
		b.prints(t, "true true", `%s/python -c 'import httpx, requests; print(httpx.get("%s").text, requests.get("%[2]s").text)'`, python, api)
	})
	parallel(t, "HTTP/2, plain HTTP and another Host", func(t *testing.T) {
		b.prints(t, "true 2", "%scurl -sS -H 'Host: other.sandhost.test' -w ' %%{http_version}' %s", noProxy, api)
		b.prints(t, "true", "%scurl -sS http://api.sandhost.test/", noProxy)
		b.prints(t, "false", "%scurl -sS -H 'Host: api.sandhost.test' %s", noProxy, other)
	})
	parallel(t, "a fork has an authority of its own, and no key is inside", func(t *testing.T) {
		fork := b.fork(t)
		fork.prints(t, "true", "curl -sS %s", api)
		fork.exec(t, "echo '%s' >parent.pem; curl -sS --cacert parent.pem %s", b.runs(t, "sed /END/q $SSL_CERT_FILE").Text("data.stdout"), api).Has("data.stderr", "(60)")
		b.cannot(t, "grep -rs -e 'PRIVATE KEY' -e "+apiKey[:10]+"[-a-z]*sees /run/sandhost/*.pem")
	})
	parallel(t, "a secret reaches an open session", func(t *testing.T) {
		late := create(t, s, J{})
		run := func(command string) harness.Reply {
			return s.Post(t, late.api("/v1/shell/exec"), J{"id": "open", "command": command, "timeout": 300})
		}
		s.Post(t, late.api("/v1/shell/sessions/create"), J{"id": "open"}).OK()
		run("kept=yes; test ! -e /run/sandhost/ca-bundle.pem").OK(J{"exit_code": 0})
		s.Do(t, "PATCH", late.record(""), J{"network": network}).OK()
		run("echo $kept $(curl -sS "+api+") $("+strictClient+api+")").OK().Has("data.output", "yes true true")
	})
	parallel(t, "an image, as another user", func(t *testing.T) {
		s.ImportSystem(t, harness.Debian)
		inImage := create(t, s, J{"image": harness.Debian, "network": network})
		inImage.prints(t, "truetruefalse", "curl -sS %s; %s%s%[1]s; curl -sS %[4]s", api, noProxy, strictClient, other)
		inImage.prints(t, "true", "su nobody -s /bin/sh -c 'curl -sS %s'", api)
	})
	parallel(t, "a caller's own certificates are not overridden", func(t *testing.T) {
		own := strings.TrimSpace(b.runs(t, "sed /END/q $SSL_CERT_FILE").Text("data.stdout"))
		create(t, s, J{"env": J{"PIP_CERT": "/workspace/own.pem"}, "files": J{"own.pem": own}}).prints(t, "/workspace/own.pem", "echo $PIP_CERT")
		withSecret := create(t, s, J{"env": J{"PIP_CERT": "/workspace/own.pem"}, "files": J{"own.pem": own}, "network": network})
		withSecret.runs(t, `grep -qF "$(sed -n 4p own.pem)" $PIP_CERT`)
	})
	parallel(t, "the virtual level", func(t *testing.T) {
		create(t, s, J{"template": "virtual", "network": network}).prints(t, "truefalse", "curl -sS %s; curl -sS %s", api, other)
	})
}

func TestDenyListsNamesAndRefusals(t *testing.T) {
	t.Parallel()
	harness.Need(t, "curl")
	audit := filepath.Join(t.TempDir(), "audit.log")
	s := start(t, harness.Options{Env: namedSite(t, says("reached")), Config: fmt.Sprintf(`
[server]
audit_log = %q
[sandboxes]
max_network = { deny = ["ceiling.sandhost.test"] }
[templates.default.network]
allow = ["*.sandhost.test"]
deny = ["template.sandhost.test"]
`, audit)})
	reached := func(b box, want string) {
		t.Helper()
		for _, way := range []string{"", noProxy} {
			b.prints(t, want, "for n in ceiling template caller free; do %scurl -sf -o /dev/null https://$n.sandhost.test && echo $n; done; true", way)
		}
	}
	b := create(t, s, J{"network": J{"deny": []string{"caller.sandhost.test"}}})
	reached(b, "free")
	reached(b.fork(t), "free")
	if record := harness.ReadFile(t, s.DataDir, "sandboxes", b.id, "sandbox.json"); strings.Contains(record, `"format": 1`) {
		t.Errorf("a server that knows no deny lists would open %s", record)
	}
	s.Do(t, "PATCH", b.record(""), J{"network": J{"allow": []string{"*.sandhost.test", "template.sandhost.test"}}}).OK().Has("data.network.deny.0", "template")
	reached(b, "caller\nfree")
	s.Do(t, "PATCH", b.record(""), J{"network": J{"deny": []string{"https://x"}}}).Fails(422, "deny entry")

	// A list of what to deny never widens the other rules.
	s.Do(t, "PATCH", b.record(""), J{"network": J{"allow": []string{"free.sandhost.test"}}}).OK()
	s.Do(t, "PATCH", b.record(""), J{"network": J{"deny": []string{"192.0.2.0/24"}}}).OK()
	reached(b, "free")

	for _, way := range []string{"", noProxy} {
		b.cannot(t, way+"curl -sk --connect-to ::free.sandhost.test:443 https://front.sandhost.test")
	}
	b.exec(t, `curl -sS "$SANDBOX_BASE_URL/v1/network/refusals"`).Has("data.stdout", "names front.sandhost.test", "network.deny", `"host":"caller.sandhost.test"`)
	s.Get(t, b.api("/v1/network/refusals")).OK(J{"refusals.0.reason": "wrong_name", "refusals.0.port": 443, "refusals.0.count": 2}).Has("data.refusals.0.setting", "network.allow")
	s.Get(t, "/v1/network/refusals").OK(J{"refusals": []any{}})
	harness.Contains(t, s.Log(), "a connection was refused", "template.sandhost.test")
	harness.Contains(t, harness.ReadFile(t, audit), `"refusal"`, "front.sandhost.test")
	harness.Contains(t, string(s.Get(t, "/metrics").Body), `sandhost_network_refusals_total{reason="wrong_name"} 2`)
}

func TestASnapshotExpires(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{})
	b := create(t, s, J{})
	lasting := s.Post(t, b.record("/snapshot"), J{"lifetime": "1h"}).OK()
	brief := s.Post(t, b.record("/snapshot"), J{"lifetime": "200ms"}).OK().Text("data.id")
	harness.Eventually(t, "the snapshot is deleted", func() bool { return s.Get(t, "/v1/snapshots/"+brief).Status == 404 })
	s.Get(t, "/v1/snapshots/"+lasting.Text("data.id")).OK().Has("data.expires_at", "T")
	s.Post(t, b.record("/snapshot"), J{"lifetime": "soon"}).Fails(422, "lifetime")
}
