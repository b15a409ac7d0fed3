package browser_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/sandhost/sandhost/test/harness"
)

// TestBrowser shares one Chromium among its subtests, which run in order.
func TestBrowser(t *testing.T) {
	t.Parallel()
	harness.NeedNamespaces(t)
	outside := func() string {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<title>outside</title>") }))
		t.Cleanup(server.Close)
		return strings.Replace(server.URL, "http://127.0.0.1", "host.sandhost.internal", 1)
	}
	allowed, refused, withSecret := outside(), outside(), outside()
	s := harness.Start(t, harness.Options{Token: token, Browser: true, NoRace: true, Isolation: harness.Namespace, Config: patient + fmt.Sprintf(`
		sandbox.network.mode = "none"
		templates.web.network = { mode = "allow", private = [%q, %[2]q], secrets = [{ host = %[2]q, header = "X-Key", value = "a-secret" }] }
		templates.light.isolation = "virtual"`, allowed, withSecret)})
	b := create(t, s, J{"template": "web"})
	site := b.serveSite(t)

	t.Run("Playwright connects behind a path prefix", func(t *testing.T) {
		target, _ := url.Parse(s.URL)
		proxy := httptest.NewServer(http.StripPrefix("/box", &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.SetXForwarded()
			r.Out.Header.Set("X-Forwarded-Prefix", "/box")
		}}))
		defer proxy.Close()
		host := strings.TrimPrefix(proxy.URL, "http://")
		info := b.info(t, "X-Forwarded-Host", host, "X-Forwarded-Prefix", "/box/").OK().Has("data.cdp_url", "ws://"+host+"/box"+b.prefix+"/cdp/")
		b.checkPlaywright(t, info.Text("data.cdp_url"), site)
	})

	t.Run("the URL admits to this browser alone", func(t *testing.T) { checkKey(t, b) })

	t.Run("Chromium has no port", func(t *testing.T) {
		listening := b.sh(t, `cat /proc/net/tcp /proc/net/tcp6 | awk '$4 == "0A" { print "socket:[" $10 "]" }' >/tmp/listeners
			for pid in $(pgrep chromium) $(pgrep -f 'main[.]cjs'); do readlink /proc/$pid/fd/*; done | grep -cFf /tmp/listeners; test -s /tmp/listeners`)
		if listening != "0" {
			t.Errorf("it listens on %s", listening)
		}
	})

	t.Run("it follows the network rules", func(t *testing.T) {
		b.do(t, "page/navigate", J{"url": "http://" + allowed}).OK(J{"title": "outside"})
		b.do(t, "page/navigate", J{"url": "http://" + refused}).OK(J{"status": 403}).Has("hint", "gateway")
		b.do(t, "page/navigate", J{"url": "https://" + refused}).Fails(502).Has("hint", "/v1/network/refusals")
	})

	t.Run("it trusts the CA of secret headers", func(t *testing.T) {
		// The gateway answers over TLS that the site behind it speaks none.
		b.do(t, "page/navigate", J{"url": "https://" + withSecret}).OK(J{"status": 502})
	})

	t.Run("a picture that is cut off says so itself", func(t *testing.T) {
		b.do(t, "page/navigate", J{"url": "data:text/html,<div style='height: 20000px'></div>"}).OK()
		harness.Contains(t, b.Get(t, b.prefix+"/v1/browser/page/screenshot?full_page=true&format=jpeg").Header.Get("X-Sandhost-Hint"), "cut off")
	})

	t.Run("MCP", func(t *testing.T) { checkTools(t, b, site) })

	t.Run("an index from an earlier page is refused", func(t *testing.T) {
		b.Get(t, b.prefix+"/v1/browser/page/elements").OK()
		b.do(t, "page/navigate", J{"url": site}).OK()
		b.do(t, "page/click", J{"index": 0}).Fails(409, "list them again")
	})

	t.Run("the active tab stays in front when a state is loaded", func(t *testing.T) {
		b.do(t, "tabs", J{"url": site + "/second"}).OK()
		b.Do(t, "PUT", b.prefix+"/v1/browser/tabs/0/activate", nil).OK()
		b.do(t, "state/save", J{"path": "state.json"}).OK()
		b.do(t, "state/load", J{"path": "state.json"}).OK()
		b.do(t, "page/wait", J{"type": "function", "expression": "document.visibilityState === 'visible'", "timeout": 60}).OK()
		b.Do(t, "DELETE", b.prefix+"/v1/browser/tabs/1", nil).OK()
	})

	t.Run("a download after a CDP client has gone is found by the shell", func(t *testing.T) {
		b.do(t, "page/navigate", J{"url": site + "/report"}).OK()
		path := b.do(t, "page/wait", J{"type": "download", "timeout": 90}).OK().Text("data.path")
		harness.Contains(t, b.sh(t, "cat "+path), "1,2")
	})

	t.Run("a script that spins is stopped", func(t *testing.T) {
		b.do(t, "page/navigate", J{"url": "data:text/html,<title>spun</title><script>for (;;);</script>", "timeout": 2}).Fails(504)
		b.do(t, "page/navigate", J{"url": site, "timeout": 90}).OK(J{"title": "A form"})
	})

	t.Run("a crashed tab is replaced", func(t *testing.T) {
		b.sh(t, "kill -KILL $(pgrep -f -- '--type=[r]enderer')")
		harness.Eventually(t, "word of the crash", func() bool {
			return strings.Contains(string(b.Get(t, b.prefix+"/v1/browser/page/text").Body), "The tab crashed")
		})
		b.do(t, "page/navigate", J{"url": site}).OK(J{"title": "A form"})
	})

	t.Run("a crashed browser is restarted, and the reply says so", func(t *testing.T) {
		b.do(t, "config", J{"resolution": J{"width": 800, "height": 600}}).OK()
		b.sh(t, "kill -KILL $(pgrep -o -x chromium)")
		harness.Eventually(t, "its end", func() bool { return b.Get(t, b.prefix+"/v1/browser/status").At("data.running") == false })
		if picture := b.Get(t, b.prefix+"/v1/browser/screenshot"); picture.Header.Get("X-Image-Width") != "800" || !strings.Contains(picture.Header.Get("X-Sandhost-Hint"), "crashed") {
			t.Errorf("the picture has %v", picture.Header)
		}
		b.do(t, "page/navigate", J{"url": site}).OK().Has("hint", "crashed", "SIGKILL", "restarted")
		if hint := b.do(t, "page/reload", nil).OK().At("hint"); hint != nil {
			t.Errorf("it says so twice: %v", hint)
		}
	})

	t.Run("cookies outlast a stop", func(t *testing.T) {
		b.evaluate(t, "document.cookie = 'kept=1; max-age=3600'")
		s.Post(t, "/v1"+b.prefix+"/stop", nil).OK()
		b.Get(t, b.prefix+"/v1/browser/cookies").OK(J{"0.name": "kept"}).Has("hint", "stopped", "restarted")
		b.do(t, "page/navigate", J{"url": "https://" + withSecret}).OK(J{"status": 502}) // each start has a new CA
		b.do(t, "close", nil).OK()
		b.sh(t, "! pgrep -x chromium")
	})

	t.Run("plain chromium needs no flags", func(t *testing.T) {
		harness.Contains(t, b.sh(t, `echo '<script>document.write(6 * 7)</script>' >page.html; chromium --headless --screenshot --dump-dom page.html; head -c4 screenshot.png`), "42", "PNG")
	})

	t.Run("virtual refuses", func(t *testing.T) {
		create(t, s, J{"template": "light"}).info(t).Fails(501, "virtual", "namespace")
	})

	t.Run("an image has the packages, and is told what it lacks", func(t *testing.T) {
		s.ImportSystem(t, harness.Debian)
		image := create(t, s, J{"image": harness.Debian})
		image.sh(t, "test -r /run/sandhost/browser/node_modules/playwright-core/package.json")
		image.info(t).Fails(503, "needs Node.js", "apt-get install")
	})
}

