package ports_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestPortsAreAlsoUnderAIOsPaths(t *testing.T) {
	const services = "[services.jupyter]\ncommand = ['node', 'app.cjs', '{port}']\nport = 8888\nheaders = { X-Secret = 'of the service' }\n" +
		"[services.code-server]\ncommand = ['no-such-editor']\nport = 8200\ninstall = 'fetch the editor'\n[templates.virtual]\nisolation = 'virtual'\n"
	server := start(t, harness.Options{Isolation: harness.Namespace, Token: token, Config: services})
	named := server.create(t, J{})
	server.serve(t, 3000, "127.0.0.1")
	named.serve(t, 3000, "127.0.0.1")
	call := func(t *testing.T, path string, headers ...string) reply {
		t.Helper()
		return get(t, server.URL+path, append(headers, "Authorization", "Bearer "+token)...)
	}

	t.Run("a program gets through", func(t *testing.T) {
		for path, want := range map[string]string{
			"/proxy/3000": "/", "/proxy/3000/": "/", "/proxy/3000/a%2Fb//c/?x=1;y=%zz&ticket=7": "/a%2Fb//c/?x=1;y=%zz&ticket=7",
			"/absproxy/3000/a/?x=1": "/absproxy/3000/a/?x=1", named.prefix + "/absproxy/3000": "/absproxy/3000", "/jupyter/api/status": "/api/status",
		} {
			equal(t, "what the app sees of "+path, call(t, path).is(t, 200).URL, want)
		}
		equal(t, "the sandbox", call(t, named.prefix+"/proxy/3000/").Sandbox, named.id)
		equal(t, "the service's header", call(t, "/jupyter").Headers["x-secret"], "of the service")
		byHeader := call(t, "/v1/sandbox", "X-AIO-Proxy-Port", "3000").is(t, 200)
		equal(t, "the path that a header has sent on", byHeader.URL+byHeader.Headers["x-aio-proxy-port"], "/v1/sandbox")
		long := strings.Repeat("long ", 1<<18)
		for _, method := range []string{"POST", "PUT", "PROPFIND"} {
			equal(t, "the echo is whole", string(server.Do(t, method, "/proxy/3000/echo", long).Body) == long, true)
		}
		connect(t, server.URL+"/proxy/3000/socket?api_key="+token)
		connect(t, server.URL+named.prefix+"/absproxy/3000/socket?api_key="+named.token)
	})

	t.Run("a redirect stays under the path", func(t *testing.T) {
		for path, want := range map[string]string{
			"/proxy/3000/?Location=/next":                             "/proxy/3000/next",
			"/jupyter?Location=/lab":                                  "/jupyter/lab",
			named.prefix + "/proxy/3000/?Location=/next":              named.prefix + "/proxy/3000/next",
			named.prefix + "/absproxy/3000?Location=/absproxy/3000/a": named.prefix + "/absproxy/3000/a",
		} {
			equal(t, path, call(t, path).is(t, http.StatusFound).header.Get("Location"), server.URL+want)
		}
	})

	t.Run("no redirect takes a client's credentials elsewhere", func(t *testing.T) {
		for _, location := range []string{
			"../../v1/sandboxes", "/../../v1/sandboxes", "/%2e%2e/%2E%2e/v1/sandboxes", "../30001/", "http://elsewhere.invalid/", "//elsewhere.invalid/",
		} {
			call(t, "/proxy/3000/?Location="+url.QueryEscape(location)).is(t, 502, "redirect", "/v1/ports")
		}
		call(t, "/absproxy/3000/?Location=/v1/sandboxes").is(t, 502, "redirect")
		call(t, "/?Location="+named.prefix+"/", "X-AIO-Proxy-Port", "3000").is(t, 502, "redirect")
		equal(t, "a relative redirect", call(t, "/proxy/3000/a/b?Location=../c").is(t, http.StatusFound).header.Get("Location"), server.URL+"/proxy/3000/c")
		byHeader := call(t, "/?Location=/next", "X-AIO-Proxy-Port", "3000").is(t, http.StatusFound).header
		equal(t, "with the port in a header", byHeader.Get("Location")+" "+byHeader.Get("Cache-Control"), server.URL+"/next no-store")
	})

	t.Run("it takes the API's credentials, and passes none on", func(t *testing.T) {
		get(t, server.URL+"/proxy/3000/").is(t, 401)
		get(t, server.URL+"/", "X-AIO-Proxy-Port", "3000").is(t, 401)
		get(t, server.URL+"/jupyter", "Sec-Fetch-Mode", "navigate").is(t, 401)
		get(t, server.URL+"/proxy/3000/?api_key="+named.token).is(t, 403)
		ticket := server.Post(t, "/tickets", nil).Text("ticket")
		seen := call(t, "/proxy/3000/?a=1&api_key="+token+"&ticket="+ticket, "X-AIO-API-Key", token, "Cookie", "login=of-a-proxy-in-front").is(t, 200)
		equal(t, "the query", seen.URL, "/?a=1")
		equal(t, "the headers", seen.Headers["authorization"]+seen.Headers["x-aio-api-key"]+seen.Headers["cookie"], "")
		equal(t, "the app's own credential", get(t, server.URL+"/proxy/3000/", "X-AIO-API-Key", token, "Authorization", "Bearer its-own").Headers["authorization"], "Bearer its-own")
	})

	t.Run("no page runs with the API's origin", func(t *testing.T) {
		asked := url.Values{"Set-Cookie": {"a=1"}, "Clear-Site-Data": {`"*"`}, "Access-Control-Allow-Origin": {"*"}, "Service-Worker-Allowed": {"/"}}
		header := call(t, "/proxy/3000/page?Content-Security-Policy=script-src+*&"+asked.Encode()).is(t, 200, "<script").header
		for name := range asked {
			equal(t, name, header.Get(name), "")
		}
		for _, policy := range append(header.Values("Content-Security-Policy"), header.Get("Content-Security-Policy")) {
			equal(t, "the policy", policy, "sandbox; default-src 'none'")
		}
		for path, want := range map[string]string{
			"/proxy/3000/deep": "default--3000.localhost:%s/deep", "/absproxy/3000/": "default--3000.localhost:%s/absproxy/3000/",
			"/jupyter": "default--jupyter.localhost:%s/", named.prefix + "/proxy/3000/": named.id + "--3000.localhost:%s/",
		} {
			page, cookie := browse(t, server.URL+path+"?q=1&api_key="+token)
			equal(t, "where a browser ends", page, "http://"+fmt.Sprintf(want, parse(t, server.link(t, 3000)).Port())+"?q=1")
			get(t, page, "Cookie", cookie).is(t, 200)
		}
	})

	t.Run("a failure names its cause", func(t *testing.T) {
		server.Get(t, "/proxy/3001/").Fails(502, "nothing listens on port 3001")
		server.Get(t, "/code-server/").Fails(502, "fetch the editor")
		server.Get(t, "/proxy/"+parse(t, server.URL).Port()+"/v1/sandbox").Fails(403, "the server's own")
		for _, bad := range []string{"0", "65536", "jupyter", "03000"} {
			server.Get(t, "/proxy/"+bad+"/").Fails(422, "not a port number")
		}
		virtual := server.create(t, J{"template": "virtual"})
		server.Get(t, virtual.prefix+"/proxy/3000/").Fails(501)
	})
}
