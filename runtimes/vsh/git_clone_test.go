package vsh_test

import (
	"bytes"
	"compress/zlib"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/runtimes/vsh"
	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

// withRealGit runs a script in real bash in dir, and returns its stdout.
func withRealGit(t *testing.T, dir, script string) string {
	t.Helper()
	needGit(t)
	cmd := exec.CommandContext(t.Context(), realBash(t), "-c", gitSetup+"set -e\n"+script)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Env, cmd.Stderr = dir, []string{"HOME=" + dir, "PATH=/usr/bin:/bin"}, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s\n%v: %s%s", script, err, out, &stderr)
	}
	return string(out)
}

// withOurGit is withRealGit for a virtual shell.
func withOurGit(t *testing.T, sh *vsh.Shell, script string) string {
	t.Helper()
	got, err := sh.Exec(t.Context(), gitSetup+"set -e\n"+script)
	if err != nil || got.ExitCode != 0 {
		t.Fatalf("%s\n%v: %s%s", script, err, got.Stdout, got.Stderr)
	}
	return got.Stdout
}

// gitHistory makes a repository with deltas, a merge, tags and packed refs.
const gitHistory = `repo; for i in {1..30}; do seq $i 500 > big; git add big; git commit -qm "big $i"; later; done
git tag -a v1 -m one HEAD~; git switch -qc dev HEAD~3; echo d > d; ln -s d l; git add .; git commit -qm dev; later
git switch -q master; git merge -q --no-edit dev; later; git switch -qc side HEAD~2; git commit -q --allow-empty -m side; git switch -q master
`

const gitReport = `git log --all --decorate --stat; git log --oneline -- big; git log --graph --oneline --all; git show; git show HEAD~1 | cat; git branch -avv; git tag -n; git status; git ls-files -s`

func TestRealGitAndOursReadEachOther(t *testing.T) {
	for name, repack := range map[string]string{"offset deltas": "git gc -q", "hash deltas": "git -c repack.useDeltaBaseOffset=false repack -qadf", "loose": ""} {
		t.Run(name, func(t *testing.T) {
			dir, files := t.TempDir(), map[string]string{}
			want := withRealGit(t, dir, gitHistory+repack+"\n"+gitReport+"\ntar cf ../r.tar -C .. r")
			archive, err := os.ReadFile(dir + "/r.tar")
			if files["r.tar"] = string(archive); err != nil {
				t.Fatal(err)
			}
			sh := newShell(t, vsh.Options{Files: files})
			if got := withOurGit(t, sh, "tar xf r.tar; cd r; "+gitReport); got != want {
				t.Errorf("real: %q\nours: %q", want, got)
			}
			want = withOurGit(t, sh, "cd ~/r; dirty; git add -A; git commit -qm ours; git tag -am two v2; git tag -d v1 >/dev/null; git branch -qD side; echo n > n; git add -N n; "+gitReport)
			if got := checkWithRealGit(t, sh, "r", gitReport); got != want {
				t.Errorf("real: %q\nours: %q", got, want)
			}
		})
	}
}

// checkWithRealGit has real git check a repository of a virtual shell, and then run a script there.
func checkWithRealGit(t *testing.T, sh *vsh.Shell, name, script string) string {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(dir+"/t", []byte(withOurGit(t, sh, "cd; tar c "+name)), 0o644); err != nil {
		t.Fatal(err)
	}
	return withRealGit(t, dir, "tar xof t; cd "+name+"; git fsck --strict --no-dangling >&2; "+script)
}

