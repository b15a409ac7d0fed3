package ports_test

import (
	"bufio"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/gorilla/websocket"

	"github.com/sandhost/sandhost/test/harness"
)

func TestAProgramReachesAPortByItsURL(t *testing.T) {
	b := start(t, harness.Options{})
	port := harness.FreePort(t)
	get(t, b.link(t, port)).is(t, http.StatusBadGateway, fmt.Sprintf("nothing listens on port %d", port))
	link := b.serve(t, port, "127.0.0.1")
	if parse(t, link).Host == parse(t, b.URL).Host {
		t.Errorf("%s has the API's origin", link)
	}
	equal(t, "the path", get(t, link+"a%2Fb//c%20d/../e?x=1;y=%zz").is(t, 200).URL, "/a%2Fb//c%20d/../e?x=1;y=%zz")
	equal(t, "the path without a slash", get(t, strings.TrimSuffix(link, "/")).is(t, 200).URL, "/")
	for to, want := range map[string]string{
		"/next?a=b": link + "next?a=b", fmt.Sprintf("http://localhost:%d/x", port): link + "x", "sibling": "sibling", "//example.com/": "//example.com/",
	} {
		equal(t, "a redirect", get(t, link+"?Location="+url.QueryEscape(to)).is(t, http.StatusFound).header.Get("Location"), want)
	}
	connect(t, link)

	body, feed := io.Pipe()
	go fmt.Fprintln(feed, "one")
	response, err := client.Post(link+"echo", "text/plain", body)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	defer feed.Close()
	lines := bufio.NewReader(response.Body)
	first, _ := lines.ReadString('\n')
	fmt.Fprintln(feed, "two")
	second, _ := lines.ReadString('\n')
	equal(t, "what streams back while the request is open", first+second, "one\ntwo\n")

	for _, bad := range []string{"0", "65536", "http", "80?lifetime=soon"} {
		b.Get(t, "/v1/ports/"+bad).Fails(422)
	}
	b.Get(t, "/v1/ports/80?lifetime=2d").Fails(403, "ports.url_lifetime")
	b.Get(t, "/openapi.json").Has("paths./v1/ports/{port}.get.summary", "URL")
}

func TestAPageNeverHasTheOriginOrCredentialsOfTheAPIOrOfAnotherSandbox(t *testing.T) {
	server := start(t, harness.Options{Isolation: harness.Namespace, Token: token})
	a, b := server.create(t, J{}), server.create(t, J{})
	linkA, linkB := a.serve(t, 3000, "127.0.0.1"), b.serve(t, 3000, "0.0.0.0")
	equal(t, "the first sandbox", get(t, linkA).Sandbox, a.id)
	equal(t, "the second sandbox", get(t, linkB).Sandbox, b.id)

	a.Do(t, "GET", a.prefix+"/v1/ports/3000", nil, "Authorization", "Bearer "+a.token).OK()
	a.Do(t, "GET", b.prefix+"/v1/ports/3000", nil, "Authorization", "Bearer "+a.token).Fails(403)
	a.Do(t, "GET", a.prefix+"/v1/ports/3000", nil, "Authorization", "").Fails(401)
	get(t, strings.Replace(linkA, a.id, b.id, 1)).is(t, 403, "this URL is wrong")
	get(t, strings.Replace(linkA, "--3000", "--3001", 1)).is(t, 403, "this URL is wrong")
	get(t, "http://"+parse(t, linkA).Host+"/v1/sandbox", "Authorization", "Bearer "+token).is(t, 403, "whole URL")

	pageA, cookieA := browse(t, linkA+"deep?q=1")
	pageB, cookieB := browse(t, linkB)
	equal(t, "the page", pageA, fmt.Sprintf("http://%s--3000.localhost:%s/deep?q=1", a.id, parse(t, linkA).Port()))
	get(t, pageB).is(t, 403, "whole URL")
	get(t, pageB, "Cookie", cookieA).is(t, 403)
	get(t, pageB+strings.TrimPrefix(parse(t, linkA).Path, "/")).is(t, 403)
	get(t, pageB, "Cookie", cookieA+"; "+cookieB, "Sec-Fetch-Site", "same-origin").is(t, 200)
	get(t, pageB, "Cookie", cookieB, "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Mode", "navigate", "Sec-Fetch-Dest", "document").is(t, 200)
	for _, from := range [][]string{
		{"Sec-Fetch-Site", "same-site", "Sec-Fetch-Mode", "no-cors"},
		{"Sec-Fetch-Site", "same-site", "Sec-Fetch-Mode", "navigate", "Sec-Fetch-Dest", "iframe"},
		{"Origin", "http://" + parse(t, pageA).Host}, {"Origin", "null"}, {"Referer", pageA},
	} {
		get(t, pageB, append(from, "Cookie", cookieB)...).is(t, 403, "another origin")
	}

	for _, secret := range []string{token, a.token, b.token} {
		seen := get(t, pageA, "Cookie", "own=1; "+cookieA+"; more=2", "Authorization", "Bearer "+secret, "Referer", strings.Replace(linkA, "127.0.0.1", parse(t, pageA).Hostname(), 1)).is(t, 200).Headers
		equal(t, "what the app sees", seen["cookie"]+seen["authorization"]+seen["referer"], "own=1; more=2")
	}
	equal(t, "the app's own credential", get(t, linkA, "Authorization", "Bearer its-own").Headers["authorization"], "Bearer its-own")
	equal(t, "a cookie of the shared host", get(t, linkA, "Cookie", "another=program").Headers["cookie"], "")

	asked := url.Values{"Set-Cookie": {"wide=1; dOmain = localhost; Path=/", cookieB, "=" + cookieB}, "Clear-Site-Data": {`"*"`}, "X-Accel-Redirect": {"/x"}}.Encode()
	own, shared := get(t, pageB+"?"+asked, "Cookie", cookieB).is(t, 200).header, get(t, linkB+"?"+asked).is(t, 200).header
	equal(t, "the cookies on its own host", strings.Join(own.Values("Set-Cookie"), "|"), "wide=1; Path=/")
	equal(t, "what a shared cache is told", own.Get("Cache-Control"), "private")
	equal(t, "what reaches further", own.Get("Clear-Site-Data")+own.Get("X-Accel-Redirect")+shared.Get("Set-Cookie"), "")
	if policy := shared.Get("Content-Security-Policy"); !strings.HasPrefix(policy, "sandbox") || strings.Contains(policy, "same-origin") {
		t.Errorf("on the shared host the policy is %q", policy)
	}
	if strings.Contains(server.Log(), parse(t, linkA).Path) {
		t.Error("the log has a token")
	}
}

