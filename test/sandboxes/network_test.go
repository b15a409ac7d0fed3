package sandboxes_test

import (
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// curl sends even loopback addresses to the proxy, which is how it reaches the host's.
const curl = "curl -sS --noproxy '' "

func serve(t *testing.T, tls bool, handler http.HandlerFunc) (server *httptest.Server, address string) {
	t.Helper()
	if server = httptest.NewUnstartedServer(handler); tls {
		server.StartTLS()
	} else {
		server.Start()
	}
	t.Cleanup(server.Close)
	return server, server.Listener.Addr().String()
}

func says(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, text) }
}

func TestNetwork(t *testing.T) {
	t.Parallel()
	harness.Need(t, "curl")
	const key = "key-that-the-sandbox-never-sees"
	_, listed := serve(t, false, says("listed"))
	_, unlisted := serve(t, false, says("unlisted"))
	secure, api := serve(t, true, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header.Get("Authorization") == "Bearer "+key)
	})
	authority := filepath.Join(t.TempDir(), "ca.pem")
	harness.WriteFile(t, authority, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})))
	config := fmt.Sprintf(`
[sandbox]
mounts = [%q]
network = {private = [%q]}
[templates.default.network]
mode = "none"
private = [%[2]q]
[templates.api.network]
private = [%q]
secrets = [{host = %[3]q, header = "Authorization", value = "Bearer ", value_env = "API_KEY"}]
[templates.loopback.network]
private = ["127.0.0.0/8"]
[templates.host.network]
mode = "host"
`, authority, listed, api)
	s := start(t, harness.Options{Config: config, Token: "the-servers-token", Env: []string{"API_KEY=" + key, "SSL_CERT_FILE=" + authority}})
	own := strings.TrimPrefix(s.URL, "http://")
	_, port, _ := net.SplitHostPort(own)
	neighbour := create(t, s, J{})

	for name, b := range map[string]box{"default": defaultBox(s), "named": create(t, s, J{}), "host": create(t, s, J{"template": "host"})} {
		parallel(t, "the server's port is the sandbox's own API/"+name, func(t *testing.T) {
			b.runs(t, "echo %s >who", name)
			for _, base := range []string{"$SANDBOX_BASE_URL", "localhost:" + port, own + b.api("")} {
				b.prints(t, name, "curl -sS %s/v1/file/download?path=who", base)
			}
			for _, path := range []string{neighbour.api("/v1/sandbox"), "/v1/sandboxes", b.record("/export"), "/metrics"} {
				b.prints(t, "403", "curl -s -o /dev/null -w '%%{http_code}' -H 'Authorization: Bearer the-servers-token' %s%s", own, path)
			}
			b.prints(t, "403", "curl -s -o /dev/null -w '%%{http_code}' -H 'Origin: https://evil.example' %s/v1/sandbox", own)
		})
	}
	parallel(t, "nothing is reached but through the proxy", func(t *testing.T) {
		defaultBox(s).cannot(t, "curl -sS --noproxy '*' "+listed)
		create(t, s, J{"template": "host"}).prints(t, "unlisted", "curl -sS %s", unlisted)
	})
	parallel(t, "a refusal names its setting", func(t *testing.T) {
		defaultBox(s).prints(t, "listed", curl+"%s", listed)
		defaultBox(s).exec(t, curl+"%s", unlisted).Has("data.stdout", "loopback", "sandbox.network.private in sandbox.toml")
		neighbour.exec(t, curl+"%s", listed).Has("data.stdout", "no network", "network.mode")
		b := create(t, s, J{"network": J{"allow": []string{"allowed.example", listed}}})
		b.prints(t, "listed", curl+"%s", listed)
		b.exec(t, curl+"other.example").Has("data.stdout", "network.allow")
		s.Do(t, "PATCH", b.record(""), J{"network": J{"allow": []string{"allowed.example"}}}).OK(J{"network.private": nil})
		b.exec(t, curl+"%s", listed).Has("data.stdout", "Sandhost:")
	})
	parallel(t, "the proxy is no way to the server itself", func(t *testing.T) {
		b := create(t, s, J{"template": "loopback"})
		b.prints(t, "unlisted", curl+"%s", unlisted)
		b.exec(t, curl+"127.1:%s/healthz -H 'Host: x'; "+curl+"0x7f.0.0.2:%[1]s/healthz", port).Has("data.stdout", "Sandhost server itself")
		b.exec(t, curl+"-p %s/healthz", own).Has("data.stderr", "403")
	})
	parallel(t, "a secret header is added, and never seen", func(t *testing.T) {
		b := create(t, s, J{"template": "api"})
		b.prints(t, "true", curl+"-H 'Authorization: mine' http://%s", api)
		b.prints(t, "true", curl+"https://%s", api)
		b.fork(t).prints(t, "true", curl+"http://%s", api)
		seen := b.exec(t, "env; cat /proc/*/environ; "+curl+"-v http://%s 2>&1; curl -s $SANDBOX_BASE_URL/v1/sandboxes/%s", api, b.id).Has("data.stdout", "Authorization")
		if all := string(seen.Body) + string(s.Get(t, "/v1/sandboxes").Body) + s.Log(); strings.Contains(all, key) {
			t.Errorf("the secret is in %s", all)
		}
	})
}

func TestTheServersOwnProxyIsHonouredAndRulesReload(t *testing.T) {
	t.Parallel()
	harness.Need(t, "curl")
	// An address for documentation is never dialled, since the upstream proxy answers for it.
	const target = "192.0.2.1"
	_, upstream := serve(t, false, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "relayed ", r.URL) })
	s := start(t, harness.Options{NoRace: true, Env: []string{"HTTP_PROXY=http://name:password@" + upstream, "NO_PROXY=", "no_proxy="}})
	b := defaultBox(s)
	b.exec(t, curl+"%s", target).Has("data.stdout", "sandbox.network.private")
	s.Reload(t, fmt.Sprintf("[sandbox.network]\nprivate = [%q]", target))
	b.prints(t, "relayed http://"+target+"/x", curl+"%s/x; env | grep password", target)
}
