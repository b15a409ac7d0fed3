// Package pausing_test tests what the fleet does with memory at isolation "gvisor": pauses, forks, snapshots and warm templates.
package pausing_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

type object = harness.J

// box is a sandbox, as one test uses it.
type box struct {
	t      *testing.T
	server *harness.Server
	id     string
}

func create(t *testing.T, s *harness.Server, body object) box {
	t.Helper()
	return box{t, s, s.Post(t, "/v1/sandboxes", body).OK().Text("data.id")}
}

// manage posts to one of the sandbox's routes under /v1/sandboxes.
func (b box) manage(action string, body object) harness.Reply {
	b.t.Helper()
	return b.server.Post(b.t, "/v1/sandboxes/"+b.id+"/"+action, body)
}

func (b box) fork(body object) box {
	b.t.Helper()
	return box{b.t, b.server, b.manage("fork", body).OK().Text("data.id")}
}

func (b box) info() harness.Reply {
	b.t.Helper()
	return b.server.Get(b.t, "/v1/sandboxes/"+b.id).OK()
}

func (b box) bash(command string) string {
	b.t.Helper()
	reply := b.server.Post(b.t, "/sandboxes/"+b.id+"/v1/bash/exec", object{"command": command, "hard_timeout": 120})
	return strings.TrimSpace(reply.OK(object{"exit_code": 0}).Text("data.stdout"))
}

// remember keeps a word in the memory of a process, and in no file.
func (b box) remember(word string) {
	b.t.Helper()
	b.bash(`mkfifo /run/word; (while :; do echo ` + word + ` >/run/word; sleep 0.05; done) >/dev/null 2>&1 &`)
}

// wantWord checks what [box.remember] has kept, which is "nothing" once that process has gone.
func (b box) wantWord(want string) {
	b.t.Helper()
	if got := b.bash(`if [ -p /run/word ]; then head -1 /run/word; else echo nothing; fi`); got != want {
		b.t.Errorf("the sandbox remembers %q, want %q; its hint is %q", got, want, b.info().Text("data.hint"))
	}
}

func (b box) want(command, output string) {
	b.t.Helper()
	if got := b.bash(command); got != output {
		b.t.Errorf("%s printed %q, want %q", command, got, output)
	}
}

// images lists the folders of saved memory in a data directory.
func images(dataDir string) []string {
	found, _ := filepath.Glob(filepath.Join(dataDir, "*", "*", "memory*"))
	return found
}

const config = `
[plugins.jupyter.config]
spare = false
[templates.plain]
isolation = "virtual"
[services.web]
command = ["python3", "-m", "http.server", "{port}"]
port = 8123
start_time = "2m"
`

