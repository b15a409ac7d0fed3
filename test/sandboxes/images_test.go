package sandboxes_test

import (
	"bytes"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/sandhost/sandhost/test/harness"
)

// importBusyBox gives a server BusyBox with a config, as "docker save" would have it.
func importBusyBox(t *testing.T, s *harness.Server, tag string, config v1.Config) {
	t.Helper()
	var img v1.Image
	var archive bytes.Buffer
	layer, err := tarball.LayerFromFile(harness.SystemTar(t, harness.BusyBox))
	if err == nil {
		img, err = mutate.AppendLayers(empty.Image, layer)
	}
	if err == nil {
		img, err = mutate.Config(img, config)
	}
	if err == nil {
		err = tarball.Write(name.MustParseReference("saved"), img, &archive)
	}
	if err != nil {
		t.Fatal(err)
	}
	s.Do(t, http.MethodPost, "/v1/images/import?name="+tag, archive.String()).OK()
}

func TestCreateFromAnImage(t *testing.T) {
	t.Parallel()
	const templates = `
[templates.task]
image = "app"
env = { FROM_TEMPLATE = "template", BOTH = "template" }
limits = { memory = "256 MiB" }
network = { secrets = [{ host = "api.example.com", header = "X-Key", value = "hunter2" }] }
[templates.emulated]
isolation = "virtual"
`
	s := start(t, harness.Options{Config: templates, Env: []string{"JAVA_HOME=/opt/host-java", "LANG=de_DE.UTF-8"}})
	importBusyBox(t, s, "app", v1.Config{WorkingDir: "/usr/src/app", Env: []string{"PATH=/opt/bin:/bin", "FROM_IMAGE=a=b", "BOTH=image"}})
	importBusyBox(t, s, "plain", v1.Config{})
	importBusyBox(t, s, "unprivileged", v1.Config{User: "1234"})

	parallel(t, "its ENV and WORKDIR apply, and nothing of the host's", func(t *testing.T) {
		b := create(t, s, J{"image": "app", "files": J{"note": "hi"}})
		b.prints(t, "/usr/src/app hi /opt/bin:/bin a=b /root root /bin/sh C.UTF-8 .", `echo $PWD $(cat note) $PATH $FROM_IMAGE $HOME $USER $SHELL $LANG $JAVA_HOME.`)
		s.Get(t, b.record("")).OK(J{"image": "app", "workspace": "/usr/src/app", "user": "root"}).Has("data.image_id", "sha256:")
		b.fork(t).prints(t, "/usr/src/app hi a=b", `echo $PWD $(cat note) $FROM_IMAGE`)
		create(t, s, J{"image": "app", "workspace": "/opt/work"}).prints(t, "/opt/work", "pwd")
		create(t, s, J{"image": "plain"}).prints(t, "/workspace", "pwd")
	})
	parallel(t, "a template and then the caller come over the image", func(t *testing.T) {
		const show = `echo $PWD $FROM_IMAGE. $FROM_TEMPLATE $BOTH`
		b := create(t, s, J{"template": "task"})
		b.prints(t, "/usr/src/app a=b. template template", show)
		s.Get(t, b.record("")).OK(J{"limits.memory": 256 << 20})
		create(t, s, J{"template": "task", "image": "plain", "env": J{"BOTH": "caller"}}).prints(t, "/workspace . template caller", show)
	})
	parallel(t, "a snapshot keeps its image", func(t *testing.T) {
		b := create(t, s, J{"image": "app"})
		b.runs(t, "rm /bin/vi; echo kept >/etc/note")
		id := b.snapshot(t).Text("data.id")
		create(t, s, J{"snapshot": id}).prints(t, "kept a=b", `test -e /bin/vi || echo $(cat /etc/note) $FROM_IMAGE`)
		create(t, s, J{"snapshot": id, "image": "app"})
		s.Post(t, "/v1/sandboxes", J{"snapshot": id, "image": "plain"}).Fails(422, "another image")
		create(t, s, J{"snapshot": id, "template": "task"})
		s.Post(t, create(t, s, J{"image": "plain"}).record("/fork"), J{"template": "task"}).Fails(422, "another image")
		if r := s.Post(t, "/v1/sandboxes", J{"snapshot": id, "template": "emulated"}); r.Status < 400 || !bytes.Contains(r.Body, []byte("an image needs isolation")) {
			t.Errorf("a virtual sandbox from an image's snapshot: %d %s", r.Status, r.Body)
		}
	})
	parallel(t, "a USER that the image lacks is the caller's to mend", func(t *testing.T) {
		importBusyBox(t, s, "nameless", v1.Config{User: "nope"})
		s.Post(t, "/v1/sandboxes", J{"image": "nameless"}).Fails(422, "nope")
	})
	parallel(t, "Vercel's home folder is its user's", func(t *testing.T) {
		if r := s.Do(t, http.MethodPost, "/v2/sandboxes", J{"name": "vercel", "image": "unprivileged"}); r.Status != http.StatusOK {
			t.Fatalf("%d %s", r.Status, r.Body)
		}
		box{Server: s, id: "vercel"}.runs(t, "touch /home/vercel-sandbox/x")
	})
	parallel(t, "changes are those over the image", func(t *testing.T) {
		b := create(t, s, J{"image": "plain"})
		b.runs(t, "rm /bin/vi; echo x >>/etc/passwd")
		r := s.Get(t, b.record("/changes")).OK(J{"changes.0.path": "/bin/vi", "changes.1.path": "/etc/passwd"})
		if body := string(r.Body); r.Len("data.changes") != 2 || !strings.Contains(body, "deleted") || !strings.Contains(body, "modified") {
			t.Errorf("the changes are %s", body)
		}
	})
	parallel(t, "files of a sandbox with no image can lie over one", func(t *testing.T) {
		id := create(t, s, J{"files": J{"src/note": "mine"}}).snapshot(t).Text("data.id")
		for _, image := range []string{"plain", "unprivileged"} {
			create(t, s, J{"snapshot": id, "image": image}).prints(t, "mine too 1777", `echo " too" >>src/note; touch src/new && echo $(cat src/note) $(stat -c %%a /tmp)`)
		}
	})
	parallel(t, "the templates are listed without their secrets", func(t *testing.T) {
		r := s.Get(t, "/v1/templates").OK(J{"templates.0.name": "default", "templates.1.isolation": "virtual", "templates.2.image": "app", "templates.2.limits.memory": 256 << 20})
		if bytes.Contains(r.Body, []byte("hunter2")) {
			t.Errorf("a secret is in %s", r.Body)
		}
	})
}

