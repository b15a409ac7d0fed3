package sandboxes_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// refusedCalls makes system calls by their names in the C library, and prints what each gives.
const refusedCalls = `python3 - <<'END'
import ctypes, errno, socket
libc = ctypes.CDLL(None, use_errno=True)
def attempt(result):
    return errno.errorcode[ctypes.get_errno()] if result < 0 else "allowed"
clone_args = (ctypes.c_uint64 * 8)(0x10000000, 0, 0, 0, 17)
print(attempt(libc.unshare(0x10000000)), attempt(libc.mount(b"x", b"/tmp", b"tmpfs", 0, None)), attempt(libc.chroot(b"/tmp")),
      attempt(libc.syscall(425, 1, ctypes.create_string_buffer(120))), attempt(libc.syscall(435, clone_args, 64)),
      attempt(libc.socket(40, socket.SOCK_STREAM, 0)), attempt(libc.ptrace(16, 1, 0, 0)))
END`

func TestConfinement(t *testing.T) {
	t.Parallel()
	shown := t.TempDir()
	harness.WriteFile(t, filepath.Join(shown, "open"), "shown")
	s := start(t, harness.Options{
		Config: fmt.Sprintf("[sandbox]\nmounts = [%q]\npass_env = [\"PASSED_*\"]\nenv = {FROM_FILE = \"1\"}", shown),
		Env:    []string{"CLOUD_SECRET=hunter2", "PASSED_ON=yes"}, Token: "the-servers-token", NoRace: true,
	})
	secret := filepath.Join(s.Dir, "home", ".ssh", "key")
	harness.WriteFile(t, secret, "the host's key")
	neighbour := create(t, s, J{"files": J{"private.txt": "the neighbour's"}})
	neighbour.sleeper(t)

	for name, b := range map[string]box{"default": defaultBox(s), "named": create(t, s, J{})} {
		parallel(t, name+"/namespaces of its own", func(t *testing.T) {
			for _, kind := range []string{"user", "mnt", "pid", "ipc", "uts", "net"} {
				own, _ := os.Readlink("/proc/self/ns/" + kind)
				theirs, inside := neighbour.runs(t, "readlink /proc/self/ns/%s", kind).Text("data.stdout"), b.runs(t, "readlink /proc/self/ns/%s", kind).Text("data.stdout")
				if inside == own+"\n" || inside == theirs {
					t.Errorf("it shares %s", inside)
				}
			}
			b.prints(t, "sandhost-init", "cat /proc/1/comm; grep -ls '^sleeper-' /proc/[0-9]*/cmdline")
			b.prints(t, "lo:", "tail -n +3 /proc/net/dev | awk '$2 > 0 || /lo:/ {print $1}'")
		})
		parallel(t, name+"/no privileges", func(t *testing.T) {
			b.prints(t, "0 0 0 0 0 1 2", `echo $(awk '/^(Cap|NoNewPrivs|Seccomp:)/ {print $2 + 0}' /proc/self/status)`)
			b.prints(t, "0", "cat /proc/sys/user/max_user_namespaces")
			if mapping := strings.Fields(b.runs(t, "cat /proc/self/uid_map").Text("data.stdout")); len(mapping) != 3 || mapping[1] == "0" {
				t.Errorf("its users are %v", mapping)
			}
			harness.Need(t, "python3")
			b.prints(t, "EPERM EPERM EPERM EPERM ENOSPC EAFNOSUPPORT EPERM", refusedCalls)
		})
		parallel(t, name+"/its init is out of reach", func(t *testing.T) {
			b.cannot(t, "cat /proc/1/environ", "ls /proc/1/root/", "head -c1 /proc/1/exe", "ls -L /proc/1/fd/3")
			b.prints(t, "alive", "for signal in $(seq 64); do kill -$signal 1; done 2>/dev/null; echo alive")
			b.prints(t, "0 1 2 3", "ls /proc/self/fd | xargs")
			for fd := range 24 {
				if r := b.Post(t, b.api("/v1/bash/exec"), J{"command": "ls", "exec_dir": "/proc/self/fd/" + strconv.Itoa(fd)}); r.At("success") != false {
					t.Errorf("a command ran in a folder of the init's: %s", r.Body)
				}
			}
		})
		parallel(t, name+"/the system is read-only", func(t *testing.T) {
			b.cannot(t, "touch /usr/x", "touch /etc/x", "mkdir /usr/x", "echo >>/etc/passwd", "touch /dev/x", "chmod 0 /dev/null", "touch "+shown+"/x")
			b.prints(t, "shown", "cat %s/open", shown)
			b.prints(t, "user /home/user ok", "touch ~/a /tmp/a /var/tmp/a /dev/shm/a $WORKSPACE/a && echo ok >/dev/stderr && echo $(whoami) ~ ok")
		})
		parallel(t, name+"/the host is out of sight", func(t *testing.T) {
			theirs := filepath.Join(s.DataDir, "sandboxes", neighbour.id, "store", "files", "workspace", "private.txt")
			if _, err := os.Stat(theirs); err != nil {
				t.Fatal(err)
			}
			for _, file := range []string{secret, theirs, filepath.Join(s.Dir, "sandbox.toml"), filepath.Join(s.DataDir, "FORMAT"), "/etc/shadow", "/proc/1/environ"} {
				b.cannot(t, "cat "+file)
				if r := b.Post(t, b.api("/v1/file/read"), J{"file": file, "sudo": true}); r.At("success") != false {
					t.Errorf("the file API read %s: %s", file, r.Body)
				}
			}
			b.cannot(t, "ls "+filepath.Join(s.DataDir, "run"), "ls /sys/fs/cgroup/cgroup.procs")
			b.prints(t, "yes 1", "echo $PASSED_ON $FROM_FILE $CLOUD_SECRET $AUTH_TOKEN")
		})
		parallel(t, name+"/a symlink or dot-dot is resolved inside", func(t *testing.T) {
			b.runs(t, "ln -s %s absolute; ln -s ../../../../../../../..%[1]s relative; ln -s /proc/self/root%[1]s magic; ln -s %s folder", secret, filepath.Dir(secret))
			for _, file := range []string{"absolute", "relative", "magic", "folder/key", "../../../../../../../.." + secret} {
				if r := b.Post(t, b.api("/v1/file/read"), J{"file": file}); strings.Contains(string(r.Body), "the host's key") {
					t.Errorf("%s leads out", file)
				}
			}
			b.runs(t, "ln -s %s/written out", s.Dir)
			b.Post(t, b.api("/v1/file/write"), J{"file": "out", "content": "x"})
			if _, err := os.Stat(filepath.Join(s.Dir, "written")); err == nil {
				t.Error("a write has left the sandbox")
			}
		})
		parallel(t, name+"/an uploaded file can be changed by commands", func(t *testing.T) {
			body := "--b\r\nContent-Disposition: form-data; name=\"path\"\r\n\r\nup/loaded\r\n--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"x\"\r\n\r\none\r\n--b--\r\n"
			b.Do(t, "POST", b.api("/v1/file/upload"), body, "Content-Type", "multipart/form-data; boundary=b").OK()
			b.prints(t, "user onetwo", "echo two >>up/loaded && chmod +x up/loaded && mv up/loaded up/moved && echo $(stat -c %%U up/moved) $(cat up/moved)")
		})
		parallel(t, name+"/a page never runs with the API's origin", func(t *testing.T) {
			b.runs(t, "echo '<script>alert(1)</script>' >page.html")
			if h := b.Get(t, b.api("/v1/file/download?path=page.html")).Header; !strings.Contains(h.Get("Content-Security-Policy"), "sandbox") || h.Get("X-Content-Type-Options") != "nosniff" {
				t.Errorf("its headers are %v", h)
			}
		})
	}
	parallel(t, "the workspace is the operator's folder, and no set-id file gets into it", func(t *testing.T) {
		b := defaultBox(s)
		harness.WriteFile(t, filepath.Join(s.Workspace, "from-host"), "one")
		b.runs(t, "echo two >>from-host && cp /bin/true program")
		b.cannot(t, "chmod u+s program", "chmod g+s program", "install -m 4755 program other")
		if text, _ := os.ReadFile(filepath.Join(s.Workspace, "from-host")); string(text) != "onetwo\n" {
			t.Errorf("the host reads %q", text)
		}
	})
}