func TestAURLEndsByExpiryRevocationOrDeletion(t *testing.T) {
	server := start(t, harness.Options{Isolation: harness.Namespace, Config: "[ports]\nmax_connections = 2"})
	b := server.create(t, J{})
	link := b.serve(t, 3000, "127.0.0.1")
	// A request holds its place until a moment after its reply.
	admitted := func() (conn *websocket.Conn) {
		harness.Eventually(t, "a WebSocket is admitted", func() bool {
			conn, _ = open(t, link)
			return conn != nil
		})
		return conn
	}
	first, second := admitted(), admitted()
	get(t, link).is(t, http.StatusTooManyRequests, "ports.max_connections")
	second.Close()
	harness.Eventually(t, "there is room", func() bool { return get(t, link).status == 200 })

	page, cookie := browse(t, link)
	b.Do(t, "DELETE", b.prefix+"/v1/ports", nil).OK()
	awaitCut(t, first)
	get(t, link).is(t, 403, "revoked")
	link = b.link(t, 3000)
	get(t, page, "Cookie", cookie).is(t, 403, "revoked")

	var brief string
	harness.InTime(t, "a WebSocket opens before its URL expires", func(seconds int) bool {
		brief = b.Get(t, fmt.Sprintf("%s/v1/ports/3000?lifetime=%d", b.prefix, seconds)).OK().Text("data.url")
		conn, err := open(t, brief)
		if err == nil {
			awaitCut(t, conn)
		}
		return err == nil
	})
	get(t, brief).is(t, 403, "expired")

	b.Post(t, "/v1/sandboxes/"+b.id+"/stop", nil).OK()
	get(t, brief).is(t, 403)
	equal(t, "running after a refused request", b.running(t), false)
	get(t, link).is(t, http.StatusBadGateway, "nothing listens")
	equal(t, "running after an admitted one", b.running(t), true)
	b.Do(t, "DELETE", "/v1/sandboxes/"+b.id, nil).OK()
	get(t, link).is(t, 403, "deleted")
}

func TestAURLOutlastsTheServer(t *testing.T) {
	opts := harness.Options{Config: fmt.Sprintf("[ports]\nlisten = \"127.0.0.1:%d\"", harness.FreePort(t))}
	b := start(t, opts)
	link := b.link(t, harness.FreePort(t))
	b.Stop(t)
	opts.Args = []string{"--data-dir", b.DataDir}
	harness.Start(t, opts)
	get(t, link).is(t, http.StatusBadGateway, "nothing listens")
}

