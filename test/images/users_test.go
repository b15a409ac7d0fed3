package images

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sandhost/sandhost/test/harness"
)

// computer is a sandbox with an image.
type computer struct {
	*harness.Server
	id string
}

func computerOf(t *testing.T, s *harness.Server, r harness.Reply) computer {
	t.Helper()
	if r.OK(); t.Failed() {
		t.FailNow()
	}
	c := computer{s, r.Text("data.id")}
	if strings.Contains(fmt.Sprint(s.Get(t, "/v1/sandboxes/"+c.id).At("data.lacks")), "no user but root") {
		harness.Missing(t, "root, or subordinate ids")
	}
	return c
}

func (c computer) post(t *testing.T, route string, body harness.J) harness.Reply {
	t.Helper()
	return c.Post(t, "/sandboxes/"+c.id+route, body)
}

// prints asserts what a command of a user prints. It waits in steps, as an installation may outlast one request.
func (c computer) prints(t *testing.T, user, command, want string) {
	t.Helper()
	r := c.post(t, "/v1/bash/exec", harness.J{"command": command, "user": user, "timeout": 20}).OK()
	for session := r.Text("data.session_id"); r.Text("data.status") == "running" || r.Text("data.command.status") == "running"; {
		c.post(t, "/v1/bash/output", harness.J{"session_id": session, "wait": true, "wait_timeout": 5, "offset": len(r.Text("data.stdout"))})
		r = c.post(t, "/v1/bash/output", harness.J{"session_id": session}).OK()
	}
	if got := strings.TrimSpace(r.Text("data.stdout")); got != want {
		t.Fatalf("%s\nprinted %q, and on stderr %q\n   want %q", command, got, r.Text("data.stderr"), want)
	}
}

