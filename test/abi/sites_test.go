package abi_test

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func sitesConfig(t *testing.T) string {
	dir := t.TempDir()
	harness.CopyFile(t, frozen+"/plugin.wasm", filepath.Join(dir, "plugin.wasm"))
	harness.CopyFile(t, "testdata/sites.toml", filepath.Join(dir, "plugin.toml"))
	return fmt.Sprintf("[plugins.sites]\npath = %q\n", dir)
}

// visit has the relay make calls, with no credential but those among the headers, and checks the status and body.
func visit(t *testing.T, s *harness.Server, path, calls string, status int, text string, headers ...string) harness.Reply {
	t.Helper()
	if !strings.Contains(path, "?") {
		path += "?"
	}
	r := s.Do(t, "GET", path+"&calls="+url.QueryEscape(calls), nil, append([]string{"Authorization", ""}, headers...)...)
	if r.Status != status || !strings.Contains(string(r.Body), text) {
		t.Errorf("GET %s with %q answered %d %s, want %d and %q", path, headers, r.Status, r.Body, status, text)
	}
	return r
}

const whereAmI = `[{"op":"sandbox.info","args":{}}]`

func signedPath(token, until string) string {
	text, query := whereAmI+":"+token, ""
	if until != "" {
		text, query = text+":"+until, "&until="+until
	}
	sum := sha256.Sum256([]byte(text))
	return "/files?sig=v1_" + url.QueryEscape(base64.RawStdEncoding.EncodeToString(sum[:])) + query
}

