package sandboxes_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/test/harness"
)

// exported lists the members of a sandbox's export, after the manifest.
func (b box) exported(t *testing.T) (names []string) {
	t.Helper()
	unpacked, err := gzip.NewReader(bytes.NewReader(b.Get(t, b.record("/export")).Body))
	if err != nil {
		t.Fatal(err)
	}
	for r := tar.NewReader(unpacked); ; {
		member, err := r.Next()
		if err != nil {
			return names[1:]
		}
		names = append(names, member.Name)
	}
}

func TestTheTreeIsTheSandboxesOwn(t *testing.T) {
	t.Parallel()
	shown := t.TempDir()
	config := filepath.Join(shown, "sandbox.toml")
	harness.WriteFile(t, filepath.Join(shown, "open"), "shown")
	harness.WriteFile(t, config, fmt.Sprintf("[templates.shown]\nmounts = [%q]", shown))
	s := start(t, harness.Options{NoRace: true, Args: []string{"--config", config}})

	parallel(t, "files anywhere are in forks, changes and exports", func(t *testing.T) {
		b := create(t, s, J{"files": J{"/mnt/user-data/a": "1"}})
		b.Post(t, b.api("/v1/file/write"), J{"file": "/home/gem/b", "content": "2"}).OK()
		b.runs(t, "mkdir -p /app /var/lib/x && printf 3 >/app/c && printf 4 >/var/lib/x/d")
		b.Get(t, b.record("/changes")).OK(J{"changes": []J{
			change("/app", "added", "directory", 0), change("/app/c", "added", "file", 1),
			change("/home/gem", "added", "directory", 0), change("/home/gem/b", "added", "file", 1),
			change("/mnt", "added", "directory", 0), change("/mnt/user-data", "added", "directory", 0), change("/mnt/user-data/a", "added", "file", 1),
			change("/var/lib/x", "added", "directory", 0), change("/var/lib/x/d", "added", "file", 1),
		}})
		imported := s.Post(t, "/v1/snapshots/import", string(b.Get(t, b.record("/export")).Body)).OK().Text("data.id")
		for _, copied := range []box{b.fork(t), create(t, s, J{"snapshot": imported})} {
			copied.prints(t, "1234", "cat /mnt/user-data/a /home/gem/b /app/c /var/lib/x/d")
			copied.Get(t, copied.record("/changes")).OK(J{"changes": []J{}})
		}
	})
	parallel(t, "mount points are in no export", func(t *testing.T) {
		b, want := create(t, s, J{"template": "shown"}), []string{"home/", "home/user/", "tmp/", "var/", "var/tmp/", "workspace/"}
		for _, state := range []string{"running", "stopped"} {
			if got := b.exported(t); !slices.Equal(got, want) {
				t.Errorf("%s, it exports %q", state, got)
			}
			b.Get(t, b.record("/changes")).OK(J{"changes": []J{}})
			b.stop(t)
		}
	})
	parallel(t, "the way to a mount cannot be changed", func(t *testing.T) {
		b := create(t, s, J{"template": "shown"})
		for _, name := range []string{"/var", "/home", "/usr", "/bin", "/proc", "/workspace", filepath.Dir(shown)} {
			b.cannot(t, fmt.Sprintf(`perl -e 'rename $ARGV[0], "$ARGV[0].old" or exit 1' %s`, name))
		}
		b.cannot(t, "rm /bin", "rmdir /workspace")
		b.runs(t, "chmod 0 %s /", filepath.Dir(shown))
		b.prints(t, "alive", "echo alive")
		b.stop(t)
		b.prints(t, "shown", "cat %s/open %s", shown, config)
	})
	parallel(t, "a symlink in an import redirects no mount", func(t *testing.T) {
		links := []tar.Header{{Name: "workspace/file"}}
		for _, name := range []string{"var", "home", filepath.Dir(shown)[1:]} {
			links = append(links, tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: "/usr"})
		}
		b := create(t, s, J{"template": "shown", "snapshot": s.Post(t, "/v1/snapshots/import", archiveOf(t, links...)).OK().Text("data.id")})
		b.prints(t, "/usr\nshown", "readlink /var.moved; cat %s/open %s", shown, config)
	})
	parallel(t, "files that the system would hide are refused", func(t *testing.T) {
		for _, name := range []string{"/usr/bin/tool", "/etc/app.conf", "/proc/x", "/run/x"} {
			s.Post(t, "/v1/snapshots/import", archiveOf(t, tar.Header{Name: "workspace/a"}, tar.Header{Name: name})).Fails(422, name)
		}
		under := s.Post(t, "/v1/snapshots/import", archiveOf(t, tar.Header{Name: "workspace/a"}, tar.Header{Name: shown + "/mine"})).OK().Text("data.id")
		s.Post(t, "/v1/sandboxes", J{"snapshot": under, "template": "shown"}).Fails(422, shown+"/mine")
	})
	parallel(t, "sudo says how to get an image", func(t *testing.T) {
		b, programs := create(t, s, J{}), []string{"sudo"}
		if _, err := os.Stat("/usr/bin/sudo"); err == nil {
			programs = append(programs, "/usr/bin/sudo")
		}
		for _, sudo := range programs {
			b.exec(t, "%s apt-get install -y jq", sudo).OK(J{"exit_code": 1}).Has("data.stderr", `{"image": `)
		}
	})
	parallel(t, "low ports and ping", func(t *testing.T) {
		harness.Need(t, "python3", "ping")
		b := create(t, s, J{})
		b.runs(t, `python3 -c 'import socket; socket.create_server(("", 80))'`)
		b.runs(t, "ping -c1 -W30 127.0.0.1 && ping -c1 -W30 localhost")
	})
}

