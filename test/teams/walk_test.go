package teams_test

import (
	"flag"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// reviewed lists each route with who may call it, and each MCP tool.
const reviewed = "testdata/routes.txt"

var update = flag.Bool("update", false, "rewrite "+reviewed)

// secret is in all that the other team and the operator store, and in nothing that the walk sends.
const secret = "classified"

// holdings is what one owner has on the walked server.
type holdings struct {
	// sandboxes has the ids and names of its sandboxes, and things those and every other that a request could name.
	sandboxes, things []string
}

// stock gives an owner one of everything, by each API.
func stock(t *testing.T, s *harness.Server, owner string) holdings {
	t.Helper()
	name := func(kind string) string { return owner + "-own-" + kind }
	id := create(t, s, J{"name": name("sandbox"), "labels": J{"note": secret}, "env": J{"NOTE": secret}})
	for _, sandbox := range []string{id, "default"} {
		s.Post(t, "/sandboxes/"+sandbox+"/v1/bash/exec", J{"session_id": name("session"), "command": "echo " + secret + " | tee note"}).OK()
	}
	e2b := s.Post(t, "/e2b/v2/sandboxes", J{"templateID": "base", "allow_internet_access": false, "metadata": J{"note": secret}}).Text("sandboxID")
	s.Post(t, "/e2b/sandboxes/"+e2b+"/snapshots", J{"name": name("template")})
	built := s.Post(t, "/e2b/v3/templates", J{"name": name("build")})
	vercel := s.Post(t, "/v3/sandboxes", J{"name": name("vercel"), "tags": J{"note": secret}, "networkPolicy": J{"mode": "deny-all"}})
	h := holdings{sandboxes: []string{id, name("sandbox"), e2b}}
	if owner != "operator" { // the id of whose default sandbox is "default", which each team has too
		h.sandboxes = append(h.sandboxes, s.Get(t, "/v1/sandboxes/default").Text("data.id"))
	}
	h.things = append(slices.Clone(h.sandboxes),
		takeSnapshot(t, s, id, name("snapshot")), name("snapshot"), name("image"), name("session"), name("template"), name("build"), name("vercel"),
		s.Post(t, "/v1/images/import?name="+name("image"), tarOf(t, "note", secret+owner)).OK().Text("data.id"),
		built.Text("buildID"), vercel.Text("session.id"), s.Get(t, "/v1/console/activity").Text("data.entries.0.id"))
	if slices.Contains(h.things, "") {
		t.Fatalf("%s lacks something: %q", owner, h.things)
	}
	return h
}

// programsOfRed returns the settings of programs that hold the secret, in their variables or in scripts that it writes to a folder.
func programsOfRed(t *testing.T, folder string) string {
	for _, name := range []string{"mcp", "service", "runtime"} {
		harness.WriteFile(t, folder+"/"+name, secret)
	}
	return fmt.Sprintf(`[mcp.given]
command = ["false", "%[1]s/mcp"]
teams = ["red"]
[services.given]
command = ["false", "%[1]s/service"]
port = 8001
teams = ["red"]
[runtimes.given]
command = ["cat", "%[1]s/runtime"]
teams = ["red"]
[runtimes.kept]
command = ["env"]
env = { PASSWORD = %[2]q }
[runtimes.common]
command = ["cat"]
`, folder, secret)
}

// madeUp returns an unused id or name of the same form as a real one.
func madeUp(existing string) string {
	id, rest, dotted := strings.Cut(existing, ".")
	changed := id[:len(id)-4] + "aaaa"
	if dotted {
		return changed + "." + rest
	}
	return changed
}

// These match what differs between any two replies.
var (
	varyingHeader = regexp.MustCompile(`(?i)^(date|content-length|traceparent|.*request-id)$`)
	uploadTicket  = regexp.MustCompile(`/v1/uploads/\w+`)
)

// outline is all of a reply that a client can compare, with the text that it has named taken out.
func outline(reply harness.Reply, named string) string {
	text := fmt.Sprintln(reply.Status, uploadTicket.ReplaceAllString(string(reply.Body), ""))
	for _, name := range slices.Sorted(maps.Keys(reply.Header)) {
		if !varyingHeader.MatchString(name) {
			text += fmt.Sprintln(name, reply.Header[name])
		}
	}
	id, _, _ := strings.Cut(named, ".")
	return strings.NewReplacer(url.PathEscape(named), "X", id, "X").Replace(text)
}

// walker is a team that tries every route.
type walker struct {
	*harness.Server
	// others has the ids and names of all that is not its own.
	others holdings
}

// checkTellsNothing checks that a reply tells of nobody else's things, beyond repeating what was named.
func (w walker) checkTellsNothing(t *testing.T, what any, reply harness.Reply, named string) {
	t.Helper()
	text := fmt.Sprint(reply.Header, string(reply.Body))
	for _, other := range append([]string{secret}, w.others.things...) {
		if strings.Contains(text, other) && !strings.Contains(named, other) {
			t.Errorf("%v tells of %q: %.1000s", what, other, text)
		}
	}
}

// absent checks that a request about another's thing is answered as one about a thing that does not exist, and returns the reply.
func (w walker) absent(t *testing.T, what any, existing string, ask func(name string) harness.Reply) harness.Reply {
	t.Helper()
	reply, made := ask(existing), madeUp(existing)
	w.checkTellsNothing(t, what, reply, existing)
	if got, want := outline(reply, existing), outline(ask(made), made); got != want {
		t.Errorf("%v with %s:\n%.1000s\nand with %s:\n%.1000s", what, existing, got, made, want)
	}
	return reply
}

// namingFields returns the inputs by which a route can be pointed at a sandbox, snapshot, image or the like.
func namingFields(r harness.Route) []string {
	fields := append(r.PathFields(), r.SandboxField, r.SnapshotField)
	if r.Plugin == "" && !r.InSandbox {
		properties, _ := r.Input["properties"].(J)
		fields = append(fields, slices.DeleteFunc([]string{"since", "image"}, func(name string) bool { return properties[name] == nil })...)
	} else if strings.HasSuffix(r.Path, "/sandboxes") && r.Plugin == "e2b" && r.Method == "POST" {
		fields = append(fields, "templateID")
	}
	slices.Sort(fields)
	return slices.DeleteFunc(slices.Compact(fields), func(name string) bool { return name == "" })
}

// input returns the fields of a request that names a thing. Any other sandbox that it needs is the walker's own.
func input(r harness.Route, field, name string) J {
	fields := J{}
	if r.SandboxField != "" && r.Plugin == "" {
		fields[r.SandboxField] = "mine"
	}
	if outer, inner, nested := strings.Cut(field, "."); nested {
		fields[outer] = J{"type": "snapshot", inner: name}
	} else {
		fields[field] = name
	}
	return fields
}

func TestAnotherTeamsKeyGetsNothing(t *testing.T) {
	t.Parallel()
	const settings = twoTeams + "[images]\npull = false\n[plugins.policy]\nenabled = true\n"
	s := start(t, harness.Namespace, settings)
	red := join(t, s, "red")
	ofRed, ofOperator := stock(t, red, "red"), stock(t, s, "operator")
	blue := walker{join(t, s, "blue"), holdings{append(ofRed.sandboxes, ofOperator.sandboxes...), append(ofRed.things, ofOperator.things...)}}
	create(t, blue.Server, J{"name": "mine"})
	state := func() string {
		return fmt.Sprintln(listed(t, red, "sandboxes"), listed(t, red, "snapshots"), listed(t, red, "images"), run(t, red, "default", "ls; cat note"),
			run(t, red, ofRed.sandboxes[0], "ls; cat note"), run(t, s, "default", "ls; cat note"), s.Get(t, "/v1/sandboxes/"+ofOperator.sandboxes[0]).Text("data.status"))
	}
	before, routes, tools := state(), s.Routes(t), s.Tools(t)
	scripts := harness.TempDir(t)
	s.Reload(t, quickStops+settings+programsOfRed(t, scripts)) // only now, as its MCP server has no tools to list

	t.Run("each route has been thought about", func(t *testing.T) { checkReviewed(t, routes, tools) })

	t.Run("another's sandbox is absent", func(t *testing.T) {
		for _, r := range routes {
			if !r.InSandbox || r.Site != nil && r.Site.SandboxHeader == "" {
				continue
			}
			for _, sandbox := range blue.others.sandboxes {
				reply := blue.absent(t, r, sandbox, func(name string) harness.Reply { return blue.Visit(t, r, name, nil) })
				if !strings.Contains(string(reply.Body), "there is no sandbox") {
					t.Errorf("%v in %s: %d %s", r, sandbox, reply.Status, reply.Body)
				}
			}
		}
		for _, tool := range tools {
			for _, sandbox := range blue.others.sandboxes {
				blue.Post(t, "/sandboxes/"+sandbox+"/v1/mcp/"+tool.Server+"/tools/"+tool.Name, harness.Example(tool.Input, nil)).Fails(404, "there is no sandbox")
				blue.Post(t, "/sandboxes/"+sandbox+"/mcp", toolCall(tool)).Fails(404, "there is no sandbox")
			}
		}
	})

	t.Run("another's thing is absent", func(t *testing.T) {
		for _, r := range routes {
			for _, field := range namingFields(r) {
				reached := false
				for _, thing := range blue.others.things {
					reply := blue.absent(t, r, thing, func(name string) harness.Reply { return blue.Visit(t, r, "", input(r, field, name)) })
					reached = reached || reply.Status != 400 && reply.Status != 422
				}
				if !reached && (field == r.SandboxField || field == r.SnapshotField) {
					t.Errorf("%v refuses the walk's input before it looks for %s, so it is not tested", r, field)
				}
			}
		}
	})

	t.Run("programs that it was not given are absent", func(t *testing.T) {
		read := fmt.Sprintf("cat %[1]s/mcp %[1]s/service %[1]s/runtime", scripts)
		for _, given := range []*harness.Server{s, red} {
			equal(t, run(t, given, "default", read), strings.Repeat(secret, 3))
			harness.Contains(t, string(given.Post(t, "/v1/code/execute", J{"language": "given", "code": "x"}).OK().Body), secret)
		}
		harness.Contains(t, string(s.Post(t, "/v1/code/execute", J{"language": "kept", "code": "x"}).OK().Body), secret)
		blue.Post(t, "/v1/code/execute", J{"language": "common", "code": "x"}).OK()
		blue.checkTellsNothing(t, "cat", blue.Post(t, "/v1/bash/exec", J{"command": read + " " + s.Workspace + "/note"}).OK(), "")
		for _, language := range []string{"given", "kept"} {
			blue.absent(t, "a runtime", language, func(name string) harness.Reply {
				return blue.Post(t, "/v1/code/execute", J{"language": name, "code": "x"})
			})
		}
	})

	t.Run("an empty team is not the operator", func(t *testing.T) {
		s.Do(t, "GET", "/v1/sandboxes", nil, "Sandhost-Team", "").Fails(400, "Sandhost-Team")
		twice := s.Request(t, "GET", "/v1/sandboxes", nil)
		twice.Header["Sandhost-Team"] = []string{"blue", "red"}
		response, err := http.DefaultClient.Do(twice)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		equal(t, response.Status, "400 Bad Request")
		s.Post(t, "/v1/sandboxes", J{"team": ""}).Fails(422, "team")
		s.Get(t, "/v1/keys?team=").Fails(422, "team")
	})

	t.Run("its own requests tell of nobody else", func(t *testing.T) {
		for _, r := range routes {
			reply := blue.Visit(t, r, "", nil)
			if blue.checkTellsNothing(t, r, reply, ""); r.Access == "operator" && reply.Status != 403 {
				t.Errorf("%v is for the operator, and answers a team with %d", r, reply.Status)
			}
		}
		for _, tool := range tools {
			reply := blue.Do(t, "POST", "/mcp", toolCall(tool), "Content-Type", "application/json", "Accept", "application/json, text/event-stream")
			blue.checkTellsNothing(t, tool.Name, reply.Has("jsonrpc", "2.0"), "")
		}
	})

	equal(t, state(), before)
}

func toolCall(tool harness.Tool) J {
	return J{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": J{"name": tool.Name, "arguments": harness.Example(tool.Input, nil)}}
}

// checkReviewed fails for a route or tool that is new, or that admits other callers than before.
func checkReviewed(t *testing.T, routes []harness.Route, tools []harness.Tool) {
	var lines []string
	for _, r := range routes {
		lines = append(lines, fmt.Sprintf("%s %v\n", r.Access, r))
	}
	for _, tool := range tools {
		lines = append(lines, fmt.Sprintf("tool %s\n", tool.Name))
	}
	if slices.Sort(lines); *update {
		harness.WriteFile(t, reviewed, strings.Join(lines, ""))
	}
	known := slices.Collect(strings.Lines(harness.ReadFile(t, reviewed)))
	for _, line := range lines {
		if !slices.Contains(known, line) {
			t.Errorf("%q is not in %s. If it keeps or names a new kind of thing, add that to stock and namingFields. Then run this test with -update", line, reviewed)
		}
	}
	for _, line := range known {
		if !slices.Contains(lines, line) {
			t.Errorf("the server no longer has %q; run this test with -update", line)
		}
	}
}
