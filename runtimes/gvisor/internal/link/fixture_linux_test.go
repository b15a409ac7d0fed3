package link

import (
	"bytes"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/gvisor/internal/pid1"
)

// TestMain makes this program an echo server when a test starts it as "echo NETWORK ADDRESS".
func TestMain(m *testing.M) {
	if len(os.Args) != 4 || os.Args[1] != "echo" {
		os.Exit(m.Run())
	}
	l, err := net.Listen(os.Args[2], os.Args[3])
	if err != nil {
		panic(err)
	}
	os.Stdout.WriteString(l.Addr().String() + "\n")
	for {
		conn, err := l.Accept()
		if err != nil {
			panic(err)
		}
		go func() {
			defer conn.Close()
			_, _ = io.Copy(conn, conn)
		}()
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until " + what)
		}
	}
}

// machine is the real init on this kernel, with its own process ids. It shares the test's files and loopback.
type machine struct {
	*Client
	t *testing.T
	// spare has copies of the transport's pipes, which keep the init alive between two clients.
	spare *Transport
}

func (t *Transport) duplicate(test *testing.T) *Transport {
	duplicate := func(f *os.File) (copied *os.File) {
		raw, err := f.SyscallConn()
		check(test, err)
		check(test, raw.Control(func(fd uintptr) {
			other, err := unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0)
			check(test, err)
			copied = os.NewFile(uintptr(other), "link")
		}))
		return copied
	}
	return &Transport{duplicate(t.in), duplicate(t.out)}
}

func boot(t *testing.T) *machine {
	t.Helper()
	flags := []string{"--pid", "--fork", "--kill-child", "--mount-proc"}
	if os.Getuid() != 0 {
		flags = append(flags, "--map-root-user")
	}
	if out, err := exec.Command("unshare", append(flags, "true")...).CombinedOutput(); err != nil && os.Getenv("CI") == "" {
		t.Skipf("unshare does not work: %v: %s", err, out)
	}
	self, err := os.Executable()
	check(t, err)
	program := filepath.Join(t.TempDir(), pid1.Name)
	check(t, os.Symlink(self, program))
	transport, stdin, stdout, err := Pipes()
	check(t, err)
	cmd := exec.Command("unshare", append(flags, program)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, os.Stderr
	check(t, cmd.Start())
	_, _ = stdin.Close(), stdout.Close()
	m := &machine{t: t, spare: transport.duplicate(t)}
	m.Client, err = Connect(t.Context(), transport)
	check(t, err)
	t.Cleanup(func() {
		m.Close()
		check(t, m.spare.Close())
		if err := cmd.Wait(); err != nil {
			t.Errorf("the init has ended with %v", err)
		}
	})
	return m
}

// restore cuts the held link, and gives the init to a new client, as a checkpoint and a restore do.
func (m *machine) restore() {
	m.t.Helper()
	dir := m.t.TempDir()
	_, err := m.Cut(m.t.Context(), dir)
	check(m.t, err)
	m.Close()
	m.Client, err = Reattach(m.t.Context(), m.spare.duplicate(m.t), dir)
	check(m.t, err)
}

func (m *machine) hold() {
	_, err := m.Hold(m.t.Context())
	check(m.t, err)
}

// output collects what a process writes. While gate is locked, it takes nothing.
type output struct {
	gate   sync.Mutex
	mu     sync.Mutex
	buf    bytes.Buffer
	closed bool
}

func (o *output) Write(p []byte) (int, error) {
	o.gate.Lock()
	defer o.gate.Unlock()
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.Write(p)
}

func (o *output) Close() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
	return nil
}

func (o *output) isClosed() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.closed
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.String()
}

// script describes a shell that writes both its outputs to out.
func script(text string, out *output) runtimes.Spec {
	return runtimes.Spec{Argv: []string{"sh", "-c", text}, Dir: "/", Env: []string{"PATH=/usr/bin:/bin"}, Stdout: out, Stderr: out}
}

func (m *machine) start(spec runtimes.Spec, user *User) *Process {
	m.t.Helper()
	p, err := m.Start(m.t.Context(), spec, user)
	check(m.t, err)
	m.t.Cleanup(p.Close)
	return p
}

// run returns what a script writes.
func (m *machine) run(text string) string {
	m.t.Helper()
	out := new(output)
	m.start(script(text, out), nil).Wait()
	return out.String()
}

// echo starts an echo server, and returns its address.
func (m *machine) echo(network, address string) (*Process, string) {
	m.t.Helper()
	self, err := os.Executable()
	check(m.t, err)
	out := new(output)
	spec := script("", out)
	spec.Argv = []string{self, "echo", network, address}
	p := m.start(spec, nil)
	eventually(m.t, "the echo listens", func() bool { return out.String() != "" })
	return p, string(bytes.TrimSpace([]byte(out.String())))
}

func send(t *testing.T, to io.Writer, text string) {
	t.Helper()
	_, err := io.WriteString(to, text)
	check(t, err)
}
