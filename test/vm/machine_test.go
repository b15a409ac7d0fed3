//go:build deploy

// Package vm tries the server on Debian's own kernel and systemd, with only
// cgroup v2, under QEMU's software emulation. "make test-vm" runs it.
package vm

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sandhost/sandhost/test/harness"
)

// patience bounds each wait. Emulation is some twenty times as slow as the machine.
const patience = 10 * time.Minute

// machine is a booted copy of the disk that tools/vm.sh makes. It can reach
// nothing, and only its SSH port is forwarded, from loopback.
type machine struct {
	sshPort    int
	knownHosts string
}

func boot(t *testing.T) *machine {
	t.Helper()
	harness.Need(t, "qemu-system-x86_64", "ssh", "tar")
	hostKey, err := os.ReadFile(harness.Tools("vm", "host_key.pub"))
	if err != nil {
		harness.Missing(t, "the disk that tools/vm.sh makes as root: %v", err)
	}
	dir := t.TempDir()
	m := &machine{sshPort: freePort(t), knownHosts: filepath.Join(dir, "known_hosts")}
	harness.WriteFile(t, m.knownHosts, "vm "+string(hostKey))

	// A second disk that is a tar is much quicker than a copy over the emulated network.
	payload, binary := filepath.Join(dir, "payload.tar"), harness.Binary(t)
	pack := exec.Command("tar", "-cf", payload, "--owner=0", "--group=0", "--transform", "s,^"+filepath.Base(binary)+"$,sandhost,",
		"-C", filepath.Dir(binary), filepath.Base(binary), "-C", filepath.Join(harness.Root(), "deploy", "systemd"), "sandhost.service")
	if output, err := pack.CombinedOutput(); err != nil {
		t.Fatalf("tar: %v\n%s", err, output)
	}

	console := filepath.Join(dir, "console")
	qemu := exec.Command("qemu-system-x86_64", "-accel", "tcg", "-cpu", "Westmere", "-smp", "2", "-m", "3G",
		"-nodefaults", "-display", "none", "-no-reboot", "-serial", "file:"+console,
		"-kernel", harness.Tools("vm", "kernel"), "-initrd", harness.Tools("vm", "initrd"),
		"-append", "root=/dev/vda rw console=ttyS0 panic=-1 mitigations=off cgroup_no_v1=all quiet",
		"-drive", "if=virtio,format=raw,snapshot=on,file="+harness.Tools("vm", "disk"),
		"-drive", "if=virtio,format=raw,readonly=on,file="+payload,
		"-device", "virtio-rng-pci",
		"-nic", fmt.Sprintf("user,model=virtio-net-pci,restrict=on,hostfwd=tcp:127.0.0.1:%d-:22", m.sshPort))
	qemu.Stderr = os.Stderr
	if err := qemu.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = qemu.Process.Kill()
		_ = qemu.Wait()
		if t.Failed() {
			text, _ := os.ReadFile(console)
			t.Logf("the console:\n%s", text[max(0, len(text)-4000):])
		}
	})
	await(t, "the machine has booted", func() bool {
		return m.ssh(t.Context(), "root", "-o", "ConnectTimeout=20", "vm", "systemctl is-system-running --wait || true").Run() == nil
	})
	m.run(t, "root", "tar -xf /dev/vdb -C /usr/local/bin sandhost && tar -xf /dev/vdb -C /etc/systemd/system sandhost.service")
	return m
}

// ssh prepares a login, which PAM gives a session scope as it does at a terminal.
func (m *machine) ssh(ctx context.Context, user string, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, "ssh", append([]string{
		"-F", "none", "-l", user, "-p", strconv.Itoa(m.sshPort), "-i", harness.Tools("vm", "key"),
		"-o", "HostName=127.0.0.1", "-o", "HostKeyAlias=vm", "-o", "UserKnownHostsFile=" + m.knownHosts,
		"-o", "BatchMode=yes", "-o", "IdentitiesOnly=yes", "-o", "KexAlgorithms=curve25519-sha256", "-o", "LogLevel=ERROR",
	}, args...)...)
}

// run returns the output of a script that must succeed.
func (m *machine) run(t *testing.T, user, script string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience) // a test's own has ended by its clean-up
	defer cancel()
	output, err := m.ssh(ctx, user, "vm", script).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return strings.TrimSpace(string(output))
}

// terminal is a login shell at which a test types.
type terminal struct {
	// api is the machine's port 8080.
	api    *harness.Server
	cmd    *exec.Cmd
	keys   *os.File
	screen string // the file that has what it printed
}

func (m *machine) login(t *testing.T, user string) *terminal {
	t.Helper()
	address := "127.0.0.1:" + strconv.Itoa(freePort(t))
	term := &terminal{api: &harness.Server{URL: "http://" + address}, screen: filepath.Join(t.TempDir(), "screen")}
	screen, err := os.Create(term.screen)
	if err != nil {
		t.Fatal(err)
	}
	defer screen.Close()
	stdin, keys, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer stdin.Close()
	term.keys, term.cmd = keys, m.ssh(t.Context(), user, "-tt", "-L", address+":127.0.0.1:8080", "vm")
	term.cmd.Stdin, term.cmd.Stdout, term.cmd.Stderr = stdin, screen, screen
	if err := term.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = keys.Close()
		_ = term.cmd.Wait() // the test's context has killed it
		if t.Failed() {
			t.Logf("%s's terminal:\n%s", user, term.text())
		}
	})
	term.await(t, user+"@vm")
	return term
}

func (term *terminal) send(t *testing.T, keys string) {
	t.Helper()
	if _, err := term.keys.WriteString(keys); err != nil {
		t.Fatal(err)
	}
}

func (term *terminal) text() string {
	text, _ := os.ReadFile(term.screen)
	return string(text)
}

// await waits for text, and fails at once if the server gives up.
func (term *terminal) await(t *testing.T, text string) {
	t.Helper()
	await(t, "the terminal shows "+text, func() bool {
		if strings.Contains(term.text(), "\nsandhost: ") {
			t.Fatal("the server failed")
		}
		return strings.Contains(term.text(), text)
	})
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(500 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func freePort(t *testing.T) int {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}