func TestPortsAtEachLevelAndNetwork(t *testing.T) {
	server := start(t, harness.Options{Isolation: harness.Namespace, Token: token, Config: `
[templates.open]
network = { mode = "host" }
[templates.light]
isolation = "virtual"`})
	closed, open := server.create(t, J{}), server.create(t, J{"template": "open"})
	link := open.serve(t, harness.FreePort(t), "127.0.0.1")
	for _, own := range []string{server.URL, link} {
		for _, b := range []box{closed, open} {
			b.Get(t, b.prefix+"/v1/ports/"+parse(t, own).Port()).Fails(403, "the server's own")
		}
	}
	onHost, _ := strconv.Atoi(strings.Split(strings.Split(link, "--")[1], ".")[0])
	get(t, closed.link(t, onHost)).is(t, http.StatusBadGateway, "nothing listens")
	closed.serve(t, 3000, "::1")
	light := server.create(t, J{"template": "light"})
	light.Get(t, light.prefix+"/v1/ports/3000").Fails(501, `"virtual" has no ports`)
}

func TestSubdomainsBehindAReverseProxy(t *testing.T) {
	front := httptest.NewUnstartedServer(nil)
	_, port, _ := strings.Cut(front.Listener.Addr().String(), ":")
	b := start(t, harness.Options{Isolation: harness.None, Config: fmt.Sprintf("[ports]\npublic_url = \"https://*.ports.test:%s\"", port)})
	front.Config.Handler = &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(parse(t, b.URL)) // which also rewrites Host
		r.SetXForwarded()
	}}
	front.StartTLS()
	defer front.Close()
	inside := harness.FreePort(t)
	link := b.serve(t, inside, "127.0.0.1")
	origin := fmt.Sprintf("https://default--%d.ports.test:%s", inside, port)
	page, cookie := browse(t, link)
	equal(t, "the page", page, origin+"/")
	equal(t, "a cookie that no sibling can set", strings.HasPrefix(cookie, "__Host-"), true)
	seen := get(t, page+"v1/sandbox", "Cookie", cookie).is(t, 200).Headers
	equal(t, "the origin that the app sees", seen["x-forwarded-proto"]+"://"+seen["host"], origin)
	connect(t, link).Close()

	// The server has no token, and still a page reaches nothing of the API.
	get(t, origin+"/v1/sandbox").is(t, 403, "whole URL")
	b.Do(t, "POST", "/v1/bash/exec", J{"command": "true"}, "Origin", origin).Fails(403)
	local := "default--3000.localhost:" + parse(t, b.URL).Port()
	get(t, "http://"+local+"/v1/sandbox", "Origin", "http://"+local).is(t, 403, "whole URL")
	b.Get(t, "/v1/ports/"+parse(t, b.URL).Port()).Fails(403, "the server's own")
}

func TestTheSecondListenerHasTheServersTLS(t *testing.T) {
	donor := httptest.NewTLSServer(nil)
	donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	file := filepath.Join(t.TempDir(), "tls.pem")
	harness.WriteFile(t, file, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}))+string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	b := start(t, harness.Options{Config: fmt.Sprintf("[server]\ntls_cert = %q\ntls_key = %[1]q", file)})
	var answer struct{ Data struct{ URL string } }
	if err := json.Unmarshal([]byte(get(t, fmt.Sprintf("%s/v1/ports/%d", b.URL, harness.FreePort(t))).is(t, 200).body), &answer); err != nil {
		t.Fatal(err)
	}
	equal(t, "the scheme", parse(t, answer.Data.URL).Scheme, "https")
	get(t, answer.Data.URL).is(t, http.StatusBadGateway, "nothing listens")
}

func TestPortsCanBeSwitchedOff(t *testing.T) {
	start(t, harness.Options{Config: "[ports]\nenabled = false"}).Get(t, "/v1/ports/3000").Fails(501, "ports.enabled")
}

// So it is in a container that has only the API's port published.
func TestAServerBeyondLoopbackOpensNoSecondPort(t *testing.T) {
	harness.Need(t, "curl")
	b := start(t, harness.Options{Token: token, Args: []string{"--listen", "0.0.0.0:0"}})
	port := harness.FreePort(t)
	link := b.serve(t, port, "127.0.0.1")
	equal(t, "the host", parse(t, link).Host, fmt.Sprintf("default--%d.localhost:%s", port, parse(t, b.URL).Port()))
	if output, err := exec.Command("curl", "--noproxy", "*", "-fsSL", link+"?Location=/next").CombinedOutput(); !strings.Contains(string(output), `"url":"/next"`) {
		t.Errorf("curl says %s, %v", output, err)
	}
	b.Do(t, "GET", "/v1/ports/3000", nil, "Host", "api.example.com").Fails(501, "ports.public_url")
}
