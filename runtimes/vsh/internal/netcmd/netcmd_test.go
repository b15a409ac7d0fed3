package netcmd_test

import (
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/cmdtest"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/netcmd"
)

// site is a server on loopback that describes each request, and counts them.
type site struct {
	*httptest.Server
	requests atomic.Int64
}

func newSite(t *testing.T, start func(*httptest.Server)) *site {
	s := &site{}
	s.Server = httptest.NewUnstartedServer(s)
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	start(s.Server)
	t.Cleanup(s.Close)
	return s
}

func plain(t *testing.T) *site { return newSite(t, (*httptest.Server).Start) }

func (s *site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	count, query := s.requests.Add(1), r.URL.Query()
	w.Header()["Date"] = nil
	w.Header().Set("Content-Type", "text/plain")
	status, _ := strconv.Atoi(query.Get("status"))
	switch {
	case query.Has("to"):
		w.Header().Set("Location", cmp.Or(query.Get("to"), r.RequestURI))
		if query.Has("cookie") {
			http.SetCookie(w, &http.Cookie{Name: "s", Value: "1", Path: "/"})
		}
		w.WriteHeader(cmp.Or(status, http.StatusFound))
		return
	case query.Has("zeros"):
		n, _ := strconv.Atoi(query.Get("zeros"))
		w.Header().Set("Content-Encoding", "gzip")
		z := gzip.NewWriter(w)
		_, _ = z.Write(make([]byte, n))
		_ = z.Close()
		return
	case query.Has("hang"):
		<-r.Context().Done()
		return
	case query.Has("drop"):
		panic(http.ErrAbortHandler)
	case query.Has("short"):
		w.Header().Set("Content-Length", "1000")
	case query.Has("flaky") && count < 3:
		status = http.StatusServiceUnavailable
	}
	body, _ := io.ReadAll(r.Body)
	text := fmt.Sprintln(r.Method, r.RequestURI)
	for _, name := range strings.Fields("Accept Authorization Content-Type Cookie Range Referer X-A") {
		text += fmt.Sprintf("%s %q\n", name, r.Header[name])
	}
	if text += string(body); !strings.HasPrefix(r.UserAgent(), "curl/") {
		text += r.UserAgent()
	}
	if _, boundary, found := strings.Cut(r.Header.Get("Content-Type"), "boundary="); found {
		text = strings.ReplaceAll(text, boundary, "B")
	}
	w.WriteHeader(cmp.Or(status, http.StatusOK))
	_, _ = io.WriteString(w, text)
}

func allow(methods string, prefixes ...string) (o netcmd.Options) {
	for _, prefix := range prefixes {
		o.Allow = append(o.Allow, netcmd.Rule{Prefix: prefix, Methods: strings.Fields(methods)})
	}
	return o
}

func run(t *testing.T, o netcmd.Options, line string) cmdtest.Result {
	t.Helper()
	return cmdtest.Run(t, netcmd.Commands(o), cmdtest.Case{Args: cmdtest.Split(line)})
}

func TestCurlActsAsTheRealOne(t *testing.T) {
	s, other, secure := plain(t), plain(t), newSite(t, (*httptest.Server).StartTLS)
	script := strings.NewReplacer("URL", s.URL, "OTHER", other.URL, "TLS", secure.URL, "HOST", s.Listener.Addr().String()).Replace(`
		URL ; HOST/a/../b?q=1#f ; URL/a URL/b ; -X DELETE URL ; -H 'X-A: 1' -H 'x-a: 2' -H Accept: URL ; -H 'X-A;' -A me -e there -r 0-5 URL ; -H @headers URL
		-d a=1 -d @f.txt URL ; --data-raw @x URL ; --data-binary @- URL ; --data-urlencode 'a=b c&' --data-urlencode n@f.txt --data-urlencode =é URL ; -G -d a=1 -d b URL/?c
		--json '{"a":1}' URL ; -d '' URL ; -d x -H 'Content-Type: a/b' -X PUT URL ; -T f.txt URL/up/ ; -T f.txt URL/name ; --url-query 'a=b c' URL ; -I -d x URL
		-F a=1 -F b=@f.txt -F 'c=<f.txt' -F 'd=@headers;type=a/b;filename=n' --form-string e=@x URL ; -F a=@missing URL
		-u me:pw URL ; http://me:pw@HOST ; --oauth2-bearer t URL ; -b a=1 URL ; -L -b nothing URL/?to=/in&cookie
		-o out URL ; -O URL/d/name?q ; -o a -o b URL/1 URL/2 URL/3 ; --create-dirs -o x/y URL ; -o no/y URL ; -O URL/ ; -o /dev/null -w '%{http_code} %{size_download}\n' URL
		URL/?status=404 ; -f -o out URL/?status=500 ; --fail-with-body URL/?status=400 ; -w '%{content_type}|%header{content-type}|%{method}%%\t%{exitcode}' URL
		-w %{redirect_url} URL/?to=/b ; -L -w '%{url_effective} %{num_redirects}' URL/a/?to=b ; -L -d x URL/?to=/b ; -L -d x URL/?to=/b&status=307 ; -L -T f.txt URL/x?to=/b&status=303
		-L -u a:b -H 'X-A: 1' -H 'Cookie: c=1' URL/?to=OTHER ; -L -u a:b URL/?to=/same ; -L --max-redirs 3 URL/?to= ; --compressed URL/?zeros=9 ; --max-filesize 5 URL
		-m 0.05 -w %{http_code} URL/?hang ; URL/?drop ; URL/?short ; TLS ; -k TLS ; --proto =https URL ; nothing://HOST ; 'URL/a b' ; -m x URL`)
	var lines []string
	for line := range strings.Lines(strings.TrimSpace(script)) {
		for part := range strings.SplitSeq(strings.TrimSpace(line), " ; ") {
			lines = append(lines, "curl -sS "+part)
		}
	}
	base := cmdtest.Case{Stdin: "in\n", Files: map[string]string{"f.txt": "l 1\nl 2\n", "headers": "X-A: f\nReferer: r\n"}}
	cmdtest.Compare(t, netcmd.Commands(allow("GET HEAD POST PUT DELETE", s.URL, other.URL, secure.URL)), cmdtest.Lines(base, lines...))
}

