package namespace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/forker"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
	"github.com/sandhost/sandhost/workspace"
	"github.com/sandhost/sandhost/workspace/fstest"
	"github.com/sandhost/sandhost/workspace/layer"
)

// systems holds what tools/images.sh makes.
const systems = "../../.tools/images"

// openImageHost returns a host with all ids, or with only one.
func openImageHost(t *testing.T, manyIDs, cgroups bool) *Host {
	t.Helper()
	h, err := Open(HostOptions{ID: 65530, NoCgroup: !cgroups})
	if err == nil {
		t.Cleanup(h.Close)
		err = h.Probe()
	}
	if err != nil {
		missing(t, "namespaces: "+err.Error())
	}
	if !manyIDs {
		one := forker.Single(0, h.uid, h.gid)
		ids := &idSpace{stored: one, forker: &h.forker, forkerIDs: one, used: map[int]bool{}, singleIDReason: "the test has taken the rest"}
		h.ids = func() *idSpace { return ids }
	} else if why := h.ids().singleIDReason; why != "" {
		missing(t, "subordinate ids: "+why)
	}
	return h
}

// clearedDir returns a folder that is removed whoever owns its files.
func clearedDir(t *testing.T, h *Host) (string, layer.FD) {
	t.Helper()
	dir := t.TempDir()
	fd, err := layer.Open(dir)
	if err = errors.Join(err, os.Chmod(dir, 0o755), h.Give(dir)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		defer wire.Close(int(fd))
		if _, err := h.Run(context.WithoutCancel(t.Context()), &layer.Job{Kind: layer.Clear, Target: fd}); err != nil {
			t.Error(err)
		}
	})
	return dir, fd
}

func unpackSystem(t *testing.T, h *Host, name string) string {
	t.Helper()
	tar, err := os.Open(filepath.Join(systems, name+".tar"))
	if err != nil {
		missing(t, "the systems that tools/images.sh makes")
	}
	defer tar.Close()
	dir, fd := clearedDir(t, h)
	if _, err := h.Run(t.Context(), &layer.Job{Kind: layer.Unpack, Target: fd, Stream: layer.FD(tar.Fd()), Limit: 1 << 30}); err != nil {
		t.Fatal(err)
	}
	return dir
}

// imageBox is a sandbox with an image, under test.
type imageBox struct {
	machine
	t *testing.T
}

// bootImage fills in what a spec leaves out. The sandbox has the host's network unless it has a port.
func bootImage(t *testing.T, h *Host, spec runtimes.BootSpec) imageBox {
	t.Helper()
	if spec.Store == "" {
		dir, _ := clearedDir(t, h)
		spec.Store = filepath.Join(dir, "store")
	}
	spec.Hostname, spec.Workspace, spec.Mounts = "test", "/workspace", func(bool) []runtimes.Mount { return nil }
	s, err := h.Boot(spec)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() }) // the test may have closed it
	return imageBox{machine{s}, t}
}

func (b imageBox) start(spec runtimes.Spec, script string) (runtimes.Process, *output) {
	b.t.Helper()
	out := &output{}
	spec.Argv, spec.Dir, spec.Stdout, spec.Stderr = []string{"sh", "-ec", script}, "/workspace", out, out
	spec.Env = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "DEBIAN_FRONTEND=noninteractive"}
	p, err := b.Start(b.t.Context(), spec)
	if err != nil {
		b.t.Fatal(err)
	}
	b.t.Cleanup(p.Close)
	return p, out
}

// expect runs a script as a user, and checks all that it prints.
func (b imageBox) expect(user, script, want string) {
	b.t.Helper()
	p, out := b.start(runtimes.Spec{User: user}, script)
	if exit := p.Wait(); exit.Code != 0 || out.trimmed() != want {
		b.t.Errorf("%s\nends with %+v, and prints:\n%s\nwant:\n%s", script, exit, out.trimmed(), want)
	}
}

func (o *output) trimmed() string { return strings.TrimSpace(o.text()) }

// aptInstall returns a script that installs packages from a repository on the host's loopback, and prints only a failure.
func aptInstall(t *testing.T, packages string) string {
	server := httptest.NewServer(http.FileServer(http.Dir(filepath.Join(systems, "apt"))))
	t.Cleanup(server.Close)
	return fmt.Sprintf(`echo 'deb [trusted=yes] %s/ ./' >/etc/apt/sources.list
		{ apt-get update && apt-get install --yes --no-install-recommends %s; } >/tmp/log 2>&1 || { tail -20 /tmp/log; exit 1; }
		`, server.URL, packages)
}