func TestAPulledImageRunsPostgreSQLAndNginxAndSoDoesItsFork(t *testing.T) {
	t.Parallel()
	registry, apt := harness.StartRegistry(t, false), harness.AptRepository(t)
	image := registry.PushTar(t, "debian", harness.SystemTar(t, harness.Debian), v1.Config{})
	s := harness.Start(t, harness.Options{
		Isolation: harness.Namespace, NoRace: true, Config: registry.Config() + fmt.Sprintf("[templates.default.network]\nmode = \"allow\"\nallow = [%q]\nprivate = [%[1]q]\n", apt),
	})
	c := computerOf(t, s, s.Post(t, "/v1/sandboxes", harness.J{"image": image}))
	c.prints(t, "", `useradd -m -s /bin/bash ada; echo 'ada ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/ada
		echo 'deb [trusted=yes] http://`+apt+`/ ./' >/etc/apt/sources.list
		echo "Acquire::http::Proxy \"$HTTP_PROXY\";" >/etc/apt/apt.conf.d/loopback`, "")
	c.prints(t, "ada", `{ sudo apt-get update && sudo DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends postgresql nginx; } >/tmp/log 2>&1 || tail -20 /tmp/log`, "")

	const start = `echo hello >/var/www/html/index.html; { pg_ctlcluster 15 main start && service nginx start; } >/tmp/log 2>&1 || cat /tmp/log; `
	const query = `until pg_isready -q; do sleep 0.2; done; echo $(psql -Atc 'select n from kept') $(curl -s localhost)`
	c.prints(t, "root", start, "")
	c.prints(t, "postgres", `psql -qc 'create table kept as select 42 as n'; `+query, "42 hello")
	fork := computerOf(t, s, s.Post(t, "/v1/sandboxes/"+c.id+"/fork", harness.J{}))
	fork.prints(t, "root", start, "")
	fork.prints(t, "postgres", query, "42 hello")
	fork.prints(t, "ada", `echo $HOME $USER $LOGNAME $(sudo id -un)`, "/home/ada ada ada root")

	t.Run("a bash session has a user", func(t *testing.T) {
		c.post(t, "/v1/bash/sessions/create", harness.J{"session_id": "a", "user": "ada"}).OK()
		long := "id -un #" + strings.Repeat("x", 200<<10) // which goes through a scratch folder
		c.post(t, "/v1/bash/exec", harness.J{"session_id": "a", "command": long}).OK(harness.J{"stdout": "ada\n"})
		c.post(t, "/v1/bash/exec", harness.J{"session_id": "a", "command": "id -un", "user": "0"}).OK(harness.J{"stdout": "root\n"})
		c.post(t, "/v1/bash/exec", harness.J{"command": "id", "user": "eve"}).Fails(422, "eve")
		s.Post(t, "/v1/bash/exec", harness.J{"command": "id", "user": "root"}).Fails(422, "image")
		cli := harness.Command(t, s.Dir, "exec", "--url", s.URL, "--sandbox", c.id, "--user", "postgres", "--", "id", "-un")
		if out, err := cli.CombinedOutput(); err != nil || strings.TrimSpace(string(out)) != "postgres" {
			t.Errorf("the CLI prints %q: %v", out, err)
		}
	})
	t.Run("a service that /v1/bash has started serves the command line", func(t *testing.T) {
		cli := harness.Command(t, s.Dir, "exec", "--url", s.URL, "--sandbox", c.id, "--user", "postgres", "--", "psql", "-Atc", "select 1")
		if out, err := cli.Output(); err != nil || string(out) != "1\n" {
			t.Errorf("psql prints %q: %v", out, err)
		}
	})
	t.Run("a shell keeps its user", func(t *testing.T) {
		c.post(t, "/v1/shell/exec", harness.J{"id": "s", "command": "export A=1; id -un", "user": "ada"}).OK().Has("data.output", "ada")
		c.post(t, "/v1/shell/exec", harness.J{"id": "s", "command": "id", "user": "root"}).Fails(409, "ada")
		s.Post(t, "/v1/sandboxes/"+c.id+"/stop", harness.J{}).OK()
		c.post(t, "/v1/shell/exec", harness.J{"id": "s", "command": "echo $A $(id -un) $(sudo id -un)"}).OK().Has("data.output", "1 ada root")
		c.post(t, "/v1/bash/exec", harness.J{"session_id": "a", "command": "id -un"}).OK(harness.J{"stdout": "ada\n"})
	})
	t.Run("deleting frees every user's files", func(t *testing.T) {
		for _, id := range []string{fork.id, c.id} {
			s.Do(t, http.MethodDelete, "/v1/sandboxes/"+id, nil).OK()
		}
		harness.Eventually(t, "no file of PostgreSQL's is left", func() bool {
			left := false
			_ = filepath.WalkDir(s.DataDir, func(name string, _ fs.DirEntry, _ error) error {
				left = left || strings.HasSuffix(name, "/var/lib/postgresql")
				return nil
			})
			return !left
		})
	})
}

