package aio_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestConvertToMarkdown(t *testing.T) {
	t.Parallel()
	harness.Need(t, "curl")
	const page = `<html><head><style>p {}</style><script>alert(1)</script></head><h1>Café</h1><p>See <a href="next">this</a>.<table><tr><th>a<th>b<tr><td>1<td>2</table>`
	markdown := func(link string) string {
		return "# Café\n\nSee [this](" + link + ").\n\n| a | b |\n|---|---|\n| 1 | 2 |"
	}
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/moved":
			http.Redirect(w, r, "/docs/page", http.StatusFound)
		case "/docs/page":
			w.Header().Set("Content-Type", "text/html; charset=iso-8859-1")
			fmt.Fprint(w, strings.ReplaceAll(page, "é", "\xe9"))
		case "/empty":
		default:
			http.NotFound(w, r)
		}
	}))
	defer site.Close()
	address := strings.TrimPrefix(site.URL, "http://")
	s := harness.Start(t, harness.Options{
		Isolation: harness.Namespace,
		Config:    fmt.Sprintf("sandbox.network.private = [%q]\n[templates.small]\nisolation = 'virtual'\nnetwork = { mode = 'public', private = [%[1]q] }\n[templates.virtual]\nisolation = 'virtual'", address),
	})
	convert := func(t *testing.T, prefix, uri string) harness.Reply {
		t.Helper()
		return s.Post(t, prefix+"/v1/util/convert_to_markdown", J{"uri": uri})
	}
	gives := func(t *testing.T, prefix, uri, want string) {
		t.Helper()
		if got := convert(t, prefix, uri).OK().At("data"); got != want {
			t.Errorf("%.100s gives %.300q, want %.300q", uri, got, want)
		}
	}

	t.Run("files and data", func(t *testing.T) {
		for name, c := range map[string][2]string{
			"a page.html": {page, markdown("next")},
			"bare":        {"\ufeff" + page, markdown("next")},
			"gbk.HTM":     {"<meta charset=gbk><p>\xd6\xd0\xce\xc4", "中文"},
			"table.csv":   {"\ufeffname,note\r\n\"a|b\",\"two\r\nlines\",3\r\n", "| name | note |  |\n| --- | --- | --- |\n| a\\|b | two<br>lines | 3 |"},
			"notes.txt":   {"\xff\xfe<\x00b\x00>\x00", "<b>"},
			"long.html":   {strings.Repeat("<p>Some <b>bold</b> text.</p>", 10_000), strings.TrimSpace(strings.Repeat("Some **bold** text.\n\n", 10_000))},
		} {
			harness.WriteFile(t, s.Workspace+"/"+name, c[0])
			gives(t, "", "file://"+s.Workspace+"/"+strings.ReplaceAll(name, " ", "%20"), c[1])
		}
		gives(t, "", "data:text/html,<b>100%</b>", "**100%**")
		gives(t, "", "data:text/html,<select><option>Free<option>Pro</select><button>Sign in</button>", "Free Pro Sign in")
		gives(t, "", "data:text/html;base64,PGk+aGk8L2k+", "*hi*")
		tool(t, s, "sandbox_convert_to_markdown", J{"uri": s.Workspace + "/bare"}).OK(J{"content.0.text": markdown("next")})
	})

	t.Run("a page, under the sandbox's network rules", func(t *testing.T) {
		small := "/sandboxes/" + s.Post(t, "/v1/sandboxes", J{"template": "small"}).OK().Text("data.id")
		gives(t, small, site.URL+"/moved", markdown(site.URL+"/docs/next"))
		gives(t, small, site.URL+"/empty", "")
		convert(t, small, site.URL+"/missing").Fails(502, "404")
		for _, template := range []string{"virtual", "default"} {
			closed := "/sandboxes/" + s.Post(t, "/v1/sandboxes", J{"template": template}).OK().Text("data.id")
			convert(t, closed, site.URL+"/moved").Fails(502)
		}
	})

	t.Run("a page of the sandbox's own", func(t *testing.T) {
		harness.NeedPython(t, "")
		s.Put(t, "www/index.html", page)
		run(t, s, "", "python3 -m http.server -b 127.0.0.1 3000 &").OK()
		harness.Eventually(t, "the port answers", func() bool { return s.Get(t, "/proxy/3000/").Status == http.StatusOK })
		gives(t, "", "http://localhost:3000/www", markdown("http://localhost:3000/www/next"))
	})

	t.Run("a body with no stated length has the limit too", func(t *testing.T) {
		harness.NeedPython(t, "")
		s.Put(t, "long.py", `import http.server
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.end_headers()
        for _ in range(65 if self.path == "/long" else 0):
            self.wfile.write(b"a" * (1 << 20))
http.server.HTTPServer(("127.0.0.1", 3001), Handler).serve_forever()`)
		run(t, s, "", "python3 long.py &").OK()
		harness.Eventually(t, "the port answers", func() bool { return s.Get(t, "/proxy/3001/").Status == http.StatusOK })
		if said := convert(t, "", "http://localhost:3001/long").Fails(502).Text("message"); !strings.Contains(said, "64 MiB") && !strings.Contains(said, "file size") {
			t.Errorf("neither the plugin nor curl names the limit: %s", said)
		}
	})

	t.Run("bad input", func(t *testing.T) {
		s.Put(t, "huge.txt", strings.Repeat("é", 3<<20))
		s.Put(t, "crowded.html", strings.Repeat("<br>", 100_001))
		s.Put(t, "a.pdf", "%PDF-1.4\n")
		for _, uri := range []string{"", "example", "ftp://127.0.0.1/a", "file://host/a", "data:no-comma", "data:;base64,!", s.Workspace} {
			convert(t, "", uri).Fails(422, "uri")
		}
		convert(t, "", "file:///no/such/file").Fails(404, "/no/such/file")
		convert(t, "", s.Workspace+"/huge.txt").Fails(413, "4 MiB")
		convert(t, "", s.Workspace+"/crowded.html").Fails(413, "elements")
		convert(t, "", s.Workspace+"/a.pdf").Fails(503, "markitdown")
	})
}