func checkKey(t *testing.T, b box) {
	stranger := b.As("")
	address, err := url.Parse(b.info(t).OK().Text("data.cdp_url"))
	if err != nil {
		t.Fatal(err)
	}
	key := address.Query().Get("link")
	conn := dial(t, stranger.Get(t, "/cdp/json/list?link="+key).Text("0.webSocketDebuggerUrl"))
	for message, want := range map[string]string{
		"{\"id\": 1,\r\n\"method\": \"Runtime.evaluate\", \"params\": {\"expression\": \"6 * 7\"}}": `"value":42`,
		`{"id": 2, "method": "Page.enable", "sessionId": "another"}`:                                "not found",
		"not JSON": "-32600",
	} {
		harness.Contains(t, converse(t, conn, message), want)
	}

	stranger.Get(t, b.prefix+"/cdp/json/version").Fails(401)
	stranger.Get(t, b.prefix+"/cdp/json/version?link="+key+"0").Fails(401)
	stranger.Get(t, "/sandboxes/default/cdp/json/version?link="+key).Fails(403)
	_, hash, _ := strings.Cut(key, ".")
	stranger.Get(t, "/cdp/json/version?link=default."+hash).Fails(401)
	for _, route := range []string{"/v1/browser/cookies", "/v1/sandbox"} {
		stranger.Get(t, b.prefix+route+"?link="+key).Fails(401)
		b.As(key).Get(t, b.prefix+route).Fails(401)
	}
	b.Do(t, "DELETE", b.prefix+"/v1/ports", nil).OK()
	stranger.Get(t, b.prefix+"/cdp/json/version?link="+key).Fails(401, "revoked")
	_ = conn.SetReadDeadline(time.Now().Add(time.Minute))
	if _, _, err := conn.ReadMessage(); !websocket.IsUnexpectedCloseError(err) && !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("the revoked key's socket was not cut: %v", err)
	}
}