func TestASandboxOutlivesItsImagesName(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{})
	importBusyBox(t, s, "app", v1.Config{Env: []string{"VERSION=1"}})
	b := create(t, s, J{"image": "app"})
	importBusyBox(t, s, "app", v1.Config{Env: []string{"VERSION=2"}})
	create(t, s, J{"image": "app"}).prints(t, "2", "echo $VERSION")
	s.Do(t, http.MethodDelete, "/v1/images/app", nil).OK()
	s.Stop(t)

	b.Server = start(t, harness.Options{Args: []string{"--data-dir", s.DataDir}})
	b.prints(t, "1", "echo $VERSION")
	b.fork(t).prints(t, "1", "echo $VERSION")
}

func TestTheDefaultSandboxHasAStoreForEachImage(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{})
	importBusyBox(t, s, "one", v1.Config{Env: []string{"NAME=one"}})
	importBusyBox(t, s, "two", v1.Config{Env: []string{"NAME=two"}})
	s.Stop(t)
	for _, turn := range []struct{ image, want string }{{"one", "one one"}, {"two", "two one two"}, {"one", "one one one two one"}} {
		again := start(t, harness.Options{Config: `sandbox.image = "` + turn.image + `"`, Args: []string{"--data-dir", s.DataDir, "--workspace", s.Workspace}})
		defaultBox(again).prints(t, turn.want, `echo $NAME | tee -a /etc/starts >>starts; echo $(cat /etc/starts starts)`)
		importBusyBox(t, again, turn.image, v1.Config{Env: []string{"NAME=moved"}}) // which does not move the sandbox
		again.Stop(t)
	}
}