func TestTheFileAPIIsTheImagesUserOrWithSudoRoot(t *testing.T) {
	t.Parallel()
	registry := harness.StartRegistry(t, false)
	image := registry.PushTar(t, "busybox", harness.SystemTar(t, harness.BusyBox), v1.Config{User: "1000:1000"})
	s := harness.Start(t, harness.Options{Isolation: harness.Namespace, Config: registry.Config()})
	c := computerOf(t, s, s.Post(t, "/v1/sandboxes", harness.J{"image": image}))
	c.post(t, "/v1/file/write", harness.J{"file": "own", "content": "x"}).OK()
	c.post(t, "/v1/file/write", harness.J{"file": "/etc/refused", "content": "x"}).Has("hint", "sudo")
	c.post(t, "/v1/file/write", harness.J{"file": "/etc/forced", "content": "x", "sudo": true}).OK()
	c.post(t, "/v1/file/write", harness.J{"file": "own", "content": "y", "sudo": true}).OK()
	c.prints(t, "", "echo $(id -u) $(cat own) $(stat -c %u:%g own /etc/forced /etc/refused)", "1000 y 1000:1000 0:0")

	t.Run("exec_dir is checked as the session's user", func(t *testing.T) {
		c.prints(t, "root", "mkdir -p /closed/in; chmod 700 /closed", "")
		c.post(t, "/v1/bash/sessions/create", harness.J{"session_id": "r", "user": "0"}).OK()
		exec := harness.J{"session_id": "r", "exec_dir": "/closed/in", "command": "pwd"}
		c.post(t, "/v1/bash/exec", exec).OK(harness.J{"stdout": "/closed/in\n"})
		s.Post(t, "/v1/sandboxes/"+c.id+"/stop", harness.J{}).OK()
		c.post(t, "/v1/bash/exec", exec).OK(harness.J{"stdout": "/closed/in\n"})
		exec["session_id"] = "new"
		c.post(t, "/v1/bash/exec", exec).Fails(422, "/closed/in")
		c.post(t, "/v1/bash/sessions/new/close", nil).Fails(404, "new")
	})
	t.Run("exec_dir is checked as the shell's user", func(t *testing.T) {
		image := registry.PushTar(t, "as-nobody", harness.SystemTar(t, harness.Debian), v1.Config{User: "65534"})
		c := computerOf(t, s, s.Post(t, "/v1/sandboxes", harness.J{"image": image}))
		c.post(t, "/v1/shell/exec", harness.J{"id": "r", "command": "mkdir -p /closed/in; chmod 700 /closed", "user": "root"}).OK()
		c.post(t, "/v1/shell/exec", harness.J{"id": "r", "command": "pwd", "exec_dir": "/closed/in", "strict": true}).OK().Has("data.output", "/closed/in")
	})
	t.Run("a session's user has several spellings", func(t *testing.T) {
		c.post(t, "/v1/bash/sessions/create", harness.J{"session_id": "r", "user": "root"}).OK()
		c.post(t, "/v1/bash/sessions/create", harness.J{"session_id": "u"}).OK()
		c.post(t, "/v1/bash/sessions/create", harness.J{"session_id": "u", "user": "1000:1000"}).OK()
		c.post(t, "/v1/bash/sessions/create", harness.J{"session_id": "u", "user": "root"}).Fails(409, "another user")
	})
	t.Run("sudo can repair /etc/passwd", func(t *testing.T) {
		c.prints(t, "root", "head -c 5000000 /dev/zero >/etc/passwd", "")
		c.post(t, "/v1/file/write", harness.J{"file": "/etc/passwd", "content": "", "sudo": true}).OK()
		c.prints(t, "root", "id -u", "0")
	})
	t.Run("an image with no shell says what to install", func(t *testing.T) {
		c.prints(t, "root", "rm /bin/sh", "")
		c.post(t, "/v1/bash/exec", harness.J{"command": "true"}).Fails(503, "bash")
		c.post(t, "/v1/bash/exec", harness.J{"command": "true", "exec_dir": "/tmp"}).Fails(503, "bash")
	})
}

func TestAForkOfTheDefaultSandboxHasItsPrivateFiles(t *testing.T) {
	t.Parallel()
	registry := harness.StartRegistry(t, false)
	image := registry.PushTar(t, "busybox", harness.SystemTar(t, harness.BusyBox), v1.Config{})
	s := harness.Start(t, harness.Options{Isolation: harness.Namespace, Config: registry.Config() + fmt.Sprintf("[sandbox]\nimage = %q\n", image)})
	computer{s, "default"}.prints(t, "", "umask 077; echo draft >f; chown 7:7 f", "")
	s.Post(t, "/v1/file/replace", harness.J{"file": "f", "old_str": "draft", "new_str": "secret"}).OK()
	if data, err := os.ReadFile(filepath.Join(s.Workspace, "f")); err != nil || string(data) != "secret\n" {
		t.Errorf("the operator reads %q: %v", data, err)
	}
	computerOf(t, s, s.Post(t, "/v1/sandboxes/default/fork", harness.J{})).prints(t, "", "echo $(stat -c %u f) $(cat f)", "0 secret")
}
