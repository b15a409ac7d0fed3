// Package sandbox is a running sandbox as the host uses it: a driver's machine, with
// the environment and the limits of the processes that plugins start in it.
package sandbox

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/mask"
	"github.com/sandhost/sandhost/host/internal/principal"
	"github.com/sandhost/sandhost/host/internal/share"
	"github.com/sandhost/sandhost/host/internal/timeline"
	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/catalog"
	"github.com/sandhost/sandhost/workspace"
)

// DefaultID is the sandbox that the routes without a prefix are about.
const DefaultID = "default"

// ErrStopped is the answer to work that comes after [Sandbox.Stopped] is set.
var ErrStopped = abi.Errorf(abi.CodeUnavailable, "the sandbox was stopped")

// Sandbox is one place to run processes, from its start to its stop. Its paths
// are as they see them.
type Sandbox struct {
	ID                    string
	Team                  string // "" for the operator's
	Level                 runtimes.Level
	Machine               runtimes.Machine
	FS                    workspace.FS
	User, Workspace, Home string
	// Template is the name of the one that it was made from. The default sandbox has none.
	Template string
	// Masks has the strings that filters' verdicts have asked to hide in its output.
	Masks mask.Extra
	// Guest says how it finds programs. It is nil if it sees the host as it is.
	Guest *catalog.Guest
	// Scratch holds the private folders of plugins.
	Scratch string
	// Env is the environment that every process starts from.
	Env map[string]string
	// LaterEnv goes over Env for the processes that start after it is set.
	LaterEnv atomic.Pointer[map[string]string]
	// MaxProcesses bounds those that plugins have started and that still run.
	MaxProcesses int
	// Slots is its share of the processes that the server has descriptors for.
	Slots share.Account

	// Writers makes the plugins' writes to one file take turns.
	Writers workspace.Writers

	// Stopped is set once plugins may begin nothing more in it.
	Stopped atomic.Bool

	// Spawning counts the processes that may be running and have no handle yet, so a stop cannot find them.
	Spawning atomic.Int64

	// Timeline records what happens in it. Activities counts those that plugins have open.
	Timeline   *timeline.Timeline
	Activities atomic.Int64

	// Clock is what the timeouts of its work are measured on.
	Clock Clock

	running   atomic.Int64
	stopCause atomic.Pointer[string]
}

// Runtimes returns the host's runtimes as the sandbox has them.
func (s *Sandbox) Runtimes(host *catalog.Catalog) catalog.Finder {
	if host = host.OfTeam(s.Team); s.Guest == nil {
		return host
	}
	return host.For(*s.Guest)
}

// IsOwnAPI reports whether a sandbox that asks for u means its own API: the server's port on loopback.
func IsOwnAPI(u *url.URL, serverPort int) bool {
	return slices.Contains([]string{"localhost", "127.0.0.1", "::1"}, u.Hostname()) && u.Port() == strconv.Itoa(serverPort)
}

// secretVariables hold the server's credentials.
var secretVariables = []string{
	"AUTH_TOKEN", "SANDBOX_API_KEY", "JWT_PUBLIC_KEY", "SANDHOST_CLUSTER_SECRET", "OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS",
}

// Inherit returns what processes may have of the server's environment: not its
// credentials under any name, nor what describes the server's own shell.
func Inherit(environ []string, token string) map[string]string {
	// A short token would match by chance, so it must be a whole value.
	const distinctive = 8
	env := map[string]string{}
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		holdsToken := token != "" && (value == token || len(token) >= distinctive && strings.Contains(value, token))
		holdsToken = holdsToken || token != "" && strings.HasSuffix(value, "_"+hex.EncodeToString([]byte(token))) // as "sandhost env" prints it
		if name != "" && !holdsToken && !slices.Contains(secretVariables, name) {
			env[name] = value
		}
	}
	for _, name := range []string{"PWD", "OLDPWD", "SHLVL", "_", "COLUMNS", "LINES", "TMUX", "TMUX_PANE", "MAKEFLAGS", "MAKELEVEL", "MFLAGS"} {
		delete(env, name)
	}
	if env["LANG"] == "" && env["LC_ALL"] == "" {
		env["LANG"] = "C.UTF-8"
	}
	return env
}

