package imagestore_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/sandhost/sandhost/test/harness"
)

func run(t *testing.T, stdin string, argv ...string) string {
	t.Helper()
	harness.Need(t, argv[0])
	var stderr bytes.Buffer
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s", argv, err, &stderr)
	}
	return string(output)
}

func dockerSave(images map[string]v1.Image) string {
	var archive bytes.Buffer
	byName := map[name.Reference]v1.Image{}
	for tag, image := range images {
		byName[must(name.NewTag(tag))] = image
	}
	must(0, tarball.MultiRefWrite(byName, &archive))
	return archive.String()
}

// ociFolder writes a layout whose one entry is an index.
func ociFolder(t *testing.T, index v1.ImageIndex, annotations map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	must(0, must(layout.Write(dir, empty.Index)).AppendIndex(index, layout.WithAnnotations(annotations)))
	return dir
}

// indexOf returns an index with an image for each architecture, whose /etc/arch names it.
func indexOf(t *testing.T, architectures ...string) v1.ImageIndex {
	t.Helper()
	var entries []mutate.IndexAddendum
	for _, arch := range architectures {
		image := harness.NewImage(t, v1.Config{}, layerOf("etc/arch", arch))
		file := must(image.ConfigFile())
		file.Architecture = arch
		entries = append(entries, mutate.IndexAddendum{Add: must(mutate.ConfigFile(image, file)), Descriptor: v1.Descriptor{Platform: file.Platform()}})
	}
	return mutate.AppendManifests(empty.Index, entries...)
}