func TestMemoryLasts(t *testing.T) {
	t.Parallel()
	harness.Need(t, "python3")
	s := harness.Start(t, harness.Options{Isolation: harness.GVisor, Config: config})

	t.Run("pause, and then stop", func(t *testing.T) {
		b := create(t, s, object{})
		b.remember("apple")
		b.manage("pause", object{}).OK(object{"status": "paused"})
		if info, err := os.Stat(filepath.Join(s.DataDir, "sandboxes", b.id, "memory")); err != nil || info.Mode().Perm() != 0o700 {
			t.Errorf("the image is %v, %v", info, err)
		}
		b.wantWord("apple")
		b.info().OK(object{"status": "running"})
		b.manage("pause", object{}).OK()
		b.manage("stop", object{}).OK(object{"status": "stopped"})
		b.wantWord("nothing")
	})

	t.Run("forks", func(t *testing.T) {
		b := create(t, s, object{})
		b.remember("pear")
		live := b.fork(object{"env": object{"WHO": "fork"}})
		live.wantWord("pear")
		live.want(`echo $WHO $SANDBOX_ID $(hostname)`, "fork "+live.id+" "+live.id)
		b.fork(object{"memory": false}).wantWord("nothing")
		b.manage("pause", object{}).OK()
		b.fork(object{}).wantWord("pear")
		b.info().OK(object{"status": "paused"})
		b.wantWord("pear")
	})

	t.Run("a fork of the default sandbox", func(t *testing.T) {
		b := box{t, s, "default"}
		b.bash("echo mine > note")
		b.remember("fig")
		fork := b.fork(object{})
		fork.want("cat note", "mine")
		if hint := fork.info().Text("data.hint"); !strings.Contains(hint, "workspace") {
			fork.wantWord("fig")
		}
	})

	t.Run("a snapshot", func(t *testing.T) {
		b := create(t, s, object{})
		b.remember("plum")
		b.bash("echo then > note")
		b.manage("snapshot", object{"name": "plum"}).OK(object{"memory": true})
		for range 2 {
			create(t, s, object{"snapshot": "plum"}).wantWord("plum")
		}
		other := create(t, s, object{"snapshot": "plum", "template": "plain"})
		other.info().Has("data.hint", `needs isolation "gvisor"`)
		other.want("cat note", "then")

		b.bash("echo later > note; rm /run/word")
		b.manage("rollback", object{"snapshot": "plum"}).OK(object{"status": "running"})
		b.wantWord("plum")
		b.want("cat note", "then")
		s.Do(t, "DELETE", "/v1/snapshots/plum", nil).OK()
		if left := images(s.DataDir); len(left) > 0 {
			t.Errorf("memory is left in %v", left)
		}
	})

	t.Run("a service", func(t *testing.T) {
		b := create(t, s, object{})
		const findPID = `grep -l 'http[.]server' /proc/[0-9]*/cmdline`
		s.Post(t, "/sandboxes/"+b.id+"/v1/services/web/start", object{}).OK()
		before := b.bash(findPID)
		b.manage("pause", object{}).OK()
		for _, b := range []box{b.fork(object{}), b} {
			s.Post(t, "/sandboxes/"+b.id+"/v1/services/web/start", object{}).OK(object{"state": "running", "restarts": 0})
			b.want(findPID, before)
		}
	})

	t.Run("memory beyond the disk limit", func(t *testing.T) {
		b := create(t, s, object{"limits": object{"disk": "16 MiB"}})
		b.remember("lime")
		b.bash("for name in a b; do head -c 10000000 /dev/urandom > /dev/shm/$name; done")
		b.manage("pause", object{}).Fails(429, "limits.disk")
		b.wantWord("lime")
	})
}

func TestMemoryOutlastsTheServer(t *testing.T) {
	t.Parallel()
	dataDir := harness.TempDir(t)
	options := harness.Options{Isolation: harness.GVisor, Config: config, Args: []string{"--data-dir", dataDir, "--workspace", harness.TempDir(t)}}
	s := harness.Start(t, options)
	awake, asleep, damaged, builtin := create(t, s, object{}), create(t, s, object{}), create(t, s, object{}), box{t, s, "default"}
	all := []*box{&awake, &asleep, &damaged, &builtin}
	restart := func() {
		s = harness.Start(t, options)
		for _, b := range all {
			b.server = s
		}
	}
	for _, b := range all {
		b.remember(b.id)
		b.bash("echo kept > note")
	}
	s.Stop(t)
	if err := os.Truncate(filepath.Join(dataDir, "sandboxes", damaged.id, "memory", "handles"), 30); err != nil {
		t.Fatal(err)
	}
	restart()
	awake.info().OK(object{"status": "paused"})
	awake.wantWord(awake.id)
	builtin.wantWord(builtin.id)
	damaged.wantWord("nothing")
	damaged.info().Has("data.hint", "damaged")

	s.Kill(t)
	restart()
	awake.info().OK(object{"status": "stopped"}).Has("data.hint", "without pausing")
	awake.wantWord("nothing")
	asleep.wantWord(asleep.id)
	for _, b := range all {
		b.want("cat note", "kept")
	}
}