func TestConfigAndDataInsideTheWorkspaceStayHidden(t *testing.T) {
	t.Parallel()
	project := t.TempDir()
	config, ran := filepath.Join(project, "deploy", "sandbox.toml"), filepath.Join(t.TempDir(), "ran")
	harness.WriteFile(t, config, "# secret\n[runtimes.own]\ncommand = [\"../tool\", \"{file}\"]")
	harness.WriteFile(t, filepath.Join(project, "tool"), "#!/bin/sh\ntouch "+ran+" 2>/dev/null\necho tool")
	if err := os.Chmod(filepath.Join(project, "tool"), 0o755); err != nil {
		t.Fatal(err)
	}
	s := start(t, harness.Options{NoRace: true, Args: []string{"--workspace", project, "--config", config, "--data-dir", filepath.Join(project, ".data")}})
	b := defaultBox(s)
	b.cannot(t, "cat deploy/sandbox.toml", "echo >deploy/sandbox.toml", "rm deploy/sandbox.toml", "mv deploy elsewhere", "cat .data/FORMAT", "touch .data/x", "mv .data old")
	s.AwaitLog(t, "is in the workspace")
	s.Post(t, "/v1/code/execute", J{"language": "own", "code": "x"}).OK(J{"stdout": "tool\n"})
	if _, err := os.Stat(ran); err == nil {
		t.Error("the host has run a program that the sandbox can change")
	}
	b.fork(t).prints(t, "python", "ls -A .data deploy | grep -v : | xargs")
}