func TestSites(t *testing.T) {
	t.Parallel()
	const secret = "any token at all!"
	s := harness.Start(t, harness.Options{Config: sitesConfig(t), Isolation: harness.Namespace, Token: secret})
	key := "k_" + hex.EncodeToString([]byte(secret))
	newBox := func() (id, token string) {
		id = s.Post(t, "/v1/sandboxes", harness.J{}).OK().Text("data.id")
		calls := fmt.Sprintf(`[{"op":"sandbox.token","args":{"sandbox":%q}}]`, id)
		_, rest, _ := strings.Cut(string(visit(t, s, "/sandboxes/"+id+"/metrics", calls, 200, "sbt_", "X-Key", key).Body), "sbt_")
		return id, "sbt_" + rest[:strings.IndexAny(rest, `"\`)]
	}
	id, token := newBox()
	other, otherToken := newBox()

	t.Run("a header or a host name chooses the route and the sandbox", func(t *testing.T) {
		visit(t, s, "/metrics", whereAmI, 200, id, "X-Key", token, "X-Port", "7", "X-Box", id)
		visit(t, s, "/metrics?key="+key, whereAmI, 200, id, "Host", "7-"+id+".example.test")
		visit(t, s, "/metrics", whereAmI, 200, "x-meta-color", "X-Key", key, "X-Port", "7", "X-Box", id, "X-Meta-Color", "red")
		visit(t, s, "/metrics", whereAmI, 200, "sandhost_", "Authorization", "Bearer "+secret, "X-Port", "8")
		visit(t, s, "/metrics", whereAmI, 400, "X-Box", "X-Key", key, "X-Port", "7")
		visit(t, s, "/v1/sandbox", whereAmI, 404, "fault", "X-Key", key, "X-Port", "7", "X-Box", id)
	})
	t.Run("a token admits to no more than elsewhere, and reaches no plugin", func(t *testing.T) {
		visit(t, s, "/metrics", whereAmI, 401, "fault", "X-Port", "7", "X-Box", id)
		visit(t, s, "/metrics", whereAmI, 401, "fault", "X-Key", "k_00", "X-Port", "7", "X-Box", "absent")
		visit(t, s, "/metrics", whereAmI, 403, "fault", "X-Key", otherToken, "X-Port", "7", "X-Box", id)
		visit(t, s, "/metrics", whereAmI, 401, "fault", "X-Key", strings.Replace(otherToken, other, id, 1), "X-Port", "7", "X-Box", id)
		visit(t, s, "/v1/sandboxes", "", 401, "", "X-Key", key)
		visit(t, s, "/v1/sandboxes", "", 403, "", "Authorization", "Bearer "+token)
		visit(t, s, "/metrics", fmt.Sprintf(`[{"op":"sandbox.token","args":{"sandbox":%q}}]`, id), 200, "denied", "X-Key", token, "X-Port", "7", "X-Box", id)
		basic := "Basic " + base64.StdEncoding.EncodeToString([]byte(secret+":"))
		r := visit(t, s, "/metrics", whereAmI, 200, id, "X-Key", key, "X-Port", "7", "X-Box", id, "X-Meta-Key", key, "Authorization", basic)
		if strings.Contains(string(r.Body), key) || strings.Contains(string(r.Body), secret) {
			t.Errorf("the plugin saw a token: %s", r.Body)
		}
	})
	t.Run("a signed URL", func(t *testing.T) {
		visit(t, s, signedPath(token, ""), whereAmI, 200, id)
		visit(t, s, signedPath(otherToken, "9999999999"), whereAmI, 200, other)
		visit(t, s, signedPath(token, "1"), whereAmI, 401, "expired")
		visit(t, s, signedPath(token, "1")+"&until=9999999999", whereAmI, 401, "wrong")
		visit(t, s, signedPath(token, ""), "[]", 401, "wrong")
		visit(t, s, signedPath("", ""), whereAmI, 401, "wrong")
		visit(t, s, "/sandboxes/"+other+signedPath(token, ""), whereAmI, 401, "wrong")
		visit(t, s, "/files", whereAmI, 401, "token")
	})
	t.Run("a lossless pipe stalls its process for a slow client", func(t *testing.T) {
		const size = 8 << 20
		small := harness.Start(t, harness.Options{Config: sitesConfig(t) + "[limits]\noutput_memory = \"64KiB\"\noutput_disk = \"128KiB\"\n"})
		calls := fmt.Sprintf(`[{"name":"p","op":"proc.spawn","args":{"runtime":"sh","args":["-c","read go; head -c %d /dev/zero"],"open_stdin":true,"owner":"sandbox"}},
			{"name":"s","op":"reply.stream","args":{}},
			{"op":"stream.pipe","args":{"stream":"${s.handle}","log":"${p.stdout.handle}","as":"raw","lossless":true,"until":"${p.handle}"}},
			{"op":"proc.write","args":{"proc":"${p.handle}","close":true}}]`, size)
		reply, err := http.DefaultClient.Do(small.Request(t, "GET", "/files?calls="+url.QueryEscape(calls), nil))
		if err != nil {
			t.Fatal(err)
		}
		defer reply.Body.Close()
		got := 0
		for piece := make([]byte, 512); err == nil; { // far slower than the process writes
			var n int
			n, err = io.ReadFull(reply.Body, piece)
			got += n
		}
		if got != size {
			t.Errorf("got %d of %d bytes: %v", got, size, err)
		}
	})
	t.Run("sandhost env", func(t *testing.T) {
		cmd := harness.Command(t, s.Dir, "env", "sites", "--url", s.URL+"/")
		cmd.Env = append(cmd.Environ(), "AUTH_TOKEN="+secret)
		want := fmt.Sprintf("export SITES_KEY=%s\nexport SITES_NOTE='it'\\''s %s'\nexport SITES_URL=%s/api\n", key, strings.TrimPrefix(s.URL, "http://"), s.URL)
		if out, err := cmd.CombinedOutput(); err != nil || string(out) != want {
			t.Errorf("got %s (%v), want %s", out, err, want)
		}
		out, _ := harness.Command(t, s.Dir, "env", "bash", "--url", s.URL).CombinedOutput()
		harness.Contains(t, string(out), "no [env]")
	})
	t.Run("a sandbox that is asleep or gone", func(t *testing.T) {
		health := func(status int) {
			t.Helper()
			visit(t, s, "/health", whereAmI, status, "", "X-Key", token, "X-Port", "7", "X-Box", id)
		}
		health(200)
		s.Post(t, "/v1/sandboxes/"+id+"/pause", harness.J{}).OK()
		health(502)
		visit(t, s, "/metrics", whereAmI, 200, id, "X-Key", token, "X-Port", "7", "X-Box", id)
		health(200)
		s.Do(t, "DELETE", "/v1/sandboxes/"+id, nil).OK()
		health(502)
		visit(t, s, "/metrics", whereAmI, 502, "fault", "X-Key", key, "X-Port", "7", "X-Box", id)
		visit(t, s, signedPath(token, ""), whereAmI, 401, "deleted")
	})
}