func checkTools(t *testing.T, b box, site string) {
	call := func(tool string, arguments J, want ...string) {
		t.Helper()
		reply := b.Post(t, b.prefix+"/v1/mcp/sandbox/tools/browser_"+tool, arguments).OK()
		if reply.At("data.isError") == true {
			t.Fatalf("%s: %s", tool, reply.Body)
		}
		harness.Contains(t, string(reply.Body), want...)
	}
	call("new_tab", J{"url": site + "/second"}, "Second")
	call("navigate", J{"url": site}, "A form")
	call("go_back", J{}, "Second")
	call("go_forward", J{}, "A form")
	call("get_text", J{}, "Sign up here")
	call("get_markdown", J{}, "# Sign")
	call("read_links", J{}, site+"/report")
	call("get_clickable_elements", J{}, "#agree")
	call("form_input_fill", J{"index": 0, "value": "a"})
	call("form_input_fill", J{"selector": "#name", "value": "b", "clear": false})
	call("type", J{"text": "c"})
	call("press_key", J{"key": "d"})
	call("select", J{"selector": "#size", "value": "Large"})
	call("click", J{"index": 2})
	call("hover", J{"selector": "#go"})
	call("gui_execute_action", J{"action": J{"action_type": "CLICK", "x": 410, "y": 10}})
	call("evaluate", J{"script": "() => [document.querySelector('#name').value, size.value, agree.checked, events[0]].join()"}, "abcd,l,true,mousedown 410 10")
	call("screenshot", J{"selector": "#pad"}, `"image/png"`, "iVBOR")
	call("gui_screenshot", J{}, `"image/png"`, "iVBOR")
	call("scroll", J{}, `"at_bottom":true`)
	call("get_download_list", J{}, "Downloads/report.csv")
	call("get_info", J{}, "/cdp/devtools/browser/")
	call("tab_list", J{}, "A form")
	call("close_tab", J{})
	call("switch_tab", J{"index": 0})
}