const makePackages = `python3 - <<'END'
import zipfile
for name in ("fresh", "cycler"):
    with zipfile.ZipFile(f"{name}-99-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", "mine = 42\ndef main(): print('from', __name__)")
        info = f"{name}-99.dist-info/"
        wheel.writestr(info + "METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 99\n")
        wheel.writestr(info + "WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(info + "entry_points.txt", f"[console_scripts]\n{name} = {name}:main\n")
        wheel.writestr(info + "RECORD", "")
END`

func TestInstallsTouchOnlyTheirSandbox(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{NoRace: true})
	other := create(t, s, J{})
	parallel(t, "pip", func(t *testing.T) {
		harness.NeedPython(t, "")
		b := create(t, s, J{})
		b.Post(t, b.api("/v1/jupyter/execute"), J{"code": "1", "session_id": "early"}).OK(J{"status": "ok"})
		b.runs(t, makePackages+"\npip install -q --no-index *.whl")
		b.prints(t, "from fresh", "fresh")
		// One is new, and the other replaces a package of the read-only environment.
		b.Post(t, b.api("/v1/jupyter/execute"), J{"code": "import fresh, cycler; print(fresh.mine, cycler.mine)", "session_id": "early"}).OK(J{"outputs.0.text": "42 42\n"})
		b.fork(t).prints(t, "from fresh", "fresh")
		other.prints(t, "None False", `python3 -c 'import importlib.util as u, cycler; print(u.find_spec("fresh"), hasattr(cycler, "mine"))'`)
	})
	parallel(t, "pip without a setup", func(t *testing.T) {
		harness.Need(t, "pip3")
		b := create(t, start(t, harness.Options{NoRace: true, OwnPythons: true}), J{})
		b.prints(t, "from fresh", makePackages+"\npip3 install -q --no-index fresh*.whl && fresh")
	})
	parallel(t, "pip in an environment on the server's PATH", func(t *testing.T) {
		harness.Need(t, "python3")
		venv := filepath.Join(t.TempDir(), "venv")
		if output, err := exec.Command("python3", "-m", "venv", "--without-pip", venv).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		b := create(t, start(t, harness.Options{NoRace: true, OwnPythons: true, Env: []string{"PATH=" + venv + "/bin:" + os.Getenv("PATH")}}), J{})
		b.prints(t, venv+" 42", makePackages+"\npython3 -m pip install -q --no-index fresh*.whl && python3 -c 'import sys, fresh; print(sys.prefix, fresh.mine)'")
	})
	parallel(t, "npm", func(t *testing.T) {
		harness.Need(t, "npm")
		b := create(t, s, J{"files": J{
			"/tmp/greet/package.json": `{"name": "greet", "version": "1.0.0", "bin": "index.js"}`, "/tmp/greet/index.js": "#!/usr/bin/env node\nconsole.log('hello')",
		}})
		b.runs(t, "tar czf /tmp/greet.tgz -C /tmp greet && npm install --offline /tmp/greet.tgz && npm install --offline -g /tmp/greet.tgz")
		b.prints(t, "hello\nhello", "greet; node node_modules/greet")
		other.prints(t, "", "command -v greet; ls")
	})
}