func TestGitClonesUnderTheNetworkRules(t *testing.T) {
	dir, stalled := t.TempDir(), make(chan struct{})
	withRealGit(t, dir, gitHistory+`git gc -q; cd ..; git init -q empty
git init -q huge; cd huge; head -c 30000000 /dev/zero > z; git add z; git commit -qm z; cd ..
git init -q wide; cd wide; t=$(echo | git hash-object -w --stdin); kind='100644 blob'
for i in {1..10}; do t=$(for n in {0..9}; do printf '%s %s\t%s\n' "$kind" $t $n; done | git mktree); kind='040000 tree'; done
git update-ref HEAD $(git commit-tree -m wide $t); cd ..
git init -q dotgit; cd dotgit; git update-ref HEAD $(git commit-tree -m x $(printf '100644 blob %s\t.git\n' $(echo | git hash-object -w --stdin) | git mktree))`)
	backend := &cgi.Handler{Path: "/usr/bin/git", Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1"}, Stderr: io.Discard}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch rest, moved := strings.CutPrefix(r.URL.RequestURI(), "/moved/"); {
		case moved:
			http.Redirect(w, r, "/r/"+rest, http.StatusMovedPermanently)
		case strings.HasPrefix(r.URL.Path, "/stall/"):
			close(stalled)
			<-r.Context().Done()
		default:
			backend.ServeHTTP(w, r)
		}
	}))
	defer server.Close()
	allow := func(prefix string) *vsh.Network {
		return &vsh.Network{Allow: []vsh.Rule{{Prefix: server.URL + prefix, Methods: []string{"GET", "POST"}}}}
	}
	for _, arguments := range []string{"/r c", "/moved c", "/r c --depth 2", "/r c -b dev --single-branch", "/r c -b v1 --depth=1", "/empty c"} {
		const report = "git log --all --decorate --oneline; git branch -a; git tag; git status -s; ls"
		script, sh := "git clone -q "+server.URL+arguments+"; cd c; "+report, newShell(t, vsh.Options{Network: allow("/")})
		if got, want := withOurGit(t, sh, script), withRealGit(t, t.TempDir(), script); got != want {
			t.Errorf("%s\nreal: %q\nours: %q", arguments, want, got)
		}
		checkWithRealGit(t, sh, "c", "")
	}
	small, tiny := command.Limits{Memory: 8 << 20}, allow("/")
	tiny.MaxResponseBytes = 3000
	for _, c := range []struct {
		address, want string
		options       vsh.Options
	}{
		{server.URL + "/r", "network is off", vsh.Options{}},
		{server.URL + "/r", "POST", vsh.Options{Network: &vsh.Network{Allow: []vsh.Rule{{Prefix: server.URL}}}}},
		{server.URL + "/moved", "not allowed", vsh.Options{Network: allow("/moved")}},
		{server.URL + "/none", "not found", vsh.Options{Network: allow("/")}},
		{server.URL + "/r", "MaxResponseBytes", vsh.Options{Network: tiny}},
		{server.URL + "/huge", "Memory", vsh.Options{Network: allow("/"), Limits: small}},
		{server.URL + "/huge", "FileBytes", vsh.Options{Network: allow("/"), Limits: command.Limits{FileBytes: 4 << 20}}},
		{server.URL + "/wide", "Memory", vsh.Options{Network: allow("/"), Limits: small}},
		{server.URL + "/dotgit", "invalid path", vsh.Options{Network: allow("/")}},
		{dir + "/r", "does not exist", vsh.Options{}},
		{"file://" + dir + "/r", "does not exist", vsh.Options{}},
		{"ssh://" + server.Listener.Addr().String() + "/r", "not supported", vsh.Options{Network: allow("/")}},
	} {
		sh := newShell(t, c.options)
		got, err := sh.Exec(t.Context(), "git clone "+c.address+" c")
		if got.ExitCode == 0 || !strings.Contains(fmt.Sprint(got.Stderr, err), c.want) || withOurGit(t, sh, "ls") != "" {
			t.Errorf("%s: got %d %q %v, want %s and no files", c.address, got.ExitCode, got.Stderr, err, c.want)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	go func() { <-stalled; cancel() }()
	if _, err := newShell(t, vsh.Options{Network: allow("/")}).Exec(ctx, "git clone "+server.URL+"/stall"); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled clone gave %v", err)
	}
}

func TestGitSeesNothingOfTheHost(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, ".gitconfig"), []byte("[user]\nname = Host\nemail = host@example.com\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	t.Setenv("HOME", dir)
	t.Setenv("GIT_AUTHOR_NAME", "Host")
	got, err := newShell(t, vsh.Options{}).Exec(t.Context(), "export HOME="+dir+"; git init -q ~/r; cd ~/r; git config user.name; git commit --allow-empty -m x")
	if _, absent := os.Stat(dir + "/r"); err != nil || got.Stdout != "" || !strings.Contains(got.Stderr, "identity unknown") || !errors.Is(absent, fs.ErrNotExist) {
		t.Errorf("got %q %q %v %v", got.Stdout, got.Stderr, err, absent)
	}
}

func TestGitRefusesByName(t *testing.T) {
	var liar bytes.Buffer // an object that is not what its name says
	w := zlib.NewWriter(&liar)
	if _, err := io.WriteString(w, "blob 1\x00x"); err != nil || w.Close() != nil {
		t.Fatal(err)
	}
	for script, want := range map[string]string{
		"git rebase master": "'git rebase' is not supported", "git log --cherry": "'--cherry' of 'git log'", "git add -p": "namespace", "git rev-parse --symbolic HEAD": "--symbolic", "git clone . no/..": "not an empty", "git clone . ''": "empty", "git diff --color": "colour",
		"git -c commit.gpgsign=true commit -m x": "commit.gpgsign", "GIT_DIR=x git status": "GIT_DIR", "git log --format=%G?": "%G", "git commit --allow-empty": "no editor",
		"touch .git/index.lock; git add .": "index.lock", "mkdir -p .git/objects/aa; cp ../liar .git/objects/aa/" + strings.Repeat("a", 38) + "; git show aaaa": "corrupt",
	} {
		got, err := newShell(t, vsh.Options{Files: map[string]string{"liar": liar.String()}}).Exec(t.Context(), gitSetup+"repo; "+script)
		if err != nil || got.ExitCode == 0 || got.Stdout != "" || !strings.Contains(got.Stderr, want) {
			t.Errorf("%s: got %d %q %q %v", script, got.ExitCode, got.Stdout, got.Stderr, err)
		}
	}
}
