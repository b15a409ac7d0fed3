package gvisor_test

import (
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/runtimes"
)

// resetPort is where [echo] resets each connection.
const resetPort = 81

// echo is a gateway's handler that sends back what it receives.
type echo struct{}

func (echo) Connection(conn net.Conn, to netip.AddrPort) {
	go func() {
		defer conn.Close()
		if to.Port() == resetPort {
			_ = conn.(*net.TCPConn).SetLinger(0) // the test then sees an orderly end
			return
		}
		_, _ = io.Copy(conn, conn)
	}()
}
func (echo) Query(message []byte, reply func([]byte)) { reply(message) }
func (echo) Refused(netip.AddrPort)                   {}

// serveEcho has the gateway itself answer connections to two addresses.
func serveEcho(t *testing.T, m runtimes.Machine) {
	t.Helper()
	gateway := m.View().Gateway
	if gateway == nil {
		need(t, errors.New(strings.Join(m.View().Lacks, " ")))
	}
	gateway.Serve(echo{})
	v4, v6 := netip.MustParseAddr("29.128.0.9"), netip.MustParseAddr("2001:db8::9")
	check(t, gateway.Filter([]runtimes.FilterRule{{First: v4, Last: v4, Allow: true}, {First: v6, Last: v6, Allow: true}}))
}

func TestTheGatewayTakesAllThatLeaves(t *testing.T) {
	m := boot(t, open(t, t.TempDir(), ""), newSpec(t, "test"))
	serveEcho(t, m)
	p := startPython(t, m)
	p.do(`socket.setdefaulttimeout(60)`)
	for _, prefix := range []string{"29.128.0.", "2001:db8::"} {
		p.expect("hi", `[(c := socket.create_connection(("%s9", 80))).send(b"hi"), c.recv(2).decode()][-1]`, prefix)
		for range 20 {
			p.expect("ConnectionResetError 104", `socket.create_connection(("%s9", %d), None).recv(1)`, prefix, resetPort)
		}
		p.expect("ConnectionRefusedError 111", `socket.create_connection(("%s8", 80))`, prefix)
	}
	if _, err := os.Stat("/usr/bin/ping"); err == nil {
		p.expect("0", `subprocess.run(["/usr/bin/ping", "-c1", "127.0.0.1"], stdout=subprocess.DEVNULL).returncode`)
	}
	// The resolver leaves port 53 to the sandbox.
	p.do(`socket.create_server(("", 53)), (udp := socket.socket(type=socket.SOCK_DGRAM)).bind(("", 53))`, `(resolver := (open("/etc/resolv.conf").read().split()[-1], 53))`)
	p.expect("query", `[udp.sendto(b"query", resolver), udp.recv(9).decode()][-1]`)
	p.expect("query", `[(c := socket.create_connection(resolver)).send(b"query"), c.recv(9).decode()][-1]`)
}

func TestOneCheckpointStartsManyForks(t *testing.T) {
	driver, spec := open(t, t.TempDir(), ""), newSpec(t, "parent")
	m := boot(t, driver, spec)
	serveEcho(t, m)
	parent := startPython(t, m)
	parent.do(
		`(log := open("log", "ab", 0)).write(b"before ")`,
		`(f := open("mapped", "w+b", 0)).write(b"-" * 9), (shared := mmap.mmap(f.fileno(), 9)).write(b"before ")`,
		`(gone := open("gone", "w+b", 0)).write(b"before "), os.remove("gone")`,
		`(f := open("gone-mapped", "w+b", 0)).write(b"-" * 9), (hidden := mmap.mmap(f.fileno(), 9)).write(b"before "), os.remove("gone-mapped")`,
		`os.makedirs("tree/below"), open("tree/below/leaf", "w").write("leaf")`,
		`open("/run/sandhost/note", "w").write("scratch"), open("/dev/shm/note", "w").write("shared")`,
		`(unix := socket.socket(socket.AF_UNIX)).bind("socket"), unix.listen()`,
		`(server := socket.create_server(("127.0.0.1", 9000))), (inside := socket.create_connection(("127.0.0.1", 9000))), (peer := server.accept()[0])`,
		`(outside := socket.create_connection(("29.128.0.9", 80)))`,
		`os.urandom(16)`,
	)
	memory, files := save(t, driver, m, spec)

	random := map[string]bool{}
	goOwnWay := func(p python, mark string) {
		p.expect("before "+mark, `[log.write(b"%s"), open("log").read()][-1]`, mark)
		p.expect("before "+mark, `[shared.write(b"%s"), open("mapped").read()][-1]`, mark)
		p.expect("before "+mark, `[gone.write(b"%s"), gone.seek(0), gone.read().decode()][-1]`, mark)
		p.expect("before "+mark, `[hidden.write(b"%s"), hidden[:].decode()][-1]`, mark)
		p.expect("['log', 'mapped', 'socket', 'tree']", `sorted(os.listdir())`)
		p.expect("scratch shared", `open("/run/sandhost/note").read() + " " + open("/dev/shm/note").read()`)
		p.expect("None", `socket.socket(socket.AF_UNIX).connect("socket")`)
		p.expect(mark, `[inside.send(b"%s"), peer.recv(2).decode()][-1]`, mark)
		p.expect(mark, `[(new := socket.create_connection(("29.128.0.9", 80))).send(b"%s"), new.recv(2).decode()][-1]`, mark)
		p.expect("leaf", `[os.rename("tree", "moved"), open("moved/below/leaf").read()][-1]`)
		p.expect("OSError 16", `os.rename("/usr", "/elsewhere")`)
		random[p.eval(`os.urandom(16).hex()`)], random[p.eval(`open("/dev/urandom", "rb").read(16).hex()`)] = true, true
	}
	const forks = 3
	for i := range forks {
		forked := newSpec(t, "fork"+strconv.Itoa(i))
		forked.Layers = []string{files}
		restored := restore(t, driver, forked, memory)
		serveEcho(t, restored)
		fork := parent.in(t, restored)
		fork.expect(forked.Hostname, `socket.gethostname()`)
		if got := fork.eval(`outside.send(b"x")`); !strings.Contains(got, "Error") {
			t.Errorf("a fork has sent %s byte on its parent's connection", got)
		}
		goOwnWay(fork, "f"+strconv.Itoa(i))
		if i == 0 { // it has renamed a folder of a lower layer
			save(t, driver, restored, forked)
		}
	}
	parent.expect("on", `[outside.send(b"on"), outside.recv(2).decode()][-1]`)
	goOwnWay(parent, "me")
	if len(random) != 2*(forks+1) {
		t.Errorf("some have drawn the same random bytes: %v", random)
	}
}

