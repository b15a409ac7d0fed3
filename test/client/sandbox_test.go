package client

import (
	"encoding/json"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/sandhost/sandhost/test/harness"
)

// says runs the client, and returns what it printed, which must match each pattern.
func (u *user) says(line string, patterns ...string) string {
	u.t.Helper()
	output := u.command(strings.Fields(line)...).exits(0).stdout.String()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(output) {
			u.t.Errorf("sandhost %s printed no %q in:\n%s", line, pattern, output)
		}
	}
	return output
}

type record struct {
	ID        string    `json:"id"`
	BaseURL   string    `json:"base_url"`
	Token     string    `json:"token"`
	ExpiresAt time.Time `json:"expires_at"`
}

func (u *user) record(line string) (r record) {
	u.t.Helper()
	if err := json.Unmarshal([]byte(u.says(line+" --json")), &r); err != nil {
		u.t.Fatal(err)
	}
	return r
}

func (p *process) with(env ...string) *process {
	p.Env = append(p.Env, env...)
	return p
}

func TestSandboxes(t *testing.T) {
	t.Parallel()
	// Without cgroups, the limit on memory is enforced all the same.
	server := harness.Start(t, harness.Options{Token: token, Isolation: harness.Namespace, Config: "sandbox.use_cgroup = false"})
	scenario(t, server, "a sandbox's life", sandboxLife)
	scenario(t, server, "choosing a sandbox", chooseSandbox)
	scenario(t, server, "snapshots and forks", snapshotsAndForks)
	scenario(t, server, "mistakes", sandboxMistakes)
}

func sandboxLife(_ *testing.T, u *user) {
	u.says("sandbox create --name life --memory 256MiB --processes 99 --lifetime 1h --allow example.com --env A=b --label note=\x1b[2J",
		`^ID +sb-`, `^Base URL +`+u.url+`/sandboxes/sb-`, `^Token +\S{20}`, `memory 256 MiB, processes 99`,
		`^Allowed +example.com$`, `^Expires .*, then delete$`, `^Label +note= \[2J$`)
	u.says("exec --sandbox life printenv A", `^b$`)
	before := u.record("sandbox get life")
	if after := u.record("sandbox extend life 30m"); after.ExpiresAt.Sub(before.ExpiresAt) != 30*time.Minute || before.Token != "" {
		u.t.Errorf("%+v became %+v", before, after)
	}
	u.says("sandbox stop life", "^Stopped life$")
	u.says("sandbox list", `^ID +NAME +STATUS`, `^`+before.ID+` +life +stopped +default +allow .* memory 256 MiB,`)
	u.says("sandbox delete life", "^Deleted life$")
	u.says("sandbox list --json", `^{"sandboxes":\[\]}$`)
}

func chooseSandbox(t *testing.T, u *user) {
	one, two := u.record("sandbox create --name one"), u.record("sandbox create --name two")
	for _, c := range []struct{ flags, env, want string }{
		{"", "", "default"},
		{"--sandbox one", "", one.ID},
		{"--sandbox " + one.ID, "AUTH_TOKEN=" + one.Token, one.ID},
		{"", "SANDHOST_SANDBOX=two", two.ID},
		{"", "SANDBOX_BASE_URL=" + two.BaseURL, two.ID},
		{"--sandbox one", "SANDHOST_SANDBOX=two SANDBOX_BASE_URL=" + two.BaseURL, one.ID},
		{"--url " + one.BaseURL, "SANDHOST_SANDBOX=two", one.ID},
		{"--sandbox default", "SANDHOST_SANDBOX=two", "default"},
	} {
		u.command(strings.Fields("exec "+c.flags+" printenv SANDBOX_ID")...).with(strings.Fields(c.env)...).exits(0).prints(c.want+"\n", "")
	}
	u.command("exec", "--sandbox", "two", "true").with("AUTH_TOKEN=" + one.Token).fails("good only")
	u.command("sandbox", "get", "one").with("AUTH_TOKEN="+one.Token, "SANDBOX_BASE_URL="+one.BaseURL).exits(0)

	harness.WriteFile(t, u.local("who.sh"), "echo $SANDBOX_ID")
	u.says("run --sandbox two who.sh", "^"+two.ID+"$")
	u.says("cp --sandbox one who.sh :")
	u.says("exec --sandbox one bash who.sh", "^"+one.ID+"$")
	u.command("exec", "--sandbox", "two", "test", "-e", "who.sh").exits(1)

	relay := u.command("mcp", "--sandbox", "two")
	in, err := relay.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	relay.start()
	for _, step := range [][2]string{
		{`"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"test","version":"1"}}`, "serverInfo"},
		{`"method":"tools/call","params":{"name":"sandbox_execute_bash","arguments":{"cmd":"echo $SANDBOX_ID"}}`, two.ID},
	} {
		if _, err := in.Write([]byte(`{"jsonrpc":"2.0","id":"` + step[1][:2] + `",` + step[0] + "}\n")); err != nil {
			t.Fatal(err)
		}
		relay.stdout.await(t, step[1])
	}
	in.Close()
	relay.exits(0)
}

