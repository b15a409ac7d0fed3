package virtual_test

import (
	"fmt"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestGitAndWgetGoThroughTheGate(t *testing.T) {
	t.Parallel()
	git, err := exec.LookPath("git")
	if err != nil {
		harness.Missing(t, "git")
	}
	realGit := func(dir, script string) string {
		cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
		cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH")}
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v: %s", script, err, out)
		}
		return string(out)
	}
	const commit = "git add . && git -c user.name=t -c user.email=t@example.com commit -qm "
	dir := t.TempDir()
	realGit(dir, "git init -q r; cd r; echo 'a: 1' >f.yml; "+commit+"first")
	site := httptest.NewServer(&cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1"}})
	t.Cleanup(site.Close)
	s := start(t, fmt.Sprintf("[templates.online]\nnetwork = { private = [%q] }", site.Listener.Addr()))

	const edit = " && cd r && yq -i '.a += 1' f.yml && " + commit + "second && git log --format=%s && git show HEAD:f.yml"
	online := create(t, s, J{"template": "online"})
	online.prints("wget -qO- "+site.URL+"/r/HEAD | cut -c1-4; git clone -q "+site.URL+"/r"+edit, "ref:\nsecond\nfirst\na: 2")
	create(t, s, J{}).prints("wget -q "+site.URL+"/r/HEAD || git clone -q "+site.URL+"/r || ls -A r HEAD 2>/dev/null || echo refused", "refused")

	// The default sandbox's files are on the disk, where real git can check them.
	realGit(s.Workspace, "git clone -q "+dir+"/r")
	box{s, t, "default"}.prints("true"+edit, "second\nfirst\na: 2")
	if out := realGit(s.Workspace+"/r", "git fsck --strict; git status --short"); out != "" {
		t.Errorf("real git says %q", out)
	}
}