func TestImport(t *testing.T) {
	t.Parallel()
	s := start(t, "[images]\nmax_size = '4 MiB'\nmax_total_size = '10 MiB'\nmax = 5")
	sub := func(name string, test func(*testing.T)) {
		t.Run(name, func(t *testing.T) {
			test(t)
			removeAll(t, s)
		})
	}
	flat := tarOf("etc/motd", "hello", "usr/data", strings.Repeat("x", 5000))
	base := layerOf("etc/base", "shared")
	app := harness.NewImage(t, v1.Config{Env: []string{"A=1"}, WorkingDir: "/app", User: "app", Cmd: []string{"serve"}}, base, layerOf("app/main", "app"))

	sub("a flat tar is one image however it is compressed", func(t *testing.T) {
		id := importAs(t, s, "plain", flat).OK(J{"name": "plain:latest"}).Text("data.id")
		for _, tool := range []string{"gzip", "zstd", "xz", "bzip2"} {
			importAs(t, s, tool, run(t, flat, tool)).OK(J{"id": id})
		}
		if got := copies(s, "etc/motd"); !slices.Equal(got, []string{"hello"}) {
			t.Errorf("stored %q", got)
		}
		importAs(t, s, "sixth", flat).Fails(429, "images.max")
		if mode := must(os.Stat(filepath.Join(s.DataDir, "images"))).Mode().Perm(); mode != 0o700 {
			t.Errorf("the store has the mode %o", mode)
		}
	})
	sub("names follow Docker's rules", func(t *testing.T) {
		id := importAs(t, s, "docker.io/library/debian", flat).OK(J{"name": "debian:latest"}).Text("data.id")
		importAs(t, s, "localhost:5000/team/app:V1", flat).OK(J{"names": []string{"debian:latest", "localhost:5000/team/app:V1"}})
		importAs(t, s, "localhost/x", flat).OK(J{"name": "localhost/x:latest"})
		importAs(t, s, "x", flat).OK(J{"name": "x:latest"})
		for _, name := range []string{"debian", "debian:latest", "library/debian", "localhost:5000/team/app:V1", "localhost:5000%2Fteam%2Fapp%3AV1", id, id[7:19]} {
			s.Get(t, "/v1/images/"+name).OK(J{"id": id})
		}
		for _, name := range []string{"Debian", "a b", "http://x/y", "x:", "../x", id, "x@" + id} {
			importAs(t, s, name, flat).Fails(422)
		}
		s.Do(t, http.MethodDelete, "/v1/images/localhost:5000/team/app:V1", nil).OK()
		s.Get(t, "/v1/images/localhost:5000/team/app:V1").Fails(404)
		s.Do(t, http.MethodDelete, "/v1/images/debian:11", nil).Fails(404, "debian:11")
		s.Get(t, "/v1/images/debian").OK()
	})
	sub("a name that moves frees its old image", func(t *testing.T) {
		importAs(t, s, "app", flat).OK()
		importAs(t, s, "app", tarOf("etc/motd", "newer")).OK()
		if got := copies(s, "etc/motd"); !slices.Equal(got, []string{"newer"}) {
			t.Errorf("stored %q", got)
		}
	})
	sub("with no name it is kept by its id", func(t *testing.T) {
		id := importAs(t, s, "", flat).OK(J{"names": []any{}}).Text("data.id")
		s.Get(t, "/v1/images").OK(J{"images.0.id": id})
	})
	sub("docker save", func(t *testing.T) {
		both := dockerSave(map[string]v1.Image{"app:1": app, "base": harness.NewImage(t, v1.Config{}, base)})
		importAs(t, s, "other", both).Fails(422, "holds 2 images")
		if n := importAs(t, s, "", both).OK().Len("data.others"); n != 1 {
			t.Errorf("%d other images", n)
		}
		s.Get(t, "/v1/images/app:1").OK(J{"id": idOf(app), "env": []string{"A=1"}, "workdir": "/app", "user": "app", "cmd": []string{"serve"}})
		s.Do(t, http.MethodDelete, "/v1/images/app:1", nil).OK()
		if len(copies(s, "etc/base")) != 1 || len(copies(s, "app/main")) != 0 {
			t.Errorf("the shared layer must stay, once, and the other go")
		}
		importAs(t, s, "mine", dockerSave(map[string]v1.Image{"app:1": app})).OK(J{"names": []string{"mine:latest"}})
	})
	sub("the old layout links a layer that it has twice", func(t *testing.T) {
		twice := harness.NewImage(t, v1.Config{}, base, base)
		config := idOf(twice)[7:] + ".json"
		list := fmt.Sprintf(`[{"Config":%q,"RepoTags":["old:1"],"Layers":["a/layer.tar","b/layer.tar"]}]`, config)
		archive := func(layer, configFile string) string {
			return tarOf("a/layer.tar", layer, "b/layer.tar", "-> ../a/layer.tar", config, configFile, "manifest.json", list, "repositories", "{}")
		}
		layer, configFile := string(must(io.ReadAll(must(base.Uncompressed())))), string(must(twice.RawConfigFile()))
		importAs(t, s, "", archive(flat, configFile)).Fails(422, "digest")
		importAs(t, s, "", archive(layer, configFile+" ")).Fails(422, "digest")
		wantEmpty(t, s)
		importAs(t, s, "", archive(layer, configFile)).OK(J{"name": "old:1", "id": idOf(twice)})
	})
	sub("an index of several platforms", func(t *testing.T) {
		dir := ociFolder(t, indexOf(t, "s390x", runtime.GOARCH), map[string]string{
			"io.containerd.image.name": "docker.io/library/multi:2", "org.opencontainers.image.ref.name": "2",
		})
		importAs(t, s, "", run(t, "", "tar", "-C", dir, "-c", ".")).OK(J{"name": "multi:2"})
		importAs(t, s, "", run(t, "", "tar", "-C", filepath.Dir(dir), "-c", filepath.Base(dir))).OK(J{"name": "multi:2"})
		if got := copies(s, "etc/arch"); !slices.Equal(got, []string{runtime.GOARCH}) {
			t.Errorf("stored %q", got)
		}
		other := indexOf(t, "s390x")
		importAs(t, s, "other", run(t, "", "tar", "-C", ociFolder(t, other, nil), "-c", ".")).Fails(422, "linux/s390x", "linux/"+runtime.GOARCH)
		image := must(other.Image(must(other.IndexManifest()).Manifests[0].Digest))
		importAs(t, s, "other", dockerSave(map[string]v1.Image{"other": image})).Fails(422, "linux/s390x")
	})
	sub("the new layout of docker save has both lists", func(t *testing.T) {
		dir := ociFolder(t, mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: app}), nil)
		var layers []string
		for _, d := range must(app.Manifest()).Layers {
			layers = append(layers, "blobs/sha256/"+d.Digest.Hex)
		}
		list := must(json.Marshal([]J{{"Config": "blobs/sha256/" + idOf(app)[7:], "RepoTags": []string{"new:1", "new:2"}, "Layers": layers}}))
		harness.WriteFile(t, filepath.Join(dir, "manifest.json"), string(list))
		importAs(t, s, "", run(t, "", "tar", "-C", dir, "-cz", ".")).OK(J{"name": "new:1", "names": []string{"new:1", "new:2"}, "id": idOf(app)})
	})
	sub("buildah's archives", func(t *testing.T) {
		if os.Geteuid() != 0 {
			t.Log("buildah keeps its images only for root here")
			return
		}
		dir := t.TempDir()
		buildah := func(args ...string) string {
			return strings.TrimSpace(run(t, "", append([]string{"buildah", "--root", dir + "/root", "--runroot", dir + "/run", "--storage-driver", "vfs"}, args...)...))
		}
		harness.WriteFile(t, dir+"/motd", "by buildah")
		container := buildah("from", "scratch")
		buildah("copy", container, dir+"/motd", "/etc/motd")
		buildah("config", "--workingdir", "/srv", container)
		for _, kind := range []string{"oci-archive", "docker-archive"} {
			buildah("commit", container, kind+":"+dir+"/"+kind+":example.com/"+kind+":1")
			importAs(t, s, "", harness.ReadFile(t, dir, kind)).OK(J{"name": "example.com/" + kind + ":1", "workdir": "/srv"})
		}
		if got := copies(s, "etc/motd"); len(got) == 0 || got[0] != "by buildah" {
			t.Errorf("stored %q", got)
		}
	})
	sub("a bad archive leaves nothing", func(t *testing.T) {
		saved, zipped := dockerSave(map[string]v1.Image{"app": app}), run(t, flat, "gzip")
		for _, cut := range []string{flat[:1024], flat[:3000], flat[:len(flat)-1024], saved[:len(saved)/2], saved[:len(saved)-1024], zipped[:len(zipped)-4]} {
			importAs(t, s, "cut", cut).Fails(422, "cut")
		}
		importAs(t, s, "none", "").Fails(422, "empty")
		importAs(t, s, "none", tarOf()).Fails(422, "empty")
		importAs(t, s, "text", "FROM debian\n").Fails(422, "no tar")
		importAs(t, s, "text", strings.Repeat("text ", 999)).Fails(422, "no tar")
		wantEmpty(t, s)
	})
	sub("limits", func(t *testing.T) {
		big := func(fill string, mib int) string { return strings.Repeat(fill, mib<<20) }
		importAs(t, s, "bomb", run(t, tarOf("usr/big", big("x", 5)), "gzip")).Fails(413, "images.max_size")
		importAs(t, s, "bomb", run(t, flat+big("\x00", 20), "gzip")).Fails(413, "images.max_size")
		layers := harness.NewImage(t, v1.Config{}, layerOf("usr/a", big("a", 3)), layerOf("usr/b", big("b", 3)))
		importAs(t, s, "layers", dockerSave(map[string]v1.Image{"layers": layers})).Fails(413, "images.max_size")
		wantEmpty(t, s)
		for _, name := range []string{"a", "b", "c"} {
			importAs(t, s, name, tarOf("usr/big", big(name, 3))).OK()
		}
		importAs(t, s, "d", tarOf("usr/big", big("d", 3))).Fails(507, "images.max_total_size")
	})
	sub("the command line", func(t *testing.T) {
		file := filepath.Join(t.TempDir(), "flat.tar")
		harness.WriteFile(t, file, flat)
		cli := func(args ...string) string {
			output, _ := harness.Command(t, s.Dir, append([]string{"image", "--url", s.URL}, args...)...).CombinedOutput()
			return string(output)
		}
		id := strings.TrimSpace(cli("import", file, "--name", "team/app:1", "-q"))
		s.Get(t, "/v1/images/team/app:1").OK(J{"id": id})
		harness.Contains(t, cli("import", file, "second"), "second:latest")
		harness.Contains(t, cli("list"), "NAME", "team/app:1", id[7:19])
		harness.Contains(t, cli("get", "team/app:1", "--json"), `"id":"`+id)
		harness.Contains(t, cli("rm", "team/app:1", "missing"), "Deleted team/app:1", `there is no image "missing"`)
		harness.Contains(t, cli("import", s.Dir), "is a folder")
		harness.Contains(t, cli("prune"), "0 cached steps")
		harness.WriteFile(t, file, flat[:3000])
		harness.Contains(t, cli("import", file, "cut"), "cut off")
	})
}