func TestRootFilesystemIsCopyOnWrite(t *testing.T) {
	t.Parallel()
	harness.Need(t, "ldd")
	root := t.TempDir()
	copyPrograms := `for p in bash cat rm mkdir ls id; do f=$(type -P $p); cp $f "$0/bin"; ldd $f | grep -o '/[^ ]*' | xargs cp -n --parents -t "$0"; done; ls "$0"/lib*`
	harness.WriteFile(t, filepath.Join(root, "bin", ".keep"), "")
	harness.WriteFile(t, filepath.Join(root, "etc", "release"), "own system")
	harness.WriteFile(t, filepath.Join(root, "etc", "old", "file"), "old")
	if output, err := exec.Command("bash", "-c", copyPrograms, root).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	s := start(t, harness.Options{NoRace: true, Config: fmt.Sprintf("[templates.own]\nrootfs = %q", root)})
	b := create(t, s, J{"template": "own"})
	b.prints(t, "own system 0", "echo $(cat /etc/release) $(id -u); ls /usr/bin/env")
	b.runs(t, "echo changed >/etc/release && rm /bin/id && rm -r /etc/old && mkdir /etc/old /srv")
	b.Post(t, b.api("/v1/nodejs/execute"), J{"code": "1"}).Fails(503, "this sandbox has no node")
	b.Get(t, b.record("/changes")).OK(J{"changes": []J{
		change("/bin/id", "deleted", "file", sizeOf(t, filepath.Join(root, "bin", "id"))), change("/etc/old/file", "deleted", "file", 3),
		change("/etc/release", "modified", "file", 8), change("/srv", "added", "directory", 0),
	}})

	imported := s.Post(t, "/v1/snapshots/import", string(b.Get(t, b.record("/export")).Body)).OK().Text("data.id")
	s.Post(t, "/v1/sandboxes", J{"snapshot": imported}).Fails(422, "rootfs")
	for _, copied := range []box{b.fork(t), create(t, s, J{"snapshot": imported, "template": "own"})} {
		copied.prints(t, "changed", "cat /etc/release; ls /etc/old; type -P id")
	}
	create(t, s, J{"template": "own"}).prints(t, "own systemold", "cat /etc/release /etc/old/file")
}

func sizeOf(t *testing.T, name string) int64 {
	t.Helper()
	info, err := os.Stat(name)
	if err != nil {
		t.Fatal(err)
	}
	return info.Size()
}

func TestWithoutNamespacesTheServerRefusesToStart(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{NoRace: true, Config: fmt.Sprintf("[sandbox]\nmounts = [%q]", harness.Binary(t))})
	// A sandbox is a place where there are none to be had.
	b := defaultBox(s)
	b.exec(t, "%s serve --listen 127.0.0.1:0", harness.Binary(t)).OK(J{"exit_code": 1}).Has("data.stderr", `isolation "namespace" does not work here`, "--isolation none", "user.max_user_namespaces")
	b.exec(t, "%s doctor", harness.Binary(t)).Has("data.stdout", `isolation "namespace" does not work here`)
}