// Abs resolves a path against the workspace, and "~" to the home folder.
func (s *Sandbox) Abs(name string) string {
	switch {
	case name == "":
		return s.Workspace
	case name == "~" || strings.HasPrefix(name, "~/"):
		return s.Home + name[1:]
	case !path.IsAbs(name):
		return s.Workspace + "/" + name
	}
	return name
}

// Environ returns the sandbox's environment with each layer over it in turn.
func (s *Sandbox) Environ(layers ...map[string]string) []string {
	changed := map[string]string{}
	if later := s.LaterEnv.Load(); later != nil {
		maps.Copy(changed, *later)
	}
	for _, layer := range layers {
		maps.Copy(changed, layer)
	}
	env := make([]string, 0, len(s.Env)+len(changed))
	for name, value := range s.Env {
		if _, ok := changed[name]; !ok {
			env = append(env, name+"="+value)
		}
	}
	for name, value := range changed {
		env = append(env, name+"="+value)
	}
	return env
}

// Start starts a process, if the sandbox has room for one more. The caller
// must call [Sandbox.Ended] when it has ended.
func (s *Sandbox) Start(spec runtimes.Spec) (runtimes.Process, error) {
	return s.start(context.Background(), spec)
}

func (s *Sandbox) start(ctx context.Context, spec runtimes.Spec) (runtimes.Process, error) {
	if cause := s.StopCause(); cause != "" {
		return nil, abi.Errorf(abi.CodeUnavailable, "%s", cause)
	}
	if !s.Slots.Take(1) {
		return nil, abi.Errorf(abi.CodeLimit, "%d processes are running, which is this sandbox's share of the server's open files; end some, or raise its ulimit -n", s.Running())
	}
	if s.running.Add(1) > int64(s.MaxProcesses) {
		s.Ended()
		return nil, abi.Errorf(abi.CodeLimit, "%d processes are running, which is the limit; end some, or raise limits.processes", s.MaxProcesses)
	}
	p, err := s.Machine.Start(ctx, spec)
	if errors.Is(err, os.ErrNotExist) && spec.Dir == s.Workspace && s.FS.MkdirAll(s.Workspace, 0o755) == nil {
		p, err = s.Machine.Start(ctx, spec) // a command had removed the workspace itself
	}
	if err != nil {
		s.Ended()
	}
	if errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EMFILE) {
		err = abi.Errorf(abi.CodeLimit, "%v", err)
	} else if errors.Is(err, runtimes.ErrStopped) {
		err = ErrStopped
	}
	return p, err
}

// Running counts the processes that have started and not ended.
func (s *Sandbox) Running() int { return int(s.running.Load()) }

// Ended gives back the room that [Sandbox.Start] took.
func (s *Sandbox) Ended() {
	s.running.Add(-1)
	s.Slots.Give(1)
}

const (
	maxRunOutput = 4 << 20
	maxRunTime   = 30 * time.Second
)

// Run runs a short program for the host itself, and returns its stdout.
func (s *Sandbox) Run(ctx context.Context, argv []string, searchPath string) ([]byte, error) {
	var stdout, stderr capture
	span := principal.FromContext(ctx).Span.Process(argv[0])
	p, err := s.start(ctx, runtimes.Spec{
		Argv: argv, Dir: s.Workspace, Env: s.Environ(map[string]string{"PATH": searchPath}), Stdout: &stdout, Stderr: &stderr,
	})
	if err != nil {
		span.NotStarted()
		return nil, err
	}
	defer s.Ended()
	defer p.Close()
	ctx, cancel := s.Clock.WithTimeout(ctx, maxRunTime)
	defer cancel()
	defer context.AfterFunc(ctx, p.Close)()
	exit := p.Wait()
	if span.Exited(exit.Code); exit.Code != 0 {
		return nil, fmt.Errorf("%s ended with code %d: %s", path.Base(argv[0]), exit.Code, bytes.TrimSpace(stderr.bytes()))
	}
	return stdout.bytes(), nil
}

// capture keeps the first [maxRunOutput] bytes.
type capture struct {
	mu   sync.Mutex
	data []byte
}

func (c *capture) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.data = append(c.data, p[:min(len(p), maxRunOutput-len(c.data))]...)
	return len(p), nil
}

func (c *capture) bytes() []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.data
}

func (*capture) Close() error { return nil }