func TestAKilledImportLeavesNothingAndTheRestLasts(t *testing.T) {
	t.Parallel()
	first := start(t, "")
	id := importAs(t, first, "kept", tarOf("etc/kept", "yes")).OK().Text("data.id")
	body, feed := io.Pipe()
	defer feed.Close()
	go func() {
		if response, err := http.Post(first.URL+"/v1/images/import?name=half", "application/x-tar", body); err == nil {
			response.Body.Close()
		}
	}()
	must(io.WriteString(feed, tarOf("etc/half", "begun", "usr/big", strings.Repeat("x", 8<<20))[:4<<20]))
	harness.Eventually(t, "the layer is begun", func() bool { return len(copies(first, "etc/half")) > 0 })
	first.Kill(t)

	second := harness.Start(t, harness.Options{Isolation: harness.Namespace, Args: []string{"--data-dir", first.DataDir}})
	second.DataDir = first.DataDir
	second.Get(t, "/v1/images/kept").OK(J{"id": id})
	second.Get(t, "/v1/images/half").Fails(404)
	removeAll(t, second)
}

func TestLayersStayWhileASandboxOrSnapshotHasThem(t *testing.T) {
	t.Parallel()
	first := start(t, "")
	importAs(t, first, "app", tarOf("etc/motd", "held")).OK()
	first.Post(t, "/v1/sandboxes", J{"name": "a", "image": "app"}).OK()
	first.Do(t, http.MethodDelete, "/v1/images/app", nil).OK()
	first.Post(t, "/v1/sandboxes/a/snapshot", J{"name": "saved"}).OK()
	first.Do(t, http.MethodDelete, "/v1/sandboxes/a", nil).OK()
	first.Stop(t)

	s := harness.Start(t, harness.Options{Isolation: harness.Namespace, Args: []string{"--data-dir", first.DataDir}})
	s.DataDir = first.DataDir
	s.Post(t, "/v1/sandboxes", J{"name": "b", "snapshot": "saved"}).OK()
	s.Do(t, http.MethodDelete, "/v1/snapshots/saved", nil).OK()
	s.Post(t, "/sandboxes/b/v1/file/read", J{"file": "/etc/motd"}).OK(J{"content": "held"})
	s.Do(t, http.MethodDelete, "/v1/sandboxes/b", nil).OK()
	wantEmpty(t, s)
}