const addAda = `useradd -m -u 1234 -G staff ada; echo 'ada ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/ada; `

func TestRootInAnImage(t *testing.T) {
	h := openImageHost(t, true, false)
	debian := &runtimes.Image{Layers: []string{unpackSystem(t, h, "debian")}}

	t.Run("users", func(t *testing.T) {
		b := bootImage(t, h, runtimes.BootSpec{Image: debian, Port: 8080, Limits: runtimes.Limits{Processes: 100, Disk: 1 << 30}})
		b.expect("", addAda+`touch f; chown ada:staff f; stat -c %U:%G f; su ada -c 'id -un >/dev/stdout'`, "ada:staff\nada")
		b.expect("ada", `id; sudo id -un; sudo -u nobody id -un; cat /etc/shadow 2>/dev/null || echo refused`,
			"uid=1234(ada) gid=1234(ada) groups=1234(ada),50(staff)\nroot\nnobody\nrefused")
		b.expect("4321:staff", "id -u; id -G", "4321\n50")
		p, out := b.start(runtimes.Spec{User: "ada", Terminal: &runtimes.Size{Cols: 80, Rows: 24}}, `stat -c %U $(tty) >/dev/stdout; sudo id -u`)
		if exit := p.Wait(); exit.Code != 0 || !slices.Equal(strings.Fields(out.trimmed()), []string{"ada", "0"}) {
			t.Errorf("on a terminal: %+v, %q", exit, out.trimmed())
		}
		for _, user := range []string{"eve", "ada:none", "70000", "-1"} {
			if _, err := b.View().LookUp(user); !errors.Is(err, runtimes.ErrNoUser) {
				t.Errorf("looking up %s: %v", user, err)
			}
		}
		ada, err := b.View().LookUp("ada")
		if err != nil || ada.Home != "/home/ada" {
			t.Fatalf("ada is %+v: %v", ada, err)
		}
		if err := workspace.WriteFiles(ada.FS, map[string]string{"/home/ada/d/\xff": "text"}); err != nil {
			t.Fatal(err)
		}
		b.expect("", `stat -c %U /home/ada/d "$(printf '/home/ada/d/\377')"`, "ada\nada")
		if info, err := b.FS.Stat("/workspace/f"); err != nil || workspace.AttributesOf(info).UID != 1234 || workspace.AttributesOf(info).GID != 50 {
			t.Errorf("the file API sees %+v: %v", info, err)
		}
		if _, err := ada.FS.OpenFile("/etc/shadow", os.O_RDONLY, 0); !errors.Is(err, fs.ErrPermission) {
			t.Errorf("ada opens /etc/shadow: %v", err)
		}
		b.expect("", `chown 7 /; chmod 700 /; rm /etc/passwd; mkfifo /etc/passwd; rm /etc/group; truncate -s 100M /etc/group`, "")
		if _, err := b.View().LookUp("root"); !errors.Is(err, runtimes.ErrNoUser) || !strings.Contains(err.Error(), "4 MiB") {
			t.Errorf("with a huge /etc/group: %v", err)
		}
		if err := b.Close(); err != nil {
			t.Fatal(err)
		}
		bootImage(t, h, b.opts).expect("", "stat -c %u:%g f", "1234:50")
	})

	t.Run("root is confined", func(t *testing.T) {
		b := bootImage(t, h, runtimes.BootSpec{Image: debian, Port: 8080, Limits: runtimes.Limits{Processes: 50}})
		b.expect("", `for try in 'cat /proc/1/environ' 'readlink /proc/1/fd/3' 'prlimit --pid 1 --nofile=3:3' 'prlimit --nproc=1000:1000 true' \
				'mount -t tmpfs none /mnt' 'umount /proc' 'unshare -U true' 'mknod /tmp/disk b 8 0' 'hostname other' \
				'echo 0 >/proc/sys/net/ipv4/ip_default_ttl' 'echo 9 >/proc/sys/user/max_user_namespaces' 'touch /sys/devices/system/cpu/x'; do
				if sh -c "$try" >/dev/null 2>&1; then echo "$try"; fi
			done
			kill -KILL 1; grep CapBnd /proc/self/status`, "CapBnd:\t00000000a00425fb")
	})

	t.Run("all users share the limit on processes", func(t *testing.T) {
		if h.ids().serverOwnsNamespace {
			missing(t, "CAP_NET_ADMIN")
		}
		b := bootImage(t, h, runtimes.BootSpec{Image: debian, Port: 8080, Limits: runtimes.Limits{Processes: 20}})
		b.expect("", `exec python3 -c '
import os, time
try:
    for uid in range(1, 200):
        if os.fork() == 0:
            os.setuid(uid); time.sleep(999)
except BlockingIOError:
    print(uid < 60)'`, "True")
	})

	t.Run("another user's processes are watched and killed", func(t *testing.T) {
		b := bootImage(t, h, runtimes.BootSpec{Image: debian, Port: 8080, Limits: runtimes.Limits{Memory: 64 << 20, Disk: 1 << 30}})
		p, _ := b.start(runtimes.Spec{}, `su -s /bin/sh nobody -c 'cd /tmp; mkdir -m 700 d; head -c 4M /dev/zero | tee d/kept >f; exec 3<f; rm f; env -i setsid sleep 999 &'`)
		if exit := p.Wait(); exit.Code != 0 {
			t.Fatalf("%+v", exit)
		}
		deleted, _, err := b.deletedBytes()
		stored, unread := b.storedBytes()
		if err = errors.Join(err, unread); err != nil || deleted < 4<<20 || stored < 4<<20 {
			t.Errorf("%d bytes are deleted, and %d stored: %v", deleted, stored, err)
		}
		frozen, err := b.Freeze(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		frozen.Release()
		if runtimes.Stop(p, syscall.SIGKILL, "", 0); p.SignalTree(0, "") {
			t.Error("its daemon outlives a kill")
		}
		b.expect("", `! grep -s '^State:.[^Z]' $(grep -l '^Name:.sleep' /proc/[0-9]*/status) /dev/null`, "")
		p, _ = b.start(runtimes.Spec{User: "nobody"}, `exec python3 -c 'import os, time; f = os.memfd_create("m"); [os.write(f, bytes(1 << 20)) for _ in range(128)]; time.sleep(60)'`)
		if exit := p.Wait(); !strings.Contains(exit.Limit, "memory") {
			t.Errorf("a hog ends with %+v", exit)
		}
	})

	t.Run("a shared workspace keeps its owner", func(t *testing.T) {
		shared := t.TempDir()
		b := bootImage(t, h, runtimes.BootSpec{Image: debian, Port: 8080, Shared: shared})
		b.expect("", addAda+`cp /bin/id .; chown ada:ada id; ! chmod u+s id 2>/dev/null; mkdir d; chmod g+s d
			python3 -c 'import os; os.setxattr("id", "security.capability", bytes([1, 0, 0, 2, 128] + [0] * 15))' 2>/dev/null && echo capable
			cp /bin/id /opt; chown ada /opt/id; chmod u+s /opt/id; /opt/id -un`, "ada")
		b.expect("ada", `chmod u+s /bin/sh 2>/dev/null || echo refused; chown ada /etc 2>/dev/null || echo refused`, "refused\nrefused")
		info, err := os.Stat(filepath.Join(shared, "id"))
		if err != nil || workspace.AttributesOf(info).UID != os.Geteuid() || info.Mode()&fs.ModeSetuid != 0 {
			t.Errorf("the operator has %+v: %v", info, err)
		}
	})

	t.Run("the image's user", func(t *testing.T) {
		b := bootImage(t, h, runtimes.BootSpec{Image: &runtimes.Image{Layers: debian.Layers, User: "www-data"}, Port: 8080})
		if view := b.View(); view.User != "www-data" || view.Home != "/var/www" {
			t.Errorf("the view is %+v", view)
		}
		if err := workspace.WriteFiles(b.FS, map[string]string{"/workspace/f": "text"}); err != nil {
			t.Fatal(err)
		}
		b.expect("", "echo more >>f; touch /var/www/a /tmp/a "+runtimes.Scratch+"/a; stat -c %U f", "www-data")
		b.expect("root", "id -u", "0")
	})

	t.Run("a folder", func(t *testing.T) {
		folder := debian.Layers[0]
		if h.root { // as debootstrap leaves it
			folder = t.TempDir()
			runOnHost(t, "tar", "--numeric-owner", "-xpf", filepath.Join(systems, "debian.tar"), "-C", folder)
		}
		b := bootImage(t, h, runtimes.BootSpec{Image: &runtimes.Image{Folder: folder}})
		b.expect("", addAda+aptInstall(t, "iputils-ping")+"stat -c %U:%G /etc/shadow", "root:shadow")
		b.expect("ada", "sudo id -u", "0")
	})
}

func TestEachSandboxHasItsOwnIDsAsRoot(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root has the ids")
	}
	seen := map[int]bool{}
	for range 2 {
		h := openImageHost(t, true, true)
		image := &runtimes.Image{Layers: []string{unpackSystem(t, h, "busybox")}}
		for range 2 {
			b := bootImage(t, h, runtimes.BootSpec{Image: image, Port: 8080})
			p, out := b.start(runtimes.Spec{}, "touch f; chmod u+s f; read inside outside count </proc/self/uid_map; echo $outside")
			p.Wait()
			first, err := strconv.Atoi(out.trimmed())
			if err != nil || seen[first] || first <= runtimes.DefaultFirstID {
				t.Errorf("its root is %q, after %v", out.trimmed(), seen)
			}
			seen[first] = true
			if info, err := os.Stat(filepath.Join(b.opts.Store, runtimes.FilesDir, "workspace/f")); err != nil || workspace.AttributesOf(info).UID != 65530 {
				t.Errorf("its file is stored as %+v: %v", info, err)
			}
		}
	}
}

