package client

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// lists asserts the words that a command prints, in any order.
func (u *user) lists(line string, want ...string) {
	u.t.Helper()
	if got := strings.Fields(u.says(line)); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		u.t.Errorf("sandhost %s printed %q, want %q", line, got, want)
	}
}

func TestLabelsIDsAndSeveralNames(t *testing.T) {
	t.Parallel()
	u := newUser(t, harness.Start(t, harness.Options{Token: token, Isolation: "virtual"}))
	made := func(line string) string { return strings.TrimSuffix(u.says(line+" -q", `\A(sb|snap)-\w+\n\z`), "\n") }
	a := made("sandbox create --name a --lifetime 1h --label job=1 --label team=data")
	b := made("sandbox create --name b --lifetime 1h -l job=2 -l team=data")
	c := made("sandbox create --name c")

	u.lists("sandbox ls -q", a, b, c)
	u.lists("sandbox ls -q --label team", a, b)
	u.lists("sandbox ls -q -l team=data -l job=2", b)
	u.lists("sandbox ls -q -l job!=1", b, c)
	u.says("sandbox ls -l job=3 --json", `^{"sandboxes":\[\]}$`)
	if table := u.says("sandbox ls -l job=1", "^ID ", "^"+a); strings.Contains(table, b) {
		t.Errorf("the filtered table is:\n%s", table)
	}
	u.says("sandbox get a b --json", `\A{.*"`+a+`".*}\n{.*"`+b+`".*}\n\z`)
	u.lists("sandbox extend a b 5m -q", a, b)

	first, second := made("snapshot create a --name first --label keep=yes"), made("snapshot create b")
	u.lists("snapshot ls -q", first, second)
	u.lists("snapshot ls -q --label keep=yes", first)
	u.says("snapshot get first", `^Label +keep=yes$`)
	u.command("snapshot", "rm", "absent", "first", second).exits(1)
	u.lists("snapshot ls -q")

	u.command("sandbox", "stop", "a", "b").exits(0).prints("Stopped a\nStopped b\n", "")
	p := u.command("sandbox", "rm", "a", "absent", "../x", "b").exits(1)
	if said := p.stderr.String(); p.stdout.String() != "Deleted a\nDeleted b\n" || !strings.HasPrefix(said, "sandhost: absent: ") || strings.Count(said, "\n") != 2 {
		t.Errorf("printed %q and %q", &p.stdout, said)
	}
	u.lists("sandbox ls -q", c)
	u.lists("sandbox rm -q c")
}

func TestPluginsByName(t *testing.T) {
	t.Parallel()
	u := &user{t: t, dir: t.TempDir()}
	u.says("plugin ls -q", "^bash$", "^jupyter$")
	var listed []struct{ Name string }
	if err := json.Unmarshal([]byte(u.says("plugin ls code --json")), &listed); err != nil || len(listed) != 1 || listed[0].Name != "code" {
		t.Errorf("listed %v: %v", listed, err)
	}
	u.command("plugin", "ls", "-q", "absent", "bash").exits(1).prints("bash\n", "sandhost: absent: the settings turn on no plugin \"absent\"\n")
	if said := u.command("plugin", "build", "one", "two").exits(1).stderr.String(); !strings.Contains(said, "sandhost: one: ") || !strings.Contains(said, "sandhost: two: ") {
		t.Errorf("it said %q", said)
	}
}