func TestAFullDiskGives507AndLeavesNothing(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Log("only root can mount a small disk")
		return
	}
	data := harness.TempDir(t)
	s := harness.Start(t, harness.Options{
		Isolation: harness.Namespace, Args: []string{"--data-dir", data},
		Wrapper: []string{must(exec.LookPath("unshare")), "-m", "sh", "-c", `mkdir "$0" && mount -t tmpfs -o size=2m tmpfs "$0" && exec "$@"`, data + "/images"},
	})
	s.DataDir = fmt.Sprintf("/proc/%d/root%s", s.PID, data)
	big := strings.Repeat("x", 3<<20)
	importAs(t, s, "flat", tarOf("usr/big", big)).Fails(507, "disk is full")
	importAs(t, s, "spooled", tarOf("blobs/big", big)).Fails(507, "disk is full")
	importAs(t, s, "layered", dockerSave(map[string]v1.Image{"app": harness.NewImage(t, v1.Config{}, layerOf("usr/big", big))})).Fails(507, "disk is full")
	wantEmpty(t, s)
	importAs(t, s, "small", tarOf("etc/motd", "fits")).OK()
}

func TestAReplicaImportsOnlyWhenItIsNamed(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Isolation: harness.Namespace, Token: "operator-token-for-this-test", Env: []string{
		"SANDHOST_REPLICA=0", "SANDHOST_REPLICAS=1", "SANDHOST_PEERS=http://" + harness.ReplicaAddresses(t), "SANDHOST_CLUSTER_SECRET=" + strings.Repeat("s", 32),
	}})
	importAs(t, s, "app", tarOf("etc/motd", "")).Fails(409, "Sandhost-Replica")
	s.Do(t, http.MethodPost, "/v1/images/import?name=app", tarOf("etc/motd", ""), "Sandhost-Replica", "0").OK(J{"replica": 0})
}

func TestALevelWithNoImagesSaysWhichHas(t *testing.T) {
	t.Parallel()
	harness.NeedNamespaces(t)
	s := harness.Start(t, harness.Options{Isolation: harness.None})
	importAs(t, s, "x", tarOf("etc/motd", "")).Fails(501, "--isolation namespace")
	pull(t, s, strings.TrimPrefix(s.URL, "http://")+"/x").Fails(501, "--isolation namespace")
	s.Get(t, "/v1/images").OK(J{"images": []any{}})
}

func TestASandboxsTokenCannotManageImages(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Isolation: harness.Namespace, Token: "operator-token-for-this-test"})
	token := s.Post(t, "/v1/sandboxes", J{}).OK().Text("data.token")
	for _, route := range []string{"GET ", "POST /pull", "POST /import", "POST /prune", "GET /a", "DELETE /a/b"} {
		method, path, _ := strings.Cut(route, " ")
		s.Do(t, method, "/v1/images"+path, nil, "Authorization", "Bearer "+token).Fails(403)
	}
}