// copyOf copies a program into a folder that any user can read.
func copyOf(t *testing.T, program, dir string) string {
	t.Helper()
	data, err := os.ReadFile(program)
	check(t, err)
	name := filepath.Join(dir, filepath.Base(program))
	check(t, errors.Join(os.Chmod(dir, 0o755), os.WriteFile(name, data, 0o755)))
	return name
}

func TestWhatCannotBeRestoredIsToldApart(t *testing.T) {
	data, tools, unused := t.TempDir(), t.TempDir(), t.TempDir()
	driver, sleep := open(t, data, ""), copyOf(t, "/bin/sleep", tools)
	inUse := runtimes.Mount{Path: "/tools", Source: tools}
	spec := newSpec(t, "parent", inUse, runtimes.Mount{Path: "/unused/folder", Source: unused})
	m := boot(t, driver, spec)
	p := startPython(t, m)
	p.do(`(child := subprocess.Popen(["/tools/sleep", "600"]))`)
	memory, files := save(t, driver, m, spec)
	fork := func(t *testing.T) runtimes.BootSpec {
		forked := newSpec(t, "fork", inUse)
		forked.Layers = []string{files}
		return forked
	}
	refused := func(t *testing.T, spec runtimes.BootSpec, why string) {
		t.Helper()
		if _, err := driver.(runtimes.Restorer).Restore(t.Context(), spec, memory); !errors.Is(err, runtimes.ErrCannotRestore) || !strings.Contains(err.Error(), why) {
			t.Errorf("got %v, want ErrCannotRestore with %q", err, why)
		}
	}
	// with runs a test while a file of the checkpoint is changed.
	with := func(t *testing.T, name string, change func([]byte) []byte, test func()) {
		name = filepath.Join(memory, name)
		before, err := os.ReadFile(name)
		check(t, err)
		check(t, os.WriteFile(name, change(append([]byte{}, before...)), 0o644))
		test()
		check(t, os.WriteFile(name, before, 0o644))
	}

	for field, c := range map[string]struct {
		value any
		why   string
	}{
		"format": {99, "format 99"}, "runsc": {"another", "another build of runsc"}, "init": {"another", "another build of Sandhost"}, "many_ids": {true, "other users"},
	} {
		t.Run("another "+field, func(t *testing.T) {
			with(t, "gvisor.json", func(text []byte) []byte {
				var manifest map[string]any
				decoder := json.NewDecoder(strings.NewReader(string(text)))
				decoder.UseNumber()
				check(t, decoder.Decode(&manifest))
				manifest[field] = c.value
				text, err := json.Marshal(manifest)
				check(t, err)
				return text
			}, func() { refused(t, fork(t), c.why) })
		})
	}
	t.Run("pages that were cut short", func(t *testing.T) {
		with(t, "kernel/pages.img", func(pages []byte) []byte { return pages[:len(pages)/2] }, func() { refused(t, fork(t), "damaged") })
	})
	t.Run("a state that runsc refuses", func(t *testing.T) {
		with(t, "kernel/checkpoint.img", func(state []byte) []byte {
			clear(state[len(state)/2:])
			return state
		}, func() { refused(t, fork(t), "runsc refuses") })
	})
	t.Run("a mount that nothing used may have gone", func(t *testing.T) {
		p.in(t, restore(t, driver, fork(t), memory)).expect("None", "child.poll()")
	})
	t.Run("deleted files that would not fit in memory are not saved", func(t *testing.T) {
		p.do(`(sparse := open("sparse", "wb")).truncate(20 << 30), os.remove("sparse")`)
		release, err := m.(runtimes.Checkpointer).Hold(t.Context())
		check(t, err)
		_, err = m.(runtimes.Checkpointer).Checkpoint(t.Context(), t.TempDir())
		if release(); err == nil || !strings.Contains(err.Error(), "20 GiB of deleted files") {
			t.Errorf("got %v", err)
		}
		p.expect("None", "child.poll()")
	})
	t.Run("the init is kept for later builds", func(t *testing.T) {
		kept, err := filepath.Glob(filepath.Join(data, "gvisor", strings.Repeat("?", 32)))
		check(t, err)
		self, err := os.Executable()
		check(t, err)
		if len(kept) != 1 || exec.Command("cmp", kept[0], self).Run() != nil {
			t.Errorf("%s is not this program", kept)
		}
	})
	t.Run("a running program that the host has changed", func(t *testing.T) {
		check(t, errors.Join(os.Remove(sleep), os.WriteFile(sleep, []byte("another version"), 0o755)))
		refused(t, fork(t), "/tools/sleep")
	})
}