func TestHeadersCookiesAndRetries(t *testing.T) {
	s := plain(t)
	o := allow("", s.URL)
	if r := run(t, o, "curl -f --retry 3 --retry-delay 0.001 "+s.URL+"/?flaky"); r.Code != 0 || s.requests.Load() != 3 {
		t.Errorf("after %d requests: %+v", s.requests.Load(), r)
	}
	var connected, total float64
	if _, err := fmt.Sscan(run(t, o, "curl -o /dev/null -w '%{time_connect} %{time_total}' "+s.URL).Stdout, &connected, &total); err != nil || connected <= 0 || total < connected {
		t.Errorf("connected after %v s of %v: %v", connected, total, err)
	}
	r := run(t, o, "curl -i -D head -c jar "+s.URL+"/?to=/x&cookie")
	if want := "HTTP/1.1 302 Found\r\nContent-Length: 0\r\nContent-Type: text/plain\r\nLocation: /x\r\nSet-Cookie: s=1; Path=/\r\n\r\n"; r.Stdout != want || r.Read(t, "head") != want {
		t.Errorf("got %q", r.Stdout)
	}
	if r = r.Then(t, netcmd.Commands(o), cmdtest.Case{Args: []string{"curl", "-b", "jar", s.URL}}); !strings.Contains(r.Stdout, `Cookie ["s=1"]`) {
		t.Errorf("the jar %q gave %q", r.Read(t, "jar"), r.Stdout)
	}
}

func TestTheNetworkIsOffByDefault(t *testing.T) {
	s := plain(t)
	if r := run(t, netcmd.Options{}, "curl -s "+s.URL); r.Code != 7 || !strings.Contains(r.Stderr, "option Allow") || s.requests.Load() > 0 {
		t.Errorf("%+v", r)
	}
	if r := run(t, netcmd.Options{DangerouslyAllowAll: true}, "curl -X PATCH "+s.URL); !strings.HasPrefix(r.Stdout, "PATCH /") {
		t.Errorf("%+v", r)
	}
}

// recorder answers every request itself, so that no name is ever looked up.
type recorder struct{ urls []string }

func (rec *recorder) RoundTrip(r *http.Request) (*http.Response, error) {
	rec.urls = append(rec.urls, r.URL.String())
	w := httptest.NewRecorder()
	if to := r.URL.Query().Get("to"); to != "" {
		http.Redirect(w, r, to, http.StatusFound)
	}
	return w.Result(), nil
}

