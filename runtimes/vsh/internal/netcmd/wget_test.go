package netcmd_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/cmdtest"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/netcmd"
)

func wgetServer(t *testing.T) string {
	t.Helper()
	var tries atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/missing":
			http.Error(w, "no", http.StatusNotFound)
		case "/private":
			w.WriteHeader(http.StatusUnauthorized)
		case "/to":
			http.Redirect(w, r, r.URL.RawQuery, http.StatusFound)
		case "/echo":
			body, _ := io.ReadAll(r.Body)
			_, _ = fmt.Fprintln(w, r.Method, r.UserAgent(), r.Header.Get("X-A"), r.Header.Get("Authorization"), r.Header.Get("Content-Type"), string(body))
		case "/stall":
			<-r.Context().Done()
		case "/flaky":
			if w.Header().Set("Content-Length", "6"); tries.Add(1)%2 == 1 {
				_, _ = io.WriteString(w, "abc")
			} else {
				_, _ = io.WriteString(w, "abcdef")
			}
		default:
			w.Header().Set("Content-Disposition", `attachment; filename="../named.txt"`)
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader("hello world\n"))
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestWgetAnswersAsTheRealOne(t *testing.T) {
	url := wgetServer(t)
	lines := strings.Split(strings.ReplaceAll(`wget U/a.txt U/ U/dir/b%20c U/q?x=1/2
wget -qO- U/a U/b
wget -q -O old U/a
wget -nv -P x/y U/a
wget U/old U/old
wget -nc U/old
wget -c U/old
wget -c -O old U/a
wget U/missing U/a
wget -O out U/missing
wget --content-on-error -qO- U/missing
wget U/private
wget --spider U/a
wget --spider U/missing
wget -O- U/to?/a
wget --max-redirect 0 -O- U/to?/a
wget --content-disposition U/a
wget -O- -U me --header 'X-A: 1' --post-data a=b U/echo
wget -O- -U me --method PUT --body-file old --header 'Content-Type: text/plain' U/echo
wget -O- -U me --auth-no-challenge --user u --password p U/echo
wget -T 0.2 -t 1 U/stall
wget --waitretry 0 U/flaky
wget -O no/such U/a
wget -T x U/a
wget -i list
wget`, "U/", url+"/"), "\n")
	base := cmdtest.Case{Files: map[string]string{"old": "hello", "list": url + "/one\r\n" + url + "/two\r\n"}}
	cmdtest.Compare(t, netcmd.Commands(netcmd.Options{DangerouslyAllowAll: true}), cmdtest.Lines(base, lines...))
}

func TestWgetKeepsToTheRules(t *testing.T) {
	url, other := wgetServer(t), wgetServer(t)
	for _, c := range []struct {
		arguments, want string
		options         netcmd.Options
	}{
		{url + "/a", "network is off", netcmd.Options{}},
		{url + "/to?" + other + "/a", "not allowed", netcmd.Options{Allow: []netcmd.Rule{{Prefix: url}}}},
		{url + "/ok/../a", "not allowed", netcmd.Options{Allow: []netcmd.Rule{{Prefix: url + "/ok"}}}},
		{"--post-data x " + url + "/echo", "POST", netcmd.Options{Allow: []netcmd.Rule{{Prefix: url}}}},
		{url + "/a", "MaxResponseBytes", netcmd.Options{DangerouslyAllowAll: true, MaxResponseBytes: 5}},
	} {
		r := cmdtest.Run(t, netcmd.Commands(c.options), cmdtest.Case{Args: cmdtest.Split("wget -qO- " + c.arguments)})
		if r.Code != 4 || r.Stdout != "" || !strings.Contains(r.Stderr, c.want) {
			t.Errorf("%s: got %d %q %q", c.arguments, r.Code, r.Stdout, r.Stderr)
		}
	}
	args := cmdtest.Split("wget -qO- --header 'Authorization: secret' " + url + "/to?" + other + "/echo")
	if r := cmdtest.Run(t, netcmd.Commands(netcmd.Options{DangerouslyAllowAll: true}), cmdtest.Case{Args: args}); r.Code != 0 || strings.Contains(r.Stdout, "secret") {
		t.Errorf("a redirect to another origin gave %d %q", r.Code, r.Stdout)
	}
}