func snapshotsAndForks(t *testing.T, u *user) {
	u.says("sandbox create --name origin")
	u.command("exec", "--sandbox", "origin", "-c", "echo first >kept; touch gone").exits(0)
	u.says("snapshot create origin --name base --label a=b", `^ID +snap-`, `^Label +a=b$`)
	u.command("exec", "--sandbox", "origin", "-c", `echo second >kept; rm gone; touch $'new\nline'`).exits(0)
	u.says("sandbox changes origin", `^modified +file +7 B +/workspace/kept$`, `^deleted +file +- +/workspace/gone$`, `^added .*/new line$`)
	if said := u.command("sandbox", "changes", "origin", "--since", "base", "--limit", "1").exits(0).stderr.String(); !strings.Contains(said, "more changes") {
		t.Errorf("a list that was cut says %q", said)
	}
	u.says("sandbox fork origin --name branch", `^Token +\S`)
	u.says("exec --sandbox branch cat kept", "^second$")

	u.says("snapshot export base base.tar.gz")
	u.says("snapshot import base.tar.gz --name from-file", `^Name +from-file$`)
	piped := u.command("snapshot", "import", "-", "--name", "from-pipe")
	piped.Stdin = strings.NewReader(u.says("snapshot export base -"))
	piped.exits(0)
	u.says("snapshot delete base", "^Deleted base$")
	if list := u.says("snapshot list", ` from-file `, ` from-pipe `); strings.Contains(list, " base ") {
		t.Errorf("the snapshots are:\n%s", list)
	}
	u.says("sandbox create --snapshot from-pipe --name restored")
	u.says("exec --sandbox restored cat kept", "^first$")

	harness.WriteFile(t, u.local("base.tar.gz"), "older")
	u.through(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Content-Type", "application/gzip")
		w.Header().Set("Content-Length", "100")
		_, _ = w.Write([]byte("a part"))
	})
	u.command("snapshot", "export", "from-file", "base.tar.gz").fails("did not arrive whole")
	left, _ := os.ReadDir(u.dir)
	if kept, _ := os.ReadFile(u.local("base.tar.gz")); string(kept) != "older" || len(left) != 1 {
		t.Errorf("a broken export left %q, among %v", kept, left)
	}
}

func sandboxMistakes(t *testing.T, u *user) {
	harness.WriteFile(t, u.local("junk"), "not an archive")
	for line, text := range map[string]string{
		"exec --sandbox absent true": "absent", "sandbox get absent": "absent", "sandbox delete ../snapshots/x": "not an id or a name",
		"sandbox create --memory lots": "not a size", "sandbox create --template absent": "absent", "sandbox create --memory 1TB": "max_limits",
		"snapshot export absent out": "absent", "snapshot export absent .": "not a regular file", "snapshot import junk": "archive",
		"snapshot import absent": "no such file",
	} {
		u.command(strings.Fields(line)...).fails(text)
	}
	u.command("exec", "true").with("SANDHOST_SANDBOX=..").fails("not an id or a name")
	// As from a variable that is not set.
	u.command("exec", "--sandbox", "", "touch", "misplaced").exits(failed)
	if _, err := os.Stat(u.remote("misplaced")); err == nil {
		t.Error("an empty name ran the command in the default sandbox")
	}
}