func TestOnlyAllowedRequestsAreSent(t *testing.T) {
	const api = "https://api.test"
	for args, want := range map[string]string{
		api + "/v1": api + "/v1", "-I https://API.test:443/v1/a?b": "https://API.test:443/v1/a?b", api + "/x/../v1/./a": api + "/v1/a", api + "/%76%31/100%25": api + "/%76%31/100%25",
		"https://u:p@api.test/v1": api + "/v1", "http://all.test/a%2Fb": "http://all.test/a%2Fb",
		api: "", api + "/v10": "", api + "/V1": "", "http://api.test/v1": "", api + ":8443/v1": "", api + ".other.test/v1": "", "https://xapi.test/v1": "",
		api + "@other.test/v1": "", api + ":443@other.test/v1": "", "https://other.test/" + api + "/v1": "", "https://other.test#@api.test/v1": "", `https://other.test\@api.test/v1`: "",
		api + "/v1/../x": "", api + "/v1/%2e%2E/x": "", api + "/v1/..%2fx": "", api + "/v1%2f../x": "", api + "/v1/..%5cx": "", api + "/v1/..;/x": "", api + "/v1/%252e%252e/x": "", api + "//v1": "", api + "/v1/..%c0%afx": "",
		"-d x " + api + "/v1": "", "-X DELETE " + api + "/v1": "", "-H 'X-HTTP-Method-Override: DELETE' " + api + "/v1": "", "-H 'Host: other.test' " + api + "/v1": "",
		"file:///etc/passwd": "", "-G -d 'a HTTP/1.1' " + api + "/v1": "",
	} {
		rec, o := &recorder{}, allow("", api+"/v1/", "http://all.test")
		o.Transport = rec
		r := run(t, o, "curl "+args)
		if got := strings.Join(rec.urls, " "); got != want || (r.Code == 0) != (want != "") {
			t.Errorf("curl %s sent %q, want %q: %d %s", args, got, want, r.Code, r.Stderr)
		}
	}
	for _, to := range []string{"/private", "https://other.test/v1", "//other.test/v1", "/v1/../x", "file:///etc/passwd"} {
		rec, o := &recorder{}, allow("", api+"/v1")
		o.Transport = rec
		if r := run(t, o, "curl -L "+api+"/v1?to="+to); r.Code == 0 || len(rec.urls) != 1 {
			t.Errorf("a redirect to %s sent %q: %s", to, rec.urls, r.Stderr)
		}
	}
}

func TestABadPrefixIsAnError(t *testing.T) {
	for _, prefix := range []string{"api.test", "ftp://api.test", "https://*.test", "https://u@api.test", "https://api.test/?q", "https://"} {
		if allow("", prefix).Validate() == nil {
			t.Errorf("%s is accepted", prefix)
		}
	}
}

func TestAResponseIsBoundedAfterDecompression(t *testing.T) {
	s := plain(t)
	o := allow("", s.URL)
	o.MaxResponseBytes = 100_000
	if r := run(t, o, "curl -s --compressed "+s.URL+"/?zeros=1000000"); r.Code != 63 || len(r.Stdout) > 100_000 || !strings.Contains(r.Stderr, "MaxResponseBytes") {
		t.Errorf("%d after %d bytes: %s", r.Code, len(r.Stdout), r.Stderr)
	}
}

func markdown(t *testing.T, html string, args ...string) cmdtest.Result {
	t.Helper()
	return cmdtest.Run(t, netcmd.Commands(netcmd.Options{}), cmdtest.Case{Args: append([]string{"html-to-markdown"}, args...), Stdin: html, Limits: command.Limits{Memory: 32 << 20}})
}

func TestHTMLToMarkdown(t *testing.T) {
	r := markdown(t, `<script>x()</script><h1>Té</h1><p><b>b</b> <a href="/l">l</a><ul><li>i</ul><pre><code>a &lt; b</code></pre><table><tr><th>h<tr><td>c</table>`, "-b*", "--domain=https://a.test")
	if want := "# Té\n\n**b** [l](https://a.test/l)\n\n* i\n\n```\na < b\n```\n\n| h |\n|---|\n| c |\n"; r.Stdout != want {
		t.Errorf("got %q %s", r.Stdout, r.Stderr)
	}
}

func TestHTMLThatWouldGrowIsBounded(t *testing.T) {
	if r := markdown(t, `<table><tr><td colspan=999999999 rowspan=999999999>x</table>`); r.Code != 0 || len(r.Stdout) > 1<<20 {
		t.Errorf("%d after %d bytes: %s", r.Code, len(r.Stdout), r.Stderr)
	}
	fonts := "<p>"
	for i := range 300 {
		fonts += fmt.Sprintf("<font size=%d>", i)
	}
	for _, html := range []string{
		strings.Repeat("<blockquote>", 400) + "<pre>" + strings.Repeat("x\n", 50_000),
		"<table><tr>" + strings.Repeat("<td>", 3000) + strings.Repeat("<tr><td>", 3000),
		fonts + strings.Repeat("<p>x", 5000),
	} {
		if r := markdown(t, html); !errors.As(r.Stopped, new(*command.LimitError)) {
			t.Errorf("%.40s: stopped by %v", html, r.Stopped)
		}
	}
}