func TestPackagesInstallWithOneID(t *testing.T) {
	h := openImageHost(t, false, true)
	b := bootImage(t, h, runtimes.BootSpec{Image: &runtimes.Image{Layers: []string{unpackSystem(t, h, "debian")}, User: "nobody"}})
	b.expect("", aptInstall(t, "nginx")+"sudo id -u", "0")
	if lacks := strings.Join(b.View().Lacks, " "); !strings.Contains(lacks, "the test has taken the rest") || !strings.Contains(lacks, "nobody") {
		t.Errorf("it lacks: %s", lacks)
	}
	if _, err := b.Start(t.Context(), runtimes.Spec{Argv: []string{"/bin/id"}, Dir: "/", User: "www-data", Stdout: &output{}, Stderr: &output{}}); !errors.Is(err, runtimes.ErrNoUser) {
		t.Errorf("as www-data: %v", err)
	}
}

func TestImagesOfNoLayersAndOfMany(t *testing.T) {
	h := openImageHost(t, true, true)
	empty := bootImage(t, h, runtimes.BootSpec{Image: &runtimes.Image{}, Port: 8080})
	if err := workspace.WriteFiles(empty.FS, map[string]string{"/app/f": "text"}); err != nil || empty.View().Home != "/root" {
		t.Errorf("its home is %s: %v", empty.View().Home, err)
	}
	top, _ := clearedDir(t, h)
	var layers []string
	for i := range 300 {
		layers = append(layers, filepath.Join(top, strconv.Itoa(i)))
		name := filepath.Join(layers[i], "layer"+strconv.Itoa(i))
		if err := errors.Join(os.MkdirAll(name, 0o755), h.Give(layers[i]), h.Give(name)); err != nil {
			t.Fatal(err)
		}
	}
	image := &runtimes.Image{Layers: slices.Concat(layers[100:], []string{unpackSystem(t, h, "busybox")})}
	bootImage(t, h, runtimes.BootSpec{Image: image, Layers: layers[:100], Port: 8080}).expect("", "ls -d /layer* | wc -l", "300")
}

func TestFilesOfAnImageConform(t *testing.T) {
	h := openImageHost(t, true, true)
	b, count := bootImage(t, h, runtimes.BootSpec{Image: &runtimes.Image{User: "1000:1000"}, Port: 8080}), 0
	fstest.Run(t, fstest.Subject{Unprivileged: true, CleansPaths: true, New: func(t *testing.T, files map[string]string) (workspace.FS, string) {
		count++
		return fstest.Fill(t, b.FS, "/workspace/"+strconv.Itoa(count), files)
	}})
}

func runOnHost(t *testing.T, argv ...string) {
	t.Helper()
	if out, err := exec.CommandContext(t.Context(), argv[0], argv[1:]...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
}
