package harness

import (
	"bytes"
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// Options adjusts a server.
type Options struct {
	// Config is the text of its sandbox.toml.
	Config string
	// Env and Args add to its environment and command line.
	Env, Args []string
	// Isolation is for a test that is about one level. Others get [Isolation]'s.
	Isolation string
	// Token is its AUTH_TOKEN, which requests then carry.
	Token string
	// OwnPythons keeps it from using the environments that "make test" set up.
	OwnPythons bool
	// Browser gives it the packages that drive Chromium. Without them, /v1/browser starts none.
	Browser bool
	// NoRace is for a test that loads too many modules for the race detector.
	NoRace bool
	// Cgroup is the folder of a group for it to start in.
	Cgroup string
	// Wrapper is a command that is given its command line, and executes that.
	Wrapper []string
}

// Server is a running sandhost. It is stopped when its test ends, and the test
// fails if it does not exit cleanly.
type Server struct {
	URL string
	// Dir holds its sandbox.toml, data directory, home folder and workspace.
	Dir, DataDir, Workspace string
	PID                     int
	// Isolation is the level of its default sandbox.
	Isolation string
	// Home is the home folder as that sandbox has it.
	Home string

	token string
	cmd   *exec.Cmd
	log   lockedBuffer
	ended chan struct{}
	// terminated says that it has had SIGTERM; a second would end it at once.
	terminated atomic.Bool
	err        error
}

var listening = regexp.MustCompile(`listening"?[ ,]"?url"?[=:]"?(https?://[^ "]+)`)

// Start starts a server on a free loopback port.
func Start(t testing.TB, opts Options) *Server {
	t.Helper()
	if opts.Isolation == Namespace {
		NeedNamespaces(t)
		opts.Isolation = confined()
	}
	if cmp.Or(opts.Isolation, Isolation()) == GVisor {
		Runsc(t)
	}
	dir := TempDir(t)
	s := &Server{Dir: dir, DataDir: filepath.Join(dir, "data"), Workspace: filepath.Join(dir, "workspace"), token: opts.Token, ended: make(chan struct{})}
	s.Isolation, s.Home = cmp.Or(opts.Isolation, Isolation()), "/home/user"
	if s.Isolation == None {
		s.Home = filepath.Join(dir, "home")
	}
	WriteFile(t, filepath.Join(dir, "sandbox.toml"), opts.Config)
	WriteFile(t, filepath.Join(s.DataDir, ".keep"), "")
	WriteFile(t, filepath.Join(dir, "home", ".keep"), "")
	if _, err := os.Stat(Tools("data", "python")); err == nil && !opts.OwnPythons {
		if err := os.Symlink(Tools("data", "python"), filepath.Join(s.DataDir, "python")); err != nil {
			t.Fatal(err)
		}
	}
	s.cmd = Command(t, dir, append([]string{"serve", "--listen", "127.0.0.1:0", "--data-dir", s.DataDir, "--workspace", s.Workspace, "--isolation", s.Isolation}, opts.Args...)...)
	s.cmd.Env = append(append(s.cmd.Env, "HOME="+filepath.Join(dir, "home"), "AUTH_TOKEN="+opts.Token), opts.Env...)
	if opts.Browser {
		s.cmd.Env = append(s.cmd.Env, "SANDHOST_BROWSER_TOOLS="+BrowserTools(t))
	}
	if raced := raceBinary(); raced != "" && !opts.NoRace {
		s.cmd.Path = raced
	}
	if opts.Wrapper != nil {
		s.cmd.Path, s.cmd.Args = opts.Wrapper[0], slices.Concat(opts.Wrapper, []string{s.cmd.Path}, s.cmd.Args[1:])
	}
	if opts.Cgroup != "" {
		s.cmd.Path, s.cmd.Args = "/bin/sh", append([]string{"sh", "-c", `echo $$ >"$0/cgroup.procs" && exec "$@"`, opts.Cgroup, s.cmd.Path}, s.cmd.Args[1:]...)
	}
	s.cmd.Stderr = &s.log
	if err := s.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	s.PID = s.cmd.Process.Pid
	go func() {
		s.err = s.cmd.Wait()
		close(s.ended)
	}()
	t.Cleanup(func() {
		if s.Stop(t); t.Failed() {
			log := s.Log()
			t.Logf("the server's log:\n%s", log[max(0, len(log)-8000):])
		}
	})
	Eventually(t, "the server listens", func() bool {
		select {
		case <-s.ended:
			t.Fatalf("the server ended: %v", s.err)
		default:
		}
		m := listening.FindStringSubmatch(s.Log())
		if m != nil {
			s.URL = m[1]
		}
		return m != nil
	})
	return s
}

// Stop shuts the server down with SIGTERM and waits for it.
func (s *Server) Stop(t testing.TB) {
	t.Helper()
	if !s.terminated.Swap(true) {
		_ = s.cmd.Process.Signal(syscall.SIGTERM) // it may have ended
	}
	select {
	case <-s.ended:
	case <-time.After(patience):
		_ = s.cmd.Process.Signal(syscall.SIGQUIT) // its stacks go to the log
		<-s.ended
	}
	if s.err != nil {
		t.Errorf("the server ended with %v", s.err)
	}
}

// Kill ends the server as a crash would, and waits until it has gone.
func (s *Server) Kill(t testing.TB) {
	t.Helper()
	s.Signal(t, syscall.SIGKILL)
	<-s.ended
	s.err = nil
}

// Put writes a file where only the sandbox may be able to, such as in its home.
func (s *Server) Put(t testing.TB, path, content string) {
	t.Helper()
	s.Post(t, "/v1/file/write", J{"file": path, "content": content}).OK()
}

// Signal signals the server.
func (s *Server) Signal(t testing.TB, sig syscall.Signal) {
	t.Helper()
	if sig == syscall.SIGTERM {
		s.terminated.Store(true)
	}
	if err := s.cmd.Process.Signal(sig); err != nil {
		t.Fatal(err)
	}
}

// Freeze stops the server until it gets SIGCONT. Its threads go on
// until one has taken the signal, so this waits for that.
func (s *Server) Freeze(t testing.TB) {
	t.Helper()
	s.Signal(t, syscall.SIGSTOP)
	Eventually(t, "the server is frozen", func() bool {
		state, _ := exec.Command("ps", "-o", "stat=", "-p", strconv.Itoa(s.PID)).Output()
		return bytes.Contains(state, []byte("T"))
	})
}

// Log returns what the server has logged so far.
func (s *Server) Log() string { return s.log.String() }

// AwaitLog waits until the server has logged text.
func (s *Server) AwaitLog(t testing.TB, text string) {
	t.Helper()
	Eventually(t, "the log has "+text, func() bool { return strings.Contains(s.Log(), text) })
}

type lockedBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}

// CLI runs a sandhost command beside the server, with its configuration and
// data directory, and returns all that it printed.
func (s *Server) CLI(t testing.TB, args ...string) (string, error) {
	t.Helper()
	output, err := Command(t, s.Dir, append(args, "--data-dir", s.DataDir)...).CombinedOutput()
	return string(output), err
}

// Configure replaces the server's sandbox.toml.
func (s *Server) Configure(t testing.TB, config string) {
	t.Helper()
	WriteFile(t, filepath.Join(s.Dir, "sandbox.toml"), config)
}

// Reload configures the server anew and reloads it, and returns the report.
func (s *Server) Reload(t testing.TB, config string) string {
	t.Helper()
	s.Configure(t, config)
	report, err := s.CLI(t, "reload")
	if err != nil {
		t.Fatalf("sandhost reload: %v\n%s", err, report)
	}
	return report
}