// churn keeps 40 MB alive, and makes 4 GB of garbage.
const churn = `public class Churn {
	public static void main(String[] args) {
		byte[][] live = new byte[400][];
		for (int i = 0; i < 40_000; i++) live[i % live.length] = new byte[100_000];
		System.out.println(Runtime.getRuntime().availableProcessors() + " " + (Runtime.getRuntime().maxMemory() <= 256 << 20));
	}
}`

func TestProgramsSeeTheirLimits(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]string{"with cgroups": "", "without": noCgroup} {
		parallel(t, name, func(t *testing.T) {
			s := start(t, harness.Options{NoRace: true, Config: config})
			b := create(t, s, J{"limits": J{"memory": "512 MiB", "cpu": 1, "processes": 300}, "files": J{"Churn.java": churn}})
			t.Run("a JVM", func(t *testing.T) {
				harness.Need(t, "java")
				b.prints(t, "1 true", "java Churn.java")
			})
			t.Run("Node", func(t *testing.T) {
				harness.Need(t, "node")
				b.prints(t, "536870912", "node -p 'process.constrainedMemory()'")
			})
			b.prints(t, "536870912 100000 100000 300 1", "cd /sys/fs/cgroup; echo $(cat memory.max cpu.max pids.max) $(nproc)")
			b.prints(t, "536870912", `cat "/sys/fs/cgroup$(sed -n s/^0:://p /proc/self/cgroup)/memory.max"`)
			b.cannot(t, "echo max >/sys/fs/cgroup/memory.max", "mkdir /sys/fs/cgroup/x", "mv /sys/fs /sys/other")
			if files := b.runs(t, "ls /sys/fs/cgroup/").Text("data.stdout"); strings.Contains(files, "cgroup.procs") || strings.Contains(files, "tasks") {
				t.Errorf("it sees the kernel's own group:\n%s", files)
			}
		})
	}
}

func TestWhatAnImageGetsFromTheServer(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{NoRace: true})
	s.ImportSystem(t, harness.Debian)
	s.ImportSystem(t, harness.BusyBox)
	asRoot := func(t *testing.T, b box, want, command string) {
		t.Helper()
		b.Post(t, b.api("/v1/bash/exec"), J{"command": command, "user": "root"}).OK(J{"exit_code": 0, "stdout": want})
	}
	parallel(t, "root edits the hosts file, and no copy has it", func(t *testing.T) {
		b := create(t, s, J{"image": harness.Debian})
		b.Post(t, b.api("/v1/file/write"), J{"file": "/etc/hosts", "content": "127.0.0.8 api\n", "sudo": true}).OK()
		asRoot(t, b, "127.0.0.8\n127.0.0.9\n", "echo 127.0.0.9 db >>/etc/hosts && getent hosts api db | cut -d' ' -f1")
		asRoot(t, b, "", "mkdir /var/run/app && ln -s /dev/null /dev/log")
		b.Get(t, b.record("/changes")).OK(J{"changes": []J{change("/run/app", "added", "directory", 0)}})
		asRoot(t, b.fork(t), "/run/app\n", "! grep -w db /etc/hosts && ls -d /run/app")
	})
	parallel(t, "root cannot change its limits, and anyone can listen on port 80", func(t *testing.T) {
		b := create(t, s, J{"image": harness.Debian, "limits": J{"memory": "512 MiB"}})
		asRoot(t, b, "536870912\n", "cd /sys/fs/cgroup; ! echo max >memory.max && ! chmod 666 memory.max && ! umount -l . && cat memory.max")
		b.prints(t, "0", "cat /proc/sys/net/ipv4/ip_unprivileged_port_start")
		b.runs(t, `python3 -c 'import socket; socket.socket(type=socket.SOCK_DGRAM, proto=socket.IPPROTO_ICMP)'`)
	})
	parallel(t, "whatever is at those paths", func(t *testing.T) {
		link := func(name, target string) tar.Header {
			return tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: target}
		}
		s.Post(t, "/v1/images/import?name=odd", archiveOf(t, tar.Header{Name: "usr/bin/sh"}, tar.Header{Name: "etc/passwd"}, tar.Header{Name: "proc"},
			link("bin", "usr/bin"), link("dev", "/usr"), link("run", "/nowhere"), link("etc/resolv.conf", "/run/gone"), link("etc/hosts", "passwd"))).OK()
		b := create(t, s, J{"image": "odd"})
		for file, want := range map[string]string{"/etc/resolv.conf": runtimes.ResolvConf, "/etc/passwd": "", "/bin/sh": ""} {
			b.Post(t, b.api("/v1/file/read"), J{"file": file}).OK(J{"content": want})
		}
	})
	parallel(t, "only BusyBox", func(t *testing.T) {
		b := create(t, s, J{"image": harness.BusyBox})
		for _, name := range b.exported(t) {
			if top, _, _ := strings.Cut(name, "/"); slices.Contains([]string{"proc", "sys", "dev"}, top) || strings.HasPrefix(name, "etc/") && name != "etc/" {
				t.Errorf("it exports %s", name)
			}
		}
		b.Post(t, b.api("/v1/file/read"), J{"file": "/etc/resolv.conf"}).OK(J{"content": runtimes.ResolvConf})
	})
}
