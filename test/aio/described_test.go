package aio_test

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestOpenAPIDescribesReplies(t *testing.T) {
	t.Parallel()
	// An operator's plugin: the module of hooks, under a manifest of its own.
	folder := harness.TempDir(t)
	harness.CopyFile(t, filepath.Join(harness.BundledDir("hooks"), "plugin.wasm"), filepath.Join(folder, "plugin.wasm"))
	manifest := func(more string) {
		harness.WriteFile(t, filepath.Join(folder, "plugin.toml"), "name = 'mine'\nabi = 1\n[[routes]]\nmethod = 'GET'\npath = '/v1/mine'\nhandler = 'list'\nsummary = 'List <b>mine</b>.'\n"+more)
	}
	manifest("reply = { type = 'array', items.'$ref' = '#/schemas/Node' }\n[schemas.Node]\ntype = 'object'\nproperties.next.'$ref' = '#/schemas/Node'\n")
	s := harness.Start(t, harness.Options{Token: "the-token-of-the-docs", Isolation: harness.Namespace, Config: "[teams.red]\n[images]\npull = false\n[plugins.mine]\npath = '" + folder + "'"})
	s.CheckReplies(t)
	document := s.Get(t, "/v1/openapi.json")

	t.Run("of every route", func(t *testing.T) {
		if text := string(document.Body); text != string(s.Get(t, "/openapi.json").Body) {
			t.Error("the two paths give different documents")
		}
		for path, methods := range document.At("paths").(J) {
			for method, operation := range methods.(J) {
				if responses, _ := json.Marshal(operation.(J)["responses"]); strings.Contains(string(responses), "is not described") {
					t.Errorf("%s %s needs a reply or responses in its manifest, or Data in the host", method, path)
				}
			}
		}
		document.Has("paths./v1/mine.get.responses.200.content.application/json.schema.properties.data.items.$ref", "#/components/schemas/mine.Node")
	})

	// The harness checks each reply. The SDK's tests do the same for AIO's operations, and E2B's for its sandboxes.
	t.Run("as they really are", func(t *testing.T) {
		id := s.Post(t, "/v1/sandboxes", J{"name": "one", "labels": J{"a": "b"}, "lifetime": "1h", "files": J{"a": "b"}}).OK().Text("data.id")
		snapshot := s.Post(t, "/v1/sandboxes/one/snapshot", J{"name": "first"}).OK().Text("data.id")
		s.Post(t, "/v1/sandboxes/one/fork", J{}).OK()
		s.Post(t, "/v1/sandboxes/one/rollback", J{"snapshot": snapshot}).OK()
		key := s.Post(t, "/v1/keys", J{"team": "red"}).OK().Text("data.id")
		run(t, s, "/sandboxes/one", "sleep 300 &").OK()
		s.Post(t, "/tickets", nil)
		activity := s.Get(t, "/sandboxes/one/v1/console/activity").Text("data.entries.0.id")
		answered := 0
		for _, r := range s.Routes(t) {
			if r.Method != "GET" || r.Site != nil || r.Plugin != "" && r.Plugin != "mine" || document.At("paths."+r.Path+".get") == nil {
				continue
			}
			sandbox, fields := "", J{}
			if r.InSandbox {
				sandbox = id
			}
			for _, name := range r.PathFields() {
				for prefix, value := range map[string]string{
					"/v1/sandboxes/": id, "/v1/snapshots/": snapshot, "/v1/console/": activity, "/v1/services/": "jupyter", "/v1/mcp/": "sandbox", "/v1/plugins/": "e2b", "/v1/ports/": "3000",
				} {
					if strings.HasPrefix(r.Path, prefix) {
						fields[name] = value
					}
				}
			}
			if s.Visit(t, r, sandbox, fields).Status == 200 {
				answered++
			}
		}
		if answered < 30 {
			t.Errorf("only %d routes answered", answered)
		}
		for _, path := range []string{"/v1/keys/" + key, "/v1/ports", "/v1/sandboxes/one", "/v1/snapshots/first"} {
			s.Do(t, "DELETE", path, nil).OK()
		}
	})

	t.Run("of Vercel's API", func(t *testing.T) {
		ok := func(method, path string, body any) harness.Reply {
			t.Helper()
			reply := s.Do(t, method, path, body)
			if reply.Status != 200 {
				t.Fatalf("%s %s: %d %s", method, path, reply.Status, reply.Body)
			}
			return reply
		}
		made := ok("POST", "/v3/sandboxes", J{"name": "theirs", "tags": J{"a": "b"}, "networkPolicy": J{"mode": "deny-all"}})
		session := "/v2/sandboxes/sessions/" + made.Text("session.id")
		command := session + "/cmd/" + ok("POST", session+"/cmd", J{"command": "true"}).Text("command.id")
		ok("POST", session+"/fs/mkdir", J{"path": "folder"})
		ok("POST", session+"/extend-timeout", J{"duration": 60_000})
		ok("PATCH", "/v2/sandboxes/theirs", J{"tags": J{}})
		for _, path := range []string{"/v2/sandboxes", "/v2/sandboxes/theirs", "/v2/sandboxes/sessions", session, session + "/cmd", command + "?wait=true", command + "/logs"} {
			ok("GET", path, nil)
		}
		snapshot := "/v2/sandboxes/snapshots/" + ok("POST", session+"/snapshot", J{}).Text("snapshot.id")
		ok("GET", "/v2/sandboxes/snapshots", nil)
		ok("GET", snapshot, nil)
		ok("POST", session+"/stop", nil)
		ok("DELETE", "/v2/sandboxes/theirs", nil)
		for _, refused := range []string{"/v2/sandboxes/theirs", "/v2/sandboxes/drives"} {
			s.Get(t, refused).Has("error.message", " ")
		}
	})

	t.Run("as a page that needs nothing else", func(t *testing.T) {
		s.Do(t, "GET", "/v1/docs", nil, "Authorization", "").Fails(401)
		page := s.Do(t, "GET", "/v1/docs?api_key=the-token-of-the-docs", nil, "Authorization", "")
		harness.Contains(t, page.Header.Get("Content-Security-Policy"), "default-src 'none'")
		harness.Contains(t, string(page.Body), "POST /v1/bash/exec", "The script, as bash -c takes it.", "<code>data.exit_code</code>", "<code>data[].next.next</code>",
			"List &lt;b&gt;mine", s.URL+"/v1/bash/exec", "$AUTH_TOKEN")
		for _, text := range []string{"<script", "src=", "<link", "the-token-of-the-docs"} {
			if strings.Contains(string(page.Body), text) {
				t.Errorf("the page has %q", text)
			}
		}
	})

	t.Run("a manifest's mistakes are named", func(t *testing.T) {
		for more, want := range map[string]string{
			"reply.type = 'text'": "route GET /v1/mine: reply is not a JSON Schema", "reply.'$ref' = '#/schemas/Missing'": "Missing",
			"responses.ok = {}": `responses.200."image/png"`, "responses.200.type = 'object'": "must be a media type",
			"[config.key]\ntype = 'string'\ndefault = ''\n[variables]\nAUTH_TOKEN = 'key'": "could hold a secret",
			"[variables]\nHOMEPAGE = 'missing'":                                            "not a setting",
		} {
			manifest(more)
			output, _ := s.CLI(t, "reload")
			harness.Contains(t, output, want)
		}
	})
}