func TestExecutorsInAnImage(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{})
	s.ImportSystem(t, harness.BusyBox)
	s.ImportSystem(t, harness.Debian)
	says := func(t *testing.T, r harness.Reply, advice string) {
		t.Helper()
		if r.Status < 400 || r.Status == 500 || !strings.Contains(string(r.Body), advice) {
			t.Errorf("got %d %s, want the advice %q", r.Status, r.Body, advice)
		}
	}

	parallel(t, "with only BusyBox", func(t *testing.T) {
		b := create(t, s, J{"image": harness.BusyBox})
		b.exec(t, "cd /tmp; echo $((6 * 7)) | tee answer; exit 3").OK(J{"stdout": "42\n", "exit_code": 3})
		s.Post(t, b.api("/v1/file/read"), J{"file": "/tmp/answer"}).OK(J{"content": "42\n"})
		s.Post(t, b.api("/v1/file/grep"), J{"path": "/etc", "pattern": "^root:x:0:0"}).OK(J{"matches.0.file": "/etc/passwd"})
		s.Get(t, b.api("/v1/sandbox")).Has("data", "User: root")
		says(t, s.Post(t, b.api("/v1/shell/exec"), J{"command": "true"}), "has no bash; install it")
		says(t, s.Post(t, b.api("/v1/jupyter/execute"), J{"code": "1"}), "has no python3; install it")
		says(t, s.Post(t, b.api("/v1/code/execute"), J{"language": "python", "code": "1"}), "has no python3; install it")
		says(t, s.Post(t, b.api("/v1/nodejs/execute"), J{"code": "1"}), "has no node; install it")
	})
	parallel(t, "with Debian", func(t *testing.T) {
		b := create(t, s, J{"image": harness.Debian, "env": J{"PATH": "/opt/bin:/usr/bin"}})
		s.Post(t, b.api("/v1/shell/exec"), J{"command": "echo $((6 * 7))"}).OK(J{"exit_code": 0}).Has("data.output", "42")
		b.prints(t, "/opt/bin", `bash -lc 'echo ${PATH%%%%:*}'`)
		s.Get(t, b.api("/v1/sandbox")).Has("data", "Debian GNU/Linux", "Python: 3.")
		says(t, s.Post(t, b.api("/v1/jupyter/execute"), J{"code": "1"}), "apt-get install -y python3-ipykernel")
		says(t, s.Post(t, b.api("/v1/nodejs/execute"), J{"code": "1"}), "apt-get install -y nodejs")

		b.runs(t, `mkdir -p /usr/local/share/jupyter/kernels/ir && echo '{"argv": ["R", "{connection_file}"], "language": "R"}' >$_/kernel.json`)
		says(t, s.Post(t, b.api("/v1/code/execute"), J{"language": "r", "code": "1"}), "this sandbox has no R")
	})
}

func TestExecutorsWorkOnceInstalled(t *testing.T) {
	t.Parallel()
	repository := harness.AptRepository(t)
	s := start(t, harness.Options{Config: `templates.default.network.private = ["` + repository + `"]`})
	s.ImportSystem(t, harness.Debian)
	b := create(t, s, J{"image": harness.Debian})
	s.Get(t, b.api("/v1/code/info")).OK()
	b.runs(t, `echo 'deb [trusted=yes] http://%s/ ./' >/etc/apt/sources.list && export no_proxy= DEBIAN_FRONTEND=noninteractive &&
		apt-get update && apt-get install -y --no-install-recommends nodejs python3-ipykernel`, repository)
	s.Post(t, b.api("/v1/code/execute"), J{"language": "python", "code": "print(open('/etc/debian_version').read()[:2])", "timeout": 120}).OK(J{"stdout": "12\n"})
	s.Post(t, b.api("/v1/nodejs/execute"), J{"code": "console.log(process.execPath)", "version": "18"}).OK(J{"stdout": "/usr/bin/node\n"})
}
